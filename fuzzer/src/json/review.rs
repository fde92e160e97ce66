//! The JSON of `review`.

use oraclefuzz_store::database::FindingId;
use serde::Serialize;

use super::labels::LabelledRun;
use super::rule::Rule;

/// What `review` prints.
#[derive(Serialize)]
pub struct Review<'a> {
    /// The runs that the person labelled in this call, in the order of the answers.
    pub answered: Vec<LabelledRun>,
    /// The numbers of labelled runs that the campaign has now.
    pub counts: Counts,
    /// The id of the finding that the confirmed runs make, if there is one.
    pub finding: Option<FindingId>,
    /// A short rule that comes near to the model, if there is one.
    pub rule: Option<Rule<'a>>,
    /// Whether further labels are unlikely to help.
    pub is_settled: bool,
}

/// The numbers of runs that are labelled as passing and as failing.
#[derive(Serialize)]
pub struct Counts {
    pub pass: u64,
    pub fail: u64,
}
