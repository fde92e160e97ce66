//! The feedback by which oracles steer the search.

use ahash::AHashSet;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, HasMetadata};
use libafl_bolts::HasLen;
use libafl_bolts::tuples::MatchName;
use oraclefuzz::abi::Hint;
use serde::{Deserialize, Serialize};

use crate::harness::Hinted;
use crate::observers::oracle::OracleObserver;

/// At most this many outcomes of one site are kept.
const MAX_OUTCOMES: usize = 1024;
/// After this many steps towards one goal, a step counts only if it cuts the distance by a
/// hundredth.
const SMALL_STEPS: u32 = 2000;
/// The number of ranges of input lengths. There is one range for each power of two.
const LENGTHS: usize = 26;

/// A check to come near to breaking, together with a range of input lengths. Each range keeps its
/// own nearest input, so that a short input that cannot be improved does not shut out longer ones
/// that can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Goal(pub(crate) usize);

/// Why steering kept an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SteeringMetadata {
    /// The goals to which the entry came nearer than any earlier input. A scheduler may retire the
    /// entries that were nearest until then.
    pub nearest: Vec<Goal>,
    /// Whether a check saw a new outcome in the entry's run.
    pub new_outcome: bool,
}

libafl_bolts::impl_serdeany!(SteeringMetadata);

impl SteeringMetadata {
    /// Marks `entry` as having a new outcome, for a feedback that keeps entries by their values.
    pub(crate) fn mark_new_outcome<I>(entry: &mut Testcase<I>) {
        entry.metadata_or_insert_with(Self::default).new_outcome = true;
    }
}

/// The least distance to a goal so far, and the number of times that it has improved.
#[derive(Clone, Copy, Debug)]
struct Record {
    distance: f64,
    steps: u32,
}

/// Finds a run interesting if the run came nearer to breaking a check than any earlier run, or if a
/// check saw a new outcome. Join this feedback to others with an eager `or`.
///
/// The distances and outcomes that the feedback has seen are not part of the fuzzer's state, so run
/// the corpus again after a restart.
#[derive(Debug)]
pub struct SteeringFeedback {
    /// The record of each goal, indexed by the goal's number.
    records: Vec<Record>,
    outcomes: AHashSet<(u32, u64)>,
    /// The number of distinct outcomes of each site.
    outcome_counts: Vec<usize>,
    found: SteeringMetadata,
}

impl SteeringFeedback {
    /// Creates a feedback that follows the hints which `oracles` observes, and makes the harness
    /// give hints.
    pub fn new(oracles: &OracleObserver) -> Self {
        let harness = oracles.harness().inspect(|harness| harness.set_steering(true));
        let sites = harness.map_or(0, |harness| harness.sites().len());
        Self {
            records: vec![Record { distance: f64::INFINITY, steps: 0 }; sites * LENGTHS],
            outcomes: AHashSet::new(),
            outcome_counts: vec![0; sites],
            found: SteeringMetadata::default(),
        }
    }

    fn follow(&mut self, Hinted { site, hint, value }: Hinted, len: usize) {
        let Some(count) = self.outcome_counts.get_mut(site as usize) else { return };
        if hint == Hint::Outcome {
            if *count < MAX_OUTCOMES && !self.outcomes.contains(&(site, value)) {
                *count += 1;
                self.found.new_outcome |= self.outcomes.insert((site, value));
            }
            return;
        }
        let goal =
            site as usize * LENGTHS + (len.checked_ilog2().unwrap_or(0) as usize).min(LENGTHS - 1);
        let (record, distance) = (&mut self.records[goal], f64::from_bits(value));
        if distance < record.distance * if record.steps < SMALL_STEPS { 1.0 } else { 0.99 } {
            *record = Record { distance, steps: record.steps + 1 };
            self.found.nearest.push(Goal(goal));
        }
    }

    #[inline]
    fn found_any(&self) -> bool {
        self.found.new_outcome || !self.found.nearest.is_empty()
    }
}

crate::named!(SteeringFeedback, "steering");

impl<S> StateInitializer<S> for SteeringFeedback {}

impl<EM, I: HasLen, OT: MatchName, S> Feedback<EM, I, OT, S> for SteeringFeedback {
    crate::last_result!(|this| this.found_any());

    #[inline]
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        input: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        self.found.nearest.clear();
        self.found.new_outcome = false;
        for &hinted in &crate::oracles(observers)?.outcome().hints {
            self.follow(hinted, input.len());
        }
        Ok(self.found_any())
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &OT,
        testcase: &mut Testcase<I>,
    ) -> Result<(), Error> {
        if self.found_any() {
            testcase.add_metadata(std::mem::take(&mut self.found));
        }
        Ok(())
    }
}
