//! Decodes choices from bytes. `docs/property-tests.md` gives the encoding.
//!
//! Stored inputs depend on it, so it must not change. A number or a character that its generator allows stands in the
//! input as it is, so that the search can copy the operand of a comparison there. A zero gives the simplest choice.

use std::ops::RangeInclusive;

/// This many zeros follow the input, and then noise, because a generator may loop until it draws something else.
const ZEROS: u32 = 1024;
/// The most times that filters may refuse a value after the input has ended.
const RETRIES: u32 = 256;
/// This byte ends a list of bytes. It and all above it end a text, since UTF-8 has none of them.
const END: u8 = 0xf8;
/// In a list of bytes, this one says that the next is an item, whatever it is.
const ESCAPE: u8 = 0xf9;

/// What a list holds, which decides how its end is marked.
#[derive(Clone, Copy, Debug)]
pub enum Items {
    Bytes,
    Text,
    Other,
}

#[derive(Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    zeros_left: u32,
    retries_left: u32,
    noise: u64,
    is_blind: bool,
}

impl<'a> Reader<'a> {
    pub const fn new(input: &'a [u8]) -> Self {
        Self { rest: input, zeros_left: ZEROS, retries_left: RETRIES, noise: 0, is_blind: false }
    }

    /// Returns a reader of noise alone, for which `input` is only the seed.
    pub fn blind(input: &[u8]) -> Self {
        let noise = input.iter().fold(0, |hash, &byte| mix(hash ^ u64::from(byte)));
        Self { rest: &[], zeros_left: 0, retries_left: 1 << 16, noise, is_blind: true }
    }

    pub fn byte(&mut self) -> u8 {
        if let Some((&first, rest)) = self.rest.split_first() {
            self.rest = rest;
            first
        } else if self.zeros_left > 0 {
            self.zeros_left -= 1;
            0
        } else {
            self.noise = self.noise.wrapping_add(1);
            mix(self.noise) as u8
        }
    }

    /// Returns whether anything has been read, given the `input` that the reader began with.
    pub fn has_read(&self, input: &[u8]) -> bool {
        self.rest.len() < input.len() || self.zeros_left < ZEROS
    }

    /// Reads a little-endian number of `len` bytes.
    fn bits(&mut self, len: usize) -> u128 {
        (0..len).fold(0, |bits, nth| bits | u128::from(self.byte()) << (8 * nth))
    }

    pub fn seed(&mut self) -> [u8; 16] {
        let low = mix(self.bits(4) as u64);
        (u128::from(mix(low)) << 64 | u128::from(low | 1)).to_le_bytes()
    }

    /// Notes that a filter has refused a value, and returns whether another try is worth its time.
    pub fn may_retry(&mut self) -> bool {
        if self.rest.is_empty() {
            (self.zeros_left, self.retries_left) = (0, self.retries_left.saturating_sub(1));
        }
        self.retries_left > 0
    }

    pub fn has_more(&mut self, items: Items) -> bool {
        match (items, self.rest.first()) {
            (Items::Other, _) | (_, None) => self.byte() & 7 != 0,
            (Items::Bytes, Some(&(END | ESCAPE))) => self.byte() == ESCAPE,
            (Items::Text, Some(END..)) => self.byte() < END,
            _ => true,
        }
    }

    /// Reads an integer between two that have been widened to 128 bits. Returns `None` if there is none.
    pub fn integer(
        &mut self,
        is_signed: bool,
        ends: [u128; 2],
        is_inclusive: bool,
    ) -> Option<u128> {
        let [low, high] = ends;
        let order = if is_signed { (low as i128).cmp(&(high as i128)) } else { low.cmp(&high) };
        if order.is_gt() || order.is_eq() && !is_inclusive {
            return None;
        }
        let high = high.wrapping_sub(u128::from(!is_inclusive));
        let (span, has_sign) = (high.wrapping_sub(low), is_signed && (low as i128) < 0);
        if span == 0 {
            return Some(low);
        }
        let bits_of =
            |end: u128| if has_sign && (end as i128) < 0 { !end } else { end }.leading_zeros();
        let len = (128 + u32::from(has_sign) - bits_of(low).min(bits_of(high))).div_ceil(8);
        let len = if self.is_blind { (len + 4).min(16) } else { len } as usize;
        let (bits, unused) = (self.bits(len), 128 - 8 * len);
        let literal = if has_sign { ((bits << unused) as i128 >> unused) as u128 } else { bits };
        Some(if literal.wrapping_sub(low) <= span {
            literal
        } else {
            low.wrapping_add(bits % (span + 1))
        })
    }

    /// Reads the bits of a float of `len` bytes, which lies between two that are given by their bits.
    pub fn float(&mut self, len: usize, ends: [u128; 2], is_inclusive: bool) -> Option<u128> {
        let value = |bits: u128| match len {
            4 => f64::from(f32::from_bits(bits as u32)),
            _ => f64::from_bits(bits as u64),
        };
        let [low, high] = ends.map(value);
        let fits = |bits: &u128| {
            low <= value(*bits) && (value(*bits) < high || is_inclusive && value(*bits) == high)
        };
        let literal = self.bits(len);
        // Any other float stands for a fraction of the range, by the bits of its mantissa.
        let steps = 1 << if len == 4 { 23 } else { 52 };
        let fraction = (literal % steps) as f64 / steps as f64;
        let scaled = low * (1.0 - fraction) + high * fraction;
        let scaled =
            if len == 4 { (scaled as f32).to_bits().into() } else { scaled.to_bits().into() };
        [literal, scaled, ends[0]].into_iter().skip(usize::from(self.is_blind)).find(fits)
    }

    /// Reads the position of one of `weights` that is not zero. Each has a byte of its own, and the other bytes are
    /// shared by weight.
    pub fn weighted(&mut self, weights: &[u32]) -> usize {
        let possible = || weights.iter().enumerate().filter(|(_, weight)| **weight > 0);
        let count = possible().count();
        let len = if count < 128 { 1 } else { 4 };
        let number = self.bits(len);
        if let Some((position, _)) = possible().nth(number as usize) {
            return position;
        }
        let total: u128 = weights.iter().map(|&it| u128::from(it)).sum();
        let mut left = (number - count as u128) * total / ((1 << (8 * len)) - count as u128);
        let is_hit = |(_, weight): &(usize, &u32)| {
            left.checked_sub(u128::from(**weight)).map(|rest| left = rest).is_none()
        };
        possible().find(is_hit).map_or(0, |(position, _)| position)
    }

    /// Reads a character as UTF-8, or else as one byte of Latin-1. One that `ranges` lack stands for one that they have.
    pub fn char_in(&mut self, ranges: &[RangeInclusive<char>]) -> Option<char> {
        let start = &self.rest[..self.rest.len().min(4)];
        let valid = start.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        self.rest = &self.rest[valid.map_or(0, char::len_utf8)..];
        let literal = valid.unwrap_or_else(|| self.byte().into());
        if ranges.iter().any(|range| range.contains(&literal)) {
            return Some(literal);
        }
        let (code, count) = (u32::from(literal), ranges.len() as u32);
        let range = &ranges[code.checked_rem(count)? as usize];
        let [first, last] = [*range.start(), *range.end()].map(u32::from);
        char::from_u32(first + code / count % (last.checked_sub(first)? + 1))
            .or(Some(*range.start()))
    }
}

/// Scrambles a number, by the last steps of SplitMix64.
fn mix(number: u64) -> u64 {
    let number = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signed(input: &[u8], low: i128, high: i128) -> Option<i128> {
        Reader::new(input).integer(true, [low as u128, high as u128], false).map(|it| it as i128)
    }

    #[test]
    fn a_number_in_its_range_stands_in_the_input_as_it_is() {
        assert_eq!(signed(&[0x39, 0x30], 0, 50_000), Some(12_345));
        assert_eq!(signed(&[0xfb], -100, 100), Some(-5));
        assert_eq!(signed(&[], -100, 100), Some(0));
        assert_eq!(signed(&[], 1000, 2000), Some(1000));
        assert_eq!(signed(&[7], 5, 5), None);
        assert_eq!(Reader::new(&[255; 16]).integer(false, [0, u128::MAX], true), Some(u128::MAX));
        assert_eq!(signed(&[255; 16], i128::MIN, i128::MAX), Some(-1));
    }

    #[test]
    fn every_input_gives_a_number_in_the_range_and_every_number_has_an_input() {
        for (low, high) in [(0, 2), (-129, 128), (-300, -7), (250, 260), (-1, 256), (-128, 0)] {
            let all = (0..=u16::MAX).map(|it| signed(&it.to_le_bytes(), low, high).unwrap());
            let all = std::collections::BTreeSet::from_iter(all);
            assert!(all.into_iter().eq(low..high), "{low}..{high}");
        }
    }

    #[test]
    fn a_float_stays_in_its_range() {
        let ends = [1.0_f32, 2.0].map(|it| it.to_bits().into());
        let read = |float: f32| Reader::new(&float.to_le_bytes()).float(4, ends, false);
        assert_eq!(read(1.25), Some(1.25_f32.to_bits().into()));
        for outside in [0.0, 2.0, f32::NAN, f32::MAX, -f32::INFINITY] {
            assert!((1.0..2.0).contains(&f32::from_bits(read(outside).unwrap() as u32)));
        }
    }

    #[test]
    fn a_rare_option_has_a_byte_and_an_impossible_one_has_none() {
        let picks = (0..=255).map(|byte| Reader::new(&[byte]).weighted(&[0, 1, 1_000_000, 0]));
        let count = |position| picks.clone().filter(|it| *it == position).count();
        assert_eq!([0, 1, 2, 3].map(count), [0, 2, 254, 0]);
    }

    #[test]
    fn text_is_read_as_it_stands_up_to_its_end() {
        let (mut reader, mut text) = (Reader::new(b"a\xc3\xa9\x01\xffz"), String::new());
        while reader.has_more(Items::Text) {
            text.extend(reader.char_in(&['a'..='é']));
        }
        assert_eq!((&*text, reader.byte()), ("aéb", b'z'));
    }

    #[test]
    fn a_list_of_bytes_can_hold_its_own_marks() {
        let (mut reader, mut bytes) = (Reader::new(&[0, ESCAPE, END, 255, END, 9]), Vec::new());
        while reader.has_more(Items::Bytes) {
            bytes.push(reader.byte());
        }
        assert_eq!((bytes, reader.byte()), (vec![0, END, 255], 9));
    }

    #[test]
    fn zeros_after_the_input_give_way_to_noise() {
        let mut reader = Reader::new(&[]);
        assert!((0..ZEROS).all(|_| reader.byte() == 0));
        assert!((0..8).any(|_| reader.byte() != 0));
        let mut filtered = Reader::new(&[]);
        assert!(filtered.may_retry() && filtered.bits(8) != 0);
        assert!((0..RETRIES).any(|_| !filtered.may_retry()));
    }
}
