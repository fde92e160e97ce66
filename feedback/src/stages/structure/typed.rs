//! Runs the phases that edit a typed input by whole items and fields.

use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::starts::Starts;
use super::trials::Trials;
use crate::mutators::items::{Item, Sequence};

/// At most this many items are kept for insertion. A new one then replaces one at random.
const KEPT: usize = 256;
/// A phase walks this many times as long as one in text, because finding the items is slow.
const LENGTH: usize = 2;
/// After this many inputs without a sequence, the harness is taken to have none.
const TRIES: usize = 32;

/// What the phases have learned about the harness's type.
#[derive(Debug)]
pub struct TypedSearch {
    max_len: usize,
    /// The items of earlier inputs.
    items: Vec<Item>,
    fruitless: usize,
}

impl TypedSearch {
    pub fn new(max_len: usize) -> Self {
        Self { max_len, items: Vec::new(), fruitless: 0 }
    }

    /// Runs one phase.
    pub fn run_phase(
        &mut self,
        starts: &mut Starts,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        if self.items.is_empty()
            && self.fruitless >= TRIES
            && rand.below_or_zero(self.fruitless) > 0
        {
            return Ok(());
        }
        let walk = starts.begin(true, trials, rand)?;
        let Some(start) = Sequence::of(&walk.input, |input| trials.describe(input), rand) else {
            self.fruitless += 1;
            return Ok(());
        };
        for item in (0..4).filter_map(|_| rand.choose(&start.items).cloned()).collect::<Vec<_>>() {
            if self.items.len() == KEPT {
                self.items.swap_remove(rand.below_or_zero(KEPT));
            }
            self.items.push(item);
        }
        // A phase inserts only a few kinds of item, so that their effects pile up and are not undone by others.
        let drawn = (0..rand.between(2, 8)).filter_map(|_| rand.choose(&self.items).cloned());
        let spare = Vec::from_iter(drawn.filter(|item| start.takes(item)));
        let longest = self.max_len.min(walk.input.len() + [32, 128, 512][rand.below_or_zero(3)]);
        let (stretch, mut current) = ([8, 32, 128][rand.below_or_zero(3)], start.clone());
        for step in 0..LENGTH * walk.steps() {
            let mut edited = if step % stretch == 0 { start.clone() } else { current.clone() };
            edited.edit(&spare, rand);
            let bytes = edited.to_bytes();
            if bytes.len() <= longest && walk.allows(&bytes, trials)? {
                current = edited;
            }
        }
        Ok(())
    }
}
