//! Builds a harness as an instrumented library.

pub mod wrapper;

use std::env;
use std::fs::File;
use std::io::BufReader;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use oraclefuzz_trace::BuildId;

use crate::project::{Target, cargo};
use crate::terminal::warn;

/// For every crate of the harness but the `oraclefuzz` library. They follow cargo's own flags and
/// the user's, and so override them.
const INSTRUMENTATION: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-pc-guard",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    // Keeps `a && b` as two edges.
    "-Cllvm-args=-simplifycfg-branch-fold-threshold=0",
    // Keeps the comparison of a short keyword as a call, whose operands the engine can see.
    "-Cllvm-args=-max-loads-per-memcmp=0",
    "-Cdebug-assertions=on",
    "-Coverflow-checks=on",
];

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
    held: Arc<File>,
}

impl Library {
    fn open(path: PathBuf) -> Result<Self> {
        let held =
            Arc::new(File::open(&path).with_context(|| format!("cannot open {}", path.display()))?);
        Ok(Self { id: BuildId::of(&descriptor_path(&held))?, path, held })
    }

    /// A path to this very build for as long as the process lives, also if the user rebuilds.
    pub fn held_path(&self) -> PathBuf {
        descriptor_path(&self.held)
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    PathBuf::from(format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()))
}

/// Builds `target`, with cargo's messages on stderr.
pub fn build(target: &Target) -> Result<Library> {
    let project = &target.project;
    let compiler = Compiler::find(&project.folder)?;
    let mut flags = INSTRUMENTATION.to_vec();
    if compiler.llvm >= FIRST_LLVM_WITH_GATE {
        flags.push(GATE);
    } else {
        warn("this rustc cannot gate its coverage callbacks, so runs are slower; Rust 1.87 can");
    }
    let flags = flags.join(" ");
    // Cargo cannot see what the wrapper adds, so each set of additions has a folder of its own.
    let additions = format!("{} {flags} {}", env!("CARGO_PKG_VERSION"), wrapper::fixed_flags());
    let folder =
        format!("oraclefuzz-{:08x}", xxhash_rust::xxh3::xxh3_64(additions.as_bytes()) as u32);

    let mut command = cargo(&project.folder);
    command.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    command.arg(format!("--bin={}", target.name)).args(["--target", &compiler.host]);
    command.arg("--target-dir").arg(project.target_folder.join(folder));
    command.args(PROFILE.iter().map(|setting| format!("--config=profile.release.{setting}")));
    wrapper::install(&mut command, &flags)?;
    let mut cargo =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;

    let mut built = None;
    for message in
        Message::parse_stream(BufReader::new(cargo.stdout.take().context("cargo has no stdout")?))
    {
        if let Ok(Message::CompilerArtifact(artifact)) = message {
            built = artifact.executable.or(built);
        }
    }
    ensure!(
        cargo.wait()?.success(),
        "the target {:?} does not compile; cargo's errors are above",
        target.name
    );
    Library::open(built.context("cargo built no executable")?.into())
}

struct Compiler {
    host: String,
    /// The major version.
    llvm: u32,
}

impl Compiler {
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
