//! Hangs on one first byte in eight, and hides a bug behind the others.

use std::hint::black_box;

use oraclefuzz::{check, target};

target!(|data: &[u8]| {
    while black_box(data.first().is_some_and(|byte| byte % 8 == 7)) {}
    check!("behind the hangs", !data.starts_with(b"needle"));
});
