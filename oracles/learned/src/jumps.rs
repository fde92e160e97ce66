//! Measures how far a run's outputs lie from those of the runs with the nearest inputs.

use serde::{Deserialize, Serialize};

use crate::arithmetic::dot;
use crate::example::Example;
use crate::features::{Family, Features, Key};

/// The most runs that another is compared with.
const REFERENCES: usize = 1024;
/// A run's jump is the least over this many nearest inputs, so that one odd neighbour does not count.
const NEIGHBOURS: usize = 3;
/// The number of dimensions that the features of an input, or of the outputs, are hashed into.
const WIDTH: usize = 32;

/// Where a run lies among inputs, and among outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Position {
    meaning: u64,
    input: [f32; WIDTH],
    outputs: [f32; WIDTH],
}

impl Position {
    fn of(example: &Example) -> Self {
        let [input, outputs] = [Family::Inputs, Family::Outputs].map(|family| {
            let mut sketch = [0.0; WIDTH];
            for (key, value) in example.vector.select(Features::of(&[family])) {
                let (hash, damped) = (key.hash(), value.abs().sqrt().sqrt().copysign(value));
                sketch[(hash >> 1) as usize % WIDTH] +=
                    if hash & 1 == 0 { damped } else { -damped };
            }
            sketch
        });
        Self { meaning: example.meaning as u64, input, outputs }
    }
}

fn distance(a: &[f32; WIDTH], b: &[f32; WIDTH]) -> f32 {
    let gaps: [f32; WIDTH] = std::array::from_fn(|at| a[at] - b[at]);
    dot(&gaps, &gaps).sqrt()
}

/// The runs that other runs are compared with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Jumps(Vec<Position>);

impl Jumps {
    /// The key under which a run's jump counts as a feature. No output has its anchor.
    pub const KEY: Key = Key::new(Family::Outputs, Key::NOWHERE, 0);

    pub fn among(examples: &[&Example]) -> Self {
        let spread = examples.iter().step_by(examples.len().div_ceil(REFERENCES).max(1));
        Self(spread.map(|it| Position::of(it)).collect())
    }

    /// Returns the distance from the run's outputs to those of its nearest inputs, for each unit of
    /// distance to those inputs.
    pub fn of(&self, example: &Example) -> f32 {
        let own = Position::of(example);
        let others = self.0.iter().filter(|it| it.meaning != own.meaning);
        let mut near = Vec::from_iter(others.map(|it| (distance(&own.input, &it.input), it)));
        if near.len() > NEIGHBOURS {
            near.select_nth_unstable_by(NEIGHBOURS, |a, b| a.0.total_cmp(&b.0));
            near.truncate(NEIGHBOURS);
        }
        let jump =
            |(apart, it): (f32, &Position)| distance(&own.outputs, &it.outputs) / (apart + 1.0);
        near.into_iter().map(jump).reduce(f32::min).unwrap_or_default()
    }
}
