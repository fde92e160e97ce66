//! Ranks the runs of a pool with no label. A run is as odd as the rare facts that are true of it are likely to matter.

use crate::bits::Bits;
use crate::facts::Facts;

/// The share of runs that a bug is most likely to affect, and the width of that belief. A fact about a tenth or a thousandth of
/// the runs still keeps a good part of its weight.
const USUAL_SHARE: (f32, f32) = (0.015, 1.5);
/// A fact about more of the runs than this makes none of them odd.
const COMMON: f32 = 0.3;
/// A fact keeps this share of its weight once a run that it is true of has been shown.
const KEPT: f32 = 0.1;

/// How odd each run of a pool is, given the runs that have been shown.
#[derive(Clone, Debug)]
pub struct Oddness {
    /// The weight of each entry of the facts.
    pub weights: Vec<f32>,
    /// For each run, the sum of the weights of its facts.
    pub scores: Vec<f32>,
}

impl Oddness {
    pub fn new(facts: &Facts) -> Self {
        let weight =
            |entry: &crate::facts::Entry| match entry.size as f32 > COMMON * facts.runs as f32 {
                true => 0.0,
                false => entry.prior * facts.belief_in(entry.size, USUAL_SHARE.0, USUAL_SHARE.1),
            };
        let (weights, mut scores) =
            (Vec::from_iter(facts.entries.iter().map(weight)), vec![0.0; facts.runs]);
        for (entry, weight) in facts.entries.iter().zip(&weights).filter(|it| *it.1 > 0.0) {
            entry.runs.members().for_each(|run| scores[run] += weight);
        }
        Self { weights, scores }
    }

    /// Takes most of the weight from the entries that are true of a run which has been shown. The next odd run is then odd in
    /// another way.
    pub fn discount(&mut self, facts: &Facts, entries: &Bits) {
        for at in entries.members() {
            let lost = self.weights[at] * (1.0 - KEPT);
            if lost > 0.0 {
                self.weights[at] -= lost;
                facts.entries[at].runs.members().for_each(|run| self.scores[run] -= lost);
            }
        }
    }

    /// Works like [`Self::discount`], for a run of the pool.
    pub fn discount_run(&mut self, facts: &Facts, run: usize) {
        self.discount(facts, &Bits::of(facts.entries.iter().map(|it| it.runs.has(run))));
    }
}
