//! For cargo-fuzz. It also reports what libFuzzer does not: the input lengths, and an exact time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub use libfuzzer_sys::{Corpus, fuzz_target};

static INPUT_BYTES: AtomicU64 = AtomicU64::new(0);
static STARTED: OnceLock<Instant> = OnceLock::new();

pub fn start() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    crate::silence_panics();
    STARTED.get_or_init(Instant::now);
    atexit(report);
}

pub extern "C" fn report() {
    eprintln!("stat::input_bytes: {}", INPUT_BYTES.load(Relaxed));
    eprintln!("stat::seconds: {}", STARTED.get().map_or(0.0, |it| it.elapsed().as_secs_f64()));
}

#[inline(always)]
pub fn count_input(bytes: &[u8]) {
    INPUT_BYTES.store(INPUT_BYTES.load(Relaxed).wrapping_add(bytes.len() as u64), Relaxed);
}

#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        use $crate::libfuzzer::Corpus;

        $crate::libfuzzer::fuzz_target!(init: $crate::libfuzzer::start(), |bytes: &[u8]| -> Corpus {
            let bytes = $crate::recording::instead_of(bytes);
            $crate::libfuzzer::count_input(bytes);
            if $crate::decode_and_run(bytes, $closure) { Corpus::Keep } else { Corpus::Reject }
        });
    };
}
