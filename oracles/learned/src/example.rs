//! Holds a run as models see it, an *example*, and reads a dataset's rows into examples.

use std::collections::{BTreeMap, BTreeSet};

use ahash::{AHashMap, AHashSet};
use oraclefuzz_trace::dataset::{Reader, Row};
use oraclefuzz_trace::{EdgeId, Label, MAX_DECODED, Observation};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::Error;
use crate::features::{Family, Features, Vector};

/// The most edges of a trace that a sequence model reads, however long the training traces are.
pub const LONGEST_SEQUENCE: usize = 4096;

/// A way in which runs fail.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// They break the oracle of this name.
    Oracle(String),
    /// Triage has sorted them into the cause with this id.
    Cause(String),
}

/// The features of one run, and its label.
#[derive(Clone, Debug)]
pub struct Example {
    /// Whether the run passed or failed. A model sees the label only in training.
    pub label: Label,
    /// The hash of the input.
    pub(crate) input: u128,
    /// The hash of the decoded input, which is also equal for inputs that differ only in unused
    /// bytes. It is the hash of the input itself if the decoded text is missing, or cannot tell
    /// inputs apart.
    pub(crate) meaning: u128,
    /// The hash of the trace.
    pub(crate) trace: u64,
    pub(crate) trace_len: usize,
    /// A hash of the set of edges that the run took.
    pub(crate) edges: u64,
    /// Whether the run has an `output!`.
    has_outputs: bool,
    /// The ways in which the run fails, as far as they are known.
    pub(crate) reasons: Vec<Reason>,
    pub(crate) vector: Vector,
    /// The first edges of the trace, for a sequence model. It is empty unless `seq` was asked for.
    pub(crate) sequence: Vec<u32>,
}

impl Example {
    /// Works out the features of `run`. The example serves any model whose features are among
    /// `features`.
    pub fn new(run: &Observation, label: Label, features: Features) -> Self {
        let read = if features.has(Family::Seq) { LONGEST_SEQUENCE } else { 0 };
        let (input, trace) = (xxh3_128(&run.input), run.trace.fingerprint());
        let decoded = run.decoded.as_ref().filter(|it| it.len() < MAX_DECODED);
        Self {
            label,
            input,
            meaning: decoded.map_or(input, |it| xxh3_128(it.as_bytes())),
            trace,
            trace_len: run.trace.edges.len(),
            edges: xxh3_64(&Vec::from_iter(
                run.trace.counts().into_iter().flat_map(|(edge, _)| edge.0.to_le_bytes()),
            )),
            has_outputs: run.outputs.as_ref().is_some_and(|it| !it.is_empty()),
            reasons: Vec::new(),
            vector: Vector::of(run, features),
            sequence: run.trace.edges.iter().take(read).map(|edge| edge.0).collect(),
        }
    }

    /// Returns a hash that is equal for an example and for the [run](Self::identity_of) that it was made from.
    pub fn identity(&self) -> (u128, u64) {
        (self.input, self.trace)
    }

    /// Returns the [identity](Self::identity) that an example of `run` has.
    pub fn identity_of(run: &Observation) -> (u128, u64) {
        (xxh3_128(&run.input), run.trace.fingerprint())
    }

    /// Returns a hash that is equal for inputs that the harness decodes alike.
    pub fn meaning(&self) -> u128 {
        self.meaning
    }

    /// Returns whether the run came as far as the subject, or gave an output.
    pub fn has_run(&self) -> bool {
        self.trace_len > 0 || self.has_outputs
    }

    pub(crate) fn fails(&self) -> bool {
        self.label == Label::Fail
    }
}

/// Which rows of a dataset to take.
#[derive(Clone, Copy, Debug)]
pub struct Intake {
    /// The features to work out for each row.
    pub features: Features,
    /// Whether rows labelled `unknown` are wanted, for a model that needs no labels.
    pub unlabelled: bool,
    /// Whether runs that a panic or a fault ended are wanted. The length of such a run gives its
    /// label away.
    pub cut_short: bool,
    /// The most rows to take. If there are more, a uniform sample of them is taken.
    pub most: usize,
}

/// The examples that were read from a dataset, with counts of the rows that were left out.
#[derive(Debug, Default)]
pub struct Examples {
    /// The examples, in the order of their inputs' hashes, so that the order of the rows changes
    /// nothing.
    pub examples: Vec<Example>,
    /// The names of the outputs in the examples' runs.
    pub outputs: BTreeSet<String>,
    /// The edges that the examples' runs took.
    pub edges: AHashSet<EdgeId>,
    /// The families of features that cannot be worked out for some run, because a part of the run
    /// was not recorded.
    pub lacking: Features,
    /// The number of rows that were left out for being labelled `unknown`.
    pub unknown: u64,
    /// The number of rows that were left out for being cut short.
    pub cut_short: u64,
    /// The number of rows that were left out for exceeding [`Intake::most`].
    pub surplus: u64,
    /// A warning for the user, if the dataset's last line was only partly written.
    pub warning: Option<String>,
}

impl Examples {
    /// Reads the rows of `dataset` one at a time, and keeps the examples that `intake` asks for.
    pub fn read(dataset: &Reader, intake: Intake) -> Result<Self, Error> {
        Self::read_all(&[dataset], intake, |_, _| Vec::new())
    }

    /// Works like [`read`](Self::read) on the rows of several datasets.
    ///
    /// `prepare` is given each row that is taken, with the position of its dataset, before the row's features are worked out.
    /// It may change the row, and returns the ways in which the run fails.
    pub fn read_all(
        datasets: &[&Reader],
        intake: Intake,
        mut prepare: impl FnMut(usize, &mut Row) -> Vec<Reason>,
    ) -> Result<Self, Error> {
        let (mut read, mut kept) = (Self::default(), BTreeMap::new());
        let mut tables = datasets.iter().map(|it| it.rows()).collect::<Result<Vec<_>, _>>()?;
        let rows = tables
            .iter_mut()
            .enumerate()
            .flat_map(|(dataset, rows)| rows.map(move |row| (dataset, row)));
        for (nth, (dataset, row)) in rows.enumerate() {
            let mut row = row?;
            let rank = (xxh3_128(&row.run.input), nth);
            if row.label == Label::Unknown && !intake.unlabelled {
                read.unknown += 1;
                continue;
            } else if row.cut_short && !intake.cut_short {
                read.cut_short += 1;
                continue;
            }
            if kept.len() < intake.most
                || kept.last_key_value().is_some_and(|(last, _)| rank < *last)
            {
                let reasons = prepare(dataset, &mut row);
                read.outputs.extend(row.run.outputs.iter().flatten().map(|(name, _)| name.clone()));
                read.edges.extend(&row.run.trace.edges);
                read.lacking = read.lacking.with(Features::lacked_by(&row.run));
                kept.insert(
                    rank,
                    Example { reasons, ..Example::new(&row.run, row.label, intake.features) },
                );
                read.surplus += u64::from(kept.len() > intake.most && kept.pop_last().is_some());
            } else {
                read.surplus += 1;
            }
        }
        let (mut examples, mut alike) = (Vec::from_iter(kept.into_values()), AHashMap::new());
        examples.iter().for_each(|it| *alike.entry(it.meaning).or_insert(0) += 1);
        // If most inputs print alike, the input type's `Debug` must hide what the value holds. Only
        // the bytes can then tell inputs apart.
        if alike.values().any(|&rows| rows > examples.len() / 2) {
            examples.iter_mut().for_each(|it| it.meaning = it.input);
        }
        let warning = tables.iter().zip(datasets).find_map(|(rows, dataset)| {
            Some(format!("{}; it was written with {} rows", rows.warning()?, dataset.manifest.rows))
        });
        Ok(Self { examples, warning, ..read })
    }
}
