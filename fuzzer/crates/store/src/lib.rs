//! This crate owns every record that a campaign saves, and the corpus folder.
//!
//! The crate is internal to `cargo-oraclefuzz`, and its interface may change in any release.

#![forbid(unsafe_code)]
#![deny(clippy::print_stdout, clippy::print_stderr)]
#![allow(missing_docs, reason = "an item is public only for the layers above")]

pub mod campaign_inputs;
pub mod confirmed;
pub mod corpus_folder;
pub mod database;
pub mod disk_full;
pub mod failure_summary;
pub mod groups;
pub mod known_findings;
pub mod last_run;
pub mod mined_invariants;
mod named_cause;
pub mod own_notes;
pub mod suppressions;
