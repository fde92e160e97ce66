//! Reads a dataset, also after a user has filtered it or changed its labels.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{EDGES, FORMAT, FORMAT_VERSION, LabelSource, MANIFEST, Manifest, Origin, TRACES};
use crate::{EdgeId, Error, Label, Location};

/// The longest line, in bytes. The longest input and the longest trace fit it together.
pub const MAX_ROW: usize = 128 << 20;
const MAX_MANIFEST: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A row of `traces.jsonl`. Its fields are those of a [`Row`](super::Row).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct StoredRow {
    /// The input's [id](super::input_id).
    pub id: String,
    /// The verdict on the run.
    pub label: Label,
    /// Who gave it.
    pub label_source: LabelSource,
    /// The oracles that failed.
    pub failed: Vec<String>,
    /// Why the input was kept.
    pub origin: Origin,
    /// Whether a panic or a fault ended the run early.
    pub cut_short: bool,
    /// The input's bytes.
    #[serde(deserialize_with = "base64")]
    pub input: Vec<u8>,
    /// The subject's edges, in order.
    pub edges: Vec<EdgeId>,
    /// For each `subject` call, the index in `edges` where it starts.
    pub calls: Vec<usize>,
    /// Whether the run took more edges than these.
    pub truncated: bool,
}

fn base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    decoded.map_err(|cause| serde::de::Error::custom(format!("`input` is not base64: {cause}")))
}

/// A dataset's folder.
#[derive(Debug)]
pub struct Reader {
    folder: PathBuf,
    /// As it was written. Its counts no longer hold if rows have been removed.
    pub manifest: Manifest,
}

impl Reader {
    /// Reads the manifest in `folder`.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let manifest = serde_json::from_slice(&read_header(folder)?);
        let manifest = manifest.map_err(|cause| malformed(&folder.join(MANIFEST), 0, &cause))?;
        Ok(Self { folder: folder.to_owned(), manifest })
    }

    /// Streams the traces.
    pub fn rows(&self) -> Result<Rows<StoredRow>, Error> {
        Rows::open(self.folder.join(TRACES))
    }

    /// Where each edge is.
    pub fn edges(&self) -> Result<BTreeMap<EdgeId, Location>, Error> {
        #[derive(Deserialize)]
        struct Line {
            edge: EdgeId,
            file: String,
            line: u32,
            function: String,
        }

        let entry = |Line { edge, file, line, function }| (edge, Location { file, line, function });
        Rows::open(self.folder.join(EDGES))?.map(|line| line.map(entry)).collect()
    }
}

/// The text of the manifest in `folder`, if it is a dataset's and of a known format.
pub(super) fn read_header(folder: &Path) -> Result<Vec<u8>, Error> {
    let (path, mut text) = (folder.join(MANIFEST), Vec::new());
    match File::open(&path).and_then(|file| file.take(MAX_MANIFEST).read_to_end(&mut text)) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound || !folder.is_dir() => {
            return Err(Error::io("read", path)(cause));
        }
        _ => {}
    }
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
    let header: Value = serde_json::from_slice(text).unwrap_or_default();
    match header["format_version"].as_u64().filter(|_| header["format"] == FORMAT) {
        None => Err(Error::NotADataset(folder.to_owned())),
        Some(version) if version > FORMAT_VERSION.into() => Err(Error::TooNew { path, version }),
        Some(_) => Ok(text.to_vec()),
    }
}

/// `lines_before` are those of the file before the text that was parsed.
fn malformed(path: &Path, lines_before: usize, error: &serde_json::Error) -> Error {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause).to_owned();
    Error::Malformed { path: path.to_owned(), line: lines_before + error.line().max(1), cause }
}

/// The lines of a file of JSON Lines. Blank ones are skipped, and an error is the last item.
#[derive(Debug)]
pub struct Rows<T, R = BufReader<File>> {
    path: PathBuf,
    file: Option<R>,
    lines: usize,
    torn: bool,
    row: PhantomData<T>,
}

impl<T: DeserializeOwned> Rows<T> {
    fn open(path: PathBuf) -> Result<Self, Error> {
        let file = BufReader::new(File::open(&path).map_err(Error::io("read", &path))?);
        Ok(Self::new(file, path))
    }
}

impl<T: DeserializeOwned, R: BufRead> Rows<T, R> {
    /// Reads from `file`, which errors call `path`.
    pub fn new(file: R, path: PathBuf) -> Self {
        Self { path, file: Some(file), lines: 0, torn: false, row: PhantomData }
    }

    /// Once all are read, a warning if the last line was cut off, and so was dropped.
    pub fn warning(&self) -> Option<String> {
        let (path, line) = (self.path.display(), self.lines);
        self.torn.then(|| format!("{path} ends in the middle of line {line}, which is dropped"))
    }

    fn read(&mut self) -> Result<Option<T>, Error> {
        let mut line = Vec::new();
        while let Some(file) = &mut self.file {
            line.clear();
            let read = file.take(MAX_ROW as u64 + 1).read_until(b'\n', &mut line);
            if read.map_err(Error::io("read", &self.path))? == 0 {
                break;
            }
            self.lines += 1;
            if line.len() > MAX_ROW {
                let cause = format!("it is over the limit of {} MiB", MAX_ROW >> 20);
                return Err(Error::Malformed { path: self.path.clone(), line: self.lines, cause });
            }
            let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
            match serde_json::from_slice(text) {
                Ok(row) => return Ok(Some(row)),
                Err(_) if text.is_empty() => {}
                // A power cut may leave zeros where the rest would have been.
                Err(cause) if !cause.is_data() && !line.ends_with(b"\n") => self.torn = true,
                Err(cause) => return Err(malformed(&self.path, self.lines - 1, &cause)),
            }
        }
        Ok(None)
    }
}

impl<T: DeserializeOwned, R: BufRead> Iterator for Rows<T, R> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.file = None).transpose()
    }
}
