//! The model for a few dozen labels: a committee of short rules, which vote.
//!
//! So few labels fit thousands of rules. The committee is a sample of those, in which a rule is the likelier the likelier its
//! facts are, and the more believable the share of the unlabelled runs that it calls failing.

mod sampler;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use self::sampler::Sampler;
use super::Weights;
use crate::bits::Bits;
use crate::example::Example;
use crate::facts::{Fact, Facts, MOST_RUNS};
use crate::features::Features;
use oraclefuzz_trace::Label;

/// The most labelled runs that a committee learns from.
pub const MOST_ANSWERS: usize = 128;
/// A run is suspected if rules with over this share of the votes call it failing. It is under a half, because the rules err
/// on the narrow side.
pub const ENOUGH_VOTES: f64 = 0.4;

/// A rule calls a run failing if all the facts of any one of its clauses are true.
type Rule = Vec<Vec<Fact>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committee {
    /// Each rule with its share of the votes.
    rules: Vec<(Rule, f32)>,
}

/// A labelled run, as a committee learns from it.
pub struct Answer<'a> {
    /// The entries of the facts that are true of the run.
    pub entries: &'a Bits,
    pub fails: bool,
}

impl Committee {
    /// Learns from up to [`MOST_ANSWERS`] of the labelled `examples`, and takes all of them as the pool.
    pub fn fit(examples: &[&Example], features: Features, rng: &mut Rng) -> (Self, Weights) {
        let with = |label| examples.iter().copied().filter(move |it| it.label == label);
        let failing = with(Label::Fail).take(MOST_ANSWERS / 2);
        let labelled = Vec::from_iter(failing.chain(with(Label::Pass)).take(MOST_ANSWERS));
        let facts = Facts::of(&examples[..examples.len().min(MOST_RUNS)], features);
        let entries = Vec::from_iter(labelled.iter().map(|it| facts.true_of(it)));
        let answers =
            entries.iter().zip(labelled).map(|(entries, it)| Answer { entries, fails: it.fails() });
        let (committee, _) = Self::sample(&facts, &Vec::from_iter(answers), rng);
        let weights = committee.weights();
        (committee, weights)
    }

    /// Draws a committee, and returns it with the share of its votes that each run of the pool gets.
    pub fn sample(facts: &Facts, answers: &[Answer<'_>], rng: &mut Rng) -> (Self, Vec<f32>) {
        let (mut rules, mut votes) = (Vec::new(), vec![0.0; facts.runs]);
        for (draft, share) in Sampler::new(facts, answers).draw(rng) {
            draft.runs(facts).members().for_each(|run| votes[run] += share);
            rules.push((draft.clauses(facts), share));
        }
        (Self { rules }, votes)
    }

    pub fn weights(&self) -> Weights {
        let mut weights = std::collections::BTreeMap::new();
        for (rule, share) in &self.rules {
            rule.iter()
                .flatten()
                .for_each(|fact| *weights.entry(fact.key).or_default() += f64::from(*share));
        }
        weights.into_iter().collect()
    }

    /// Returns the share of the votes for failing, stretched so that [`ENOUGH_VOTES`] give 0.5.
    pub fn probability(&self, example: &Example) -> f64 {
        let fails =
            |rule: &Rule| rule.iter().any(|clause| clause.iter().all(|it| it.holds_for(example)));
        let votes = self
            .rules
            .iter()
            .filter(|it| fails(&it.0))
            .fold(0.0, |sum, it| sum + f64::from(it.1))
            .min(1.0);
        let odds = votes * (1.0 - ENOUGH_VOTES);
        odds / (odds + (1.0 - votes) * ENOUGH_VOTES)
    }
}
