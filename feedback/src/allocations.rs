//! Counts the bytes that a harness library asks of `malloc`, whose calls it is linked to make here.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static BYTES: AtomicU64 = AtomicU64::new(0);

/// All that has been asked for so far. It wraps around, and racing threads may lose some.
pub fn bytes() -> u64 {
    BYTES.load(Relaxed)
}

macro_rules! counted {
    ($($name:ident($($argument:ident: $type:ty),+) -> $result:ty, $size:expr;)+) => {$(
        /// Counts, and calls libc's function of this name.
        ///
        /// # Safety
        ///
        /// As for that function.
        pub unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            BYTES.store(bytes().wrapping_add($size as u64), Relaxed);
            // SAFETY: passed on to the caller.
            unsafe { libc::$name($($argument),+) }
        }
    )+};
}

counted! {
    malloc(size: usize) -> *mut c_void, size;
    calloc(count: usize, size: usize) -> *mut c_void, count.wrapping_mul(size);
    realloc(old: *mut c_void, size: usize) -> *mut c_void, size;
    posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int, size;
}
