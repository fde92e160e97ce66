//! The JSON of `run`.

use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_campaign::cluster::Traffic;
use oraclefuzz_campaign::supervisor::{Depths, DiskUse, Ending, Outlook, Settings};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::worker_link::protocol;
use oraclefuzz_trace::PerLabel;
use serde::Serialize;

use super::findings::Entry;
use super::oracle::Oracle;
use super::path_text;

/// What `run` prints. Its counts of runs cover this call, and not the whole campaign.
#[derive(Serialize)]
pub struct Run<'a> {
    /// The harness's name.
    target: &'a str,
    /// The seed of this call's random choices.
    seed: u64,
    /// The number of runs.
    executions: u64,
    /// The time spent on fuzzing, without the build.
    fuzz_seconds: f64,
    /// The mean length of the inputs that ran, in bytes.
    mean_input_len: f64,
    /// The limit on an input's length, in bytes.
    max_len: usize,
    /// The number of edges that are covered.
    edges: u64,
    /// The number of inputs in the corpus.
    corpus_size: usize,
    /// The corpus's folder.
    corpus_dir: String,
    /// The number of runs with each label.
    labels: PerLabel<u64>,
    /// The number of runs that an `assume!` rejected.
    rejected: u64,
    /// The number of times that a worker was started again.
    restarts: u64,
    /// The disk budget, the bytes in use, and the number of inputs that were evicted.
    disk: DiskUse,
    /// The verdicts of each oracle, and how varied its runs were.
    oracles: Vec<OracleWithDepth<'a>>,
    /// Whether more time is likely to help: `growing`, `combining`, `flat` or `unknown`.
    outlook: Outlook,
    /// The oracles that are left out because the target cannot call them.
    uncallable_oracles: &'a [String],
    /// The findings that are not fixed, and then the runs that a learned model suspects.
    findings: Vec<Entry<'a>>,
    /// What the learned model did, if `--model` names one.
    model: Option<ModelRuns>,
    /// The names of the outputs that differ between two runs of one version.
    unstable_outputs: &'a [String],
    /// The mined invariants that a run broke.
    broken_invariants: Vec<BrokenInvariant<'a>>,
    /// What the sanitizer saw, if there is one.
    sanitizer: Option<SanitizedRuns>,
    /// What this node sent to other nodes and read from them, if `--shared` names a place.
    shared: Option<&'a Traffic>,
}

#[derive(Serialize)]
struct OracleWithDepth<'a> {
    #[serde(flatten)]
    verdicts: Oracle,
    /// This is null if no run that reached the oracle was measured.
    depth: Option<Depth<'a>>,
}

/// How varied the runs were in which an oracle passed or failed.
#[derive(Serialize)]
struct Depth<'a> {
    /// The number of those runs that were measured.
    runs: u64,
    /// The number of distinct sets of edges among them.
    paths: u64,
    /// Whether `paths` is a count, and not an estimate.
    paths_exact: bool,
    /// An estimate of the chance that one more such run takes a new path, from 0 to 1. It is null if there is no
    /// basis for one.
    chance_of_new_path: Option<f64>,
    /// A few unlike inputs, as the harness prints them.
    examples: &'a [String],
}

impl<'a> Depth<'a> {
    fn of(oracle: &str, depths: &'a Depths) -> Option<Self> {
        let depth @ protocol::Depth { paths, examples, .. } = depths.of(oracle)?;
        Some(Self {
            runs: paths.runs(),
            paths: paths.paths(),
            paths_exact: paths.is_exact(),
            chance_of_new_path: depths.chance_of_new_path(depth),
            examples,
        })
    }
}

/// The runs that a learned model judged.
#[derive(Serialize)]
struct ModelRuns {
    /// The number of runs that the model saw.
    runs: u64,
    /// The number of those runs that the model suspected.
    suspected: u64,
    /// The number of those runs on which the model gave no verdict.
    unknown: u64,
}

/// A mined invariant that did not hold.
#[derive(Serialize)]
struct BrokenInvariant<'a> {
    /// The name that `mine` gave the invariant.
    name: &'a str,
    /// The file of an input that breaks the invariant.
    input: String,
}

/// The runs that were made under a sanitizer.
#[derive(Serialize)]
struct SanitizedRuns {
    /// The sanitizer, as `--sanitizer` names it.
    name: Sanitizer,
    /// The number of runs that the sanitizer saw.
    runs: u64,
    /// Their share of all runs, from 0 to 1.
    share: f64,
}

impl<'a> Run<'a> {
    pub fn new(
        target: &'a Target,
        settings: &Settings,
        sanitizer: Sanitizer,
        ending: &'a Ending,
        findings: Vec<Entry<'a>>,
    ) -> Self {
        let tally = &ending.tally;
        let model = ModelRuns {
            runs: tally.modelled,
            suspected: tally.suspected,
            unknown: tally.unanswered,
        };
        let sanitized = SanitizedRuns {
            name: sanitizer,
            runs: tally.sanitized,
            share: tally.sanitized_share(),
        };
        Self {
            target: &target.name,
            seed: settings.seed,
            executions: tally.executions,
            fuzz_seconds: ending.status.seconds,
            mean_input_len: tally.mean_input_len(),
            max_len: ending.max_len,
            edges: tally.edges,
            corpus_size: ending.status.corpus,
            corpus_dir: path_text(target.corpus_folder()),
            labels: tally.runs,
            rejected: tally.rejected(),
            restarts: tally.restarts,
            disk: ending.disk,
            oracles: (tally.oracles().iter())
                .map(|it| OracleWithDepth {
                    verdicts: Oracle::new(it),
                    depth: Depth::of(&it.name, &ending.depths),
                })
                .collect(),
            outlook: ending.depths.outlook(tally.executions),
            uncallable_oracles: &tally.uncallable,
            findings,
            model: settings.model.is_some().then_some(model),
            unstable_outputs: &ending.unstable,
            broken_invariants: (ending.broken.iter())
                .map(|(name, input)| BrokenInvariant { name, input: path_text(input) })
                .collect(),
            sanitizer: (sanitizer != Sanitizer::None).then_some(sanitized),
            shared: ending.traffic.as_ref(),
        }
    }
}
