//! Pairs the edges, or the comparisons, of two builds.
//!
//! Each side lists only what its runs took, so an edge cannot be known by its rank on a line. But an edit leaves most code in its
//! order, and the ids of code that compiles alike all move by one *shift*. The text and the function of a line therefore say which
//! spots may be paired, and the longest *chain* of such pairs that keeps the order, and seldom changes its shift, says which are.

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};

use super::Spot;

/// Each pair adds 100 to a chain's worth. These are the costs if its shift differs from that of the pair before, if its line has
/// moved by another distance, and if both are so. A lone pair that leaves the shift and comes back costs more than it adds.
const COSTS: [i64; 3] = [55, 45, 90];
const WORTH_OF_PAIR: i64 = 100;
/// Code that has changed places needs a chain of its own, and this many chains are sought.
const CHAINS: usize = 8;
/// A spot lies in unchanged code if there is a paired spot this near on each side, and both have one shift.
const NEAR: usize = 3;
/// A spot is tried with at most this many of the spots that look like it.
const TRIED: usize = 32;

struct Matching<'a> {
    from: &'a [Spot],
    to: &'a [Spot],
    /// For each spot of `from`, the position of its counterpart in `to`.
    partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

/// What two spots must have in common to be paired. A spot for which it gives `None` is not paired.
type Likeness<'a> = &'a dyn Fn(&Spot) -> Option<[u32; 2]>;

/// Returns pairs of an id in `from` and an id in `to`. No id occurs twice.
pub fn pairs<'a>(from: &'a [Spot], to: &'a [Spot]) -> impl Iterator<Item = (u32, u32)> + 'a {
    let mut matching =
        Matching { from, to, partners: vec![None; from.len()], is_taken: vec![false; to.len()] };
    let has_texts = [from, to].iter().all(|side| side.iter().any(|it| it.text.is_some()));
    let unchanged =
        |it: &Spot| Some([it.function, it.text.filter(|_| has_texts).unwrap_or_default()]);
    // The same line may now be in another module, or in a function with another name.
    let (moved, renamed) =
        (|it: &Spot| Some([it.name, it.text?]), |it: &Spot| Some([it.file, it.text?]));
    let likenesses: [Likeness<'_>; 3] = [&unchanged, &moved, &renamed];
    likenesses.into_iter().for_each(|likeness| matching.pair_chains(likeness));
    matching.follow_shifts();
    likenesses.into_iter().for_each(|likeness| matching.pair_nearest(likeness));
    // A function may have been moved and renamed at once. Its lines are then known by texts that no other line has.
    let [own, theirs] = [[from, to], [to, from]].map(|[side, other]| lone_texts(side, other));
    matching.pair_nearest(&|it| {
        Some([it.text.filter(|it| own.contains(it) && theirs.contains(it))?, 0])
    });
    // A line has changed if its text is on one side only.
    let [own, theirs] = [from, to].map(|side| AHashSet::from_iter(side.iter().map(unchanged)));
    let is_changed = |it: &Spot| own.contains(&unchanged(it)) != theirs.contains(&unchanged(it));
    let kept = matching.kept_functions();
    matching.pair_nearest(&|it| {
        (is_changed(it) && kept.contains(&it.function)).then_some([it.function, 0])
    });
    from.iter()
        .zip(matching.partners)
        .filter_map(|(spot, partner)| Some((spot.id, to[partner?].id)))
}

/// Returns the texts that stand on just one line of `side`, in a function that the `other` side lacks.
fn lone_texts(side: &[Spot], other: &[Spot]) -> AHashSet<u32> {
    let (known, mut lines) =
        (AHashSet::from_iter(other.iter().map(|it| it.function)), BTreeMap::new());
    for spot in side {
        let line = (!known.contains(&spot.function)).then_some((spot.file, spot.line));
        let first = lines.entry(spot.text).or_insert(line);
        *first = first.filter(|it| Some(*it) == line);
    }
    lines.into_iter().filter_map(|(text, line)| line.and(text)).collect()
}

/// Maps the position in `to` at which a chain ends to the chain's worth and its last pair. A later end is always worth more.
type ChainEnds = BTreeMap<usize, (i64, usize)>;

fn add_end(ends: &mut ChainEnds, theirs: usize, end: (i64, usize)) {
    if ends.range(..=theirs).next_back().is_none_or(|(_, known)| known.0 < end.0) {
        while let Some((&beaten, _)) =
            ends.range(theirs..).next().filter(|(_, known)| known.0 <= end.0)
        {
            ends.remove(&beaten);
        }
        ends.insert(theirs, end);
    }
}

impl Matching<'_> {
    /// Returns the functions that have not been rewritten: they have a paired spot, or as many spots as before.
    fn kept_functions(&self) -> AHashSet<u32> {
        let mut growth = BTreeMap::<u32, i32>::new();
        self.from.iter().for_each(|it| *growth.entry(it.function).or_default() += 1);
        self.to.iter().for_each(|it| *growth.entry(it.function).or_default() -= 1);
        let paired = self
            .from
            .iter()
            .zip(&self.partners)
            .filter(|it| it.1.is_some())
            .map(|it| it.0.function);
        growth.into_iter().filter(|it| it.1 == 0).map(|it| it.0).chain(paired).collect()
    }

    fn shift(&self, own: usize, theirs: usize) -> i64 {
        i64::from(self.to[theirs].id) - i64::from(self.from[own].id)
    }

    /// Returns the position in `to` that lies `shift` ids from the spot `own`.
    fn shifted(&self, own: usize, shift: i64) -> Option<usize> {
        self.to
            .binary_search_by_key(&(i64::from(self.from[own].id) + shift), |it| it.id.into())
            .ok()
    }

    fn join(&mut self, own: usize, theirs: usize) {
        if self.partners[own].is_none() && !self.is_taken[theirs] {
            (self.partners[own], self.is_taken[theirs]) = (Some(theirs), true);
        }
    }

    /// Returns the pairs of spots that are still free and look alike. Each comes with how far apart the two are in their ranks.
    fn candidates(&self, likeness: Likeness<'_>) -> Vec<(usize, usize, usize)> {
        let mut groups = BTreeMap::<[u32; 2], [Vec<usize>; 2]>::new();
        let own = (0..self.from.len())
            .filter(|&at| self.partners[at].is_none())
            .map(|at| (0, at, &self.from[at]));
        let theirs =
            (0..self.to.len()).filter(|&at| !self.is_taken[at]).map(|at| (1, at, &self.to[at]));
        for (side, at, spot) in own.chain(theirs) {
            likeness(spot)
                .into_iter()
                .for_each(|key| groups.entry(key).or_default()[side].push(at));
        }
        let mut candidates = Vec::new();
        for [own, theirs] in groups.values() {
            for (rank, &spot) in own.iter().enumerate() {
                let middle = rank * theirs.len() / own.len();
                let near =
                    theirs.iter().enumerate().skip(middle.saturating_sub(TRIED / 2)).take(TRIED);
                candidates.extend(near.map(|(nth, &other)| (spot, other, nth.abs_diff(middle))));
            }
        }
        candidates
    }

    /// Pairs the spots of one best chain after another.
    fn pair_chains(&mut self, likeness: Likeness<'_>) {
        for _ in 0..CHAINS {
            let mut free = self.candidates(likeness);
            free.retain(|&(own, theirs, _)| {
                self.enclosing_shift(own).is_none_or(|it| it == self.shift(own, theirs))
            });
            free.sort_unstable_by_key(|&(own, theirs, _)| (own, usize::MAX - theirs));
            let chain = self.best_chain(&free);
            if chain.len() <= NEAR {
                break;
            }
            chain.into_iter().for_each(|at| self.join(free[at].0, free[at].1));
        }
    }

    /// Returns the positions of the `candidates` that make the chain of the greatest worth. They must be sorted by their own
    /// spot, and then by falling position of the other, so that no spot comes twice in a chain.
    fn best_chain(&self, candidates: &[(usize, usize, usize)]) -> Vec<usize> {
        let (mut ends, mut before) = (AHashMap::<[Option<i64>; 2], ChainEnds>::new(), Vec::new());
        for (at, &(own, theirs, _)) in candidates.iter().enumerate() {
            let (shift, moved) = (
                Some(self.shift(own, theirs)),
                Some(i64::from(self.to[theirs].line) - i64::from(self.from[own].line)),
            );
            let kinds = [[shift, moved], [None, moved], [shift, None], [None, None]];
            let extended = kinds.iter().zip([0].iter().chain(&COSTS)).filter_map(|(kind, cost)| {
                let (_, &(worth, last)) = ends.get(kind)?.range(..theirs).next_back()?;
                Some((worth - cost, Some(last)))
            });
            let (worth, last) = extended.max().unwrap_or_default();
            before.push(last);
            kinds.into_iter().for_each(|kind| {
                add_end(ends.entry(kind).or_default(), theirs, (worth + WORTH_OF_PAIR, at))
            });
        }
        let best = ends.get(&[None, None]).and_then(|it| Some(it.last_key_value()?.1.1));
        std::iter::successors(best, |&at| before[at]).collect()
    }

    /// Returns the shift of the paired spots close before and after `own`, if they have the same one.
    fn enclosing_shift(&self, own: usize) -> Option<i64> {
        let shift = |near: usize| Some(self.shift(near, self.partners[near]?));
        let before = (0..own).rev().take(NEAR).find_map(shift);
        before.filter(|_| before == (own + 1..self.from.len()).take(NEAR).find_map(shift))
    }

    /// Pairs each spot that lies at the shift of its paired neighbour, if the function or the text is the same there.
    fn follow_shifts(&mut self) {
        let (forwards, backwards) =
            (Vec::from_iter(0..self.from.len()), Vec::from_iter((0..self.from.len()).rev()));
        for order in [forwards, backwards] {
            let mut shift = None;
            for own in order {
                let is_like = |&theirs: &usize| {
                    let (a, b) = (self.from[own], self.to[theirs]);
                    a.function == b.function || a.text.is_some() && a.text == b.text
                };
                if let Some(theirs) = shift.and_then(|it| self.shifted(own, it)).filter(is_like) {
                    self.join(own, theirs);
                }
                shift = self.partners[own].map(|theirs| self.shift(own, theirs)).or(shift);
            }
        }
    }

    /// Pairs the spots of code that compiles differently now, each with the like spot nearest to where its neighbours went.
    fn pair_nearest(&mut self, likeness: Likeness<'_>) {
        let paired = Vec::from_iter(
            (0..self.from.len())
                .filter_map(|own| Some((own, self.shift(own, self.partners[own]?)))),
        );
        let ranked = self.candidates(likeness).into_iter().filter_map(|(own, theirs, apart)| {
            let next = paired.partition_point(|it| it.0 < own);
            let around = [next.checked_sub(1), Some(next)].map(|at| Some(paired.get(at?)?.1));
            let distance =
                around.iter().flatten().map(|it| it.abs_diff(self.shift(own, theirs))).min();
            // Between two neighbours with one shift the code is as it was, and the other side's runs did not come here.
            let is_unchanged = around[0].is_some() && around[0] == around[1];
            (!is_unchanged).then_some((distance, apart, own, theirs))
        });
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable();
        ranked.into_iter().for_each(|(.., own, theirs)| self.join(own, theirs));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a function's edges with the given ids, of which each line has three. The lines are unevenly spaced, as real ones are.
    fn function(function: u32, first: u32, ids: impl Iterator<Item = u32>) -> Vec<Spot> {
        let spot = |nth: u32| Spot {
            id: first + nth,
            function,
            name: function,
            file: 0,
            line: first + (nth / 3).pow(2),
            text: Some(nth / 3),
        };
        ids.map(spot).collect()
    }

    #[test]
    fn edges_keep_their_partners_though_each_side_took_others_of_them() {
        let old = function(1, 100, (0..60).filter(|it| it % 4 != 0));
        for (name, has_texts) in [(1, true), (1, false), (2, true)] {
            let mut new = function(name, 207, (0..60).filter(|it| it % 5 != 0));
            new.iter_mut().for_each(|it| it.text = it.text.filter(|_| has_texts));
            let both =
                (0..60).filter(|it| it % 4 != 0 && it % 5 != 0).map(|nth| (207 + nth, 100 + nth));
            assert_eq!(Vec::from_iter(pairs(&new, &old)), Vec::from_iter(both));
        }
    }

    #[test]
    fn a_changed_line_is_paired_and_an_added_one_is_not() {
        let (old, mut new) = (function(1, 0, 0..30), function(1, 0, 0..30));
        new[12..15].iter_mut().for_each(|it| it.text = Some(77));
        new[21..].iter_mut().for_each(|it| (it.id, it.line) = (it.id + 1, it.line + 1));
        new.insert(21, Spot { id: 21, text: Some(78), ..new[20] });
        let expected = (0..30).map(|old| (old + u32::from(old >= 21), old));
        assert_eq!(Vec::from_iter(pairs(&new, &old)), Vec::from_iter(expected));
    }

    #[test]
    fn other_code_has_no_partner() {
        let mut new = function(2, 0, 0..30);
        new.iter_mut().for_each(|it| it.text = it.text.map(|text| text + 100));
        assert_eq!(pairs(&new, &function(1, 0, 0..30)).count(), 0);
        assert_eq!(pairs(&new, &function(2, 0, 0..20)).count(), 0, "the function was rewritten");
        assert_eq!(
            pairs(&new, &function(2, 0, 0..30)).count(),
            30,
            "only its variables were renamed"
        );
    }
}
