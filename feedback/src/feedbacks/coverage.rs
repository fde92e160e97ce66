//! The feedback that keeps the runs with new coverage.

use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::{Handle, Handled, MatchName};
use serde::{Deserialize, Serialize};

use crate::observers::counters::{CountersObserver, Feature, NewFeatures, SeenCounters};

/// The coverage that a corpus entry was the first to reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CoverageMetadata {
    /// The entry's new coverage features.
    pub features: Vec<Feature>,
    /// The number of the new features that are on edges which no earlier run had taken.
    pub new_edges: usize,
}

libafl_bolts::impl_serdeany!(CoverageMetadata);

/// Marks an entry that takes one of the edges that the search has its [focus](CoverageFeedback::with_focus) on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FocusMetadata;

libafl_bolts::impl_serdeany!(FocusMetadata);

/// Finds a run interesting if it has a new [`Feature`], and attaches [`CoverageMetadata`].
///
/// The features that the feedback has seen are not part of the fuzzer's state, so run the corpus
/// again after a restart.
#[derive(Debug)]
pub struct CoverageFeedback {
    counters: Handle<CountersObserver>,
    seen: SeenCounters,
    added: Option<CoverageMetadata>,
    was_new: bool,
    focus: Vec<u32>,
}

impl CoverageFeedback {
    /// Creates a feedback that judges what `counters` observes.
    pub fn new(counters: &CountersObserver) -> Self {
        Self {
            counters: counters.handle(),
            seen: SeenCounters::default(),
            added: None,
            was_new: false,
            focus: Vec::new(),
        }
    }

    /// Marks each entry that takes one of `edges`, so that a [`PowerScheduler`](crate::PowerScheduler) gives it more time.
    #[must_use]
    pub fn with_focus(self, edges: Vec<u32>) -> Self {
        Self { focus: edges, ..self }
    }
}

crate::named!(CoverageFeedback, "coverage");

impl<S> StateInitializer<S> for CoverageFeedback {}

impl<EM, I, OT: MatchName, S> Feedback<EM, I, OT, S> for CoverageFeedback {
    crate::last_result!(|this| this.was_new);

    #[inline]
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        let counters = crate::observer(observers, &self.counters)?;
        self.was_new = self.seen.lacks_any(counters);
        if self.was_new {
            let NewFeatures { features, new_edges } = self.seen.add(counters);
            self.added = Some(CoverageMetadata { features, new_edges });
        }
        Ok(self.was_new)
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        observers: &OT,
        testcase: &mut Testcase<I>,
    ) -> Result<(), Error> {
        let counters = crate::observer(observers, &self.counters)?;
        if self.focus.iter().any(|&edge| counters.took_edge(edge)) {
            testcase.add_metadata(FocusMetadata);
        }
        testcase.add_metadata(self.added.take().unwrap_or_default());
        Ok(())
    }
}
