//! An invariant: every string is as similar to itself as can be.

use oraclefuzz::{check_eq, subject, target};

target!(|text: String| {
    check_eq!("is like itself", subject(|| strsim::jaro(&text, &text)), 1.0);
});
