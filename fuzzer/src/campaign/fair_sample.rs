//! The fair sample of all workers and all calls of `run`, merged.

use anyhow::Result;
use oraclefuzz_feedback::Reservoir;
use oraclefuzz_trace::{Label, PerLabel};

use crate::store::Store;

/// The most that rows take in the database, whose pages may be half empty.
fn cost(inputs: usize, bytes: usize) -> u64 {
    2 * (48 * inputs + bytes) as u64
}

pub struct FairSample {
    /// An input stays in memory only until it is saved.
    reservoirs: PerLabel<Reservoir<Option<Vec<u8>>>>,
    /// The bytes of the disk for all labels.
    room: u64,
}

impl FairSample {
    pub fn load(store: &Store, limits: PerLabel<u64>, room: u64) -> Result<Self> {
        let reservoirs = PerLabel::from_fn(|label| Reservoir::below(limits[label]));
        let mut sample = Self { reservoirs, room };
        for label in Label::ALL {
            store.drawn(label)?.iter().for_each(|input| sample.offer_as(label, input, None));
        }
        Ok(sample)
    }

    pub fn limits(&self) -> PerLabel<u64> {
        PerLabel::from_fn(|label| self.reservoirs[label].limit())
    }

    pub fn offer(&mut self, label: Label, input: &[u8]) {
        self.offer_as(label, input, Some(input));
    }

    fn offer_as(&mut self, label: Label, input: &[u8], unsaved: Option<&[u8]>) {
        let (reservoir, room) = (&mut self.reservoirs[label], self.room / Label::ALL.len() as u64);
        reservoir.offer(input, |_| unsaved.map(<[u8]>::to_vec));
        reservoir.shrink_until(|inputs, bytes| cost(inputs, bytes) <= room);
    }

    /// By how much it may yet make the database grow.
    pub fn room_left(&self) -> u64 {
        let sizes = Label::ALL.map(|label| self.reservoirs[label].size());
        self.room.saturating_sub(sizes.iter().map(|&(inputs, bytes)| cost(inputs, bytes)).sum())
    }

    /// Call it inside [`Store::write`].
    pub fn save(&mut self, store: &Store) -> Result<()> {
        for label in Label::ALL {
            store.remove_drawn(label, self.reservoirs[label].limit())?;
            for (key, unsaved) in self.reservoirs[label].iter_mut() {
                unsaved.iter().try_for_each(|input| store.put_drawn(label, key, input))?;
            }
        }
        Ok(())
    }

    /// Call it once that has been committed.
    pub fn saved(&mut self) {
        for label in Label::ALL {
            self.reservoirs[label].iter_mut().for_each(|(_, unsaved)| *unsaved = None);
        }
    }
}
