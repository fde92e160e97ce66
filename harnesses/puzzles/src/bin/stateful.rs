//! Fails for reasons that are not in the input.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use oraclefuzz::{check, target};

static RUNS: AtomicU64 = AtomicU64::new(0);

target!(|data: &[u8]| {
    println!("\x1b[2Jrunning {data:?}");
    check!("not the hundredth run", RUNS.fetch_add(1, Relaxed) % 100 != 99);
});
