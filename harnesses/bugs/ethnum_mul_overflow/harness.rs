//! A reference: the product of big integers, if that fits.

use ethnum::U256;
use num_bigint::BigUint;
use oraclefuzz::{check, diff, output, subject, target};

fn big(number: U256) -> BigUint {
    (BigUint::from(*number.high()) << 128) + *number.low()
}

target!(|(a_high, a_low, b_high, b_low): (u128, u128, u128, u128)| {
    let (a, b) = (U256::from_words(a_high, a_low), U256::from_words(b_high, b_low));
    let exact = Some(big(a) * big(b)).filter(|product| product.bits() <= 256);
    let product = subject(|| a.checked_mul(b));
    output!("product", product);
    check!("is exact or none", diff(product.map(big), exact));
});
