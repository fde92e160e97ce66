//! Each byte takes one arm of a `match`.

use oraclefuzz::{check, output, subject, target};

target!(|program: &[u8]| {
    let value = subject(|| subjects::evaluate(program));
    output!("value", value);
    check!("is deterministic", value == subjects::evaluate(program));
});
