//! The feedback that measures how varied the runs are that reach each oracle.

mod sketch;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use libafl::Error;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::inputs::HasTargetBytes;
use libafl_bolts::tuples::MatchName;

pub use self::sketch::{PathSketch, unlike};
use crate::harness::{Harness, SiteRole};
use crate::observers::counters::CountersObserver;

/// Every run is looked at if the harness has fewer checks than this. With more, only a sample is.
const FEW_SITES: usize = 64;
/// All the oracles together keep about this many paths.
const ALL_PATHS: usize = 8192;

/// One oracle, with all the checks that have its name.
#[derive(Debug)]
struct Oracle {
    name: String,
    sites: Vec<usize>,
    /// The number of verdicts that the oracle had given at the last look.
    verdicts: u64,
    paths: PathSketch,
}

/// Keeps a [`PathSketch`] for each oracle, of the counted runs in which the oracle passed or failed.
///
/// It finds no run interesting. Join it to the *objective* with an eager `or`, because it must see every run, and LibAFL
/// shows a solution to no feedback. A clone shares its sketches, so keep one to read them. The executor must have a
/// [`CountersObserver`].
#[derive(Clone, Debug)]
pub struct DepthFeedback {
    harness: Harness,
    oracles: Rc<RefCell<Vec<Oracle>>>,
    /// One run in this many is looked at.
    every: usize,
    /// The number of runs before the next one that is looked at.
    wait: usize,
}

impl DepthFeedback {
    /// Creates a feedback for the oracles of `harness`. Add [another version](Harness::compare_with) before this call.
    pub fn new(harness: Harness) -> Self {
        let mut sites = Vec::from_iter(harness.sites().into_iter().zip(0..));
        sites.retain(|(site, _)| matches!(site.role, SiteRole::Oracle | SiteRole::Comparison));
        sites.sort_by(|one, other| one.0.name.cmp(&other.0.name));
        let groups = sites.chunk_by(|one, other| one.0.name == other.0.name);
        let capacity = (ALL_PATHS / groups.clone().count().max(1)).clamp(8, 512);
        let oracles = groups.map(|group| Oracle {
            name: group[0].0.name.clone(),
            sites: group.iter().map(|(_, nth)| *nth).collect(),
            verdicts: 0,
            paths: PathSketch::new(capacity),
        });
        let every = if sites.len() < FEW_SITES { 1 } else { (sites.len() / 8) | 1 };
        Self { harness, oracles: Rc::new(RefCell::new(oracles.collect())), every, wait: 0 }
    }

    /// Returns the name and the sketch of each oracle that a run has reached.
    pub fn sketches(&self) -> Vec<(String, PathSketch)> {
        let oracles = self.oracles.borrow();
        oracles
            .iter()
            .filter(|it| it.paths.runs() > 0)
            .map(|it| (it.name.clone(), it.paths.clone()))
            .collect()
    }
}

crate::named!(DepthFeedback, "depth");

impl<S> StateInitializer<S> for DepthFeedback {}

impl<EM, I: HasTargetBytes, OT: MatchName, S> Feedback<EM, I, OT, S> for DepthFeedback {
    crate::last_result!(|_| false);

    #[inline]
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        input: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        let is_looked_at = self.wait == 0;
        self.wait = if is_looked_at { self.every } else { self.wait } - 1;
        // An oracle was reached if its tally has grown since the run before, so that run is read too.
        if !is_looked_at && self.wait > 0 {
            return Ok(false);
        }
        let (tallies, mut path) = (&self.harness.counts().sites, None);
        for oracle in self.oracles.borrow_mut().iter_mut() {
            let verdicts = |&site: &usize| {
                tallies[site].passed.load(Relaxed) + tallies[site].failed.load(Relaxed)
            };
            let verdicts = oracle.sites.iter().map(verdicts).sum();
            if std::mem::replace(&mut oracle.verdicts, verdicts) != verdicts && is_looked_at {
                let counters = CountersObserver::among(observers)?;
                oracle
                    .paths
                    .add(*path.get_or_insert_with(|| counters.path()), &input.target_bytes());
            }
        }
        Ok(false)
    }
}
