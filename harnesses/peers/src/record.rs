//! For our own engine, as the harness is, but keeping an even sample of the inputs that it runs.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use real::arbitrary::{Arbitrary, Result, Unstructured};
pub use real::target as real_target;

/// A prime, so that it does not keep step with any of the engine's loops.
const EVERY: u64 = 211;

/// Decodes as `T` does. Now and then it first adds the bytes, behind their length, to `RECORDING`.
#[derive(Debug)]
pub struct Recorded<T>(pub T);

impl<'a, T: Arbitrary<'a>> Arbitrary<'a> for Recorded<T> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> Result<Self> {
        T::arbitrary(bytes).map(Self)
    }

    fn arbitrary_take_rest(bytes: Unstructured<'a>) -> Result<Self> {
        let bytes = crate::recording::instead_of(bytes.take_rest());
        record(bytes);
        T::arbitrary_take_rest(Unstructured::new(bytes)).map(Self)
    }

    fn size_hint(depth: usize) -> (usize, Option<usize>) {
        T::size_hint(depth)
    }
}

fn record(bytes: &[u8]) {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        File::options().append(true).create(true).open(std::env::var_os("RECORDING")?).ok()
    });
    if RUNS.fetch_add(1, Relaxed) % EVERY == EVERY - 1
        && let Some(mut file) = FILE.as_ref()
    {
        let _ = file.write_all(&[&(bytes.len() as u32).to_le_bytes(), bytes].concat());
    }
}

#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        $crate::record::real_target!(|input: $crate::record::Recorded<_>| ($closure)(input.0));
    };
}
