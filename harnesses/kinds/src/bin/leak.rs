//! A leak on an error path, beside a cache that is no leak.

use std::sync::Mutex;

use oraclefuzz::{subject, target};

static CACHE: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn parse(data: &[u8]) {
    let buffer = std::hint::black_box(vec![0_u8; 100]); // allocates
    if data.starts_with(b"oops") && kinds::buggy() {
        std::mem::forget(buffer);
    } else if data == b"cache" {
        CACHE.lock().unwrap().push("kept".to_owned());
    }
}

target!(|data: &[u8]| subject(|| parse(data)));
