//! For AFL++, through afl.rs.

pub use ::afl::fuzz;

#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        fn main() {
            $crate::silence_panics();
            $crate::afl::fuzz(false, |bytes| _ = $crate::decode_and_run(bytes, $closure));
        }
    };
}
