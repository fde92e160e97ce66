//! The command's readers, compiled without the rest of it.
#![cfg(not(test))]

#[path = "../../../fuzzer/src/formats/mod.rs"]
pub mod formats;
