//! Translates the ids of edges and comparison sites from one build to another, by their places in
//! the source.

use std::collections::BTreeMap;

use ahash::AHashMap;
use oraclefuzz_trace::{Location, Observation};

/// Maps each id of one build to the id that the other build has at the same place in the source.
///
/// If several ids share the place, the one whose counts are nearest is taken. `runs` holds the runs
/// of the same inputs in each build, and `ids` lists the ids that occur in a run.
pub fn matched<Id: Copy + Ord + std::hash::Hash>(
    [from, to]: [&BTreeMap<Id, Location>; 2],
    runs: [&[Observation]; 2],
    ids: impl Fn(&Observation) -> Vec<Id>,
) -> BTreeMap<Id, Id> {
    let counts = runs.map(|runs| {
        let mut counts = AHashMap::<Id, Vec<u64>>::new();
        for (nth, run) in runs.iter().enumerate() {
            ids(run)
                .into_iter()
                .for_each(|id| counts.entry(id).or_insert_with(|| vec![0; runs.len()])[nth] += 1);
        }
        counts
    });
    let count = |side: usize, id: &Id, nth: usize| counts[side].get(id).map_or(0, |all| all[nth]);
    let [theirs, ours] = [from, to].map(|places| {
        let mut by_place = AHashMap::<&Location, Vec<Id>>::new();
        places.iter().for_each(|(id, place)| by_place.entry(place).or_default().push(*id));
        by_place
    });
    let mut pairs = BTreeMap::new();
    for (place, ids) in &theirs {
        let (known, mut taken) = (ours.get(place).map_or(&[][..], Vec::as_slice), Vec::new());
        for id in ids {
            let distance = |other: &Id| {
                (0..runs[0].len())
                    .map(|nth| count(0, id, nth).abs_diff(count(1, other, nth)))
                    .sum::<u64>()
            };
            let nearest = known.iter().min_by_key(|other| (distance(other), taken.contains(other)));
            taken.extend(nearest);
            pairs.extend(nearest.map(|other| (*id, *other)));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use oraclefuzz_learned::Translation;
    use oraclefuzz_trace::EdgeId;

    use super::*;

    #[test]
    fn edges_of_one_line_are_told_apart_by_their_counts() {
        let places = |all: &[(u32, u32)]| {
            BTreeMap::from_iter(
                all.iter()
                    .map(|&(id, line)| (EdgeId(id), Location { line, ..Location::default() })),
            )
        };
        let run = |edges: &[u32]| {
            let mut run = Observation::default();
            (run.trace.edges, run.trace.calls) =
                (edges.iter().copied().map(EdgeId).collect(), vec![0, 2]);
            run
        };
        let (mut theirs, ours) = ([run(&[4, 1, 2, 2, 3])], [run(&[12, 11, 11, 13])]);
        let (from, to) =
            (places(&[(1, 7), (2, 7), (3, 8), (4, 99)]), places(&[(11, 7), (12, 7), (13, 8)]));
        let edges = matched([&from, &to], [&theirs, &ours], |run| run.trace.edges.clone());
        Translation { edges, ..Translation::default() }.apply(&mut theirs[0]);
        assert_eq!(
            (&theirs[0].trace.edges, &theirs[0].trace.calls),
            (&ours[0].trace.edges, &vec![0, 1])
        );
    }
}
