//! Runs the phases that edit an input as text.

use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::alphabet::{Alphabet, Folding};
use super::openings::{LONGEST_DOUBLED, Opening};
use super::parts::Parts;
use super::starts::Starts;
use super::trials::Trials;
use super::walk::Walk;
use crate::mutators::terms::{Part, TermEditor, term};
use crate::technique::{Technique, Techniques};

/// The price of a mark that leaves the cost of a run as it is. A mark that doubles the cost is seldom used.
const FAIR_PRICE: u64 = 16;

/// What the phases have learned about the subject's text.
#[derive(Debug)]
pub struct TextSearch {
    max_len: usize,
    techniques: Techniques,
    phases: usize,
    alphabet: Alphabet,
    parts: Parts,
    /// For each mark, a moving average of the factor by which it raises the cost of a run.
    prices: [u64; 256],
    /// A running median of the costs of very short inputs.
    usual_cost: u64,
}

impl TextSearch {
    pub fn new(max_len: usize, techniques: Techniques) -> Self {
        let (phases, alphabet, parts, usual_cost) = Default::default();
        Self { max_len, techniques, phases, alphabet, parts, prices: [0; 256], usual_cost }
    }

    /// Runs one phase. `donors` are some judged entries.
    pub fn run_phase(
        &mut self,
        starts: &mut Starts,
        donors: &[Vec<u8>],
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        let shortest = |among| donors.iter().take(among).min_by_key(|it| it.len());
        if let Some(donor) = shortest(3) {
            self.study(donor, trials, rand)?;
        }
        // Rare edges lead to a format's exotic corners. Its common features meet in very short inputs instead.
        let opens = self.techniques.has(Technique::Openings);
        let small = shortest(rand.between(2, 12)).filter(|_| opens && rand.below_or_zero(8) < 3);
        let mut walk = match small {
            Some(input) => Walk::new(input.clone(), Vec::new(), trials)?,
            None => starts.begin(rand.below_or_zero(8) != 0, trials, rand)?,
        };
        if small.is_some() && self.is_unusually_slow(walk.cost) {
            return Ok(());
        }
        let folding = if rand.below_or_zero(8) == 0 {
            Folding::default()
        } else {
            self.alphabet.draw_folding(rand)
        };
        folding.apply_to(&mut walk, trials)?;
        let names = folding.names(&walk.input);
        let marks = self.marks(donors, &walk, trials, rand)?;
        if opens && walk.is_judged {
            let mut distinct = marks.clone();
            distinct.sort_unstable();
            distinct.dedup();
            for opening in draw_openings(small.is_some(), walk.input.len(), rand) {
                opening.play(&mut walk, &distinct, &names, self.max_len, trials, rand)?;
            }
        }

        let tokens = draw_tokens(&walk.input, &marks, trials, rand);
        let parts = self.draw_parts(starts, &folding, trials, rand);
        let editor = TermEditor::new(tokens, names, parts, rand);
        let edit = &mut |text: &mut Vec<u8>, rand: &mut StdRand| editor.edit(text, rand);
        let (steps, growth) = match small {
            Some(_) => (walk.steps() / 2, 6),
            None => (walk.steps(), [4, 8, 16, 32][rand.below_or_zero(4)]),
        };
        let longest = self.max_len.min(walk.input.len() + growth);
        if rand.next() & 1 == 0 {
            walk.condense(steps, longest, edit, trials, rand)
        } else {
            walk.wander(steps, longest, edit, trials, rand)
        }
    }

    /// Learns from the judged `donor`. The alphabet is studied ever more rarely, since it soon stops changing.
    fn study(
        &mut self,
        donor: &[u8],
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        self.phases += 1;
        if self.techniques.has(Technique::Folding)
            && self.alphabet.places() < 8 + 4 * self.phases.isqrt()
        {
            self.alphabet.study(donor, rand.below_or_zero(donor.len()), trials)?;
        }
        if self.techniques.has(Technique::Parts) {
            self.parts.study(donor, trials, rand)?;
        }
        Ok(())
    }

    /// Takes note of the `cost` of a very short input, and returns whether that is over three times the usual.
    fn is_unusually_slow(&mut self, cost: u64) -> bool {
        let usual = if self.usual_cost == 0 { cost } else { self.usual_cost };
        self.usual_cost = if cost > usual { usual + usual / 16 } else { usual - usual / 16 };
        cost > 3 * usual
    }

    /// Returns the marks of each donor, so that a common mark is listed often. Also updates the price of one mark.
    fn marks(
        &mut self,
        donors: &[Vec<u8>],
        walk: &Walk,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<Vec<u8>, Error> {
        let is_first = |donor: &[u8], at: usize| !donor[..at].contains(&donor[at]);
        let bytes = donors
            .iter()
            .flat_map(|it| (0..it.len()).filter(|&at| is_first(it, at)).map(|at| it[at]));
        let mut marks = Vec::from_iter(bytes.filter(|&byte| self.alphabet.is_mark(byte)));
        if let Some(&mark) = rand.choose(&marks).filter(|_| walk.input.len() < self.max_len) {
            let cost = trials.cost(&[&walk.input[..], &[mark]].concat())?;
            let price = &mut self.prices[usize::from(mark)];
            *price = (3 * *price + (FAIR_PRICE * cost / walk.cost).min(25 * FAIR_PRICE)) / 4;
        }
        if rand.below_or_zero(8) != 0 {
            marks.retain(|&mark| self.prices[usize::from(mark)] < 2 * FAIR_PRICE);
        }
        Ok(marks)
    }

    /// Draws some learned parts, and two terms of another rare entry. That entry may be a rejected one, whose rare
    /// feature has not been seen in a valid input yet.
    fn draw_parts(
        &self,
        starts: &Starts,
        folding: &Folding,
        trials: &dyn Trials,
        rand: &mut StdRand,
    ) -> Vec<Part> {
        if !self.techniques.has(Technique::Parts) {
            return Vec::new();
        }
        let mut parts = Vec::new();
        for _ in 0..rand.between(1, 6) {
            let is_folded = rand.next() & 3 != 0;
            parts.extend(
                self.parts
                    .draw(rand)
                    .map(|part| if is_folded { folding.fold_part(part) } else { part.clone() }),
            );
        }
        let (other, _) = starts.rare_entry(rand.next() & 1 == 0, trials, rand);
        parts.extend((0..2).map(|_| Part::of(&other, term(&other, 24, rand), 0..0)));
        parts
    }
}

/// Draws the openings of a walk whose input has `len` bytes. A very short start always gets some.
fn draw_openings(is_small: bool, len: usize, rand: &mut StdRand) -> Vec<Opening> {
    match rand.below_or_zero(8) {
        0 if !is_small => vec![Opening::Stretch],
        4.. if !is_small => Vec::new(),
        _ => {
            let doubles =
                len <= LONGEST_DOUBLED && rand.below_or_zero(4) < if is_small { 3 } else { 1 };
            let extensions = std::iter::repeat_n(Opening::Extend, rand.between(1, 2));
            doubles.then_some(Opening::Double).into_iter().chain(extensions).collect()
        }
    }
}

/// Draws a few of the input's own bytes, a few of `marks`, and sometimes a word of the dictionary.
fn draw_tokens(
    input: &[u8],
    marks: &[u8],
    trials: &dyn Trials,
    rand: &mut StdRand,
) -> Vec<Vec<u8>> {
    let mut tokens = Vec::new();
    for (from, count) in [(input, rand.between(1, 4)), (marks, rand.between(2, 7))] {
        tokens.extend((0..count).filter_map(|_| Some(vec![*rand.choose(from)?])));
    }
    tokens.extend(trials.draw_token(rand).filter(|word| word.is_ascii() && rand.next() & 1 == 0));
    tokens
}
