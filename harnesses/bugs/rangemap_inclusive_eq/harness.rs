//! An invariant: two sets are equal exactly when they have the same members.

use oraclefuzz::{check_eq, output, subject, target};
use rangemap::RangeInclusiveSet;

type Spans = Vec<(u8, u8)>;

target!(|(left, right): (Spans, Spans)| {
    let [left, right]: [RangeInclusiveSet<u8>; 2] =
        [left, right].map(|spans| spans.into_iter().map(|(a, b)| a.min(b)..=a.max(b)).collect());
    let same_members = (0..=255).all(|key| left.contains(&key) == right.contains(&key));
    let equal = subject(|| left == right);
    output!("equal", equal);
    check_eq!("equal means same members", equal, same_members);
});
