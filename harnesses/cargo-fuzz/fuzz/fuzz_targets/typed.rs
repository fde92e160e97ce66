#![no_main]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;

static STARTS: AtomicU32 = AtomicU32::new(0);

#[derive(Arbitrary, Debug)]
struct Order<'a> {
    count: u16,
    name: &'a str,
}

fuzz_target!(init: STARTS.fetch_add(1, Relaxed), |order: Order<'_>| {
    assert_eq!(STARTS.load(Relaxed), 1);
    assert!(order.count != 4321 || order.name != "tea");
});
