//! Reads a dataset, also after a user has filtered it or changed its labels.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    EDGES, Encoding, FORMAT, FORMAT_VERSION, MANIFEST, Manifest, Place, Places, Row, SITES, TRACES,
};
use crate::{EdgeId, Error, Location, SiteId};

/// The longest line, in bytes. The longest input and the longest trace fit it together.
pub const MAX_ROW: usize = 128 << 20;
const MAX_MANIFEST: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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
        if folder.is_file() {
            return Err(Error::NotAFolder(folder.to_owned()));
        }
        let manifest = serde_json::from_slice(&read_header(folder)?);
        let manifest = manifest.map_err(|cause| malformed(&folder.join(MANIFEST), 0, &cause))?;
        Ok(Self { folder: folder.to_owned(), manifest })
    }

    /// Streams the traces.
    pub fn rows(&self) -> Result<Rows<Row>, Error> {
        self.table(TRACES)
    }

    /// Where each edge and each comparison is.
    pub fn places(&self) -> Result<Places, Error> {
        let located = |table| {
            let entry =
                |Place { edge, file, line, function }| (edge, Location { file, line, function });
            self.table(table)?.map(|place| place.map(entry)).collect::<Result<Vec<_>, Error>>()
        };
        let has_sites = Encoding::ALL.iter().any(|it| self.folder.join(it.file(SITES[0])).exists());
        let sites = if has_sites { located(SITES[0])? } else { Vec::new() };
        Ok(Places {
            edges: located(EDGES[0])?.into_iter().map(|(id, at)| (EdgeId(id), at)).collect(),
            sites: sites.into_iter().map(|(id, at)| (SiteId(id), at)).collect(),
        })
    }

    /// A user may have turned one encoding into the other.
    fn table<T: DeserializeOwned>(&self, name: &str) -> Result<Rows<T>, Error> {
        let (written, path) =
            (self.manifest.encoding, |it: Encoding| self.folder.join(it.file(name)));
        let encoding = [written]
            .into_iter()
            .chain(Encoding::ALL)
            .find(|&it| path(it).exists())
            .unwrap_or(written);
        Rows::open(path(encoding), encoding)
    }
}

/// The rows of a table. An error is the last item.
#[derive(Debug)]
pub struct Rows<T>(Source<T>);

#[derive(Debug)]
enum Source<T> {
    Lines(Lines<T>),
    /// With the number of rows that have been read.
    #[cfg(feature = "parquet")]
    Parquet(PathBuf, Option<Box<super::parquet::Records>>, usize),
    /// The part that is being read, and those that follow it, the last first.
    #[cfg(feature = "parquet")]
    Parts(Option<Box<Rows<T>>>, Vec<PathBuf>),
}

impl<T: DeserializeOwned> Rows<T> {
    pub(super) fn open(path: PathBuf, encoding: Encoding) -> Result<Self, Error> {
        #[cfg(feature = "parquet")]
        if encoding == Encoding::Parquet && path.is_dir() {
            return Ok(Self(Source::Parts(
                None,
                super::parts::list(&path).map_err(Error::io("read", &path))?,
            )));
        }
        let file = File::open(&path).map_err(Error::io("read", &path))?;
        Ok(Self(match encoding {
            Encoding::Jsonl => Source::Lines(Lines::new(BufReader::new(file), path)),
            #[cfg(feature = "parquet")]
            Encoding::Parquet => {
                let records = super::parquet::Records::open(file).map_err(std::io::Error::other);
                let records = Box::new(records.map_err(Error::io("read", &path))?);
                Source::Parquet(path, Some(records), 0)
            }
            #[cfg(not(feature = "parquet"))]
            Encoding::Parquet => return Err(Error::io("read", path)(super::no_parquet())),
        }))
    }

    /// Once all are read, a warning if the last was cut off, and so was dropped.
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
                match Rows::open(rest.pop()?, Encoding::Parquet) {
                    Ok(next) => *part = Some(Box::new(next)),
                    Err(error) => return Some(Err(error).inspect_err(|_| rest.clear())),
                }
            },
        }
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
    let is_spread = error.is_eof() && path.extension().is_some_and(|it| it == "jsonl");
    let cause = if is_spread { cause + "; each row must be whole, on one line" } else { cause };
    Error::Malformed { path: path.to_owned(), line: lines_before + error.line().max(1), cause }
}

/// The lines of a file of JSON Lines. Blank ones are skipped, and an error is the last item.
#[derive(Debug)]
pub struct Lines<T, R = BufReader<File>> {
    path: PathBuf,
    file: Option<R>,
    lines: usize,
    torn: bool,
    row: PhantomData<T>,
}

impl<T: DeserializeOwned, R: BufRead> Lines<T, R> {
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

impl<T: DeserializeOwned, R: BufRead> Iterator for Lines<T, R> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.file = None).transpose()
    }
}
