//! A Parquet table as a folder of files with one schema, as Spark writes one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Row;
use super::parquet::Table;

#[derive(Debug)]
pub(super) struct Parts {
    folder: PathBuf,
    rows_each: u64,
    rows: u64,
    table: Table,
}

fn part(folder: &Path, nth: u64) -> io::Result<Table> {
    Table::of_traces(&folder.join(format!("part-{nth:07}.parquet")))
}

impl Parts {
    pub fn create(folder: &Path, rows_each: u64) -> io::Result<Self> {
        fs::create_dir(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            rows_each: rows_each.max(1),
            rows: 0,
            table: part(folder, 0)?,
        })
    }

    pub fn add_trace(&mut self, row: &Row) -> io::Result<()> {
        if self.rows > 0 && self.rows.is_multiple_of(self.rows_each) {
            self.table.finish()?;
            self.table = part(&self.folder, self.rows / self.rows_each)?;
        }
        self.rows += 1;
        self.table.add_trace(row)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.table.finish()
    }
}

/// The parts in `folder`, the last first. Spark leaves other files there, whose names start with `.` or `_`.
pub(super) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    let is_part = |name: &str| name.ends_with(".parquet") && !name.starts_with(['.', '_']);
    paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_part));
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths)
}
