//! Prepares a run for a person: shrinks its input, says what is odd about it, and finds the runs that are like it.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_learned::{Example, Family, Features, OddFact};
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_store::database::Labelled;
use oraclefuzz_trace::dataset::Origin;
use oraclefuzz_trace::{Label, Observation};

use super::{Oddity, Review};
use crate::byte_edits::{Edit, is_text};

/// An input that prints in this many characters is read at a glance, and is not shrunk.
const SHORT: usize = 48;
/// The most inputs that are tried in shrinking one, and the most time for that.
const MOST_TRIES: usize = 1000;
const MOST_TIME: Duration = Duration::from_secs(2);
/// A shrunk input must print in at most this share of the original's length.
const WORTH_SHOWING: f64 = 0.8;
/// A like run's score differs by at most this much.
const SAME_SCORE: f64 = 0.15;
/// This many of a run's outputs must stay equal, or unequal, when it is shrunk.
const COMPARED: usize = 8;
/// The most odd facts that are given about a run's values.
const ODD_FACTS: usize = 3;

/// Everything that a person is shown about one run.
pub struct Card {
    pub replayed: Replayed,
    pub run: Observation,
    /// The decoded input that this one was shrunk from.
    pub original: Option<String>,
    /// What is odd about the run's values, or else about the order of its edges.
    pub odd_facts: Vec<OddFact>,
    /// The lines that this run took unusually often or seldom.
    pub oddities: Vec<Oddity>,
    /// The learned model's score for the run. It is `None` until there is a model.
    pub probability: Option<f64>,
}

/// Returns each output's name, with the name of the first output that has the same value. A wrong answer often shows as two
/// outputs that differ, however little.
fn equalities(run: &Observation) -> BTreeSet<(&str, Option<&str>)> {
    let outputs = run.outputs.as_deref().unwrap_or_default();
    let first_with = |value: &serde_json::Value| {
        outputs.iter().find(|it| it.1 == *value).map(|it| it.0.as_str())
    };
    outputs.iter().take(COMPARED).map(|(name, value)| (name.as_str(), first_with(value))).collect()
}

impl Review<'_> {
    /// Traces a run again, and returns what to show of it.
    pub fn card(&mut self, at: usize) -> Result<Card> {
        let (replayed, run) = self.tracer.observe(&self.entries[at].record.input)?;
        let original = self.entries[at]
            .shrunk_from
            .map(|from| self.tracer.replayer.describe(&self.entries[from].record.input));
        self.names.add(&run, self.features());
        let (example, places) = (&self.examples[at], self.tracer.locator.places());
        let oddities = self.rarity.oddities(&run.trace, &self.tracer.locator);
        let mut families = Features::of(&[Family::Operands, Family::Inputs, Family::Outputs]);
        if oddities.is_empty() {
            families = families.with(Features::of(&[Family::Ngrams]));
        }
        Ok(Card {
            odd_facts: self
                .tutor
                .odd_facts(example, families, &self.names, &places)
                .take(ODD_FACTS)
                .collect(),
            probability: self.model.as_ref().map(|model| model.probability(example)),
            original: original.transpose()?,
            oddities,
            replayed,
            run,
        })
    }

    /// Returns the runs that are like the one at `at`: they take the same set of edges, are odd in the same ways, and get about
    /// the same score. Each is unlabelled, or was labelled with a family when its outputs were different.
    pub fn family(&self, at: usize) -> Vec<usize> {
        let is_like = self.likeness_to(at);
        let outdated = (0..self.entries.len()).filter(|&it| {
            self.entries[it].is_stale
                && self.entries[it].record.is_of_family
                && !self.skipped.contains(&it)
        });
        self.unlabelled()
            .chain(outdated)
            .filter(|&other| other != at && is_like(&self.examples[other]))
            .collect()
    }

    /// Returns up to `most` of `runs`, which are spread evenly and whose inputs decode differently.
    pub fn varied(&self, runs: &[usize], most: usize) -> Vec<usize> {
        let mut seen = AHashSet::new();
        let distinct = Vec::from_iter(
            runs.iter().copied().filter(|&at| seen.insert(self.examples[at].meaning())),
        );
        distinct.iter().copied().step_by(distinct.len().div_ceil(most).max(1)).collect()
    }

    fn likeness_to(&self, at: usize) -> impl Fn(&Example) -> bool + use<> {
        let (traits, model) = (self.tutor.traits(&self.examples[at]), self.model.clone());
        let score = move |it: &Example| model.as_ref().map_or(0.0, |model| model.probability(it));
        let own = score(&self.examples[at]);
        move |other| traits.fit(other) && (score(other) - own).abs() <= SAME_SCORE
    }

    /// Returns the position of a like run with a much shorter input, which is added for that, or else `at` itself.
    ///
    /// No oracle can say whether the shorter run fails as the longer one does, so a label is only ever for the run that is shown.
    /// If the longer one is still worth a question after that, it is shown as it is.
    pub fn shrunk(&mut self, at: usize) -> Result<usize> {
        let entry = &self.entries[at];
        let has_been_shrunk = self.entries.iter().any(|it| it.shrunk_from == Some(at));
        if has_been_shrunk || entry.is_stale || entry.is_suspect {
            return Ok(at);
        }
        let mut best = entry.record.input.clone();
        let (is_like, features, is_text) = (self.likeness_to(at), self.features(), is_text(&best));
        let (original, is_as_odd) =
            (self.tracer.observe(&best)?.1, self.tutor.as_odd_as(&self.examples[at]));
        let at_first = original.decoded.as_ref().map_or(0, String::len);
        let (mut length, mut tried, time) =
            (at_first, AHashSet::new(), Deadline::default().within(Some(MOST_TIME)));
        let asked = AHashSet::from_iter(
            self.examples.iter().filter(|it| it.label != Label::Unknown).map(Example::meaning),
        );
        for edit in Edit::all(best.len())
            .filter(|it| at_first > SHORT && matches!(it, Edit::Delete(_) | Edit::Blank(_)))
        {
            let mut place = 0;
            while place < best.len() && tried.len() < MOST_TRIES && !time.has_passed() {
                let Some(input) =
                    edit.at(&best, place, is_text).pop().filter(|it| tried.insert(it.clone()))
                else {
                    place += edit.stride();
                    continue;
                };
                let (replayed, run) = self.tracer.observe(&input)?;
                let own = run.decoded.as_ref().map_or(0, String::len);
                let is_fit =
                    |it: &Example| is_like(it) && is_as_odd(it) && !asked.contains(&it.meaning());
                if own < length
                    && !replayed.cut_short
                    && equalities(&run) == equalities(&original)
                    && is_fit(&Example::new(&run, Label::Unknown, features))
                {
                    (best, length) = (input, own);
                } else {
                    place += edit.stride();
                }
            }
        }
        if length as f64 > WORTH_SHOWING * at_first as f64
            || !self.add(Labelled::blank(&best, Origin::Neighbour), false)?
        {
            return Ok(at);
        }
        self.distances.take();
        self.entries.last_mut().into_iter().for_each(|it| it.shrunk_from = Some(at));
        Ok(self.entries.len() - 1)
    }
}
