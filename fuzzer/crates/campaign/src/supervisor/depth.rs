//! Merges what the workers say of each oracle's depth, and judges whether more time is likely to help.

use std::collections::BTreeMap;

use oraclefuzz_feedback::unlike;
use oraclefuzz_runner::worker_link::protocol::{Depth, EXAMPLES};
use serde::Serialize;

/// Fewer runs give no basis for any estimate.
const FEWEST_RUNS: u64 = 1_000;
/// With fewer runs for each worker, a search that has stalled may only have been too short for its slower techniques.
const ENOUGH_RUNS: u64 = 100_000;
/// Paths are still being found if as many runs again would be expected to find this many.
const MANY_PATHS: f64 = 20.0;

/// Whether a longer campaign is likely to show anything new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outlook {
    /// The later half of the runs found a new edge.
    Growing,
    /// There are no new edges, but runs still reach an oracle by new paths.
    Combining,
    /// There are neither new edges nor many new paths.
    Flat,
    /// There were too few runs to tell.
    Unknown,
}

/// The depth of each oracle in one call of `run`.
#[derive(Debug)]
pub struct Depths {
    jobs: u64,
    /// Whether the call searches, and does not only run the corpus.
    searches: bool,
    oracles: BTreeMap<String, Depth>,
    /// The number of runs of this call when the search last found a new edge, or 0 if it has found none.
    pub last_edge_run: u64,
}

impl Depths {
    pub(super) fn new(jobs: usize, searches: bool) -> Self {
        Self { jobs: jobs as u64, searches, oracles: BTreeMap::new(), last_edge_run: 0 }
    }

    /// Returns the chance that one more run like those of `depth` takes a new path, if there is a basis for an estimate.
    pub fn chance_of_new_path(&self, depth: &Depth) -> Option<f64> {
        (self.searches && depth.paths.runs() >= FEWEST_RUNS)
            .then(|| depth.paths.chance_of_new_path())
    }

    /// Adds the last report of one worker.
    pub(super) fn add(&mut self, report: Vec<Depth>) {
        for mut depth in report {
            if let Some(earlier) = self.oracles.remove(&depth.oracle) {
                depth.paths.merge(&earlier.paths);
                depth.examples.extend(earlier.examples);
            }
            depth.examples = unlike(&depth.examples, EXAMPLES);
            self.oracles.insert(depth.oracle.clone(), depth);
        }
    }

    /// Returns the depth of `oracle`, unless no worker has reported a run that reached it.
    pub fn of(&self, oracle: &str) -> Option<&Depth> {
        self.oracles.get(oracle)
    }

    /// Judges a call of `run` that has made so many `runs`.
    pub fn outlook(&self, runs: u64) -> Outlook {
        let expected_paths = |it: &Depth| it.paths.chance_of_new_path() * it.paths.runs() as f64;
        if self.last_edge_run > runs / 2 && runs >= FEWEST_RUNS {
            Outlook::Growing
        } else if runs < ENOUGH_RUNS * self.jobs || !self.searches {
            Outlook::Unknown
        } else if self.oracles.values().any(|it| expected_paths(it) >= MANY_PATHS) {
            Outlook::Combining
        } else {
            Outlook::Flat
        }
    }
}
