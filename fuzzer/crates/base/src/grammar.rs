//! Loads a grammar file.

use std::path::Path;

use anyhow::{Result, anyhow};
use oraclefuzz_trace::grammar::Grammar;

use crate::display::{shorten, show_path};
use crate::formats::grammar::{MAX_GRAMMAR, parse};
use crate::input_files::read_up_to;

/// The most characters of an error, which may quote the file.
const LONGEST_ERROR: usize = 400;

/// Returns the grammar at `path`, or an error that names the file and the line.
pub fn load(path: &Path) -> Result<Grammar> {
    parse(&read_up_to(path, MAX_GRAMMAR)?).map_err(|error| {
        anyhow!(
            "the grammar {}, {}",
            show_path(path),
            shorten(&error.to_string(), LONGEST_ERROR, "…")
        )
    })
}
