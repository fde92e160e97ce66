//! A budget by the clock.

use std::time::Duration;

use kinds::buggy;
use oraclefuzz::{budget, check, target};

/// The bug: it waits for nothing.
fn greet(bytes: &[u8]) {
    if buggy() && bytes == b"zzz" {
        std::thread::sleep(Duration::from_millis(250));
    }
}

target!(|bytes: &[u8]| {
    check!("prompt", budget::time(Duration::from_millis(200), || greet(bytes)));
});
