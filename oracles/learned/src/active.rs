//! Active learning: choosing the runs that are most worth a person's label.

use std::fmt;
use std::str::FromStr;

use fastrand::Rng;
use oraclefuzz_trace::Label;
use serde::Serialize;

use crate::Error;
use crate::arithmetic::{add, dot};
use crate::evaluation::Split;
use crate::example::Example;
use crate::features::{Family, Features, Key};
use crate::models::{Model, Recipe};
use crate::scores::Scores;

/// `cos-dist` looks at this many random runs for each run that it chooses.
const SAMPLED: usize = 16;
/// The length of a sketch. Hashing features into this many numbers roughly keeps the cosines
/// between runs, and gives every cosine the same small cost.
const SKETCH: usize = 512;
/// Each batch of a learning curve adds one label for every this many so far, and at least one.
const GROWTH: usize = 10;

/// A run's features, hashed into a short vector for measuring distances.
type Sketch = [f32; SKETCH];

/// How the next runs are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Choose uniformly at random.
    Random,
    /// Choose the runs that are furthest, by cosine, from all that have been chosen.
    CosDist,
    /// Choose the runs that the model is least sure of. Until there is a model, choose as `CosDist`
    /// does.
    Confidence,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: [Self; 3] = [Self::Random, Self::CosDist, Self::Confidence];

    /// Returns the name that Lee's paper gives the strategy.
    pub fn name(self) -> &'static str {
        ["random", "cos-dist", "confidence+"][self as usize]
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Strategy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL
            .into_iter()
            .find(|it| [it.name(), it.name().trim_end_matches('+')].contains(&text));
        found.ok_or("the strategies are random, cos-dist and confidence+")
    }
}

/// The runs that active learning chooses among. Their labels are never looked at.
#[derive(Debug)]
pub struct Pool {
    /// Each run's sketch, scaled to length one.
    sketches: Vec<Sketch>,
}

impl Pool {
    /// Makes a pool that measures distances on `features`. For `seq`, it measures them on how often
    /// each edge is in the sequence.
    pub fn new(examples: &[&Example], features: Features) -> Self {
        Self { sketches: examples.iter().map(|example| sketch(example, features)).collect() }
    }

    /// Returns the next `batch` of the open runs, best first. A run is named by its position in the
    /// pool.
    pub fn choose(&self, choice: Choice<'_>, batch: usize) -> Vec<usize> {
        let Choice { strategy, examples, model, chosen, open, seed } = choice;
        let mut open = open.to_vec();
        Rng::with_seed(seed).shuffle(&mut open);
        match (strategy, model) {
            (Strategy::Random, _) => {}
            (Strategy::Confidence, Some(model)) => {
                let doubt = |&at: &usize| (model.probability(examples[at]) - Model::BOUNDARY).abs();
                open.sort_by_cached_key(|at| doubt(at).to_bits());
            }
            _ => {
                open.truncate(batch.saturating_mul(SAMPLED));
                return self.furthest(&open, chosen, batch);
            }
        }
        open.truncate(batch);
        open
    }

    /// Returns up to `batch` runs of `sample`. Each is the furthest from `chosen` and from the runs
    /// returned before it.
    fn furthest(&self, sample: &[usize], chosen: &[usize], batch: usize) -> Vec<usize> {
        let likeness = |a: usize, b: usize| dot(&self.sketches[a], &self.sketches[b]);
        let nearest =
            |at: usize| chosen.iter().map(|&other| likeness(at, other)).fold(-1.0, f32::max);
        let mut sample = Vec::from_iter(sample.iter().map(|&at| (at, nearest(at))));
        let next = || {
            let best = (0..sample.len()).min_by(|&a, &b| sample[a].1.total_cmp(&sample[b].1))?;
            let (taken, _) = sample.swap_remove(best);
            sample
                .iter_mut()
                .for_each(|(at, nearest)| *nearest = nearest.max(likeness(*at, taken)));
            Some(taken)
        };
        std::iter::from_fn(next).take(batch).collect()
    }
}

/// Returns the sketch of a run.
///
/// Edge counts are taken as they are. Mixed features have no common unit, so only their signs
/// count, and each family weighs the same. The input's features are left out unless there are no
/// others, because they put every run far from every other.
fn sketch(example: &Example, features: Features) -> Sketch {
    if features.has(Family::Seq) {
        return hashed(example.sequence.iter().map(|&edge| (Key::new(Family::Seq, edge, 0), 1.0)));
    } else if features.are_coverage() {
        return hashed(example.vector.select(features));
    }
    let behaviour = Some(features.without(Features::of(&[Family::Inputs])))
        .filter(|it| *it != Features::default());
    let mut sum = [0.0; SKETCH];
    for family in behaviour.unwrap_or(features).families() {
        let present =
            example.vector.select(Features::of(&[family])).filter(|(_, value)| *value != 0.0);
        add(&mut sum, &hashed(present.map(|(key, value)| (key, value.signum()))), 1.0);
    }
    unit(sum)
}

/// Hashes features into a sketch of length one. Each key's hash picks a position and a sign.
fn hashed(values: impl Iterator<Item = (Key, f32)>) -> Sketch {
    let mut sketch = [0.0; SKETCH];
    for (hash, value) in values.map(|(key, value)| (key.hash(), value)) {
        sketch[(hash >> 1) as usize % SKETCH] += if hash & 1 == 0 { value } else { -value };
    }
    unit(sketch)
}

/// Scales a sketch to length one.
fn unit(sketch: Sketch) -> Sketch {
    let length = dot(&sketch, &sketch).sqrt().max(1e-9);
    sketch.map(|it| it / length)
}

/// The state of active learning, from which the next choice is made.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    /// How to choose.
    pub strategy: Strategy,
    /// The runs that the pool was made of.
    pub examples: &'a [&'a Example],
    /// The model trained on the labels so far. It is `None` until both labels have been given.
    pub model: Option<&'a Model>,
    /// The positions of the runs that have been shown.
    pub chosen: &'a [usize],
    /// The positions of the runs that may still be chosen.
    pub open: &'a [usize],
    /// The random seed for this one choice.
    pub seed: u64,
}

/// A point of a learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// The number of runs that have been labelled.
    pub labels: usize,
    /// The F1 score on the test side. It is 0 until both labels have been seen.
    pub f1: f64,
}

/// Returns a learning curve, by simulating a person who labels the runs that `strategy` chooses.
/// `pool` must have been made of the split's training side.
///
/// The curve ends at the first point for which `enough` returns true, or when every run is
/// labelled.
pub fn learning_curve(
    recipe: Recipe,
    strategy: Strategy,
    split: &Split<'_>,
    pool: &Pool,
    mut enough: impl FnMut(Point) -> bool,
) -> Result<Vec<Point>, Error> {
    let examples = split.train();
    let labelled = |at: &usize| examples[*at].label != Label::Unknown;
    let (mut open, mut chosen) = (Vec::from_iter((0..examples.len()).filter(labelled)), Vec::new());
    let (mut rng, mut model, mut curve) = (Rng::with_seed(recipe.seed), None, Vec::new());
    while !open.is_empty() && !curve.last().copied().is_some_and(&mut enough) {
        let choice = Choice {
            strategy,
            examples,
            model: model.as_ref(),
            chosen: &chosen,
            open: &open,
            seed: rng.u64(..),
        };
        let batch = pool.choose(choice, (chosen.len() / GROWTH).max(1));
        open.retain(|at| !batch.contains(at));
        chosen.extend(batch);
        model = match Model::fit(recipe, &Vec::from_iter(chosen.iter().map(|&at| examples[at]))) {
            Err(Error::OneLabel { .. }) => None,
            other => Some(other?),
        };
        let f1 = model.as_ref().map_or(0.0, |model| Scores::of(model, split.test()).f1());
        curve.push(Point { labels: chosen.len(), f1 });
    }
    Ok(curve)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toys::example;

    #[test]
    fn cos_dist_takes_one_of_each_kind_before_a_second_of_any() {
        let runs =
            Vec::from_iter((0..40).map(|nth| example(&[if nth < 38 { 0 } else { nth }], false)));
        let (runs, open) = (Vec::from_iter(&runs), Vec::from_iter(1..40));
        let pool = Pool::new(&runs, "bc2".parse().unwrap());
        for strategy in [Strategy::CosDist, Strategy::Confidence] {
            let choice = Choice {
                strategy,
                examples: &runs,
                model: None,
                chosen: &[0],
                open: &open,
                seed: 1,
            };
            let mut first = pool.choose(choice, 3);
            first[..2].sort_unstable();
            assert_eq!(first[..2], [38, 39]);
        }
    }
}
