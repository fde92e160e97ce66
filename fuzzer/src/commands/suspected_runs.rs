//! Looks up the runs that a learned model suspects, for the commands that list them as findings.

use anyhow::Result;
use oraclefuzz_store::database::{Store, SuspectRun};

/// Returns the suspected runs, likeliest first, without those that a person has labelled.
pub fn open(store: &Store) -> Result<Vec<SuspectRun>> {
    let (labels, mut runs) = (store.labels()?, store.suspects()?);
    runs.retain(|run| labels.get(&run.input_id).is_none_or(|it| it.label.is_none()));
    Ok(runs)
}

/// Returns the open run that has the whole of `id` as its id, after the run's rank, which counts
/// from 1.
pub fn find(store: &Store, id: &str) -> Result<Option<(usize, SuspectRun)>> {
    Ok((1..).zip(open(store)?).find(|(_, run)| run.id.eq_ignore_ascii_case(id.trim())))
}
