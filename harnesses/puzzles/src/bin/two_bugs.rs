//! Two bugs under one oracle. Cutting an input of the first down to one byte meets the second.

use oraclefuzz::{check_eq, subject, target};

target!(|data: &[u8]| {
    let expected: u64 = data.iter().map(|&byte| u64::from(byte)).sum();
    check_eq!("adds up", subject(|| subjects::sum(data)), expected);
});
