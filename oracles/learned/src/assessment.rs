//! Counts how a model did against the labels, for all runs and for each way of failing.

use std::collections::BTreeMap;

use oraclefuzz_trace::Label;

use crate::example::Reason;
use crate::scores::Scores;

/// How a model's verdicts compare with the labels. A run that got no verdict counts as not suspected, so a model gains
/// nothing by keeping silent.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// The scores on every labelled run.
    pub all: Scores,
    /// The scores on the failing runs of each reason. One figure for all would hide a rare reason that the model always misses.
    pub by_reason: BTreeMap<Reason, Scores>,
    /// The number of runs that got no verdict.
    pub unknown: u64,
}

impl Assessment {
    /// Counts a run that fails for `reasons`, or has another `label`. `score` is `None` if the model gave no verdict.
    pub fn add(&mut self, label: Label, reasons: &[Reason], score: Option<f64>) {
        self.unknown += u64::from(score.is_none());
        self.all.add(label, score.unwrap_or_default());
        for reason in reasons.iter().filter(|_| label == Label::Fail) {
            self.by_reason.entry(reason.clone()).or_default().add(label, score.unwrap_or_default());
        }
    }
}
