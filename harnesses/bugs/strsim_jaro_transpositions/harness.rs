//! A metamorphic relation: swapping the arguments changes nothing.

use oraclefuzz::{check, diff, subject, target};

target!(|(a, b): (String, String)| {
    let (ab, ba) = (subject(|| strsim::jaro(&a, &b)), subject(|| strsim::jaro(&b, &a)));
    check!("symmetric", diff(ab, ba).abs(1e-9));
});
