//! Builds a harness with one of its crates read from a copy that can be edited.
//!
//! An *overlay* is such a copy, with the folders that it is built in. Cargo sees the user's own
//! packages, and the wrapper sends rustc to the copy. So no manifest or lock file changes, wherever
//! the crate comes from, and nothing has to be restored after a kill.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use oraclefuzz_base::deadline::Deadline;
use rustix::process::{Pid, Signal, kill_process_group};

use super::cargo::{Build, Messages};
use super::mirror::mirror;
use super::toolchain::Rustc;
use super::wrapper::redirect::{Crate, Redirect};
use super::{Built, Flavour, Library};
use crate::fuzz_package::{Target, workspace_of};

/// An edit can make the evaluation of a constant endless, so the compiler's CPU time is limited.
/// The limit is this many times what the first build took, plus [`SLACK`].
const SLOWDOWN: u32 = 4;
const SLACK: Duration = Duration::from_secs(20);

/// Whether a build of the copy should compile quickly or run quickly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speed {
    /// The build is unoptimised and incremental.
    QuickToBuild,
    /// The build is optimised, as for a campaign.
    QuickToRun,
}

/// The outcome of building the copy.
#[derive(Debug)]
pub struct Attempt {
    /// The builds, or `None` if the compiler refused the source or ran out of time.
    pub built: Option<Built>,
    /// The compiler's errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
}

impl Attempt {
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|it| it.level == DiagnosticLevel::Error)
    }

    /// Returns the builds of a source that is expected to compile, or else an error with the
    /// compiler's messages.
    pub fn expect_built(self) -> Result<Built> {
        let errors = String::from_iter(self.errors().filter_map(|it| it.rendered.clone()));
        self.built.with_context(|| format!("a copy of the source does not compile:\n{errors}"))
    }
}

/// An editable copy of one crate, and the target folders that it is built in. Only one process uses
/// an overlay at a time.
#[derive(Debug)]
pub struct Overlay<'a> {
    target: &'a Target,
    rustc: Rustc,
    /// The locked folder that holds the copy and its target folders.
    folder: PathBuf,
    redirect: Redirect,
    /// How long the first build of each flavour took.
    first_build_times: Vec<(Flavour, Duration)>,
    /// The moment at which a build is stopped, and fails with `Cancelled`.
    pub deadline: Option<Deadline>,
    _lock: File,
}

impl<'a> Overlay<'a> {
    /// Copies `files`, which belong to the package in the folder `package`. Everything that lies
    /// around those files is linked instead of copied.
    pub fn open(
        target: &'a Target,
        package: &Path,
        which: Crate,
        files: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let owner = serde_json::json!([target.project.folder, package, which]).to_string();
        let owner = xxhash_rust::xxh3::xxh3_64(owner.as_bytes()) as u32;
        let parent = target.project.target_folder.join(format!("oraclefuzz-copies/{owner:08x}"));
        let (folder, lock) = lock_unused_folder(&parent)
            .with_context(|| format!("cannot write to {}", parent.display()))?;
        // A crate may include a file of its workspace, such as a README.
        let workspace = workspace_of(package).unwrap_or_else(|| package.to_owned());
        let holds_all = |folder: &&Path| {
            package.starts_with(folder) && files.iter().all(|file| file.starts_with(folder))
        };
        let root = workspace.ancestors().find(holds_all).context("a path is not absolute")?;
        let copy = folder.join("source");
        let _ = fs::remove_dir_all(&copy);
        mirror(root, &copy, files).with_context(|| format!("cannot copy {}", root.display()))?;
        let redirect =
            Redirect { package: package.into(), which, root: root.into(), copy, cpu_seconds: None };
        let rustc = Rustc::find(target.package_folder())?;
        let (first_build_times, deadline) = Default::default();
        Ok(Self { target, rustc, folder, redirect, first_build_times, deadline, _lock: lock })
    }

    /// Returns the path of a folder that nothing else uses for as long as this overlay lives.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// Replaces the copy of `file` with `text`, which later builds then read.
    pub fn write(&self, file: &Path, text: &str) -> Result<()> {
        let path = self.redirect.copy.join(file.strip_prefix(&self.redirect.root)?);
        // A file that was not copied is a link to the user's own file, which must not be written.
        ensure!(
            path.canonicalize()?.starts_with(self.folder.canonicalize()?),
            "{file:?} is no copy"
        );
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Builds the copy with the same setup as `like`. If `like` has a sanitizer build, the copy
    /// gets one too.
    pub fn build(&mut self, like: &Built, speed: Speed) -> Result<Attempt> {
        let flavour = if speed == Speed::QuickToRun { Flavour::Searching } else { Flavour::Quick };
        let (library, diagnostics) = self.compile(like, flavour)?;
        let mut built = library.map(|library| Built { library, sanitized: None, ..like.clone() });
        if let Some(built) = built.as_mut().filter(|_| like.sanitized.is_some()) {
            let (program, _) = self.compile(like, Flavour::Sanitized(like.setup.sanitizer))?;
            built.sanitized = Some(program.context("the copy does not build with the sanitizer")?);
        }
        Ok(Attempt { built, diagnostics })
    }

    /// Compiles the copy, and returns the library and the compiler's messages. There is no library
    /// if the compiler refused the source or ran out of time.
    fn compile(
        &mut self,
        like: &Built,
        flavour: Flavour,
    ) -> Result<(Option<Library>, Vec<Diagnostic>)> {
        let (target, package, setup) = (self.target, self.target.package_folder(), &like.setup);
        let first =
            self.first_build_times.iter().find(|(known, _)| *known == flavour).map(|it| it.1);
        let limit = first.map(|first| first * SLOWDOWN + SLACK);
        let redirect =
            Redirect { cpu_seconds: limit.map(|it| it.as_secs()), ..self.redirect.clone() };
        let build = Build { rustc: &self.rustc, target, package, setup, flavour };
        // Further overlays of one crate exist to build side by side, so they must not take turns.
        let is_first = self.folder.ends_with("0");
        let mut command = build.command("build", &|hash| self.folder.join(hash), is_first)?;
        // An edit can leave variables unused, and the user's `build.warnings` must not fail the
        // build for that.
        command.env("CARGO_BUILD_WARNINGS", "warn");
        command.args(["--message-format=json", "--color=never"]);
        redirect.install(&mut command)?;
        let began = Instant::now();
        let output = match &self.deadline {
            Some(deadline) => output_before(deadline, command)?,
            None => command.output().context("cannot run cargo")?,
        };
        let mut messages = Messages::read(&output.stdout[..], &build.manifest()?);
        let diagnostics = std::mem::take(&mut messages.diagnostics);
        if output.status.success() {
            self.first_build_times.extend(first.is_none().then(|| (flavour, began.elapsed())));
            return Ok((Some(messages.library()?), diagnostics));
        }
        // A full disk gives an error too, but that error points at no source line.
        let is_refusal =
            |it: &Diagnostic| it.level == DiagnosticLevel::Error && !it.spans.is_empty();
        let is_endless = limit.is_some_and(|limit| began.elapsed() > limit / 2);
        if !(diagnostics.iter().any(is_refusal) || is_endless) {
            let errors = String::from_iter(diagnostics.into_iter().filter_map(|it| it.rendered));
            bail!("cannot build a copy:\n{errors}{}", String::from_utf8_lossy(&output.stderr));
        }
        Ok((None, diagnostics))
    }
}

/// Runs `cargo` to its end. If `deadline` passes first, cargo and its compilers are killed.
fn output_before(deadline: &Deadline, mut cargo: Command) -> Result<Output> {
    cargo.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let child = cargo.spawn().context("cannot run cargo")?;
    let group = Pid::from_child(&child);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    loop {
        if let Ok(output) = receiver.recv_timeout(Duration::from_millis(50)) {
            return output.context("cannot run cargo");
        }
        deadline.check().inspect_err(|_| _ = kill_process_group(group, Signal::KILL))?;
    }
}

/// Returns the first numbered folder under `parent` that no process has locked, and the lock on
/// that folder.
fn lock_unused_folder(parent: &Path) -> io::Result<(PathBuf, File)> {
    let mut nth = 0;
    loop {
        let folder = parent.join(nth.to_string());
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => nth += 1,
            // Any other error counts as success, because some network file systems have no locks.
            _ => return Ok((folder, lock)),
        }
    }
}
