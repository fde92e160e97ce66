//! Builds a Rust harness with cargo.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::Diagnostic;

use super::{FIRST_LLVM_WITH_GATE, Flavour, Library, runtime, wrapper};
use crate::formats::settings::{CrateFeatures, Sanitizer};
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

/// In place of all that, for a build that only replays. The engine loads no library without counters.
const QUICK: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=1",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cdebug-assertions=on",
    "-Coverflow-checks=on",
    "-Copt-level=0",
    "-Cdebuginfo=0",
    wrapper::IN_PIECES,
];

/// For a sanitizer build. Debug assertions would stop some faults before the sanitizer saw them,
/// and the fuzzing build has those already.
const SANITIZING: &[&str] = &["-Cforce-frame-pointers=yes", "-Coverflow-checks=on"];

/// Makes the edge and comparison callbacks fire only while the engine asks for them.
const GATE: &str = "-Cllvm-args=-sanitizer-coverage-gated-trace-callbacks";

/// What cargo itself must know of, whatever the user's profile says.
const PROFILE: &[&str] = &["panic='unwind'", "lto=false", "incremental=false"];

#[derive(Debug)]
pub struct Rustc {
    pub host: String,
    /// The major version.
    llvm: u32,
}

impl Rustc {
    pub fn find(folder: &Path) -> Result<Self> {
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

    fn flags(&self, flavour: Flavour) -> Result<String> {
        let gate = (self.llvm >= FIRST_LLVM_WITH_GATE).then_some(GATE);
        if flavour == Flavour::Searching && gate.is_none() {
            warn(
                "this rustc cannot gate its coverage callbacks, so runs are slower; Rust 1.87 can",
            );
        }
        let sanitizing =
            |name, own| format!("{}{name} {} {own}", wrapper::SANITIZER, SANITIZING.join(" "));
        Ok(match flavour {
            Flavour::Searching => [INSTRUMENTATION, SEARCHING, gate.as_slice()].concat().join(" "),
            Flavour::Unoptimised => {
                [INSTRUMENTATION, UNOPTIMISED, gate.as_slice()].concat().join(" ")
            }
            Flavour::Quick => QUICK.join(" "),
            Flavour::Sanitized(Sanitizer::Leak) => sanitizing("leak", "--cfg=oraclefuzz_leaks"),
            // So that a frequent fault does not cost a process each time, and hide a rare one.
            Flavour::Sanitized(Sanitizer::Address) => {
                sanitizing("address", "-Zsanitizer-recover=address")
            }
            Flavour::Sanitized(_) => bail!(
                "the undefined-behaviour sanitizer is for C and C++ harnesses; for Rust, use address or leak"
            ),
        })
    }

    /// Compiles the package in `package`, which is the target's own or stands in for it.
    pub fn compile(
        &self,
        target: &Target,
        package: &Path,
        features: &CrateFeatures,
        flavour: Flavour,
    ) -> Result<Library> {
        let role = if package == target.project.folder { "" } else { "against/" };
        let folder =
            |hash: &str| target.project.target_folder.join(format!("oraclefuzz-{role}{hash}"));
        let mut command = self.command(target, package, features, flavour, &folder)?;
        command.arg("--message-format=json-render-diagnostics");
        let mut cargo = command.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        let messages = Messages::read(cargo.stdout.take().context("cargo has no stdout")?, package);
        ensure!(
            cargo.wait()?.success(),
            "the target {:?} does not compile, or its dependencies do not resolve; cargo's errors are above",
            target.name
        );
        messages.library()
    }

    /// `folder` gives the target folder for the hash of a set of flags.
    pub fn command(
        &self,
        target: &Target,
        package: &Path,
        features: &CrateFeatures,
        flavour: Flavour,
        folder: &dyn Fn(&str) -> PathBuf,
    ) -> Result<Command> {
        let flags = self.flags(flavour)?;
        // Cargo cannot see what the wrapper adds, so each set of additions has a folder of its own.
        let additions = format!("{} {flags} {}", runtime::stamp(), wrapper::fixed_flags());
        let hash = xxhash_rust::xxh3::xxh3_64(additions.as_bytes()) as u32;

        let mut command = cargo(&target.project.folder);
        command.args(["build", "--release"]).stdin(Stdio::null());
        command.arg("--manifest-path").arg(package.join("Cargo.toml"));
        command.arg(format!("--bin={}", target.name)).args(["--target", &self.host]);
        command.arg("--target-dir").arg(folder(&format!("{hash:08x}")));
        command.args(PROFILE.iter().map(|setting| format!("--config=profile.release.{setting}")));
        command.args(target.feature_flags(features));
        wrapper::install(&mut command, &flags, &runtime::folder(&target.project.target_folder)?)?;
        Ok(command)
    }
}

/// What cargo has said of a build.
#[derive(Default)]
pub struct Messages {
    harness: Option<PathBuf>,
    libraries: Vec<PathBuf>,
    dependencies: BTreeSet<String>,
    /// Unless cargo has printed them itself.
    pub diagnostics: Vec<Diagnostic>,
}

impl Messages {
    pub fn read(stdout: impl Read, package: &Path) -> Self {
        let mut all = Self::default();
        for message in Message::parse_stream(BufReader::new(stdout)).flatten() {
            match message {
                Message::CompilerArtifact(artifact) => {
                    if artifact.manifest_path != package.join("Cargo.toml") {
                        all.dependencies.insert(artifact.package_id.repr);
                    }
                    all.harness = artifact.executable.map(PathBuf::from).or(all.harness);
                    all.libraries.extend(artifact.filenames.into_iter().map(PathBuf::from));
                }
                Message::CompilerMessage(said) => all.diagnostics.push(said.message),
                _ => {}
            }
        }
        all
    }

    pub fn library(self) -> Result<Library> {
        let library = Library::open(self.harness.context("cargo built no executable")?)?;
        Ok(Library {
            stems: stems(&library, &self.libraries)?.into(),
            dependencies: self.dependencies.into(),
            ..library
        })
    }
}

/// The names in `deps` of the files of `harness` and of its `libraries`.
fn stems(harness: &Library, libraries: &[PathBuf]) -> Result<Vec<String>> {
    // Cargo names a dependency by its file in `deps`, and the harness by a link to its file there.
    let (deps, inode) = (harness.path.with_file_name("deps"), harness.held.metadata()?.ino());
    let own = fs::read_dir(&deps)?
        .flatten()
        .filter(|entry| entry.ino() == inode)
        .map(|entry| entry.file_name());
    let others = libraries
        .iter()
        .filter_map(|file| file.file_stem()?.to_str()?.strip_prefix("lib").map(Into::into));
    Ok(own.chain(others).map(|stem| stem.to_string_lossy().into_owned()).collect())
}
