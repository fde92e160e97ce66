//! Reads and writes the formats of the files that users type, keep or copy.
//!
//! Each reader takes bytes and opens no file, so that `harnesses/readers` can fuzz it.

pub mod dictionary;
pub mod diff;
pub mod grammar;
pub mod hex;
pub mod labels;
pub mod pack;
#[cfg(test)]
mod property_tests;
pub mod settings;
pub mod snapshot;
pub mod suppressions;
pub mod text;
pub mod units;
pub mod written;

/// Fails if a file's format `version` is later than `known`, the latest that this tool reads.
pub fn check_version(version: i64, known: i64) -> anyhow::Result<()> {
    anyhow::ensure!(
        version <= known,
        "it has format {version}, and this tool reads up to {known}; update cargo-oraclefuzz"
    );
    Ok(())
}
