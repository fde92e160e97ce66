//! Changes one value of an input, and leaves the input's shape alone.

use std::ops::Range;

use libafl::Error;
use libafl::corpus::CorpusId;
use libafl::inputs::BytesInput;
use libafl::mutators::{MutationResult, Mutator};
use libafl::state::{HasMaxSize, HasRand};
use libafl_bolts::rands::Rand;

use super::bytes::{mutation_result, replace};
use super::fields::{Field, Kind};
use super::numbers::Numbers;
use oraclefuzz_trace::constants::Constants;

/// Replaces one binary number, decimal number or character of an input.
///
/// The new value is one at which code tends to go wrong: the edge of a type, a carry, a tie, or a neighbour or
/// multiple of one of the subject's constants. Random bytes almost never give such values.
#[derive(Debug)]
pub struct ValueMutator {
    numbers: Numbers,
}

impl ValueMutator {
    /// Creates a mutator that also draws from `constants`, which may be empty.
    pub fn new(constants: &Constants) -> Self {
        Self { numbers: Numbers::new(constants) }
    }

    /// Changes one value and adds at most `room` bytes. `fields` are the places of the input's numbers, if the change
    /// must keep to those. Returns whether `bytes` was changed.
    pub(crate) fn change(
        &self,
        bytes: &mut Vec<u8>,
        room: usize,
        is_text: bool,
        fields: Option<&[Field]>,
        rand: &mut impl Rand,
    ) -> bool {
        let numbers = &self.numbers;
        match (rand.below_or_zero(8), fields) {
            (_, Some(fields)) => put_field(bytes, fields, numbers, rand),
            (0, _) => put_binary(bytes, numbers, rand),
            (1..6, _) if !is_text => put_binary(bytes, numbers, rand),
            (1 | 2 | 6, _) => put_character(bytes, room, numbers, rand),
            (3 | 4, _) if !bytes.iter().any(u8::is_ascii_digit) => {
                put_character(bytes, room, numbers, rand)
            }
            _ => put_decimal(bytes, room, numbers, rand),
        }
    }
}

crate::named!(ValueMutator, "values");

impl<S: HasMaxSize + HasRand> Mutator<BytesInput, S> for ValueMutator {
    fn mutate(&mut self, state: &mut S, input: &mut BytesInput) -> Result<MutationResult, Error> {
        let bytes = input.as_mut();
        let (room, is_text) = (state.max_size().saturating_sub(bytes.len()), is_text(bytes));
        Ok(mutation_result(self.change(bytes, room, is_text, None, state.rand_mut())))
    }

    fn post_exec(&mut self, _: &mut S, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}

/// Returns whether at least the first half of `bytes` is valid UTF-8.
pub fn is_text(bytes: &[u8]) -> bool {
    2 * bytes.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()) >= bytes.len()
}

/// Reads a signed integer whose lowest byte comes first.
#[inline]
fn read(bytes: &[u8]) -> i128 {
    let sign = bytes.last().map_or(0, |&high| i128::from(high as i8) >> 8);
    bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}

#[inline]
fn read_float(bytes: &[u8]) -> f64 {
    if bytes.len() == 4 {
        f32::from_bits(read(bytes) as u32).into()
    } else {
        f64::from_bits(read(bytes) as u64)
    }
}

/// Gives one of `fields` a new value.
fn put_field(bytes: &mut [u8], fields: &[Field], numbers: &Numbers, rand: &mut impl Rand) -> bool {
    let [Some(field), Some(other)] = [(); 2].map(|()| fields.get(rand.below_or_zero(fields.len())))
    else {
        return false;
    };
    // A field may be wider than any number, and then only its start is changed.
    let [place, other] = [field, other]
        .map(|it| it.bytes.start..it.bytes.end.min(it.bytes.start + size_of::<i128>()));
    let (Some(old), Some(others)) = (bytes.get(place.clone()), bytes.get(other)) else {
        return false;
    };
    let width = old.len();
    let new = match field.kind {
        Kind::Float if (width == 4 || width == 8) && rand.next() & 1 == 0 => {
            numbers.float_bits(width, read(old), read(others), rand)
        }
        Kind::Float if width == 4 || width == 8 => {
            let float = numbers.float(read_float(old), read_float(others), rand);
            let bits = if width == 4 { (float as f32).to_bits().into() } else { float.to_bits() };
            i128::from(bits) + Numbers::last_places(rand)
        }
        Kind::Character => {
            let old = char::from_u32(read(old) as u32 % 0x11_0000).unwrap_or('a');
            numbers.character(old, rand).map_or(0, |new| u32::from(new).into())
        }
        _ if rand.next() & 7 == 0 => read(old) ^ 1 << rand.below_or_zero(8 * width),
        _ if width == 1 && rand.next() & 1 == 0 => rand.next().into(),
        _ => numbers.integer(8 * width, read(old), read(others), rand),
    };
    let (slot, new) = (&mut bytes[place], &new.to_le_bytes()[..width]);
    let differs = slot != new;
    slot.copy_from_slice(new);
    differs
}

/// Treats some random bytes as a number of either byte order, and gives that number a new value.
pub(super) fn put_binary(bytes: &mut [u8], numbers: &Numbers, rand: &mut impl Rand) -> bool {
    let width = [2, 2, 4, 4, 4, 8, 8, 16][rand.below_or_zero(8)].min(bytes.len());
    let start = rand.between(0, bytes.len() - width);
    let kind = if rand.next() & 7 == 0 { Kind::Float } else { Kind::Integer };
    let (field, is_big) = (Field { bytes: start..start + width, kind }, rand.next() & 3 == 0);
    let turn = |bytes: &mut [u8]| is_big.then(|| bytes[start..start + width].reverse());
    turn(bytes);
    let differs = width > 0 && put_field(bytes, &[field], numbers, rand);
    turn(bytes);
    differs
}

/// Returns the run of digits at or after a random place. If there is none, it returns an empty range at that place.
fn some_digits(bytes: &[u8], rand: &mut impl Rand) -> Range<usize> {
    let from = rand.between(0, bytes.len());
    let Some(skip) = bytes[from..].iter().position(u8::is_ascii_digit) else { return from..from };
    let (before, after) = bytes.split_at(from + skip);
    let start = before.len() - before.iter().rev().take_while(|it| it.is_ascii_digit()).count();
    start..before.len() + after.iter().take_while(|it| it.is_ascii_digit()).count()
}

/// Replaces a run of digits with another number, or inserts a number.
pub(super) fn put_decimal(
    bytes: &mut Vec<u8>,
    room: usize,
    numbers: &Numbers,
    rand: &mut impl Rand,
) -> bool {
    let [digits, others] = [(); 2].map(|()| some_digits(bytes, rand));
    let value = |at: Range<usize>| {
        bytes[at]
            .iter()
            .fold(0_i128, |sum, it| sum.wrapping_mul(10).wrapping_add((it - b'0').into()))
    };
    let (old, other, width) = (value(digits.clone()), value(others), digits.len());
    let bits = [8, 8, 16, 16, 32, 32, 64, 64, 65, 128][rand.below_or_zero(10)];
    let number = numbers.integer(bits, old, other, rand).unsigned_abs();
    let text = match rand.below_or_zero(8) {
        // A field of a date or a time keeps its width.
        0..3 if (1..20).contains(&width) => {
            format!("{:0width$}", number % 10_u128.pow(width as u32))
        }
        3 => format!("{:?}", numbers.float(old as f64, other as f64, rand).abs()),
        4 if rand.next() & 3 == 0 => numbers.tie(rand),
        _ => number.to_string(),
    };
    replace(bytes, digits, text.as_bytes(), room)
}

/// Inserts or replaces a whole UTF-8 character, which edits of single bytes seldom leave valid.
pub(super) fn put_character(
    bytes: &mut Vec<u8>,
    room: usize,
    numbers: &Numbers,
    rand: &mut impl Rand,
) -> bool {
    let is_boundary = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    let start = (0..=rand.between(0, bytes.len())).rfind(is_boundary).unwrap_or(0);
    let next = (start + 1..).find(is_boundary).map_or(start, |end| end.min(bytes.len()));
    let old = str::from_utf8(&bytes[start..next]).ok().and_then(|old| old.chars().next());
    let end = if rand.next() & 3 == 0 { start } else { next };
    numbers.character(old.unwrap_or('a'), rand).is_some_and(|new| {
        replace(bytes, start..end, new.encode_utf8(&mut [0; 4]).as_bytes(), room)
    })
}

#[cfg(test)]
mod tests {
    use libafl_bolts::rands::StdRand;

    use super::*;

    fn numbers() -> Numbers {
        let (integers, divisors) = ([0x4e00, u128::MAX].into(), [86_400, 1 << 127].into());
        let mut constants = Constants::default();
        (constants.integers, constants.divisors) = (integers, divisors);
        Numbers::new(&constants)
    }

    #[test]
    fn a_field_may_be_wider_than_any_number() {
        let (rand, numbers, mut bytes) = (&mut StdRand::with_seed(1), numbers(), [7; 21]);
        let fields = [Field { bytes: 0..21, kind: Kind::Integer }];
        let changes = (0..100).filter(|_| put_field(&mut bytes, &fields, &numbers, rand)).count();
        assert!(changes > 50 && bytes[16..] == [7; 5]);
    }

    #[test]
    fn no_edit_outgrows_its_room() {
        let (rand, numbers, mut bytes) = (&mut StdRand::with_seed(1), numbers(), Vec::new());
        for _ in 0..300_000 {
            bytes.truncate(rand.between(0, 60));
            let (before, room) = (bytes.clone(), rand.between(0, 24));
            let edited = match rand.below_or_zero(3) {
                0 => put_binary(&mut bytes, &numbers, rand),
                1 => put_decimal(&mut bytes, room, &numbers, rand),
                _ => put_character(&mut bytes, room, &numbers, rand),
            };
            assert!(bytes.len() <= before.len() + room && (edited || bytes == before));
        }
    }

    #[test]
    fn putting_a_character_keeps_text_valid_and_reaches_the_subjects_constants() {
        let (rand, numbers, mut bytes) = (&mut StdRand::with_seed(1), numbers(), b"ab".to_vec());
        (0..1000).for_each(|_| _ = put_character(&mut bytes, 4, &numbers, rand));
        assert!(String::from_utf8(bytes).unwrap().contains('\u{4dff}'));
    }

    #[test]
    fn a_field_meets_its_edges_and_multiples_of_the_subjects_divisors_and_no_other_byte_changes() {
        let (rand, numbers) = (&mut StdRand::with_seed(1), numbers());
        let (mut bytes, fields) = ([7; 10], [Field { bytes: 1..9, kind: Kind::Integer }]);
        let drawn = Vec::from_iter((0..5000).map(|_| {
            put_field(&mut bytes, &fields, &numbers, rand);
            read(&bytes[1..9])
        }));
        assert!(
            [i64::MIN, i64::MAX, -1, 3 * 86_400, 1 << 53]
                .iter()
                .all(|&it| drawn.contains(&it.into()))
        );
        assert_eq!([bytes[0], bytes[9]], [7, 7]);
    }
}
