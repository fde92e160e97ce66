//! Correct code, for mutants to break and for invariants to be found in.
#![deny(warnings)]
#![doc = include_str!("../../NOTE.txt")]

pub mod hazards;
pub mod sort;
pub mod survey;
