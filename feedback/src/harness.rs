//! A loaded harness library.

mod ledger;
mod panics;

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libafl::executors::ExitKind;
use oraclefuzz::Value;
use oraclefuzz::abi::{self, Bytes, Descriptor, Site, SiteKind, bump, mode, status};
use oraclefuzz_trace::{Image, Label, Locator, Scope, Symbols, Tape, recorder};
use serde::{Deserialize, Serialize};

use self::ledger::Ledger;
use crate::counts::{Counts, MAX_SITES};
use crate::failure::{Failure, FailureId, Place};

/// Why a harness library cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The system's loader refused it.
    #[error("cannot load the harness library: {0}")]
    Open(String),
    /// It has no `target!`.
    #[error("the harness does not use `oraclefuzz::target!`")]
    NoTarget,
    /// Its `oraclefuzz` is older than this engine's.
    #[error(
        "the harness's `oraclefuzz` library speaks interface {0} and this engine speaks {ours}; update the library",
        ours = abi::VERSION
    )]
    TooOld(u32),
    /// Its `oraclefuzz` is newer than this engine's.
    #[error(
        "the harness's `oraclefuzz` library speaks interface {0} and this engine speaks {ours}; update the engine",
        ours = abi::VERSION
    )]
    TooNew(u32),
    /// It has more than [`MAX_SITES`].
    #[error("the harness has {0} checks and assumptions, and the limit is {MAX_SITES}")]
    TooManySites(usize),
    /// Its file cannot be read, or has no coverage.
    #[error(transparent)]
    Image(#[from] oraclefuzz_trace::Error),
}

/// What a site is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteRole {
    /// It judges results.
    Oracle,
    /// It rejects inputs.
    Assumption,
}

/// A check or an assumption in a harness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteInfo {
    /// Which of the two.
    pub role: SiteRole,
    /// The oracle's name, or the assumption's condition.
    pub name: String,
    /// Where it stands.
    pub place: Place,
}

/// How one run ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The verdict on the run.
    pub label: Label,
    /// What failed, each once, in order. See [`Harness::failure`].
    pub failed: Vec<FailureId>,
    /// Whether a panic ended the run.
    pub cut_short: bool,
}

/// Set in `Loaded::mode` while comparisons are logged. The harness ignores it.
const COMPARING: u32 = 1 << 30;

#[derive(Debug)]
struct Loaded {
    path: PathBuf,
    descriptor: &'static Descriptor,
    sites: Vec<SiteInfo>,
    ledger: &'static Ledger,
    mode: AtomicU32,
    status: AtomicU32,
}

/// A harness library, as `cargo oraclefuzz build` makes it. It stays loaded until the process ends.
///
/// Run one input at a time. The subject may use threads of its own.
#[derive(Clone, Copy, Debug)]
pub struct Harness(&'static Loaded);

impl Harness {
    /// Loads the library at `path`.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts it to be a harness. Load each library only once.
    pub unsafe fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: passed on to the caller.
        unsafe { Self::load_counting(path, Counts::leak()) }
    }

    /// Loads the library at `path`, which will count its runs in `counts`.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    pub unsafe fn load_counting(path: &Path, counts: &'static Counts) -> Result<Self, LoadError> {
        // The loader would look for a bare file name among the system's libraries.
        let path = Path::new(".").join(path);
        // SAFETY: the caller vouches for the library, and it is never unloaded.
        let (descriptor, image) = unsafe {
            let descriptor = open(&path)?;
            (descriptor, Image::new(&path, ptr::from_ref(descriptor).cast())?)
        };
        let package = PathBuf::from(&*descriptor.package.to_str());
        let ledger = Ledger::leak(image, &path, package, counts)?;

        unsafe extern "C" fn collect(sites: *mut c_void, site: &'static Site) {
            // SAFETY: the context is the vector below, which nothing else uses meanwhile.
            unsafe { &mut *sites.cast::<Vec<&'static Site>>() }.push(site);
        }
        let mut sites: Vec<&'static Site> = Vec::new();
        (descriptor.attach)(ledger.engine(), collect, (&raw mut sites).cast());
        if sites.len() > MAX_SITES {
            return Err(LoadError::TooManySites(sites.len()));
        }
        sites.sort_by_key(|site| (site.place.file.get(), site.place.line, site.place.column));
        ledger.enrol(&sites);
        let sites = sites.iter().map(|site| SiteInfo {
            role: match site.kind {
                SiteKind::Check => SiteRole::Oracle,
                SiteKind::Assume => SiteRole::Assumption,
            },
            name: site.name.to_str().into_owned(),
            place: ledger.place(site.place),
        });
        let (mode, status) = (AtomicU32::new(mode::COUNT), AtomicU32::new(0));
        let loaded = Loaded { path, descriptor, sites: sites.collect(), ledger, mode, status };
        Ok(Self(Box::leak(Box::new(loaded))))
    }

    /// Runs one input. A failed oracle or a panic is no crash, so this always gives `ExitKind::Ok`;
    /// an [`OracleObserver`](crate::OracleObserver) or [`outcome`](Self::outcome) has the verdict.
    #[inline]
    pub fn run(self, input: &[u8]) -> ExitKind {
        let mode = self.0.mode.load(Relaxed);
        self.0.ledger.begin_run(mode);
        self.0.status.store((self.0.descriptor.run)(Bytes::new(input), mode), Relaxed);
        ExitKind::Ok
    }

    /// Concludes the last run and counts it. Call it once after each.
    ///
    /// This is apart from [`run`](Self::run) so that no run's deadline covers it: placing a new
    /// panic reads the debug information.
    #[inline]
    pub fn outcome(self, outcome: &mut Outcome) {
        let (ledger, status) = (self.0.ledger, self.0.status.load(Relaxed));
        outcome.cut_short = status & status::PANICKED != 0;
        if outcome.cut_short {
            ledger.settle_panic();
        }
        ledger.read_failed(&mut outcome.failed);
        outcome.label = match status {
            _ if !outcome.failed.is_empty() => Label::Fail,
            status::JUDGED => Label::Pass,
            _ => Label::Unknown,
        };
        let (counts, by) = (ledger.counts(), ledger.increment());
        bump(&counts.runs[outcome.label], by);
        bump(&counts.undecodable, by & u64::from(status == status::UNDECODABLE));
    }

    /// A failure that an [`Outcome`] lists. Its evidence is from its first run, or from its last
    /// when [explaining](Self::set_explaining).
    pub fn failure(self, id: FailureId) -> Failure {
        self.0.ledger.failure(id)
    }

    /// The names of the oracles among `failed`, each once.
    pub fn failed_names(self, failed: &[FailureId]) -> Vec<String> {
        Failure::names(&failed.iter().map(|&id| self.failure(id)).collect::<Vec<_>>())
    }

    /// Calls `witness` the moment that an oracle's evidence is complete, before the rest of the
    /// run can crash. Only the first witness is kept.
    pub fn set_witness(self, witness: impl Fn(FailureId, &Failure) + Send + Sync + 'static) {
        self.0.ledger.set_witness(Box::new(witness));
    }

    /// Whether runs add to [`counts`](Self::counts). At first they do.
    pub fn set_counting(self, on: bool) {
        self.set_mode(mode::COUNT, on);
    }

    /// Whether every run formats its evidence, keeps its outputs and prints its panics.
    pub fn set_explaining(self, on: bool) {
        self.set_mode(mode::EXPLAIN, on);
    }

    /// Records the coming run to `tape`, or with `None` stops recording.
    pub fn set_tracing(self, tape: Option<&'static Tape>) {
        match tape {
            Some(tape) => recorder::start(self.image(), tape),
            None => recorder::stop(),
        }
        self.set_mode(mode::WINDOW, tape.is_some());
    }

    pub(crate) fn set_comparing(self, on: bool) {
        self.set_mode(COMPARING, on);
    }

    fn set_mode(self, bit: u32, on: bool) {
        let mode = self.0.mode.load(Relaxed) & !bit | if on { bit } else { 0 };
        self.0.mode.store(mode, Relaxed);
        self.image().set_gate(mode & (mode::WINDOW | COMPARING) != 0);
    }

    /// Takes the `output!` values of the last run, if it was [explained](Self::set_explaining).
    pub fn take_outputs(self) -> Vec<(String, Value)> {
        self.0.ledger.take_outputs()
    }

    /// The input as the harness decodes it, in its `Debug` form.
    pub fn describe(self, input: &[u8]) -> String {
        unsafe extern "C" fn receive(text: *mut c_void, described: Bytes) {
            // SAFETY: the context is the string below, which nothing else uses meanwhile.
            unsafe { *text.cast::<String>() = described.to_str().into_owned() }
        }
        let mut text = String::new();
        (self.0.descriptor.describe)(Bytes::new(input), receive, (&raw mut text).cast());
        text
    }

    /// The length under which no input decodes.
    pub fn min_len(self) -> usize {
        (self.0.descriptor.min_len)()
    }

    /// The target's name.
    pub fn name(self) -> String {
        self.0.descriptor.name.to_str().into_owned()
    }

    /// The library's file.
    pub fn path(self) -> &'static Path {
        &self.0.path
    }

    /// Every check and assumption, reached or not, in the order of the source.
    pub fn sites(self) -> &'static [SiteInfo] {
        &self.0.sites
    }

    /// What its runs have counted so far.
    pub fn counts(self) -> &'static Counts {
        self.0.ledger.counts()
    }

    /// The library as it lies in memory.
    pub fn image(self) -> &'static Image {
        self.0.ledger.image()
    }

    /// How its subject is told from the rest of it.
    pub fn scope(self) -> Scope {
        self.0.ledger.scope()
    }

    /// A locator for its traces.
    pub fn locator(self) -> Result<Locator, oraclefuzz_trace::Error> {
        Ok(Locator::new(Symbols::load(self.path())?, self.scope()))
    }
}

/// # Safety
///
/// As for [`Harness::load`].
unsafe fn open(path: &Path) -> Result<&'static Descriptor, LoadError> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

    // SAFETY: the caller vouches for the library's initialisers.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let cause = std::error::Error::source(&error);
        LoadError::Open(cause.map_or_else(|| error.to_string(), ToString::to_string))
    })?;
    let library = Box::leak(Box::new(library));
    // SAFETY: `target!` gives the symbol this type.
    let entry =
        unsafe { library.get::<abi::Entry>(abi::ENTRY) }.map_err(|_| LoadError::NoTarget)?;
    let descriptor = entry();
    match descriptor.version {
        abi::VERSION => Ok(descriptor),
        theirs if theirs < abi::VERSION => Err(LoadError::TooOld(theirs)),
        theirs => Err(LoadError::TooNew(theirs)),
    }
}
