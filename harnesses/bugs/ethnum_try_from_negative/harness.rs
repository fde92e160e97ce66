//! A reference: the same conversion from `i64`.

use ethnum::I256;
use oraclefuzz::{check, diff, output, subject, target};

target!(|number: i64| {
    let narrowed = subject(|| i32::try_from(I256::from(number)).ok());
    output!("narrowed", narrowed);
    check!("as from i64", diff(narrowed, i32::try_from(number).ok()));
});
