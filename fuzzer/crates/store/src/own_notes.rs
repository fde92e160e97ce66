//! Tells the causes and marks that were made in a store from those that a merge has carried there.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::database::{Cause, Mark, Noted, Store};

/// A cause whose inputs have more bytes than this is not sent to other nodes.
const MOST_BYTES: usize = 1 << 20;

/// The causes and marks that were made or changed in one store.
#[derive(Debug)]
pub struct OwnNotes {
    pub causes: Vec<Cause>,
    pub marks: BTreeMap<String, Mark>,
}

/// Returns the hash by which a carried cause or mark is known to be unchanged.
pub fn hash_of(record: &impl Serialize) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(record).unwrap_or_default())
}

impl OwnNotes {
    pub fn of(store: &Store) -> Result<Self> {
        let (record, mut causes, mut marks) =
            (store.merge_record()?, store.causes()?, store.marks()?);
        marks.retain(|id, mark| record.carried_marks.get(id) != Some(&hash_of(mark)));
        // A cause must keep its id once it has been marked here.
        causes.retain(|cause| {
            let id = cause.id.to_string();
            record.carried_causes.get(&id) != Some(&hash_of(cause)) || marks.contains_key(&id)
        });
        Ok(Self { causes, marks })
    }

    /// Returns whether any of the notes is about the finding `id`.
    pub fn mention(&self, id: &str) -> bool {
        self.marks.contains_key(id) || self.causes.iter().any(|it| it.finding.to_string() == id)
    }

    /// Returns the notes as they are sent to other nodes. A cause that has been neither explained nor marked is left out,
    /// since nothing would tell that another node has the same.
    pub fn by_finding(&self, store: &Store) -> Result<Vec<Noted>> {
        let mut all = Vec::new();
        for finding in store.findings()? {
            let id = finding.id.to_string();
            let is_known = |it: &&Cause| {
                it.fingerprint.is_some() || self.marks.contains_key(&it.id.to_string())
            };
            let own = self.causes.iter().filter(|it| it.finding == finding.id).filter(is_known);
            let with_inputs = own.map(|it| {
                (
                    it.clone(),
                    Vec::from_iter(it.files().filter_map(|id| store.cause_input(&it.id, id))),
                )
            });
            let causes = with_inputs
                .filter(|(_, inputs)| inputs.iter().map(Vec::len).sum::<usize>() <= MOST_BYTES)
                .collect();
            let marks = self.marks.iter().filter(|(marked, _)| marked.starts_with(&id));
            let marks = marks.map(|(id, mark)| (id.clone(), mark.clone())).collect();
            all.push(Noted {
                signature: finding.failure.signature(),
                id: finding.id,
                causes,
                marks,
            });
        }
        Ok(all)
    }
}
