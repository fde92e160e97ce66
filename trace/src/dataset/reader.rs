//! Reads a dataset, even after a user has filtered its rows or changed its labels.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::{
    EDGES, Encoding, FORMAT, FORMAT_VERSION, FullRow, MANIFEST, Manifest, Place, Places, Row,
    SITES, TRACES, files, staging,
};
use crate::{EdgeId, Error, LineHashes, Location, SiteId};

/// The most bytes that a line of JSON may have. A row with both the longest input and the longest
/// trace fits.
pub const MAX_ROW: usize = 128 << 20;
const MAX_MANIFEST: u64 = 1 << 20;
/// An error message quotes this many bytes before the place where parsing failed.
const EXCERPT: usize = 24;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads the dataset in one folder.
#[derive(Debug)]
pub struct Reader {
    folder: PathBuf,
    /// The text of the manifest. If the text in the folder changes, the dataset has been replaced.
    header: Vec<u8>,
    /// The manifest as it was written. Its counts are out of date if a user has since removed rows.
    pub manifest: Manifest,
}

impl Reader {
    /// Opens the dataset in `folder`, and reads its manifest. If a writer was killed while it
    /// replaced the dataset, this first completes the replacement.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        if folder.is_file() {
            return Err(Error::NotAFolder(folder.to_owned()));
        }
        staging::complete_pending_commit(folder)
            .map_err(Error::io("complete the interrupted export to", folder))?;
        let header = read_header(folder)?;
        let manifest = serde_json::from_slice(&header);
        let manifest =
            manifest.map_err(|cause| malformed(&folder.join(MANIFEST), 0, &header, &cause))?;
        Ok(Self { folder: folder.to_owned(), header, manifest })
    }

    /// Returns an iterator that reads the rows of the table of traces one at a time.
    pub fn rows(&self) -> Result<Rows<Row>, Error> {
        self.table(TRACES)
    }

    /// Works like [`rows`](Self::rows), but also keeps what a user has added to each row. This is
    /// slower.
    pub fn full_rows(&self) -> Result<Rows<FullRow>, Error> {
        self.table(TRACES)
    }

    /// Returns the names of the fields that a user has added to the tables of edges and sites.
    pub fn fields_added_to_places(&self) -> Result<Vec<String>, Error> {
        let mut names = BTreeSet::new();
        for [table, _] in [EDGES, SITES].into_iter().filter(|[table, _]| self.has(table)) {
            for row in self.table::<BTreeMap<String, IgnoredAny>>(table)? {
                names.extend(row?.into_keys());
            }
        }
        let own = [EDGES[1], SITES[1], "file", "line", "function", "line_hash"];
        Ok(names.into_iter().filter(|name| !own.contains(&name.as_str())).collect())
    }

    /// Returns the fields that a user has added to the manifest.
    pub(super) fn fields_added_to_manifest(&self) -> Map<String, Value> {
        let own = serde_json::to_value(&self.manifest).unwrap_or_default();
        let mut fields: Map<_, _> = serde_json::from_slice(&self.header).unwrap_or_default();
        fields.retain(|name, _| own.get(name).is_none());
        fields
    }

    /// Reads the source location of each edge and each comparison.
    pub fn places(&self) -> Result<Places, Error> {
        let located = |table| {
            let entry = |Place { edge, file, line, function, .. }| {
                (edge, Location { file, line, function })
            };
            self.table(table)?.map(|place| place.map(entry)).collect::<Result<Vec<_>, Error>>()
        };
        let sites = if self.has(SITES[0]) { located(SITES[0])? } else { Vec::new() };
        Ok(Places {
            edges: located(EDGES[0])?.into_iter().map(|(id, at)| (EdgeId(id), at)).collect(),
            sites: sites.into_iter().map(|(id, at)| (SiteId(id), at)).collect(),
        })
    }

    /// Reads the hashes of the lines of [`places`](Self::places). A dataset that an earlier release wrote has none.
    pub fn line_hashes(&self) -> Result<LineHashes, Error> {
        let mut hashes = LineHashes::new();
        for [table, _] in [EDGES, SITES].into_iter().filter(|[table, _]| self.has(table)) {
            for place in self.table(table)? {
                let Place { file, line, function, line_hash, .. } = place?;
                let hash =
                    line_hash.and_then(|it| u32::from_str_radix(it.strip_prefix('h')?, 16).ok());
                hashes.extend(hash.map(|hash| (Location { file, line, function }, hash)));
            }
        }
        Ok(hashes)
    }

    /// Returns the id of the cause of each row that has one, by the row's id.
    pub fn causes(&self) -> Result<BTreeMap<String, String>, Error> {
        #[derive(serde::Deserialize)]
        struct Sorted {
            id: Option<String>,
            #[serde(default)]
            cause: Value,
        }
        let mut causes = BTreeMap::new();
        if self.manifest.provenance.selection.get("causes").is_some() {
            for row in self.table(TRACES)? {
                let Sorted { id, cause } = row?;
                causes.extend(id.zip(cause.as_str().map(str::to_owned)));
            }
        }
        Ok(causes)
    }

    fn has(&self, table: &str) -> bool {
        Encoding::ALL.iter().any(|it| self.folder.join(it.file(table)).exists())
    }

    fn table<T: DeserializeOwned>(&self, name: &str) -> Result<Rows<T>, Error> {
        let encoding = files::encoding_of(&self.folder, name, self.manifest.encoding);
        let rows = Rows::open(self.folder.join(encoding.file(name)), encoding);
        // A writer removes the manifest before it replaces any table. So if the manifest is
        // unchanged, the table that was just opened belongs to it.
        if read_header(&self.folder).ok().as_ref() != Some(&self.header) {
            return Err(Error::Replaced(self.folder.clone()));
        }
        rows
    }
}

/// Reads a file as UTF-8, even if PowerShell or Notepad saved it as UTF-16.
type Text = DecodeReaderBytes<File, Vec<u8>>;

fn open_text(path: &Path) -> std::io::Result<Text> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

/// An iterator over the rows of a table. It ends after the first error.
#[derive(Debug)]
pub struct Rows<T>(Source<T>);

#[derive(Debug)]
enum Source<T> {
    Lines(Box<Lines<T, BufReader<Text>>>),
    /// One Parquet file: its path, its reader until an error occurs, and the number of rows that
    /// have been read.
    #[cfg(feature = "parquet")]
    Parquet(PathBuf, Option<Box<super::parquet::Records>>, usize),
    /// A folder of Parquet files: the file that is being read, and the remaining files in reverse
    /// order.
    #[cfg(feature = "parquet")]
    Parts(Option<Box<Rows<T>>>, Vec<super::parts::Part>),
}

impl<T: DeserializeOwned> Rows<T> {
    pub(super) fn open(path: PathBuf, encoding: Encoding) -> Result<Self, Error> {
        match encoding {
            Encoding::Jsonl => {
                let text = open_text(&path).map_err(Error::io("read", &path))?;
                Ok(Self(Source::Lines(Box::new(Lines::new(BufReader::new(text), path)))))
            }
            #[cfg(feature = "parquet")]
            Encoding::Parquet if path.is_dir() => {
                let parts = super::parts::list(&path).and_then(super::parts::Listing::all_parts);
                let parts = parts.map_err(Error::io("read", &path))?;
                Ok(Self(Source::Parts(None, parts.into_iter().rev().collect())))
            }
            #[cfg(feature = "parquet")]
            Encoding::Parquet => Self::of_part(super::parts::Part { path, partition: Map::new() }),
            #[cfg(not(feature = "parquet"))]
            Encoding::Parquet => Err(Error::io("read", path)(super::no_parquet())),
        }
    }

    #[cfg(feature = "parquet")]
    fn of_part(super::parts::Part { path, partition }: super::parts::Part) -> Result<Self, Error> {
        let records = File::open(&path).and_then(|file| {
            super::parquet::Records::open(file, partition).map_err(std::io::Error::other)
        });
        let records = Box::new(records.map_err(Error::io("read", &path))?);
        Ok(Self(Source::Parquet(path, Some(records), 0)))
    }

    /// Returns a warning if the last row was cut off and therefore dropped. Call this after all
    /// rows have been read.
    pub fn warning(&self) -> Option<String> {
        match &self.0 {
            Source::Lines(lines) => lines.warning(),
            #[cfg(feature = "parquet")]
            Source::Parquet(..) | Source::Parts(..) => None,
        }
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Lines(lines) => lines.next(),
            #[cfg(feature = "parquet")]
            Source::Parquet(path, records, read) => {
                *read += 1;
                let record = records.as_mut()?.read().transpose()?;
                let row = record
                    .and_then(|it| serde_json::from_value(it).map_err(|cause| cause.to_string()));
                let broken = |cause| Error::BrokenRow { path: path.clone(), row: *read, cause };
                Some(row.map_err(broken).inspect_err(|_| *records = None))
            }
            #[cfg(feature = "parquet")]
            Source::Parts(part, rest) => loop {
                if let Some(row) = part.as_mut().and_then(Iterator::next) {
                    return Some(row.inspect_err(|_| rest.clear()));
                }
                match Rows::of_part(rest.pop()?) {
                    Ok(next) => *part = Some(Box::new(next)),
                    Err(error) => return Some(Err(error).inspect_err(|_| rest.clear())),
                }
            },
        }
    }
}

/// Returns the text of the manifest in `folder`. Fails if it is not a dataset's manifest, or if its
/// format is too new.
fn read_header(folder: &Path) -> Result<Vec<u8>, Error> {
    let (path, mut text) = (folder.join(MANIFEST), Vec::new());
    match open_text(&path).and_then(|file| file.take(MAX_MANIFEST + 1).read_to_end(&mut text)) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && folder.is_dir() => {
            return Err(Error::NotADataset(folder.to_owned()));
        }
        Err(cause) => return Err(Error::io("read", path)(cause)),
        Ok(len) if len as u64 > MAX_MANIFEST => {
            let cause = format!("it is over the limit of {} MiB", MAX_MANIFEST >> 20);
            return Err(Error::io("read", path)(std::io::Error::other(cause)));
        }
        Ok(_) => {}
    }
    let header: Value =
        serde_json::from_slice(&text).map_err(|it| malformed(&path, 0, &text, &it))?;
    match header["format_version"].as_u64() {
        _ if header["format"] != FORMAT => Err(Error::NotADataset(folder.to_owned())),
        Some(version) if version > FORMAT_VERSION.into() => Err(Error::TooNew { path, version }),
        _ => Ok(text),
    }
}

/// Turns a JSON error into an error that names the file and the line. `lines_before` is the number
/// of lines in the file before `text`, which is the part that was parsed.
fn malformed(path: &Path, lines_before: usize, text: &[u8], error: &serde_json::Error) -> Error {
    let cause = error.to_string();
    let mut cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause).to_owned();
    let (number, column) = (error.line().max(1), error.column());
    let line = text.split(|byte| *byte == b'\n').nth(number - 1).unwrap_or_default();
    if error.is_eof() && path.extension().is_some_and(|it| it == "jsonl") {
        cause += "; each row must be whole, on one line";
    } else if (1..line.len()).contains(&column) {
        // A row is thousands of characters long, so only an excerpt is quoted. The text just before
        // the error usually names the field.
        let near = &line[column.saturating_sub(EXCERPT)..line.len().min(column + EXCERPT / 2)];
        cause += &format!(", near `{}`", String::from_utf8_lossy(near.trim_ascii()));
    }
    Error::Malformed { path: path.to_owned(), line: lines_before + number, cause }
}

/// An iterator that parses a file of JSON Lines. It skips blank lines, and ends after the first
/// error.
#[derive(Debug)]
pub struct Lines<T, R = BufReader<File>> {
    path: PathBuf,
    file: Option<R>,
    lines: usize,
    is_cut_off: bool,
    row: PhantomData<T>,
}

impl<T: DeserializeOwned, R: BufRead> Lines<T, R> {
    /// Creates an iterator that reads from `file`. `path` is used only to name the file in errors
    /// and warnings.
    pub fn new(file: R, path: PathBuf) -> Self {
        Self { path, file: Some(file), lines: 0, is_cut_off: false, row: PhantomData }
    }

    /// Returns a warning if the last line was cut off and therefore dropped. Call this after all
    /// lines have been read.
    pub fn warning(&self) -> Option<String> {
        let (path, line) = (self.path.display(), self.lines);
        self.is_cut_off
            .then(|| format!("{path} ends in the middle of line {line}, which is dropped"))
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
                // After a power cut, a file may end in zeros where the rest of the line should be.
                Err(cause)
                    if (cause.is_eof() || line.ends_with(b"\0")) && !line.ends_with(b"\n") =>
                {
                    self.is_cut_off = true
                }
                Err(cause) => return Err(malformed(&self.path, self.lines - 1, text, &cause)),
            }
        }
        Ok(None)
    }
}

impl<T: DeserializeOwned, R: BufRead> Iterator for Lines<T, R> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.file = None).transpose()
    }
}
