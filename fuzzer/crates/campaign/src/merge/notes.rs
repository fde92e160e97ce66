//! Carries the causes and marks of the nodes into a merged store.
//!
//! Every merge works them out afresh from each node's latest notes, so the order of merging does not matter. What a person
//! has done in this store always stays as it is.

use std::collections::BTreeMap;

use anyhow::Result;
use oraclefuzz_base::notices::warn;
use oraclefuzz_store::database::{
    Cause, Finding, FindingId, Mark, MergeRecord, Noted, Notes, Store, Verdict,
};
use oraclefuzz_store::own_notes::{OwnNotes, hash_of};

/// The causes and marks that the nodes add to a store's own.
#[derive(Debug, Default)]
pub struct Carried {
    /// Each cause with its inputs.
    causes: Vec<(Cause, Vec<Vec<u8>>)>,
    marks: BTreeMap<String, Mark>,
}

impl Carried {
    /// Gives the notes in `record` the ids that their findings have among `findings`.
    pub fn of(record: &MergeRecord, findings: &[&Finding], own: &OwnNotes) -> Self {
        // For each store, this maps the id of a finding or a cause there to its id here.
        let (mut carried, mut ids) = (Self::default(), BTreeMap::<(u64, String), String>::new());
        let (mut causes, mut marks) = (Vec::new(), Vec::new());
        for (&store, notes) in &record.notes {
            for noted in &notes.findings {
                let Some(id) = id_here(record, findings, notes, noted) else { continue };
                ids.insert((store, noted.id.to_string()), id.to_string());
                marks.extend(noted.marks.iter().map(|(id, mark)| (store, id, mark)));
                let moved = |(cause, inputs): &'_ (Cause, _)| {
                    Some((cause.moved_to(&id)?, (store, cause.id.to_string()), Vec::clone(inputs)))
                };
                causes.extend(noted.causes.iter().filter_map(moved));
            }
        }
        causes.sort_by_key(|(cause, key, _)| {
            (cause.id.to_string(), cause.smallest.input_id.clone(), key.0)
        });
        for (cause, key, inputs) in causes {
            let mut known = own.causes.iter().chain(carried.causes.iter().map(|it| &it.0));
            let same = known.find(|it| is_same(it, &cause)).map(|it| it.id.to_string());
            ids.insert(key, same.clone().unwrap_or(cause.id.to_string()));
            carried.causes.extend(same.is_none().then_some((cause, inputs)));
        }
        // Where people disagree, a failure stays in sight.
        marks.sort_by_key(|(.., mark)| {
            (mark.verdict != Verdict::Confirmed, mark.verdict == Verdict::Expected, &mark.note)
        });
        for (store, id, mark) in marks {
            let here = |id: &String| ids.get(&(store, id.clone())).cloned();
            let Some(id) = here(id).filter(|id| !own.marks.contains_key(id)) else { continue };
            let of = mark.of.as_ref().and_then(here).filter(|other| *other != id);
            let taken = carried.marks.entry(id.clone()).or_insert(Mark {
                of,
                has_suppressed: false,
                ..mark.clone()
            });
            if taken.verdict != mark.verdict {
                warn(format_args!(
                    "the nodes disagree about {id}: it is kept as {taken}, and one has it as {mark}"
                ));
            }
        }
        carried
    }

    /// Writes the inputs of the causes, and notes in `record` what is carried. Call this before [`Self::save`].
    pub fn prepare(&self, store: &Store, record: &mut MergeRecord) -> Result<()> {
        for (cause, inputs) in &self.causes {
            inputs
                .iter()
                .try_for_each(|input| store.put_cause_input(&cause.id, input).map(drop))?;
        }
        record.carried_causes =
            self.causes.iter().map(|(it, _)| (it.id.to_string(), hash_of(it))).collect();
        record.carried_marks =
            self.marks.iter().map(|(id, it)| (id.clone(), hash_of(it))).collect();
        Ok(())
    }

    /// Saves these notes after the store's `own`. Call this inside a transaction.
    pub fn save(&self, store: &Store, own: &OwnNotes) -> Result<()> {
        let causes = own.causes.iter().chain(self.causes.iter().map(|it| &it.0));
        store.replace_notes(causes, own.marks.iter().chain(&self.marks))
    }
}

/// Returns the id of the finding that `noted` is about. If the node's last build has not met it, an id that holds no place
/// is the same everywhere.
fn id_here(
    record: &MergeRecord,
    findings: &[&Finding],
    notes: &Notes,
    noted: &Noted,
) -> Option<FindingId> {
    let met =
        record.signatures.get(&notes.build.to_string()).and_then(|it| it.get(&noted.signature));
    let is_it = |it: &&&Finding| {
        met.map_or(it.id == noted.id && !it.failure.kind.is_known_by_place(), |id| it.id == *id)
    };
    findings.iter().find(is_it).map(|it| it.id.clone())
}

/// Returns whether two causes that were found apart are one: they have the same smallest input, or blame the same line.
fn is_same(one: &Cause, other: &Cause) -> bool {
    one.id == other.id
        || one.finding == other.finding
            && (one.smallest.input_id == other.smallest.input_id
                || one.fingerprint.is_some() && one.fingerprint == other.fingerprint)
}
