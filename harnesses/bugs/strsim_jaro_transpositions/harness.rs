//! A metamorphic relation: swapping the arguments changes nothing.

use oraclefuzz::{check, diff, output, subject, target};

target!(|(a, b): (String, String)| {
    let (ab, ba) = (subject(|| strsim::jaro(&a, &b)), subject(|| strsim::jaro(&b, &a)));
    output!("scores", [ab, ba]);
    check!("symmetric", diff(ab, ba).abs(1e-9));
});
