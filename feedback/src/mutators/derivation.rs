//! Makes and mutates the derivations of a grammar. A *derivation* is a sentence, with the rule that gave each part.

mod parse;

use std::ops::Range;

use libafl_bolts::rands::Rand;
use oraclefuzz_trace::grammar::{Grammar, Symbol};

/// One step of a derivation. The steps between an `Open` and its `Close` derive that rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Open(u32),
    Close,
    Byte(u8),
}

/// A derivation as a flat list, in which one rule's part can be replaced by any other derivation of that rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derivation(Vec<Step>);

/// Draws a number of a range. Its first two and its last are likely, so that names collide and limits are met.
fn draw_in(first: u32, last: u32, rand: &mut impl Rand) -> u32 {
    match rand.below_or_zero(8) {
        0..4 => last.min(first + rand.below_or_zero(2) as u32),
        4 => last,
        _ => rand.between(first as usize, last as usize) as u32,
    }
}

impl Derivation {
    /// Derives a random sentence of `rule`.
    pub fn generate(grammar: &Grammar, rule: usize, rand: &mut impl Rand) -> Self {
        // The derivation may be this much larger than the smallest. Once that is spent, only the smallest alternatives fit.
        let mut spare = 8 << rand.below_or_zero(6);
        let (mut steps, mut waiting) = (Vec::new(), vec![Some(Symbol::Rule(rule))]);
        while let Some(symbol) = waiting.pop() {
            match symbol {
                Some(Symbol::Rule(rule)) => {
                    let extra =
                        |alternative: &[Symbol]| grammar.size_of(alternative) - grammar.size(rule);
                    // A rule's own choice is free, or a large alternative would never be taken.
                    let limit = if steps.len() < 8 { spare.max(4096) } else { spare };
                    // A few draws spare a rule with thousands of alternatives the search through all.
                    let (all, fits) =
                        (&grammar.rules()[rule], |it: &&Vec<Symbol>| extra(it) <= limit);
                    let drawn = (0..4).filter_map(|_| rand.choose(all)).find(fits);
                    let chosen = drawn
                        .or_else(|| rand.choose(all.iter().filter(fits)))
                        .map_or(&[][..], Vec::as_slice);
                    spare = spare.saturating_sub(extra(chosen));
                    steps.push(Step::Open(rule as u32));
                    waiting.push(None);
                    waiting.extend(chosen.iter().rev().copied().map(Some));
                }
                Some(Symbol::Byte(first, last)) => {
                    steps.push(Step::Byte(draw_in(first.into(), last.into(), rand) as u8))
                }
                Some(Symbol::Character(first, last)) => {
                    let character =
                        char::from_u32(draw_in(first.into(), last.into(), rand)).unwrap_or(first);
                    steps.extend(character.encode_utf8(&mut [0; 4]).bytes().map(Step::Byte));
                }
                Some(Symbol::Letter(letter)) => steps.push(Step::Byte(letter)),
                _ => steps.push(Step::Close),
            }
        }
        Self(steps)
    }

    /// Finds a derivation of `input`. Returns `None` if it is no sentence, or would take too long to parse.
    pub fn parse(grammar: &Grammar, input: &[u8]) -> Option<Self> {
        parse::steps(grammar, input).map(Self)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Byte(byte) = step { Some(*byte) } else { None })
            .collect()
    }

    /// Returns the number of steps.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Draws the part of one rule whose `Open` lies in `within` and passes `is_wanted`.
    fn draw_part(
        &self,
        within: Range<usize>,
        is_wanted: impl Fn(u32) -> bool,
        rand: &mut impl Rand,
    ) -> Option<(u32, Range<usize>)> {
        let opens = within.filter_map(|at| {
            if let Step::Open(rule) = self.0[at] { Some((at, rule)) } else { None }
        });
        let (start, rule) = rand.choose(opens.filter(|(_, rule)| is_wanted(*rule)))?;
        let mut depth = 0;
        let len = self.0[start..].iter().position(|step| {
            depth += i32::from(matches!(step, Step::Open(_))) - i32::from(*step == Step::Close);
            depth == 0
        });
        Some((rule, start..start + len? + 1))
    }

    /// Replaces the part of one rule: by a new one, by another part of this derivation or of `donor`, or by itself with
    /// its recursion repeated.
    pub fn mutate(&mut self, grammar: &Grammar, donor: &Self, rand: &mut impl Rand) {
        let Some((rule, part)) = self.draw_part(0..self.size(), |_| true, rand) else { return };
        let like = |from: &Self, within, rand: &mut _| {
            Some(from.draw_part(within, |it| it == rule, rand)?.1)
        };
        let new = match rand.below_or_zero(8) {
            0 | 1 => like(self, 0..self.size(), rand)
                .filter(|it| *it != part)
                .map(|it| self.0[it].to_vec()),
            2 | 3 => like(donor, 0..donor.size(), rand).map(|it| donor.0[it].to_vec()),
            4 => like(self, part.start + 1..part.end, rand).map(|inner| {
                let times = 1 + (1 << rand.next().trailing_zeros().min(5));
                let [before, after] = [part.start..inner.start, inner.end..part.end]
                    .map(|it| self.0[it].repeat(times));
                [&before, &self.0[inner], &after].concat()
            }),
            _ => None,
        };
        self.0.splice(part, new.unwrap_or_else(|| Self::generate(grammar, rule as usize, rand).0));
    }
}

#[cfg(test)]
mod tests {
    use libafl_bolts::rands::StdRand;

    use super::Symbol::{Byte, Character, Letter, Rule};
    use super::*;

    /// Returns the grammar of lists such as `[x[é]]`. Its list of items is left-recursive, and may be empty.
    fn lists() -> Grammar {
        let list = vec![vec![Byte(b'[', b'['), Rule(1), Byte(b']', b']')]];
        let items = vec![vec![], vec![Rule(1), Rule(2)]];
        Grammar::new(vec![
            list,
            items,
            vec![vec![Rule(0)], vec![Letter(b'x')], vec![Character('à', 'ÿ')]],
        ])
        .unwrap()
    }

    #[test]
    fn only_sentences_are_parsed() {
        for (text, is_sentence) in [
            ("[]", true),
            ("[X[é[]]x]", true),
            ("[", false),
            ("[]]", false),
            ("[y]", false),
            ("", false),
        ] {
            let parsed = Derivation::parse(&lists(), text.as_bytes()).map(|it| it.to_bytes());
            assert_eq!(parsed, is_sentence.then(|| text.into()), "{text}");
        }
    }

    #[test]
    fn mutations_of_parsed_and_generated_sentences_are_sentences() {
        let (grammar, rand, mut longest) = (lists(), &mut StdRand::with_seed(1), 0);
        for _ in 0..2000 {
            let mut derivation = Derivation::parse(&grammar, b"[x[x]]").unwrap();
            derivation.mutate(&grammar, &Derivation::generate(&grammar, 0, rand), rand);
            let bytes = derivation.to_bytes();
            assert!(Derivation::parse(&grammar, &bytes).is_some(), "{}", bytes.escape_ascii());
            longest = bytes.len().max(longest);
        }
        assert!(longest > 40, "{longest}");
    }
}
