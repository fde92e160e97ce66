//! Edits text by whole terms, with a small set of tokens. A *term* is a short range of the text.

use std::ops::Range;

use libafl_bolts::rands::Rand;
use memchr::memmem;

/// A piece that can be put into a text. With a `closing`, it goes around a term.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The byte that stood before the piece, or `None` if the piece began its text.
    pub after: Option<u8>,
    pub opening: Vec<u8>,
    pub closing: Vec<u8>,
}

impl Part {
    pub fn of(text: &[u8], opening: Range<usize>, closing: Range<usize>) -> Self {
        let after = text[..opening.start].last().copied();
        Self { after, opening: text[opening].to_vec(), closing: text[closing].to_vec() }
    }
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    InsertToken,
    /// Inserts a token and then a few names.
    InsertWord,
    ReplaceByToken,
    Delete,
    /// Inserts a part, or nests a term in one.
    InsertPart,
    /// Copies a term to another place.
    Copy,
    /// Copies a term over another one.
    Overwrite,
    /// Repeats a term behind itself, mostly with a token between the two.
    Repeat,
    Swap,
    /// Makes the same change to every occurrence of a term.
    ChangeAll,
}

/// The tokens, parts and kinds of edit that one phase of the search draws on.
#[derive(Debug)]
pub struct TermEditor {
    tokens: Vec<Vec<u8>>,
    /// The characters of which names are made.
    names: Vec<u8>,
    parts: Vec<Part>,
    /// A kind that is listed twice is chosen twice as often.
    edits: Vec<Edit>,
}

/// Picks a term, which is empty only if `text` is. It is a word, what lies between two equal bytes, or any range of up
/// to `longest` bytes.
pub fn term(text: &[u8], longest: usize, rand: &mut impl Rand) -> Range<usize> {
    if text.is_empty() {
        return 0..0;
    }
    let at = rand.below_or_zero(text.len());
    let around = |is_inside: &dyn Fn(&u8) -> bool| {
        let start = text[..at].iter().rposition(|it| !is_inside(it)).map_or(0, |it| it + 1);
        let end = text[at..].iter().position(|it| !is_inside(it)).map_or(text.len(), |it| at + it);
        start..end
    };
    let range = match rand.below_or_zero(8) {
        0 => around(&u8::is_ascii_alphanumeric),
        1..4 => {
            let separator = text[rand.below_or_zero(text.len())];
            let Range { start, end } = around(&|&it| it != separator);
            [start..end, start.saturating_sub(1)..end, start..text.len().min(end + 1)]
                [rand.below_or_zero(3)]
            .clone()
        }
        _ => {
            let most = rand.between(1, longest);
            at..text.len().min(at + rand.between(1, most))
        }
    };
    if range.is_empty() { at..at + 1 } else { range }
}

/// Returns `text` with `new` in place of each occurrence of `old`, which must not be empty.
pub fn replace_all(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut changed, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, old) {
        changed.extend_from_slice(&text[done..at]);
        changed.extend_from_slice(new);
        done = at + old.len();
    }
    changed.extend_from_slice(&text[done..]);
    changed
}

/// Picks an offset at which to insert something. The two ends are likelier than other places.
fn place(text: &[u8], rand: &mut impl Rand) -> usize {
    match rand.below_or_zero(12) {
        0 => 0,
        1 | 2 => text.len(),
        _ => rand.between(0, text.len()),
    }
}

fn put(text: &mut Vec<u8>, range: Range<usize>, with: &[u8]) {
    text.splice(range, with.iter().copied());
}

impl TermEditor {
    /// Creates an editor that leaves out some kinds of edit at random, and favours others.
    pub fn new(
        tokens: Vec<Vec<u8>>,
        names: Vec<u8>,
        parts: Vec<Part>,
        rand: &mut impl Rand,
    ) -> Self {
        use Edit::*;
        let mut edits = [InsertToken, ReplaceByToken, Delete].repeat(2);
        for edit in [InsertWord, InsertPart, Copy, Overwrite, Repeat, Swap, ChangeAll] {
            edits.extend(std::iter::repeat_n(edit, rand.below_or_zero(3)));
        }
        Self { tokens, names, parts, edits }
    }

    /// Makes one to three edits.
    pub fn edit(&self, text: &mut Vec<u8>, rand: &mut impl Rand) {
        for _ in 0..[1, 1, 2, 3][rand.below_or_zero(4)] {
            self.apply(self.edits[rand.below_or_zero(self.edits.len())], text, rand);
        }
    }

    fn apply(&self, edit: Edit, text: &mut Vec<u8>, rand: &mut impl Rand) {
        let name =
            rand.choose(&self.names).filter(|_| rand.next() & 3 == 0).map(std::slice::from_ref);
        let token =
            name.or_else(|| rand.choose(&self.tokens).map(Vec::as_slice)).unwrap_or_default();
        let (range, at) = (term(text, 8, rand), place(text, rand));
        match edit {
            Edit::InsertToken => put(text, at..at, token),
            Edit::InsertWord => {
                let at = if rand.next() & 1 == 0 { text.len() } else { at };
                let names = (0..rand.between(1, 4)).filter_map(|_| rand.choose(&self.names));
                text.splice(at..at, token.iter().chain(names).copied());
            }
            Edit::ReplaceByToken if rand.next() & 3 == 0 => put(text, range, token),
            Edit::ReplaceByToken => put(text, range.start..range.end.min(range.start + 1), token),
            Edit::Delete => put(text, range, &[]),
            Edit::InsertPart => self.insert_part(text, rand),
            Edit::Copy | Edit::Overwrite => {
                let to = if matches!(edit, Edit::Copy) { at..at } else { term(text, 8, rand) };
                let copy = text[range].to_vec();
                put(text, to, &copy);
            }
            Edit::Repeat => {
                let between = if rand.next() & 3 == 0 { &[] } else { token };
                let copy = [between, &text[range.clone()]].concat();
                put(text, range.end..range.end, &copy);
            }
            Edit::Swap => {
                let other = term(text, 8, rand);
                swap(text, range, other);
            }
            Edit::ChangeAll => change_all(text, range, token, rand),
        }
    }

    /// Puts in a part, mostly behind the byte that it was found behind.
    fn insert_part(&self, text: &mut Vec<u8>, rand: &mut impl Rand) {
        let Some(part) = rand.choose(&self.parts) else { return };
        let fitting = (0..=text.len()).filter(|&at| text[..at].last() == part.after.as_ref());
        let start = rand
            .choose(fitting)
            .filter(|_| rand.next() & 3 != 0)
            .unwrap_or_else(|| place(text, rand));
        let nested = if rand.next() & 3 == 0 { text.len() } else { rand.between(0, 6) };
        let end = text.len().min(start + nested);
        put(text, end..end, &part.closing);
        put(text, start..start, &part.opening);
    }
}

/// Swaps two terms, unless they overlap.
fn swap(text: &mut Vec<u8>, one: Range<usize>, other: Range<usize>) {
    let [first, last] = if one.start < other.start { [one, other] } else { [other, one] };
    if let Some(between) = text.get(first.end..last.start) {
        let swapped = [&text[last.clone()], between, &text[first.clone()]].concat();
        put(text, first.start..last.end, &swapped);
    }
}

/// Replaces or lengthens every occurrence of the start of a term. Names then still match, and lines stay aligned.
fn change_all(text: &mut Vec<u8>, term: Range<usize>, token: &[u8], rand: &mut impl Rand) {
    let old = &text[term.start..term.end.min(term.start + rand.between(1, 3))];
    let Some(&last) = old.last() else { return };
    let new = match rand.below_or_zero(4) {
        0 => token.to_vec(),
        1 => [old, token].concat(),
        2 => [old, &token.repeat(rand.between(2, 16))].concat(),
        _ => [old, &vec![last; rand.between(1, 16)]].concat(),
    };
    // Three such edits in a row could otherwise multiply a long text by thousands.
    if text.len() * new.len() <= 1 << 16 {
        *text = replace_all(text, old, &new);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use libafl_bolts::rands::StdRand;

    use super::*;

    /// Returns all that `edit` makes of `text` in many tries.
    fn results(edit: Edit, text: &str) -> BTreeSet<String> {
        let rand = &mut StdRand::with_seed(1);
        let brackets = Part::of(b"=[1]", 1..2, 3..4);
        let editor = TermEditor::new(vec![b";".to_vec()], b"z".to_vec(), vec![brackets], rand);
        let result = |_| {
            let mut text = text.as_bytes().to_vec();
            editor.apply(edit, &mut text, rand);
            String::from_utf8(text).unwrap()
        };
        (0..3000).map(result).collect()
    }

    #[test]
    fn terms_are_reused_swapped_nested_and_renamed() {
        for (edit, expected) in [
            (Edit::Overwrite, "key=key,a=1"),
            (Edit::Repeat, "key=a;key=a,a=1"),
            (Edit::Swap, "a=1,key=a"),
            (Edit::InsertPart, "key=[a],a=1"),
            (Edit::ChangeAll, "key=z,z=1"),
        ] {
            assert!(results(edit, "key=a,a=1").contains(expected), "{edit:?}");
        }
    }

    #[test]
    fn an_editor_without_tokens_copes_with_any_text() {
        let rand = &mut StdRand::with_seed(1);
        for len in (0..4).cycle().take(4000) {
            let mut text = vec![b'a'; len];
            TermEditor::new(Vec::new(), Vec::new(), Vec::new(), rand).edit(&mut text, rand);
            assert!(text.iter().all(|&byte| byte == b'a'));
        }
    }
}
