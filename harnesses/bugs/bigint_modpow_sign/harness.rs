//! A reference: the power by repeated multiplication in `i128`.

use num_bigint::BigInt;
use oraclefuzz::{assume, check, diff, output, subject, target};

target!(|(base, exponent, modulus): (i64, u8, u32)| {
    // An exponent of 1 meets another bug of this release.
    assume!(modulus >= 2 && exponent >= 2);
    let power = subject(|| BigInt::from(base).modpow(&exponent.into(), &modulus.into()));
    output!("power", power);
    let times = |power: i128, _| (power * i128::from(base)).rem_euclid(modulus.into());
    check!("as in i128", diff(power, (0..exponent).fold(1, times).into()));
});
