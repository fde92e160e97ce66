//! Gives each fact its prior probability. Every sort of fact has a fixed share in all, so a sort with few facts, such as the
//! relations between outputs, is not drowned by one with thousands.
//!
//! The numbers here were chosen on the tuning cases of the benchmark, and a change of a factor of 2 in any one matters little.

use std::collections::BTreeSet;

use ahash::AHashMap;

use super::{Entry, Fact};
use crate::features::{Family, Key, change_keys, outcome_keys, relation_keys};
use crate::jumps::Jumps;

/// A fact, before those that divide the pool alike are joined.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub fact: Fact,
    /// The position of the fact's entry.
    pub entry: usize,
    /// Whether most runs that reach the feature's anchor have the feature. A length is usual, and a certain word is not.
    pub is_usual: bool,
    /// How natural the fact's limit is, from 0 to 1.
    pub natural: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Sort {
    /// How an output compares with the input, or with another output.
    Relation,
    Jump,
    /// Whether a comparison found its sides less, equal or greater.
    Outcome,
    /// How long the calls are, or how they differ.
    Change,
    /// Any other fact of a family, and whether its feature is usual.
    Other(u8, bool),
}

/// Returns the sort of a fact, and the share that all facts of that sort have.
fn sort_of(candidate: &Candidate, special: &AHashMap<Key, Sort>) -> (Sort, f32) {
    let (key, is_usual) = (candidate.fact.key, candidate.is_usual);
    let of_calls = key.family() == Family::Ngrams && key.anchor() == Key::NOWHERE;
    let sort = special.get(&key).copied().or(of_calls.then_some(Sort::Change));
    let sort = sort.unwrap_or(Sort::Other(key.family() as u8, is_usual));
    let share = match (sort, key.family(), is_usual) {
        (Sort::Relation, ..) => 1.0,
        (Sort::Jump, ..) => 0.05,
        (Sort::Outcome, ..) => 0.4,
        (Sort::Change, ..) => 0.2,
        (_, Family::Ngrams, false) => 0.6,
        (_, Family::Ngrams, true) | (_, Family::Inputs, true) => 0.3,
        (_, Family::Operands, _) => 0.5,
        (_, Family::Inputs | Family::Outputs, false) => 0.15,
        (_, Family::Outputs, true) => 0.7,
        _ => 1.0,
    };
    (sort, share)
}

/// Returns the keys that have a sort of their own.
fn special_keys(candidates: &[Candidate]) -> AHashMap<Key, Sort> {
    let roots = BTreeSet::from_iter(candidates.iter().map(|it| it.fact.key.root()));
    let outputs = Vec::from_iter(
        roots.iter().filter(|it| it.family() == Family::Outputs).map(|it| it.anchor()),
    );
    let mut special =
        AHashMap::from_iter(relation_keys(&outputs).into_iter().map(|it| (it, Sort::Relation)));
    for root in roots {
        match root.family() {
            Family::Operands => special.extend(outcome_keys(root).map(|it| (it, Sort::Outcome))),
            Family::Ngrams => special.extend(change_keys(root).map(|it| (it, Sort::Change))),
            _ => {}
        }
    }
    special.insert(Jumps::KEY, Sort::Jump);
    special
}

/// Gives each entry the sum of its facts' priors, and the likeliest of those facts.
pub fn assign(entries: &mut [Entry], candidates: &[Candidate]) {
    let special = special_keys(candidates);
    let sorts = Vec::from_iter(candidates.iter().map(|it| sort_of(it, &special)));
    let mut weights = Vec::from_iter(candidates.iter().map(|it| (it.natural + 0.03).powf(1.2)));
    // A comparison that sees thousands of values is not thousands of times as suspect as another.
    let anchors = Vec::from_iter(
        candidates.iter().zip(&sorts).map(|(it, sort)| (sort.0, it.fact.key.anchor())),
    );
    share_out(&mut weights, &anchors, 2.0, 0.7);
    share_out(&mut weights, &Vec::from_iter(sorts.iter().map(|it| (it.0, 0))), 0.3, 1.0);
    let (mut likeliest, mut total) = (vec![0.0; entries.len()], 0.0);
    for ((candidate, weight), (sort, share)) in candidates.iter().zip(weights).zip(sorts) {
        let (entry, prior) = (&mut entries[candidate.entry], weight * share);
        (entry.prior, total) = (entry.prior + prior, total + prior);
        if prior > likeliest[candidate.entry] {
            (likeliest[candidate.entry], entry.fact) = (prior, candidate.fact);
            entry.is_relation = sort == Sort::Relation;
        }
    }
    entries.iter_mut().for_each(|entry| entry.prior /= total);
}

/// Divides each weight by a `power` of its group's sum. The sum starts at `least`, so a lone fact does not get a whole share.
fn share_out(weights: &mut [f32], groups: &[(Sort, u32)], least: f32, power: f32) {
    let mut sums = AHashMap::new();
    weights
        .iter()
        .zip(groups)
        .for_each(|(weight, group)| *sums.entry(group).or_insert(least) += weight);
    weights.iter_mut().zip(groups).for_each(|(weight, group)| *weight /= sums[group].powf(power));
}
