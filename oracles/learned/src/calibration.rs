//! Turns a model's score into the chance that a run fails, at a given failing rate.

use serde::{Deserialize, Serialize};

/// The steps of Newton's method.
const STEPS: usize = 50;
/// A score counts as at least this far from 0 and from 1.
const MARGIN: f64 = 1e-6;

fn log_odds(share: f64) -> f64 {
    (share / (1.0 - share)).ln()
}

fn share(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// A straight line from the log odds of a score to the evidence that the score gives, as in Platt's scaling.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Calibration {
    slope: f64,
    offset: f64,
    /// The share of runs that are taken to fail.
    pub rate: f64,
}

impl Calibration {
    /// Fits the line to the scores of runs that the model was not trained on, each with whether the run fails. There must be
    /// runs of both labels.
    pub fn fit(scores: &[(f64, bool)], rate: f64) -> Self {
        let failing = scores.iter().filter(|it| it.1).count() as f64;
        let passing = scores.len() as f64 - failing;
        // The targets lie a little inside 0 and 1, because so many runs cannot show that a model is never wrong.
        let targets = [1.0 / (passing + 2.0), (failing + 1.0) / (failing + 2.0)];
        let points = Vec::from_iter(
            scores
                .iter()
                .map(|&(score, fails)| (Self::position(score), targets[usize::from(fails)])),
        );
        let loss = |[slope, offset]: [f64; 2]| -> f64 {
            let of = |&(x, target): &(f64, f64)| {
                let z = slope * x + offset;
                z.max(0.0) + (-z.abs()).exp().ln_1p() - target * z
            };
            points.iter().map(of).sum()
        };
        let prior = (failing / passing).ln();
        let mut line = [0.0, prior];
        for _ in 0..STEPS {
            let (mut gradient, mut hessian) = ([0.0; 2], [1e-9, 0.0, 1e-9]);
            for &(x, target) in &points {
                let chance = share(line[0] * x + line[1]);
                let (error, curvature) = (chance - target, chance * (1.0 - chance));
                gradient = [gradient[0] + error * x, gradient[1] + error];
                hessian = [
                    hessian[0] + curvature * x * x,
                    hessian[1] + curvature * x,
                    hessian[2] + curvature,
                ];
            }
            let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
            let step = [
                hessian[2] * gradient[0] - hessian[1] * gradient[1],
                hessian[0] * gradient[1] - hessian[1] * gradient[0],
            ];
            let moved = |halvings: i32| {
                [0, 1].map(|at| line[at] - step[at] / determinant / 2_f64.powi(halvings))
            };
            let before = loss(line);
            let Some(better) = (0..20).map(moved).find(|it| loss(*it) < before - 1e-9) else {
                break;
            };
            line = better;
        }
        // A model that does worse than chance has learned nothing. A slight slope then keeps its runs in order.
        let [slope, offset] = if line[0] > 1e-6 { line } else { [1e-6, prior] };
        Self { slope, offset: offset - prior, rate }
    }

    fn position(score: f64) -> f64 {
        log_odds(MARGIN + (1.0 - 2.0 * MARGIN) * score)
    }

    pub fn chance(&self, score: f64) -> f64 {
        share(self.slope * Self::position(score) + self.offset + log_odds(self.rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chance_is_the_share_of_like_runs_that_fail_at_the_given_rate() {
        // Every failing run scores 0.99, and so does a tenth of the passing ones.
        let scores =
            Vec::from_iter((0..2000).map(|n| (if n < 1100 { 0.99 } else { 0.01 }, n < 1000)));
        let calibration = Calibration::fit(&scores, 0.02);
        assert!((calibration.chance(0.99) - 0.02 / (0.02 + 0.098)).abs() < 0.005);
        assert!(calibration.chance(0.01) < 0.001);
        let blind = Vec::from_iter((0..2000).map(|n| ([0.99, 0.01][n % 2], n < 1000)));
        assert!((Calibration::fit(&blind, 0.02).chance(0.99) - 0.02).abs() < 0.001);
    }
}
