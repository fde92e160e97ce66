//! Packs what is new on this node into its outbox. The outbox is a local folder, where packs
//! outlast an outage or a kill until they are sent.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_project::build::Built;
use oraclefuzz_store::database::{Finding, Notes, Store, Vote};
use oraclefuzz_store::own_notes::OwnNotes;
use oraclefuzz_trace::Label;

use super::{Counts, Item, Pack, PackName, Sharing, Shift};

/// A pack is closed once it holds this many bytes.
const FULL_PACK: usize = 8 << 20;
/// While there is no new finding or label, counts and the fair sample are sent in only one sync of
/// this many, and in syncs whose number is a power of two.
const QUIET_SYNCS: u64 = 10;

type Group = (Item, Vec<Vec<u8>>);

pub struct Publisher {
    pub shift: Shift,
    /// The folder of unsent packs, which holds them as `NODE/PACK`.
    pub outbox: PathBuf,
    /// The id of the store's first shift, which also identifies the store.
    store_id: u64,
    /// The number of packs written so far.
    packs: u32,
    syncs: u64,
    /// The hashes of the records and inputs that this shift has packed.
    packed: AHashSet<u64>,
    /// Each finding's hits from before this shift, by the finding's id.
    earlier_hits: BTreeMap<String, u64>,
    /// The causes and marks that go out with the next counts.
    notes: Option<Notes>,
}

/// Returns the packs in an outbox, in the order in which they must be sent.
pub fn waiting(outbox: &Path) -> Vec<(PackName, PathBuf)> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let files = list(outbox).flat_map(|node| list(&node.path()));
    let mut packs = Vec::from_iter(
        files.filter_map(|it| Some((PackName::parse(it.file_name().to_str()?)?, it.path()))),
    );
    packs.sort();
    packs
}

impl Publisher {
    /// Begins a shift, and notes in `store` that the shift ran there.
    pub fn begin(sharing: &Sharing, store: &Store, built: &Built, outbox: PathBuf) -> Result<Self> {
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let shift = Shift {
            id: RandomState::new().hash_one(started),
            node: sharing.node.name.clone(),
            started: started.as_millis() as u64,
            build: built.library.id.clone(),
            other_build: built.other.as_ref().map(|it| it.id.clone()),
            setup: built.setup.clone(),
        };
        store.note_own_shift(shift.id)?;
        let store_id = store.own_shifts()?.first().copied().unwrap_or(shift.id);
        let earlier_hits =
            store.findings()?.into_iter().map(|it| (it.id.to_string(), it.hits)).collect();
        Ok(Self {
            shift,
            outbox,
            store_id,
            packs: 0,
            syncs: 0,
            packed: AHashSet::new(),
            earlier_hits,
            notes: None,
        })
    }

    pub fn unsent(&self) -> usize {
        waiting(&self.outbox).len()
    }

    /// Forgets what has been packed, so that everything is packed again.
    pub fn forget(&mut self) {
        (self.packed, self.syncs) = (AHashSet::new(), 0);
    }

    /// Returns whether `what` has yet to be packed, and notes it as packed.
    fn is_new(&mut self, what: &impl serde::Serialize) -> Result<bool> {
        Ok(self.packed.insert(xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(what)?)))
    }

    /// Writes packs with all that is new. `entries` are the new corpus entries. The hits and the
    /// fair sample's limits are added to `counts` from `store`.
    pub fn pack_new_work<'a>(
        &mut self,
        store: &Store,
        entries: impl Iterator<Item = &'a Vec<u8>>,
        mut counts: Counts,
        is_last: bool,
    ) -> Result<()> {
        let (mut inputs, mut records) = (Vec::from_iter(entries.cloned()), Vec::<Group>::new());
        let findings = store.findings()?.into_iter().filter(|it| !it.fixed);
        let mut is_urgent = false;
        for finding in findings {
            let (id, signature) = (finding.id.to_string(), finding.failure.signature());
            let hits =
                finding.hits.saturating_sub(self.earlier_hits.get(&id).copied().unwrap_or(0));
            // Nothing shows that this build has the finding.
            if hits == 0 && (finding.unchecked || finding.doubt.is_some()) {
                continue;
            }
            counts.hits.insert(signature, hits);
            let finding = Finding { hits: 0, runs_to_clear: None, ..finding };
            // The last sync sends the record again, so that the record outlasts the loss of one
            // pack.
            let is_changed = self.is_new(&finding)? || is_last;
            let mut samples = Vec::new();
            for sample in store.finding_samples(&finding.id)? {
                let stands_for_it = sample.input_id == finding.input_id;
                let is_first = self.is_new(&(&id, &sample.input_id))?;
                if is_first || stands_for_it && is_changed {
                    let input = store.read_sample(&finding.id, &sample.input_id);
                    // The other nodes run the main input too, unless it causes a fault. A fault
                    // would cost every node a worker, and teach it nothing.
                    inputs.extend(input.clone().filter(|_| {
                        stands_for_it && hits > 0 && is_first && !finding.failure.kind.is_fault()
                    }));
                    samples.extend(input);
                }
            }
            is_urgent |= is_changed;
            records.extend((!samples.is_empty()).then(|| (Item::Finding(finding.into()), samples)));
        }
        for (id, labelled) in store.labels()? {
            let Some(label) = labelled.own_label() else { continue };
            if self.is_new(&(&id, label))? {
                let (origin, outputs, at) =
                    (labelled.origin, labelled.outputs, (self.shift.started, self.packs));
                records.push((
                    Item::Labelled(Vote { label, origin, outputs, store: self.store_id, at }),
                    vec![labelled.input],
                ));
                is_urgent = true;
            }
        }
        let own = OwnNotes::of(store)?;
        // An earlier shift may have sent notes that have all been taken back since.
        if !own.causes.is_empty() || !own.marks.is_empty() || self.store_id != self.shift.id {
            let findings = own.by_finding(store)?;
            if self.is_new(&findings)? && !findings.is_empty() {
                let (at, build) = ((self.shift.started, self.packs), self.shift.build.clone());
                (self.notes, is_urgent) =
                    (Some(Notes { store: self.store_id, at, build, findings }), true);
            }
        }
        inputs.sort();
        inputs.dedup();
        self.write(true, vec![(Item::Corpus, inputs)], None)?;
        self.syncs += 1;
        let is_due = is_urgent
            || is_last
            || self.syncs.is_power_of_two()
            || self.syncs.is_multiple_of(QUIET_SYNCS);
        if !is_due {
            return self.write(false, records, None);
        }
        for label in Label::ALL {
            let mut drawn = Vec::new();
            for key in store.drawn_keys(label)? {
                if self.is_new(&(label, key))? {
                    drawn.extend(store.drawn_input(label, key)?);
                }
            }
            records.push((Item::Drawn(label), drawn));
        }
        let summary = store.summary()?;
        (counts.sample_limits, counts.sample_size) =
            (summary.sample_limits, summary.sample_capacity());
        self.write(false, records, Some(counts))
    }

    /// Writes `groups` to as many packs as they need. `counts` go in the last pack, since they
    /// vouch for all the packs before them.
    fn write(
        &mut self,
        has_inputs: bool,
        groups: Vec<Group>,
        counts: Option<Counts>,
    ) -> Result<()> {
        let (mut items, mut inputs, mut bytes) = (Vec::<(Item, usize)>::new(), Vec::new(), 0);
        for (item, group) in groups {
            let mut is_listed = false;
            for input in group {
                if bytes >= FULL_PACK {
                    self.write_pack(
                        has_inputs,
                        std::mem::take(&mut items),
                        std::mem::take(&mut inputs),
                        None,
                    )?;
                    (bytes, is_listed) = (0, false);
                }
                if !std::mem::replace(&mut is_listed, true) {
                    bytes += serde_json::to_vec(&item)?.len();
                    items.push((item.clone(), 0));
                }
                items.last_mut().into_iter().for_each(|(_, count)| *count += 1);
                bytes += input.len() + 1;
                inputs.push(input);
            }
        }
        if items.is_empty() && counts.is_none() {
            Ok(())
        } else {
            self.write_pack(has_inputs, items, inputs, counts)
        }
    }

    fn write_pack(
        &mut self,
        has_inputs: bool,
        items: Vec<(Item, usize)>,
        inputs: Vec<Vec<u8>>,
        counts: Option<Counts>,
    ) -> Result<()> {
        self.packs += 1;
        let name = PackName { shift: self.shift.id, number: self.packs, has_inputs };
        let notes = self.notes.take_if(|_| counts.is_some());
        let pack =
            Pack { shift: self.shift.clone(), number: self.packs, counts, notes, items, inputs };
        write_whole(
            &self.outbox.join(&self.shift.node).join(name.to_string()),
            &pack.encode()?,
            Durability::Kill,
        )
    }
}
