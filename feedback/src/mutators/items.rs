//! Edits a typed input by the whole items of one of its sequences, such as the operations of a `Vec<Op>`.
//!
//! `Arbitrary` reads a flag before each item, which says whether the sequence goes on. A byte is such a flag if flipping
//! it makes the printed sequence end there, or go on. The fields inside the items are those of the input's [`Layout`].

use std::ops::Range;
use std::rc::Rc;

use libafl_bolts::rands::Rand;

use super::fields::{Field, Layout};

/// At most about this many bytes of `Debug` text are printed to find the flags, and as many for the fields.
const TEXT_BUDGET: usize = 64 * 1024;

/// One item of a sequence, from its flag to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    bytes: Rc<[u8]>,
    /// The item's numbers and characters, at offsets within the item.
    fields: Rc<[Field]>,
    /// The number of sequences around the item. Items at one depth are taken to have one type.
    depth: usize,
}

/// An input, cut at the items of one sequence.
#[derive(Clone, Debug)]
pub struct Sequence {
    head: Rc<[u8]>,
    pub items: Vec<Item>,
    tail: Rc<[u8]>,
    depth: usize,
}

/// Where a flag is in the input, and where its sequence opens in the printed text.
#[derive(Clone, Copy, Debug)]
struct Flag {
    at: usize,
    opening: usize,
    depth: usize,
}

/// Returns the flag at `at`, if `text` and `flipped` part where one of them closes a sequence and the other does not.
fn flag(at: usize, text: &[u8], flipped: &[u8]) -> Option<Flag> {
    let shared = text.iter().zip(flipped).position(|(one, other)| one != other)?;
    let [one, other] = [text[shared], flipped[shared]];
    let goes_on =
        if b"]}".contains(&one) { other } else { b"]}".contains(&other).then_some(one)? };
    let mut open = Vec::new();
    for (offset, byte) in text[..shared].iter().enumerate() {
        match byte {
            b'[' | b'{' => open.push(offset),
            b']' | b'}' => _ = open.pop(),
            _ => {}
        }
    }
    let opening = *open.last()?;
    (goes_on == b',' || opening + 1 == shared).then_some(Flag { at, opening, depth: open.len() })
}

impl Sequence {
    /// Cuts `input` at the items of one of its sequences. A sequence with more items is likelier. `describe` returns
    /// the `Debug` text of any input.
    pub fn of(
        input: &[u8],
        mut describe: impl FnMut(&[u8]) -> String,
        rand: &mut impl Rand,
    ) -> Option<Self> {
        // Missing bytes are read as zeros. They are written out, so that the last item is whole and has a flag behind it.
        let (text, mut padded) = (describe(input), [input, &[0; 24]].concat());
        if describe(&padded) != text {
            padded.truncate(input.len());
        }
        let mut flags = Vec::new();
        for at in 0..padded.len().min(TEXT_BUDGET / text.len().max(1)) {
            padded[at] ^= 1;
            flags.extend(flag(at, text.as_bytes(), describe(&padded).as_bytes()));
            padded[at] ^= 1;
        }
        let Flag { opening, depth, .. } = *rand.choose(&flags)?;
        let cuts = Vec::from_iter(flags.iter().filter(|it| it.opening == opening).map(|it| it.at));
        let Layout(fields) = Layout::within(TEXT_BUDGET, &padded, describe);
        let item = |Range { start, end }: Range<usize>| {
            let inside = fields.iter().filter(|it| start < it.bytes.start && it.bytes.end <= end);
            let moved = inside.map(|it| Field {
                bytes: it.bytes.start - start..it.bytes.end - start,
                kind: it.kind,
            });
            Item { bytes: padded[start..end].into(), fields: moved.collect(), depth }
        };
        let items = Vec::from_iter(cuts.windows(2).map(|pair| item(pair[0]..pair[1])));
        let tail = input.get(*cuts.last()?..).unwrap_or_default().into();
        (!items.is_empty()).then(|| Self { head: padded[..cuts[0]].into(), items, tail, depth })
    }

    /// Returns whether `item`, which is from another input, seems to have the type of this sequence's items.
    pub fn takes(&self, item: &Item) -> bool {
        item.depth == self.depth
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.to_vec();
        self.items.iter().for_each(|item| bytes.extend_from_slice(&item.bytes));
        bytes.extend_from_slice(&self.tail);
        bytes
    }

    /// Makes one to three edits. `spare` are the items that may be inserted.
    pub fn edit(&mut self, spare: &[Item], rand: &mut impl Rand) {
        for _ in 0..rand.between(1, 3) {
            let len = self.items.len();
            let (nth, other, place) =
                (rand.below_or_zero(len), rand.below_or_zero(len), rand.between(0, len));
            match rand.below_or_zero(10) {
                kind if kind < 3 || len == 0 => {
                    let item = rand.choose(spare).map(|item| self.with_new_field(item, rand));
                    self.items.splice(place..place, item);
                }
                3 => _ = self.items.drain(nth..len.min(nth + rand.between(1, 2))),
                4 => self.items.swap(nth, other),
                5 => {
                    let copies = self.items[nth..len.min(nth + rand.between(1, 3))].to_vec();
                    self.items.splice(place..place, copies);
                }
                6 => {
                    let copies = Vec::from_iter(
                        (0..rand.between(1, 12))
                            .map(|_| self.with_new_field(&self.items[nth], rand)),
                    );
                    self.items.splice(place..place, copies);
                }
                _ => self.items[nth] = self.with_new_field(&self.items[nth], rand),
            }
        }
    }

    /// Returns `item` with another value in one field. The value is often that of a like field elsewhere in the
    /// sequence, or next to it, so that a later operation meets the key of an earlier one.
    fn with_new_field(&self, item: &Item, rand: &mut impl Rand) -> Item {
        let Some(field) = rand.choose(&*item.fields) else { return item.clone() };
        let mut bytes = item.bytes.to_vec();
        let slot = &mut bytes[field.bytes.clone()];
        let like = rand.choose(&self.items).and_then(|other| {
            let is_like = |it: &&Field| it.kind == field.kind && it.bytes.len() == slot.len();
            Some(&other.bytes[rand.choose(other.fields.iter().filter(is_like))?.bytes.clone()])
        });
        match (like, rand.below_or_zero(8)) {
            (Some(value), choice @ ..6) => {
                slot.copy_from_slice(value);
                slot[0] = slot[0].wrapping_add_signed([0, 0, 0, 0, 1, -1][choice]);
            }
            _ => slot.fill_with(|| rand.next() as u8),
        }
        Item { bytes: bytes.into(), ..item.clone() }
    }
}

#[cfg(test)]
mod tests {
    use libafl_bolts::rands::StdRand;
    use oraclefuzz::arbitrary::{Arbitrary, Unstructured};

    use super::*;

    type Input = (u8, Vec<(Option<u32>, u8)>, u16);

    fn decode(bytes: &[u8]) -> Input {
        Input::arbitrary_take_rest(Unstructured::new(bytes)).unwrap()
    }

    const INPUT: &[u8] = b"h\x01\x01key1a\x01\x00b\x01\x01key2c\x00tt";

    fn sequence(input: &[u8], rand: &mut StdRand) -> Sequence {
        Sequence::of(input, |bytes| format!("{:?}", decode(bytes)), rand).unwrap()
    }

    #[test]
    fn items_of_unequal_lengths_are_found_and_a_cut_off_one_is_completed() {
        let items = |input| {
            Vec::from_iter(
                sequence(input, &mut StdRand::with_seed(1))
                    .items
                    .iter()
                    .map(|it| it.bytes.to_vec()),
            )
        };
        assert_eq!(items(INPUT), [&b"\x01\x01key1a"[..], b"\x01\x00b", b"\x01\x01key2c"]);
        assert_eq!(items(b"h\x01\x01k"), [b"\x01\x01k\0\0\0\0"]);
    }

    #[test]
    fn edits_keep_every_item_whole_and_reuse_keys() {
        let rand = &mut StdRand::with_seed(1);
        let (start, mut is_reused) = (sequence(INPUT, rand), false);
        for _ in 0..1000 {
            let mut edited = start.clone();
            edited.edit(&start.items, rand);
            let (head, items, tail) = decode(&edited.to_bytes());
            assert_eq!((head, items.len(), tail), (b'h', edited.items.len(), 0x7474));
            is_reused |= items.contains(&(Some(u32::from_le_bytes(*b"key1")), b'c'));
        }
        assert!(is_reused);
    }
}
