//! Active learning: choosing the runs that are most worth a person's label.

use std::fmt;
use std::str::FromStr;

use fastrand::Rng;
use oraclefuzz_trace::Label;
use serde::Serialize;

use crate::Error;
use crate::arithmetic::{add, dot};
use crate::evaluation::{Scores, Split};
use crate::example::Example;
use crate::features::{Family, Features, Key};
use crate::models::{Model, Recipe};

/// `cos-dist` looks at this many runs for each that it chooses.
const SAMPLED: usize = 16;
/// Features are hashed into this many, which keeps cosines and makes each cost the same little.
const SKETCH: usize = 512;
/// A learning curve's batch is one label, or this share of those so far if that is more.
const GROWTH: usize = 10;

type Sketch = [f32; SKETCH];

/// How the next runs are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Evenly.
    Random,
    /// Those furthest, by cosine, from all that have been chosen.
    CosDist,
    /// Those that the model is least sure of, and as `CosDist` until there is a model.
    Confidence,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: [Self; 3] = [Self::Random, Self::CosDist, Self::Confidence];

    /// As the paper names it.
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

/// Chooses among some runs. Their labels are never looked at.
#[derive(Debug)]
pub struct Pool {
    /// Each of length one.
    sketches: Vec<Sketch>,
}

impl Pool {
    /// Distances are measured on `features`, or for a sequence on how often each edge is in it.
    pub fn new(examples: &[&Example], features: Features) -> Self {
        Self { sketches: examples.iter().map(|example| sketch(example, features)).collect() }
    }

    /// The next `batch` of the runs that are `open`, best first. Runs are named by their position.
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

    /// Each is the furthest from `chosen` and from those before it.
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

/// Edge counts are taken as they are. Mixed features have no common unit, so of those it counts only which a run
/// has, and each family weighs the same. The input's are left out, by which every run is far from every other.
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

fn hashed(values: impl Iterator<Item = (Key, f32)>) -> Sketch {
    let mut sketch = [0.0; SKETCH];
    for (hash, value) in values.map(|(key, value)| (key.hash(), value)) {
        sketch[(hash >> 1) as usize % SKETCH] += if hash & 1 == 0 { value } else { -value };
    }
    unit(sketch)
}

fn unit(sketch: Sketch) -> Sketch {
    let length = dot(&sketch, &sketch).sqrt().max(1e-9);
    sketch.map(|it| it / length)
}

/// Where active learning stands.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    /// How to choose.
    pub strategy: Strategy,
    /// The runs that the pool was made of.
    pub examples: &'a [&'a Example],
    /// Trained on the labels so far, once there are both.
    pub model: Option<&'a Model>,
    /// The runs that have been shown.
    pub chosen: &'a [usize],
    /// Those that may be chosen.
    pub open: &'a [usize],
    /// For this one choice.
    pub seed: u64,
}

/// A point of a learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// The runs that have been labelled.
    pub labels: usize,
    /// On the test side. It is 0 until both labels have been seen.
    pub f1: f64,
}

/// Plays a person who labels the runs that `strategy` chooses from the training side, of which `pool` was
/// made. The curve ends at the first point that is `enough`, or when all are labelled.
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
