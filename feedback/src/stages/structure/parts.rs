//! Learns the parts of accepted inputs: the pieces that an input can lose and still reach an oracle.

use libafl::Error;
use libafl_bolts::rands::Rand;

use super::trials::Trials;
use crate::mutators::terms::{Part, term};

/// At most this many parts are kept. A new one then replaces one at random.
const KEPT: usize = 1024;
/// At most this many cuts are tried on one input.
const CUTS: usize = 12;

/// The parts that have been learned.
#[derive(Debug, Default)]
pub struct Parts(Vec<Part>);

impl Parts {
    /// Cuts pieces out of the judged `input`, and keeps those that it can do without. A piece may be in two halves, as
    /// `[` and `]` are around a term that stays.
    pub fn study(
        &mut self,
        input: &[u8],
        trials: &mut dyn Trials,
        rand: &mut impl Rand,
    ) -> Result<(), Error> {
        for _ in 0..CUTS.min(input.len().pow(2)) {
            let whole = term(input, 16, rand);
            let (mut opening, mut closing) = (whole.clone(), whole.end..whole.end);
            if whole.len() > 1 && rand.next() & 1 == 0 {
                opening.end = rand.between(whole.start + 1, whole.end - 1);
                closing.start = rand.between(opening.end, whole.end - 1);
            }
            let unclosed = [&input[..closing.start], &input[closing.end..]].concat();
            let cut = [&unclosed[..opening.start], &unclosed[opening.end..]].concat();
            // Two halves do not belong together if the input can lose just one of them.
            if trials.run(&cut)? && (closing.is_empty() || !trials.run(&unclosed)?) {
                self.keep(Part::of(input, opening, closing), rand);
            }
        }
        Ok(())
    }

    fn keep(&mut self, part: Part, rand: &mut impl Rand) {
        if !self.0.contains(&part) {
            if self.0.len() == KEPT {
                self.0.swap_remove(rand.below_or_zero(KEPT));
            }
            self.0.push(part);
        }
    }

    /// Draws a part. A short one is likelier than a long one.
    pub fn draw(&self, rand: &mut impl Rand) -> Option<&Part> {
        let drawn = (0..2).filter_map(|_| rand.choose(&self.0));
        drawn.min_by_key(|part| part.opening.len() + part.closing.len())
    }
}
