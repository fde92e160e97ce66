//! An invariant: every string is as similar to itself as can be.

use oraclefuzz::{check_eq, output, subject, target};

target!(|text: String| {
    let score = subject(|| strsim::jaro(&text, &text));
    output!("score", score);
    check_eq!("is like itself", score, 1.0);
});
