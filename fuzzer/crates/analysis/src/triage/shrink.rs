//! Minimises a failing input, in bytes and in trace length, without slipping to another cause.
//!
//! The same oracle can break for many reasons, so failing again is not enough. A smaller input must
//! keep the rarest edges that only failing runs take, and may take no other such edge.

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_trace::EdgeId;

use super::batch_runner::{BatchRunner, Run};
use super::goal::Goal;
use crate::byte_edits::{Edit, PLAIN_TEXT, is_text};

/// The most runs that are spent on minimising one input.
const MAX_RUNS: usize = 6000;

/// Counts how many of a finding's samples take each edge. The keys are those of [`Run::edges`].
pub type SamplesPerEdge = AHashMap<(EdgeId, bool), usize>;

/// Which edges a smaller input may take that the original does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewEdges<'a> {
    /// No new edge is allowed.
    None,
    /// A new edge is allowed if passing runs take it too, and it is not in this list.
    AllBut(&'a [EdgeId]),
}

/// Minimises inputs that meet one goal.
pub struct Shrinker<'a> {
    pub runner: &'a mut BatchRunner,
    pub goal: &'a Goal,
    pub samples_per_edge: &'a SamplesPerEdge,
    pub new_edges: NewEdges<'a>,
    pub time: &'a Deadline,
}

/// What a smaller input is held to, of the run that it is made from.
pub struct Origin {
    edges: AHashSet<(EdgeId, bool)>,
    /// The length of the run's trace, which no result may exceed.
    steps: u64,
}

impl Origin {
    pub fn of(run: &Run) -> Self {
        Self { edges: run.edges().collect(), steps: run.steps() }
    }
}

/// The state of minimising one input.
struct Attempt {
    origin: Origin,
    /// The smallest run so far.
    best: Run,
    /// Whether the original input [`is_text`].
    is_text: bool,
    /// The hashes of the inputs that have been tried.
    tried: AHashSet<u64>,
}

impl Attempt {
    /// Returns how plain `byte` is. A lower rank is plainer.
    fn rank(&self, byte: u8) -> usize {
        let plain = PLAIN_TEXT.iter().position(|&it| self.is_text && it == byte);
        plain.unwrap_or(PLAIN_TEXT.len() + usize::from(byte))
    }

    /// Returns whether `run` improves on the best run: by its input's length, then by its trace's
    /// length, then by plainer bytes.
    fn is_smaller(&self, run: &Run) -> bool {
        let ranks = |run: &Run| Vec::from_iter(run.input.iter().map(|&byte| self.rank(byte)));
        let size = |run: &Run| (run.input.len(), run.steps(), ranks(run));
        size(run) < size(&self.best)
    }
}

impl Shrinker<'_> {
    /// Returns the smallest run that was found. Edits are repeated until none helps, or the time or
    /// the runs are used up.
    pub fn shrink(&mut self, original: &Run) -> Result<Run> {
        let mut attempt = Attempt {
            best: original.clone(),
            origin: Origin::of(original),
            is_text: is_text(&original.input),
            tried: AHashSet::new(),
        };
        loop {
            let before = attempt.best.input.clone();
            for edit in Edit::all(before.len()) {
                let mut from = Some(0);
                while let Some(start) = from {
                    from = self.first_gain(&mut attempt, edit, start)?;
                }
            }
            if attempt.best.input == before {
                return Ok(attempt.best);
            }
        }
    }

    /// Tries `edit` at each position from `start`, and returns the first at which it worked.
    fn first_gain(
        &mut self,
        attempt: &mut Attempt,
        edit: Edit,
        start: usize,
    ) -> Result<Option<usize>> {
        let (input, is_text) = (attempt.best.input.clone(), attempt.is_text);
        let positions = (start..input.len()).step_by(edit.stride());
        let mut edits = positions
            .flat_map(|at| edit.at(&input, at, is_text).into_iter().map(move |new| (at, new)));
        while attempt.tried.len() < MAX_RUNS && !self.time.has_passed() {
            let mut places = Vec::new();
            let mut untried = (edits.by_ref())
                .filter(|(_, new)| attempt.tried.insert(xxhash_rust::xxh3::xxh3_64(new)))
                .map(|(at, new)| {
                    places.push(at);
                    new
                });
            let runs = self.runner.run_some(&mut untried)?;
            if runs.is_empty() {
                break;
            }
            for (run, at) in runs.into_iter().zip(places) {
                if self.keeps_cause(&attempt.origin, &attempt.best, &run)
                    && attempt.is_smaller(&run)
                {
                    attempt.best = run;
                    return Ok(Some(at));
                }
            }
        }
        Ok(None)
    }

    /// Returns whether `run` may replace `best`. It must fail with no longer a trace than at first,
    /// and its edges must show the same cause, by the rule at the top of this file.
    pub fn keeps_cause(&self, origin: &Origin, best: &Run, run: &Run) -> bool {
        if !self.goal.is_met_by(run) || run.steps() > origin.steps {
            return false;
        }
        let is_barred = |edge: (EdgeId, bool)| match self.new_edges {
            NewEdges::None => true,
            NewEdges::AllBut(barred) => barred.contains(&edge.0) || self.runner.is_telling(edge),
        };
        if run.edges().any(|edge| !origin.edges.contains(&edge) && is_barred(edge)) {
            return false;
        }
        let telling = Vec::from_iter(best.edges().filter(|&edge| self.runner.is_telling(edge)));
        let samples_per_edge = |edge| self.samples_per_edge.get(edge).copied().unwrap_or(0);
        let fewest = telling.iter().map(samples_per_edge).min();
        let mut rarest = telling.iter().filter(|edge| Some(samples_per_edge(edge)) == fewest);
        rarest.all(|&kept| run.edges().any(|edge| edge == kept))
    }
}
