//! Decodes plain values from an input's bytes. Small numbers and the limits of types are common, and every value is possible.

use super::protocol::{END_OF_TEXT, ONE_STEP, SEPARATOR};

/// The bytes of an input that are still to be decoded. A step that has run out of bytes reads zeros.
#[derive(Debug, Default)]
pub struct Source<'a> {
    /// The bytes before the next separator.
    record: &'a [u8],
    later: &'a [u8],
    /// Whether the record ends with the step that is being read.
    has_one_step: bool,
    /// While this is set, only zeros are read, and they always decode to the simplest value.
    pub is_muted: bool,
    /// The integers that the input has given so far.
    numbers: Vec<i128>,
    /// No integer is further from zero than this.
    pub limit: Option<u64>,
    /// The distance from zero of the largest number since this field was last cleared.
    pub largest: u128,
    /// Whether some integer so far is so large that adding or multiplying two like it may overflow.
    pub has_extreme: bool,
    /// Whether some float so far is infinite or NaN.
    pub has_non_finite: bool,
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { later: bytes, ..Self::default() }
    }

    /// Returns the selector of the next step's entry, or `None` at the end of the input.
    pub fn next_step(&mut self) -> Option<u16> {
        while self.record.is_empty() || self.has_one_step {
            let later = Some(self.later).filter(|it| !it.is_empty())?;
            let end = later.windows(SEPARATOR.len()).position(|it| it == SEPARATOR);
            (self.record, self.later) = end.map_or((later, &later[..0]), |end| {
                (&later[..end], &later[end + SEPARATOR.len()..])
            });
            self.has_one_step = self.skips(ONE_STEP);
            if self.has_one_step {
                break;
            }
        }
        Some(self.raw(2) as u16)
    }

    fn take(&mut self, most: usize) -> &'a [u8] {
        let count = if self.is_muted { 0 } else { most.min(self.record.len()) };
        let taken;
        (taken, self.record) = self.record.split_at(count);
        taken
    }

    pub fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    /// Reads the next byte only if it is `mark`, and returns whether it was.
    pub fn skips(&mut self, mark: u8) -> bool {
        self.record.first() == Some(&mark) && self.byte() == mark
    }

    /// Reads a little-endian number, which the search can match with the operands of comparisons.
    fn raw(&mut self, width: usize) -> u128 {
        let (mut bytes, taken) = ([0; 16], self.take(width));
        bytes[..taken.len()].copy_from_slice(taken);
        u128::from_le_bytes(bytes)
    }

    /// Reads an integer of `width` bytes. A `u128` is returned as its bits.
    pub fn integer(&mut self, width: usize, is_signed: bool) -> i128 {
        let fit = |value: i128, width: usize| {
            let spare = 128 - 8 * width;
            if is_signed {
                value << spare >> spare
            } else {
                ((value as u128) << spare >> spare) as i128
            }
        };
        let (tag, highest_bit) = (self.byte(), 8 * width as u32 - 1);
        let near = [0, 0, 1, -1][usize::from(tag % 4)];
        let value = match tag {
            0..32 => tag.into(),
            32..64 => (tag % 4).into(),
            64..96 if is_signed => -1 - i128::from(tag % 16),
            64..96 => (tag % 8).into(),
            96..208 => {
                let width = width.min([1, 1, 2, 4, 8, 16, 16][usize::from(tag - 96) / 16]);
                fit(self.raw(width) as i128, width)
            }
            // These wrap around to both limits of the type.
            208..224 => {
                (i128::from(is_signed) << highest_bit).wrapping_add(i128::from(tag % 4) - 2)
            }
            224..232 => (1_i128 << (u32::from(self.byte()) % (highest_bit + 1))).wrapping_add(near),
            232..240 => 10_i128.pow(u32::from(self.byte()) % (highest_bit * 3 / 10 + 1)) + near,
            240.. => {
                let earlier = self.numbers.iter().rev().nth(usize::from(tag - 240) / 4);
                earlier.unwrap_or(&0).wrapping_add(near)
            }
        };
        let mut value = fit(value, width);
        let distance = |value: i128| if is_signed { value.unsigned_abs() } else { value as u128 };
        if let Some(limit) = self.limit.filter(|&limit| distance(value) > limit.into()) {
            let sign = if is_signed { value.signum() } else { 1 };
            value = sign * (distance(value) % (u128::from(limit) + 1)) as i128;
        }
        self.largest = self.largest.max(distance(value));
        self.has_extreme |= distance(value) >> (highest_bit / 2).min(15) != 0;
        self.numbers.push(value);
        value
    }

    /// Reads a float of `width` bytes.
    pub fn float(&mut self, width: usize) -> f64 {
        let limits = match width {
            4 => [f32::MAX, f32::MIN_POSITIVE, f32::EPSILON, f32::from_bits(1)].map(f64::from),
            _ => [f64::MAX, f64::MIN_POSITIVE, f64::EPSILON, f64::from_bits(1)],
        };
        let tag = self.byte();
        let sign = if tag % 2 == 0 { 1.0 } else { -1.0 };
        match tag {
            0..64 => sign * f64::from(tag / 2),
            64..144 => {
                self.integer(8, true) as f64
                    / [1.0, 2.0, 4.0, 10.0, 1000.0][usize::from(tag - 64) / 16]
            }
            144..152 => sign * limits[usize::from(tag - 144) / 2],
            152..156 => sign * f64::INFINITY,
            156..160 => f64::NAN,
            _ if width == 4 => f32::from_bits(self.raw(4) as u32).into(),
            _ => f64::from_bits(self.raw(8) as u64),
        }
    }

    pub fn character(&mut self) -> char {
        match self.byte() {
            ascii @ 0..128 => ascii.into(),
            tag => char::from_u32(self.raw(usize::from(1 + tag % 3)) as u32 % 0x11_0000)
                .unwrap_or('\u{fffd}'),
        }
    }

    /// Reads a text up to its end mark, and leaves out the bytes that are no UTF-8.
    pub fn text(&mut self) -> String {
        let end = self.record.iter().position(|&it| it == END_OF_TEXT);
        self.take(end.map_or(usize::MAX, |end| end + 1))
            .utf8_chunks()
            .map(|chunk| chunk.valid())
            .collect()
    }

    /// Reads `count` bytes, or else as many as the input chooses.
    pub fn bytes(&mut self, count: Option<usize>) -> Vec<u8> {
        let count = count.unwrap_or_else(|| match self.byte() {
            tag @ 0..128 => usize::from(tag % 16),
            tag @ 128..192 => usize::from(tag - 128) * 2,
            192.. => self.record.len(),
        });
        let mut bytes = self.take(count).to_vec();
        bytes.resize(count, 0);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(bytes: &[u8]) -> Source<'_> {
        Source { record: bytes, ..Source::default() }
    }

    #[test]
    fn every_integer_fits_its_type_and_its_limit_and_both_limits_are_met() {
        let all = |width, is_signed, limit| {
            let read = |tag| {
                Source { limit, ..source(&[tag, 0x93, 0xA7, 0xFF]) }.integer(width, is_signed)
            };
            let values = Vec::from_iter((0..=255).map(read));
            [values.iter().min().copied(), values.iter().max().copied()].map(Option::unwrap)
        };
        assert_eq!(all(1, true, None), [-128, 127]);
        assert_eq!(all(8, false, None), [0, u64::MAX.into()]);
        assert_eq!(all(16, true, None), [i128::MIN, i128::MAX]);
        assert_eq!([all(16, false, Some(9)), all(16, true, Some(9))], [[0, 9], [-9, 9]]);
    }

    #[test]
    fn a_separator_ends_a_step_that_wants_more() {
        let bytes = [b"\x01\x00ab", &SEPARATOR[..], b"\x02"].concat();
        let mut source = Source::new(&bytes);
        assert_eq!(
            (source.next_step(), source.text(), source.byte()),
            (Some(1), "ab".to_owned(), 0)
        );
        assert_eq!([source.next_step(), source.next_step()], [Some(2), None]);
    }
}
