//! Defines what one node of a cluster tells the others about its work. Nodes send these records in
//! files called packs, and `merge` saves them.

use std::collections::BTreeMap;

use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_trace::dataset::Origin;
use oraclefuzz_trace::{BuildId, Label, PerLabel};
use serde::{Deserialize, Serialize};

use super::{Cause, FindingId, Mark, OracleCounts};

/// One call of `run` on one node. Counts belong to a shift and not to a node, so a node that starts
/// again adds to its earlier counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shift {
    /// A random number.
    pub id: u64,
    pub node: String,
    /// When the shift began, in milliseconds since 1970.
    pub started: u64,
    pub build: BuildId,
    pub other_build: Option<BuildId>,
    pub setup: Setup,
}

/// The totals of one shift so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub milliseconds: u64,
    pub executions: u64,
    pub edges: u64,
    /// The number of runs of each label that the fair sample is drawn from.
    pub runs: PerLabel<u64>,
    pub oracles: Vec<OracleCounts>,
    /// The number of runs that met each finding, by the finding's signature.
    pub hits: BTreeMap<String, u64>,
    /// For each label, every input of the node's fair sample with a key under this limit is in one
    /// of the shift's packs.
    pub sample_limits: PerLabel<u64>,
    pub sample_size: usize,
}

/// The label that a person at one node has given to a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// `None` takes an earlier label back.
    pub label: Option<Label>,
    pub origin: Origin,
    /// The hash of the outputs that the person saw.
    pub outputs: Option<String>,
    /// An id that tells apart the stores that have used the same node name.
    pub store: u64,
    /// The start time of the shift that sent the vote, and the number of packs that it had written
    /// by then. Of one store's votes on a run, the latest counts.
    pub at: (u64, u32),
}

/// All causes and marks that were made in one node's store. They replace that store's earlier notes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notes {
    /// These two are as in a [`Vote`].
    pub store: u64,
    pub at: (u64, u32),
    /// The build that the findings' signatures are from.
    pub build: BuildId,
    pub findings: Vec<Noted>,
}

/// The notes on one finding, under the ids that the node has for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Noted {
    pub id: FindingId,
    pub signature: String,
    /// Each cause with its inputs.
    pub causes: Vec<(Cause, Vec<Vec<u8>>)>,
    /// The marks of the finding and of its causes, by their ids.
    pub marks: BTreeMap<String, Mark>,
}
