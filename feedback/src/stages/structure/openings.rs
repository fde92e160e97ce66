//! Makes the first moves of a walk in text, which give the input a feature that it lacks.
//!
//! A *mark* is a character that means something to the subject, and a *name* is one that does not. An opening tries
//! every mark in one role, and keeps the mark that adds the most edges.

use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::trials::Trials;
use super::walk::Walk;
use crate::mutators::terms::replace_all;

/// An opening must add more edges than this.
const LEAST_GAIN: usize = 4;
/// A longer input is not doubled.
pub const LONGEST_DOUBLED: usize = 12;

/// A way to add a mark to an input.
#[derive(Clone, Copy, Debug)]
pub enum Opening {
    /// Joins two copies of the input by the mark, so that one term stands in two places.
    Double,
    /// Appends the mark and some names.
    Extend,
    /// Puts a long run behind every occurrence of the mark, as deep indentation does.
    Stretch,
}

impl Opening {
    fn apply(self, input: &[u8], mark: u8, names: &[u8], rand: &mut StdRand) -> Vec<u8> {
        let word = |len, rand: &mut StdRand| {
            Vec::from_iter((0..len).filter_map(|_| rand.choose(names).copied()))
        };
        match self {
            Self::Double => {
                let len = usize::from(rand.next() & 3 != 0);
                [input, &word(len, rand), &[mark], input, &word(len, rand)].concat()
            }
            Self::Extend => [input, &[mark], &word(rand.between(2, 4), rand)].concat(),
            Self::Stretch => {
                let next = input.windows(2).filter(|pair| pair[0] == mark).map(|pair| pair[1]);
                let Some(next) = rand.choose(next) else { return input.to_vec() };
                replace_all(
                    input,
                    &[mark, next],
                    &[&[mark][..], &vec![next; rand.between(4, 20)]].concat(),
                )
            }
        }
    }

    /// Tries each of `marks`, and moves the walk to the result that adds the most edges, give or take a quarter. A
    /// stretch need add none, because what it changes is a length.
    pub fn play(
        self,
        walk: &mut Walk,
        marks: &[u8],
        names: &[u8],
        max_len: usize,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        let start = walk.input.clone();
        trials.run(&start)?;
        let (own, mut best) = (trials.coverage().edges_taken(), 8 * LEAST_GAIN);
        let bonus = if matches!(self, Self::Stretch) { 2 * LEAST_GAIN } else { 0 };
        for &mark in marks {
            let opened = self.apply(&start, mark, names, rand);
            if opened.len() <= max_len && opened != start && walk.allows(&opened, trials)? {
                let gain = (trials.coverage().edges_taken() + bonus).saturating_sub(own)
                    * rand.between(6, 10);
                if gain > best {
                    (best, walk.input) = (gain, opened);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_input_has_its_term_twice_and_a_stretch_keeps_lines_aligned() {
        let rand = &mut StdRand::with_seed(1);
        let doubled = Opening::Double.apply(b"x+", b',', b"n", rand);
        assert!([&b"x+n,x+n"[..], b"x+,x+"].contains(&&doubled[..]));
        let stretched =
            String::from_utf8(Opening::Stretch.apply(b":\n a\n b", b'\n', b"n", rand)).unwrap();
        let indents = Vec::from_iter(stretched.lines().map(|it| it.len() - it.trim_start().len()));
        assert!(indents[1] >= 4 && indents[1] == indents[2], "{stretched:?}");
    }
}
