//! Decides which of the nodes' findings are the same, and unites them with the store's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_store::database::{Finding, FindingId, FindingSample, MergeRecord, Store, Summary};
use oraclefuzz_store::own_notes::OwnNotes;
use oraclefuzz_trace::dataset::input_id;

/// The most sample inputs that a finding keeps beside its main input. Those with the lowest ids are
/// kept.
const SAMPLES: usize = 32;
const SAMPLES_OF_FAULT: usize = 2;

/// One finding during a merge.
#[derive(Debug)]
struct Entry {
    finding: Finding,
    /// The sample inputs, by id.
    samples: BTreeMap<String, Vec<u8>>,
    /// The finding's signatures in each build that has it.
    signatures: BTreeMap<String, BTreeSet<String>>,
    /// Whether the id must not change, because the user may know it: this store found the finding,
    /// or it has been triaged or marked.
    is_pinned: bool,
    is_changed: bool,
}

impl Entry {
    /// Returns the key that chooses between two records of one finding. The lesser record is kept.
    fn rank(&self) -> impl Ord + use<> {
        let it = &self.finding;
        let is_lost = !self.samples.contains_key(&it.input_id);
        let json = serde_json::to_string(&Finding { hits: 0, ..it.clone() }).unwrap_or_default();
        (
            is_lost,
            it.is_flaky(),
            it.replays == 0,
            it.found_after_seconds.to_bits(),
            it.input_id.clone(),
            json,
        )
    }

    /// Returns the line and the column of the failure.
    fn position(&self) -> (u32, u32) {
        self.finding.failure.place.as_ref().map_or((0, 0), |at| (at.line, at.column))
    }

    /// Unites `other`, which is the same finding, with this entry. A fixed finding is opened again.
    fn absorb(&mut self, other: Self) {
        let is_open = !self.finding.fixed && self.finding.doubt.is_none();
        let keeps_own = self.is_pinned && is_open || self.rank() <= other.rank();
        if !keeps_own {
            self.finding =
                Finding { id: self.finding.id.clone(), hits: self.finding.hits, ..other.finding };
        }
        let finding = &mut self.finding;
        finding.unchecked |= finding.fixed || finding.doubt.is_some();
        (finding.fixed, finding.is_marked_fixed, finding.doubt) = (false, false, None);
        for (build, signatures) in other.signatures {
            self.signatures.entry(build).or_default().extend(signatures);
        }
        self.samples.extend(other.samples);
        self.is_changed = true;
        self.trim();
    }

    /// Drops the sample inputs that are over the limit.
    fn trim(&mut self) {
        let cap = if self.finding.failure.kind.is_fault() { SAMPLES_OF_FAULT } else { SAMPLES };
        let mut nth = 0..;
        // A pinned finding keeps more, since what a store has found itself may exist nowhere else.
        let cap = if self.is_pinned { 2 * SAMPLES } else { cap };
        self.samples.retain(|id, _| nth.next() < Some(cap) || *id == self.finding.input_id);
    }
}

/// The store's findings, and the findings that have arrived in packs.
#[derive(Debug, Default)]
pub struct Findings {
    stored: Vec<Entry>,
    /// The findings from packs, by build and signature.
    arrived: BTreeMap<(String, String), Entry>,
    /// The builds and signatures of the stored findings that are among `arrived` again, without their hits.
    taken_apart: Vec<(String, String)>,
}

/// All findings after a merge, in the order in which they were found.
#[derive(Debug)]
pub struct Settled(Vec<Entry>);

impl Findings {
    /// Reads the store's findings. If the store `is_only_merged`, those that nobody has worked on are taken apart into
    /// what the nodes sent. They are then matched and numbered as if all packs had come at once.
    pub fn load(
        store: &Store,
        summary: &Summary,
        record: &MergeRecord,
        is_only_merged: bool,
    ) -> Result<Self> {
        let (own, mut all) = (OwnNotes::of(store)?, Self::default());
        for finding in store.findings()? {
            let (id, listed) = (finding.id.to_string(), store.finding_samples(&finding.id)?);
            let read = |it: FindingSample| {
                Some((it.input_id.clone(), store.read_sample(&finding.id, &it.input_id)?))
            };
            let mut signatures = BTreeMap::<String, BTreeSet<String>>::new();
            for (build, known) in &record.signatures {
                for (signature, _) in known.iter().filter(|(_, owner)| **owner == finding.id) {
                    signatures.entry(build.clone()).or_default().insert(signature.clone());
                }
            }
            if let Some(build) = summary.build.as_ref().filter(|_| !finding.unchecked) {
                signatures
                    .entry(build.to_string())
                    .or_default()
                    .insert(finding.failure.signature());
            }
            let is_pinned = !record.made.contains(&id) || own.mention(&id);
            let samples = listed.into_iter().filter_map(read).collect();
            let entry = Entry { finding, samples, signatures, is_pinned, is_changed: false };
            let keys = entry
                .signatures
                .iter()
                .flat_map(|(build, all)| all.iter().map(move |it| (build, it)));
            let parts =
                keys.map(|(build, it)| Some((build, it, record.arrivals.get(build)?.get(it)?)));
            let is_untouched = is_only_merged && !is_pinned && !entry.finding.fixed;
            let Some(parts) =
                parts.collect::<Option<Vec<_>>>().filter(|it| is_untouched && !it.is_empty())
            else {
                all.stored.push(entry);
                continue;
            };
            for (nth, (build, signature, (finding, input))) in parts.into_iter().enumerate() {
                let samples = entry.samples.values().filter(|_| nth == 0).chain([input]);
                all.add(build, finding, &Vec::from_iter(samples.cloned()));
                all.taken_apart.push((build.clone(), signature.clone()));
            }
        }
        Ok(all)
    }

    /// Adds a finding that a node met in `build`, with some of its sample inputs.
    pub fn add(&mut self, build: &str, finding: &Finding, inputs: &[Vec<u8>]) {
        let key = (build.to_owned(), finding.failure.signature());
        let mut entry = Entry {
            finding: Finding {
                id: FindingId::new(&finding.failure, 0),
                hits: 0,
                fixed: false,
                unchecked: false,
                ..finding.clone()
            },
            samples: inputs.iter().map(|input| (input_id(input), input.clone())).collect(),
            signatures: BTreeMap::from([(key.0.clone(), BTreeSet::from([key.1.clone()]))]),
            is_pinned: false,
            is_changed: true,
        };
        match self.arrived.get_mut(&key) {
            Some(known) => known.absorb(entry),
            None => {
                entry.trim();
                self.arrived.insert(key, entry);
            }
        }
    }

    /// Assigns each arrived finding to a stored one or makes it a new one. Then adds the hits that
    /// are in `now` and not in `before`.
    pub fn settle(self, before: &MergeRecord, now: &mut MergeRecord, summary: &Summary) -> Settled {
        let (mut all, mut before) = (self.stored, before.clone());
        for (build, signature) in &self.taken_apart {
            before.signatures.get_mut(build).map(|known| known.remove(signature));
        }
        for ((build, signature), arrival) in self.arrived {
            if let Some(input) = arrival.samples.get(&arrival.finding.input_id) {
                let sent = (arrival.finding.clone(), input.clone());
                now.arrivals.entry(build.clone()).or_default().insert(signature.clone(), sent);
            }
            let (failure, (line, column)) = (&arrival.finding.failure, arrival.position());
            let has_it = |it: &Entry| {
                it.signatures.get(&build).is_some_and(|known| known.contains(&signature))
            };
            // In another build, the same panic may stand on another line. Within one build, panics
            // at different places are different findings.
            let may_be = |it: &Entry| {
                let own = &it.finding.failure;
                (FindingId::new(own, 0) == arrival.finding.id
                    || own.is_like(failure) && failure.is_like(own))
                    && (!failure.kind.is_known_by_place()
                        || !it.signatures.contains_key(&build) && it.position().1 == column)
            };
            let nearest = || {
                (0..all.len()).filter(|&at| may_be(&all[at])).min_by_key(|&at| {
                    (
                        all[at].finding.failure.evidence != failure.evidence,
                        all[at].position().0.abs_diff(line),
                    )
                })
            };
            match all.iter().position(has_it).or_else(nearest) {
                Some(at) => all[at].absorb(arrival),
                None => all.push(arrival),
            }
        }
        // Panics in one function are numbered by their lines, and not by which node was read first.
        all.sort_by_key(|it| (!it.is_pinned, it.position(), it.finding.failure.signature()));
        let (mut ids, builds) = (BTreeSet::new(), summary.build.iter().map(ToString::to_string));
        let is_one_build = BTreeSet::from_iter(
            builds.chain(now.shifts.values().map(|it| it.shift.build.to_string())),
        )
        .len()
            == 1;
        for entry in all.iter_mut() {
            if !entry.is_pinned {
                let mut choices = (0..).map(|nth| FindingId::new(&entry.finding.failure, nth));
                let id = choices
                    .find(|id| !ids.contains(&id.to_string()))
                    .unwrap_or(entry.finding.id.clone());
                entry.is_changed |=
                    std::mem::replace(&mut entry.finding.id, id) != entry.finding.id;
                now.made.insert(entry.finding.id.to_string());
            }
            let Entry { finding, samples, signatures, .. } = entry;
            ids.insert(finding.id.to_string());
            finding.unchecked |= !is_one_build && !entry.is_pinned && !finding.fixed;
            // The pack with the finding's main input may be torn. The record then describes an
            // input that is not here, so another input takes over.
            if let Some(other) =
                samples.keys().next().filter(|_| !samples.contains_key(&finding.input_id))
            {
                (finding.input_id, finding.decoded, finding.unchecked) =
                    (other.clone(), None, true);
                (finding.outputs, finding.replays, finding.reproduced) = (Vec::new(), 0, 0);
                (finding.earlier, finding.earlier_decoded, finding.subject_calls) =
                    Default::default();
            }
            for (build, signatures) in signatures {
                let known = now.signatures.entry(build.clone()).or_default();
                known.extend(signatures.iter().map(|it| (it.clone(), finding.id.clone())));
            }
        }
        add_new_hits(&mut all, &before, now);
        all.sort_by_key(|it| (it.finding.found_after_seconds.to_bits(), it.finding.id.to_string()));
        Settled(all)
    }
}

/// Adds to each finding the hits that are in `now` and not in `before`.
fn add_new_hits(all: &mut [Entry], before: &MergeRecord, now: &MergeRecord) {
    let mut gained = BTreeMap::<String, u64>::new();
    for (shift, taken) in &now.shifts {
        let build = taken.shift.build.to_string();
        let owner = |record: &MergeRecord, signature| {
            Some(record.signatures.get(&build)?.get(signature)?.to_string())
        };
        for (signature, &hits) in &taken.counts.hits {
            let old = owner(before, signature)
                .and_then(|_| before.shifts.get(shift)?.counts.hits.get(signature));
            let Some(id) = owner(now, signature) else { continue };
            let sum = gained.entry(id).or_default();
            *sum = sum.saturating_add(hits.saturating_sub(old.copied().unwrap_or(0)));
        }
    }
    for Entry { finding, .. } in all {
        finding.hits =
            finding.hits.saturating_add(gained.get(&finding.id.to_string()).copied().unwrap_or(0));
    }
}

impl Settled {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().map(|entry| &entry.finding)
    }

    fn changed(&self) -> impl Iterator<Item = (&FindingId, &BTreeMap<String, Vec<u8>>)> {
        self.0.iter().filter(|it| it.is_changed).map(|it| (&it.finding.id, &it.samples))
    }

    /// Writes the files of the sample inputs. Call this before the database names them.
    pub fn write_files(&self, store: &Store) -> Result<()> {
        for (finding, samples) in self.changed() {
            for (id, input) in
                samples.iter().filter(|it| !store.sample_path(finding, it.0).exists())
            {
                write_whole(&store.sample_path(finding, id), input, Durability::Kill)?;
            }
        }
        Ok(())
    }

    /// Lists the sample inputs in the database. The next campaign works out their coverage features
    /// again.
    pub fn list_samples(&self, store: &Store) -> Result<()> {
        let sample = |id: &String| FindingSample { input_id: id.clone(), features: Vec::new() };
        self.changed().try_for_each(|(finding, samples)| {
            store.put_finding_samples(finding, &Vec::from_iter(samples.keys().map(sample)))
        })
    }

    /// Removes the files of the dropped sample inputs. Call this once the database no longer names
    /// them.
    pub fn remove_other_files(&self, store: &Store) {
        for (finding, samples) in self.changed() {
            let files =
                fs::read_dir(store.sample_path(finding, "")).into_iter().flatten().flatten();
            let is_dropped = |name: &str| {
                oraclefuzz_base::formats::written::is_id(name) && !samples.contains_key(name)
            };
            files
                .filter(|it| it.file_name().to_str().is_some_and(is_dropped))
                .for_each(|it| _ = fs::remove_file(it.path()));
        }
    }
}
