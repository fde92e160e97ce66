//! Logistic regression with an L2 penalty and C = 1, by Newton's method with conjugate gradients.

use serde::{Deserialize, Serialize};

use super::Weights;
use super::matrix::{Columns, Point, add_to, contrast, dot, points, sigmoid};
use crate::example::Example;
use crate::features::Features;

const NEWTON_STEPS: usize = 100;
const INNER_STEPS: usize = 100;
/// It stops when a step would lower the loss by less than this share.
const TOLERANCE: f64 = 1e-7;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logistic {
    columns: Columns,
    /// One for each column, and then the intercept.
    coefficients: Vec<f64>,
}

impl Logistic {
    pub fn fit(examples: &[&Example], features: Features) -> (Self, Weights) {
        let columns = Columns::of(examples, features);
        let (mut points, len) = (points(examples, &columns), columns.keys.len());
        let contrast = contrast(&points, len);
        points.iter_mut().for_each(|point| point.row.push((len as u32, 1.0)));
        let mut at = vec![0.0; len + 1];
        for _ in 0..NEWTON_STEPS {
            let (step, gain) = newton_step(&points, &at);
            let before = loss(&points, &at);
            let moved =
                |by: f64| Vec::from_iter(at.iter().zip(&step).map(|(at, step)| at + by * step));
            let mut tries = (0..40).map(|halvings| moved(0.5_f64.powi(halvings)));
            match tries.find(|next| loss(&points, next) < before) {
                Some(next) if gain > TOLERANCE * before => at = next,
                _ => break,
            }
        }
        // What each column adds to the distance between the labels' mean scores.
        let shares = at.iter().zip(contrast).map(|(coefficient, gap)| coefficient * gap);
        let weights = columns.keys.iter().copied().zip(shares).collect();
        (Self { columns, coefficients: at }, weights)
    }

    pub fn probability(&self, example: &Example) -> f64 {
        let values = self.columns.dense(example).into_iter().map(f64::from).chain([1.0]);
        sigmoid(values.zip(&self.coefficients).map(|(value, weight)| value * weight).sum())
    }
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The penalty's gradient. The intercept is free.
fn penalised(at: &[f64]) -> Vec<f64> {
    at[..at.len() - 1].iter().copied().chain([0.0]).collect()
}

fn loss(points: &[Point], at: &[f64]) -> f64 {
    let softplus = |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p();
    let data = points.iter().map(|it| it.weight * softplus(-it.sign * dot(&it.row, at)));
    data.sum::<f64>() + inner(&penalised(at), at) / 2.0
}

/// The step, and about twice what it gains.
fn newton_step(points: &[Point], at: &[f64]) -> (Vec<f64>, f64) {
    let (mut gradient, mut diagonal) = (penalised(at), vec![1.0; at.len()]);
    let mut curved = Vec::new();
    for Point { row, sign, weight, .. } in points {
        let miss = sigmoid(-sign * dot(row, at));
        add_to(&mut gradient, row, -sign * weight * miss);
        let curvature = weight * miss * (1.0 - miss);
        // Most rows are soon so far on their side that they bend nothing.
        if curvature > 1e-10 {
            row.iter().for_each(|&(at, value)| {
                diagonal[at as usize] += curvature * f64::from(value).powi(2)
            });
            curved.push((row, curvature));
        }
    }
    let precondition = |v: &[f64]| Vec::from_iter(v.iter().zip(&diagonal).map(|(v, d)| v / d));
    let mut residual = Vec::from_iter(gradient.iter().map(|it| -it));
    let (mut step, mut direction) = (vec![0.0; at.len()], precondition(&residual));
    let mut left = inner(&residual, &direction);
    let enough = left * 1e-4;
    for _ in 0..INNER_STEPS {
        let mut bent = penalised(&direction);
        curved.iter().for_each(|(row, by)| add_to(&mut bent, row, by * dot(row, &direction)));
        let length = left / inner(&direction, &bent);
        if left <= enough || !length.is_finite() {
            break;
        }
        step.iter_mut().zip(&direction).for_each(|(step, by)| *step += length * by);
        residual.iter_mut().zip(&bent).for_each(|(residual, by)| *residual -= length * by);
        let next = precondition(&residual);
        let before = std::mem::replace(&mut left, inner(&residual, &next));
        direction.iter_mut().zip(next).for_each(|(it, next)| *it = next + left / before * *it);
    }
    let gain = -inner(&gradient, &step);
    (step, gain)
}
