//! Datasets: folders of labelled traces that stand alone. `docs/datasets.md` gives the format.

mod reader;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, Serializer};

pub use self::reader::{MAX_ROW, Reader, Rows, StoredRow};
use crate::{BuildId, EdgeId, Error, Label, Location, Locator, PerLabel, Scope, Trace};

/// The manifest's `format`.
pub const FORMAT: &str = "oraclefuzz-dataset";
/// The manifest's `format_version`. It rises only when a field changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

const TRACES: &str = "traces.jsonl";
const EDGES: &str = "edges.jsonl";
const MANIFEST: &str = "manifest.json";

/// The name of an input, made from its bytes: a row's `id`, and a stored input's file name.
pub fn input_id(input: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(input))
}

/// Why an input was kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// It is in the fair sample of ordinary runs.
    Sample,
    /// It reached new coverage, or a user put it in the corpus.
    Corpus,
    /// It is a sample of a finding.
    Finding,
    /// Triage made it, by a small change to a failing input.
    Neighbour,
}

impl FromStr for Origin {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// Who gave a row its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LabelSource {
    /// The harness's oracles, and the rule that a panic or a fault is a failure.
    Oracle,
}

/// One labelled trace.
#[derive(Clone, Debug, Serialize)]
pub struct Row<'a> {
    /// The verdict on the run.
    pub label: Label,
    /// Who gave it.
    pub label_source: LabelSource,
    /// The oracles that failed.
    pub failed: &'a [String],
    /// Why the input was kept.
    pub origin: Origin,
    /// Whether a panic or a fault ended the run early. Its length then gives its label away.
    pub cut_short: bool,
    /// The input's bytes.
    #[serde(serialize_with = "base64")]
    pub input: &'a [u8],
    /// The subject's edges.
    #[serde(flatten)]
    pub trace: &'a Trace,
}

fn base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

/// One row of `edges.jsonl`.
#[derive(Clone, Debug, Serialize)]
pub struct EdgeRow<'a> {
    /// The id that traces use.
    pub edge: EdgeId,
    /// Where the edge is.
    #[serde(flatten)]
    pub location: &'a Location,
}

impl<'a> EdgeRow<'a> {
    /// The rows for `edges`, which are from traces that `locator` made.
    pub fn all(edges: &BTreeSet<EdgeId>, locator: &'a Locator) -> Vec<Self> {
        let row = |&edge| Some(Self { edge, location: locator.location(edge)? });
        edges.iter().filter_map(row).collect()
    }
}

/// How the rows of origin `sample` were drawn.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
}

/// The contents of `manifest.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// [`FORMAT`].
    pub format: String,
    /// [`FORMAT_VERSION`].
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
}

/// Streams rows to a folder. A dataset that is there already stays whole until [`Writer::finish`].
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    traces: BufWriter<File>,
    edges: BTreeSet<EdgeId>,
    counts: PerLabel<u64>,
    truncated: u64,
}

impl Writer {
    /// Starts a dataset in `folder`, where it overwrites nothing but another dataset.
    pub fn create(folder: &Path) -> Result<Self, Error> {
        fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        let taken = [TRACES, EDGES, MANIFEST].iter().any(|name| folder.join(name).exists());
        if taken {
            reader::read_header(folder)?;
        }
        let path = partial(folder, TRACES);
        Ok(Self {
            folder: folder.to_owned(),
            traces: BufWriter::new(File::create(&path).map_err(Error::io("create", path))?),
            edges: BTreeSet::new(),
            counts: PerLabel::default(),
            truncated: 0,
        })
    }

    /// Adds a row.
    pub fn write(&mut self, row: &Row<'_>) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Line<'a> {
            id: String,
            #[serde(flatten)]
            row: &'a Row<'a>,
        }

        self.edges.extend(&row.trace.edges);
        self.counts[row.label] += 1;
        self.truncated += u64::from(row.trace.truncated);
        write_line(&mut self.traces, &Line { id: input_id(row.input), row })
            .map_err(Error::io("write to", &self.folder))
    }

    /// Writes the edge table and the manifest, and puts the dataset in place.
    pub fn finish(mut self, locator: &Locator, provenance: Provenance) -> Result<Manifest, Error> {
        let manifest = Manifest {
            format: FORMAT.to_owned(),
            format_version: FORMAT_VERSION,
            provenance,
            scoped: *locator.scope() == Scope::Window,
            rows: self.counts.total(),
            counts: self.counts,
            truncated: self.truncated,
        };
        self.commit(locator, &manifest).map_err(Error::io("write to", &self.folder))?;
        Ok(manifest)
    }

    fn commit(&mut self, locator: &Locator, manifest: &Manifest) -> io::Result<()> {
        self.traces.flush()?;
        let mut edges = Vec::new();
        for row in EdgeRow::all(&self.edges, locator) {
            write_line(&mut edges, &row)?;
        }
        fs::write(partial(&self.folder, EDGES), edges)?;
        fs::write(partial(&self.folder, MANIFEST), serde_json::to_string_pretty(manifest)? + "\n")?;
        [MANIFEST, EDGES, TRACES]
            .iter()
            .try_for_each(|name| fs::rename(partial(&self.folder, name), self.folder.join(name)))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        for name in [TRACES, EDGES, MANIFEST] {
            // After `finish` there is nothing to remove.
            let _ = fs::remove_file(partial(&self.folder, name));
        }
    }
}

fn partial(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!(".{name}.partial"))
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_keeps_its_id_in_every_release() {
        // XXH3-128's published value for no bytes.
        assert_eq!(input_id(b""), "99aa06d3014798d86001c324468d497f");
    }

    #[test]
    fn another_tools_manifest_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(MANIFEST), "{}").unwrap();
        assert!(matches!(Writer::create(folder.path()), Err(Error::NotADataset(_))));
    }

    #[test]
    fn an_unfinished_dataset_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        drop(Writer::create(folder.path()).unwrap());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
