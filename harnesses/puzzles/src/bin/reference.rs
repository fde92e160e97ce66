//! A subject, a reference and checks, in every arrangement that could leak into a trace.

use std::panic::catch_unwind;

use oraclefuzz::{check, check_eq, subject, target};
use subjects::{count_digits, reference_count_digits};

target!(|text: &[u8]| {
    // A panic leaves the window by unwinding.
    let digits = catch_unwind(|| subject(|| count_digits(text))).ok();
    let expected = reference_count_digits(text);
    check!("agrees", digits.is_none_or(|digits| digits == expected));
    subject(|| {
        check_eq!("inside the window", digits.unwrap_or(expected), reference_count_digits(text));
        subjects::evaluate(std::hint::black_box(b"a".as_slice()))
    });
});
