//! The feedback that keeps judged runs in which two rare edges meet for the first time.

use std::collections::VecDeque;

use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::inputs::HasTargetBytes;
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::MatchName;
use serde::{Deserialize, Serialize};

use super::rarity::RarityMetadata;
use crate::observers::counters::{CountersObserver, EdgeSet};

/// An edge is rare if it has had less than one part in this many of the judged runs' time.
const RARE: u64 = 32;
/// The rare edges are worked out again after this many judged runs.
const REFRESH: u64 = 8192;
/// One judged run in this many is looked at. That finds far more pairs than there is time to walk from.
const EVERY: u64 = 5;
/// Pairs are made of this many of a run's rarest edges.
const RAREST: usize = 4;
/// The pairs that have been seen are held as this many bits.
const PAIR_BITS: usize = 1 << 22;
/// At most this many inputs are kept. A new one pushes out the oldest.
const KEPT: usize = 256;
/// A longer input is not kept, because it has many edges without combining them.
const LONGEST: usize = 64;

/// An input whose run was judged, and was the first such run to take both `edges`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Combination {
    /// The input.
    pub input: Vec<u8>,
    /// The two rare edges.
    pub edges: [u32; 2],
}

/// The latest combinations, from which a [`StructureStage`](crate::StructureStage) starts walks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CombinationMetadata(pub VecDeque<Combination>);

libafl_bolts::impl_serdeany!(CombinationMetadata);

/// Keeps the short judged inputs that have a new pair of rare edges, in the state's [`CombinationMetadata`].
///
/// There are far more pairs than edges, so those inputs never enter the corpus: the feedback finds no run interesting.
/// Join it with an eager `or`, after a [`RarityFeedback`](crate::RarityFeedback).
#[derive(Debug, Default)]
pub struct CombinationFeedback {
    rare: EdgeSet,
    /// The judged time of each edge when `rare` was made.
    times: Vec<u64>,
    judged_runs: u64,
    seen: Vec<u64>,
    is_off: bool,
}

impl CombinationFeedback {
    /// Creates the feedback.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn on(self, on: bool) -> Self {
        Self { is_off: !on, ..self }
    }

    #[cold]
    fn refresh(&mut self, rarity: &RarityMetadata, edges: u32) {
        self.seen.resize(PAIR_BITS / 64, 0);
        self.times = (0..edges).map(|edge| rarity.time(edge, true)).collect();
        let is_rare = |&time: &u64| time < rarity.total(true) / RARE;
        self.rare = self.times.iter().map(is_rare).collect();
    }

    /// Marks the pairs of the last run's rarest edges as seen, and returns one that was not seen before.
    fn new_pair(&mut self, counters: &CountersObserver) -> Option<[u32; 2]> {
        let mut rarest = [(u64::MAX, 0); RAREST];
        counters.for_each_edge_in(&self.rare, |edge| {
            let time = self.times[edge as usize];
            // Edges that are always taken together have had equal time, and count as one.
            if time < rarest[RAREST - 1].0 && rarest.iter().all(|it| it.0 != time) {
                rarest[RAREST - 1] = (time, edge);
                rarest.sort_unstable();
            }
        });
        let rarest = &rarest[..rarest.partition_point(|it| it.0 < u64::MAX)];
        let mut new = None;
        for (nth, &(_, one)) in rarest.iter().enumerate() {
            for &(_, other) in &rarest[nth + 1..] {
                let pair = u64::from(one.min(other)) << 32 | u64::from(one.max(other));
                let bit = xxhash_rust::xxh3::xxh3_64(&pair.to_le_bytes()) as usize % PAIR_BITS;
                if self.seen[bit / 64] >> (bit % 64) & 1 == 0 {
                    self.seen[bit / 64] |= 1 << (bit % 64);
                    new.get_or_insert([one, other]);
                }
            }
        }
        new
    }
}

crate::named!(CombinationFeedback, "combinations");

impl<S> StateInitializer<S> for CombinationFeedback {}

impl<EM, I, OT, S> Feedback<EM, I, OT, S> for CombinationFeedback
where
    I: HasTargetBytes,
    OT: MatchName,
    S: HasMetadata,
{
    crate::last_result!(|_| false);

    #[inline]
    fn is_interesting(
        &mut self,
        state: &mut S,
        _: &mut EM,
        input: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        let input = input.target_bytes();
        if self.is_off || input.len() > LONGEST || !crate::oracles(observers)?.is_judged() {
            return Ok(false);
        }
        let counters = CountersObserver::among(observers)?;
        self.judged_runs += 1;
        if self.judged_runs.is_multiple_of(REFRESH) {
            self.refresh(state.metadata()?, counters.edges());
        }
        if self.judged_runs.is_multiple_of(EVERY)
            && let Some(edges) = self.new_pair(counters)
        {
            let CombinationMetadata(kept) = state.metadata_or_insert_with(Default::default);
            kept.truncate(KEPT - 1);
            kept.push_front(Combination { input: input.to_vec(), edges });
        }
        Ok(false)
    }
}
