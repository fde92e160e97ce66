//! Defines the messages between a supervisor and a worker. Both sides are the same executable, so
//! the messages have no version.

use std::path::PathBuf;
use std::time::Duration;

use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_feedback::{
    Failure, FailureId, Feature, Grammar, Hit, Kind, PathSketch, SiteInfo, SteeringMetadata,
    SuspectMetadata, Technique, Watch,
};
use oraclefuzz_project::build::Constants;
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::{BuildId, Comparison, EdgeId, Label, PerLabel, Scope, Step, Tape};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::invariant::Watched;
use crate::output_value::Output;
use crate::outside_model::Program;
use crate::subject_calls::{self, Call};

/// The first argument of a worker's command line. Four descriptors follow: the shared memory, the
/// pipe of orders, the pipe of reports, and the pipe whose closing kills the worker.
pub const ROLE: &str = "__worker";
/// The signal that the supervisor sends to a worker which is past a limit.
pub const LIMIT_SIGNAL: Signal = Signal::XCPU;

/// A message from the supervisor to a worker.
///
/// A fuzzing worker gets `Fuzz`, then any number of `Known`, `Screened` and `Seed` in that order,
/// and then `Search`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Loads the harness. This order is always the first, and is answered by `Ready`.
    Load(Load),
    /// Starts a fuzzing job. The worker sends reports until it stops.
    Fuzz(Box<Job>),
    /// Gives a corpus entry of the worker that this worker replaces. Running it does not count as a
    /// run.
    Known(Entry),
    /// Gives a seed that a screening worker has run and found worth keeping. A *screening worker* is a worker without a
    /// corpus that only tries seeds, after several seeds have been fatal. Running the seed again
    /// does not count as a run.
    Screened(Vec<u8>),
    /// Gives an input that has not been run yet. Seeds come one by one, because together they may
    /// not fit the worker's memory.
    Seed(Vec<u8>),
    /// Says that all starting inputs have been sent, so the search can begin.
    Search,
    /// Gives a searching worker an input that another worker found.
    Import(Vec<u8>),
    /// Gives a searching worker an input that another node found. If the worker keeps the input, it
    /// reports an `Entry`.
    Adopt(Vec<u8>),
    /// Has each later order answered by a fork of the worker as it is now. This order has no
    /// answer.
    Isolate,
    /// Has each later `Replayed` say whether the subject has changed its static variables. This
    /// order has no answer.
    WatchStatics,
    /// Runs the `earlier` inputs and then `input`, and is answered by `Replayed`. If `traced` is
    /// set, the trace is left on the tape in shared memory. `mutant` is switched on for the runs.
    Replay { earlier: Vec<Earlier>, input: Vec<u8>, traced: bool, operands: bool, mutant: u32 },
    /// Decodes an input without running it, and is answered by `Described`.
    Describe(Vec<u8>),
    /// Measures the memory that an input leaks, and is answered by `Weighed`.
    Weigh(Vec<u8>),
    /// Runs an input to learn its coverage, and is answered by `Covered`.
    Cover(Vec<u8>),
    /// Runs an input to learn its verdict and its edges, and is answered by `Probed`. Many probes
    /// may be sent at once. The edges of the `subject` calls with a `skipped` entry are left out.
    Probe { input: Vec<u8>, sanitized: bool, skipped: Vec<EdgeId> },
    /// Runs an input to learn where its `subject` calls are made, and is answered by `Calls`.
    Calls { input: Vec<u8>, failure: Box<Failure> },
    /// Asks for the library's functions, and is answered by `Functions`.
    Functions,
    /// Asks for the library's basic blocks, and is answered by `Blocks`.
    Blocks,
}

/// What a worker is to load.
#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    /// The harness library.
    pub library: PathBuf,
    /// The library of the subject's other version, and that version's name.
    pub other: Option<(PathBuf, String)>,
    /// The sanitizer build, and the time that it has for a run.
    pub sanitized: Option<(PathBuf, Duration)>,
    /// The size in bytes of the largest allocation that is granted.
    pub memory: u64,
    /// If the worker is to be [confined](crate::confinement), the folder in which it may write.
    pub scratch: Option<PathBuf>,
}

/// The settings of one fuzzing worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// Seeds every random choice.
    pub seed: u64,
    /// The most runs to make. The seed inputs are run even beyond this number.
    pub runs: u64,
    pub max_len: usize,
    /// Whether the oracles' hints guide the search.
    pub steering: bool,
    /// Whether the sanitizer build runs every input.
    pub sanitize_all: bool,
    /// The tokens of the user's dictionaries.
    pub tokens: Vec<Vec<u8>>,
    /// The runs that this call of `run` has made so far.
    pub earlier_runs: u64,
    /// The edges whose inputs get most of the time.
    pub focus: Vec<u32>,
    /// The bytes that are put after an input, to solve comparisons with what the harness reads past its end.
    pub padding: Vec<u8>,
    pub grammar: Option<Grammar>,
    /// The inputs from the subject's tests and docs.
    pub examples: Vec<Vec<u8>>,
    /// The optional techniques that are put into the search.
    pub with: Vec<Technique>,
    /// The techniques that are left out of the search.
    pub without: Vec<Technique>,
    /// The constants that the build found in the subject's code.
    pub constants: Constants,
    /// The length of the longest starting input that follows this order.
    pub longest: usize,
    /// The [`input_hash`]es of inputs that are known to kill a worker.
    pub fatal: Vec<u64>,
    /// For each label, the limit on the hash of an input that may enter the fair sample.
    pub sample_limits: PerLabel<u64>,
    pub sample_capacity: usize,
    pub model: Option<JobModel>,
    /// The invariants that `mine` proposed.
    pub invariants: Vec<Watched>,
    /// One run in this many is checked against the invariants.
    pub invariants_every: u64,
}

/// The learned model that judges a campaign's runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobModel {
    /// The hash of the file or of the command that the user named. Suspected runs are kept for as long as it stays the same.
    pub id: String,
    pub source: ModelSource,
    pub watch: Watch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ModelSource {
    /// The bytes of a model's file, which has been carried to the campaign's build.
    File(Vec<u8>),
    Program {
        program: Program,
        target: String,
        build: BuildId,
    },
}

/// An input of the corpus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub input: Vec<u8>,
    /// Whether the entry has had a whole turn of fuzzing, in which its comparisons were solved.
    pub fuzzed: bool,
}

/// Returns the hash by which a supervisor and a worker name an input.
pub fn input_hash(input: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(input)
}

/// What a worker learns by loading its harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HarnessInfo {
    /// The places in the harness where a check or an assumption stands.
    pub sites: Vec<SiteInfo>,
    pub site_offsets: Vec<Option<u32>>,
    /// How the subject is told from the rest of the harness.
    pub scope: Scope,
    pub min_len: usize,
    /// Whether a fork of the worker is as good as a new worker. A fork would lack any other thread,
    /// and the sanitizer's process.
    pub can_fork: bool,
}

/// A message from a worker to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The harness is loaded. This report is always the first, unless loading gives an `Error`.
    Ready(HarnessInfo),
    /// The worker cannot go on, and no input is to blame.
    Error(String),
    /// An oracle has failed in the run in progress, which may yet kill the worker.
    Witness(FailureId, Failure),
    /// Something that the user should know, which is no finding.
    Warning(String),
    /// The name of an output that differs between two runs of one version.
    Unstable(String),
    /// A failing input that is new in some way. If any hit is the first of its failure, the worker
    /// has just printed a mark that ends this run's output.
    Solution {
        input: Vec<u8>,
        hits: Vec<Hit>,
        /// The inputs that the worker ran just before, if a hit is the first of its failure.
        recent: Vec<Vec<u8>>,
    },
    /// The coverage features of the subject for the input of an earlier `Solution`.
    Traced {
        input: Vec<u8>,
        failed: Vec<FailureId>,
        features: Vec<Feature>,
    },
    /// An input that no oracle fails, and whose run the learned model suspects.
    Suspect(Vec<u8>, SuspectMetadata),
    /// An input that no oracle fails, and that breaks a mined invariant.
    Broken {
        name: String,
        input: Vec<u8>,
    },
    /// An input with new coverage.
    Entry {
        input: Vec<u8>,
        has_new_edge: bool,
        /// The number of runs that the worker had made.
        run: u64,
    },
    /// What all of the worker's runs so far say about each oracle. It replaces the worker's earlier report.
    Depth(Vec<Depth>),
    /// All of the job's seeds have been run.
    Seeded,
    /// A shorter input, `to`, replaces the corpus entry `from`.
    Trimmed {
        from: Vec<u8>,
        to: Vec<u8>,
    },
    /// A corpus entry was kept for coming near to a failure, and another input has now come nearer.
    Retired(Vec<u8>),
    /// A corpus entry has had its first whole turn of fuzzing.
    Fuzzed(Vec<u8>),
    /// An input for the fair sample, which is a uniform sample of all runs with that label.
    Sample(Label, Vec<u8>),
    Replayed(Replayed),
    /// The input as the harness decodes and prints it.
    Described(String),
    /// The bytes that each run of an input leaks.
    Weighed(u64),
    Covered(Covered),
    Probed(Probed),
    /// The `subject` calls of a run. The list is empty if the run did not meet the failure, and
    /// `None` if there were too many.
    Calls(Option<Vec<Call>>),
    /// For each function of the library, the edge that enters it and the function's offset.
    Functions(Vec<(EdgeId, u32)>),
    Blocks(Blocks),
    /// The worker has ended, because a panic has poisoned one of the subject's locks. If the worker
    /// was fuzzing, the number is the [`input_hash`] of the last input that panicked.
    Poisoned(u64),
    /// The job is done.
    Stopped,
}

/// The number of inputs that a [`Depth`] shows.
pub const EXAMPLES: usize = 3;

/// How varied the runs were in which one oracle passed or failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Depth {
    pub oracle: String,
    pub paths: PathSketch,
    /// A few unlike inputs of those runs, as the harness prints them.
    pub examples: Vec<String>,
}

/// The result of replaying one input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Replayed {
    pub label: Label,
    pub failures: Vec<Failure>,
    pub outputs: Vec<Output>,
    /// Whether a panic or a fault ended the run.
    pub cut_short: bool,
    /// Whether another version gave the same outputs.
    pub versions_agree: bool,
    /// Whether an output was seen to differ between two runs of one version.
    pub is_unstable: bool,
    /// The comparisons inside the subject's window, if they were asked for. The *window* is the
    /// part of a run that `subject` encloses.
    pub comparisons: Vec<Comparison>,
    /// The index in [`HarnessInfo::sites`] of each site that passed.
    pub passed: Vec<u32>,
    /// Whether the harness rejected the input.
    pub is_rejected: bool,
    /// Whether this run or an earlier one has changed a static variable of the subject's. It is
    /// known only after [`Order::WatchStatics`].
    pub has_changed_statics: bool,
}

impl Replayed {
    /// Returns whether the run fails only by a sanitizer's report. A campaign need not have asked
    /// the sanitizer about this input.
    pub fn is_sanitizers_alone(&self) -> bool {
        !self.failures.is_empty()
            && self.failures.iter().all(|failure| failure.kind == Kind::Sanitizer)
    }

    /// Returns a hash of the outputs, by which a change in the subject's answer shows. Returns
    /// `None` if the run has no outputs, or if they are unstable.
    pub fn outputs_hash(&self) -> Option<String> {
        let text = String::from_iter(self.outputs.iter().flat_map(|it| [&it.text, "\0"]));
        (!self.outputs.is_empty() && !self.is_unstable).then(|| input_id(text.as_bytes()))
    }

    /// Makes the run `unknown`, because its verdict cannot be relied on.
    pub fn withdraw_verdict(&mut self) {
        self.label = Label::Unknown;
        self.failures.clear();
    }
}

/// The verdict on an input and the edges that its run took, without their sequence.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probed {
    pub label: Label,
    pub failures: Vec<Failure>,
    /// The positions of the sites that passed in the run.
    pub passed: Vec<u32>,
    /// The edges inside the subject's window.
    pub inside: Vec<Taken>,
    /// The edges outside the window, such as those of a reference implementation.
    pub outside: Vec<Taken>,
}

/// The basic blocks of a harness library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocks {
    /// Every edge, and the offset of the block that it leads to.
    pub starts: Vec<(EdgeId, u32)>,
    /// The edges whose counters are above zero. In a new worker, these are the edges that loading
    /// the library took.
    pub counted: Vec<u32>,
    /// The offset of each block, with those of the blocks and functions that it leads to.
    pub flow: Vec<(u32, Vec<u32>)>,
}

/// An edge that a run took, and how often.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Taken {
    pub edge: EdgeId,
    pub address: u32,
    pub times: u32,
}

impl Taken {
    /// Returns the edges on `tape`, in the order in which each was first taken. The `subject`
    /// calls with a `skipped` entry are left out.
    pub fn on(tape: &Tape, skipped: &[EdgeId]) -> Vec<Self> {
        let (mut edges, mut places) = (Vec::new(), ahash::AHashMap::new());
        for step in subject_calls::without(skipped, tape.steps()) {
            if let Step::Edge { id: edge, address } = step {
                let at = *places.entry(edge).or_insert_with(|| {
                    edges.push(Self { edge, address, times: 0 });
                    edges.len() - 1
                });
                edges[at].times += 1;
            }
        }
        edges
    }
}

/// Everything that a corpus would keep an input for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Covered {
    /// The coverage features of the run.
    pub features: Vec<Feature>,
    /// Whether the input reached a verdict, and took an edge that no such input has taken in this
    /// worker.
    pub is_first_judged: bool,
    /// The signatures of the run's failures.
    pub failures: Vec<String>,
    /// How near the run came to failing, compared with the inputs that this worker has covered
    /// before.
    pub steering: SteeringMetadata,
}
