//! The feedback that keeps a passing run whose values break a likely invariant.

use std::fmt;

use libafl::Error;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::inputs::HasTargetBytes;
use libafl_bolts::tuples::MatchName;
use oraclefuzz::Value;
use oraclefuzz_trace::Label;

use crate::feedbacks::steering::SteeringMetadata;
use crate::harness::Harness;

/// A callback that returns whether a run shows new behaviour. It gets the input, the input's
/// `Debug` text and the run's outputs.
pub type IsNews = Box<dyn FnMut(&[u8], &str, &[(String, Value)]) -> bool>;

/// Finds a run interesting if nothing failed and the run breaks a likely invariant. A broken
/// invariant is not a finding.
///
/// Reading a run's values takes a second run, so the feedback looks at only one run in `every`.
/// While [`set_sanitizing_all`](Harness::set_sanitizing_all) is on, it looks at every run.
///
/// Put this feedback after any [`SteeringFeedback`](crate::SteeringFeedback), because it marks the
/// entries that it keeps as having a new outcome in that feedback's metadata.
pub struct InvariantFeedback {
    harness: Harness,
    is_news: Option<IsNews>,
    every: u64,
    skipped: u64,
    is_kept: bool,
}

impl InvariantFeedback {
    /// Creates a feedback that asks `is_news` about one run in `every`. Without `is_news`, the
    /// feedback does nothing.
    pub fn new(harness: Harness, is_news: Option<IsNews>, every: u64) -> Self {
        Self { harness, is_news, every, skipped: 0, is_kept: false }
    }
}

impl fmt::Debug for InvariantFeedback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InvariantFeedback").field("every", &self.every).finish_non_exhaustive()
    }
}

crate::named!(InvariantFeedback, "invariants");

impl<S> StateInitializer<S> for InvariantFeedback {}

impl<EM, I: HasTargetBytes, OT: MatchName, S> Feedback<EM, I, OT, S> for InvariantFeedback {
    crate::last_result!(|this| this.is_kept);

    #[inline]
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        input: &I,
        observers: &OT,
        exit: &ExitKind,
    ) -> Result<bool, Error> {
        let Some(is_news) = &mut self.is_news else { return Ok(false) };
        (self.skipped, self.is_kept) = (self.skipped + 1, false);
        if (self.skipped >= self.every || self.harness.is_sanitizing_all())
            && *exit == ExitKind::Ok
            && self.harness.is_worth_watching()
            && crate::oracles(observers)?.outcome().label != Label::Fail
        {
            let input = input.target_bytes();
            let (decoded, outputs) = self.harness.values_of(&input);
            (self.skipped, self.is_kept) = (0, is_news(&input, &decoded, &outputs));
        }
        Ok(self.is_kept)
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &OT,
        testcase: &mut Testcase<I>,
    ) -> Result<(), Error> {
        if std::mem::take(&mut self.is_kept) {
            SteeringMetadata::mark_new_outcome(testcase);
        }
        Ok(())
    }
}
