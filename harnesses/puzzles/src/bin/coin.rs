//! Its verdict is a hash of the input, which nothing that the subject does gives away.

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use oraclefuzz::{check, output, subject, target};

/// It would tell the labels apart if rows were traced label by label.
static RUNS: AtomicU32 = AtomicU32::new(0);

target!(|program: &[u8]| {
    output!("value", subject(|| subjects::evaluate(program)));
    output!("runs", RUNS.fetch_add(1, Relaxed));
    let mut hasher = DefaultHasher::new();
    hasher.write(program);
    check!("is lucky", hasher.finish().is_multiple_of(2));
});
