//! A reference: the language's own cast.

use num_bigint::BigUint;
use num_traits::ToPrimitive;
use oraclefuzz::{check, diff, output, subject, target};

target!(|number: u128| {
    let float = subject(|| BigUint::from(number).to_f64());
    output!("float", float);
    check!("rounds as a cast", diff(float, Some(number as f64)));
});
