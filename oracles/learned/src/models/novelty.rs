//! The model that needs no label: it suspects the runs that are odd among those that it was trained on.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Weights;
use crate::example::Example;
use crate::facts::{Fact, Facts, MOST_RUNS};
use crate::features::{Family, Features, Key};
use crate::jumps::Jumps;
use crate::oddness::Oddness;

/// One in this many of the training runs is suspected.
const ONE_IN: usize = 50;
/// The most facts that are kept.
const MOST_FACTS: usize = 20_000;
/// The bounds on the number of leaders.
const LEADERS: [usize; 2] = [10, 100];
/// Only a leader scores above this.
const BELOW_LEADERS: f64 = 0.9;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Novelty {
    /// The key of each of `facts`, in order.
    keys: Vec<Key>,
    facts: Vec<(Fact, f32)>,
    jumps: Jumps,
    /// The edges that the training runs took, in order.
    edges: Vec<u32>,
    /// The oddness that a run must exceed to be suspected.
    limit: f32,
    /// The hashes of the *leaders*: the training runs in the order in which a person should see them, each odd in
    /// another way than those before it. Without them, one family of runs would fill the top of every list.
    leaders: Vec<u64>,
}

fn edges_of(example: &Example) -> impl Iterator<Item = u32> {
    example.vector.select(Features::of(&[Family::Bc1, Family::Bc2])).map(|(key, _)| key.anchor())
}

/// Returns a hash of a run's input, edges and outputs. A leader whose input behaves otherwise after an edit is a leader no more.
fn identity(example: &Example) -> u64 {
    let behaviour =
        example.vector.select(Features::of(&[Family::Bc1, Family::Bc2, Family::Outputs]));
    behaviour.fold(example.input as u64, |hash, (key, value)| {
        xxh3_64_with_seed(&[key.anchor(), value.to_bits()].map(u32::to_le_bytes).concat(), hash)
    })
}

impl Novelty {
    pub fn fit(examples: &[&Example], features: Features) -> (Self, Weights) {
        let mut edges =
            Vec::from_iter(ahash::AHashSet::from_iter(examples.iter().flat_map(|it| edges_of(it))));
        edges.sort_unstable();
        let examples =
            Vec::from_iter(examples.iter().copied().filter(|it| it.has_run()).take(MOST_RUNS));
        let table = Facts::of(&examples, features);
        let mut oddness = Oddness::new(&table);
        let mut facts =
            Vec::from_iter(table.entries.iter().map(|it| it.fact).zip(oddness.weights.clone()));
        facts.sort_by(|a, b| b.1.total_cmp(&a.1));
        facts.truncate(MOST_FACTS.min(facts.partition_point(|it| it.1 > 0.0)));
        facts.sort_by_key(|(fact, _)| fact.key);

        let mut scores = oddness.scores.clone();
        scores.sort_by(|a, b| b.total_cmp(a));
        let limit = scores.get(scores.len() / ONE_IN).copied().unwrap_or_default().max(1e-6);
        let mut leaders = Vec::new();
        for _ in 0..(table.runs / ONE_IN).clamp(LEADERS[0], LEADERS[1]).min(table.runs / 4) {
            let oddest = oddness.scores.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
            let Some((run, _)) = oddest.filter(|(_, score)| **score > 0.0) else { break };
            leaders.push(identity(examples[run]));
            oddness.discount_run(&table, run);
            oddness.scores[run] = f32::MIN;
        }
        let (keys, weights) =
            facts.iter().map(|(fact, weight)| (fact.key, (fact.key, f64::from(*weight)))).unzip();
        (Self { keys, facts, jumps: table.jumps, edges, limit, leaders }, weights)
    }

    /// Returns a score that ranks runs, and is no probability. It is 0.5 at the edge of the suspected share.
    pub fn probability(&self, example: &Example) -> f64 {
        let own = identity(example);
        if let Some(rank) = self.leaders.iter().position(|it| *it == own) {
            return 1.0 - (1.0 - BELOW_LEADERS) * (rank + 1) as f64 / (LEADERS[1] + 1) as f64;
        } else if !example.has_run() {
            return 0.0;
        }
        let (values, jump) = (example.vector.project(&self.keys), self.jumps.of(example));
        let holds = |((fact, _), value): &(&(Fact, f32), f32)| {
            fact.holds(if fact.key == Jumps::KEY { jump } else { *value })
        };
        let of_facts: f32 = self.facts.iter().zip(values).filter(holds).map(|(it, _)| it.1).sum();
        // An edge that no training run took has no fact, and is enough to have the run suspected.
        let has_new_edge = edges_of(example).any(|edge| self.edges.binary_search(&edge).is_err());
        let odds = f64::from(of_facts / self.limit) + if has_new_edge { 1.5 } else { 0.0 };
        BELOW_LEADERS * odds / (odds + 2.0 * BELOW_LEADERS - 1.0)
    }
}
