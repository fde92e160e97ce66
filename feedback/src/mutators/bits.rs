//! Edits an input as a stream of bits, whose fields need not start at a byte.

use libafl::Error;
use libafl::corpus::CorpusId;
use libafl::inputs::BytesInput;
use libafl::mutators::{MutationResult, Mutator};
use libafl::state::{HasMaxSize, HasRand};
use libafl_bolts::rands::Rand;

/// Inserts, deletes, copies, swaps and changes fields of a few bits, and shifts all later bits to match.
///
/// A mutator has one style, which is an order of bits in a byte and a favourite width. So [draw](Self::draw) a new one
/// now and then.
#[derive(Debug)]
pub struct BitMutator {
    is_high_bit_first: bool,
    width: usize,
    /// The input, with one bit in each element.
    bits: Vec<u8>,
}

crate::named!(BitMutator, "bits");

impl<S: HasMaxSize + HasRand> Mutator<BytesInput, S> for BitMutator {
    fn mutate(&mut self, state: &mut S, input: &mut BytesInput) -> Result<MutationResult, Error> {
        let longest = state.max_size().max(input.as_ref().len());
        self.edit(input.as_mut(), state.rand_mut());
        input.as_mut().truncate(longest);
        Ok(MutationResult::Mutated)
    }

    fn post_exec(&mut self, _: &mut S, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}

impl BitMutator {
    /// Creates a mutator with a random style.
    pub fn draw(rand: &mut impl Rand) -> Self {
        Self {
            is_high_bit_first: rand.next() & 1 == 0,
            width: rand.between(2, 6),
            bits: Vec::new(),
        }
    }

    /// Makes one to three edits. Bits that are inserted or deleted shift all the later ones.
    pub(crate) fn edit(&mut self, bytes: &mut Vec<u8>, rand: &mut impl Rand) {
        let is_reversed = self.is_high_bit_first;
        let in_order = |byte: u8| if is_reversed { byte.reverse_bits() } else { byte };
        self.bits.clear();
        for byte in bytes.iter().map(|&it| in_order(it)) {
            self.bits.extend(std::array::from_fn::<u8, 8, _>(|nth| byte >> nth & 1));
        }
        for _ in 0..[1, 1, 2, 3][rand.below_or_zero(4)] {
            self.edit_once(rand);
        }
        bytes.clear();
        bytes.extend(self.bits.chunks(8).map(|it| in_order(number(it) as u8)));
    }

    fn edit_once(&mut self, rand: &mut impl Rand) {
        let bits = &mut self.bits;
        let width = match rand.below_or_zero(8) {
            0..3 => self.width,
            3 => self.width * rand.between(2, 10),
            4 => rand.between(1, 64),
            5 => rand.between(1, 8),
            _ => rand.between(1, 2),
        };
        let start = rand.between(0, bits.len());
        let field = start..bits.len().min(start + width);
        let (old, len) = (number(&bits[field.clone()]), field.len());
        let other = rand.between(0, bits.len() - len);
        let fresh = fresh_bits(rand);
        match rand.below_or_zero(12) {
            0 | 1 => _ = bits.splice(field, bits_of(old ^ 1, len)),
            2 | 3 => _ = bits.splice(field, bits_of(fresh, len)),
            4 => {
                let step = [1, 2, 3, -1, -2, -3][rand.below_or_zero(6)];
                bits.splice(field, bits_of(old.wrapping_add_signed(step), len));
            }
            5 => _ = bits.splice(start..start, bits_of(fresh, width)),
            6 | 7 => _ = bits.drain(field),
            8 => _ = bits.splice(other..other, bits_of(old, len)),
            9 => {
                let times = [1, 1, 2, 3, 7][rand.below_or_zero(5)];
                bits.splice(start..start, (0..times).flat_map(|_| bits_of(old, len)));
            }
            10 => {
                let other = start + len * rand.between(1, 12);
                if other + len <= bits.len() {
                    (0..len).for_each(|nth| bits.swap(start + nth, other + nth));
                }
            }
            _ => _ = bits.splice(start.., bits_of(fresh, 64)),
        }
    }
}

/// Draws 64 bits. They are often sparse, because most fields of a valid header are zero.
fn fresh_bits(rand: &mut impl Rand) -> u64 {
    match rand.below_or_zero(8) {
        0 => 0,
        1 => u64::MAX,
        2 | 3 => rand.next() & rand.next() & rand.next(),
        _ => rand.next(),
    }
}

/// Reads a number whose lowest bit comes first.
fn number(bits: &[u8]) -> u64 {
    bits.iter().rfold(0, |value, &bit| value << 1 | u64::from(bit))
}

fn bits_of(value: u64, width: usize) -> impl Iterator<Item = u8> {
    (0..width).map(move |nth| (value >> nth & 1) as u8)
}

#[cfg(test)]
mod tests {
    use libafl_bolts::rands::StdRand;

    use super::*;

    #[test]
    fn later_bits_shift_in_the_order_of_the_style() {
        let rand = &mut StdRand::with_seed(1);
        let stream = 0xd2b4_69c3_u64;
        // Three zeros are inserted at the start of the stream.
        let low_first =
            (stream.to_le_bytes()[..4].to_vec(), (stream << 3).to_le_bytes()[..5].to_vec());
        let high_first =
            (stream.to_be_bytes()[4..].to_vec(), (stream << 5).to_be_bytes()[3..].to_vec());
        for (is_high_bit_first, (input, expected)) in [(false, low_first), (true, high_first)] {
            let mut mutator = BitMutator { is_high_bit_first, width: 3, bits: Vec::new() };
            let is_reached = (0..100_000).any(|_| {
                let mut bytes = input.clone();
                mutator.edit(&mut bytes, rand);
                bytes == expected
            });
            assert!(is_reached, "{is_high_bit_first}");
        }
    }
}
