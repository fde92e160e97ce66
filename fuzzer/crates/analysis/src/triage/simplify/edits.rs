//! The changes to an input's bytes that may make its value plainer. None makes the input longer.

use std::ops::Range;

use libafl_bolts::rands::{Rand, StdRand};
use oraclefuzz_feedback::{Field, FieldKind, Layout};

use super::numbers::{Integer, plainer_floats};
use crate::triage::plainness::PLAIN_CHARACTERS;

/// The most bytes that are deleted or moved at once, which is more than most operations take.
const LONGEST_PART: usize = 48;
/// `arbitrary` reads the lengths of texts from the end of the input, within about this many bytes.
const LENGTH_BYTES: usize = 6;
/// A number is changed together with each of this many later ones.
const PARTNERS: usize = 6;
/// The number of times that all numbers are drawn afresh.
const DRAWS: usize = 400;
/// The characters that are tried in the place of a single one.
const FEW_CHARACTERS: &[u8] = b"abcdef0129A .\n";

/// A way to make a value plainer at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Deletes whole fields, such as those of one operation.
    Delete,
    /// Deletes bytes, and lowers a byte that may hold their length.
    Shorten,
    /// Replaces a number with a much plainer one.
    Replace,
    /// Replaces all integers with small ones at once.
    Redraw,
    /// Changes two numbers together, since a failure often depends on how they relate.
    Pair,
    /// Lowers a number by a little, or a byte that belongs to none.
    Lower,
    /// Replaces a character, alone and wherever it occurs.
    Rename,
    /// Swaps two neighbouring parts.
    Reorder,
}

impl Edit {
    pub const ALL: [Self; 8] = [
        Self::Delete,
        Self::Replace,
        Self::Redraw,
        Self::Shorten,
        Self::Rename,
        Self::Pair,
        Self::Lower,
        Self::Reorder,
    ];

    /// Returns whether the edit is worth trying again at once, at a position where it has worked.
    pub fn repeats(self) -> bool {
        !matches!(self, Self::Replace | Self::Redraw)
    }
}

/// An input, with what is known of its parts.
#[derive(Debug)]
pub struct Editable {
    input: Vec<u8>,
    fields: Vec<Field>,
    integers: Vec<Integer>,
    /// Whether the harness decodes the bytes, and does not take them as they are.
    is_typed: bool,
    /// Whether the value holds text.
    has_text: bool,
}

impl Editable {
    /// `layout` is `None` for an input of plain bytes or text, and `printed` is its `Debug` text.
    pub fn new(input: &[u8], layout: Option<Layout>, printed: &str) -> Self {
        let (is_typed, mut fields) = (layout.is_some(), layout.unwrap_or_default().0);
        fields.retain(|it| it.bytes.len() <= size_of::<u128>());
        let integers = fields.iter().filter(|it| it.kind == FieldKind::Integer);
        let integers = integers.map(|it| Integer::read(input, it.bytes.clone())).collect();
        let has_text = if printed.starts_with("b\"") {
            crate::byte_edits::is_text(input)
        } else {
            printed.contains('"')
        };
        Self { input: input.to_vec(), fields, integers, is_typed, has_text }
    }

    /// Returns the inputs that `edit` makes at the position `at`.
    pub fn edited(&self, edit: Edit, at: usize) -> Vec<Vec<u8>> {
        match edit {
            Edit::Delete => self.ends_from(at).map(|end| self.with(at..end, &[])).collect(),
            Edit::Shorten if self.is_typed => self.shortened(at),
            Edit::Replace => self.replaced(at),
            Edit::Redraw if at == 0 && self.integers.len() > 1 => self.redrawn(),
            Edit::Pair => self.paired(at),
            Edit::Lower => self.lowered(at),
            Edit::Rename if self.has_text && self.field_around(at).is_none() => self.renamed(at),
            Edit::Reorder => self.reordered(at),
            _ => Vec::new(),
        }
    }

    fn with(&self, bytes: Range<usize>, new: &[u8]) -> Vec<u8> {
        [&self.input[..bytes.start], new, &self.input[bytes.end..]].concat()
    }

    fn with_integers<'a>(&self, new: impl IntoIterator<Item = (&'a Integer, u128)>) -> Vec<u8> {
        let mut input = self.input.clone();
        new.into_iter().for_each(|(integer, value)| integer.write(&mut input, value));
        input
    }

    fn field_around(&self, at: usize) -> Option<&Field> {
        self.fields.iter().find(|it| it.bytes.contains(&at))
    }

    /// Returns where a part that starts at `start` may end. A part cuts no field in two.
    fn ends_from(&self, start: usize) -> impl Iterator<Item = usize> {
        let is_boundary = |at: usize| self.field_around(at).is_none_or(|it| it.bytes.start == at);
        let longest = if self.fields.is_empty() { LONGEST_PART / 4 } else { LONGEST_PART };
        let ends = start + 1..=self.input.len().min(start + longest);
        ends.filter(move |&end| is_boundary(start) && is_boundary(end))
    }

    fn shortened(&self, at: usize) -> Vec<Vec<u8>> {
        let mut inputs = Vec::new();
        for end in self.ends_from(at).take(4) {
            let shorter = self.with(at..end, &[]);
            let lengths = shorter.len().saturating_sub(LENGTH_BYTES)..shorter.len();
            for length in lengths.chain(at.checked_sub(1)) {
                for less in [1, (end - at) as u8] {
                    let mut input = shorter.clone();
                    input[length] = input[length].wrapping_sub(less);
                    inputs.push(input);
                }
            }
        }
        inputs
    }

    fn replaced(&self, at: usize) -> Vec<Vec<u8>> {
        let Some(Field { bytes, kind }) = self.field_around(at) else {
            // A length is read modulo the bytes that are left. It must be exact before `Shorten`
            // can lower it.
            let is_length = self.is_typed && at + LENGTH_BYTES >= self.input.len();
            let most = if is_length { self.input.len().min(255) as u8 } else { 0 };
            return (0..most).map(|byte| self.with(at..at + 1, &[byte])).collect();
        };
        let integer = Integer::read(&self.input, bytes.clone());
        let each = |values: Vec<u128>| {
            // Equal numbers are often one key, which must stay the same everywhere.
            let is_same =
                |it: &&Integer| it.value == integer.value && it.bytes.len() == bytes.len();
            let everywhere =
                |value| self.integers.iter().filter(is_same).map(move |it| (it, value));
            let both =
                |it| [self.with_integers([(&integer, it)]), self.with_integers(everywhere(it))];
            values.into_iter().flat_map(both).collect()
        };
        match kind {
            _ if at != bytes.start => Vec::new(),
            FieldKind::Float => self.with_plainer_float(bytes.end),
            FieldKind::Character => each(
                PLAIN_CHARACTERS.iter().map(|&it| it.into()).chain(integer.far_below()).collect(),
            ),
            _ => each(integer.far_below()),
        }
    }

    /// The field of a NaN lacks its first bytes, which print alike. So both widths are tried.
    fn with_plainer_float(&self, end: usize) -> Vec<Vec<u8>> {
        let mut inputs = Vec::new();
        if let Some(&bytes) = self.input[..end].last_chunk() {
            let numbers = plainer_floats(f64::from_le_bytes(bytes)).into_iter();
            inputs.extend(numbers.map(|it| self.with(end - 8..end, &it.to_le_bytes())));
        }
        if let Some(&bytes) = self.input[..end].last_chunk() {
            let numbers = plainer_floats(f32::from_le_bytes(bytes).into()).into_iter();
            inputs.extend(numbers.map(|it| self.with(end - 4..end, &(it as f32).to_le_bytes())));
        }
        inputs
    }

    fn redrawn(&self) -> Vec<Vec<u8>> {
        let mut rand = StdRand::with_seed(1);
        let draw = |nth: usize| {
            let value = |it: &Integer| match rand.below_or_zero(8) {
                0 | 1 => it.value,
                2 => (rand.below_or_zero(3) as u128).wrapping_neg(),
                _ => rand.below_or_zero(2 + nth % 8) as u128,
            };
            self.with_integers(self.integers.iter().zip(self.integers.iter().map(value)))
        };
        (0..DRAWS).map(draw).collect()
    }

    fn paired(&self, at: usize) -> Vec<Vec<u8>> {
        let Some(nth) = self.integers.iter().position(|it| it.bytes.start == at) else {
            return Vec::new();
        };
        let (one, mut inputs) = (&self.integers[nth], Vec::new());
        let halves = |most: u128| (0..4).map(move |it| most >> it).chain([1]).filter(|&it| it > 0);
        for other in self.integers[nth + 1..].iter().take(PARTNERS) {
            let (a, b) = (one.value, other.value);
            let sum = a.wrapping_add(b);
            let lowered = halves(a.min(b)).map(|it| [a.wrapping_sub(it), b.wrapping_sub(it)]);
            // Moving one number into the other merges two operations, as the empty one then goes.
            let others = [[b, a], [0, sum], [sum, 0], [a / 2, b / 2], [a / 2, b.wrapping_mul(2)]];
            let pairs = lowered.chain(others);
            inputs.extend(pairs.map(|[a, b]| self.with_integers([(one, a), (other, b)])));
        }
        // All numbers from this one upwards move down together, and so keep their order.
        let is_above = |it: &&Integer| it.bytes.len() == one.bytes.len() && it.value >= one.value;
        for less in halves(one.value).filter(|&it| it <= one.value) {
            let above = self.integers.iter().filter(is_above);
            inputs.push(self.with_integers(above.map(|it| (it, it.value - less))));
        }
        inputs
    }

    fn lowered(&self, at: usize) -> Vec<Vec<u8>> {
        let byte = self.input[at];
        if let Some(Field { bytes, .. }) = self.field_around(at) {
            let integer = Integer::read(&self.input, bytes.clone());
            let values = integer.just_below(at - bytes.start).into_iter();
            // `int_in_range` reads its bytes in the other order.
            let small = (0..4).map(|it| self.with(at..at + 1, &[it]));
            return values.map(|it| self.with_integers([(&integer, it)])).chain(small).collect();
        } else if self.has_text && !self.is_typed && byte.is_ascii_graphic() {
            return Vec::new();
        }
        let lower = (0..8).filter_map(|bit| byte.checked_sub(1 << bit)).chain(0..byte.min(4));
        let blanks = [4, 8].into_iter().filter(|it| self.is_typed && at + it <= self.input.len());
        let blanks = blanks.map(|len| self.with(at..at + len, &[0; 8][..len]));
        lower.map(|it| self.with(at..at + 1, &[it])).chain(blanks).collect()
    }

    fn renamed(&self, at: usize) -> Vec<Vec<u8>> {
        let byte = self.input[at];
        let len = (byte.leading_ones() as usize).clamp(1, self.input.len() - at);
        let alone = FEW_CHARACTERS
            .iter()
            .chain(&[byte.wrapping_sub(1)])
            .flat_map(|&plain| {
                [self.with(at..at + len, &[plain]), self.with(at..at + len, &vec![plain; len])]
            })
            .collect::<Vec<_>>();
        let is_text = |at: usize| self.field_around(at).is_none();
        if (0..at).any(|earlier| is_text(earlier) && self.input[earlier] == byte) {
            return alone;
        }
        let mut inputs = alone;
        for &plain in PLAIN_CHARACTERS.iter().take_while(|&&it| it != byte) {
            // The bytes at the end may be lengths, and not text.
            let ends = self.input.len().saturating_sub(if self.is_typed { LENGTH_BYTES } else { 0 })
                ..=self.input.len();
            for (end, for_plain) in ends.flat_map(|end| [(end, plain), (end, byte)]) {
                let mut input = self.input.clone();
                for at in (0..end).filter(|&at| is_text(at)) {
                    if input[at] == byte {
                        input[at] = plain;
                    } else if input[at] == plain {
                        input[at] = for_plain;
                    }
                }
                inputs.push(input);
            }
        }
        inputs
    }

    fn reordered(&self, at: usize) -> Vec<Vec<u8>> {
        let most = if self.fields.is_empty() { 3 } else { 10 };
        let ends = Vec::from_iter(self.ends_from(at).take(2 * most));
        let splits = ends.iter().take(most).enumerate();
        let splits = splits.flat_map(|(nth, middle)| {
            ends[nth + 1..].iter().take(most).map(move |end| (*middle, *end))
        });
        let swap = |(middle, end): (usize, usize)| {
            self.with(at..end, &[&self.input[middle..end], &self.input[at..middle]].concat())
        };
        splits.map(swap).collect()
    }
}
