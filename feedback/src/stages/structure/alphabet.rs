//! Learns which characters the subject treats alike, and folds them onto a few.

use libafl::Error;
use libafl_bolts::rands::Rand;

use super::trials::Trials;
use super::walk::Walk;
use crate::mutators::terms::Part;

/// The number of characters that are studied, which are those of ASCII.
const CHARACTERS: usize = 128;
/// Two characters are alike if they gave the same path in this many of 100 places that accepted either.
const ALIKE_PERCENT: u32 = 75;
/// A class needs this many characters. Fewer that are alike are operators, and not the stuff of names.
const SMALLEST_CLASS: usize = 5;
/// A longer input is not folded, because finding what can be folded takes up to two runs for each byte.
const LONGEST_FOLDED: usize = 64;

/// The classes of characters that are alike, and the evidence for them.
#[derive(Debug, Default)]
pub struct Alphabet {
    /// For each pair of characters: the places where both gave one path, and the places that accepted either.
    pairs: Vec<[u32; 2]>,
    /// The characters of each class. The largest class comes first.
    classes: Vec<Vec<u8>>,
    places: usize,
}

impl Alphabet {
    /// Returns the number of places that have been studied.
    pub fn places(&self) -> usize {
        self.places
    }

    /// Runs `input` with every character in turn at the offset `at`, and notes which ones give the same path.
    pub fn study(&mut self, input: &[u8], at: usize, trials: &mut dyn Trials) -> Result<(), Error> {
        let (mut probe, mut paths) = (input.to_vec(), [None; CHARACTERS]);
        for (character, path) in (0..).zip(&mut paths) {
            probe[at] = character;
            *path = trials.run(&probe)?.then(|| trials.coverage().features_hash());
        }
        self.note(&paths);
        Ok(())
    }

    /// Adds one place, at which each character gave a path or was rejected.
    fn note(&mut self, paths: &[Option<u64>; CHARACTERS]) {
        self.pairs.resize(CHARACTERS * CHARACTERS, [0; 2]);
        for (one, row) in paths.iter().zip(self.pairs.chunks_mut(CHARACTERS)) {
            for (other, [same, either]) in paths.iter().zip(row) {
                *same += u32::from(one.is_some() && one == other);
                *either += u32::from(one.is_some() || other.is_some());
            }
        }
        self.places += 1;
        self.sort_into_classes();
    }

    fn are_alike(&self, one: u8, other: u8) -> bool {
        let [same, either] = self.pairs[usize::from(one) * CHARACTERS + usize::from(other)];
        same > 0 && 100 * same >= ALIKE_PERCENT * either
    }

    /// Makes a class around the character that is like the most others, then one from those that are left, and so on.
    fn sort_into_classes(&mut self) {
        let mut left = Vec::from_iter(0..CHARACTERS as u8);
        self.classes.clear();
        loop {
            let kin = |&one: &u8| left.iter().filter(|&&other| self.are_alike(one, other)).count();
            let centre = left.iter().copied().max_by_key(kin);
            let Some(centre) = centre.filter(|it| kin(it) >= SMALLEST_CLASS) else { return };
            let class;
            (class, left) = left.iter().partition(|&&other| self.are_alike(centre, other));
            self.classes.push(class);
        }
    }

    /// Returns whether `character` may mean something to the subject. Punctuation may, even if most places ignore it.
    pub fn is_mark(&self, character: u8) -> bool {
        let is_special = self.classes.first().is_some_and(|plain| !plain.contains(&character));
        character.is_ascii_punctuation()
            || character.is_ascii_whitespace()
            || character.is_ascii_alphanumeric() && is_special
    }

    /// Draws one to three characters of each class, which stand in for the whole class.
    pub fn draw_folding(&self, rand: &mut impl Rand) -> Folding {
        let mut folding = Folding::default();
        for class in &self.classes {
            // Letters and digits are preferred, since people will read the inputs.
            let readable = Vec::from_iter(class.iter().copied().filter(u8::is_ascii_alphanumeric));
            let from = if readable.len() < 3 { class } else { &readable };
            let count = [1, 2, 2, 3][rand.below_or_zero(4)];
            let few = Vec::from_iter((0..count).map(|_| from[rand.below_or_zero(from.len())]));
            // The search starts from zeros, so many entries have control characters where a name would do.
            let is_largest = folding.names.is_empty();
            let controls = (0..b' ').filter(|it| is_largest && !it.is_ascii_whitespace());
            for character in class.iter().copied().chain(controls).filter(|it| !few.contains(it)) {
                folding.onto[usize::from(character)] = few[rand.below_or_zero(few.len())];
            }
            if is_largest {
                folding.names = few;
            }
        }
        folding
    }
}

/// Replaces each character by one that the subject treats alike. The default replaces none.
#[derive(Debug)]
pub struct Folding {
    onto: [u8; 256],
    /// The characters that stand in for the largest class.
    names: Vec<u8>,
}

impl Default for Folding {
    fn default() -> Self {
        Self { onto: std::array::from_fn(|byte| byte as u8), names: Vec::new() }
    }
}

impl Folding {
    /// Returns the characters from which to make names. Without a class, they are the letters and digits of `input`.
    pub fn names(&self, input: &[u8]) -> Vec<u8> {
        let own = input.iter().copied().filter(u8::is_ascii_alphanumeric);
        if self.names.is_empty() { own.collect() } else { self.names.clone() }
    }

    fn fold(&self, text: &[u8]) -> Vec<u8> {
        text.iter().map(|&byte| self.onto[usize::from(byte)]).collect()
    }

    pub fn fold_part(&self, Part { after, opening, closing }: &Part) -> Part {
        let after = after.map(|byte| self.onto[usize::from(byte)]);
        Part { after, opening: self.fold(opening), closing: self.fold(closing) }
    }

    /// Folds as much of the walk's input as it can. A letter of a keyword must stay as it is.
    pub fn apply_to(&self, walk: &mut Walk, trials: &mut dyn Trials) -> Result<(), Error> {
        let mut ranges =
            Vec::from_iter(Some(0..walk.input.len()).filter(|it| it.end <= LONGEST_FOLDED));
        while let Some(range) = ranges.pop() {
            let mut folded = walk.input.clone();
            folded.splice(range.clone(), self.fold(&walk.input[range.clone()]));
            if folded != walk.input && !walk.try_step(&folded, trials)? && range.len() > 1 {
                let middle = range.start + range.len() / 2;
                ranges.extend([range.start..middle, middle..range.end]);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use libafl_bolts::rands::StdRand;

    use super::*;

    #[test]
    fn letters_and_digits_are_folded_apart_and_a_keywords_letter_does_not_split_its_class() {
        let mut alphabet = Alphabet::default();
        let free = std::array::from_fn(|it| match it as u8 {
            b'a'..=b'z' => Some(1),
            b'0'..=b'9' => Some(2),
            b'+' | b'-' => Some(3),
            _ => None,
        });
        (0..4).for_each(|_| alphabet.note(&free));
        alphabet.note(&std::array::from_fn(|it| (it as u8 == b'k').then_some(4)));
        assert_eq!(alphabet.classes, [Vec::from_iter(b'a'..=b'z'), Vec::from_iter(b'0'..=b'9')]);

        let folding = alphabet.draw_folding(&mut StdRand::with_seed(1));
        let folded = folding.fold(b"quick+1984");
        assert!(
            folded[..5].iter().all(|it| folding.names.contains(it)) && folding.names.len() <= 3
        );
        assert!(folded[5] == b'+' && folded[6..].iter().all(u8::is_ascii_digit));
    }
}
