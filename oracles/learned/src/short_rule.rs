//! Finds a short rule that picks out nearly the runs that a model suspects.

use std::collections::BTreeMap;

use oraclefuzz_trace::dataset::Places;

use crate::bits::Bits;
use crate::example::Example;
use crate::facts::{Fact, MOST_RUNS};
use crate::features::{Family, Features, Key, Names};
use crate::models::Model;

/// The most clauses of a rule, and the most statements of a clause.
const MOST: usize = 3;
/// A further statement or clause must raise the F1 by this much.
const WORTH: f64 = 0.015;
/// A rule with a lower F1 says little about the model, and is not given.
const FAITHFUL: f64 = 0.7;
/// Only this many of a model's weightiest features are tried.
const FEATURES: usize = 100;
/// Each of them is tried with about this many limits.
const LIMITS: usize = 16;

/// A rule picks a run if all the statements of any one of its clauses are true.
#[derive(Clone, Debug)]
pub struct ShortRule<T> {
    /// The clauses, the one that picks the most runs first.
    pub clauses: Vec<Vec<T>>,
    /// The share of the runs that the model suspects which the rule picks too.
    pub recall: f64,
    /// The share of the runs that the rule picks which the model suspects too.
    pub precision: f64,
}

impl<T: Clone> ShortRule<T> {
    /// Returns the rule that best picks out the `suspected` runs, unless even that one does so badly. Each of `statements`
    /// comes with the runs that it is true of, and the earlier of two equally good ones is taken.
    pub fn fit(suspected: &Bits, statements: &[(T, Bits)]) -> Option<Self> {
        let f1 = |runs: &Bits| {
            2.0 * runs.shared(suspected) as f64 / (runs.count() + suspected.count()).max(1) as f64
        };
        let (mut clauses, mut picked) = (Vec::new(), suspected.emptied());
        while clauses.len() < MOST {
            let mut missed = suspected.clone();
            missed.keep(&picked, false);
            let with = |runs: &Bits| {
                let mut all = picked.clone();
                all.add(runs);
                all
            };
            // A clause grows by what helps it most, and is then cut back to its best start.
            let (mut clause, mut runs, mut best) = (Vec::new(), None::<Bits>, None);
            let mut to_beat = f1(&picked) + WORTH;
            while clause.len() < MOST {
                let narrowed = |at: usize| {
                    let mut own = statements[at].1.clone();
                    runs.iter().for_each(|runs| own.keep(runs, true));
                    own
                };
                // The F-score with recall weighed twice keeps a first statement wide enough for a second to narrow.
                let promise = |at: usize| {
                    let own = narrowed(at);
                    let (hits, weight) =
                        (own.shared(&missed), if clause.is_empty() { 4 } else { 1 });
                    hits as f64
                        / (weight * missed.count() + hits + own.count() - own.shared(suspected))
                            .max(1) as f64
                };
                let ranked = (0..statements.len()).rev().map(|at| (promise(at), at));
                let Some((_, next)) = ranked.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
                let own = narrowed(next);
                clause.push(statements[next].0.clone());
                if f1(&with(&own)) >= to_beat {
                    (to_beat, best) = (f1(&with(&own)) + WORTH, Some((clause.clone(), with(&own))));
                }
                runs = Some(own);
            }
            let Some((clause, all)) = best else { break };
            clauses.push(clause);
            picked = all;
        }
        let share_of = |runs: &Bits| picked.shared(suspected) as f64 / runs.count() as f64;
        (f1(&picked) >= FAITHFUL).then(|| Self {
            clauses,
            recall: share_of(suspected),
            precision: share_of(&picked),
        })
    }
}

/// A short rule over a model's own features.
#[derive(Clone, Debug)]
pub struct FeatureRule(ShortRule<Fact>);

impl FeatureRule {
    /// Returns the rule that comes nearest to `model` on `examples`, if any comes near.
    pub fn of(model: &Model, examples: &[&Example]) -> Option<Self> {
        let examples = &examples[..examples.len().min(MOST_RUNS)];
        let suspected = Bits::of(examples.iter().map(|it| Model::suspects(model.probability(it))));
        // That a run takes an edge is the plainest statement, so those come first and win a tie.
        let (mut edges, of_edges) =
            (BTreeMap::<Key, Vec<usize>>::new(), Features::of(&[Family::Bc1, Family::Bc2]));
        for (run, example) in examples.iter().enumerate() {
            for (key, _) in example.vector.select(of_edges) {
                edges.entry(key).or_default().push(run);
            }
        }
        let mut statements = Vec::new();
        for (key, runs) in edges {
            if 2 * runs.iter().filter(|&&run| suspected.has(run)).count() > runs.len() {
                let takers =
                    Bits::of((0..examples.len()).map(|run| runs.binary_search(&run).is_ok()));
                statements.push((Fact { key, limit: 0.0, is_above: true }, takers));
            }
        }
        for key in model.weightiest_keys().into_iter().take(FEATURES) {
            let values =
                Vec::from_iter(examples.iter().map(|it| it.vector.get(key).unwrap_or_default()));
            for limit in limits(&values, &suspected) {
                let facts = [true, false].map(|is_above| Fact { key, limit, is_above });
                statements.extend(
                    facts.map(|fact| (fact, Bits::of(values.iter().map(|it| fact.holds(*it))))),
                );
            }
        }
        ShortRule::fit(&suspected, &statements).map(Self)
    }

    /// Returns the position of one of `examples` for each feature that `names` has yet to learn.
    pub fn unnamed(&self, names: &Names, examples: &[&Example]) -> Vec<usize> {
        let having = |key: Key| examples.iter().position(|it| it.vector.get(key).is_some());
        self.0
            .clauses
            .iter()
            .flatten()
            .filter(|it| !names.knows(it.key))
            .filter_map(|it| having(it.key))
            .collect()
    }

    /// Returns the rule in words, or `None` if one of its features has no name.
    pub fn in_words(&self, names: &Names, places: &Places) -> Option<ShortRule<String>> {
        let ShortRule { clauses, recall, precision } = &self.0;
        let words = |clause: &Vec<Fact>| {
            clause.iter().map(|it| names.say(it.key, it.limit, it.is_above, places)).collect()
        };
        Some(ShortRule {
            clauses: clauses.iter().map(words).collect::<Option<_>>()?,
            recall: *recall,
            precision: *precision,
        })
    }
}

/// Returns limits that lie at the ends of the suspected runs' values, and evenly among those.
fn limits(values: &[f32], suspected: &Bits) -> Vec<f32> {
    let mut own = Vec::from_iter(suspected.members().map(|run| values[run]));
    own.sort_by(f32::total_cmp);
    let spread = own.iter().step_by(own.len().div_ceil(LIMITS).max(1)).chain(own.last());
    let just_below = |value: f32| values.iter().copied().filter(|it| *it < value).reduce(f32::max);
    let mut limits =
        Vec::from_iter(spread.flat_map(|&value| just_below(value).into_iter().chain([value])));
    limits.sort_by(f32::total_cmp);
    limits.dedup();
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(suspects: impl Fn(u32) -> bool) -> Option<Vec<Vec<u32>>> {
        let divides = [2, 3, 5, 7, 11].map(|it| (it, Bits::of((0..2310).map(|n| n % it == 0))));
        ShortRule::fit(&Bits::of((0..2310).map(suspects)), &divides).map(|it| it.clauses)
    }

    #[test]
    fn a_rule_is_as_short_as_it_can_be_and_is_not_given_if_it_misleads() {
        assert_eq!(rule(|n| n % 7 == 0), Some(vec![vec![7]]));
        assert_eq!(rule(|n| n % 15 == 0 || n % 11 == 0), Some(vec![vec![11], vec![5, 3]]));
        assert_eq!([rule(|n| n % 13 == 0), rule(|_| false)], [None, None]);
    }
}
