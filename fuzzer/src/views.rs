//! Turns results into text for the terminal. A view returns its text, and prints nothing.
//!
//! A view whose text may have any number of parts, or none, returns a list. Each part is then
//! printed on a line of its own.

pub mod auto;
pub mod bisect;
pub mod cause;
pub mod coverage;
mod depth;
pub mod evaluate;
pub mod fields;
pub mod finding;
pub mod group;
pub mod labels;
pub mod merge;
pub mod mine;
pub mod model;
pub mod replay;
pub mod review;
pub mod rule;
pub mod run;
pub mod score;
pub mod snapshot;
pub mod steps;
pub mod suite;
pub mod suspected_run;
mod suspects;
pub mod verdict;
