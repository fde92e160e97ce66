//! Reads and writes datasets. A dataset is a self-contained folder of labelled traces, and
//! `docs/datasets.md` describes its format.

#[cfg(feature = "parquet")]
mod added_columns;
mod additions;
mod column_types;
mod files;
mod full_row;
mod lock;
mod manifest;
mod matrices;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parts;
mod reader;
mod row;
mod staging;
mod stand_in;
mod writer;

use serde::{Deserialize, Serialize};

pub use self::additions::Additions;
pub use self::full_row::FullRow;
pub use self::manifest::{Manifest, Provenance, Sampling, TwinCounter, Twins};
pub use self::matrices::{Matrix, SequenceLength};
pub use self::reader::{Lines, MAX_ROW, Reader, Rows};
pub use self::row::{LabelSource, Origin, Row};
pub use self::writer::Writer;
pub use crate::places::Places;

/// The value of the manifest's `format` field.
pub const FORMAT: &str = "oraclefuzz-dataset";
/// The value of the manifest's `format_version` field. It rises only when a field changes its
/// meaning.
pub const FORMAT_VERSION: u32 = 1;

const MANIFEST: &str = "manifest.json";
const TRACES: &str = "traces";
/// The name of a table of source locations, and the name of its id column.
type PlaceTable = [&'static str; 2];
const EDGES: PlaceTable = ["edges", "edge"];
const SITES: PlaceTable = ["sites", "site"];

/// Returns the id of an input, which is a hash of its bytes. It serves as a row's `id`, and as the
/// file name of a stored input.
pub fn input_id(input: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(input))
}

/// Returns the key by which inputs are sorted before they are traced.
///
/// The key is a hash of the input, so the order is unrelated to the labels. If it were related, a
/// counter or a cache in the subject could give the labels away.
pub fn tracing_rank(input: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(input, 0x7261_6e6b)
}

/// How a dataset's tables are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Each table is a file of JSON Lines.
    #[default]
    Jsonl,
    /// Each table is stored as Parquet. This needs the crate's `parquet` feature.
    Parquet,
}

impl Encoding {
    const ALL: [Self; 2] = [Self::Jsonl, Self::Parquet];

    fn file(self, table: &str) -> String {
        format!("{table}.{}", if self == Self::Jsonl { "jsonl" } else { "parquet" })
    }
}

/// A row of the table of edges, or of the table of sites.
#[derive(Debug, Deserialize)]
struct Place {
    #[serde(alias = "site")]
    edge: u32,
    file: String,
    line: u32,
    function: String,
    #[serde(default)]
    line_hash: Option<String>,
}

/// The name of the field that holds the id of a row's cause.
const CAUSE: &str = "cause";

#[cfg(not(feature = "parquet"))]
fn no_parquet() -> std::io::Error {
    std::io::Error::other("this program was built without the `parquet` feature")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_keeps_its_id_in_every_release() {
        // This is the published XXH3-128 hash of the empty input.
        assert_eq!(input_id(b""), "99aa06d3014798d86001c324468d497f");
    }
}
