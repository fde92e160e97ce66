//! Opens the store, and runs its transactions and queries. The store is what a campaign keeps
//! beside its corpus: one SQLite file, and each finding's inputs as files.
//!
//! Each kind of record has a submodule, and `docs/store.md` gives the layout. No result depends on
//! a stored edge id, so a store outlives a build.

mod cause;
mod condition;
mod doubt;
mod example;
mod experiments;
mod explanation;
mod fair_sample;
mod finding;
mod finding_sample;
mod history;
mod label;
mod mark;
mod merge_record;
mod node_records;
mod oracle_counts;
mod repair;
mod summary;
mod suspect;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use rusqlite::{Connection, TransactionBehavior};

pub use self::cause::{Cause, CauseId};
pub use self::condition::{Condition, Tally};
pub use self::doubt::Doubt;
pub use self::example::Example;
pub use self::experiments::{Change, Effect, Experiments};
pub use self::explanation::{Confidence, Explanation, Suspect};
pub use self::fair_sample::Drawn;
pub use self::finding::{Finding, FindingId, needed_flag};
pub use self::finding_sample::{FindingSample, orphans};
pub use self::history::{History, Point};
pub use self::label::Labelled;
pub use self::mark::{Mark, Verdict};
pub use self::merge_record::{MergeRecord, Taken};
pub use self::node_records::{Counts, Noted, Notes, Shift, Vote};
pub use self::oracle_counts::{NEARLY_ALL, OracleCounts, Standing, Verdicts};
pub use self::summary::Summary;
pub use self::suspect::SuspectRun;

const DATABASE: &str = "campaign.db";
/// SQLite's `application_id`: "OrFz".
const MAGIC: i32 = i32::from_be_bytes(*b"OrFz");
/// SQLite's `user_version`.
const VERSION: i32 = 1;

/// How long a query waits for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// The same wait while a campaign is fuzzing, when a save can be put off instead.
const SHORT_BUSY_TIMEOUT: Duration = Duration::from_millis(100);

/// The tables that every store has. Records are JSON, so that a field can be added without a new
/// version.
const SCHEMA: &str = "
    CREATE TABLE summary (one INTEGER PRIMARY KEY CHECK (one = 1), record TEXT NOT NULL);
    CREATE TABLE findings (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE finding_samples (
        finding TEXT NOT NULL, input TEXT NOT NULL, features BLOB NOT NULL, PRIMARY KEY (finding, input));
    CREATE TABLE sample (
        label TEXT NOT NULL, key INTEGER NOT NULL, input BLOB NOT NULL,
        PRIMARY KEY (label, key));";

/// The tables of triage, learning and sharing. A store has them only once something has been put in
/// one of them.
const ANNOTATIONS: &str = "
    CREATE TABLE IF NOT EXISTS causes (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS neighbours (cause TEXT NOT NULL, input BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS marks (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS labels (id TEXT PRIMARY KEY, input BLOB NOT NULL, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS suspects (record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS ledger (record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS shifts (id INTEGER NOT NULL);";

/// An open connection to one campaign's records.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    database: Connection,
    /// The lock that keeps other campaigns out. It is `None` if the store was opened to read.
    lock: Option<File>,
}

impl Store {
    /// Keeps any campaign out of `folder` until the returned file is dropped. Locking writes no
    /// data, so it works on a full disk.
    pub fn lock(folder: &Path) -> Result<File> {
        let lock = (fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock"))))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        // A campaign that was just killed takes a moment to release the lock.
        let is_held = |_| {
            let is_held = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
            is_held.then(|| thread::sleep(Duration::from_millis(10))).is_some()
        };
        ensure!(
            !(0..30).all(is_held),
            "another campaign is running in {}; stop it, or give this one its own --work-dir",
            folder.display()
        );
        Ok(lock)
    }

    /// Opens the store in `folder` for a campaign, and creates it if there is none.
    pub fn open_to_write(folder: &Path) -> Result<Self> {
        let lock = Self::lock(folder)?;
        let mut store = Self::connect(folder, DATABASE)?;
        if store.is_blank()? {
            repair::warn_if_emptied(folder);
            prepare_folder(folder)?;
            store.create_tables()?;
        } else if store.is_damaged()? {
            store = store.repair_on_disk()?;
        }
        store.lock = Some(lock);
        Ok(store)
    }

    /// Opens the store in `folder`, if there is one. A campaign may be writing to it.
    pub fn open_to_read(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(DATABASE).exists() {
            return Ok(None);
        }
        let store = Self::connect(folder, DATABASE)?;
        if store.is_blank()? {
            repair::warn_if_emptied(folder);
            return Ok(None);
        }
        Ok(Some(if store.is_damaged()? { store.repair_in_memory()? } else { store }))
    }

    fn connect(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let mut database =
            Connection::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        // A transaction that reads before it writes would otherwise fail at once beside another
        // writer.
        database.set_transaction_behavior(TransactionBehavior::Immediate);
        Ok(Self { folder: folder.to_owned(), database, lock: None })
    }

    fn create_tables(&self) -> Result<()> {
        let header = format!("PRAGMA application_id = {MAGIC}; PRAGMA user_version = {VERSION};");
        self.write(|store| Ok(store.database.execute_batch(&(header + SCHEMA))?))
    }

    /// Returns whether the database has no tables yet. Fails if the file is not one of this tool's,
    /// or has a later format.
    fn is_blank(&self) -> Result<bool> {
        let path = self.folder.join(DATABASE);
        let foreign = || {
            format!(
                "{} is not a campaign's store, or its start is lost; if you move it away, the next \
                 `run` finds the findings again from their inputs, but any labels and marks are lost",
                path.display()
            )
        };
        let read = |name| self.database.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let header = self.leniently(|| {
            Ok([read("application_id")?, read("user_version")?, read("schema_version")?])
        });
        let [magic, version, changes] = header.map_err(|error| {
            let about = if repair::is_damage(&error) { foreign() } else { self.read_context() };
            error.context(about)
        })?;
        if (magic, changes) == (0, 0) {
            return Ok(true);
        }
        ensure!(magic == MAGIC, foreign());
        ensure!(
            version <= VERSION,
            "{} has format {version}, and this tool reads up to {VERSION}; update cargo-oraclefuzz",
            path.display()
        );
        Ok(false)
    }

    /// Returns whether nothing can be saved here, as on a read-only mount or in another user's
    /// folder.
    pub fn is_read_only(&self) -> bool {
        let paths = [&self.folder, &self.folder.join(DATABASE)];
        paths
            .into_iter()
            .any(|path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err())
    }

    /// Shortens the wait for a database that another process holds, or restores the usual wait. A
    /// wait that runs out gives an error that [`is_busy`] recognises.
    pub fn set_short_busy_timeout(&self, on: bool) -> Result<()> {
        Ok(self.database.busy_timeout(if on { SHORT_BUSY_TIMEOUT } else { BUSY_TIMEOUT })?)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the size of the database's file.
    pub fn bytes(&self) -> u64 {
        self.folder.join(DATABASE).metadata().map_or(0, |file| file.len())
    }

    /// Gives the space of deleted rows back to the disk, if that space is a large part of the file.
    pub fn compact(&self) -> Result<()> {
        let read = |name| self.database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        if read("freelist_count")? > 16.max(read("page_count")? / 4) {
            self.database.execute_batch("VACUUM").with_context(|| self.write_context())?;
        }
        Ok(())
    }

    /// Makes all of `changes` in one transaction, or none of them.
    pub fn write(&self, changes: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let commit = || {
            let transaction = self.database.unchecked_transaction()?;
            changes(self)?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().with_context(|| self.write_context())
    }

    /// Works like [`write`](Self::write), but first creates the [`ANNOTATIONS`] tables. Those may
    /// be written without holding the campaign's lock.
    fn annotate(&self, changes: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        ensure!(
            self.database.path().is_some_and(|path| !path.is_empty()),
            "nothing can be saved in a damaged store; `run --runs 0` mends it"
        );
        self.database.execute_batch(ANNOTATIONS).with_context(|| self.write_context())?;
        self.write(changes)
    }

    /// Returns the context for an error in writing.
    fn write_context(&self) -> String {
        format!("cannot save the campaign in {}", self.folder.display())
    }

    /// Returns the context for an error in reading.
    fn read_context(&self) -> String {
        format!("cannot read {}", self.folder.join(DATABASE).display())
    }

    /// Returns the rows of one of the [`ANNOTATIONS`] tables, in the order in which they were
    /// saved. A missing table has no rows.
    fn rows_if_any<T>(
        &self,
        table: &str,
        columns: &str,
        convert: impl FnMut(&rusqlite::Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !self.database.table_exists(None, table).with_context(|| self.read_context())? {
            return Ok(Vec::new());
        }
        self.rows(&format!("SELECT {columns} FROM {table} ORDER BY rowid"), [], convert)
    }

    fn rows<T>(
        &self,
        query: &str,
        parameters: impl rusqlite::Params,
        convert: impl FnMut(&rusqlite::Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let read = || {
            self.database
                .prepare_cached(query)?
                .query_and_then(parameters, convert)?
                .collect::<Result<_>>()
        };
        read().with_context(|| self.read_context())
    }
}

/// Makes a store's folder and keeps it out of git, since a package that `init` did not make has no
/// rule to ignore it.
pub fn prepare_folder(folder: &Path) -> Result<()> {
    let rule = folder.join(".gitignore");
    if rule.exists() { Ok(()) } else { write_whole(&rule, b"*\n", Durability::Kill) }
}

/// Returns SQLite's error code, if `error` came from SQLite.
fn sqlite_code(error: &anyhow::Error) -> Option<rusqlite::ErrorCode> {
    error.chain().find_map(|it| it.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
}

/// Returns whether `error` only means that another process held the database.
pub fn is_busy(error: &anyhow::Error) -> bool {
    sqlite_code(error) == Some(rusqlite::ErrorCode::DatabaseBusy)
}
