//! `oraclefuzz`'s names with plain assertions behind them, so that other engines run the same
//! harness bodies, and pay for no counting, tracing or steering of ours.

#[cfg(feature = "afl")]
pub mod afl;
#[cfg(feature = "bare")]
pub mod bare;
#[cfg(feature = "libfuzzer")]
pub mod libfuzzer;
#[cfg(feature = "proptest")]
pub mod proptest;
#[cfg(feature = "record")]
pub mod record;
pub mod recording;

use std::panic::{self, AssertUnwindSafe};

use real::arbitrary::{Arbitrary, Unstructured};
pub use real::{Judgement, Verdict, arbitrary, bound, diff, model, relation, vote};
#[cfg(feature = "record")]
pub use real::{assume, check, check_eq, output, subject};

#[cfg(not(feature = "record"))]
mod assertions {
    #[inline(always)]
    pub fn subject<T>(f: impl FnOnce() -> T) -> T {
        f()
    }

    #[macro_export]
    macro_rules! check {
        ($name:expr, $judgement:expr $(, $($message:tt)*)?) => {
            if $crate::Judgement::verdict(&$judgement) == $crate::Verdict::Fail {
                $crate::failed($name);
            }
        };
    }

    #[macro_export]
    macro_rules! check_eq {
        ($name:expr, $left:expr, $right:expr $(, $($message:tt)*)?) => {
            $crate::check!($name, PartialEq::eq(&$left, &$right))
        };
    }

    #[macro_export]
    macro_rules! sometimes {
        ($name:expr, $condition:expr) => {
            _ = $condition
        };
    }

    #[macro_export]
    macro_rules! output {
        ($name:expr, $value:expr) => {
            _ = &$value
        };
    }

    #[macro_export]
    macro_rules! assume {
        ($condition:expr $(, $reason:literal)?) => {
            if !$condition {
                return;
            }
        };
    }
}
#[cfg(not(feature = "record"))]
pub use assertions::subject;

#[cfg(feature = "proptest")]
pub use self::proptest::failed;

/// Ends the process, unless `IGNORE_FAILURES` is set for counting coverage or for timing.
#[cold]
#[cfg(not(feature = "proptest"))]
pub fn failed(oracle: &str) {
    if std::env::var_os("IGNORE_FAILURES").is_none() {
        eprintln!("oracle {oracle:?} failed");
        #[cfg(feature = "libfuzzer")]
        libfuzzer::report();
        std::process::abort();
    }
}

/// Only a failed oracle finds a benchmark's bug, so a panic of the subject's must not end a trial.
pub fn silence_panics() {
    panic::set_hook(Box::new(|_| {}));
}

/// Decodes as `fuzz_target!` does for a typed input, and returns whether that worked.
#[inline(always)]
pub fn decode_and_run<'a, T: Arbitrary<'a>>(bytes: &'a [u8], body: impl FnOnce(T)) -> bool {
    let run = || T::arbitrary_take_rest(Unstructured::new(bytes)).map(body).is_ok();
    bytes.len() >= T::size_hint(0).0 && panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or(true)
}
