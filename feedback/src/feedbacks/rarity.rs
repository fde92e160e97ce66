//! The feedback that measures how much of the search's time each edge has had.

use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::MatchName;
use serde::{Deserialize, Serialize};

use crate::observers::counters::CountersObserver;

/// The engine's own work on a run costs as much as this many edges.
pub const OVERHEAD: u64 = 100;
/// One run in this many is measured. The number is a prime, so that it keeps step with no loop of the search.
const EVERY: u64 = 61;

/// The time that the search has spent, in all and on the runs that took each edge. Time is counted in edges taken,
/// and is estimated from a sample of the runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RarityMetadata {
    /// The time of all runs, and then that of the judged runs.
    totals: [u64; 2],
    /// The same two times for each edge.
    edges: Vec<[u64; 2]>,
}

libafl_bolts::impl_serdeany!(RarityMetadata);

impl RarityMetadata {
    /// Returns the time of all runs, or only of those that an oracle judged.
    pub fn total(&self, only_judged: bool) -> u64 {
        self.totals[usize::from(only_judged)]
    }

    /// Returns the time of the runs that took `edge`, or only of those among them that an oracle judged.
    pub fn time(&self, edge: u32, only_judged: bool) -> u64 {
        self.edges.get(edge as usize).map_or(0, |times| times[usize::from(only_judged)])
    }

    /// Adds a measured run that took `edges`, and that stands for `time`.
    pub(crate) fn add(&mut self, edges: &[u32], time: u64, is_judged: bool) {
        let add = |[all, judged]: &mut [u64; 2]| {
            *all += time;
            *judged += time * u64::from(is_judged);
        };
        add(&mut self.totals);
        let len = edges.iter().max().map_or(0, |&last| last as usize + 1);
        self.edges.resize(self.edges.len().max(len), [0; 2]);
        edges.iter().for_each(|&edge| add(&mut self.edges[edge as usize]));
    }
}

/// Keeps the state's [`RarityMetadata`]. It finds no run interesting, so join it to others with an eager `or`.
///
/// The executor must have a [`CountersObserver`] and an [`OracleObserver`](crate::OracleObserver).
#[derive(Debug, Default)]
pub struct RarityFeedback {
    skipped: u64,
    edges: Vec<u32>,
}

impl RarityFeedback {
    /// Creates the feedback.
    pub fn new() -> Self {
        Self::default()
    }

    #[cold]
    fn measure(
        &mut self,
        rarity: &mut RarityMetadata,
        counters: &CountersObserver,
        is_judged: bool,
    ) {
        self.edges.clear();
        counters.for_each_edge(|edge| self.edges.push(edge));
        rarity.add(&self.edges, (OVERHEAD + counters.work()) * EVERY, is_judged);
    }
}

crate::named!(RarityFeedback, "rarity");

impl<S: HasMetadata> StateInitializer<S> for RarityFeedback {
    fn init_state(&mut self, state: &mut S) -> Result<(), Error> {
        state.metadata_or_insert_with(RarityMetadata::default);
        Ok(())
    }
}

impl<EM, I, OT: MatchName, S: HasMetadata> Feedback<EM, I, OT, S> for RarityFeedback {
    crate::last_result!(|_| false);

    #[inline]
    fn is_interesting(
        &mut self,
        state: &mut S,
        _: &mut EM,
        _: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        self.skipped += 1;
        if self.skipped == EVERY {
            self.skipped = 0;
            let is_judged = crate::oracles(observers)?.is_judged();
            self.measure(state.metadata_mut()?, CountersObserver::among(observers)?, is_judged);
        }
        Ok(false)
    }
}
