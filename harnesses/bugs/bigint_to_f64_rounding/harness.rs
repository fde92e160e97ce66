//! A reference: the language's own cast.

use num_bigint::BigUint;
use num_traits::ToPrimitive;
use oraclefuzz::{check, diff, subject, target};

target!(|number: u128| {
    check!(
        "rounds as a cast",
        diff(subject(|| BigUint::from(number).to_f64()), Some(number as f64))
    );
});
