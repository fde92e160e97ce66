//! A running campaign's findings: which failure is which finding, and which samples each keeps.

use std::fs;
use std::path::PathBuf;

use ahash::AHashMap;
use anyhow::Result;
use oraclefuzz_feedback::{Failure, Feature, Kind};
use oraclefuzz_trace::dataset::input_id;

use super::View;
use super::confirm::{Confirmation, Request};
use super::variety::most_redundant;
use crate::setup::Setup;
use crate::store::{Finding, FindingId, FindingSample, Store, write_input};

/// The most samples of one finding. Those of a fault are fewer: each costs a process to replay, or
/// a whole timeout.
fn sample_cap(kind: Kind) -> usize {
    match kind {
        Kind::Timeout | Kind::Memory => 2,
        _ if kind.is_fault() => 8,
        _ => 32,
    }
}

/// The other inputs of a flaky finding that one call tries.
const SECOND_CHANCES: u32 = 8;

/// A finding's place in [`Findings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index(usize);

struct Tracked {
    finding: Finding,
    samples: Vec<FindingSample>,
    /// The bytes of the samples that have no file yet.
    unwritten: AHashMap<String, Vec<u8>>,
    met: bool,
    /// The further inputs that may yet be replayed, in the hope of one that is not flaky.
    second_chances: u32,
    /// New, and not yet shown.
    unannounced: bool,
    changed: bool,
    samples_changed: bool,
}

pub struct Findings<'a> {
    store: &'a Store,
    setup: &'a Setup,
    tracked: Vec<Tracked>,
    by_signature: AHashMap<String, Index>,
    /// Files to remove once the store no longer lists them.
    evicted: Vec<PathBuf>,
}

impl<'a> Findings<'a> {
    pub fn load(store: &'a Store, setup: &'a Setup) -> Result<Self> {
        let mut findings = Self {
            store,
            setup,
            tracked: Vec::new(),
            by_signature: AHashMap::new(),
            evicted: Vec::new(),
        };
        for finding in store.findings()? {
            let samples = store.finding_samples(&finding.id)?;
            findings.track(finding, samples);
        }
        Ok(findings)
    }

    fn track(&mut self, finding: Finding, samples: Vec<FindingSample>) -> Index {
        let index = Index(self.tracked.len());
        // Another panic may have moved to the line where a fixed one stood.
        if !(finding.fixed && self.by_signature.contains_key(&finding.failure.signature())) {
            self.by_signature.insert(finding.failure.signature(), index);
        }
        let unwritten = AHashMap::new();
        self.tracked.push(Tracked {
            finding,
            samples,
            unwritten,
            met: false,
            second_chances: SECOND_CHANCES,
            unannounced: false,
            changed: false,
            samples_changed: false,
        });
        index
    }

    /// The stored samples: those that are safe to run as seeds, and those that kill a worker.
    pub fn stored_inputs(&self) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
        let (mut safe, mut fatal) = (Vec::new(), Vec::new());
        for Tracked { finding, samples, .. } in &self.tracked {
            let is_fault = finding.failure.kind.is_fault()
                || finding.failure.key.parse().is_ok_and(Kind::is_fault);
            let kills = is_fault && self.is_live(finding) && !finding.is_flaky();
            let inputs = samples
                .iter()
                .filter_map(|it| fs::read(self.store.sample_path(&finding.id, &it.input_id)).ok());
            if kills { &mut fatal } else { &mut safe }.extend(inputs);
        }
        (safe, fatal)
    }

    /// The findings whose replays an earlier call had no time for.
    pub fn unconfirmed(&self) -> Vec<Request> {
        let waiting = self
            .tracked
            .iter()
            .enumerate()
            .filter(|(_, it)| self.is_live(&it.finding) && it.finding.replays == 0);
        let request = |(index, Tracked { finding, .. }): (usize, &Tracked)| {
            let input = fs::read(self.store.sample_path(&finding.id, &finding.input_id)).ok()?;
            Some(Request { finding: Index(index), failure: finding.failure.clone(), input })
        };
        waiting.filter_map(request).collect()
    }

    /// The finding that `failure` is. If it is new or back, it is saved before this returns, and
    /// comes with the request that confirms it.
    pub fn meet(
        &mut self,
        failure: Failure,
        input: &[u8],
        seconds: f64,
    ) -> Result<(Index, Option<Request>)> {
        let mut failure = failure;
        // Each worker caps the keys that it has seen, and this caps those of all.
        let siblings = self.tracked.iter().filter(|it| {
            it.finding.failure.oracle == failure.oracle && !it.finding.failure.key.is_empty()
        });
        if !failure.key.is_empty()
            && !self.by_signature.contains_key(&failure.signature())
            && siblings.count() >= Failure::MAX_KEYS
        {
            Failure::FURTHER_KEYS.clone_into(&mut failure.key);
        }
        let known = self.by_signature.get(&failure.signature()).copied();
        if let Some(index) = known.filter(|index| self.is_live(&self.tracked[index.0].finding)) {
            self.tracked[index.0].met = true;
            return Ok((index, None));
        }
        let earlier = known.map(|index| &self.tracked[index.0].finding);
        let finding = Finding {
            id: earlier.map_or_else(|| self.unused_id(&failure), |it| it.id.clone()),
            failure: failure.clone(),
            input_id: input_id(input),
            hits: earlier.map_or(0, |it| it.hits),
            found_after_seconds: earlier.map_or(seconds, |it| it.found_after_seconds),
            fixed: false,
            needs: self.setup.flag_for(failure.kind),
            decoded: None,
            outputs: Vec::new(),
            printed: String::new(),
            replays: 0,
            reproduced: 0,
        };
        write_input(&self.store.sample_path(&finding.id, &finding.input_id), input, true)?;
        let index = known.unwrap_or_else(|| self.track(finding.clone(), Vec::new()));
        let tracked = &mut self.tracked[index.0];
        (tracked.finding, tracked.met, tracked.unannounced) = (finding, true, true);
        self.offer(index, input, Vec::new());
        let (store, tracked) = (self.store, &mut self.tracked[index.0]);
        tracked.unwritten.remove(&tracked.finding.input_id);
        tracked.changed = true;
        store.write(|store| tracked.save(store))?;
        Ok((index, Some(Request { finding: index, failure, input: input.to_vec() })))
    }

    /// Whether a finding is open, and this run's setup can show it.
    fn is_live(&self, finding: &Finding) -> bool {
        !finding.fixed && finding.is_checked_by(self.setup)
    }

    /// If a finding is flaky, a request to see whether `input` fails more reliably.
    pub fn second_chance(&mut self, index: Index, input: &[u8]) -> Option<Request> {
        let Tracked { finding, second_chances, .. } = &mut self.tracked[index.0];
        if !finding.is_flaky() || finding.input_id == input_id(input) {
            return None;
        }
        *second_chances = second_chances.checked_sub(1)?;
        Some(Request { finding: index, failure: finding.failure.clone(), input: input.to_vec() })
    }

    fn unused_id(&self, failure: &Failure) -> FindingId {
        let mut nth = 0;
        loop {
            let id = FindingId::new(failure, nth);
            if self.tracked.iter().all(|it| it.finding.id != id) {
                return id;
            }
            nth += 1;
        }
    }

    /// Offers a further sample, or the features of one that is kept already.
    pub fn offer(&mut self, index: Index, input: &[u8], features: Vec<Feature>) {
        let (tracked, id) = (&mut self.tracked[index.0], input_id(input));
        if let Some(sample) = tracked.samples.iter_mut().find(|sample| sample.input_id == id) {
            if !features.is_empty() && sample.features != features {
                (sample.features, tracked.samples_changed) = (features, true);
            }
            return;
        }
        let path = self.store.sample_path(&tracked.finding.id, &id);
        self.evicted.retain(|evicted| *evicted != path);
        tracked.samples.push(FindingSample { input_id: id.clone(), features });
        tracked.unwritten.insert(id, input.to_vec());
        tracked.samples_changed = true;
        if tracked.samples.len() > sample_cap(tracked.finding.failure.kind)
            && let Some(worst) = most_redundant(&tracked.samples, &tracked.finding.input_id)
        {
            let evicted = tracked.samples.remove(worst).input_id;
            tracked.unwritten.remove(&evicted);
            self.evicted.push(self.store.sample_path(&tracked.finding.id, &evicted));
        }
    }

    pub fn add_hits(&mut self, index: Index, hits: u64) {
        let tracked = &mut self.tracked[index.0];
        tracked.finding.hits += hits;
        tracked.changed |= hits > 0;
    }

    /// Records how a finding's replays went, and shows it if it is new.
    pub fn confirm(&mut self, confirmation: Confirmation, view: &mut impl View) {
        let (index, id) = (confirmation.request.finding, input_id(&confirmation.request.input));
        let tracked = &mut self.tracked[index.0];
        if id != tracked.finding.input_id {
            let Some(failure) = confirmation.reliable().filter(|_| tracked.finding.is_flaky())
            else {
                return;
            };
            // It fails every time, so it stands for the finding from now on.
            let (input, key) = (&confirmation.request.input, tracked.finding.failure.key.clone());
            if write_input(&self.store.sample_path(&tracked.finding.id, &id), input, true).is_err()
            {
                return;
            }
            tracked.finding.failure = Failure { key, ..failure.clone() };
            tracked.finding.input_id = id;
            self.offer(index, input, Vec::new());
        }
        let tracked = &mut self.tracked[index.0];
        confirmation.apply(&mut tracked.finding);
        tracked.changed = true;
        if std::mem::take(&mut tracked.unannounced) {
            view.found(&tracked.finding, self.store);
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.tracked.iter().map(|it| &it.finding).filter(|finding| !finding.fixed)
    }

    /// Whether a finding was met in this call, or fails whenever its input is run.
    pub fn any_failing(&self) -> bool {
        self.tracked.iter().any(|it| it.met || self.is_live(&it.finding) && !it.finding.is_flaky())
    }

    /// Writes what has changed. Call it inside [`Store::write`].
    pub fn save(&mut self) -> Result<()> {
        self.tracked.iter_mut().try_for_each(|tracked| tracked.save(self.store))
    }

    /// Call it after the save has been committed.
    pub fn remove_evicted(&mut self) {
        // Most were never written.
        self.evicted.drain(..).for_each(|path| _ = fs::remove_file(path));
    }
}

impl Tracked {
    fn save(&mut self, store: &Store) -> Result<()> {
        for (id, input) in self.unwritten.drain() {
            write_input(&store.sample_path(&self.finding.id, &id), &input, false)?;
        }
        if std::mem::take(&mut self.samples_changed) {
            store.put_finding_samples(&self.finding.id, &self.samples)?;
        }
        if std::mem::take(&mut self.changed) {
            store.put_finding(&self.finding)?;
        }
        Ok(())
    }
}
