//! What a dataset says of itself.

use std::collections::BTreeMap;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use super::{Encoding, LabelSource, Matrix};
use crate::{BuildId, Label, PerLabel};

/// How the rows of origin `sample` were drawn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sampling {
    /// The method, in words.
    pub method: String,
    /// The most inputs kept for each label.
    pub capacity: usize,
    /// The true number of the campaign's runs with each label.
    pub runs: PerLabel<u64>,
}

/// What the maker of a dataset knows of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The harness.
    pub target: String,
    /// The build that the edge ids belong to.
    pub build_id: BuildId,
    /// The cap on a trace's length.
    pub max_edges: usize,
    /// How the fair sample was drawn.
    pub sampling: Sampling,
    /// The options that chose among the rows, if any did.
    pub selection: serde_json::Value,
    /// The version of the subject that gave labels, if one did.
    #[serde(default)]
    pub against: Option<String>,
    /// The inputs that were dropped because their outputs differ between two runs of one version.
    #[serde(default)]
    pub unstable: u64,
}

/// The contents of `manifest.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// [`FORMAT`](super::FORMAT).
    pub format: String,
    /// [`FORMAT_VERSION`](super::FORMAT_VERSION).
    pub format_version: u32,
    /// Where the rows came from.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// False if the harness never calls `subject`, so that traces may hold a reference's edges.
    pub scoped: bool,
    /// The number of rows.
    pub rows: u64,
    /// The number of rows with each label.
    pub counts: PerLabel<u64>,
    /// The number of rows whose trace is truncated.
    pub truncated: u64,
    /// The number of rows labelled `pass` or `fail` by each source.
    #[serde(default)]
    pub label_sources: BTreeMap<LabelSource, u64>,
    /// The rows that edges cannot tell apart.
    #[serde(default)]
    pub twins: Twins,
    /// How the tables are stored.
    #[serde(default)]
    pub encoding: Encoding,
    /// Whether rows have operands.
    #[serde(default)]
    pub operands: bool,
    /// Whether rows have outputs.
    #[serde(default)]
    pub outputs: bool,
    /// The matrices beside the tables.
    #[serde(default)]
    pub matrices: Vec<Matrix>,
}

/// Identical traces with opposite labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Twins {
    /// The distinct traces that have both labels.
    pub traces: u64,
    /// The failing rows with such a trace.
    pub failing: u64,
    /// The passing ones.
    pub passing: u64,
}

/// Counts [`Twins`], in 16 bytes for each distinct trace.
#[derive(Debug, Default)]
pub struct TwinCounter(AHashMap<u64, [u32; 2]>);

impl TwinCounter {
    /// Adds a row, by its trace's [fingerprint](crate::Trace::fingerprint).
    pub fn add(&mut self, fingerprint: u64, label: Label) {
        if label != Label::Unknown {
            self.0.entry(fingerprint).or_default()[usize::from(label == Label::Fail)] += 1;
        }
    }

    /// Over all rows so far.
    pub fn count(&self) -> Twins {
        let both = self.0.values().filter(|rows| !rows.contains(&0));
        both.fold(Twins::default(), |sum, &[passing, failing]| Twins {
            traces: sum.traces + 1,
            failing: sum.failing + u64::from(failing),
            passing: sum.passing + u64::from(passing),
        })
    }
}
