//! `oraclefuzz`'s names as a cargo-fuzz user would write them, so that libFuzzer runs the same
//! bodies and pays for nothing of ours. It also adds up input lengths, which libFuzzer does not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static INPUT_BYTES: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn subject<T>(f: impl FnOnce() -> T) -> T {
    f()
}

#[inline(always)]
pub fn count_input(bytes: &[u8]) {
    INPUT_BYTES.store(INPUT_BYTES.load(Relaxed).wrapping_add(bytes.len() as u64), Relaxed);
}

pub fn report_at_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    extern "C" fn report() {
        eprintln!("stat::input_bytes: {}", INPUT_BYTES.load(Relaxed));
    }
    atexit(report);
}

/// Decodes as `fuzz_target!` does for a typed input, after counting the bytes.
#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        #[inline(always)]
        fn decode_and_run<'a, T>(bytes: &'a [u8], body: impl FnOnce(T)) -> libfuzzer_sys::Corpus
        where
            T: libfuzzer_sys::arbitrary::Arbitrary<'a>,
        {
            if bytes.len() < T::size_hint(0).0 {
                return libfuzzer_sys::Corpus::Reject;
            }
            let input = T::arbitrary_take_rest(libfuzzer_sys::arbitrary::Unstructured::new(bytes));
            input.map(body).map_or(libfuzzer_sys::Corpus::Reject, Into::into)
        }

        libfuzzer_sys::fuzz_target!(init: $crate::report_at_exit(), |bytes: &[u8]| -> libfuzzer_sys::Corpus {
            $crate::count_input(bytes);
            decode_and_run(bytes, $closure)
        });
    };
}

#[macro_export]
macro_rules! check {
    ($name:expr, $($rest:tt)+) => { assert!($($rest)+) };
}

#[macro_export]
macro_rules! check_eq {
    ($name:expr, $($rest:tt)+) => { assert_eq!($($rest)+) };
}
