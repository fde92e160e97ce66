//! Three implementations vote.

use oraclefuzz::{check, subject, target, vote};

fn by_shifting(a: u32, b: u32) -> u32 {
    // The bug: the sum wraps.
    if kinds::buggy() { a.wrapping_add(b) >> 1 } else { (a >> 1) + (b >> 1) + (a & b & 1) }
}

target!(|(a, b): (u32, u32)| {
    let answers = subject(|| {
        [
            ("shifting", by_shifting(a, b)),
            ("bits", (a & b) + ((a ^ b) >> 1)),
            ("std", a.midpoint(b)),
        ]
    });
    check!(
        "midpoints agree",
        vote(answers).arbiter(|| u32::try_from((u64::from(a) + u64::from(b)) / 2).ok())
    );
});
