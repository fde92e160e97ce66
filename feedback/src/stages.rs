//! Stages make and run the inputs of a turn, which is the work that the fuzzer does on one corpus entry.

pub mod boundaries;
pub mod comparisons;
pub mod constants;
pub mod custom;
pub mod fields;
pub mod grammar;
pub mod growth;
pub mod havoc;
pub mod jobs;
pub mod lookalikes;
pub mod picks;
mod restart;
pub mod revisit;
pub mod structure;
pub mod suggestions;
pub mod trim;
