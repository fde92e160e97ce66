//! Finds the numbers in a text, and works out the features of one number.

use super::sink::squash;
use super::{Path, Sink};

/// The most numbers read from one text.
const MOST: usize = 256;

/// A number read from text. A whole number is kept exactly, even where an `f64` would round it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole { is_negative: bool, magnitude: u128 },
    Float(f64),
}

impl Number {
    pub fn value(self) -> f64 {
        match self {
            Self::Whole { is_negative: true, magnitude } => -(magnitude as f64),
            Self::Whole { magnitude, .. } => magnitude as f64,
            Self::Float(float) => float,
        }
    }

    /// Returns `self - other`. The result is exact for whole numbers that are near each other,
    /// however large they are.
    pub fn minus(self, other: Self) -> f64 {
        match (self, other) {
            (
                Self::Whole { is_negative, magnitude: a },
                Self::Whole { is_negative: same, magnitude: b },
            ) if is_negative == same => {
                Self::Whole { is_negative: is_negative != (a < b), magnitude: a.abs_diff(b) }
                    .value()
            }
            _ => self.value() - other.value(),
        }
    }

    /// Puts the number's size and the shape of its digits, because carries and rounding depend on
    /// that shape.
    pub(super) fn put(self, key: Path<'_>, sink: &mut Sink<'_>) {
        sink.put_squashed(key.named("value"), self.value());
        let (bits, size) = match self {
            Self::Whole { magnitude, .. } => (magnitude, squash(magnitude as f64)),
            // A float's size is its exponent, so that small floats differ from each other as much
            // as large ones do.
            Self::Float(float) => {
                (float.abs().to_bits().into(), (float.abs().to_bits() >> 52) as f32)
            }
        };
        sink.put_present(key.named("size"), size);
        put_bits(bits, key, sink);
        let tens = (1..39).take_while(|&power| bits != 0 && bits % 10_u128.pow(power) == 0);
        sink.put(key.named("tens"), tens.count() as f32);
        sink.put(key.named("is").part((bits ^ bits >> 64) as u64), 1.0);
    }
}

/// Puts the shape of a bit pattern, such as its trailing zeros and its number of ones. Zero gets no
/// features.
pub(super) fn put_bits(bits: u128, key: Path<'_>, sink: &mut Sink<'_>) {
    if bits != 0 {
        let (zeros, len) = (bits.trailing_zeros(), 128 - bits.leading_zeros());
        let aligned = bits << bits.leading_zeros();
        sink.put(key.named("trailing zeros"), zeros as f32);
        sink.put(key.named("ones"), bits.count_ones() as f32);
        sink.put(key.named("span"), (len - zeros) as f32);
        sink.put(key.named("leading ones"), aligned.leading_ones() as f32);
        sink.put(key.named("length in a byte"), (len % 8) as f32);
    }
}

/// Returns the numbers in `text`, written as `Debug` and JSON print them. Digits in a name, as in
/// `U256`, are not a number.
pub fn numbers_in(text: &str) -> Vec<Number> {
    let (bytes, mut numbers, mut at) = (text.as_bytes(), Vec::new(), 0);
    let digits_from =
        |at: usize| at + bytes[at..].iter().take_while(|it| it.is_ascii_digit()).count();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    while at < bytes.len() && numbers.len() < MOST {
        let (start, is_negative) = (at, at > 0 && bytes[at - 1] == b'-');
        let signed = |float: f64| Number::Float(if is_negative { -float } else { float });
        if bytes[at].is_ascii_alphabetic() || bytes[at] == b'_' {
            at += bytes[at..]
                .iter()
                .take_while(|it| it.is_ascii_alphanumeric() || **it == b'_')
                .count();
            numbers.extend(match &text[start..at] {
                "inf" => Some(signed(f64::INFINITY)),
                "NaN" => Some(Number::Float(f64::NAN)),
                _ => None,
            });
        } else if is_digit(at) {
            at = digits_from(at);
            if bytes.get(at) == Some(&b'.') && is_digit(at + 1) {
                at = digits_from(at + 1);
            }
            let exponent = at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'-' | b'+')));
            if bytes.get(at) == Some(&b'e') && is_digit(exponent) {
                at = digits_from(exponent);
            }
            numbers.extend(match text[start..at].parse() {
                Ok(magnitude) => Some(Number::Whole { is_negative, magnitude }),
                Err(_) => text[start..at].parse().ok().map(signed),
            });
        } else {
            at += 1;
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_rust_prints_them() {
        let numbers = numbers_in("U256(é, -7, 0.5, 1e-3, 2..4, -inf, x1)");
        let values = Vec::from_iter(numbers.into_iter().map(Number::value));
        assert_eq!(values, [-7.0, 0.5, 0.001, 2.0, 4.0, f64::NEG_INFINITY]);
    }

    #[test]
    fn large_neighbours_differ_by_one() {
        let [a, b] = numbers_in("-18446744073709551616 -18446744073709551617")[..] else {
            panic!()
        };
        assert_eq!((a.minus(b), b.minus(a)), (1.0, -1.0));
    }
}
