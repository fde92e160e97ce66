//! Draws inputs that end in one entry with random arguments. No oracle steers them, so they show how often a law holds.

use libafl_bolts::rands::{Rand, StdRand};
use oraclefuzz::calls::protocol::{END_OF_TEXT, ONE_STEP, SEPARATOR};

/// The first byte of an input that switches all observers and closing laws off.
pub const UNOBSERVED: u8 = 0xFF;
/// The first byte of an input that switches them all on.
pub const OBSERVED: u8 = 0;
/// The arguments of a case are drawn from this many bytes.
const LENGTH: usize = 96;
/// Texts are drawn from one of these, so that they share characters and sometimes parse.
const ALPHABETS: [&[u8]; 4] =
    [b"abcdefgh", b"0123456789", b"abAB01 -._/:\n", b"ab 01<>&\"'\\%=+,()[]{}*?"];

/// Returns `input` with another `first` byte.
pub fn starting_with(first: u8, input: &[u8]) -> Vec<u8> {
    [&[first], input.get(1..).unwrap_or_default()].concat()
}

pub struct Cases {
    rand: StdRand,
    /// The texts and bytes from the subject's tests and docs.
    examples: Vec<Vec<u8>>,
}

impl Cases {
    pub fn new(examples: Vec<Vec<u8>>, seed: u64) -> Self {
        Self { rand: StdRand::with_seed(seed), examples }
    }

    /// Returns an input that calls the entry with this `selector`. Half of the inputs start as one of `earlier` does, and may
    /// use the values that it makes.
    pub fn draw(&mut self, selector: [u8; 2], earlier: &[Vec<u8>]) -> Vec<u8> {
        let rand = &mut self.rand;
        let start = rand
            .choose(earlier)
            .filter(|_| rand.coinflip(0.5))
            .and_then(|it| it.get(1..))
            .unwrap_or_default();
        let mut input = [&[UNOBSERVED], start, &SEPARATOR, &[ONE_STEP], &selector].concat();
        let (end, text_share) = (input.len() + LENGTH, [0.0, 0.1, 0.9][rand.below_or_zero(3)]);
        let alphabet = ALPHABETS[rand.below_or_zero(ALPHABETS.len())];
        while input.len() < end {
            if !rand.coinflip(text_share) {
                input.push(rand.next() as u8);
                continue;
            }
            match rand.choose(&self.examples).filter(|_| rand.coinflip(0.5)) {
                Some(example) => input.extend(example),
                None => input.extend(
                    (0..rand.below_or_zero(12))
                        .map(|_| alphabet[rand.below_or_zero(alphabet.len())]),
                ),
            }
            input.push(END_OF_TEXT);
        }
        input
    }
}
