//! Guides a person from no label to a model: it chooses the runs to ask about, and says what is odd about each.

use ahash::{AHashMap, AHashSet};
use fastrand::Rng;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::Places;

use crate::bits::Bits;
use crate::example::Example;
use crate::facts::{Fact, Facts};
use crate::features::{Family, Features, Names};
use crate::jumps::Jumps;
use crate::models::rules::{Answer, Committee, ENOUGH_VOTES, MOST_ANSWERS};
use crate::models::{Model, Recipe};
use crate::oddness::Oddness;

/// A run is like another if it shares up to this many of the other's weightiest facts. A fact with less than this share of the
/// greatest weight is incidental.
const DEFINING: (usize, f32) = (8, 0.2);
/// A fact that is true of one of the subject's own examples keeps this share of its prior.
const OF_AN_EXAMPLE: f32 = 0.5;
/// The prior of a relation between values grows by up to this factor if it is true of mutants' wrong answers.
const OF_MUTANTS: f32 = 4.0;
/// A shrunk run must keep this share of the weight of so many of the original's facts.
const KEPT_IN_SHRINKING: (f32, usize) = (0.8, 200);
/// Oddness decides between runs that the committee is about equally unsure of.
const TIE_BREAK: f32 = 0.02;

/// Runs whose labels cost a person nothing. They are weaker than a person's labels, so they only move the priors.
#[derive(Clone, Copy, Debug, Default)]
pub struct FreeLabels<'a> {
    /// The runs of the subject's own examples, which are taken to pass.
    pub examples: &'a [Example],
    /// Runs in which a mutant of the subject gave another answer.
    pub mutants: &'a [Example],
}

/// Something that is true of a run, and of few others.
#[derive(Clone, Debug)]
pub struct OddFact {
    /// The statement.
    pub words: String,
    /// The share of the pool that it is true of.
    pub share: f64,
}

/// What makes a run the kind of run that it is. Another run is *like* it if it has the same traits.
#[derive(Clone, Debug)]
pub struct Traits {
    edges: u64,
    facts: Vec<Fact>,
}

impl Traits {
    /// Returns whether `example` takes the same set of edges, and is odd in the same ways.
    pub fn fit(&self, example: &Example) -> bool {
        example.edges == self.edges && self.facts.iter().all(|fact| fact.holds_for(example))
    }
}

/// Learns from a person's answers about a pool of runs. A run of the pool is named by its position.
#[derive(Debug)]
pub struct Tutor {
    facts: Facts,
    recipe: Recipe,
    /// The oddness before any run has been shown, and now.
    at_first: Oddness,
    oddness: Oddness,
    /// Caches the entries that are true of each run that has been shown, by its input's hash.
    entries: AHashMap<u128, Bits>,
    /// The committee and each run's share of its votes, once a run has been labelled as failing.
    committee: Option<(Committee, Vec<f32>)>,
}

impl Tutor {
    /// The most answers that the tutor's own model learns from.
    pub const MOST_ANSWERS: usize = MOST_ANSWERS;
    /// The most runs that a pool should have.
    pub const MOST_RUNS: usize = crate::facts::MOST_RUNS;

    /// Makes a tutor that sees the features of `recipe`, and takes its seed. The labels in `pool` are never looked at.
    pub fn new(pool: &[&Example], recipe: Recipe, free: FreeLabels<'_>) -> Self {
        let mut facts = Facts::of(pool, recipe.features);
        let shares = |runs: &[Example]| {
            let mut shares = vec![0.0; facts.entries.len()];
            for run in runs {
                facts.true_of(run).members().for_each(|at| shares[at] += 1.0 / runs.len() as f32);
            }
            shares
        };
        let shares = shares(free.examples).into_iter().zip(shares(free.mutants));
        for (entry, (passing, failing)) in facts.entries.iter_mut().zip(shares) {
            entry.prior *= if passing > 0.0 { OF_AN_EXAMPLE } else { 1.0 };
            // Mutants lie elsewhere than the bug, so their paths and values mislead. But a relation that they break is like a check.
            if entry.is_relation {
                let excess = failing - entry.size as f32 / pool.len() as f32;
                entry.prior *= 1.0 + OF_MUTANTS * excess.max(0.0);
            }
        }
        let oddness = Oddness::new(&facts);
        Self {
            at_first: oddness.clone(),
            oddness,
            facts,
            recipe,
            entries: AHashMap::new(),
            committee: None,
        }
    }

    /// Starts afresh from the runs that have been `shown`, which need not be in the pool. A run that was skipped is `unknown`.
    pub fn learn(&mut self, shown: &[&Example]) {
        self.oddness = self.at_first.clone();
        for run in shown {
            let entries = self.entries.entry(run.input).or_insert_with(|| self.facts.true_of(run));
            self.oddness.discount(&self.facts, entries);
        }
        let mut labelled = Vec::from_iter(shown.iter().filter(|it| it.label != Label::Unknown));
        labelled.sort_by_key(|it| (!it.fails(), it.input));
        let answers = Vec::from_iter(
            labelled
                .iter()
                .map(|it| Answer { entries: &self.entries[&it.input], fails: it.fails() }),
        );
        let has_failing = answers.first().is_some_and(|it| it.fails);
        self.committee = has_failing.then(|| {
            Committee::sample(&self.facts, &answers, &mut Rng::with_seed(self.recipe.seed))
        });
    }

    /// Returns the model of the kind `rules` that the answers give, unless none of them is a failure.
    pub fn model(&self) -> Option<Model> {
        self.committee
            .as_ref()
            .map(|(committee, _)| Model::of_committee(self.recipe, committee.clone()))
    }

    /// Returns whether that model suspects each run of the pool.
    pub fn suspected(&self) -> Vec<bool> {
        self.committee
            .iter()
            .flat_map(|(_, votes)| votes)
            .map(|it| f64::from(*it) > ENOUGH_VOTES)
            .collect()
    }

    /// Returns up to `batch` of the `open` runs, best first. They are the oddest until a run has failed, and then those that
    /// the rules disagree on most.
    pub fn choose(&self, open: &[usize], batch: usize) -> Vec<usize> {
        let (mut oddness, mut open, mut chosen) = (self.oddness.clone(), open.to_vec(), Vec::new());
        while chosen.len() < batch {
            let oddest =
                open.iter().map(|&run| oddness.scores[run]).fold(f32::MIN_POSITIVE, f32::max);
            let worth = |at: &usize| {
                let sureness = self
                    .committee
                    .as_ref()
                    .map_or(0.0, |(_, votes)| (votes[open[*at]] - 0.5).abs());
                TIE_BREAK * oddness.scores[open[*at]] / oddest - sureness
            };
            let Some(best) = (0..open.len()).max_by(|a, b| worth(a).total_cmp(&worth(b))) else {
                break;
            };
            let run = open.remove(best);
            chosen.push(run);
            if chosen.len() < batch {
                oddness.discount_run(&self.facts, run);
            }
        }
        chosen
    }

    /// Returns the share of the pool's oddness that no run which has been shown has had.
    pub fn oddness_left(&self) -> f64 {
        let [left, all] = [&self.oddness, &self.at_first].map(|it| it.weights.iter().sum::<f32>());
        f64::from(left / all.max(f32::MIN_POSITIVE))
    }

    /// Returns the positions of the entries that make a run odd, the weightiest first.
    fn weightiest(&self, example: &Example) -> Vec<usize> {
        let mut entries = Vec::from_iter(
            self.facts.true_of(example).members().filter(|&at| self.at_first.weights[at] > 0.0),
        );
        entries.sort_by(|&a, &b| self.oddness.weights[b].total_cmp(&self.oddness.weights[a]));
        entries
    }

    /// Returns the traits of a run.
    pub fn traits(&self, example: &Example) -> Traits {
        let (entries, weights) = (self.weightiest(example), &self.oddness.weights);
        let defining =
            entries.iter().take_while(|&&at| weights[at] >= DEFINING.1 * weights[entries[0]]);
        let facts = defining.map(|&at| self.facts.entries[at].fact);
        Traits {
            edges: example.edges,
            facts: facts.filter(|it| it.key != Jumps::KEY).take(DEFINING.0).collect(),
        }
    }

    /// Returns a test of whether another run still behaves as oddly as `example`, and in the same ways. Its input may be plainer.
    pub fn as_odd_as(&self, example: &Example) -> impl Fn(&Example) -> bool + use<> {
        let facts = self
            .weightiest(example)
            .into_iter()
            .map(|at| (self.facts.entries[at].fact, self.oddness.weights[at]));
        let of_behaviour =
            facts.filter(|(it, _)| it.key != Jumps::KEY && it.key.family() != Family::Inputs);
        let facts = Vec::from_iter(of_behaviour.take(KEPT_IN_SHRINKING.1));
        let least = KEPT_IN_SHRINKING.0 * facts.iter().map(|it| it.1).sum::<f32>();
        move |other| {
            facts.iter().filter(|it| it.0.holds_for(other)).map(|it| it.1).sum::<f32>() >= least
        }
    }

    /// Returns what is odd about a run in the given families, the weightiest first and one fact for each anchor.
    pub fn odd_facts(
        &self,
        example: &Example,
        families: Features,
        names: &Names,
        places: &Places,
    ) -> impl Iterator<Item = OddFact> {
        let mut anchors = AHashSet::new();
        self.weightiest(example).into_iter().filter_map(move |at| {
            let entry = &self.facts.entries[at];
            let Fact { key, limit, is_above } =
                Some(entry.fact).filter(|it| families.has(it.key.family()))?;
            let words = match (key == Jumps::KEY, is_above) {
                (true, true) => "the outputs are far from those of the nearest inputs".to_owned(),
                (true, false) => "the outputs are those of inputs that are far from it".to_owned(),
                _ => names.say(key, limit, is_above, places)?,
            };
            anchors
                .insert(key.root())
                .then(|| OddFact { words, share: entry.size as f64 / self.facts.runs as f64 })
        })
    }
}
