//! An invariant: a quotient is within one of its last digits of the exact one.

use num_bigint::BigInt;
use oraclefuzz::{check, output, subject, target};
use rust_decimal::Decimal;

target!(|(a, a_scale, b, b_scale): (u128, u8, u64, u8)| {
    let (a, a_scale, b_scale) = (a % (1 << 96), u32::from(a_scale % 29), u32::from(b_scale % 29));
    let dividend = Decimal::from_i128_with_scale(a as i128, a_scale);
    let divisor = Decimal::from_i128_with_scale(b.into(), b_scale);
    if let Some(quotient) = subject(|| dividend.checked_div(divisor)) {
        output!("quotient", quotient);
        let (q, ten) = (quotient.unpack(), |power| BigInt::from(10).pow(power));
        // Both sides are multiplied by all their denominators.
        let last_digit = b * ten(a_scale);
        let error = BigInt::from_slice(num_bigint::Sign::Plus, &[q.lo, q.mid, q.hi]) * &last_digit
            - a * ten(b_scale + q.scale);
        check!(
            "is near",
            error.magnitude() <= last_digit.magnitude(),
            "{dividend} / {divisor} = {quotient}"
        );
    }
});
