//! Works out the edits of an input that may flip the comparisons of its run.

use std::collections::BTreeSet;
use std::ops::Range;

use ahash::AHashSet;
use libafl_bolts::rands::{Rand, StdRand};

use crate::harness::comparisons::log::Comparison;

/// At most this many places in the input are tried for one operand. An operand that appears more
/// often is too common to be found by its value.
const PLACES: usize = 6;

/// Replaces a range of an input. The range may reach past the input's end, since `Arbitrary` reads
/// zeros there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    range: Range<usize>,
    with: Vec<u8>,
}

impl Edit {
    pub fn apply(&self, input: &[u8]) -> Vec<u8> {
        [&input[..self.range.start], &self.with, self.rest(input)].concat()
    }

    fn rest<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        input.get(self.range.end..).unwrap_or_default()
    }
}

/// Collects the distinct edits of one input.
struct Solver<'a> {
    input: &'a [u8],
    /// The input followed by zeros, which is how a short input is decoded.
    padded: Vec<u8>,
    max_len: usize,
    rand: StdRand,
    edits: Vec<Edit>,
    seen: AHashSet<Edit>,
}

/// Returns up to `tries` edits of `input`, none of which makes the input longer than `max_len`.
pub fn edits(
    input: &[u8],
    comparisons: &[Comparison],
    tries: usize,
    max_len: usize,
    rand: &mut impl Rand,
) -> Vec<Edit> {
    // Each comparison has its own random seed. A comparison that depends on addresses differs
    // between processes, and must not change the choices for the others.
    let salt = rand.next();
    let rand = StdRand::with_seed(0);
    // The comparisons that random mutation is least likely to satisfy come first. Equally hard ones
    // come in a new order each time.
    let mut order: Vec<_> =
        comparisons.iter().map(|it| (difficulty(it), it.seed(salt), it)).collect();
    order.sort_unstable_by_key(|&(difficulty, seed, _)| (std::cmp::Reverse(difficulty), seed));
    let padded = [input, &[0; 8]].concat();
    let mut solver =
        Solver { input, padded, max_len, rand, edits: Vec::new(), seen: AHashSet::new() };
    for (_, seed, comparison) in order {
        solver.rand.set_seed(seed);
        if solver.edits.len() >= tries {
            break;
        }
        match *comparison {
            Comparison::Integers { width, left, right, left_is_constant } => {
                solver.integer(width, right, left);
                if left_is_constant {
                    solver.length(right, left);
                } else {
                    solver.integer(width, left, right);
                }
            }
            Comparison::Strings { ref left, ref right, left_is_constant } => {
                solver.string(right, left);
                if !left_is_constant {
                    solver.string(left, right);
                }
            }
        }
    }
    // A keyword that is read letter by letter may have met the mark that ends it, which must stay.
    for comparison in comparisons.iter().rev() {
        if solver.edits.len() < tries
            && let Comparison::Integers { left, right, left_is_constant: true, .. } = *comparison
            && let (Ok(wanted), Ok(found)) = (u8::try_from(left), u8::try_from(right))
            && wanted.is_ascii_alphabetic()
            && !found.is_ascii_alphanumeric()
        {
            solver.replace(&[found], &[vec![wanted, found]]);
        }
    }
    solver.edits.truncate(tries);
    solver.edits
}

/// Returns up to `tries` edits that write a compared constant at any place of `input`, where the other operand appears nowhere.
/// A generator folds a number into its range, unless the number lies there already.
pub fn blind_edits(
    input: &[u8],
    comparisons: &[Comparison],
    tries: usize,
    rand: &mut impl Rand,
) -> Vec<Edit> {
    let shortest = |value: u64, width| {
        value.to_le_bytes()[..(1..=width).find(|&len| fits(value, width, len)).unwrap_or(width)]
            .to_vec()
    };
    let mut constants = BTreeSet::new();
    for comparison in comparisons {
        if let Comparison::Integers { width, left, right, left_is_constant: true } = *comparison
            && !fits(left, width, 1)
            && places(input, &shortest(right, width)).next().is_none()
        {
            constants.extend([shortest(left, width), left.to_le_bytes()[..width].to_vec()]);
        }
    }
    let (constants, len) = (Vec::from_iter(constants), input.len());
    let all = constants.len() * len;
    let edit = |nth: usize| {
        let nth = if all > tries { rand.below_or_zero(all) } else { nth };
        let (start, with) = (nth % len, constants[nth / len].clone());
        Edit { range: start..start + with.len(), with }
    };
    (0..all.min(tries)).map(edit).collect()
}

fn difficulty(comparison: &Comparison) -> u8 {
    match *comparison {
        Comparison::Strings { left_is_constant, .. } => 4 + u8::from(left_is_constant),
        Comparison::Integers { width, left, right, left_is_constant } => {
            let wanted = if left_is_constant { left } else { left.max(right) };
            2 * u8::from(!fits(wanted, width, 1)) + u8::from(left_is_constant)
        }
    }
}

/// Returns whether a value of `width` bytes is a value of `narrow` bytes, extended with zeros or
/// with its sign.
fn fits(value: u64, width: usize, narrow: usize) -> bool {
    let spare = 64 - 8 * narrow;
    value.leading_zeros() as usize >= spare || signed(value, width).leading_ones() as usize > spare
}

fn signed(value: u64, width: usize) -> i64 {
    ((value as i64) << (64 - 8 * width)) >> (64 - 8 * width)
}

fn places<'a>(bytes: &'a [u8], pattern: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let starts = bytes.windows(pattern.len()).enumerate();
    starts.filter(move |(_, it)| it[0] == pattern[0] && *it == pattern).map(|(start, _)| start)
}

impl Solver<'_> {
    fn add(&mut self, range: Range<usize>, with: &[u8]) {
        let edit = Edit { range, with: with.to_vec() };
        let len = edit.range.start + with.len() + edit.rest(self.input).len();
        let changes = self.input.get(edit.range.clone()) != Some(with);
        if changes && len <= self.max_len && self.seen.insert(edit.clone()) {
            self.edits.push(edit);
        }
    }

    /// Adds edits that put each of `wanted` where `found` appears. Returns whether `found` appears
    /// anywhere.
    fn replace(&mut self, found: &[u8], wanted: &[Vec<u8>]) -> bool {
        let within = |start: &usize| *start <= self.input.len();
        let mut starts: Vec<usize> = places(&self.padded, found).take_while(within).collect();
        let any = !starts.is_empty();
        for _ in 0..starts.len().min(PLACES) {
            let start = starts.swap_remove(self.rand.below_or_zero(starts.len()));
            wanted.iter().for_each(|with| self.add(start..start + found.len(), with));
        }
        any
    }

    fn integer(&mut self, width: usize, found: u64, wanted: u64) {
        // The callback does not say whether the operator was `==` or `<`, so the two adjacent
        // values are tried too. For a value of one byte, random mutation finds them soon enough.
        let near = [wanted, wanted.wrapping_add(1), wanted.wrapping_sub(1)];
        let wanted_all = &near[..if fits(wanted, width, 1) { 1 } else { 3 }];
        for narrow in (1..=width).rev().filter(|narrow| narrow.is_power_of_two() || *narrow == 3) {
            if !(fits(found, width, narrow) && fits(wanted, width, narrow)) {
                break;
            }
            let little = |value: &u64| value.to_le_bytes()[..narrow].to_vec();
            let big = |value: &u64| value.to_be_bytes()[8 - narrow..].to_vec();
            self.replace(&little(&found), &wanted_all.iter().map(little).collect::<Vec<_>>());
            if narrow > 1 {
                self.replace(&big(&found), &wanted_all.iter().map(big).collect::<Vec<_>>());
            }
        }
        if width > 1 {
            let decimal = |value: &u64| signed(*value, width).to_string().into_bytes();
            self.replace(&decimal(&found), &wanted_all.iter().map(decimal).collect::<Vec<_>>());
            if signed(found | wanted, width) < 0 {
                self.replace(found.to_string().as_bytes(), &[wanted.to_string().into_bytes()]);
            }
            if let (Some(found), Some(wanted)) = (utf8(found), utf8(wanted)) {
                self.replace(&found, &[wanted]);
            }
        }
    }

    /// Adds edits that give the input's last part the length `wanted`, if `found` could be that
    /// part's present length.
    fn length(&mut self, found: u64, wanted: u64) {
        let (len, found) = (self.input.len(), found as usize);
        if found > len || found + 8 < len || wanted > self.max_len as u64 {
            return;
        }
        let target = len - found + wanted as usize;
        if target < len {
            return self.add(target..len, &[]);
        }
        // Letters are valid in most formats, and differ enough for operands to be found among them.
        let letters: Vec<u8> =
            (len..=target).map(|_| b'a' + self.rand.below_or_zero(26) as u8).collect();
        self.add(len..len, &letters[1..]);
        self.add(len..len, &letters);
    }

    fn string(&mut self, found: &[u8], wanted: &[u8]) {
        if found.is_empty() {
            // An empty string appears everywhere, so the two ends and a few other places are tried.
            let len = self.input.len();
            let others = Vec::from_iter((2..PLACES).map(|_| self.rand.below_or_zero(len)));
            return [0, len].into_iter().chain(others).for_each(|at| self.add(at..at, wanted));
        }
        // The subject may have changed the case of its copy of the input.
        let with = [wanted.to_vec()];
        let _ = self.replace(found, &with)
            || self.replace(&found.to_ascii_lowercase(), &with)
            || self.replace(&found.to_ascii_uppercase(), &with);
    }
}

fn utf8(value: u64) -> Option<Vec<u8>> {
    Some(char::from_u32(value.try_into().ok()?)?.to_string().into_bytes())
}

/// Returns whether a string constant, or an integer constant of over one byte, was compared with a
/// value that appears in too many places of `input` to try them all.
pub fn is_ambiguous(input: &[u8], comparisons: &[Comparison]) -> bool {
    let common = |found: &[u8]| places(input, found).nth(PLACES).is_some();
    comparisons.iter().any(|comparison| match *comparison {
        Comparison::Integers { width, left, right, left_is_constant } => {
            left_is_constant && !fits(left, width, 1) && common(&right.to_le_bytes()[..width])
        }
        Comparison::Strings { ref right, left_is_constant, .. } => {
            left_is_constant && !right.is_empty() && common(right)
        }
    })
}

/// Returns the constants of `comparisons` as an input would hold them. If `input` is given, an
/// integer is returned only if its other operand appears in the input.
pub fn tokens(input: Option<&[u8]>, comparisons: &[Comparison]) -> Vec<Vec<u8>> {
    let token = |comparison: &Comparison| match *comparison {
        Comparison::Strings { ref left, left_is_constant: true, .. } => {
            (!left.is_empty()).then(|| left.clone())
        }
        Comparison::Integers { width, left, right, left_is_constant: true } => {
            let both_fit =
                |&narrow: &usize| fits(left, width, narrow) && fits(right, width, narrow);
            let narrow = [1, 2, 4, 8].into_iter().find(both_fit)?;
            let in_input = input
                .is_none_or(|input| places(input, &right.to_le_bytes()[..narrow]).next().is_some());
            in_input.then(|| left.to_le_bytes()[..narrow].to_vec())
        }
        _ => None,
    };
    comparisons.iter().filter_map(token).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solved(input: &[u8], width: usize, found: u64, wanted: u64) -> Vec<Vec<u8>> {
        let comparison =
            Comparison::Integers { width, left: wanted, right: found, left_is_constant: true };
        let edits = edits(input, &[comparison], 100, 16, &mut StdRand::with_seed(1));
        edits.iter().map(|edit| edit.apply(input)).collect()
    }

    #[test]
    fn an_operand_is_found_in_each_way_that_inputs_hold_numbers() {
        let has = |solved: Vec<Vec<u8>>, input: &[u8]| {
            assert!(solved.contains(&input.to_vec()), "{solved:?}")
        };
        has(solved(b"-abcd-", 4, 0x6463_6261, 0x5a59_5857), b"-WXYZ-");
        has(solved(b"-abcd-", 4, 0x6162_6364, 0x5758_595a), b"-WXYZ-");
        has(solved(b"-ab-", 8, 0x6261, 0x5857), b"-WX-");
        has(solved(b"a\xfe", 4, 0xffff_fffe, 0xffff_ff80), b"a\x80");
        has(solved(b"a", 4, 0x61, 0x5a59_5857), b"WXYZ");
        has(solved(b"n=12;", 4, 12, 90210), b"n=90210;");
        has(solved(b"n=12;", 4, 12, 0xffff_ff00), b"n=-256;");
        has(solved(b"<a>", 4, 0x61, 0x20ac), "<€>".as_bytes());
    }

    #[test]
    fn a_keyword_replaces_a_shorter_string_and_an_empty_one() {
        let solved = |input: &[u8], found: &[u8]| {
            let (left, right) = (b"length".to_vec(), found.to_vec());
            let comparisons = [Comparison::Strings { left, right, left_is_constant: true }];
            assert!(!is_ambiguous(input, &comparisons));
            edits(input, &comparisons, 1, 16, &mut StdRand::with_seed(1))[0].apply(input)
        };
        assert_eq!([solved(b"ab:", b"ab"), solved(b":", b"")], [b"length:"; 2]);
    }

    #[test]
    fn a_length_is_reached_but_never_past_the_limit() {
        assert!(solved(b"abc", 8, 3, 12).iter().any(|input| input.len() == 12));
        assert!(solved(b"abc", 8, 3, 16).iter().all(|input| input.len() <= 16));
    }
}
