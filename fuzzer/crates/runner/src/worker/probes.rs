//! Answers the supervisor's questions about single inputs, in a worker that is not fuzzing.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::Feedback;
use libafl::inputs::BytesInput;
use libafl::observers::ObserversTuple;
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::{tuple_list, tuple_list_type};
use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_feedback::{
    Agreement, CountersObserver, Failure, Harness, JudgedFeedback, OracleObserver, Outcome,
    SiteRole, SteeringFeedback, SubjectCall,
};
use oraclefuzz_trace::{EdgeId, Statics, Tape, operands, recorder};

use crate::output_value::Output;
use crate::subject_calls::{self, Call};
use crate::worker_link::process::private_memory;
use crate::worker_link::protocol::{Blocks, Covered, Order, Probed, Replayed, Report, Taken};
use crate::worker_link::shared_memory::Shared;

/// At most this many bytes of one run's outputs are reported in full.
const OUTPUT_BYTES: usize = 32 << 20;
/// An input that leaks at least this many bytes in each of its first few runs is measured no
/// further.
const LARGE: u64 = 1 << 20;
/// The number of first runs that are measured one by one, to catch a large leak.
const SINGLE_RUNS: usize = 3;
/// An input runs this many times before its leak is measured, so that caches fill.
const WARM_UP: u64 = 8;
/// The number of runs in each round of measuring a leak. The numbers double, so a vector that keeps
/// growing reallocates in every round.
const ROUNDS: [u64; 3] = [8, 16, 32];

/// The number of the mutant that is switched on, or 0 for none. The executable exports this
/// variable, and a build that holds many mutants reads it.
#[unsafe(no_mangle)]
static ORACLEFUZZ_MUTANT: AtomicU32 = AtomicU32::new(0);

/// Answers the orders of a worker that is not fuzzing.
pub struct Prober {
    harness: Harness,
    shared: &'static Shared,
    roles: Vec<SiteRole>,
    /// The tape for the edges that a run takes outside the *window*, which is the part of the run
    /// that belongs to the subject.
    rest: Option<&'static Tape>,
    coverer: Option<CoverageMeter>,
    statics: Option<Statics>,
    /// Whether each order is answered by a process of its own.
    pub is_isolated: bool,
    /// Whether the last run ended in a panic.
    pub has_panicked: bool,
}

impl Prober {
    pub fn new(harness: Harness, shared: &'static Shared) -> Self {
        let roles = harness.sites().iter().map(|site| site.role).collect();
        let (rest, coverer, statics, is_isolated, has_panicked) = Default::default();
        Self { harness, shared, roles, rest, coverer, statics, is_isolated, has_panicked }
    }

    /// Notes the present state of the harness's statics, so that a replay can report whether they
    /// have changed.
    pub fn watch_statics(&mut self) -> anyhow::Result<()> {
        // SAFETY: the harness was loaded from this path, and this is the main thread.
        self.statics = Some(unsafe { Statics::note(self.harness.path(), self.harness.image()) }?);
        Ok(())
    }

    pub fn answer(&mut self, order: Order) -> anyhow::Result<Report> {
        let Self { harness, shared, .. } = *self;
        Ok(match order {
            Order::Describe(input) => Report::Described(
                shared.with_copy_to_decode(&input, |input| harness.describe(input)),
            ),
            Order::Replay { earlier, input, traced, operands, mutant } => {
                ORACLEFUZZ_MUTANT.store(mutant, Relaxed);
                harness.set_explaining(false);
                harness.set_sanitizing_all(true);
                for Earlier { input, times } in &earlier {
                    (0..*times).for_each(|_| _ = self.run(input));
                }
                harness.set_sanitizing_all(false);
                Report::Replayed(self.replay(&input, traced, operands))
            }
            Order::Probe { input, sanitized, skipped } => {
                Report::Probed(self.probe(&input, sanitized, &skipped))
            }
            Order::Calls { input, failure } => Report::Calls(self.calls(&input, &failure)),
            Order::Functions => Report::Functions(harness.image().functions()),
            Order::Blocks => Report::Blocks(blocks(harness)),
            Order::Weigh(input) => Report::Weighed(weigh(harness, shared, &input)),
            Order::Cover(input) => {
                let coverer = self.coverer.get_or_insert_with(|| CoverageMeter::new(harness));
                Report::Covered(coverer.cover(shared, input)?)
            }
            _ => anyhow::bail!("an order came out of turn"),
        })
    }

    fn run(&mut self, input: &[u8]) -> Outcome {
        self.shared.with_copy(input, |input| self.harness.run(input));
        self.conclude()
    }

    fn conclude(&mut self) -> Outcome {
        let mut outcome = Outcome::default();
        self.harness.outcome(&mut outcome);
        self.has_panicked = outcome.cut_short;
        outcome
    }

    /// Returns how often each site has passed, and how often any assumption has failed.
    fn tallies(&self) -> (Vec<u64>, u64) {
        let sites = self.roles.iter().zip(&self.shared.counts.sites);
        let assumptions = sites.clone().filter(|(role, _)| **role == SiteRole::Assumption);
        let rejections = assumptions.map(|(_, tally)| tally.failed.load(Relaxed)).sum();
        (sites.map(|(_, tally)| tally.passed.load(Relaxed)).collect(), rejections)
    }

    fn replay(&mut self, input: &[u8], traced: bool, logs_operands: bool) -> Replayed {
        let (Self { harness, shared, .. }, before) = (&*self, self.tallies());
        let (harness, shared) = (*harness, *shared);
        harness.set_explaining(true);
        harness.set_tracing(traced.then_some(&shared.tape));
        if logs_operands {
            operands::start(harness.image());
        }
        shared.with_copy(input, |input| harness.run(input));
        let comparisons = operands::finish();
        harness.set_tracing(None);
        let (outcome, after) = (self.conclude(), self.tallies());
        let outputs = harness.outputs().into_iter().map(|(name, value)| Output::new(name, &value));
        Replayed {
            label: outcome.label,
            failures: outcome.failed.iter().map(|&id| harness.failure(id)).collect(),
            outputs: Output::bounded(outputs, OUTPUT_BYTES),
            cut_short: outcome.cut_short,
            versions_agree: outcome.agreement == Agreement::Same,
            is_unstable: outcome.agreement == Agreement::Unstable,
            comparisons,
            passed: grown(&before.0, &after.0),
            is_rejected: after.1 > before.1 || outcome.is_discarded,
            has_changed_statics: self.statics.as_mut().is_some_and(Statics::have_changed),
        }
    }

    /// Runs `input`, and traces the edges inside the window and those outside it.
    fn probe(&mut self, input: &[u8], sanitized: bool, skipped: &[EdgeId]) -> Probed {
        let (harness, shared, rest) =
            (self.harness, self.shared, *self.rest.get_or_insert_with(Tape::leak));
        harness.set_explaining(false);
        harness.set_sanitizing_all(sanitized);
        if sanitized {
            harness.renew_sanitizer();
        }
        let (before, _) = self.tallies();
        harness.set_tracing(Some(&shared.tape));
        recorder::record_rest(rest);
        shared.with_copy(input, |input| harness.run(input));
        harness.set_tracing(None);
        let Outcome { label, failed, .. } = self.conclude();
        let passed = grown(&before, &self.tallies().0);
        // Evidence comes from a second run, since formatting it runs the subject's code and would
        // add edges to the trace. A process that has run nothing else already has the evidence from
        // the first run.
        if !self.is_isolated && failed.iter().any(|&id| harness.failure(id).kind.has_values()) {
            harness.set_explaining(true);
            self.run(input);
        }
        let failures = failed.iter().map(|&id| harness.failure(id)).collect();
        Probed {
            label,
            failures,
            passed,
            inside: Taken::on(&shared.tape, skipped),
            outside: Taken::on(rest, &[]),
        }
    }

    /// Runs `input`, and returns its `subject` calls as [`Report::Calls`] describes them.
    fn calls(&mut self, input: &[u8], failure: &Failure) -> Option<Vec<Call>> {
        let (harness, shared) = (self.harness, self.shared);
        harness.set_explaining(false);
        harness.set_tracing(Some(&shared.tape));
        let calls =
            harness.noting_calls(|| _ = shared.with_copy(input, |input| harness.run(input)));
        harness.set_tracing(None);
        let failed = self.conclude().failed;
        let Some(met) = failed.iter().position(|&id| failure.is_like(&harness.failure(id))) else {
            return Some(Vec::new());
        };
        let calls = calls?.into_iter().zip(subject_calls::entries(shared.tape.steps()));
        let calls = calls.filter_map(|(SubjectCall { stack, failures_before, .. }, entry)| {
            Some(Call { entry: entry?, stack, is_after_failure: failures_before > met })
        });
        Some(calls.collect())
    }
}

/// Returns the positions at which a tally has grown.
fn grown(before: &[u64], after: &[u64]) -> Vec<u32> {
    let tallies = (0..).zip(before.iter().zip(after));
    tallies.filter(|(_, (before, after))| after > before).map(|(at, _)| at).collect()
}

/// Returns where each edge's block starts, and the edges whose counters are not zero.
fn blocks(harness: Harness) -> Blocks {
    let counters = harness.image().copy_counters();
    let counted = (0..).zip(counters).filter(|(_, count)| *count > 0).map(|(edge, _)| edge);
    Blocks {
        starts: harness.image().blocks(),
        counted: counted.collect(),
        flow: harness.image().control_flow(),
    }
}

/// Returns the number of bytes that each run of `input` leaks, however often the input is run.
fn weigh(harness: Harness, shared: &Shared, input: &[u8]) -> u64 {
    harness.set_explaining(false);
    let mut outcome = Outcome::default();
    let mut growth = |runs: u64| {
        let (heap, resident) = (heap_in_use(), private_memory(std::process::id()));
        for _ in 0..runs {
            shared.with_copy(input, |input| harness.run(input));
            harness.outcome(&mut outcome);
        }
        // Resident memory is coarse, but shows what does not come from `malloc`.
        let by_pages = private_memory(std::process::id()).saturating_sub(resident);
        let by_heap = heap_in_use().wrapping_sub(heap).max(0) as u64;
        if by_heap > 0 || by_pages < runs * 4096 { by_heap / runs } else { by_pages / runs }
    };
    // A large leak would kill the process before the rounds were over.
    let large = (0..SINGLE_RUNS).map(|_| growth(1)).take_while(|&bytes| bytes >= LARGE);
    if let Ok(bytes) = <[u64; SINGLE_RUNS]>::try_from(Vec::from_iter(large)) {
        return bytes.into_iter().min().unwrap_or(0);
    }
    growth(WARM_UP);
    let least = |least: u64, runs| Some(least.min(growth(runs))).filter(|&bytes| bytes > 0);
    ROUNDS.into_iter().try_fold(u64::MAX, least).unwrap_or(0)
}

/// Returns the bytes in use on `malloc`'s heap, as a count that wraps around. The engine has its
/// own allocator, so all of these bytes are the subject's.
fn heap_in_use() -> i32 {
    // SAFETY: this only reads the allocator's counts.
    let info = unsafe { libc::mallinfo() };
    info.uordblks.wrapping_add(info.hblkhd)
}

/// Measures an input's coverage and steering with the observers and feedbacks that a campaign uses.
struct CoverageMeter {
    harness: Harness,
    observers: tuple_list_type!(OracleObserver, CountersObserver),
    steering: SteeringFeedback,
    judged: JudgedFeedback,
}

impl CoverageMeter {
    fn new(harness: Harness) -> Self {
        let oracles = OracleObserver::new(harness);
        let steering = SteeringFeedback::new(&oracles);
        let counters = CountersObserver::new(harness);
        let judged = JudgedFeedback::new(&counters);
        Self { harness, observers: tuple_list!(oracles, counters), steering, judged }
    }

    fn cover(&mut self, shared: &Shared, input: Vec<u8>) -> Result<Covered, Error> {
        let exit: ExitKind = shared.with_copy(&input, |input| self.harness.run(input));
        let (input, observers) = (BytesInput::from(input), &mut self.observers);
        observers.post_exec_all(&mut (), &input, &exit)?;
        self.steering.is_interesting(&mut (), &mut (), &input, observers, &exit)?;
        let is_first_judged =
            self.judged.is_interesting(&mut (), &mut (), &input, observers, &exit)?;
        let mut entry = Testcase::new(input);
        self.steering.append_metadata(&mut (), &mut (), observers, &mut entry)?;
        let (oracles, (counters, ())) = observers;
        let failed = oracles.outcome().failed.iter();
        Ok(Covered {
            features: counters.features(),
            is_first_judged,
            failures: failed.map(|&id| self.harness.failure(id).signature()).collect(),
            steering: entry.remove_metadata().map(|steering| *steering).unwrap_or_default(),
        })
    }
}
