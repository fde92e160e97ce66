//! All that is seen of one run, apart from its verdict.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Trace;

/// The most characters kept of a decoded input.
pub const MAX_DECODED: usize = 4096;

/// Names a comparison in the code, within one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

/// Two values that the subject compared. A `match` compares its value with a constant 0, and `memcmp` the
/// first 8 bytes of each side, in little-endian order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// Where.
    pub site: SiteId,
    /// The width of the values.
    pub bits: u8,
    /// One value.
    pub left: u64,
    /// The other.
    pub right: u64,
    /// Whether `left` stands in the code.
    pub left_is_constant: bool,
}

/// What a learned oracle may look at. Nothing in it comes from a check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    /// The input's bytes.
    pub input: Vec<u8>,
    /// The input as the harness decodes it, in its `Debug` form.
    pub decoded: Option<String>,
    /// The subject's edges.
    pub trace: Trace,
    /// The subject's comparisons, in order, if they were recorded.
    pub operands: Option<Vec<Comparison>>,
    /// The `output!` values, if they were recorded. They are sorted by name, and no name comes twice.
    pub outputs: Option<Vec<(String, Value)>>,
}

impl Observation {
    /// Keeps the start of `decoded`.
    pub fn set_decoded(&mut self, mut decoded: String) {
        decoded.truncate(decoded.char_indices().nth(MAX_DECODED).map_or(decoded.len(), |it| it.0));
        self.decoded = Some(decoded);
    }

    /// Keeps `outputs`, which are in the order of the run.
    pub fn set_outputs(&mut self, outputs: Vec<(String, Value)>) {
        let names = distinct_names(outputs.iter().map(|(name, _)| name.as_str()));
        let mut named = Vec::from_iter(names.into_iter().zip(outputs.into_iter().map(|it| it.1)));
        named.sort_by(|a, b| a.0.cmp(&b.0));
        self.outputs = Some(named);
    }
}

/// Gives each name that comes again a number, so that names can be an object's keys.
pub fn distinct_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut counts = ahash::AHashMap::new();
    let numbered = |name| match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => String::from(name),
        nth => format!("{name} #{nth}"),
    };
    names.into_iter().map(numbered).collect()
}
