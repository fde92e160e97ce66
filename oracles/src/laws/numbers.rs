//! Compares a number type with exact arithmetic, through the text that its values print.
//!
//! A standalone program may need only std and the subject, so the arithmetic is done here, digit by digit.

use std::cmp::Ordering;
use std::fmt::{Debug, Display, Formatter};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::str::FromStr;

use super::Law;
use super::equality::all_of;

/// A number with more digits than this is not judged, because its arithmetic would be slow.
const MOST_DIGITS: usize = 200;
/// A message shows this many digits after the point.
const SHOWN_PLACES: usize = 40;

/// The decimal digits of a whole number, the lowest first. The last one is not 0.
#[derive(Clone, PartialEq, Eq)]
struct Digits(Vec<i32>);

impl Digits {
    /// Carries between `places` that may hold any value, and that add up to no less than zero.
    fn carried(places: impl IntoIterator<Item = i32>) -> Self {
        let (mut digits, mut carry) = (Vec::from_iter(places), 0);
        for digit in &mut digits {
            (carry, *digit) = ((*digit + carry).div_euclid(10), (*digit + carry).rem_euclid(10));
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
        digits.truncate(digits.iter().rposition(|it| *it != 0).map_or(0, |at| at + 1));
        Self(digits)
    }

    fn ten_to(power: usize) -> Self {
        Self([vec![0; power], vec![1]].concat())
    }

    fn compare(&self, other: &Self) -> Ordering {
        let by_digits = || self.0.iter().rev().cmp(other.0.iter().rev());
        self.0.len().cmp(&other.0.len()).then_with(by_digits)
    }

    /// Adds `other` times a `factor` of 1 or -1.
    fn plus(&self, other: &Self, factor: i32) -> Self {
        let digit = |number: &Self, at: usize| number.0.get(at).copied().unwrap_or(0);
        let places = 0..self.0.len().max(other.0.len());
        Self::carried(places.map(|at| digit(self, at) + factor * digit(other, at)))
    }

    fn times(&self, other: &Self) -> Self {
        let mut places = vec![0; self.0.len() + other.0.len()];
        for (at, digit) in self.0.iter().enumerate().filter(|it| *it.1 != 0) {
            places[at..].iter_mut().zip(&other.0).for_each(|(place, it)| *place += digit * it);
        }
        Self::carried(places)
    }

    /// Returns the quotient and the remainder. The `divisor` must not be zero.
    fn divided(&self, divisor: &Self) -> (Self, Self) {
        // Most divisors are powers of ten.
        if *divisor == Self::ten_to(divisor.0.len() - 1) {
            let (low, high) = self.0.split_at(self.0.len().min(divisor.0.len() - 1));
            return (Self(high.to_vec()), Self::carried(low.iter().copied()));
        }
        let (mut quotient, mut rest) = (self.0.clone(), Self(Vec::new()));
        for digit in quotient.iter_mut().rev() {
            rest = Self::carried([*digit].iter().chain(&rest.0).copied());
            *digit = 0;
            while rest.compare(divisor).is_ge() {
                rest = rest.plus(divisor, -1);
                *digit += 1;
            }
        }
        (Self::carried(quotient), rest)
    }
}

/// A fraction of any size. It has the usual operators, of which `/` and `%` give `None` for a divisor of zero.
#[derive(Clone)]
pub struct Exact {
    /// This is 1 or -1.
    sign: i32,
    top: Digits,
    bottom: Digits,
    /// Whether the number comes from one that was printed as a fraction. A type that prints those has no need to round.
    is_of_fraction: bool,
}

impl Exact {
    fn whole(top: Digits) -> Self {
        Self { sign: 1, top, bottom: Digits::ten_to(0), is_of_fraction: false }
    }

    /// Returns the number in `text`, and the worth of its last digit, which is 0 in a fraction.
    fn read(text: &str) -> Option<(Self, Self)> {
        if let Some((top, bottom)) = text.split_once('/') {
            return Some((
                Self { is_of_fraction: true, ..(exact(top)? / exact(bottom)?)? },
                exact(0)?,
            ));
        }
        let (number, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = whole.chars().chain(fraction.chars()).rev();
        let digits = digits.map(|it| Some(it.to_digit(10)? as i32)).collect::<Option<Vec<_>>>()?;
        let power = i64::from(power.parse::<i32>().ok()?) - fraction.len() as i64;
        let size = digits.len().max(power.unsigned_abs() as usize);
        (!digits.is_empty() && size <= MOST_DIGITS).then_some(())?;
        let [top, bottom] = [power, -power].map(|it| Digits::ten_to(it.max(0) as usize));
        let (unit, sign) =
            (Self { bottom, ..Self::whole(top) }, if text.starts_with('-') { -1 } else { 1 });
        Some((Self { sign, ..Self::whole(Digits::carried(digits)) } * unit.clone(), unit))
    }

    /// Returns the number without its sign.
    pub fn abs(self) -> Self {
        Self { sign: 1, ..self }
    }

    /// Rounds toward zero.
    pub fn trunc(self) -> Self {
        Self { sign: self.sign, ..Self::whole(self.top.divided(&self.bottom).0) }
    }

    /// Rounds down.
    pub fn floor(self) -> Self {
        let whole = self.clone().trunc();
        if whole > self { whole - Self::whole(Digits::ten_to(0)) } else { whole }
    }

    /// Returns whether the number has no fraction.
    pub fn is_whole(&self) -> bool {
        self.top.divided(&self.bottom).1.0.is_empty()
    }

    /// Returns the remainder that has the sign of the `divisor`.
    pub fn modulo(self, divisor: Self) -> Option<Self> {
        Some(self.clone() - (self / divisor.clone())?.floor() * divisor)
    }

    /// Returns the power, unless the `exponent` is negative or has a fraction, or the power is too long to judge.
    pub fn pow(self, exponent: Self) -> Option<Self> {
        let count = usize::from(exponent.to_string().parse::<u8>().ok()?);
        (count * self.top.0.len().max(self.bottom.0.len()) <= MOST_DIGITS).then_some(())?;
        Some((0..count).fold(exact(1)?, |power, _| power * self.clone()))
    }
}

impl Neg for Exact {
    type Output = Self;

    fn neg(self) -> Self {
        Self { sign: -self.sign, ..self }
    }
}

impl Add for Exact {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (ours, theirs) = (self.top.times(&other.bottom), other.top.times(&self.bottom));
        let (sign, top) = match ours.compare(&theirs) {
            Ordering::Less => (other.sign, theirs.plus(&ours, self.sign * other.sign)),
            _ => (self.sign, ours.plus(&theirs, self.sign * other.sign)),
        };
        Self {
            sign,
            top,
            bottom: self.bottom.times(&other.bottom),
            is_of_fraction: self.is_of_fraction || other.is_of_fraction,
        }
    }
}

impl Sub for Exact {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Mul for Exact {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (top, bottom) = (self.top.times(&other.top), self.bottom.times(&other.bottom));
        Self {
            sign: self.sign * other.sign,
            top,
            bottom,
            is_of_fraction: self.is_of_fraction || other.is_of_fraction,
        }
    }
}

impl Div for Exact {
    type Output = Option<Self>;

    fn div(self, other: Self) -> Option<Self> {
        other.top.0.first()?;
        Some(self.mul(Self { top: other.bottom, bottom: other.top, ..other }))
    }
}

impl Rem for Exact {
    type Output = Option<Self>;

    fn rem(self, other: Self) -> Option<Self> {
        Some(self.clone() - (self / other.clone())?.trunc() * other)
    }
}

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Exact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let gap = self.clone() - other.clone();
        Some(if gap.top.0.is_empty() { Ordering::Equal } else { gap.sign.cmp(&0) })
    }
}

impl Display for Exact {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        let (mut digits, rest) =
            self.top.times(&Digits::ten_to(SHOWN_PLACES)).divided(&self.bottom);
        digits.0.resize(digits.0.len().max(SHOWN_PLACES + 1), 0);
        let mut text =
            String::from_iter(digits.0.iter().rev().map(|it| char::from(b'0' + *it as u8)));
        text.insert(text.len() - SHOWN_PLACES, '.');
        let sign = if self.sign < 0 && !self.top.0.is_empty() { "-" } else { "" };
        match rest.0.is_empty() {
            true => write!(f, "{sign}{}", text.trim_end_matches('0').trim_end_matches('.')),
            false => write!(f, "{sign}{text}…"),
        }
    }
}

impl Debug for Exact {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

/// Returns the number that a `value` prints, such as `-12`, `1.5e-3` or `2/3`. Any other text, or one of over 200 digits,
/// gives `None`.
pub fn exact(value: impl Display) -> Option<Exact> {
    Some(Exact::read(&value.to_string())?.0)
}

/// Returns the text that a `value` prints, if that parses to the same value. Otherwise the text may leave digits out.
pub fn in_full<T: Display + FromStr + PartialEq>(value: &T) -> Option<String> {
    Some(value.to_string()).filter(|text| text.parse().is_ok_and(|it: T| it == *value))
}

/// Judges that the `result` is off from the `wanted` number by less than 1 in the last digit that it prints. Where an
/// operand was printed as a fraction, the result must be exact.
pub fn rounds(result: impl Display, wanted: Exact) -> Law {
    let (value, unit) = Exact::read(&result.to_string())?;
    let holds = value == wanted || !wanted.is_of_fraction && (value - wanted.clone()).abs() < unit;
    Some(if holds { Ok(()) } else { Err(format!("{result} is not {wanted}")) })
}

/// Judges that no number with as many digits as the `result` is nearer to the `wanted` one.
pub fn nearest(result: impl Display, wanted: Exact) -> Law {
    let (value, unit) = Exact::read(&result.to_string())?;
    let holds = (value - wanted.clone()).abs() * exact(2)? <= unit;
    Some(if holds { Ok(()) } else { Err(format!("{result} is not the nearest to {wanted}")) })
}

/// Judges that the `result` is the root of this `degree` of a `number`, to within 1 in its last digit.
pub fn root(result: impl Display, number: Exact, degree: u8) -> Law {
    let (value, unit) = Exact::read(&result.to_string())?;
    let has_wrong_sign = value.clone() * number.clone() < exact(0)?;
    let (value, number) = (value.abs(), number.abs());
    let power = |base: Exact| base.pow(exact(degree)?);
    let (low, high) = (power(value.clone() - unit.clone())?, power(value.clone() + unit.clone())?);
    let holds = power(value.clone())? == number || (value < unit || low < number) && number < high;
    all_of(
        &[(holds && !has_wrong_sign, "the result is not the root")],
        &(format_args!("{result}"), number),
    )
}

/// Judges that two floats agree in their first four digits, or are both within 1e-30 of zero, or are both NaN.
pub fn near(result: f64, wanted: f64) -> Law {
    let holds = result == wanted
        || wanted.is_finite() && (result - wanted).abs() <= 1e-4 * wanted.abs() + 1e-30
        || result.is_nan() && wanted.is_nan();
    Some(if holds { Ok(()) } else { Err(format!("{result:?} is not near {wanted:?}")) })
}
