//! Mutators change the bytes, numbers and fields of an input.

pub mod bits;
pub mod bytes;
pub mod derivation;
pub mod fields;
pub mod items;
pub mod neighbours;
mod numbers;
pub mod terms;
pub mod values;
