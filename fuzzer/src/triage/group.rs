//! Groups minimised inputs into causes: those whose failures the same edge or line explains best.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;
use oraclefuzz_trace::EdgeId;

use super::lab::{Hit, LineId, Run};
use super::neighbours::{Neighbours, ochiai};

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(default)
}

/// A line stands for all the edges that inlining and macros have made of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Sign {
    Edge(EdgeId),
    Line(LineId),
}

/// What goes with failure among the neighbours of one input.
#[derive(Clone, Debug)]
pub struct Profile {
    symptom: String,
    /// The signs in its trace that do so nearly as well as the best.
    subject: BTreeSet<Sign>,
    /// The signs outside its trace that do so all but perfectly.
    context: BTreeSet<Sign>,
}

impl Profile {
    pub fn of(run: &Run, symptom: &str, neighbours: &Neighbours) -> Self {
        let subject = scores(run, neighbours, |run| &run.subject);
        let best = subject.iter().map(|&(_, score)| score).fold(0.0, f64::max);
        let over = |scores: Vec<(Sign, f64)>, least: f64| {
            scores.into_iter().filter(|&(_, score)| score >= least).map(|(sign, _)| sign).collect()
        };
        Self {
            symptom: if knob("SYM", 1.0) > 0.0 { symptom.to_owned() } else { String::new() },
            subject: over(subject, knob("NEAR", 0.8) * best),
            context: over(scores(run, neighbours, |run| &run.context), knob("CTX", 0.95)),
        }
    }

    /// Whether some sign in the trace explains both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.subject.is_empty() || !self.subject.is_disjoint(&other.subject)
    }
}

/// The score of each sign in one part of `run`.
fn scores(run: &Run, neighbours: &Neighbours, part: fn(&Run) -> &Vec<Hit>) -> Vec<(Sign, f64)> {
    let signs = |hit: &Hit| [Sign::Edge(hit.edge), Sign::Line(hit.line)];
    // For each sign: the runs of each verdict that have it, and the last that was counted.
    let mut counts: AHashMap<Sign, ([usize; 2], usize)> =
        part(run).iter().flat_map(signs).map(|sign| (sign, ([0, 0], usize::MAX))).collect();
    let sides = [&neighbours.failing, &neighbours.passing].into_iter().enumerate();
    let runs = sides.flat_map(|(side, runs)| runs.iter().map(move |run| (side, run)));
    for (nth, (side, run)) in runs.enumerate() {
        for sign in part(run).iter().flat_map(signs) {
            if let Some((with, last)) = counts.get_mut(&sign) {
                with[side] += usize::from(std::mem::replace(last, nth) != nth);
            }
        }
    }
    let all = neighbours.failing.len();
    counts
        .into_iter()
        .map(|(sign, ([failing, passing], _))| (sign, ochiai(failing, passing, all)))
        .collect()
}

/// The indices of `profiles`, in groups.
pub fn group(profiles: &[&Profile]) -> Vec<Vec<usize>> {
    let mut by_symptom: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, profile) in profiles.iter().enumerate() {
        by_symptom.entry(&profile.symptom).or_default().push(index);
    }
    let by_subject = by_symptom
        .into_values()
        .flat_map(|members| cover(members, |at| profiles[at].subject.clone()));
    // A reference can tell apart what the subject does alike. What all have is the verdict itself.
    let by_context = |members: Vec<usize>| {
        let is_shared = |sign: &Sign| members.iter().all(|&at| profiles[at].context.contains(sign));
        let own =
            |at: usize| profiles[at].context.iter().copied().filter(|it| !is_shared(it)).collect();
        cover(members.clone(), own)
    };
    by_subject.flat_map(by_context).collect()
}

/// Takes the sign that most members have, makes those a group, and goes on with the rest. Members
/// with no sign are one group.
fn cover(members: Vec<usize>, signs: impl Fn(usize) -> BTreeSet<Sign>) -> Vec<Vec<usize>> {
    let mut left = Vec::from_iter(members.into_iter().map(|at| (at, signs(at))));
    let mut groups = Vec::new();
    while !left.is_empty() {
        let mut holders: BTreeMap<Sign, usize> = BTreeMap::new();
        left.iter()
            .flat_map(|(_, signs)| signs)
            .for_each(|&it| *holders.entry(it).or_default() += 1);
        let commonest = holders.into_iter().min_by_key(|&(_, holders)| Reverse(holders));
        let taken =
            left.extract_if(.., |(_, own)| commonest.is_none_or(|(it, _)| own.contains(&it)));
        groups.push(taken.map(|(at, _)| at).collect());
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(symptom: &str, subject: &[u32], context: &[u32]) -> Profile {
        let signs = |lines: &[u32]| lines.iter().copied().map(Sign::Line).collect();
        Profile { symptom: symptom.to_owned(), subject: signs(subject), context: signs(context) }
    }

    #[test]
    fn inputs_are_apart_by_their_symptom_their_subject_or_their_reference() {
        let profiles = [
            profile("", &[1, 2], &[9]),
            profile("", &[2, 3], &[9]),
            profile("", &[4], &[9]),
            profile("", &[4], &[9, 8]),
            profile("Ok Err", &[2], &[9]),
        ];
        assert_eq!(group(&profiles.each_ref()), [vec![0, 1], vec![3], vec![2], vec![4]]);
    }
}
