//! Brings every node's work into one store.
//!
//! Each kind of data is joined by a rule for which neither order nor repetition matters: a union, a
//! least value, or the latest counts of each shift. A shift is one call of `run` on one node.

mod counts;
mod findings;
mod notes;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{count, counted};
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::corpus_folder::{CorpusFolder, Merit};
use oraclefuzz_store::database::{Labelled, MergeRecord, Store, Summary, Taken, Vote};
use oraclefuzz_store::own_notes::OwnNotes;
use oraclefuzz_trace::dataset::input_id;
use serde::Serialize;

use self::findings::Findings;
use self::notes::Carried;
use crate::cluster::{Item, Pack, PackName, Place, Storage};
use crate::supervisor::FairSample;

/// What one call of `merge` has done.
#[derive(Debug, Default, Serialize)]
pub struct Merged {
    /// The names of all the nodes that have packs in the place.
    pub nodes: Vec<String>,
    /// The number of packs that this call has read.
    pub packs: u64,
    /// The names of the packs that are torn, corrupt or cannot be read.
    pub skipped: Vec<String>,
    /// The number of different builds that have been merged so far.
    pub builds: usize,
    /// The first skipped name, with the reason.
    #[serde(skip)]
    first_skip: Option<String>,
}

impl Merged {
    fn skip(&mut self, name: String, cause: &anyhow::Error) {
        let skip = format!("{name}: {cause:#}");
        warn(format_args!("skipped {skip}"));
        self.first_skip.get_or_insert(skip);
        self.skipped.push(name);
    }
}

/// Merges the packs in `place` into the store of `target`, and returns that store too. The database
/// changes all at once or not at all. `progress` is told how many nodes are done, and out of how
/// many.
pub fn merge(
    target: &Target,
    place: &Place,
    progress: impl Fn(usize, usize),
) -> Result<(Merged, Store)> {
    let storage = place.open(false)?;
    let nodes = storage.valid_nodes().with_context(|| out_of_reach(place))?;
    let no_packs =
        || format!("{place} has no pack of {}; nodes write them under `run --shared`", target.name);
    ensure!(!nodes.is_empty(), no_packs());
    let store = Store::open_to_write(&target.store_folder())?;
    // A merge rewrites the causes, so no triage may be at work.
    let _lock = store.lock_causes(&Deadline::default())?;
    let (mut merger, mut merged) = (Merger::load(target, &store)?, Merged::default());
    for (done, node) in nodes.iter().enumerate() {
        progress(done, nodes.len());
        merger.read_node(place, &*storage, node, &mut merged)?;
    }
    if let Some(first) = &merged.first_skip {
        ensure!(
            merged.packs > 0 || merger.has_seen_taken_pack,
            "nothing was merged, since no pack in {place} can be read ({} skipped); the first is {first}",
            count(merged.skipped.len() as u64)
        );
    }
    ensure!(!merged.nodes.is_empty(), no_packs());
    let builds = merger.record.shifts.values().map(|it| it.shift.build.to_string());
    merged.builds = BTreeSet::from_iter(builds).len();
    if merged.packs > 0 {
        merger.save(&store)?;
    }
    Ok((merged, store))
}

fn out_of_reach(place: &Place) -> String {
    format!("{place} is out of reach")
}

/// Warns if the sorted `names` of a node's packs skip any number within a shift.
fn warn_of_gaps(place: &Place, node: &str, names: &[PackName]) {
    let gaps = names
        .chunk_by(|a, b| a.shift == b.shift)
        .map(|all| u64::from(all[all.len() - 1].number).saturating_sub(all.len() as u64));
    if let missing @ 1.. = gaps.sum() {
        warn(format_args!("{place} lacks {} of the node {node}", counted(missing, "pack")));
    }
}

/// A merge under way. Corpus files are written as they arrive, and all else waits for `save`.
struct Merger {
    corpus: CorpusFolder,
    /// The shifts that ran in this store, whose packs would add nothing.
    own_shifts: Vec<u64>,
    /// What earlier merges have taken.
    before: MergeRecord,
    /// What earlier merges and this one have taken.
    record: MergeRecord,
    summary: Summary,
    findings: Findings,
    sample: FairSample,
    /// Each vote that has arrived, with its node and the input that it is about.
    votes: Vec<(String, Vec<u8>, Vote)>,
    /// Whether the place holds a pack that an earlier merge has taken.
    has_seen_taken_pack: bool,
}

impl Merger {
    fn load(target: &Target, store: &Store) -> Result<Self> {
        let corpus = CorpusFolder::open(target.corpus_folder(), store)?;
        let (own_shifts, before, summary) =
            (store.own_shifts()?, store.merge_record()?, store.summary()?);
        Ok(Self {
            findings: Findings::load(
                store,
                &summary,
                &before,
                counts::is_only_merged(&summary, &before),
            )?,
            sample: FairSample::load(store, &summary, u64::MAX)?,
            record: before.clone(),
            votes: Vec::new(),
            has_seen_taken_pack: false,
            corpus,
            own_shifts,
            before,
            summary,
        })
    }

    /// Takes each pack of `node` that is new to the store, and notes in `merged` how that went.
    fn read_node(
        &mut self,
        place: &Place,
        storage: &(dyn Storage + 'static),
        node: &str,
        merged: &mut Merged,
    ) -> Result<()> {
        let names = storage.packs(node).with_context(|| out_of_reach(place))?;
        let mut names = names.unwrap_or_else(|error| {
            merged.skip(place.folder(node), &error);
            Vec::new()
        });
        warn_of_gaps(place, node, &names);
        merged.nodes.extend((!names.is_empty()).then(|| node.to_owned()));
        names.retain(|name| !self.own_shifts.contains(&name.shift));
        for name in names {
            if self.record.shifts.get(&name.shift).is_some_and(|taken| taken.has(name.number)) {
                self.has_seen_taken_pack = true;
                continue;
            }
            // No campaign waits for a merge, so only the client's own timeout ends a slow read.
            let file = storage.read(node, &name.to_string(), &|_, _| false);
            let file = file.with_context(|| out_of_reach(place))?;
            match file.and_then(|bytes| Pack::decode(&bytes, node, name)) {
                Ok(pack) => {
                    merged.packs += 1;
                    self.take_pack(&pack)?;
                }
                Err(error) => merged.skip(place.path(node, name), &error),
            }
        }
        Ok(())
    }

    fn take_pack(&mut self, pack: &Pack) -> Result<()> {
        let Pack { shift, number, counts, .. } = pack;
        let taken = self.record.shifts.entry(shift.id).or_insert_with(|| Taken::new(shift.clone()));
        taken.add(*number);
        if let Some(counts) = counts.as_ref().filter(|_| *number > taken.counted) {
            (taken.counts, taken.counted) = (counts.clone(), *number);
            self.sample.narrow(counts.sample_limits, counts.sample_size);
        }
        if let Some(notes) = &pack.notes
            && self.record.notes.get(&notes.store).is_none_or(|known| known.at < notes.at)
        {
            self.record.notes.insert(notes.store, notes.clone());
        }
        for (item, inputs) in pack.groups() {
            match item {
                Item::Corpus => self.add_to_corpus(inputs)?,
                Item::Finding(finding) => {
                    self.findings.add(&shift.build.to_string(), finding, inputs);
                    // A finding keeps only a few of these inputs. With all of them in the corpus,
                    // the next `run` can choose again.
                    if !finding.failure.kind.is_fault() {
                        self.add_to_corpus(inputs)?;
                    }
                }
                Item::Drawn(label) => {
                    inputs.iter().for_each(|input| self.sample.offer(*label, input))
                }
                Item::Labelled(vote) => self.votes.extend(
                    inputs.iter().map(|input| (shift.node.clone(), input.clone(), vote.clone())),
                ),
            }
        }
        Ok(())
    }

    fn add_to_corpus(&mut self, inputs: &[Vec<u8>]) -> Result<()> {
        inputs.iter().try_for_each(|input| self.corpus.put(input, Merit::None).map(drop))
    }

    /// Saves all that has been taken, in one transaction.
    fn save(self, store: &Store) -> Result<()> {
        let Self { before, mut record, mut summary, findings, mut sample, votes, .. } = self;
        counts::add(&mut summary, &before, &record);
        (summary.sample_limits, summary.sample_size) = (sample.limits(), Some(sample.capacity()));
        let settled = findings.settle(&before, &mut record, &summary);
        settled.write_files(store)?;
        let own = OwnNotes::of(store)?;
        let carried = Carried::of(&record, &Vec::from_iter(settled.findings()), &own);
        carried.prepare(store, &mut record)?;
        store.put_merged(&record, settled.findings(), |store| {
            settled.list_samples(store)?;
            carried.save(store, &own)?;
            sample.save(store)?;
            // The labels are read inside the transaction, since a person may be labelling runs
            // meanwhile.
            let mut labels = store.labels()?;
            for (node, input, vote) in votes {
                let blank = || Labelled::blank(&input, vote.origin);
                labels.entry(input_id(&input)).or_insert_with(blank).add_vote(&node, vote);
            }
            labels.values().try_for_each(|labelled| store.put_label(labelled))?;
            store.put_summary(&summary)
        })?;
        settled.remove_other_files(store);
        Ok(())
    }
}
