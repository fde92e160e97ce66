//! Counts a model's verdicts against the labels, and works out precision, recall and F1.

use oraclefuzz_trace::Label;
use serde::Serialize;

use crate::example::Example;
use crate::models::Model;

/// Counts of a model's verdicts against the true labels. Failing is the positive class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Scores {
    /// The failing runs that the model suspected.
    pub true_positives: u64,
    /// The passing runs that the model suspected.
    pub false_positives: u64,
    /// The failing runs that the model did not suspect.
    pub false_negatives: u64,
    /// The passing runs that the model did not suspect.
    pub true_negatives: u64,
}

pub fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Scores {
    /// Scores `model` on labelled `examples`.
    pub fn of(model: &Model, examples: &[&Example]) -> Self {
        let mut scores = Self::default();
        examples.iter().for_each(|it| scores.add(it.label, model.probability(it)));
        scores
    }

    /// Counts one verdict, unless the label is `unknown`.
    pub fn add(&mut self, label: Label, probability: f64) {
        match (label, Model::suspects(probability)) {
            (Label::Fail, true) => self.true_positives += 1,
            (Label::Fail, false) => self.false_negatives += 1,
            (Label::Pass, true) => self.false_positives += 1,
            (Label::Pass, false) => self.true_negatives += 1,
            (Label::Unknown, _) => {}
        }
    }

    /// Returns the number of failing runs.
    pub fn failing(&self) -> u64 {
        self.true_positives + self.false_negatives
    }

    /// Returns the share of suspected runs that fail, or 0 if no run is suspected.
    pub fn precision(&self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    /// Returns the share of failing runs that are suspected.
    pub fn recall(&self) -> f64 {
        ratio(self.true_positives, self.failing())
    }

    /// Returns the share of verdicts that are right.
    pub fn accuracy(&self) -> f64 {
        let right = self.true_positives + self.true_negatives;
        ratio(right, right + self.false_positives + self.false_negatives)
    }

    /// Returns the share of the runs that fail.
    pub fn failing_rate(&self) -> f64 {
        ratio(self.failing(), self.failing() + self.false_positives + self.true_negatives)
    }

    /// Returns the precision that these verdicts would have if runs failed at this `rate`.
    pub fn precision_at(&self, rate: f64) -> f64 {
        let wrongly_suspected =
            ratio(self.false_positives, self.false_positives + self.true_negatives);
        let right = rate * self.recall();
        right / (right + (1.0 - rate) * wrongly_suspected).max(f64::MIN_POSITIVE)
    }

    /// Returns the harmonic mean of precision and recall.
    pub fn f1(&self) -> f64 {
        ratio(2 * self.true_positives, self.true_positives + self.failing() + self.false_positives)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_falls_with_the_failing_rate() {
        let scores = Scores {
            true_positives: 90,
            false_negatives: 10,
            false_positives: 10,
            true_negatives: 90,
        };
        assert!((scores.precision_at(scores.failing_rate()) - 0.9).abs() < 1e-9);
        assert!((scores.precision_at(0.1) - 0.5).abs() < 1e-9);
        assert_eq!(Scores::default().precision_at(0.1), 0.0);
    }
}
