//! The subject fills a table on its first run.

use std::sync::OnceLock;

use oraclefuzz::{check, subject, target};

static TABLE: OnceLock<usize> = OnceLock::new();

target!(|program: &[u8]| {
    let digits = subject(|| {
        subjects::evaluate(program);
        *TABLE.get_or_init(|| subjects::count_digits(std::hint::black_box(b"a1b2")))
    });
    check!("is filled", digits == 2);
});
