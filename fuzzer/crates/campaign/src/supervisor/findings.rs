//! Tracks a running campaign's findings: which failure is which finding, and what is known about
//! each.

use std::fs;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::Durability;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_feedback::{Failure, Feature, Kind};
use oraclefuzz_store::database::{Finding, FindingId, Store, is_busy};
use oraclefuzz_trace::dataset::input_id;

use super::View;
use super::confirm::{Confirmation, Purpose, Request};
use super::finding_index::FindingIndex;
use super::samples::Samples;

/// The bytes of an input that are shown if its finding cannot be saved.
const SHOWN_IF_UNSAVED: usize = 4096;
/// The most other inputs of a flaky finding that one call of `run` replays.
const SECOND_CHANCES: u32 = 8;
/// Saving new findings may wait for the disk for this long in all, plus one part in [`SYNC_PART`]
/// of the campaign's time. Past that, a finding's input is still written at once, but its record
/// goes with the next save.
const SYNC_CREDIT: Duration = Duration::from_millis(200);
const SYNC_PART: u32 = 10;

/// A finding, with its state in this call of `run`.
struct Tracked {
    finding: Finding,
    samples: Samples,
    /// Whether a run of this call has met the finding.
    met: bool,
    /// The finding's hits before this call.
    earlier_hits: u64,
    /// The number of further inputs that may still be replayed, in the hope of one that is not
    /// flaky.
    second_chances: u32,
    /// Whether the finding is new and has not yet been shown.
    unannounced: bool,
    /// Whether the record has changed since it was saved.
    changed: bool,
}

/// The sample inputs that the store holds.
#[derive(Default)]
pub struct StoredInputs {
    /// The inputs to run as seeds.
    pub safe: Vec<Vec<u8>>,
    /// The inputs that are known to kill a worker.
    pub fatal: Vec<Vec<u8>>,
}

pub struct Findings<'a> {
    store: &'a Store,
    setup: &'a Setup,
    /// The bytes of the disk that the sample inputs of all findings share.
    room: u64,
    tracked: Vec<Tracked>,
    by_signature: AHashMap<String, FindingIndex>,
    loaded: Instant,
    /// The time that new findings have waited for the disk.
    synced: Duration,
}

impl<'a> Findings<'a> {
    pub fn load(store: &'a Store, setup: &'a Setup, room: u64) -> Result<(Self, StoredInputs)> {
        let (tracked, by_signature, synced) = Default::default();
        let mut findings =
            Self { store, setup, room, tracked, by_signature, loaded: Instant::now(), synced };
        let mut stored = StoredInputs::default();
        for finding in store.findings()? {
            let (samples, inputs) = Samples::load(store, &finding.id)?;
            let is_fault = finding.failure.kind.is_fault()
                || finding.failure.key.parse().is_ok_and(Kind::is_fault);
            let kills = is_fault
                && finding.is_live_in(setup)
                && finding.doubt_in(setup).is_none()
                && finding.fails_alone();
            if kills { &mut stored.fatal } else { &mut stored.safe }.extend(inputs);
            findings.track(finding, samples);
        }
        Ok((findings, stored))
    }

    fn track(&mut self, finding: Finding, samples: Samples) -> FindingIndex {
        let index = FindingIndex(self.tracked.len());
        // Another panic may have moved to the line where a fixed one stood.
        if !(finding.fixed && self.by_signature.contains_key(&finding.failure.signature())) {
            self.by_signature.insert(finding.failure.signature(), index);
        }
        self.tracked.push(Tracked {
            earlier_hits: finding.hits,
            finding,
            samples,
            met: false,
            second_chances: SECOND_CHANCES,
            unannounced: false,
            changed: false,
        });
        index
    }

    /// Returns the bytes that the findings' files take on the disk.
    pub fn bytes(&self) -> u64 {
        self.tracked.iter().map(|it| it.samples.bytes()).sum()
    }

    fn room_for_each(&self) -> u64 {
        self.room / self.tracked.len().max(1) as u64
    }

    /// Returns a request for each finding that has yet to be replayed, as when an earlier call had
    /// no time for it.
    pub fn unconfirmed(&self) -> Vec<Request> {
        let waiting = self
            .tracked
            .iter()
            .enumerate()
            .filter(|(_, it)| {
                self.is_known_to_fail(&it.finding)
                    && it.finding.replays == 0
                    && !it.finding.unchecked
            })
            .filter(|(_, it)| it.samples.has(&it.finding.input_id));
        let request = |(index, Tracked { finding, .. }): (usize, &Tracked)| {
            let input = fs::read(self.store.sample_path(&finding.id, &finding.input_id)).ok()?;
            let request =
                Request::new(FindingIndex(index), finding.failure.clone(), input, Purpose::Confirm);
            Some(Request { earlier: finding.earlier.clone(), ..request })
        };
        waiting.filter_map(request).collect()
    }

    /// Returns the finding that `failure` belongs to, and a request to confirm it if it needs one.
    /// If the finding is new or has come back, its input is saved before this returns.
    pub fn meet(
        &mut self,
        failure: Failure,
        input: &[u8],
        printed: &str,
        seconds: f64,
    ) -> Result<(FindingIndex, Option<Request>)> {
        let mut failure = failure;
        // Each worker caps the keys that it has seen, and this caps the keys of all workers
        // together.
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
        // A finding whose main input is lost, or no longer shows the failure, starts again from
        // this input.
        let is_whole = |it: &Tracked| {
            it.finding.is_live_in(self.setup)
                && it.finding.doubt.is_none()
                && it.samples.has(&it.finding.input_id)
        };
        if let Some(index) = known.filter(|index| is_whole(&self.tracked[index.0])) {
            let Tracked { finding, met, changed, .. } = &mut self.tracked[index.0];
            // An earlier call may have had no time to find the finding's history.
            let lacks_history =
                !*met && finding.reproduced == 0 && finding.is_flaky() && !failure.is_leak();
            *changed |=
                std::mem::take(&mut finding.unchecked) | finding.runs_to_clear.take().is_some();
            *met = true;
            return Ok((
                index,
                lacks_history
                    .then(|| Request::new(index, failure, input.to_vec(), Purpose::Confirm)),
            ));
        }
        let earlier = known.map(|index| &self.tracked[index.0].finding);
        let id = earlier.map_or_else(|| self.unused_id(&failure), |it| it.id.clone());
        let finding = Finding {
            hits: earlier.map_or(0, |it| it.hits),
            found_after_seconds: earlier.map_or(seconds, |it| it.found_after_seconds),
            printed: printed.to_owned(),
            ..Finding::new(id, failure.clone(), input, self.setup)
        };
        let index = known.unwrap_or_else(|| self.track(finding.clone(), Samples::default()));
        let (store, tracked) = (self.store, &mut self.tracked[index.0]);
        (tracked.finding, tracked.met, tracked.unannounced) = (finding, true, true);
        let (began, is_urgent) =
            (Instant::now(), self.synced < SYNC_CREDIT + self.loaded.elapsed() / SYNC_PART);
        let mut save = || {
            let durability = if is_urgent { Durability::PowerCut } else { Durability::Kill };
            tracked.samples.add_now(store, &tracked.finding.id, input, durability)?;
            tracked.changed = true;
            // If a reader holds the database, the file is enough until the next save.
            let saved = if is_urgent { store.write(|store| tracked.save(store)) } else { Ok(()) };
            saved.or_else(|error| if is_busy(&error) { Ok(()) } else { Err(error) })
        };
        save().with_context(|| {
            let shown = input[..input.len().min(SHOWN_IF_UNSAVED)].escape_ascii();
            format!("{:?} failed for the input b\"{shown}\", and that is not saved", failure.oracle)
        })?;
        self.synced += began.elapsed() * u32::from(is_urgent);
        Ok((index, Some(Request::new(index, failure, input.to_vec(), Purpose::Confirm))))
    }

    /// Returns whether a finding has failed under this setup, and has not been seen to pass since.
    fn is_known_to_fail(&self, finding: &Finding) -> bool {
        finding.is_live_in(self.setup) && finding.doubt.is_none() && finding.runs_to_clear.is_none()
    }

    /// Returns a request to see whether `input` fails alone, if the finding's main input does not.
    pub fn second_chance(&mut self, index: FindingIndex, input: &[u8]) -> Option<Request> {
        let Tracked { finding, second_chances, .. } = &mut self.tracked[index.0];
        if finding.fails_alone() || finding.failure.is_leak() || finding.input_id == input_id(input)
        {
            return None;
        }
        *second_chances = second_chances.checked_sub(1)?;
        Some(Request::new(index, finding.failure.clone(), input.to_vec(), Purpose::ReplaceFlaky))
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

    /// Offers a further sample input, or the coverage features of one that is already kept.
    pub fn offer(&mut self, index: FindingIndex, input: &[u8], features: Vec<Feature>) {
        let (room, tracked) = (self.room_for_each(), &mut self.tracked[index.0]);
        tracked.samples.add(input, features);
        tracked.samples.fit(&tracked.finding, room);
    }

    pub fn add_hits(&mut self, index: FindingIndex, hits: u64) {
        let tracked = &mut self.tracked[index.0];
        tracked.finding.hits += hits;
        tracked.changed |= hits > 0;
    }

    /// Records how a finding's replays went, and shows it if it is new.
    pub fn confirm(&mut self, confirmation: Confirmation, view: &mut impl View) {
        let (index, id) = (confirmation.request.finding, input_id(&confirmation.request.input));
        let tracked = &mut self.tracked[index.0];
        if id != tracked.finding.input_id {
            let Some(failure) = confirmation.reliable().filter(|_| !tracked.finding.fails_alone())
            else {
                return;
            };
            // The input fails every time, so it becomes the finding's main input.
            let (input, key) = (&confirmation.request.input, tracked.finding.failure.key.clone());
            if tracked
                .samples
                .add_now(self.store, &tracked.finding.id, input, Durability::PowerCut)
                .is_err()
            {
                return;
            }
            tracked.finding.failure = Failure { key, ..failure.clone() };
            tracked.finding.input_id = id;
        }
        confirmation.apply(&mut tracked.finding);
        tracked.changed = true;
        if std::mem::take(&mut tracked.unannounced) {
            view.found(&tracked.finding, self.store);
        }
    }

    /// Makes the next call of `run` check a finding, as it would in a new build.
    pub fn doubt(&mut self, index: FindingIndex) {
        let tracked = &mut self.tracked[index.0];
        (tracked.finding.unchecked, tracked.changed) = (true, true);
    }

    /// Counts this call's `runs` for the flaky findings that it did not meet. Those that have now
    /// stayed away for long enough are marked as fixed.
    pub fn count_quiet_runs(&mut self, runs: u64, view: &mut impl View) {
        for Tracked { finding, met, changed, .. } in &mut self.tracked {
            let Some(left) = finding.runs_to_clear.filter(|_| finding.is_checked_by(self.setup))
            else {
                continue;
            };
            finding.runs_to_clear = left.checked_sub(runs).filter(|_| !*met);
            (finding.fixed, *changed) = (!*met && finding.runs_to_clear.is_none(), true);
            if finding.fixed {
                view.fixed(finding);
            }
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.tracked.iter().map(|it| &it.finding).filter(|finding| !finding.fixed)
    }

    /// Returns the findings that were met in this call, and those that failed every time and have
    /// not been seen to pass since.
    pub fn failing(&self) -> impl Iterator<Item = &Finding> {
        let fails = |Tracked { finding, met, .. }: &&Tracked| {
            *met || finding.is_live_in(self.setup)
                && !finding.is_flaky()
                && finding.runs_to_clear.is_none()
        };
        self.tracked.iter().filter(fails).map(|it| &it.finding)
    }

    /// Returns the number of runs in this call that met each finding.
    pub fn hits(&self) -> AHashMap<FindingId, u64> {
        self.tracked
            .iter()
            .map(|it| (it.finding.id.clone(), it.finding.hits - it.earlier_hits))
            .collect()
    }

    /// Writes what has changed. Call this inside [`Store::write`].
    pub fn save(&mut self) -> Result<()> {
        let room = self.room_for_each();
        self.tracked.iter_mut().try_for_each(|tracked| {
            tracked.samples.fit(&tracked.finding, room);
            tracked.save(self.store)
        })
    }

    /// Notes that all is saved, and removes the files of evicted inputs. Call this once the
    /// transaction has been committed.
    pub fn saved(&mut self) {
        for tracked in &mut self.tracked {
            tracked.samples.saved(self.store, &tracked.finding.id);
            tracked.changed = false;
        }
    }
}

impl Tracked {
    fn save(&self, store: &Store) -> Result<()> {
        self.samples.save(store, &self.finding.id)?;
        if self.changed { store.put_finding(&self.finding) } else { Ok(()) }
    }
}
