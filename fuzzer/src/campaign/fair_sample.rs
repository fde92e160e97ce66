//! The fair sample of all workers and all calls of `run`, merged.

use anyhow::Result;
use oraclefuzz_feedback::Reservoir;
use oraclefuzz_trace::{Label, PerLabel};

use crate::store::Store;

/// An input stays in memory only until it is saved.
pub struct FairSample(PerLabel<Reservoir<Option<Vec<u8>>>>);

impl FairSample {
    pub fn load(store: &Store, limits: PerLabel<u64>) -> Result<Self> {
        let mut reservoirs = PerLabel::from_fn(|label| Reservoir::below(limits[label]));
        for label in Label::ALL {
            for input in store.drawn(label)? {
                reservoirs[label].offer(&input, |_| None);
            }
        }
        Ok(Self(reservoirs))
    }

    pub fn limits(&self) -> PerLabel<u64> {
        PerLabel::from_fn(|label| self.0[label].limit())
    }

    pub fn offer(&mut self, label: Label, input: &[u8]) {
        self.0[label].offer(input, |input| Some(input.to_vec()));
    }

    pub fn save(&mut self, store: &Store) -> Result<()> {
        for label in Label::ALL {
            store.remove_drawn(label, self.0[label].limit())?;
            for (key, unsaved) in self.0[label].iter_mut() {
                if let Some(input) = unsaved.take() {
                    store.put_drawn(label, key, &input)?;
                }
            }
        }
        Ok(())
    }
}
