//! Builds a harness as an instrumented library.

pub mod bundle;
mod cargo;
mod clang;
mod constants;
mod other_version;
mod overlay;
pub mod runtime;
mod stand_in;
pub mod wrapper;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use oraclefuzz_trace::{BuildId, Symbols};

use self::cargo::Rustc;
use self::clang::Clang;
pub use self::constants::Constants;
pub use self::overlay::{Attempt, Crate, Overlay, Speed};
use crate::formats::settings::Sanitizer;
use crate::project::Target;
use crate::setup::Setup;
use crate::terminal::note;

/// From this version, the edge and comparison callbacks can be made to fire only while the engine asks.
const FIRST_LLVM_WITH_GATE: u32 = 20;

/// What a build is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flavour {
    Searching,
    /// For reading: it keeps every branch of the source, and every function.
    Unoptimised,
    /// For running a few thousand inputs once: it compiles in the least time.
    Quick,
    /// A program that serves inputs.
    Sanitized(Sanitizer),
}

/// One build of a harness.
#[derive(Clone, Debug)]
pub struct Library {
    /// Where the compiler put it. The next build replaces that file.
    pub path: PathBuf,
    pub id: BuildId,
    /// The names in `deps` of its crates' files.
    stems: Arc<[String]>,
    /// In a bundle, the constants that were read from those.
    bundled: Option<Arc<Constants>>,
    /// Cargo's ids of its dependencies.
    pub dependencies: Arc<BTreeSet<String>>,
    held: Arc<File>,
    symbols: Arc<Mutex<Option<Symbols>>>,
}

impl Library {
    fn open(path: PathBuf) -> Result<Self> {
        let held =
            Arc::new(File::open(&path).with_context(|| format!("cannot open {}", path.display()))?);
        let (id, (stems, dependencies, symbols)) =
            (BuildId::of(&descriptor_path(&held))?, Default::default());
        Ok(Self { path, id, stems, bundled: None, dependencies, held, symbols })
    }

    pub fn constants(&self) -> Constants {
        let deps = self.path.with_file_name("deps");
        self.stems
            .iter()
            .map(|stem| constants::read(&deps, stem))
            .fold(self.bundled.as_deref().cloned().unwrap_or_default(), Constants::merge)
    }

    /// Calls `read` with its debug information, which is parsed only once.
    pub fn with_symbols<T>(&self, read: impl FnOnce(&Symbols) -> T) -> Result<T> {
        let mut slot = self.symbols.lock().unwrap_or_else(PoisonError::into_inner);
        let symbols = slot.take().map_or_else(|| Symbols::load(&self.held_path()), Ok)?;
        Ok(read(slot.insert(symbols)))
    }

    /// A path to this very build for as long as the process lives, also if the user rebuilds.
    pub fn held_path(&self) -> PathBuf {
        descriptor_path(&self.held)
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    PathBuf::from(format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()))
}

/// All that a worker loads, and how it is to judge.
#[derive(Clone, Debug)]
pub struct Built {
    pub library: Library,
    /// The same harness on the version that `setup` names.
    pub other: Option<Library>,
    /// The harness as a program with the sanitizer that `setup` names.
    pub sanitized: Option<Library>,
    pub setup: Setup,
}

impl Built {
    /// Changes whenever an input's verdict may: with this build, the other version or the setup.
    pub fn stamp(&self) -> String {
        let other = self.other.as_ref().map(|other| &other.id);
        let all = serde_json::json!([self.library.id, other, self.setup]).to_string();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(all.as_bytes()))
    }
}

/// Builds `target` in every way that `setup` needs, with the compiler's messages on stderr.
pub fn build(target: &Target, setup: Setup) -> Result<Built> {
    if let Some(bundle) = &target.project.bundle {
        return bundle.built(&target.project.folder, setup);
    }
    ensure!(
        setup.against.is_none() || target.native_harness().is_none(),
        "--against needs a Rust harness; in C, link the other version under other names, and check that the two agree"
    );
    let library = compile(target, &setup, Flavour::Searching)?;
    let other = setup.against.as_ref().map(|against| {
        note(format_args!("Building against {}.", crate::terminal::escape(against)));
        let (rustc, package) = (
            Rustc::find(&target.project.folder)?,
            other_version::lay_out(&target.project, against),
        );
        (package.and_then(|package| {
            rustc.compile(target, &package, &setup.features, Flavour::Searching)
        }))
        .with_context(|| format!("cannot build against {against}"))
    });
    let other = other.transpose()?;
    let sanitized = (setup.sanitizer != Sanitizer::None).then(|| {
        note(format_args!("Building with the {} sanitizer.", setup.sanitizer.name()));
        compile(target, &setup, Flavour::Sanitized(setup.sanitizer))
    });
    Ok(Built { library, other, sanitized: sanitized.transpose()?, setup })
}

/// `built` with an unoptimised harness, whose traces follow the source line by line.
pub fn unoptimised(target: &Target, built: &Built) -> Result<Built> {
    target.needs_sources()?;
    note("Building without optimisation, to follow the source line by line.");
    Ok(Built { library: compile(target, &built.setup, Flavour::Unoptimised)?, ..built.clone() })
}

/// The platform that harnesses in `folder` are built for.
pub fn host(folder: &Path) -> Result<String> {
    Ok(Rustc::find(folder)?.host)
}

fn compile(target: &Target, setup: &Setup, flavour: Flavour) -> Result<Library> {
    let folder = &target.project.folder;
    match target.native_harness() {
        Some(harness) => Clang::find()?.compile(target, harness, flavour),
        None => Rustc::find(folder)?.compile(target, folder, &setup.features, flavour),
    }
}
