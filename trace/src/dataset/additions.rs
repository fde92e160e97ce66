//! Keeps what a user has added to the rows of a dataset, so that writing the rows again loses
//! nothing.

use serde_json::{Map, Value};

/// The data in a stored row that a [`Row`](super::Row) has no field for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Additions {
    /// The text of the row's `label_source`, if it is not one of the sources that OracleFuzz
    /// writes.
    pub(super) label_source: Option<String>,
    pub(super) fields: Map<String, Value>,
}

impl Additions {
    /// Returns the addition that names a row's cause. The writer must [expect causes](super::Writer::expect_causes).
    pub fn cause(id: &str) -> Self {
        Self { label_source: None, fields: Map::from_iter([(super::CAUSE.to_owned(), id.into())]) }
    }
}
