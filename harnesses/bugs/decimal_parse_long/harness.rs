//! An invariant: text with too many digits parses to the nearest decimal.

use num_bigint::{BigInt, Sign};
use oraclefuzz::{assume, check, output, subject, target};
use rust_decimal::Decimal;

target!(|(bytes, point): (Vec<u8>, u8)| {
    let digits: Vec<u8> = bytes.iter().map(|byte| byte % 10).collect();
    let whole = 1 + usize::from(point) % digits.len().max(1);
    assume!(whole < digits.len());
    let mut text: String = digits.iter().map(|digit| char::from(b'0' + digit)).collect();
    text.insert(whole, '.');
    if let Ok(parsed) = subject(|| text.parse::<Decimal>()) {
        output!("parsed", parsed);
        let ten = |power| BigInt::from(10).pow(power);
        // Both sides are multiplied by all their denominators.
        let last_digit = ten((digits.len() - whole) as u32);
        let exact = BigInt::from_radix_be(Sign::Plus, &digits, 10).unwrap() * ten(parsed.scale());
        let twice_the_error: BigInt = 2 * (parsed.mantissa() * &last_digit - exact);
        check!(
            "is nearest",
            twice_the_error.magnitude() <= last_digit.magnitude(),
            "{text} gave {parsed}"
        );
    }
});
