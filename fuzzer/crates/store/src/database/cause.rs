//! Stores causes. A cause is a group of one finding's inputs that fail for one reason, with what
//! triage knows about them.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::counted;
use oraclefuzz_base::formats::suppressions::is_cause_id;
use oraclefuzz_base::formats::written::is_id;
use oraclefuzz_base::input_files::read_file;
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_feedback::Failure;
use oraclefuzz_trace::dataset::input_id;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Condition, Doubt, Example, Explanation, FindingId, Store, Suspect};

/// The lasting name of a cause: its finding's id, and four more hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CauseId(String);

impl CauseId {
    /// Returns the `nth` possible id for a cause that was first seen in `input`.
    pub fn new(finding: &FindingId, input: &[u8], nth: u64) -> Self {
        Self(format!("{finding}-{:04x}", xxhash_rust::xxh3::xxh3_64_with_seed(input, nth) as u16))
    }

    pub fn parse(text: &str) -> Option<Self> {
        is_cause_id(text).then(|| Self(text.to_owned()))
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One reason for which a finding's inputs fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub id: CauseId,
    pub finding: FindingId,
    /// The [stamp](oraclefuzz_project::build::Built::stamp) of the build in which triage last
    /// sorted inputs into this cause.
    pub build: String,
    /// Whether the cause's inputs are proven not to fail in `build`. The `proof` module of the
    /// campaign crate decides that.
    pub fixed: bool,
    /// If none of the inputs fails in `build`, the reason why that does not prove a fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unproven: Option<Doubt>,
    /// The failure as `smallest` met it.
    pub failure: Failure,
    /// The smallest of the minimised inputs.
    pub smallest: Example,
    /// The sample input that `smallest` was made from.
    pub original: Example,
    /// The ids of the cause's minimised inputs, with `smallest` first. New sample inputs are
    /// compared with these witnesses.
    pub witnesses: Vec<String>,
    /// The ids of the campaign's inputs that triage has sorted into this cause.
    pub samples: BTreeSet<String>,
    /// A warning for the user, if the finding is flaky or needs earlier inputs. Triage cannot
    /// examine such a finding as usual.
    pub caveat: Option<String>,
    pub explanation: Option<Explanation>,
    /// A name made from the place that was first blamed, so that another campaign is likely to give
    /// the cause the same name.
    pub fingerprint: Option<String>,
}

impl Cause {
    /// Parses a stored record. Its ids become paths, so they are checked.
    pub(super) fn parse(record: &str) -> Result<Self> {
        let cause: Self = serde_json::from_str(record)?;
        ensure!(
            is_cause_id(&cause.id.0) && cause.files().all(|id| is_id(id)),
            "a cause is garbled"
        );
        Ok(Self { failure: cause.failure.clone().bounded(), ..cause })
    }

    /// Returns this cause of another store as one of `finding`, or `None` if its record is garbled.
    pub fn moved_to(&self, finding: &FindingId) -> Option<Self> {
        let renamed = |name: &str, separator| {
            Some(format!("{finding}{separator}{}", name.split_once(separator)?.1))
        };
        let (id, fingerprint) = (
            CauseId(renamed(&self.id.0, '-')?),
            self.fingerprint.as_ref().and_then(|it| renamed(it, '/')),
        );
        let moved = Self { id, finding: finding.clone(), fingerprint, ..self.clone() };
        Self::parse(&serde_json::to_string(&moved).ok()?).ok()
    }

    /// Returns the reason to expect little of the suspect lines, if there is one.
    pub fn doubt(&self) -> Option<String> {
        self.caveat.clone().or_else(|| self.explanation.as_ref()?.doubt())
    }

    /// Describes the size of the input after minimising, and its size before.
    pub fn shrinkage(&self) -> String {
        let size = |it: &Example| match (counted(it.bytes as u64, "byte"), self.original.edges) {
            (bytes, 0) => bytes,
            (bytes, _) => format!("{bytes} and {}", counted(it.edges, "edge")),
        };
        format!("{}, from {}", size(&self.smallest), size(&self.original))
    }

    pub fn suspects(&self) -> &[Suspect] {
        self.explanation.as_ref().map_or(&[], |it| &it.suspects)
    }

    pub fn condition(&self) -> Option<&Condition> {
        self.explanation.as_ref()?.condition.as_ref()
    }

    /// Returns the ids of all the inputs that must stay in the cause's folder.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let passing = self.explanation.iter().flat_map(|it| &it.nearest_passing);
        let examples = [&self.smallest, &self.original].into_iter().chain(passing);
        examples.map(|it| &it.input_id).chain(&self.witnesses)
    }
}

impl Store {
    /// Waits until no other process is changing the causes, and keeps others out until the returned
    /// file is dropped.
    pub fn lock_causes(&self, deadline: &Deadline) -> Result<File> {
        let lock =
            File::create(self.folder.join("causes.lock")).with_context(|| self.write_context())?;
        let is_held = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            note("Waiting for another triage of this campaign to end.");
            while is_held() {
                deadline.check()?;
                thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(lock)
    }

    /// Returns the causes of all findings, in the order in which they were first seen.
    pub fn causes(&self) -> Result<Vec<Cause>> {
        self.rows_if_any("causes", "record", |row| Cause::parse(&row.get::<_, String>(0)?))
    }

    /// Saves `causes`, whose files must already exist, and removes the files that they no longer
    /// name. A read-only store saves nothing, so there the causes last only for this command.
    pub fn put_causes(&self, causes: &[Cause]) -> Result<()> {
        if self.is_read_only() {
            return Ok(());
        }
        let upsert =
            "INSERT INTO causes VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2";
        self.annotate(|store| {
            causes.iter().try_for_each(|cause| {
                store.database.execute(upsert, [&cause.id.0, &serde_json::to_string(cause)?])?;
                Ok(())
            })
        })?;
        for cause in causes {
            let files =
                fs::read_dir(self.cause_path(&cause.id, "")).into_iter().flatten().flatten();
            for file in files {
                let name = file.file_name().to_string_lossy().into_owned();
                if is_id(&name) && cause.files().all(|id| *id != name) {
                    let _ = fs::remove_file(file.path());
                }
            }
        }
        Ok(())
    }

    /// Saves the explanation of `cause`, unless another triage has changed its build or its smallest
    /// input meanwhile.
    pub fn put_explanation(&self, cause: &Cause, deadline: &Deadline) -> Result<()> {
        let _lock = (!self.is_read_only()).then(|| self.lock_causes(deadline)).transpose()?;
        let mut stored = self.causes()?;
        stored.retain(|it| {
            it.id == cause.id
                && it.build == cause.build
                && it.smallest.input_id == cause.smallest.input_id
        });
        stored.iter_mut().for_each(|it| it.explanation.clone_from(&cause.explanation));
        self.put_causes(&stored)
    }

    pub fn cause_path(&self, cause: &CauseId, input_id: &str) -> PathBuf {
        self.folder.join("causes").join(&cause.0).join(input_id)
    }

    /// Writes an input to a cause's folder, and returns its id.
    pub fn put_cause_input(&self, cause: &CauseId, input: &[u8]) -> Result<String> {
        let id = input_id(input);
        if self.cause_input(cause, &id).is_none() {
            write_whole(&self.cause_path(cause, &id), input, Durability::Kill)?;
        }
        Ok(id)
    }

    /// Reads an input from a cause's folder. Returns `None` if the file is gone, or if its content
    /// does not match its name.
    pub fn cause_input(&self, cause: &CauseId, id: &str) -> Option<Vec<u8>> {
        read_file(&self.cause_path(cause, id)).ok().filter(|input| input_id(input) == id)
    }

    /// Returns the minimised inputs of a cause, without any that cannot be read.
    pub fn witnesses(&self, cause: &Cause) -> Vec<Vec<u8>> {
        cause.witnesses.iter().filter_map(|id| self.cause_input(&cause.id, id)).collect()
    }

    /// Returns the saved neighbours of all causes. A neighbour is a variant of a minimised input,
    /// which triage made.
    pub fn neighbours(&self) -> Result<Vec<Vec<u8>>> {
        self.rows_if_any("neighbours", "input", |row| Ok(row.get(0)?))
    }

    /// Replaces the saved neighbours of a cause with `inputs`.
    pub fn put_neighbours(&self, cause: &CauseId, inputs: &[Vec<u8>]) -> Result<()> {
        if self.is_read_only() {
            warn(format_args!(
                "the store is read-only, so the triage of {cause} in this build is not saved"
            ));
            return Ok(());
        }
        self.annotate(|store| {
            store.database.execute("DELETE FROM neighbours WHERE cause = ?", [&cause.0])?;
            let mut insert = store.database.prepare("INSERT INTO neighbours VALUES (?, ?)")?;
            inputs
                .iter()
                .try_for_each(|input| Ok(insert.execute(params![cause.0, input]).map(drop)?))
        })
    }
}
