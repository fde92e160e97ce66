//! Builds a harness as an instrumented library.

mod constants;
mod other_version;
pub mod wrapper;

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use oraclefuzz_trace::{BuildId, Symbols};

pub use self::constants::Constants;
use crate::formats::settings::Sanitizer;
use crate::project::{Target, cargo};
use crate::setup::Setup;
use crate::terminal::{note, warn};

/// For every crate of the harness but the `oraclefuzz` library. They follow cargo's own flags and
/// the user's, and so override them.
const INSTRUMENTATION: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-pc-guard",
    "-Cdebug-assertions=on",
    "-Coverflow-checks=on",
];

/// What the build that is fuzzed adds to that.
const SEARCHING: &[&str] = &[
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    // Keeps `a && b` as two edges.
    "-Cllvm-args=-simplifycfg-branch-fold-threshold=0",
    // Keeps the comparison of a short keyword as a call, whose operands the engine can see.
    "-Cllvm-args=-max-loads-per-memcmp=0",
];

/// What the build for reading adds: it keeps every branch of the source, and every function.
const UNOPTIMISED: &[&str] =
    &["-Copt-level=0", "-Cllvm-args=-sanitizer-coverage-prune-blocks=0", "-Clink-dead-code"];

/// For a sanitizer build. Debug assertions would stop some faults before the sanitizer saw them,
/// and the fuzzing build has those already.
const SANITIZING: &[&str] = &["-Cforce-frame-pointers=yes", "-Coverflow-checks=on"];

/// Makes the edge and comparison callbacks fire only while the engine asks for them.
const GATE: &str = "-Cllvm-args=-sanitizer-coverage-gated-trace-callbacks";
const FIRST_LLVM_WITH_GATE: u32 = 20;

/// What cargo itself must know of, whatever the user's profile says.
const PROFILE: &[&str] = &["panic='unwind'", "lto=false", "incremental=false"];

/// One build of a harness.
#[derive(Clone, Debug)]
pub struct Library {
    /// Where cargo put it. The next build replaces that file.
    pub path: PathBuf,
    pub id: BuildId,
    /// The names in `deps` of its crates' files.
    stems: Arc<[String]>,
    /// Cargo's ids of its dependencies.
    pub dependencies: Arc<BTreeSet<String>>,
    held: Arc<File>,
    symbols: Arc<Mutex<Option<Symbols>>>,
}

impl Library {
    fn open(path: PathBuf, libraries: &[PathBuf], dependencies: BTreeSet<String>) -> Result<Self> {
        let held =
            Arc::new(File::open(&path).with_context(|| format!("cannot open {}", path.display()))?);
        // Cargo names a dependency by its file in `deps`, and the harness by a link to its file there.
        let (deps, inode) = (path.with_file_name("deps"), held.metadata()?.ino());
        let own = fs::read_dir(&deps)?
            .flatten()
            .filter(|entry| entry.ino() == inode)
            .map(|entry| entry.file_name());
        let others = libraries
            .iter()
            .filter_map(|file| file.file_stem()?.to_str()?.strip_prefix("lib").map(Into::into));
        let stems = own.chain(others).map(|stem| stem.to_string_lossy().into_owned()).collect();
        Ok(Self {
            id: BuildId::of(&descriptor_path(&held))?,
            stems,
            dependencies: dependencies.into(),
            symbols: Arc::default(),
            path,
            held,
        })
    }

    pub fn constants(&self) -> Constants {
        let deps = self.path.with_file_name("deps");
        self.stems
            .iter()
            .map(|stem| constants::read(&deps, stem))
            .fold(Constants::default(), Constants::merge)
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

/// Builds `target` in every way that `setup` needs, with cargo's messages on stderr.
pub fn build(target: &Target, setup: Setup) -> Result<Built> {
    let folder = &target.project.folder;
    let compiler = Compiler::find(folder)?;
    if !compiler.has_gate() {
        warn("this rustc cannot gate its coverage callbacks, so runs are slower; Rust 1.87 can");
    }
    let flags = compiler.flags(SEARCHING);
    let library = compile(target, folder, &compiler, &flags)?;
    let other = setup.against.as_ref().map(|against| {
        note(format_args!("Building against {}.", crate::terminal::escape(against)));
        let package = other_version::lay_out(&target.project, against);
        (package.and_then(|package| compile(target, &package, &compiler, &flags)))
            .with_context(|| format!("cannot build against {against}"))
    });
    let other = other.transpose()?;
    let sanitized = (setup.sanitizer != Sanitizer::None).then(|| {
        note(format_args!("Building with the {} sanitizer.", setup.sanitizer.name()));
        let own_flag = match setup.sanitizer {
            Sanitizer::Leak => " --cfg=oraclefuzz_leaks",
            // So that a frequent fault does not cost a process each time, and hide a rare one.
            _ => " -Zsanitizer-recover=address",
        };
        let flags = format!(
            "{}{} {}{own_flag}",
            wrapper::SANITIZER,
            setup.sanitizer.name(),
            SANITIZING.join(" ")
        );
        compile(target, folder, &compiler, &flags)
    });
    Ok(Built { library, other, sanitized: sanitized.transpose()?, setup })
}

/// `built` with an unoptimised harness, whose traces follow the source line by line.
pub fn unoptimised(target: &Target, built: &Built) -> Result<Built> {
    note("Building without optimisation, to follow the source line by line.");
    let folder = &target.project.folder;
    let compiler = Compiler::find(folder)?;
    let library = compile(target, folder, &compiler, &compiler.flags(UNOPTIMISED))?;
    Ok(Built { library, ..built.clone() })
}

/// Compiles the package in `package`, which is the target's own or stands in for it.
fn compile(target: &Target, package: &Path, compiler: &Compiler, flags: &str) -> Result<Library> {
    // Cargo cannot see what the wrapper adds, so each set of additions has a folder of its own.
    let additions = format!("{} {flags} {}", env!("CARGO_PKG_VERSION"), wrapper::fixed_flags());
    let hash = xxhash_rust::xxh3::xxh3_64(additions.as_bytes()) as u32;
    let role = if package == target.project.folder { "" } else { "against/" };
    let folder = target.project.target_folder.join(format!("oraclefuzz-{role}{hash:08x}"));

    let mut command = cargo(&target.project.folder);
    command.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    command.arg("--manifest-path").arg(package.join("Cargo.toml"));
    command.arg(format!("--bin={}", target.name)).args(["--target", &compiler.host]);
    command.arg("--target-dir").arg(folder);
    command.args(PROFILE.iter().map(|setting| format!("--config=profile.release.{setting}")));
    wrapper::install(&mut command, flags)?;
    let mut cargo =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;

    let (mut built, mut libraries, mut dependencies) = (None, Vec::new(), BTreeSet::new());
    for message in
        Message::parse_stream(BufReader::new(cargo.stdout.take().context("cargo has no stdout")?))
    {
        if let Ok(Message::CompilerArtifact(artifact)) = message {
            if artifact.manifest_path != package.join("Cargo.toml") {
                dependencies.insert(artifact.package_id.repr);
            }
            built = artifact.executable.or(built);
            libraries.extend(artifact.filenames.into_iter().map(PathBuf::from));
        }
    }
    ensure!(
        cargo.wait()?.success(),
        "the target {:?} does not compile, or its dependencies do not resolve; cargo's errors are above",
        target.name
    );
    Library::open(built.context("cargo built no executable")?.into(), &libraries, dependencies)
}

struct Compiler {
    host: String,
    /// The major version.
    llvm: u32,
}

impl Compiler {
    fn has_gate(&self) -> bool {
        self.llvm >= FIRST_LLVM_WITH_GATE
    }

    /// The instrumentation, with `more`.
    fn flags(&self, more: &[&str]) -> String {
        [INSTRUMENTATION, more, self.has_gate().then_some(GATE).as_slice()].concat().join(" ")
    }

    fn find(folder: &Path) -> Result<Self> {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        let output = rustc.current_dir(folder).arg("-vV").output().context("cannot run rustc")?;
        ensure!(
            output.status.success(),
            "`rustc -vV` failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let text = String::from_utf8_lossy(&output.stdout);
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        let llvm =
            field("LLVM version: ").and_then(|version| version.split('.').next()?.parse().ok());
        Ok(Self {
            host: field("host: ").context("`rustc -vV` names no host")?.to_owned(),
            llvm: llvm.context("this rustc does not use LLVM, whose coverage the engine needs")?,
        })
    }
}
