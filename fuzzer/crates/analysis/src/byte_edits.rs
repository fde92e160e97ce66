//! The ways in which an input's bytes are made fewer and plainer.

use std::iter;

/// In an input up to this length, every pair of bytes is also deleted together, as brackets must
/// be.
const MAX_LEN_FOR_PAIRS: usize = 24;
/// The bytes that a text is simplified towards, plainest first.
pub const PLAIN_TEXT: &[u8] = b"0a1b ";

/// Returns whether `input` is UTF-8 and at least half printable ASCII.
pub fn is_text(input: &[u8]) -> bool {
    let printable = input.iter().filter(|it| matches!(it, b' '..=b'~')).count();
    str::from_utf8(input).is_ok() && 2 * printable >= input.len()
}

/// A way to make an input smaller at one position.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// Deletes this many bytes.
    Delete(usize),
    /// Deletes one byte together with a later one.
    DeleteWithLater,
    /// Replaces this many bytes with the plainest byte.
    Blank(usize),
    /// Replaces every byte that has one value, since inputs often fail because some of their parts
    /// are equal.
    ReplaceValue,
    /// Replaces one byte with a plainer one.
    Lower,
}

impl Edit {
    /// Returns the edits to try on an input of `len` bytes, in order.
    pub fn all(len: usize) -> impl Iterator<Item = Self> {
        let halves = iter::successors(Some(len), |size| Some(size / 2)).take_while(|&it| it > 8);
        let sizes = move || halves.clone().chain([8, 6, 5, 4, 3, 2]);
        let blanks = sizes().filter(|size| size % 4 == 0).map(Self::Blank);
        let deletions = sizes().chain([1]).map(Self::Delete).chain([Self::DeleteWithLater]);
        deletions.chain(blanks).chain([Self::ReplaceValue, Self::Lower])
    }

    /// Returns the distance between the positions at which the edit is tried.
    pub fn stride(self) -> usize {
        match self {
            Self::Delete(size @ 9..) | Self::Blank(size) => size,
            _ => 1,
        }
    }

    /// Returns the inputs that the edit makes of `input` at the position `at`.
    pub fn at(self, input: &[u8], at: usize, is_text: bool) -> Vec<Vec<u8>> {
        let with = |len: usize, new: &[u8]| {
            [&input[..at], new, &input[input.len().min(at + len)..]].concat()
        };
        let byte = input[at];
        match self {
            Self::Delete(size) => vec![with(size, &[])],
            Self::DeleteWithLater if input.len() > MAX_LEN_FOR_PAIRS => Vec::new(),
            Self::DeleteWithLater => {
                (at + 2..input.len()).map(|end| with(end + 1 - at, &input[at + 1..end])).collect()
            }
            Self::Blank(size) => {
                let blank = if is_text { PLAIN_TEXT[0] } else { 0 };
                vec![with(size, &vec![blank; size.min(input.len() - at)])]
            }
            Self::ReplaceValue => {
                let plain = if is_text { PLAIN_TEXT } else { &[0, 1, 2] };
                let renamed =
                    |&new| input.iter().map(|&it| if it == byte { new } else { it }).collect();
                plain.iter().filter(|_| !input[..at].contains(&byte)).map(renamed).collect()
            }
            Self::Lower if is_text => PLAIN_TEXT.iter().map(|&plain| with(1, &[plain])).collect(),
            Self::Lower => {
                let lower = [0, 1, 2, 3, byte / 2, byte & 0x81, byte & byte.wrapping_sub(1)];
                lower.into_iter().filter(|&it| it < byte).map(|it| with(1, &[it])).collect()
            }
        }
    }
}
