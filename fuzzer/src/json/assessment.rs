//! The JSON of a model's recall on each way of failing.

use oraclefuzz_learned::{Assessment, Reason};
use serde::Serialize;

#[derive(Serialize)]
pub struct Recall {
    /// The recall on the failing runs of each oracle.
    oracles: Vec<OfReason>,
    /// The same for each cause, if the dataset has its rows sorted into causes.
    causes: Vec<OfReason>,
    /// The number of runs that got no verdict. They count as not suspected.
    unknown: u64,
}

#[derive(Serialize)]
struct OfReason {
    /// The oracle's name, or the cause's id.
    name: String,
    /// The number of runs that fail in this way.
    failing: u64,
    /// The number of those that the model suspects.
    found: u64,
    recall: f64,
}

impl Recall {
    pub fn new(assessment: &Assessment) -> Self {
        let mut all = Self { oracles: Vec::new(), causes: Vec::new(), unknown: assessment.unknown };
        for (reason, scores) in &assessment.by_reason {
            let (list, name) = match reason {
                Reason::Oracle(name) => (&mut all.oracles, name),
                Reason::Cause(id) => (&mut all.causes, id),
            };
            list.push(OfReason {
                name: name.clone(),
                failing: scores.failing(),
                found: scores.true_positives,
                recall: scores.recall(),
            });
        }
        all
    }
}
