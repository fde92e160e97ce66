//! Each word kills the process in its own way.

use std::hint::black_box;

use oraclefuzz::{check, subject, target};

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn recurse_on_a_thread(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse_on_a_thread(depth + 2)) + 2 }
}

fn run(word: &[u8]) {
    match word {
        b"abort" => std::process::abort(), // aborts
        // SAFETY: none. This is the planted bug.
        b"segv" => unsafe {
            std::ptr::without_provenance_mut::<u8>(black_box(8)).write_volatile(1)
        },
        b"exit" => std::process::exit(0),
        b"recurse" => _ = black_box(recurse(0)),
        b"thread" => _ = std::thread::spawn(|| recurse_on_a_thread(0)).join(),
        b"huge" => _ = black_box(Vec::<u8>::with_capacity(black_box(8 << 30))), // asks for too much
        b"ask first" => _ = black_box(Vec::<u8>::new().try_reserve(black_box(8 << 30))),
        b"hang" => while black_box(true) {},
        b"grow" => loop {
            black_box(vec![1_u8; 1 << 20].leak());
            std::thread::sleep(std::time::Duration::from_micros(100));
        },
        _ => {}
    }
}

target!(|data: &[u8]| {
    check!("before the fault", data != b"abort");
    subject(|| run(data));
    check!("after many faults", !data.starts_with(b"abort, retry, fail"));
});
