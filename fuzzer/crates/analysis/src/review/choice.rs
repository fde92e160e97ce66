//! Learns from a review's labels, chooses the next runs, and notices when further labels are unlikely to help.

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_learned::{Choice, Error, Kind, Model, Pool, Strategy, Tutor};
use oraclefuzz_trace::Label;

use super::Review;

/// The model has settled once this many answers in a row have hardly changed which runs it suspects.
const STEADY_ANSWERS: usize = 8;
/// "Hardly" means that the suspected runs of then and of now agree with this F1.
const STEADY: f64 = 0.95;
/// With no failure found, the search has run dry after this many answers, if only this share of the pool's oddness is left.
const DRY: (u64, f64) = (20, 0.15);

/// Why further labels are unlikely to help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plateau {
    /// This many of the last answers have hardly changed the model's verdicts.
    Settled(usize),
    /// No run has failed, and the runs that are left are odd only in ways that have been shown.
    NothingOdd,
}

impl Review<'_> {
    /// Returns the runs that the person has answered about or skipped. The rest of a family were not seen.
    fn shown(&self) -> impl Iterator<Item = usize> {
        let is_shown = |&at: &usize| {
            self.examples[at].label != Label::Unknown && !self.entries[at].record.is_of_family
                || self.skipped.contains(&at)
        };
        (0..self.entries.len()).filter(is_shown)
    }

    pub(super) fn teach_tutor(&mut self) {
        let shown = Vec::from_iter(self.shown());
        self.tutor.learn(&Vec::from_iter(shown.into_iter().map(|at| &self.examples[at])));
    }

    /// Returns whether the model is the tutor's own. Unless the user names a kind, it is so while there are few answers.
    fn uses_rules(&self) -> bool {
        match self.is_kind_named {
            true => self.recipe.kind == Kind::Rules,
            false => self.shown().count() - self.skipped.len() <= Tutor::MOST_ANSWERS,
        }
    }

    pub(super) fn retrain(&mut self) -> Result<()> {
        self.teach_tutor();
        let has_passing = self.examples.iter().any(|it| it.label == Label::Pass);
        self.model = match self.uses_rules() {
            true => self.tutor.model().filter(|_| has_passing),
            false => match Model::fit(self.recipe, &Vec::from_iter(&self.examples)) {
                Err(Error::Empty | Error::OneLabel { .. }) => None,
                other => Some(other?),
            },
        };
        let suspects = |model: &Model| match self.uses_rules() {
            true => self.tutor.suspected(),
            false => self.examples[..self.tutored]
                .iter()
                .map(|it| Model::suspects(model.probability(it)))
                .collect(),
        };
        match self.model.as_ref().map(suspects) {
            Some(verdicts) => self.verdicts.push(verdicts),
            None => self.verdicts.clear(),
        }
        self.verdicts.drain(..self.verdicts.len().saturating_sub(STEADY_ANSWERS + 1));
        Ok(())
    }

    /// Forgets how steady the model has been, because an answer was taken back.
    pub fn forget_steadiness(&mut self) {
        self.verdicts.drain(..self.verdicts.len().saturating_sub(1));
    }

    /// Returns the reason why further labels are unlikely to help, if there is one.
    pub fn plateau(&self) -> Option<Plateau> {
        let (counts, now) = (self.counts(), self.verdicts.last());
        let agrees = |then: &Vec<bool>| {
            let pairs = || then.iter().zip(now.into_iter().flatten());
            let both = pairs().filter(|(a, b)| **a && **b).count();
            2.0 * both as f64
                >= STEADY
                    * pairs().map(|(a, b)| usize::from(*a) + usize::from(*b)).sum::<usize>() as f64
        };
        if self.verdicts.len() > STEADY_ANSWERS && self.verdicts.iter().all(agrees) {
            return Some(Plateau::Settled(STEADY_ANSWERS));
        }
        (counts.fail == 0 && counts.pass >= DRY.0 && self.tutor.oddness_left() <= DRY.1)
            .then_some(Plateau::NothingOdd)
    }

    /// Returns the runs that have no label and may be asked about.
    pub(super) fn unlabelled(&self) -> impl Iterator<Item = usize> {
        let is_done =
            |at: usize| self.entries[at].record.label.is_some() || self.skipped.contains(&at);
        (0..self.entries.len())
            .filter(move |&at| !is_done(at) && self.entries[at].shrunk_from.is_none())
    }

    /// Returns up to `batch` runs that are most worth a label. Runs with a stale label and runs
    /// that a learned model suspected come first, and the strategy chooses the rest.
    pub fn next(&self, batch: usize) -> Vec<usize> {
        let mut stale = Vec::from_iter(
            (0..self.entries.len())
                .filter(|at| self.entries[*at].is_stale && !self.skipped.contains(at)),
        );
        // The runs that the person saw come before the rest of their families, since a finding waits for them.
        stale.sort_by_key(|&at| self.entries[at].record.is_of_family);
        let (suspects, mut open): (Vec<_>, Vec<_>) =
            self.unlabelled().partition(|&at| self.entries[at].is_suspect);
        let mut first = Vec::from_iter(stale.into_iter().chain(suspects).take(batch));
        // Inputs that differ only in unused bytes are one question.
        let mut asked = AHashSet::from_iter(self.shown().map(|at| self.examples[at].meaning()));
        open.retain(|&at| asked.insert(self.examples[at].meaning()));
        if self.strategy == Strategy::Confidence && (self.uses_rules() || self.model.is_none()) {
            let tutored = open.partition_point(|&at| at < self.tutored);
            first.extend(self.tutor.choose(&open[..tutored], batch - first.len()));
            open.drain(..tutored);
        }
        if first.len() < batch && !open.is_empty() {
            let examples = &Vec::from_iter(&self.examples);
            let pool = self.distances.get_or_init(|| Pool::new(examples, self.recipe.features));
            let is_chosen =
                |at: &usize| self.entries[*at].record.label.is_some() || self.skipped.contains(at);
            let chosen =
                Vec::from_iter((0..self.entries.len()).filter(is_chosen).chain(first.clone()));
            let (strategy, seed) =
                (self.strategy, self.recipe.seed.wrapping_add(chosen.len() as u64));
            let choice = Choice {
                strategy,
                examples,
                model: self.model.as_ref(),
                chosen: &chosen,
                open: &open,
                seed,
            };
            first.extend(pool.choose(choice, batch - first.len()));
        }
        first
    }
}
