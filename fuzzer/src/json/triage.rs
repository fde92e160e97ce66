//! The JSON of `triage`. `show` prints a single [`Finding`], or a single suspected run.

use serde::Serialize;

use super::finding::Finding;
use super::group::Group;

/// What `triage` prints.
#[derive(Default, Serialize)]
pub struct Triage<'a> {
    /// The findings, each with its open causes.
    pub findings: Vec<Finding<'a>>,
    /// The campaign's groups of several causes.
    pub groups: Vec<Group<'a>>,
    /// The number of findings that were left when the time ran out or a signal came.
    pub unfinished: usize,
    /// The number of causes whose experiments are possible, and not finished.
    pub unfinished_experiments: usize,
}
