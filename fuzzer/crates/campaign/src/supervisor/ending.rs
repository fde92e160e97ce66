//! Says how a campaign went, and joins the turns of a suite into one such account.

use std::path::PathBuf;
use std::time::Duration;

use ahash::AHashMap;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_store::database::{Finding, FindingId};

use super::{Depths, DiskUse, Status, Tally};
use crate::cluster::Traffic;

/// How this call of `run` went.
#[derive(Debug)]
pub struct Ending {
    pub status: Status,
    pub tally: Tally,
    pub depths: Depths,
    pub max_len: usize,
    pub disk: DiskUse,
    /// The number of evicted inputs that had added to the coverage.
    pub evicted_with_coverage: u64,
    /// Whether the whole corpus was run. Until then, none of it is evicted.
    pub is_ranked: bool,
    /// All the findings that are not fixed.
    pub findings: Vec<Finding>,
    /// The findings that were met in this call, or are known to fail in this build.
    pub failing: Vec<Finding>,
    /// The number of runs in this call that met each finding.
    pub hits: AHashMap<FindingId, u64>,
    /// The deadline that `--time` and signals set.
    pub deadline: Deadline,
    /// The inputs that were still running at the end, and for how long. Their files are in the
    /// corpus.
    pub unfinished: Vec<(PathBuf, Duration)>,
    /// The number of corpus files and seeds that there was no time to run.
    pub unrun_inputs: usize,
    /// The warnings from the harness and from the supervisor.
    pub warnings: Vec<String>,
    /// The names of the outputs that differ between two runs of one version.
    pub unstable: Vec<String>,
    /// The mined invariants that were broken, each with the file of an input that breaks it.
    pub broken: Vec<(String, PathBuf)>,
    /// How sharing went, if the campaign was shared.
    pub traffic: Option<Traffic>,
}

impl Ending {
    /// Returns this ending with all that an `earlier` turn of the same build has done.
    pub(crate) fn after(mut self, earlier: Self) -> Self {
        fn add_new<T: PartialEq>(all: &mut Vec<T>, earlier: Vec<T>) {
            let new = Vec::from_iter(earlier.into_iter().filter(|it| !all.contains(it)));
            all.extend(new);
        }
        self.depths.last_edge_run = match self.depths.last_edge_run {
            0 => earlier.depths.last_edge_run,
            run => run + earlier.status.executions,
        };
        self.tally.add(earlier.tally);
        let status = &mut self.status;
        (status.executions, status.edges) = (self.tally.executions, self.tally.edges);
        (status.seconds, status.corpus) =
            (status.seconds + earlier.status.seconds, status.corpus.max(earlier.status.corpus));
        let has_failed =
            |id: &FindingId| self.failing.iter().chain(&earlier.failing).any(|it| it.id == *id);
        self.failing = self.findings.iter().filter(|it| has_failed(&it.id)).cloned().collect();
        earlier.hits.into_iter().for_each(|(id, hits)| *self.hits.entry(id).or_default() += hits);
        self.unrun_inputs = self.unrun_inputs.min(earlier.unrun_inputs);
        self.is_ranked |= earlier.is_ranked;
        self.evicted_with_coverage += earlier.evicted_with_coverage;
        self.disk.evicted += earlier.disk.evicted;
        add_new(&mut self.unfinished, earlier.unfinished);
        add_new(&mut self.warnings, earlier.warnings);
        add_new(&mut self.unstable, earlier.unstable);
        add_new(&mut self.broken, earlier.broken);
        Self { traffic: self.traffic.or(earlier.traffic), ..self }
    }
}
