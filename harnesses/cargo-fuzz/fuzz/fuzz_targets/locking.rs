//! Its panics poison a lock, which under libFuzzer no later run would meet.
#![no_main]

use std::sync::Mutex;

static TOTAL: Mutex<u64> = Mutex::new(0);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut total = TOTAL.lock().unwrap();
    *total += 1;
    assert!(data != b"one", "one");
    assert!(data != b"two!", "two");
});
