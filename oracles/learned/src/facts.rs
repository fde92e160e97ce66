//! Turns the features of a pool of runs into *facts*: statements that are true of a minority of the
//! runs. Each fact is a guess at what sets the failing runs apart, and has a prior probability.

mod priors;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use self::priors::Candidate;
use crate::bits::Bits;
use crate::example::Example;
use crate::features::{Family, Features, Key};
use crate::jumps::Jumps;

/// The most runs that facts are drawn from.
pub const MOST_RUNS: usize = 10_000;
/// A feature that fewer runs have gives no fact, unless it is an edge.
const FEWEST_HAVING: usize = 3;
/// A limit that is not natural needs this many runs beyond it.
const FEWEST_BEYOND: usize = 5;
/// A limit is natural if at least this share of the majority sits right at it.
const NATURAL: f32 = 0.05;
/// A change of sign is as natural as a limit at which this share of the majority sits.
const SIGN: f32 = 0.3;
/// Limits that are not natural lie at least this far apart, in the log odds of the runs below them.
const SPACING: f32 = 0.4;

/// The statement that a feature is above a limit, or that it is not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub key: Key,
    pub limit: f32,
    pub is_above: bool,
}

impl Fact {
    pub fn holds(&self, value: f32) -> bool {
        (value > self.limit) == self.is_above
    }

    pub fn holds_for(&self, example: &Example) -> bool {
        self.holds(example.vector.get(self.key).unwrap_or_default())
    }

    pub fn negated(self) -> Self {
        Self { is_above: !self.is_above, ..self }
    }
}

/// One way to divide the pool. Of the facts that divide it alike, the likeliest stands for all.
#[derive(Debug)]
pub struct Entry {
    pub fact: Fact,
    /// The runs that the fact is true of.
    pub runs: Bits,
    /// The number of those runs.
    pub size: usize,
    /// The probability, before any label, that this division matters. The priors add up to 1.
    pub prior: f32,
    /// Whether the fact compares an output with the input, or with another output.
    pub is_relation: bool,
}

/// The facts about a pool of runs.
#[derive(Debug)]
pub struct Facts {
    pub entries: Vec<Entry>,
    /// The number of runs in the pool.
    pub runs: usize,
    pub jumps: Jumps,
}

/// The values of one feature, each with its run.
type Values = Vec<(f32, u32)>;

impl Facts {
    pub fn of(examples: &[&Example], features: Features) -> Self {
        let (runs, mut by_key) = (examples.len(), AHashMap::<Key, Values>::new());
        let has_jumps = features.has(Family::Inputs) && features.has(Family::Outputs);
        let jumps = if has_jumps { Jumps::among(examples) } else { Jumps::default() };
        for (run, example) in (0..).zip(examples) {
            let jump = has_jumps.then(|| (Jumps::KEY, jumps.of(example)));
            for (key, value) in example.vector.select(features).chain(jump) {
                by_key.entry(key).or_default().push((value, run));
            }
        }
        let mut all = Vec::from_iter(by_key);
        all.sort_unstable_by_key(|(key, _)| *key);
        let (mut entries, mut candidates) = (Vec::<Entry>::new(), Vec::new());
        let mut positions = AHashMap::<Bits, usize>::new();
        for of_one_anchor in all.chunk_by_mut(|a, b| a.0.root() == b.0.root()) {
            let reached = of_one_anchor.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
            for (key, values) in of_one_anchor {
                let (is_usual, mut values) = (2 * values.len() >= reached, std::mem::take(values));
                if values.len() < FEWEST_HAVING && !is_edge(*key) {
                    continue;
                }
                values.retain(|(value, _)| *value != 0.0);
                values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                for (fact, size, natural) in limits(*key, &values, runs) {
                    let entry =
                        *positions.entry(holders(fact, &values, runs)).or_insert_with_key(|runs| {
                            entries.push(Entry {
                                fact,
                                runs: runs.clone(),
                                size,
                                prior: 0.0,
                                is_relation: false,
                            });
                            entries.len() - 1
                        });
                    candidates.push(Candidate { fact, entry, is_usual, natural });
                }
            }
        }
        priors::assign(&mut entries, &candidates);
        Self { entries, runs, jumps }
    }

    /// Returns the positions of the entries whose facts are true of a run, which need not be in the pool.
    pub fn true_of(&self, example: &Example) -> Bits {
        let jump = self.jumps.of(example);
        Bits::of(self.entries.iter().map(|Entry { fact, .. }| {
            if fact.key == Jumps::KEY { fact.holds(jump) } else { fact.holds_for(example) }
        }))
    }

    /// Returns how believable it is that `size` of the runs fail, from 0 to 1. That falls off on both sides of the
    /// `usual` share, by a bell curve whose `width` is measured in factors of e.
    pub fn belief_in(&self, size: usize, usual: f32, width: f32) -> f32 {
        let off = ((size as f32 + 0.5) / (self.runs as f32 * usual)).ln() / width;
        (-0.5 * off * off).exp()
    }
}

fn is_edge(key: Key) -> bool {
    matches!(key.family(), Family::Bc1 | Family::Bc2)
}

/// Returns the facts about one feature, each with its number of runs and with how natural its limit is. `values` must be
/// sorted, and leave out the runs whose value is zero.
///
/// A limit is natural if many runs sit right at it, as when nearly all have a difference of 0. That is the mark of a rule which
/// the other runs break. The tail of a smooth distribution breaks no rule.
fn limits(key: Key, values: &Values, runs: usize) -> Vec<(Fact, usize, f32)> {
    let mut groups =
        Vec::from_iter(values.chunk_by(|a, b| a.0 == b.0).map(|it| (it[0].0, it.len())));
    if values.len() < runs {
        groups.insert(groups.partition_point(|it| it.0 < 0.0), (0.0, runs - values.len()));
    }
    let (mut facts, mut below, mut last) = (Vec::new(), 0, f32::MIN);
    for (&(low, at_low), &(high, at_high)) in groups.iter().zip(groups.iter().skip(1)) {
        below += at_low;
        let is_above = 2 * below > runs;
        let (size, at_limit) = if is_above { (runs - below, at_low) } else { (below, at_high) };
        let of_sign = if (low < 0.0) == (high < 0.0) { 0.0 } else { SIGN };
        let natural = (at_limit as f32 / (runs - size) as f32).max(of_sign);
        let place = (below as f32 / (runs - below) as f32).ln();
        let is_apart = place - last >= SPACING && size >= FEWEST_BEYOND;
        if (size > 1 || is_edge(key)) && (natural >= NATURAL || is_apart) {
            facts.push((Fact { key, limit: low, is_above }, size, natural));
            last = place;
        }
    }
    facts
}

/// Returns the runs that `fact` is true of.
fn holders(fact: Fact, values: &Values, runs: usize) -> Bits {
    let mut holders = if fact.holds(0.0) { Bits::all(runs) } else { Bits::none(runs) };
    let (below, above) = values.split_at(values.partition_point(|it| it.0 <= fact.limit));
    let unlike_zero = if fact.limit < 0.0 { below } else { above };
    unlike_zero.iter().for_each(|&(_, run)| holders.flip(run as usize));
    holders
}
