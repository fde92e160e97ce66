//! Records what a store has taken from other nodes, so that no merge counts anything twice.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Cause, Counts, Finding, FindingId, Mark, Notes, Shift, Store};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MergeRecord {
    /// What has been taken from each [`Shift`], by the shift's id.
    pub shifts: BTreeMap<u64, Taken>,
    /// For each build, the finding that each failure's signature has been assigned to.
    pub signatures: BTreeMap<String, BTreeMap<String, FindingId>>,
    /// The ids of the findings that a merge has created.
    pub made: BTreeSet<String>,
    /// For each build and signature, the finding as the nodes have sent it, with its main input.
    #[serde(default)]
    pub arrivals: BTreeMap<String, BTreeMap<String, (Finding, Vec<u8>)>>,
    /// The latest notes of each node's store, by the store's id.
    #[serde(default)]
    pub notes: BTreeMap<u64, Notes>,
    /// The hash of each cause that came from those notes, by its id here.
    #[serde(default)]
    pub carried_causes: BTreeMap<String, u64>,
    /// The same for each mark.
    #[serde(default)]
    pub carried_marks: BTreeMap<String, u64>,
}

/// What merges have taken from one shift.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Taken {
    pub shift: Shift,
    /// The numbers of the packs that were taken. Each entry is a range, from its first number to
    /// its last.
    packs: BTreeMap<u32, u32>,
    /// The shift's latest counts.
    pub counts: Counts,
    /// The number of the pack that `counts` came from.
    pub counted: u32,
}

impl Taken {
    pub fn new(shift: Shift) -> Self {
        Self { shift, packs: BTreeMap::new(), counts: Counts::default(), counted: 0 }
    }

    /// Returns whether the pack `number` has been taken.
    pub fn has(&self, number: u32) -> bool {
        self.packs.range(..=number).next_back().is_some_and(|(_, &last)| number <= last)
    }

    /// Records that the pack `number`, which must be new, has been taken.
    pub fn add(&mut self, number: u32) {
        let last =
            number.checked_add(1).and_then(|next| self.packs.remove(&next)).unwrap_or(number);
        match self.packs.range_mut(..number).next_back().filter(|(_, end)| **end + 1 == number) {
            Some((_, end)) => *end = last,
            None => _ = self.packs.insert(number, last),
        }
    }
}

impl Store {
    /// Returns the merge record, which is kept in the table `ledger`.
    pub fn merge_record(&self) -> Result<MergeRecord> {
        let read = |row: &rusqlite::Row<'_>| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?);
        Ok(self.rows_if_any("ledger", "record", read)?.pop().unwrap_or_default())
    }

    /// Returns the ids of the shifts that ran in this store, oldest first. A merge skips them,
    /// since their work is here already.
    pub fn own_shifts(&self) -> Result<Vec<u64>> {
        self.rows_if_any("shifts", "id", |row| Ok(row.get::<_, i64>(0)? as u64))
    }

    pub fn note_own_shift(&self, id: u64) -> Result<()> {
        self.annotate(|store| {
            Ok(store.database.execute("INSERT INTO shifts VALUES (?)", [id as i64]).map(drop)?)
        })
    }

    /// Replaces all causes and marks. Call this inside a transaction.
    pub fn replace_notes<'a>(
        &self,
        causes: impl Iterator<Item = &'a Cause>,
        marks: impl Iterator<Item = (&'a String, &'a Mark)>,
    ) -> Result<()> {
        self.database.execute_batch("DELETE FROM causes; DELETE FROM marks;")?;
        for cause in causes {
            self.database.execute(
                "INSERT INTO causes VALUES (?, ?)",
                [cause.id.to_string(), serde_json::to_string(cause)?],
            )?;
        }
        for (id, mark) in marks {
            self.database
                .execute("INSERT INTO marks VALUES (?, ?)", [id, &serde_json::to_string(mark)?])?;
        }
        Ok(())
    }

    /// Replaces all findings with `findings`, in that order. Saves `record` and makes the changes
    /// of `more` in the same transaction.
    pub fn put_merged<'a>(
        &self,
        record: &MergeRecord,
        mut findings: impl Iterator<Item = &'a Finding>,
        more: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        self.annotate(|store| {
            store.database.execute_batch("DELETE FROM ledger; DELETE FROM findings;")?;
            store
                .database
                .execute("INSERT INTO ledger VALUES (?)", [serde_json::to_string(record)?])?;
            findings.try_for_each(|finding| store.put_finding(finding))?;
            more(store)
        })
    }
}
