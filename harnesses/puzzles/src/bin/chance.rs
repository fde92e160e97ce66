//! Fails for every other run of the inputs that start with `C`, as a coin decides.

use std::hash::{BuildHasher, RandomState};

use oraclefuzz::{check, target};

target!(|data: &[u8]| {
    check!("is lucky", !data.starts_with(b"C") || RandomState::new().hash_one(0).is_multiple_of(2));
});
