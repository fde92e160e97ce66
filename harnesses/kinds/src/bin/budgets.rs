//! Budgets for an input's size.

use std::hint::black_box;

use kinds::buggy;
use oraclefuzz::{budget, check, target};

/// The bug: it searches all that it has kept for each byte.
fn count_repeats(bytes: &[u8]) -> usize {
    let mut seen = [false; 256];
    let mut is_repeat = |at: usize| match buggy() {
        true => bytes[..at].iter().filter(|earlier| black_box(**earlier == bytes[at])).count() > 0,
        false => std::mem::replace(&mut seen[usize::from(bytes[at])], true),
    };
    (0..bytes.len()).filter(|&at| is_repeat(at)).count()
}

/// The bug: it trusts a length prefix.
fn read_record(bytes: &[u8]) -> Vec<u8> {
    let [high, low, rest @ ..] = bytes else { return Vec::new() };
    let len = usize::from(u16::from_be_bytes([*high, *low]));
    let mut record = Vec::with_capacity(if buggy() { len } else { len.min(rest.len()) });
    record.extend(rest.iter().take(len));
    record
}

target!(|bytes: &[u8]| {
    check!("linear time", budget::edges(100 + 30 * bytes.len(), || count_repeats(bytes)));
    check!("linear memory", budget::bytes(100 + 2 * bytes.len(), || read_record(bytes)));
});
