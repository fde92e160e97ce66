//! One oracle with a common cause of endless variety, and a rare one.

use oraclefuzz::{check, subject, target};

#[inline(never)]
fn is_wrong(data: &[u8]) -> bool {
    if data.starts_with(b"rare cause") {
        return std::hint::black_box(true);
    }
    subjects::evaluate(data).is_multiple_of(2)
}

target!(|data: &[u8]| check!("is right", !subject(|| is_wrong(data))));
