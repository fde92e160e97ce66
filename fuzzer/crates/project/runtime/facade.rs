//! Stands in for `std` or `core` in a crate of tests, and differs only in the `#[test]` attribute of its preludes.
//!
//! This reaches every test without an edit, even one whose macro names the attribute by its full path.

#![no_std]

#[cfg(not(is_core))]
extern crate std as real;
#[cfg(is_core)]
use core as real;

pub use real::*;

macro_rules! preludes {
    ($($name:ident)+) => {$(
        /// The real prelude of this name, with our attribute.
        pub mod $name {
            pub use oraclefuzz_test_attribute::test;

            pub use crate::real::prelude::$name::*;
        }
    )+};
}

/// The preludes of all editions.
pub mod prelude {
    preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);
}
