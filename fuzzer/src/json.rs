//! The objects that the commands print for `--json`, as types.
//!
//! Users' scripts depend on these field names, so a field may be added but never renamed. A field
//! that is `None` is printed as `null`, unless its comment says that it is absent.

pub mod assessment;
pub mod auto;
pub mod bisect;
pub mod cause;
pub mod cmin;
pub mod completions;
pub mod coverage;
pub mod evaluate;
pub mod export;
pub mod failure;
pub mod finding;
pub mod findings;
pub mod group;
pub mod labels;
pub mod mark;
pub mod merge;
pub mod mine;
pub mod model;
pub mod oracle;
pub mod package;
pub mod regress;
pub mod replay;
pub mod report;
pub mod review;
pub mod rule;
pub mod run;
pub mod score;
pub mod snapshot;
pub mod suite;
pub mod suspected_run;
pub mod trace;
pub mod triage;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

/// The whole object that a command prints.
#[derive(Serialize)]
pub struct Printed {
    /// The command's own object, or an [`error`].
    #[serde(flatten)]
    pub fields: Value,
    /// Every warning that the command printed, each once.
    pub warnings: Vec<String>,
}

/// The object that stands in for a command's own when the command cannot do its job.
#[derive(Serialize)]
struct Error<'a> {
    /// The message, with its causes.
    error: &'a str,
}

/// Returns the object that reports an error.
pub fn error(message: &str) -> Value {
    to_value(&Error { error: message })
}

/// Converts one of this module's objects to a value, whose keys are printed in alphabetical order.
pub fn to_value(object: &impl Serialize) -> Value {
    serde_json::to_value(object).expect("every map in these objects has text keys")
}

/// Returns a path as text. JSON cannot hold bytes that are not UTF-8, so such bytes are replaced.
pub fn path_text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}
