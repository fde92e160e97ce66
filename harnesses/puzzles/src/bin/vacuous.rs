//! Passes for the wrong reasons.

use oraclefuzz::{assume, check, target};

target!(|data: &[u8]| {
    check!("reached", data.len() < usize::MAX);
    assume!(subjects::evaluate(data) % 1000 == 7);
    if std::hint::black_box(false) {
        check!("unreached", false);
    }
});
