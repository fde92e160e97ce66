//! Runs inputs in batches on one build, and says which edges and lines each run took.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_campaign::proof::Prover;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::{Built, Library};
use oraclefuzz_project::source_files::package_of;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::{Probed, Taken};
use oraclefuzz_store::failure_summary;
use oraclefuzz_trace::lines::EdgeLines;
use oraclefuzz_trace::{EdgeId, Label, Location, Scope, Symbols};

use super::plainness::Plainness;

/// The most inputs that are sent to the worker at once.
const MAX_BATCH: usize = 32;
/// The time that one batch should take. The size of a batch adapts to it.
const BATCH_TIME: Duration = Duration::from_millis(50);
/// A changed input is stopped once it has taken this many times as long as the input that it was
/// made from.
const SLOWDOWN: u32 = 20;
/// A changed input always gets this much time. This short time also replaces the timeout while a
/// hang is studied.
const LEAST_TIMEOUT: Duration = Duration::from_millis(100);

/// Identifies a source line within one [`BatchRunner`].
pub type LineId = u32;

/// An edge that a run took, with its line and the number of times that the run took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hit {
    pub edge: EdgeId,
    pub line: LineId,
    pub times: u32,
}

/// One run of an input. Its edges are listed in the order in which each was first taken, and edges
/// that lie only in std are left out.
#[derive(Clone, Debug)]
pub struct Run {
    pub input: Vec<u8>,
    pub label: Label,
    pub failures: Vec<Failure>,
    /// The symptom of each of `failures`, which is the way in which it failed. Failures with
    /// different symptoms never have the same cause.
    pub symptoms: Vec<String>,
    /// The positions of the harness's sites that passed.
    pub passed: Vec<u32>,
    /// The subject's edges, which make up the run's trace.
    pub subject: Vec<Hit>,
    /// The edges of the harness and of any reference implementation.
    pub context: Vec<Hit>,
}

impl Run {
    /// Returns the length of the run's trace.
    pub fn steps(&self) -> u64 {
        self.subject.iter().map(|hit| u64::from(hit.times)).sum()
    }

    /// Returns each edge of the run, and whether it is the subject's.
    pub fn edges(&self) -> impl Iterator<Item = (EdgeId, bool)> {
        let subject = self.subject.iter().map(|hit| (hit.edge, true));
        subject.chain(self.context.iter().map(|hit| (hit.edge, false)))
    }

    /// Returns a hash of the run's *path*: the subject's edges in the order in which they were
    /// first taken, and how often each was taken.
    pub fn path(&self) -> u64 {
        ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(&self.subject)
    }
}

/// A source line that some edge is blamed on.
#[derive(Debug)]
pub struct Line {
    pub location: Location,
    /// The folder of the package that the line's file belongs to.
    pub package: Option<PathBuf>,
}

/// The source lines of the edges that have been seen in one build.
#[derive(Debug, Default)]
struct LineTable {
    edges: EdgeLines,
    /// Caches the package folder of each file.
    packages: AHashMap<String, Option<PathBuf>>,
    /// The lines, indexed by [`LineId`].
    lines: Vec<Line>,
}

impl LineTable {
    fn locate(&mut self, taken: &Taken, symbols: &Symbols) -> Option<Hit> {
        let (line, location) = self.edges.line_of(taken.edge, taken.address, symbols)?;
        // A line that is met for the first time has the next free index.
        if line as usize == self.lines.len() {
            let package = self.packages.entry(location.file.clone());
            let package = package.or_insert_with_key(|file| package_of(file)).clone();
            self.lines.push(Line { location: location.clone(), package });
        }
        Some(Hit { edge: taken.edge, line, times: taken.times })
    }
}

/// Runs inputs on one build, and remembers which edges occur in runs that do not fail.
#[derive(Debug)]
pub struct BatchRunner {
    pub replayer: Replayer,
    /// Runs inputs in fresh processes, for results that earlier runs must not influence.
    pub prover: Prover,
    pub library: Library,
    line_table: LineTable,
    /// The edges of the runs that did not fail, in the form that [`Run::edges`] gives.
    edges_of_passing_runs: AHashSet<(EdgeId, bool)>,
    /// The campaign's own timeout, for an input of which nothing is known.
    full_timeout: Duration,
    /// The timeout for the inputs that are being studied.
    timeout: Duration,
    /// Whether inputs are checked by the sanitizer build too.
    sanitized: bool,
    /// The number of inputs in the next batch.
    batch: usize,
    /// Whether the worker has seen so many failure keys that it cannot tell further ones apart.
    is_out_of_keys: bool,
    /// Whether an input has been run twice to get past the process's setup. After that, only a
    /// quick input is worth running twice.
    is_warm: bool,
}

impl BatchRunner {
    pub fn start(built: &Built, deadline: Deadline) -> Result<Self> {
        let full_timeout = built.setup.limits.timeout;
        let mut replayer = Replayer::until(built, deadline.clone())?;
        replayer.audit();
        Ok(Self {
            replayer,
            prover: Prover::start(built, deadline)?,
            library: built.library.clone(),
            line_table: LineTable::default(),
            edges_of_passing_runs: AHashSet::new(),
            full_timeout,
            timeout: full_timeout,
            sanitized: false,
            batch: 1,
            is_out_of_keys: false,
            is_warm: false,
        })
    }

    /// Runs each input in a fresh process from now on, and forgets what the runs so far have shown.
    pub fn isolate(&mut self) {
        self.replayer.isolate();
        self.edges_of_passing_runs.clear();
    }

    /// Fails with `KeepsState` unless a fresh process gives `run` the same verdict.
    pub fn vouch(&mut self, run: &Run) -> Result<()> {
        self.replayer.vouch(&run.input, run.label, &run.failures)
    }

    /// Returns whether `input` meets `failure` in a fresh process, under the campaign's own
    /// timeout.
    pub fn fails_afresh(&mut self, input: &[u8], failure: &Failure) -> Result<bool> {
        Ok(self.prover.replayer.run(input)?.failures.iter().any(|it| failure.is(it)))
    }

    /// Returns how plain the value is that `input` decodes to.
    pub fn plainness(&mut self, input: &[u8]) -> Result<Plainness> {
        Ok(Plainness::of(&self.replayer.describe(input)?))
    }

    pub fn line(&self, id: LineId) -> &Line {
        &self.line_table.lines[id as usize]
    }

    /// Returns whether an edge is *telling*, which means that so far only failing runs have taken
    /// it.
    pub fn is_telling(&self, edge: (EdgeId, bool)) -> bool {
        !self.edges_of_passing_runs.contains(&edge)
    }

    /// Starts the study of an input that should meet a failure of `kind`. Returns the input's run,
    /// and fits the timeout to inputs like it.
    pub fn begin(&mut self, input: &[u8], kind: Kind) -> Result<Run> {
        if std::mem::take(&mut self.is_out_of_keys) {
            self.replayer.forget();
        }
        self.sanitized = kind == Kind::Sanitizer;
        self.batch = 1;
        if kind == Kind::Timeout {
            self.timeout = LEAST_TIMEOUT.min(self.full_timeout);
            return self.run(input);
        }
        self.timeout = self.full_timeout.saturating_mul(SLOWDOWN);
        // The first run of a process may do setup work that takes edges of its own, so the second
        // run is the one that counts.
        let mut start = Instant::now();
        let mut run = self.run(input)?;
        if kind != Kind::Memory {
            if !std::mem::replace(&mut self.is_warm, true) || start.elapsed() < BATCH_TIME {
                start = Instant::now();
                run = self.run(input)?;
            }
            self.timeout =
                (start.elapsed() * SLOWDOWN).clamp(LEAST_TIMEOUT.min(self.timeout), self.timeout);
            self.vouch(&run)?;
        }
        Ok(run)
    }

    /// Gives each following input the campaign's own timeout, and stops using the sanitizer build.
    pub fn use_full_timeout(&mut self) {
        (self.timeout, self.sanitized) = (self.full_timeout, false);
    }

    fn run(&mut self, input: &[u8]) -> Result<Run> {
        let mut runs = self.run_some(&mut [input.to_vec()].into_iter())?;
        runs.pop().ok_or_else(|| anyhow::anyhow!("a worker did not answer"))
    }

    /// Returns the length of the trace of `run`, with the `subject` calls that were left out.
    pub fn steps_of_all_calls(&mut self, run: &Run) -> Result<u64> {
        if self.replayer.skipped_calls.is_empty() {
            return Ok(run.steps());
        }
        let skipped = std::mem::take(&mut self.replayer.skipped_calls);
        self.use_full_timeout();
        let whole = self.run(&run.input);
        self.replayer.skipped_calls = skipped;
        Ok(whole?.steps())
    }

    /// Runs the next batch of `inputs`. The result is empty only if no input is left.
    pub fn run_some(&mut self, inputs: &mut impl Iterator<Item = Vec<u8>>) -> Result<Vec<Run>> {
        let (inputs, start) = (Vec::from_iter(inputs.take(self.batch)), Instant::now());
        let mut answers = Vec::new();
        while answers.len() < inputs.len() {
            let rest = &inputs[answers.len()..];
            answers.extend(self.replayer.probe(rest, self.timeout, self.sanitized)?);
        }
        let is_quick = start.elapsed() < BATCH_TIME;
        self.batch = if is_quick { self.batch * 2 } else { self.batch / 4 }.clamp(1, MAX_BATCH);
        let library = self.library.clone();
        library.with_symbols(|symbols| {
            let run = |(input, answer)| self.locate(input, answer, symbols);
            inputs.into_iter().zip(answers).map(run).collect()
        })
    }

    /// Runs `inputs` until they end or `time` has passed, and passes each run to `take`.
    pub fn run_all(
        &mut self,
        inputs: impl IntoIterator<Item = Vec<u8>>,
        time: &Deadline,
        mut take: impl FnMut(Run),
    ) -> Result<()> {
        let mut inputs = inputs.into_iter().peekable();
        while inputs.peek().is_some() && !time.has_passed() {
            self.run_some(&mut inputs)?.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    /// Returns the symptom of `failure`. If an oracle's evidence shows none, the line from which
    /// the harness reached the check is used instead.
    fn symptom(&self, failure: &Failure, context: &[Hit]) -> String {
        let shown = failure_summary::symptom(failure);
        // All assertions of a property test are one oracle.
        if let Some((_, place)) = failure.evidence.iter().find(|(label, _)| label == "failed at") {
            return format!("{shown} at {place}");
        }
        let is_bare = shown.is_empty() && failure.kind == Kind::Oracle;
        let Some(check) = failure.place.as_ref().filter(|_| is_bare) else { return shown };
        let places = context.iter().map(|hit| &self.line(hit.line).location);
        let lines = places.filter(|at| at.file == check.file).map(|at| at.line);
        let last = lines.take_while(|&line| line != check.line).last();
        last.map_or(shown, |line| format!("after line {line}"))
    }

    /// Turns the worker's answer into a run whose edges have lines.
    fn locate(&mut self, input: Vec<u8>, answer: Probed, symbols: &Symbols) -> Run {
        let Probed { label, failures, passed, inside, outside } = answer;
        let [mut subject, mut context] = [inside, outside].map(|edges| {
            Vec::from_iter(edges.iter().filter_map(|taken| self.line_table.locate(taken, symbols)))
        });
        if let Scope::Dependencies { package } = &self.replayer.info.scope {
            let is_harness = |hit: &mut Hit| self.line(hit.line).package.as_ref() == Some(package);
            context.extend(subject.extract_if(.., is_harness));
        }
        self.is_out_of_keys |= failures.iter().any(|it| it.key == Failure::FURTHER_KEYS);
        let symptoms = failures.iter().map(|it| self.symptom(it, &context)).collect();
        let run = Run { input, label, failures, symptoms, passed, subject, context };
        if label != Label::Fail {
            self.edges_of_passing_runs.extend(run.edges());
        }
        run
    }
}
