//! Schedulers choose the next corpus entry, and how many runs it gets.

pub mod energy;
pub mod jobs;
pub mod power;
