//! Stores the labels that people have given to single runs. Each label keeps its input, so it
//! outlasts builds and evictions.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{Origin, input_id};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Store, Vote};

/// An input, with what people have said about its run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Labelled {
    #[serde(skip)]
    pub input: Vec<u8>,
    /// The label is `None` if it was taken back or is disputed, or if the run has gone out in a CSV
    /// file and its label has yet to come back.
    pub label: Option<Label>,
    pub origin: Origin,
    /// The [`Replayed::outputs_hash`] of the run that the person saw.
    pub outputs: Option<String>,
    /// The same hash for the run as it last went out in a CSV file.
    pub sent: Option<String>,
    /// The labels that people at other nodes have given, by `NODE/STORE`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub votes: BTreeMap<String, Vote>,
    /// Whether `label` only repeats `votes`, because nobody has given a label in this store.
    #[serde(default)]
    pub is_merged: bool,
    /// Whether the label was given to a whole family of like runs, of which the person saw another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_family: bool,
    /// The hashes of other outputs that this input gave in earlier builds, and that the person called wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrong_before: Vec<String>,
}

impl Labelled {
    pub fn blank(input: &[u8], origin: Origin) -> Self {
        Self {
            input: input.to_vec(),
            label: None,
            origin,
            outputs: None,
            sent: None,
            votes: BTreeMap::new(),
            is_merged: false,
            is_of_family: false,
            wrong_before: Vec::new(),
        }
    }

    /// Returns this record with the label that a person now gives to these `outputs`. A label of `None` takes all back.
    pub fn relabelled(&self, label: Option<Label>, outputs: Option<String>) -> Self {
        let still_wrong =
            self.wrong_outputs().filter(|it| label.is_some() && Some(*it) != outputs.as_ref());
        let wrong_before = still_wrong.cloned().collect();
        Self {
            label,
            outputs,
            sent: None,
            is_merged: false,
            is_of_family: false,
            wrong_before,
            ..self.clone()
        }
    }

    /// Returns the hashes of all the outputs that a person has called wrong.
    pub fn wrong_outputs(&self) -> impl Iterator<Item = &String> {
        self.wrong_before
            .iter()
            .chain(self.outputs.as_ref().filter(|_| self.label == Some(Label::Fail)))
    }

    /// Returns the label that a person gave in this store, or `Some(None)` if they took it back.
    /// Returns `None` if nobody has done either.
    pub fn own_label(&self) -> Option<Option<Label>> {
        (!self.is_merged && (self.label.is_some() || self.sent.is_none())).then_some(self.label)
    }

    /// Records the vote of another node. A label that was given in this store stays. Otherwise the
    /// run gets the label of the votes, if they all agree.
    pub fn add_vote(&mut self, node: &str, vote: Vote) {
        let voter = format!("{node}/{:x}", vote.store);
        if self.votes.get(&voter).is_none_or(|known| known.at <= vote.at) {
            self.votes.insert(voter, vote);
        }
        if self.is_merged || self.label.is_none() {
            let first = self.votes.values().min_by_key(|vote| vote.label.is_none()).cloned();
            let Some(Vote { label, origin, outputs, .. }) = first else { return };
            (self.label, self.is_merged) = (None, true);
            (self.label, self.origin, self.outputs) =
                (label.filter(|_| !self.is_disputed()), origin, outputs);
        }
    }

    /// Returns whether two people, here or at other nodes, have given the run different labels.
    pub fn is_disputed(&self) -> bool {
        let said = Vec::from_iter(
            self.votes.values().map(|vote| vote.label).chain([self.label]).flatten(),
        );
        said.iter().any(|label| *label != said[0])
    }

    /// Returns the label that people have given to the run's row in a dataset, if any. A dispute
    /// that nobody has settled in this store gives `unknown`.
    pub fn for_dataset(&self) -> Option<Label> {
        self.label.or(self.is_disputed().then_some(Label::Unknown))
    }

    /// Returns whether the run is back at outputs that the person called wrong, before they labelled others.
    pub fn has_relapsed(&self, now: &Replayed) -> bool {
        now.outputs_hash().is_some_and(|it| self.wrong_before.contains(&it))
    }

    /// Returns whether the subject's outputs have changed since the run was labelled.
    pub fn is_stale(&self, now: &Replayed) -> bool {
        self.label.is_some()
            && self.outputs.as_ref().zip(now.outputs_hash()).is_some_and(|(then, now)| *then != now)
    }
}

impl Store {
    /// Returns all labelled runs, by the id of the input.
    pub fn labels(&self) -> Result<BTreeMap<String, Labelled>> {
        Ok(self.rows_if_any("labels", COLUMNS, read)?.into_iter().collect())
    }

    /// Saves all of `labels` or none. Each keeps any votes that a merge has brought since it was
    /// read.
    pub fn put_labels<'a>(&self, labels: impl IntoIterator<Item = &'a Labelled>) -> Result<()> {
        self.update_labels(labels, |new, stored| Labelled { votes: stored.votes, ..new.clone() })
    }

    /// Records that these runs have gone out in a CSV file. Each keeps any label that it has been
    /// given since it was read.
    pub fn put_sent(&self, labels: &[Labelled]) -> Result<()> {
        self.update_labels(labels, |new, stored| Labelled { sent: new.sent.clone(), ..stored })
    }

    /// Saves `labels` in one transaction. `join` combines each with the stored record of the same
    /// input, if there is one.
    fn update_labels<'a>(
        &self,
        labels: impl IntoIterator<Item = &'a Labelled>,
        join: impl Fn(&Labelled, Labelled) -> Labelled,
    ) -> Result<()> {
        let query = format!("SELECT {COLUMNS} FROM labels WHERE id = ?");
        self.annotate(|store| {
            labels.into_iter().try_for_each(|new| {
                match store.rows(&query, [input_id(&new.input)], read)?.pop() {
                    Some((_, stored)) => store.put_label(&join(new, stored)),
                    None => store.put_label(new),
                }
            })
        })
    }

    /// Overwrites the record of one run. Call this inside a transaction.
    pub fn put_label(&self, labelled: &Labelled) -> Result<()> {
        let row =
            params![input_id(&labelled.input), labelled.input, serde_json::to_string(labelled)?];
        Ok(self
            .database
            .prepare_cached("REPLACE INTO labels VALUES (?, ?, ?)")?
            .execute(row)
            .map(drop)?)
    }
}

pub(super) const COLUMNS: &str = "id, input, record";

pub(super) fn read(row: &rusqlite::Row<'_>) -> Result<(String, Labelled)> {
    let (id, input, record): (String, Vec<u8>, String) = row.try_into()?;
    ensure!(id == input_id(&input), "a labelled input is garbled");
    Ok((id, Labelled { input, ..serde_json::from_str(&record)? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_from_an_older_reading_loses_no_label_and_no_vote() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_to_write(folder.path()).unwrap();
        let read_early = Labelled::blank(b"run", Origin::Sample);
        let (mut merged, label) = (read_early.clone(), Some(Label::Pass));
        merged.add_vote(
            "a",
            Vote { label, origin: Origin::Sample, outputs: None, store: 1, at: (0, 1) },
        );
        store.put_labels([&merged]).unwrap();
        store.put_labels([&Labelled { label: Some(Label::Fail), ..read_early.clone() }]).unwrap();
        store.put_sent(&[Labelled { sent: Some("hash".into()), ..read_early }]).unwrap();
        let (_, stored) = store.labels().unwrap().pop_first().unwrap();
        assert_eq!(
            (stored.label, stored.votes.len(), stored.sent.as_deref()),
            (Some(Label::Fail), 1, Some("hash"))
        );
    }
}
