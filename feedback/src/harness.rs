//! Runs inputs on a loaded harness library, and tells how each run ended.

pub mod allocations;
mod bounded_text;
pub mod callbacks;
pub mod comparisons;
pub mod counts;
pub mod descriptors;
pub mod failure;
mod forks;
mod hints;
mod imports;
mod input_buffer;
mod load;
mod locked_reports;
mod mutator;
pub mod observation;
mod other_builds;
mod panics;
mod run_recorder;
mod sanitizer;
mod subject_calls;
mod versions;

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libafl::executors::ExitKind;
use oraclefuzz::Value;
use oraclefuzz::abi::{Bytes, Descriptor, bump, mode, status};
use oraclefuzz_trace::{
    Comparison, Image, Label, Locator, Scope, Symbols, Tape, operands, recorder,
};
use serde::{Deserialize, Serialize};

use self::counts::Counts;
use self::failure::{Failure, FailureId, Place};
use self::forks::Forks;
pub(crate) use self::hints::Hinted;
use self::input_buffer::InputBuffer;
pub use self::load::LoadError;
pub use self::mutator::CustomMutator;
use self::other_builds::OtherBuilds;
use self::run_recorder::{COMPARING, NOTING_CALLS, RunRecorder, SANITIZING_ALL};
pub use self::sanitizer::Sanitizer;
pub use self::subject_calls::SubjectCall;
pub use self::versions::Agreement;
use oraclefuzz_trace::constants::Constants;

/// The purpose of a *site*, which here means one check or assumption in a harness's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SiteRole {
    /// The site judges results.
    Oracle,
    /// The site rejects inputs.
    Assumption,
    /// The site's condition should be true for some input.
    Sometimes,
    /// The site should never be reached.
    Unreachable,
    /// The site stands for the comparison with another version, and has no place in the source.
    Comparison,
}

/// An event that a harness passes to its [witness](Harness::set_witness) as soon as it happens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// An oracle has failed, and its evidence is complete. The rest of the run may still crash.
    Failed(FailureId, &'a Failure),
    /// A warning, which is not a finding. Each text is reported once.
    Warning(&'a str),
    /// The name of an output that differs between two runs of one version. Each name is reported
    /// once.
    Unstable(&'a str),
    /// The run has panicked at a lock or a channel that an earlier panic broke. Only a new process
    /// can continue.
    Poisoned,
}

/// A check or an assumption in a harness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteInfo {
    /// The site's purpose.
    pub role: SiteRole,
    /// The oracle's name, or the assumption's condition.
    pub name: String,
    /// The site's place in the source.
    pub place: Place,
}

/// How one run ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The verdict on the run.
    pub label: Label,
    /// The run's failures in the order in which they happened, without repeats.
    /// [`Harness::failure`] describes each one.
    pub failed: Vec<FailureId>,
    /// Whether a panic ended the run.
    pub cut_short: bool,
    /// Whether the harness wants the input kept out of the corpus.
    pub is_discarded: bool,
    /// How the run's outputs compared with the other version's.
    pub agreement: Agreement,
    /// The hints that oracles gave for steering.
    pub(crate) hints: Vec<Hinted>,
}

/// Everything that the engine keeps about a loaded library.
#[derive(Debug)]
struct Loaded {
    path: PathBuf,
    descriptor: &'static Descriptor,
    mutator: CustomMutator,
    input: InputBuffer,
    /// The addresses of the counters outside the image's own map, such as those of a shared library
    /// that the harness links.
    other_counters: Vec<Range<usize>>,
    sites: Vec<SiteInfo>,
    site_offsets: Vec<Option<u32>>,
    run_recorder: &'static RunRecorder,
    forks: &'static Forks,
    mode: AtomicU32,
    status: AtomicU32,
    other_builds: OtherBuilds,
}

/// A harness library, as `cargo oraclefuzz build` makes it. It stays loaded until the process ends.
///
/// Run one input at a time. The subject may use threads of its own.
#[derive(Clone, Copy, Debug)]
pub struct Harness(&'static Loaded);

impl Harness {
    /// Runs one input. Always returns `ExitKind::Ok`, because a failed oracle or a panic is not a
    /// crash. Get the verdict from an [`OracleObserver`](crate::OracleObserver) or from
    /// [`outcome`](Self::outcome).
    #[inline]
    pub fn run(self, input: &[u8]) -> ExitKind {
        self.run_alone(input, self.0.mode.load(Relaxed));
        self.0.other_builds.after_run(self, input);
        ExitKind::Ok
    }

    /// Runs `input` on this library but not on the other version, and returns the run's status
    /// bits.
    #[inline]
    fn run_alone(self, input: &[u8], mode: u32) -> u32 {
        self.0.run_recorder.begin_run(mode);
        let input = self.0.input.fill(input);
        let status = self.counts().with_call_counter(|| {
            let status = self.0.forks.watching(|| (self.0.descriptor.run)(input, mode));
            if forks::is_child() {
                self.0.run_recorder.end_child(status & status::PANICKED != 0);
            }
            status
        });
        self.0.status.store(status, Relaxed);
        status
    }

    /// Runs `input` again on this library alone, without counting the run, and records its steps on
    /// `tape`. Returns the subject's comparisons and the run's outputs.
    pub(crate) fn run_watched(
        self,
        input: &[u8],
        tape: &'static Tape,
    ) -> (Vec<Comparison>, Vec<(String, Value)>) {
        let usual = self.0.mode.load(Relaxed);
        self.set_tracing(Some(tape));
        operands::start(self.image());
        self.run_alone(input, mode::WINDOW | mode::OUTPUTS | usual & mode::HURRY);
        let logged = operands::finish();
        self.set_tracing(None);
        self.0.run_recorder.restore_mode(usual);
        (logged, self.outputs())
    }

    /// Runs `input` again on this library alone, without counting the run or leaving coverage
    /// behind. Returns the decoded input and the run's outputs.
    pub(crate) fn values_of(self, input: &[u8]) -> (String, Vec<(String, Value)>) {
        (self.describe(input), self.outputs_of(input))
    }

    /// Works like [`Self::values_of`], but returns only the outputs.
    pub(crate) fn outputs_of(self, input: &[u8]) -> Vec<(String, Value)> {
        let usual = self.0.mode.load(Relaxed);
        self.run_alone(input, mode::OUTPUTS | usual & mode::HURRY);
        self.0.run_recorder.restore_mode(usual);
        // SAFETY: the counters can be written for as long as their library is loaded.
        self.counters().for_each(|map| unsafe { map.cast::<u8>().write_bytes(0, map.len()) });
        self.outputs()
    }

    /// Returns every map of counters that this harness's runs write to. The image's own map comes
    /// first.
    pub(crate) fn counters(self) -> impl Iterator<Item = *mut [u8]> {
        let map = |at: &Range<usize>| {
            ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(at.start), at.len())
        };
        [self.image().counters()].into_iter().chain(self.0.other_counters.iter().map(map))
    }

    pub(crate) fn is_sanitizing_all(self) -> bool {
        self.0.mode.load(Relaxed) & SANITIZING_ALL != 0
    }

    /// Returns whether the last input may be run again for a closer look. The last run must have
    /// been counted and have reached its end. No log of comparisons may be open, because a second
    /// run would spoil the log.
    pub(crate) fn is_worth_watching(self) -> bool {
        self.0.mode.load(Relaxed) & (mode::COUNT | COMPARING) == mode::COUNT
            && self.0.status.load(Relaxed) & !status::JUDGED == 0
    }

    /// Sets whether runs leave out the slow oracles: `slow` checks, outside programs, the other
    /// version and the sanitizer. A [`PickStage`](crate::PickStage) makes up for the omission by
    /// running chosen inputs with every oracle.
    pub fn set_hurry(self, on: bool) {
        self.set_mode(mode::HURRY, on);
    }

    pub(crate) fn is_hurrying(self) -> bool {
        self.0.mode.load(Relaxed) & mode::HURRY != 0
    }

    /// Writes the result of the last run to `outcome`, and counts the run. Call this once after
    /// each run.
    ///
    /// This step is separate from [`run`](Self::run) so that the run's deadline does not cover it.
    /// Locating a new panic reads the debug information, and the other version or the sanitizer may
    /// run the input many times.
    #[inline]
    pub fn outcome(self, outcome: &mut Outcome) {
        let (run_recorder, mut status) = (self.0.run_recorder, self.0.status.load(Relaxed));
        let (counts, by) = (run_recorder.counts(), run_recorder.increment());
        outcome.cut_short = status & status::PANICKED != 0;
        outcome.is_discarded = status & status::DISCARDED != 0;
        if outcome.cut_short {
            run_recorder.settle_panic();
        }
        if self.0.forks.has_ever_forked() {
            run_recorder.settle_children(self.0.forks);
            status |= status::JUDGED * u32::from(self.0.forks.has_passed_since_fork());
        }
        run_recorder.read(outcome);
        outcome.agreement = self.0.other_builds.judge(self, status, &mut outcome.failed);
        status |= status::JUDGED * u32::from(outcome.agreement == Agreement::Same);
        outcome.label = match status {
            _ if !outcome.failed.is_empty() => Label::Fail,
            status::JUDGED => Label::Pass,
            _ => Label::Unknown,
        };
        bump(&counts.runs[outcome.label], by);
        bump(&counts.undecodable, by & u64::from(status == status::UNDECODABLE));
    }

    /// Makes every later input also run on `other`, which is the same harness built on another
    /// version of the subject. An `output!` that differs is a failure. Call this before creating
    /// observers.
    pub fn compare_with(self, other: Self, name: &str) {
        self.set_mode(mode::OUTPUTS, true);
        other.set_mode(mode::OUTPUTS, true);
        other.set_counting(false);
        self.0.other_builds.add_version(other, name);
    }

    /// Makes `sanitizer` also run as many of the later inputs as fit into 30% of the time. Inputs
    /// with a new edge or a new set of edges go first. Most inputs are judged some time after their
    /// own run, so add a [`RevisitStage`](crate::RevisitStage).
    pub fn sanitize_with(self, sanitizer: Sanitizer) {
        self.0.other_builds.add_sanitizer(sanitizer);
    }

    /// Sets whether the sanitizer judges every run at once, as it does while
    /// [explaining](Self::set_explaining).
    pub fn set_sanitizing_all(self, on: bool) {
        self.set_mode(SANITIZING_ALL, on);
    }

    /// Makes the sanitizer forget what it has reported. Without this call it keeps quiet about the
    /// same instruction for a while, so that a frequent fault does not slow the search.
    pub fn renew_sanitizer(self) {
        self.0.other_builds.renew_sanitizer();
    }

    /// Takes an input that the sanitizer reported after the input's own run. The input will fail
    /// when it is run again.
    pub(crate) fn take_flagged(self) -> Option<Vec<u8>> {
        self.0.other_builds.take_flagged()
    }

    /// Returns the harness that this one is [compared with](Self::compare_with).
    pub fn other_version(self) -> Option<Self> {
        self.0.other_builds.other_version().map(|(other, _)| other)
    }

    /// Returns a failure that an [`Outcome`] lists. The evidence comes from the failure's first
    /// run, or from its latest run while [explaining](Self::set_explaining).
    pub fn failure(self, id: FailureId) -> Failure {
        self.0.run_recorder.failure(id)
    }

    /// Returns the names of the oracles among `failed`, without repeats.
    pub fn failed_names(self, failed: &[FailureId]) -> Vec<String> {
        Failure::names(&failed.iter().map(|&id| self.failure(id)).collect::<Vec<_>>())
    }

    /// Sets the *witness*, a callback that gets each [`Notice`] on the thread that caused the
    /// notice. Only the first witness is kept. Without a witness, warnings go to stderr.
    pub fn set_witness(self, witness: impl Fn(Notice<'_>) + Send + Sync + 'static) {
        self.0.run_recorder.set_witness(Box::new(witness));
    }

    /// Sets whether oracles give hints for a [`SteeringFeedback`](crate::SteeringFeedback).
    /// Creating that feedback turns hints on.
    pub fn set_steering(self, on: bool) {
        self.set_mode(mode::STEER, on);
    }

    /// Sets whether runs add to [`counts`](Self::counts). By default they do.
    pub fn set_counting(self, on: bool) {
        self.set_mode(mode::COUNT, on);
    }

    /// Sets whether every run formats its evidence, keeps its outputs and prints its panics.
    pub fn set_explaining(self, on: bool) {
        self.set_mode(mode::EXPLAIN, on);
        self.set_mode(mode::OUTPUTS, on || self.other_version().is_some());
    }

    /// Starts recording the next run to `tape`, or stops recording if `tape` is `None`.
    pub fn set_tracing(self, tape: Option<&'static Tape>) {
        match tape {
            Some(tape) => recorder::start(self.image(), tape),
            None => recorder::stop(),
        }
        self.set_mode(mode::WINDOW, tape.is_some());
    }

    /// Calls `run`, which must make one [traced](Self::set_tracing) run. Returns an item for each
    /// call that the run's tape marks, or `None` if the run made thousands of calls.
    pub fn noting_calls(self, run: impl FnOnce()) -> Option<Vec<SubjectCall>> {
        self.set_mode(NOTING_CALLS, true);
        let calls = self.0.run_recorder.calls.during(run);
        self.set_mode(NOTING_CALLS, false);
        calls
    }

    /// Sets whether the comparison callbacks fire, in this harness and in the other version.
    pub(crate) fn set_comparing(self, on: bool) {
        [self].into_iter().chain(self.other_version()).for_each(|it| it.set_mode(COMPARING, on));
    }

    fn set_mode(self, bit: u32, on: bool) {
        let mode = self.0.mode.load(Relaxed) & !bit | if on { bit } else { 0 };
        self.0.mode.store(mode, Relaxed);
        self.0.run_recorder.set_gate(mode);
    }

    /// Returns the `output!` values of the last run, if that run was
    /// [explained](Self::set_explaining).
    pub fn outputs(self) -> Vec<(String, Value)> {
        self.0.run_recorder.book().outputs.decode()
    }

    /// Returns the `Debug` text of `input` as the harness decodes it.
    pub fn describe(self, input: &[u8]) -> String {
        unsafe extern "C" fn receive(text: *mut c_void, described: Bytes) {
            // SAFETY: the context is the string below, which nothing else uses meanwhile.
            unsafe { *text.cast::<String>() = described.to_str().into_owned() }
        }
        let mut text = String::new();
        self.counts().with_call_counter(|| {
            (self.0.descriptor.describe)(Bytes::new(input), receive, (&raw mut text).cast())
        });
        text
    }

    /// Reads the debug information now, which is the slow part of locating a panic. Processes that
    /// are forked from this one then need not read it again.
    pub fn read_debug_information(self) {
        self.0.run_recorder.book().panics.read_debug_information(self.image());
    }

    /// Returns the length below which no input decodes.
    pub fn min_len(self) -> usize {
        (self.0.descriptor.min_len)()
    }

    /// Returns the harness's own mutator and crossover.
    pub fn custom_mutator(self) -> CustomMutator {
        self.0.mutator
    }

    /// Reads the constants in the code of this harness, and of the [other version](Self::compare_with) if there is one.
    /// A C harness has none, because only a Rust build records them.
    pub fn constants(self) -> io::Result<Constants> {
        let mut constants = Constants::default();
        for harness in [self].into_iter().chain(self.other_version()) {
            constants = constants.merge(Constants::of_library(harness.path())?);
        }
        Ok(constants)
    }

    /// Returns the target's name.
    pub fn name(self) -> String {
        self.0.descriptor.name.to_str().into_owned()
    }

    /// Returns the path of the library's file.
    pub fn path(self) -> &'static Path {
        &self.0.path
    }

    /// Returns every check and assumption in source order, whether or not a run has reached it. If
    /// there is another version, the comparison with that version comes last.
    pub fn sites(self) -> Vec<SiteInfo> {
        let comparison = self.0.other_builds.other_version().map(|(_, name)| SiteInfo {
            role: SiteRole::Comparison,
            name: Failure::difference(name, "").oracle,
            place: Place::default(),
        });
        self.0.sites.iter().cloned().chain(comparison).collect()
    }

    /// Returns the offset in the library of the variable behind each of the harness's own
    /// [`sites`](Self::sites). An offset is `None` if the variable lies outside the library.
    pub fn site_offsets(self) -> &'static [Option<u32>] {
        &self.0.site_offsets
    }

    /// Returns what the harness's runs have counted so far.
    pub fn counts(self) -> &'static Counts {
        self.0.run_recorder.counts()
    }

    /// Returns the library's layout in memory.
    pub fn image(self) -> &'static Image {
        self.0.run_recorder.image()
    }

    /// Returns the rule that tells the subject's code from the rest of the harness.
    pub fn scope(self) -> Scope {
        self.0.run_recorder.scope()
    }

    /// Creates a locator, which turns this harness's recordings into traces.
    pub fn locator(self) -> Result<Locator, oraclefuzz_trace::Error> {
        Ok(Locator::new(Symbols::load(self.path())?, self.scope()))
    }
}
