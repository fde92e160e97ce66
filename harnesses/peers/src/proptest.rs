//! For proptest: draws values with its default strategies until an oracle fails, and prints the
//! value that it shrinks the failure to. Only the oracle named in `ORACLE` counts, if that is set.
//!
//! With the feature `property`, the harness becomes a test, which `cargo test` or `cargo oraclefuzz test` runs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use ::proptest::prelude::*;
use ::proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use ::proptest::{collection, option};

/// The time for drawing values. Shrinking has no limit.
const TIME: Duration = Duration::from_secs(5);

/// The pattern of a text. proptest's default has no line break and at most 32 characters, which many bugs need more than.
const TEXT: &str = if cfg!(feature = "property") { "(?s).{0,256}" } else { r"\PC*" };

thread_local! {
    static HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

/// A type of input that proptest can draw. It has no strategies of its own for borrowed types.
pub trait Drawn: Debug + Clone + 'static {
    fn strategy() -> BoxedStrategy<Self>;
}

macro_rules! drawn {
    ($($own:ty)+; $([$($part:ident)*] $type:ty => $strategy:expr,)+) => {
        $(impl Drawn for $own {
            fn strategy() -> BoxedStrategy<Self> {
                any::<Self>().boxed()
            }
        })+
        $(impl<$($part: Drawn),*> Drawn for $type {
            fn strategy() -> BoxedStrategy<Self> {
                $strategy.boxed()
            }
        })+
    };
}

drawn! {
    bool u8 u16 u32 u64 u128 i8 i16 i32 i64 f32 f64 BTreeSet<u8>;
    [] String => TEXT,
    [] &'static str => String::strategy().prop_map(|it| &*it.leak()),
    [] &'static [u8] => Vec::<u8>::strategy().prop_map(|it| &*it.leak()),
    [A] Vec<A> => collection::vec(A::strategy(), collection::SizeRange::default()),
    [A] Option<A> => option::of(A::strategy()),
    [A B] (A, B) => (A::strategy(), B::strategy()),
    [A B C] (A, B, C) => (A::strategy(), B::strategy(), C::strategy()),
    [A B C D] (A, B, C, D) => (A::strategy(), B::strategy(), C::strategy(), D::strategy()),
    [A B C D E] (A, B, C, D, E) =>
        (A::strategy(), B::strategy(), C::strategy(), D::strategy(), E::strategy()),
}

pub fn failed(oracle: &str) {
    if std::env::var("ORACLE").ok().is_none_or(|wanted| wanted == oracle) {
        HAS_FAILED.set(true);
    }
}

pub fn shrink<T: Drawn>(body: impl Fn(T)) {
    crate::silence_panics();
    let test = |input: T| {
        if holds(&body, input) { Ok(()) } else { Err(TestCaseError::fail("an oracle failed")) }
    };
    let (strategy, started) = (T::strategy(), Instant::now());
    for seed in (1..).take_while(|_| started.elapsed() < TIME) {
        let config = Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 1_000_000,
            ..Config::default()
        };
        if let Err(TestError::Fail(_, input)) = TestRunner::new(config).run(&strategy, test) {
            return println!("{input:?}");
        }
    }
}

/// Returns the strategy for the input of `body`.
pub fn strategy_for<T: Drawn>(_body: &impl Fn(T)) -> BoxedStrategy<T> {
    T::strategy()
}

/// Returns whether no oracle of `body` fails for `input`.
pub fn holds<T>(body: impl Fn(T), input: T) -> bool {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| body(input)));
    !HAS_FAILED.take()
}

/// Makes the harness an ordinary test of proptest's.
#[cfg(feature = "property")]
#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        #[test]
        fn property() {
            let body = $closure;
            $crate::silence_panics();
            ::proptest::proptest!(|(input in $crate::proptest::strategy_for(&body))| {
                ::proptest::prop_assert!($crate::proptest::holds(&body, input));
            });
        }

        fn main() {}
    };
}

#[cfg(not(feature = "property"))]
#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        fn main() {
            $crate::proptest::shrink($closure);
        }
    };
}
