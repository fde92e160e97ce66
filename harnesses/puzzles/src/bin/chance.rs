//! Fails one time in eight, by chance, for the inputs that start with `C`.

use std::hash::{BuildHasher, RandomState};

use oraclefuzz::{check, target};

target!(|data: &[u8]| {
    check!(
        "is lucky",
        !data.starts_with(b"C") || !RandomState::new().hash_one(0).is_multiple_of(8)
    );
});
