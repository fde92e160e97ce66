//! What a campaign keeps beside its corpus: one SQLite file, and each finding's inputs as files.
//!
//! `docs/campaigns.md` gives the layout. No edge id is stored as a fact, so a store outlives a build.

mod finding;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_feedback::{Feature, Reservoir};
use oraclefuzz_trace::{BuildId, Label, PerLabel};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

pub use self::finding::{Finding, FindingId};
use crate::build::Built;
use crate::setup::Setup;

const DATABASE: &str = "campaign.db";
/// SQLite's `application_id`: "OrFz".
const MAGIC: i32 = i32::from_be_bytes(*b"OrFz");
/// SQLite's `user_version`.
const VERSION: i32 = 1;

/// Records are JSON, so that a field can be added without a new version.
const SCHEMA: &str = "
    CREATE TABLE summary (one INTEGER PRIMARY KEY CHECK (one = 1), record TEXT NOT NULL);
    CREATE TABLE findings (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE finding_samples (
        finding TEXT NOT NULL, input TEXT NOT NULL, features BLOB NOT NULL, PRIMARY KEY (finding, input));
    CREATE TABLE sample (
        label TEXT NOT NULL, key INTEGER NOT NULL, input BLOB NOT NULL,
        PRIMARY KEY (label, key));";

/// The whole campaign, over all its calls of `run`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The builds and the setup under which the findings were last checked.
    pub build: Option<BuildId>,
    pub other_build: Option<BuildId>,
    #[serde(flatten)]
    pub setup: Setup,
    pub seconds: f64,
    pub runs: PerLabel<u64>,
    /// The [`Reservoir::limit`] of each label's sample.
    pub sample_limits: PerLabel<u64>,
}

impl Default for Summary {
    fn default() -> Self {
        let sample_limits = PerLabel::from_fn(|_| Reservoir::<()>::OPEN);
        Self {
            build: None,
            other_build: None,
            setup: Setup::default(),
            seconds: 0.0,
            runs: PerLabel::default(),
            sample_limits,
        }
    }
}

impl Summary {
    /// Whether the store's verdicts are `built`'s.
    pub fn is_for(&self, built: &Built) -> bool {
        let other = built.other.as_ref().map(|other| &other.id);
        self.build.as_ref() == Some(&built.library.id)
            && self.other_build.as_ref() == other
            && self.setup == built.setup
    }
}

/// One of the inputs kept for a finding.
#[derive(Clone, Debug)]
pub struct FindingSample {
    pub input_id: String,
    /// What the subject did for it, in the build that last ran it. Only for choosing among samples.
    pub features: Vec<Feature>,
}

#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    database: Connection,
    /// Held by the one campaign that writes.
    lock: Option<File>,
}

impl Store {
    /// Opens the store in `folder` for a campaign, and creates it if there is none.
    pub fn open_to_write(folder: &Path) -> Result<Self> {
        let lock = (fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock"))))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!(
                "another campaign is running in {}; stop it, or give this one its own --work-dir",
                folder.display()
            );
        }
        let mut store = Self::connect(folder)?;
        if store.is_blank()? {
            // A package that `init` did not make has no rule for it.
            write_input(&folder.join(".gitignore"), b"*\n", false)?;
            let header =
                format!("PRAGMA application_id = {MAGIC}; PRAGMA user_version = {VERSION};");
            store.write(|store| Ok(store.database.execute_batch(&(header + SCHEMA))?))?;
        }
        store.lock = Some(lock);
        Ok(store)
    }

    /// Opens the store in `folder`, if there is one. A campaign may be writing to it.
    pub fn open_to_read(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(DATABASE).exists() {
            return Ok(None);
        }
        let store = Self::connect(folder)?;
        Ok((!store.is_blank()?).then_some(store))
    }

    fn connect(folder: &Path) -> Result<Self> {
        let path = folder.join(DATABASE);
        let database =
            Connection::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        database.busy_timeout(Duration::from_secs(30))?;
        Ok(Self { folder: folder.to_owned(), database, lock: None })
    }

    /// Whether the database is yet to be filled. One that this tool cannot read is an error.
    fn is_blank(&self) -> Result<bool> {
        let path = self.folder.join(DATABASE);
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                     FROM pragma_application_id, pragma_user_version";
        let (magic, version, tables): (i32, i32, i64) =
            (self.database.query_row(query, [], |row| row.try_into()))
                .with_context(|| format!("cannot read {}", path.display()))?;
        if (magic, tables) == (0, 0) {
            return Ok(true);
        }
        ensure!(magic == MAGIC, "{} is not a campaign's store", path.display());
        ensure!(
            version <= VERSION,
            "{} has format {version}, and this tool reads up to {VERSION}; update cargo-oraclefuzz",
            path.display()
        );
        Ok(false)
    }

    /// Makes all of `changes`, or none.
    pub fn write(&self, changes: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let commit = || {
            let transaction = self.database.unchecked_transaction()?;
            changes(self)?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().with_context(|| format!("cannot save the campaign in {}", self.folder.display()))
    }

    fn damaged(&self) -> String {
        format!("cannot read {}", self.folder.join(DATABASE).display())
    }

    pub fn summary(&self) -> Result<Summary> {
        let read = || {
            let record = self
                .database
                .query_row("SELECT record FROM summary", [], |row| row.get::<_, String>(0));
            anyhow::Ok(
                record
                    .optional()?
                    .map(|record| serde_json::from_str(&record))
                    .transpose()?
                    .unwrap_or_default(),
            )
        };
        read().with_context(|| self.damaged())
    }

    pub fn put_summary(&self, summary: &Summary) -> Result<()> {
        self.database
            .execute("REPLACE INTO summary VALUES (1, ?)", [serde_json::to_string(summary)?])?;
        Ok(())
    }

    /// In the order in which they were found.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        self.rows("SELECT record FROM findings ORDER BY rowid", [], |row| {
            Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
        })
    }

    pub fn put_finding(&self, finding: &Finding) -> Result<()> {
        let upsert =
            "INSERT INTO findings VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2";
        self.database.execute(upsert, [finding.id.to_string(), serde_json::to_string(finding)?])?;
        Ok(())
    }

    /// In the order in which they were put.
    pub fn finding_samples(&self, finding: &FindingId) -> Result<Vec<FindingSample>> {
        let query = "SELECT input, features FROM finding_samples WHERE finding = ? ORDER BY rowid";
        self.rows(query, [finding.to_string()], |row| {
            let bytes: Vec<u8> = row.get(1)?;
            let features =
                bytes.as_chunks().0.iter().map(|word| Feature(u32::from_le_bytes(*word)));
            Ok(FindingSample { input_id: row.get(0)?, features: features.collect() })
        })
    }

    /// Lists `samples` as all that a finding has. Their files must be there already.
    pub fn put_finding_samples(
        &self,
        finding: &FindingId,
        samples: &[FindingSample],
    ) -> Result<()> {
        self.database
            .execute("DELETE FROM finding_samples WHERE finding = ?", [finding.to_string()])?;
        let mut insert =
            self.database.prepare_cached("INSERT INTO finding_samples VALUES (?, ?, ?)")?;
        for sample in samples {
            let features: Vec<u8> =
                sample.features.iter().flat_map(|it| it.0.to_le_bytes()).collect();
            insert.execute(params![finding.to_string(), sample.input_id, features])?;
        }
        Ok(())
    }

    /// The file of one of a finding's samples.
    pub fn sample_path(&self, finding: &FindingId, input_id: &str) -> PathBuf {
        self.folder.join("findings").join(finding.to_string()).join(input_id)
    }

    /// The fair sample of one label, by key.
    pub fn drawn(&self, label: Label) -> Result<Vec<Vec<u8>>> {
        self.rows("SELECT input FROM sample WHERE label = ? ORDER BY key", [label.name()], |row| {
            Ok(row.get(0)?)
        })
    }

    pub fn put_drawn(&self, label: Label, key: u64, input: &[u8]) -> Result<()> {
        let mut insert = self.database.prepare_cached("REPLACE INTO sample VALUES (?, ?, ?)")?;
        insert.execute(params![label.name(), key as i64, input])?;
        Ok(())
    }

    /// Takes the inputs with keys from `limit` up out of the fair sample.
    pub fn remove_drawn(&self, label: Label, limit: u64) -> Result<()> {
        let delete = "DELETE FROM sample WHERE label = ? AND key >= ?";
        self.database.execute(delete, params![label.name(), limit as i64])?;
        Ok(())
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
        read().with_context(|| self.damaged())
    }
}

const PARTIAL: &str = ".oraclefuzz-partial";

/// Whether `path` is what a killed [`write_input`] left.
pub fn is_partial(path: &Path) -> bool {
    path.ends_with(PARTIAL)
}

/// Writes a file so that a kill leaves all of it or none. With `durable`, so does a power cut.
pub fn write_input(path: &Path, input: &[u8], durable: bool) -> Result<()> {
    let partial = path.with_file_name(PARTIAL);
    let write = || -> io::Result<()> {
        let mut file = File::create(&partial).or_else(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create(&partial)
        })?;
        file.write_all(input)?;
        if durable {
            file.sync_data()?;
        }
        fs::rename(&partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
