//! Builds a harness as an instrumented library, and in each further way that its setup needs.

pub mod bundle;
mod cargo;
mod clang;
mod compile_error;
mod constants;
pub mod environment;
mod mirror;
mod other_engine;
mod other_version;
mod overlay;
mod plain_cargo_test;
mod references;
pub(crate) mod runtime;
mod shadow;
mod shared_macros;
mod toolchain;
pub mod wrapper;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use oraclefuzz::calls::protocol::CONFINED;
use oraclefuzz_base::formats::settings::{Sanitizer, SetupSettings};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_trace::{BuildId, Symbols};
use serde::{Deserialize, Serialize};

use self::cargo::Build;
use self::clang::Clang;
pub use self::clang::compiler_driver;
pub use self::clang::plain_program::PlainProgram;
pub use self::clang::sources::TEST_HEADING;
pub(crate) use self::compile_error::CompileError;
pub use self::constants::Constants;
use self::constants::Gathered;
use self::environment::Environment;
pub use self::other_engine::{check_engine, is_of_other_fuzzer};
pub use self::other_version::history::{History, git};
pub use self::other_version::plain_test::{PlainTest, PlainTests};
pub(crate) use self::other_version::{lay_out, manifest_entry};
pub use self::overlay::{Attempt, Overlay, Speed};
pub use self::plain_cargo_test::run_changed;
pub use self::shadow::users_path;
use self::toolchain::Rustc;
pub use self::wrapper::redirect::Crate;
use crate::fuzz_package::tests::TestBinary;
use crate::fuzz_package::{Project, Target, read_metadata};

/// The environment variable that tells a crate of tests which test to run. `runtime/driver/tests.rs` reads it.
const TEST_VARIABLE: &str = "ORACLEFUZZ_TEST";

/// The first version of LLVM that has the *gate*, a switch that lets the edge and comparison
/// callbacks fire only while the engine asks for them.
const FIRST_LLVM_WITH_GATE: u32 = 20;

/// The purpose of a build, which decides its compiler flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Flavour {
    /// The optimised build that is fuzzed.
    Searching,
    /// The build whose traces people read. It keeps every branch and every function of the source.
    Unoptimised,
    /// The build that compiles in the least time, for running a few thousand inputs once.
    Quick,
    /// A program with a sanitizer, which runs the inputs that it is sent over a pipe.
    Sanitized(Sanitizer),
}

/// One build of a harness. It is a shared library, except that a sanitizer build is a program.
#[derive(Clone, Debug)]
pub struct Library {
    /// The path at which the compiler left the file. The next build replaces that file.
    pub path: PathBuf,
    pub id: BuildId,
    /// Whether the build defines `malloc` or `free` itself.
    pub has_allocator: bool,
    /// Whether the harness makes generated calls, which must be kept from harming the machine.
    pub wants_confinement: bool,
    /// What the rustc wrapper appended to the file: the constants and the user's flags.
    gathered: Arc<Gathered>,
    /// Cargo's ids of the packages that the harness depends on.
    pub dependencies: Arc<BTreeSet<String>>,
    /// The name and the folder of each of those packages.
    pub folders: Arc<BTreeSet<(String, PathBuf)>>,
    /// The open file, which keeps this build readable after another build has replaced `path`.
    file: Arc<File>,
    /// The debug information, once it has been parsed.
    symbols: Arc<Mutex<Option<Symbols>>>,
}

impl Library {
    fn open(path: PathBuf) -> Result<Self> {
        let file =
            Arc::new(File::open(&path).with_context(|| format!("cannot open {}", path.display()))?);
        let id = BuildId::of(&descriptor_path(&file))?;
        let gathered = Gathered::read_from(&file).unwrap_or_default().into();
        let has_allocator = oraclefuzz_trace::defines_allocator(&descriptor_path(&file));
        let wants_confinement = oraclefuzz_trace::exports_any(&descriptor_path(&file), &[CONFINED]);
        let (dependencies, folders, symbols) = Default::default();
        Ok(Self {
            path,
            id,
            has_allocator,
            wants_confinement,
            gathered,
            dependencies,
            folders,
            file,
            symbols,
        })
    }

    /// Returns the constants in the code of the harness and its dependencies.
    pub fn constants(&self) -> Constants {
        self.gathered.constants.clone()
    }

    /// Calls `read` with the build's debug information, which is parsed only once.
    pub fn with_symbols<T>(&self, read: impl FnOnce(&Symbols) -> T) -> Result<T> {
        let mut slot = self.symbols.lock().unwrap_or_else(PoisonError::into_inner);
        let symbols = slot.take().map_or_else(|| Symbols::load(&self.held_path()), Ok)?;
        Ok(read(slot.insert(symbols)))
    }

    /// Returns the functions from which a property can be reached, in a crate of tests. Each is given by its distance
    /// from the harness's entry, as the harness lists its tests.
    pub fn functions_with_properties(&self) -> Result<BTreeSet<u64>> {
        references::leading_to(
            &self.held_path(),
            "oraclefuzz_serve_property",
            oraclefuzz::abi::ENTRY,
        )
    }

    /// Returns a path that leads to this very build for as long as the `Library` or a clone of it
    /// lives, even if the user rebuilds.
    pub fn held_path(&self) -> PathBuf {
        descriptor_path(&self.file)
    }
}

/// Returns the path in `/proc` through which any process can open `file` while this process has it
/// open.
fn descriptor_path(file: &File) -> PathBuf {
    PathBuf::from(format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()))
}

/// All the builds that a worker uses, and the setup by which it judges a run.
#[derive(Clone, Debug)]
pub struct Built {
    /// The build that the worker runs each input in first.
    pub library: Library,
    /// The same harness, built against the other version of the subject that `setup` names.
    pub other: Option<Library>,
    /// The harness as a program with the sanitizer that `setup` names.
    pub sanitized: Option<Library>,
    /// The environment variables that the harness gets, besides those that this command was given.
    pub environment: Arc<Environment>,
    pub setup: Setup,
}

impl Built {
    /// Returns a hash of the build, the other version and the setup. The hash changes whenever the
    /// verdict on an input may change.
    pub fn stamp(&self) -> String {
        let other = self.other.as_ref().map(|other| &other.id);
        let all = serde_json::json!([self.library.id, other, self.setup]).to_string();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(all.as_bytes()))
    }
}

/// Builds `target` in every way that `setup` needs. The compiler's messages go to stderr.
pub fn build(target: &Target, setup: Setup) -> Result<Built> {
    if target.project.is_bundle {
        let bundle: bundle::Bundle =
            crate::fuzz_package::bundle_manifest::read(&target.project.folder)?;
        return bundle.built(&target.project.folder, setup);
    }
    let Some(test) = target.test() else { return build_afresh(target, setup) };
    ensure!(
        setup.against.is_none(),
        "a property test has no `output!` to compare, so --against does not apply to it"
    );
    let built = once_for_each_binary(target, &setup, Flavour::Searching, || {
        build_afresh(target, setup.clone())
    })?;
    let mut environment = Environment::clone(&built.environment);
    if let count @ 1.. = test.properties.len() {
        environment
            .insert(TEST_VARIABLE.to_owned(), format!("{}\t{count}\t{}", test.path, test.name));
    }
    Ok(Built { environment: environment.into(), ..built })
}

/// Calls `build`, unless `target` is a test and this process has built its binary so before.
fn once_for_each_binary(
    target: &Target,
    setup: &Setup,
    flavour: Flavour,
    build: impl FnOnce() -> Result<Built>,
) -> Result<Built> {
    type Key = (TestBinary, Setup, Flavour);
    static KNOWN: Mutex<Vec<(Key, Built)>> = Mutex::new(Vec::new());
    let Some(test) = target.test() else { return build() };
    let key = (test.binary.clone(), Setup { users_checks: Vec::new(), ..setup.clone() }, flavour);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, built)) = known.iter().find(|(own, _)| *own == key) {
        return Ok(built.clone());
    }
    build().inspect(|built| known.push((key, built.clone())))
}

fn build_afresh(target: &Target, setup: Setup) -> Result<Built> {
    let builder = Builder::find(target)?;
    let library = builder.compile(&setup, Flavour::Searching)?;
    if !library.gathered.unread.is_empty() {
        let crates = Vec::from_iter(library.gathered.unread.iter().map(String::as_str)).join(", ");
        warn(format_args!(
            "cannot read the constants in the LLVM IR of {crates}, so the search may miss keywords and magic numbers there"
        ));
    }
    let cflags = target.settings.native.cflags.iter().filter(|_| target.native_harness().is_some());
    let macros = cflags.filter(|flag| flag.starts_with("-D") || flag.starts_with("-U"));
    let users_checks = library.gathered.users_checks.iter().chain(macros).cloned().collect();
    let setup = Setup { users_checks, ..setup };
    let environment = builder.environment(&setup).into();
    let other = setup.against.as_ref().map(|against| {
        builder
            .compile_against(against, &setup)
            .with_context(|| format!("cannot build against {against}"))
    });
    let other = other.transpose()?;
    let sanitized = (setup.sanitizer != Sanitizer::None).then(|| {
        note(format_args!("Building with the {} sanitizer.", setup.sanitizer.name()));
        for name in ["ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS"] {
            if env::var_os(name).is_some_and(|options| !options.is_empty()) {
                note(format_args!(
                    "Of {name}, only the options that add checks are used. In Rust, leaks need --sanitizer leak."
                ));
            }
        }
        builder.compile(&setup, Flavour::Sanitized(setup.sanitizer))
    });
    Ok(Built { library, other, sanitized: sanitized.transpose()?, environment, setup })
}

/// Builds the harness without optimisation, so that its traces follow the source line by line.
/// Returns `built` with that library in place of the fuzzed one.
pub fn unoptimised(target: &Target, built: &Built) -> Result<Built> {
    target.needs_sources()?;
    let plain = once_for_each_binary(target, &built.setup, Flavour::Unoptimised, || {
        note("Building without optimisation, to follow the source line by line.");
        let library = Builder::find(target)?.compile(&built.setup, Flavour::Unoptimised)?;
        Ok(Built { library, ..built.clone() })
    })?;
    Ok(Built { library: plain.library, ..built.clone() })
}

/// Runs the script of a C or C++ project, if it has one. Returns the project with the harnesses that the script makes.
pub fn with_scripted_targets(project: Project, setup: &SetupSettings) -> Result<Project> {
    let Some(name) = project.script.as_ref().and_then(|it| it.file_name()?.to_str()) else {
        return Ok(project);
    };
    let target = project.clone().target(name, None)?;
    let setup = Setup::default().with(&target.settings.setup).with(setup);
    Clang::find()?.build_project(&target, &setup, Flavour::Searching)?;
    Project::open(Some(&project.folder))
}

/// Returns cargo's metadata for the package that holds `target`, as its build sees that package.
pub fn metadata(target: &Target, setup: &Setup) -> Result<(Metadata, PathBuf)> {
    let (package, flavour) = (target.package_folder(), Flavour::Searching);
    let rustc = &Rustc::find(package)?;
    let manifest = Build { rustc, target, package, setup, flavour }.manifest()?;
    let mut flags = target.feature_flags(&setup.features);
    // Without this flag, cargo fetches the dependencies of every other platform too.
    flags.push(format!("--filter-platform={}", rustc.host));
    flags.push(format!("--manifest-path={}", manifest.display()));
    Ok((read_metadata(package, &Vec::from_iter(flags.iter().map(String::as_str)))?, manifest))
}

/// Builds the harness on another `version` of the subject, which is a git revision or
/// `CRATE@VERSION`. Returns `built` with that library in place of the fuzzed one, and with a
/// sanitizer build only if `is_sanitized` is set.
pub fn at_version(
    target: &Target,
    built: &Built,
    version: &str,
    is_sanitized: bool,
) -> Result<Built> {
    let (rustc, setup) = (&Rustc::find(&target.project.folder)?, &built.setup);
    let package = &other_version::lay_out(&target.project, version)?;
    let compile = |flavour| Build { rustc, target, package, setup, flavour }.compile();
    let sanitized =
        is_sanitized.then(|| compile(Flavour::Sanitized(setup.sanitizer))).transpose()?;
    Ok(Built { library: compile(Flavour::Searching)?, sanitized, ..built.clone() })
}

/// Returns the platform that the harnesses in `folder` are built for.
pub fn host(folder: &Path) -> Result<String> {
    Ok(Rustc::find(folder)?.host)
}

/// A target, with the compiler for its language.
enum Builder<'a> {
    Rust(&'a Target, Rustc),
    /// A C or C++ target. The path is the harness's source file.
    Native(&'a Target, Clang, &'a Path),
}

impl<'a> Builder<'a> {
    fn find(target: &'a Target) -> Result<Self> {
        check_engine(target)?;
        Ok(match target.native_harness() {
            Some(harness) => Self::Native(target, Clang::find()?, harness),
            None => Self::Rust(target, Rustc::find(target.package_folder())?),
        })
    }

    fn compile(&self, setup: &Setup, flavour: Flavour) -> Result<Library> {
        match self {
            Self::Rust(target, rustc) => {
                Build { rustc, target, package: target.package_folder(), setup, flavour }.compile()
            }
            Self::Native(target, clang, harness) => clang.compile(target, harness, setup, flavour),
        }
    }

    /// Compiles the harness against another version of the subject.
    fn compile_against(&self, against: &str, setup: &Setup) -> Result<Library> {
        note(format_args!("Building against {}.", oraclefuzz_base::display::escape(against)));
        match self {
            Self::Rust(target, rustc) => {
                let package = &other_version::lay_out(&target.project, against)?;
                Build { rustc, target, package, setup, flavour: Flavour::Searching }.compile()
            }
            Self::Native(target, clang, harness) => {
                let (other, harness) = other_version::native::lay_out(target, harness, against)?;
                clang.compile(&other, &harness, setup, Flavour::Searching)
            }
        }
    }

    /// Returns the variables that `cargo run` would give the harness. A C or C++ harness gets none.
    fn environment(&self, setup: &Setup) -> Environment {
        let Self::Rust(target, rustc) = self else { return Environment::new() };
        let (package, flavour) = (target.package_folder(), Flavour::Searching);
        (Build { rustc, target, package, setup, flavour }.environment())
            .inspect_err(|error| {
                warn(format_args!(
                    "the harness runs without the variables that `cargo run` sets: {error:#}"
                ));
            })
            .unwrap_or_default()
    }
}
