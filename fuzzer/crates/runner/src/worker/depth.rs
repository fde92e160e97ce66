//! Works out what a worker reports about the runs that have reached each oracle.

use oraclefuzz_base::display::shorten;
use oraclefuzz_feedback::{DepthFeedback, unlike};

use crate::worker_link::protocol::{Depth, EXAMPLES};

/// The first report is due after this many runs.
const FIRST_GAP: u64 = 1_000;
/// The gap between reports doubles, up to this many runs. It is counted in runs and not in time, because printing an
/// input allocates in the subject, and a seed must repeat.
const LONGEST_GAP: u64 = 2_000_000;
/// The most characters that are kept of a printed input.
const LONGEST_EXAMPLE: usize = 200;

pub struct DepthReports {
    feedback: DepthFeedback,
    due_at: u64,
}

impl DepthReports {
    pub fn new(feedback: DepthFeedback) -> Self {
        Self { feedback, due_at: FIRST_GAP }
    }

    /// Returns whether a report is due after so many `runs`, in case the worker does not live to make its last.
    pub fn is_due(&mut self, runs: u64) -> bool {
        let is_due = runs >= self.due_at;
        if is_due {
            self.due_at = runs + runs.min(LONGEST_GAP);
        }
        is_due
    }

    /// Returns the depth of each oracle that has been reached. `describe` prints an input.
    pub fn make(&self, mut describe: impl FnMut(&[u8]) -> String) -> Vec<Depth> {
        let depths = self.feedback.sketches().into_iter().map(|(oracle, paths)| {
            let printed = unlike(&paths.inputs(), EXAMPLES).into_iter().map(&mut describe);
            let examples = printed
                .filter(|it| !it.is_empty())
                .map(|it| shorten(&it, LONGEST_EXAMPLE, "…"))
                .collect();
            Depth { oracle, paths, examples }
        });
        depths.collect()
    }
}
