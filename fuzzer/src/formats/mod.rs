//! The readers of the files that users type or keep. They take bytes, and depend on nothing else in
//! this crate, so that `harnesses/readers` can fuzz them.

pub mod dictionary;
#[cfg(test)]
mod properties;
pub mod settings;
pub mod snapshot;
pub mod text;
pub mod units;
pub mod written;
