//! This crate holds what every layer of the command needs: safe file writing, deadlines, settings, file formats,
//! text for people, and notices. It knows nothing of LibAFL, SQLite or the terminal.
//!
//! The crate is internal to `cargo-oraclefuzz`, and its interface may change in any release.

#![deny(clippy::print_stdout, clippy::print_stderr)]
#![allow(missing_docs, reason = "an item is public only for the layers above")]

pub mod atomic_write;
#[cfg(any(test, feature = "corrupt-for-tests"))]
pub mod corrupt_for_tests;
pub mod deadline;
pub mod dictionary;
pub mod display;
pub mod earlier_inputs;
pub mod exit;
pub mod formats;
pub mod grammar;
pub mod input_files;
pub mod limits;
pub mod notices;
pub mod run_setup;
