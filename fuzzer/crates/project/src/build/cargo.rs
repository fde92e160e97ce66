//! Builds a Rust harness with cargo.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::Diagnostic;
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::notices::warn;
use oraclefuzz_base::run_setup::Setup;

use super::environment::{self, Environment};
use super::shadow::{Shadow, users_path};
use super::toolchain::{LEGACY_MANGLING, Rustc};
use super::wrapper::{self, Plan};
use super::{FIRST_LLVM_WITH_GATE, Flavour, Library, runtime, shared_macros};
use crate::fuzz_package::{Target, cargo};

/// The coverage flags for every crate of the harness except the `oraclefuzz` library. They follow
/// cargo's own flags and the user's, and so override them.
const INSTRUMENTATION: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-pc-guard",
];

/// The flags that the fuzzed build adds to [`INSTRUMENTATION`].
const SEARCHING: &[&str] = &[
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    // This flag keeps `a && b` as two edges.
    "-Cllvm-args=-simplifycfg-branch-fold-threshold=0",
    // This flag keeps the comparison of a short keyword as a call, whose operands the engine can
    // see.
    "-Cllvm-args=-max-loads-per-memcmp=0",
];

/// The flags that the unoptimised build adds to [`INSTRUMENTATION`]. They keep every branch and
/// every function of the source, and list which blocks lead to which.
const UNOPTIMISED: &[&str] = &[
    "-Copt-level=0",
    "-Cllvm-args=-sanitizer-coverage-prune-blocks=0",
    "-Clink-dead-code",
    "-Cllvm-args=-sanitizer-coverage-control-flow",
];

/// The flags that replace [`INSTRUMENTATION`] in a build that only replays inputs. That build still
/// has counters, because the engine loads no library without them.
const QUICK: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=1",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Copt-level=0",
    "-Cdebuginfo=0",
    "-Ccodegen-units=256",
];

/// The flags of every sanitizer build. The mangling must stay v0, because the stored ids of a
/// sanitizer's findings spell functions that way.
const SANITIZING: &[&str] =
    &["-Cforce-frame-pointers=yes", "-Csymbol-mangling-version=v0", "--cfg=oraclefuzz_sanitizer"];

/// Makes the edge and comparison callbacks fire only while the engine asks for them.
const GATE: &str = "-Cllvm-args=-sanitizer-coverage-gated-trace-callbacks";

/// The profile settings that cargo itself must know of. They override the user's release profile.
const PROFILE: &[&str] = &["panic='unwind'", "lto=false", "incremental=false"];

/// One way of building a target.
pub struct Build<'a> {
    pub rustc: &'a Rustc,
    pub target: &'a Target,
    /// The folder of the package to build. It is the target's own package, or the one that was laid
    /// out for another version of the subject.
    pub package: &'a Path,
    pub setup: &'a Setup,
    pub flavour: Flavour,
}

impl Build<'_> {
    /// Compiles the harness. The compiler's messages go to stderr.
    pub fn compile(&self) -> Result<Library> {
        if self.flavour == Flavour::Searching && self.rustc.llvm < FIRST_LLVM_WITH_GATE {
            warn(
                "this rustc cannot gate its coverage callbacks, so runs are slower; Rust 1.87 can",
            );
        }
        let _name = self.lock_name()?;
        let mut command = self.command("build", &|hash| self.target_folder_for(hash), true)?;
        command.arg("--message-format=json-render-diagnostics");
        let mut cargo = command.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        let stdout = cargo.stdout.take().context("cargo has no stdout")?;
        let messages = Messages::read(stdout, &self.manifest()?);
        ensure!(
            cargo.wait()?.success(),
            "{} does not compile, or its dependencies do not resolve; cargo's errors are above",
            self.target.test().map_or(format!("the target {:?}", self.target.name), |it| format!(
                "the crate of tests {}",
                it.binary.title()
            ))
        );
        messages.library()
    }

    /// Returns the variables that `cargo run` would give the harness. Call it after [`compile`](Self::compile).
    pub fn environment(&self) -> Result<Environment> {
        let _name = self.lock_name()?;
        let command = self.command("run", &|hash| self.target_folder_for(hash), true)?;
        let mut all = environment::query(command, &self.rustc.host)?;
        all.values_mut()
            .for_each(|value| *value = users_path(value.as_ref()).to_string_lossy().into());
        Ok(all)
    }

    /// Keeps other builds of a target with this name waiting. Cargo puts a program under its plain name, so another project that
    /// shares the target folder could replace the harness before it is opened. A crate of tests has a hash in its name instead.
    fn lock_name(&self) -> Result<Option<EditLock>> {
        let folder =
            self.target.project.target_folder.join("oraclefuzz-locks").join(&self.target.name);
        self.target.test().is_none().then(|| EditLock::on_folder(&folder)).transpose()
    }

    fn is_own_package(&self) -> bool {
        self.package == self.target.package_folder()
    }

    fn shadow(&self) -> Result<Option<Shadow>> {
        match self.target.test() {
            Some(_) => Shadow::if_needed(self.package, &self.target.project.target_folder),
            None => Ok(None),
        }
    }

    /// Returns the manifest that cargo is given.
    pub fn manifest(&self) -> Result<PathBuf> {
        let own = self.package.join("Cargo.toml");
        Ok(self.shadow()?.map_or(own.clone(), |shadow| shadow.path_of(&own)))
    }

    /// Returns cargo's target folder for the set of flags that has this `hash`.
    fn target_folder_for(&self, hash: &str) -> PathBuf {
        let role = if self.is_own_package() { "" } else { "against/" };
        self.target.project.target_folder.join(format!("oraclefuzz-{role}{hash}"))
    }

    /// Returns the command for `cargo VERB`. The function `folder` chooses the target folder, given
    /// the hash of the build's flags. If `shares` is set, the build uses the [`shared_macros`], and
    /// so takes turns with other builds that do.
    pub fn command(
        &self,
        verb: &str,
        folder: &dyn Fn(&str) -> PathBuf,
        shares: bool,
    ) -> Result<Command> {
        let (project, plan) = (&self.target.project, self.plan()?);
        // Cargo cannot see the flags that the wrapper adds, so each set of flags has a folder of
        // its own.
        let folder = folder(&format!("{:08x}", plan.hash()));
        if shares {
            shared_macros::link(project, &folder);
        }

        let mut command = cargo(self.target.package_folder());
        match self.target.test() {
            None => command.args([verb, &format!("--bin={}", self.target.name)]),
            Some(test) => (command.args(["test", &test.binary.flag()]))
                .args((verb == "build").then_some("--no-run"))
                .args(plan.shadow.is_none().then_some("--locked")),
        };
        command.args(["--release", "--target", &self.rustc.host]).stdin(Stdio::null());
        command.arg("--manifest-path").arg(self.manifest()?);
        command.arg("--target-dir").arg(&folder);
        // If the user has set `build.build-dir`, everything is compiled there, and `--target-dir`
        // does not move it.
        if let Some(own) = project.build_folder_for(&folder) {
            let path = toml_edit::Value::from(&*own.to_string_lossy());
            command.arg(format!("--config=build.build-dir={path}"));
        }
        if !self.is_own_package() {
            // If the user has set `resolver.lockfile-path`, the other version's lock file would
            // replace the user's.
            command.env("CARGO_RESOLVER_LOCKFILE_PATH", self.package.join("Cargo.lock"));
        }
        command.args(PROFILE.iter().map(|setting| format!("--config=profile.release.{setting}")));
        command.args(self.target.feature_flags(&self.setup.features));
        wrapper::install(&mut command, plan, self.rustc, project)?;
        Ok(command)
    }

    /// Returns the wrapper's instructions for this build.
    fn plan(&self) -> Result<Plan> {
        let gate = (self.rustc.llvm >= FIRST_LLVM_WITH_GATE).then_some(GATE);
        let mangling = if self.rustc.has_legacy_mangling { LEGACY_MANGLING } else { &[] };
        let flags = match self.flavour {
            Flavour::Searching => [INSTRUMENTATION, SEARCHING, gate.as_slice(), mangling].concat(),
            Flavour::Unoptimised => {
                [INSTRUMENTATION, UNOPTIMISED, gate.as_slice(), mangling].concat()
            }
            Flavour::Quick => [QUICK, mangling].concat(),
            Flavour::Sanitized(Sanitizer::Leak) => {
                [SANITIZING, &["-Zsanitizer=leak", "--cfg=oraclefuzz_leaks"]].concat()
            }
            // The program carries on after a report. Otherwise a frequent fault would cost a new
            // process each time, and could hide a rare fault.
            Flavour::Sanitized(Sanitizer::Address) => {
                [SANITIZING, &["-Zsanitizer=address", "-Zsanitizer-recover=address"]].concat()
            }
            Flavour::Sanitized(_) => bail!(
                "the undefined-behaviour sanitizer is for C and C++ harnesses; for Rust, use address or leak"
            ),
        };
        // Only a sanitizer's flags reach the support crates.
        let sanitizing = matches!(self.flavour, Flavour::Sanitized(_)).then_some(&flags);
        let key = format!("{} {sanitizing:?}", self.rustc.identity);
        let runtime = runtime::folder(&self.target.project.target_folder)?;
        let hash = xxhash_rust::xxh3::xxh3_64(key.as_bytes()) as u32;
        let is_of_tests = self.target.test().is_some();
        Ok(Plan {
            support: format!("{}-support-{hash:08x}", runtime.display()).into(),
            is_of_tests,
            shadow: self.shadow()?,
            flavour: self.flavour,
            flags: flags.into_iter().map(Into::into).collect(),
            is_release: self.setup.release,
            // Tests are compiled as `cargo test` compiles them.
            cfg_fuzzing: !self.setup.no_cfg_fuzzing && !is_of_tests,
            is_nightly: self.rustc.is_nightly,
            runtime,
            users_wrapper: None,
        })
    }
}

/// What cargo's JSON messages say of a build.
#[derive(Default)]
pub struct Messages {
    /// The path of the compiled harness.
    harness: Option<PathBuf>,
    /// Cargo's ids of the other packages in the build.
    dependencies: BTreeSet<String>,
    /// The name and the folder of each of those packages.
    folders: BTreeSet<(String, PathBuf)>,
    /// The compiler's errors and warnings. The list is empty if cargo has printed them itself.
    pub diagnostics: Vec<Diagnostic>,
}

impl Messages {
    /// Reads the messages of a cargo that builds the package with this `manifest`.
    pub fn read(stdout: impl Read, manifest: &Path) -> Self {
        let (mut all, mut has_tests) = (Self::default(), false);
        for message in Message::parse_stream(BufReader::new(stdout)).flatten() {
            match message {
                Message::CompilerArtifact(artifact) => {
                    if artifact.manifest_path == manifest {
                        // For an integration test, cargo builds the package's programs too.
                        if !has_tests {
                            all.harness = artifact.executable.map(PathBuf::from).or(all.harness);
                        }
                        has_tests |= artifact.profile.test;
                    } else {
                        let name = package_name(&artifact.package_id.repr).to_owned();
                        all.folders.extend(
                            artifact
                                .manifest_path
                                .parent()
                                .map(|it| (name, users_path(it.as_ref()))),
                        );
                        all.dependencies.insert(artifact.package_id.repr);
                    }
                }
                Message::CompilerMessage(message) => all.diagnostics.push(message.message),
                _ => {}
            }
        }
        all
    }

    /// Opens the harness that cargo has built.
    pub fn library(self) -> Result<Library> {
        let library = Library::open(self.harness.context("cargo built no executable")?)?;
        Ok(Library {
            dependencies: self.dependencies.into(),
            folders: self.folders.into(),
            ..library
        })
    }
}

/// Returns the name in one of cargo's package ids. An id ends in `#NAME@VERSION`, or in `/NAME#VERSION` if the last part of
/// its address is the name.
fn package_name(id: &str) -> &str {
    let (address, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    let last_part =
        || address.split('?').next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    fragment.split_once('@').map_or_else(last_part, |(name, _)| name)
}
