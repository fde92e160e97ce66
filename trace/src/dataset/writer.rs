//! Writes a dataset to a folder, one row at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ahash::AHashSet;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[cfg(feature = "parquet")]
use super::added_columns::AddedColumns;
use super::column_types::ColumnTypes;
use super::matrices::{LABELS, Shape};
use super::staging::Staging;
use super::{
    Additions, EDGES, Encoding, FORMAT, FORMAT_VERSION, FullRow, LabelSource, MANIFEST, Manifest,
    Matrix, PlaceTable, Provenance, Reader, Row, Rows, SITES, SequenceLength, TRACES, TwinCounter,
    files,
};
use crate::{EdgeId, Error, Label, Location, Locator, PerLabel, Scope, SiteId};

#[derive(Debug)]
enum Traces {
    Lines(BufWriter<File>, ColumnTypes),
    #[cfg(feature = "parquet")]
    Parquet(Box<super::parquet::Table>),
    #[cfg(feature = "parquet")]
    Parts(Box<super::parts::Parts>),
}

/// The contents of `manifest.json`, including the fields that a user added to an older manifest.
#[derive(Serialize)]
struct FullManifest<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    #[serde(flatten)]
    added: &'a Map<String, Value>,
}

/// Writes a dataset to a folder.
///
/// A dataset that is already in the folder stays intact until [`Writer::finish`] replaces all of
/// it. A folder can have only one writer at a time. The writer's memory grows only with the number
/// of distinct traces.
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    encoding: Encoding,
    traces: Traces,
    staging: Staging,
    /// The names of the files of the dataset that is already in the folder.
    old_files: Vec<String>,
    added_to_manifest: Map<String, Value>,
    edges: AHashSet<EdgeId>,
    sites: AHashSet<SiteId>,
    counts: PerLabel<u64>,
    label_sources: BTreeMap<LabelSource, u64>,
    twins: TwinCounter,
    truncated: u64,
    has_operands: bool,
    has_outputs: bool,
    length: SequenceLength,
    entries: u64,
}

impl Writer {
    /// Starts a dataset in `folder`. The writer may replace another dataset there, but overwrites
    /// no other file.
    pub fn create(folder: &Path, encoding: Encoding) -> Result<Self, Error> {
        Self::with(folder, encoding, |path| match encoding {
            Encoding::Jsonl => File::create(path)
                .map(|file| Traces::Lines(BufWriter::new(file), ColumnTypes::default())),
            #[cfg(feature = "parquet")]
            Encoding::Parquet => super::parquet::Table::of_traces(path, &AddedColumns::default())
                .map(|it| Traces::Parquet(Box::new(it))),
            #[cfg(not(feature = "parquet"))]
            Encoding::Parquet => Err(super::no_parquet()),
        })
    }

    /// Works like [`create`](Self::create) with Parquet, but makes `traces.parquet` a folder of
    /// files that hold up to `rows` rows each.
    #[cfg(feature = "parquet")]
    pub fn in_parts(folder: &Path, rows: u64) -> Result<Self, Error> {
        Self::with(folder, Encoding::Parquet, |path| {
            super::parts::Parts::create(path, rows, &AddedColumns::default())
                .map(|it| Traces::Parts(Box::new(it)))
        })
    }

    fn with(
        folder: &Path,
        encoding: Encoding,
        open: impl FnOnce(&Path) -> io::Result<Traces>,
    ) -> Result<Self, Error> {
        let staging = Staging::begin(folder)?;
        let old_files = match files::all().any(|name| folder.join(name).exists()) {
            true => files::of(folder, &Reader::open(folder)?.manifest),
            false => Vec::new(),
        };
        let tables = [TRACES, EDGES[0]].map(|table| encoding.file(table));
        check_no_user_file_is_lost(folder, &old_files, tables.into_iter())?;
        let path = staging.path(&encoding.file(TRACES));
        let traces = open(&path);
        Ok(Self {
            folder: folder.to_owned(),
            encoding,
            traces: traces.map_err(Error::io("write to", folder))?,
            staging,
            old_files,
            added_to_manifest: Map::new(),
            edges: AHashSet::new(),
            sites: AHashSet::new(),
            counts: PerLabel::default(),
            label_sources: BTreeMap::new(),
            twins: TwinCounter::default(),
            truncated: 0,
            has_operands: false,
            has_outputs: false,
            length: SequenceLength::default(),
            entries: 0,
        })
    }

    /// Copies the fields that a user has added to the manifest of `older`. For Parquet, it also
    /// creates a column for each field that the user has added to the rows of `older`.
    ///
    /// # Panics
    ///
    /// Panics if a row has already been written.
    pub fn continue_from(&mut self, older: &Reader) -> Result<(), Error> {
        self.added_to_manifest = older.fields_added_to_manifest();
        self.add_columns(|| Ok(older.full_rows()?.map(|row| row.map(|it| it.additions))))
    }

    /// Lets rows be written with an [`Additions::cause`].
    ///
    /// # Panics
    ///
    /// Panics if a row has already been written.
    pub fn expect_causes(&mut self) -> Result<(), Error> {
        self.add_columns(|| Ok([Ok(Additions::cause(""))].into_iter()))
    }

    /// Gives a Parquet table a column for each field of the `additions`.
    #[cfg_attr(
        not(feature = "parquet"),
        expect(unused_variables, reason = "JSON Lines have no columns")
    )]
    fn add_columns<I: Iterator<Item = Result<Additions, Error>>>(
        &mut self,
        additions: impl FnOnce() -> Result<I, Error>,
    ) -> Result<(), Error> {
        assert_eq!(self.counts.total(), 0, "a table's columns cannot change after its first row");
        #[cfg(feature = "parquet")]
        if self.encoding == Encoding::Parquet {
            let mut added = AddedColumns::default();
            additions()?.try_for_each(|it| it.map(|it| added.add(&it)))?;
            let path = self.traces_path();
            let restarted = match &mut self.traces {
                Traces::Parts(parts) => parts.restart(&added),
                traces => super::parquet::Table::of_traces(&path, &added)
                    .map(|it| *traces = Traces::Parquet(Box::new(it))),
            };
            restarted.map_err(Error::io("write to", &self.folder))?;
        }
        Ok(())
    }

    fn traces_path(&self) -> PathBuf {
        self.staging.path(&self.encoding.file(TRACES))
    }

    /// Adds a row.
    pub fn write(&mut self, row: &Row) -> Result<(), Error> {
        self.write_with(row, &Additions::default())
    }

    /// Adds a row together with a user's `additions`. They must come from a row of the dataset that
    /// was passed to [`continue_from`](Self::continue_from).
    pub fn write_with(&mut self, row: &Row, additions: &Additions) -> Result<(), Error> {
        let (trace, counts) = (&row.run.trace, row.run.trace.counts());
        self.entries += counts.len() as u64;
        self.edges.extend(counts.into_iter().map(|(edge, _)| edge));
        self.sites.extend(row.run.operands.iter().flatten().map(|it| it.site));
        self.length.add(trace.edges.len());
        self.counts[row.label] += 1;
        if row.label != Label::Unknown {
            *self.label_sources.entry(row.label_source).or_default() += 1;
        }
        self.twins.add(trace.fingerprint(), row.label);
        self.truncated += u64::from(trace.truncated);
        self.has_operands |= row.run.operands.is_some();
        self.has_outputs |= row.run.outputs.is_some();
        let written = match &mut self.traces {
            Traces::Lines(file, types) => {
                types.add(row.run.outputs.as_deref().unwrap_or_default());
                write_line(file, &row.full_line(additions, None))
            }
            #[cfg(feature = "parquet")]
            Traces::Parquet(table) => table.add_trace(row, additions),
            #[cfg(feature = "parquet")]
            Traces::Parts(parts) => parts.add_trace(row, additions),
        };
        written.map_err(Error::io("write to", &self.folder))
    }

    /// Writes the tables of edges and sites, the `matrices` and the manifest, and then moves the
    /// dataset into place.
    pub fn finish(
        mut self,
        locator: &Locator,
        provenance: Provenance,
        matrices: &[Matrix],
    ) -> Result<Manifest, Error> {
        let manifest = Manifest {
            format: FORMAT.to_owned(),
            format_version: FORMAT_VERSION,
            provenance,
            scoped: *locator.scope() == Scope::Window,
            rows: self.counts.total(),
            counts: self.counts,
            truncated: self.truncated,
            label_sources: std::mem::take(&mut self.label_sources),
            twins: self.twins.count(),
            encoding: self.encoding,
            operands: self.has_operands,
            outputs: self.has_outputs,
            matrices: Matrix::ALL.into_iter().filter(|it| matrices.contains(it)).collect(),
        };
        self.complete(locator, &manifest).map_err(Error::io("write to", &self.folder))?;
        let written = files::all().filter(|name| self.staging.path(name).exists());
        check_no_user_file_is_lost(&self.folder, &self.old_files, written)?;
        self.staging.commit(&self.old_files).map_err(Error::io("write to", &self.folder))?;
        Ok(manifest)
    }

    /// Finishes the table of traces, and writes all the other files.
    fn complete<'a>(&mut self, locator: &'a Locator, manifest: &Manifest) -> io::Result<()> {
        let path = self.traces_path();
        match &mut self.traces {
            Traces::Lines(file, types) => {
                file.flush()?;
                if types.is_mixed() {
                    fit_outputs(&path, types)?;
                }
            }
            #[cfg(feature = "parquet")]
            Traces::Parquet(table) => table.finish()?,
            #[cfg(feature = "parquet")]
            Traces::Parts(parts) => parts.finish()?,
        }
        let hashes = locator.places().line_hashes();
        // The letter keeps a reader of tables from taking a hash for a number.
        let hashed = |at: &'a Location| {
            (at, hashes.get(at).map(|it| format!("h{it:08x}")).unwrap_or_default())
        };
        let edges = self.edges.iter().filter_map(|&it| Some((it.0, hashed(locator.location(it)?))));
        self.write_places(EDGES, edges.collect())?;
        if self.has_operands {
            let sites = self.sites.iter().filter_map(|&it| Some((it.0, hashed(locator.site(it)?))));
            self.write_places(SITES, sites.collect())?;
        }
        if !manifest.matrices.is_empty() {
            self.write_matrices(&manifest.matrices)?;
        }
        let manifest = FullManifest { manifest, added: &self.added_to_manifest };
        fs::write(self.staging.path(MANIFEST), serde_json::to_string_pretty(&manifest)? + "\n")
    }

    fn write_places(
        &self,
        [table, id]: PlaceTable,
        places: BTreeMap<u32, (&Location, String)>,
    ) -> io::Result<()> {
        let path = self.staging.path(&self.encoding.file(table));
        #[cfg(feature = "parquet")]
        if self.encoding == Encoding::Parquet {
            return super::parquet::write_places(&path, id, &places);
        }
        let mut lines = Vec::new();
        for (number, (Location { file, line, function }, hash)) in places {
            let (file, function) = (json!(file), json!(function));
            writeln!(
                lines,
                r#"{{"{id}":{number},"file":{file},"line":{line},"function":{function},"line_hash":"{hash}"}}"#
            )?;
        }
        fs::write(path, lines)
    }

    /// Writes the matrices and their labels. Their headers need totals that are known only after
    /// the last row, so this reads the rows back.
    fn write_matrices(&self, matrices: &[Matrix]) -> io::Result<()> {
        let mut columns = Vec::from_iter(self.edges.iter().copied());
        columns.sort_unstable();
        let shape = Shape {
            rows: self.counts.total(),
            columns,
            entries: self.entries,
            length: self.length.get(),
        };
        let mut outs = Vec::new();
        for matrix in matrices.iter().copied().map(Some).chain([None]) {
            let path = self.staging.path(matrix.map_or(LABELS, Matrix::file));
            let mut out = BufWriter::new(File::create(path)?);
            shape.write_header(matrix, &mut out)?;
            outs.push((matrix, out));
        }
        let rows = Rows::<Row>::open(self.traces_path(), self.encoding);
        for (nth, row) in (0..).zip(rows.map_err(io::Error::other)?) {
            let row = row.map_err(io::Error::other)?;
            outs.iter_mut()
                .try_for_each(|(matrix, out)| shape.write_row(*matrix, nth, &row, out))?;
        }
        outs.iter_mut().try_for_each(|(_, out)| out.flush())
    }
}

/// Fails if one of the user's files would be lost when the files named in `new` replace the files
/// named in `old`.
fn check_no_user_file_is_lost(
    folder: &Path,
    old: &[String],
    new: impl Iterator<Item = String>,
) -> Result<(), Error> {
    let mut users = new.filter(|name| !old.contains(name)).map(|name| folder.join(name));
    if let Some(path) = users.find(|path| path.exists()) {
        return Err(Error::InTheWay(path));
    }
    #[cfg(feature = "parquet")]
    for table in
        old.iter().map(|name| folder.join(name)).filter(|it| it.is_dir() && !it.is_symlink())
    {
        let mut listing = super::parts::list(&table).map_err(Error::io("read", table))?;
        if let Some(path) = listing.others.pop() {
            return Err(Error::InTheWay(path));
        }
    }
    Ok(())
}

/// Rewrites the rows at `path` so that each output has one type. This is a second pass, because the
/// types are known only after the last row.
fn fit_outputs(path: &Path, types: &ColumnTypes) -> io::Result<()> {
    let rows = Rows::<FullRow>::open(path.to_owned(), Encoding::Jsonl).map_err(io::Error::other)?;
    // The old file can still be read after it is unlinked, and a kill then leaves no second copy
    // behind.
    fs::remove_file(path)?;
    let mut file = BufWriter::new(File::create(path)?);
    for row in rows {
        let FullRow { row, additions } = row.map_err(io::Error::other)?;
        write_line(&mut file, &row.full_line(&additions, Some(types)))?;
    }
    file.flush()
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_tools_files_are_not_overwritten() {
        for name in [MANIFEST, LABELS] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(name), "{}").unwrap();
            assert!(matches!(
                Writer::create(folder.path(), Encoding::Jsonl),
                Err(Error::NotADataset(_))
            ));
        }
    }

    #[test]
    fn an_unfinished_dataset_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        drop(Writer::create(folder.path(), Encoding::Jsonl).unwrap());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
