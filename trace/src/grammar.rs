//! A context-free grammar of a harness's inputs.

use serde::{Deserialize, Serialize};

/// The most rules and bytes in the smallest derivation of a rule that a grammar may use.
const LARGEST: u32 = 1 << 20;

/// One element of a rule's alternative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Symbol {
    /// Any sentence of the rule with this index.
    Rule(usize),
    /// One byte from the first to the second, inclusive.
    Byte(u8, u8),
    /// One character from the first to the second, inclusive, in UTF-8.
    Character(char, char),
    /// This ASCII letter. It is written as it is, and read in either case.
    Letter(u8),
}

/// Says which rule of a grammar cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GrammarError {
    /// The rule does not exist, or it names a rule that does not, or it has a range that runs backwards.
    #[error("rule {0} is missing, or has an unknown rule or an empty range")]
    Malformed(usize),
    /// Every derivation of the rule is endless, or has over a million rules and bytes.
    #[error("rule {0} never ends, or only after a million steps")]
    Endless(usize),
}

/// A list of rules, each of which is a list of alternatives. The inputs are the sentences of the first rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grammar {
    rules: Vec<Vec<Vec<Symbol>>>,
    /// For each rule, the number of rules and terminals in its smallest derivation.
    sizes: Vec<u32>,
}

impl Grammar {
    /// Checks `rules`. If several are endless, the error names one that is endless by its own recursion, if any is.
    pub fn new(rules: Vec<Vec<Vec<Symbol>>>) -> Result<Self, GrammarError> {
        let is_sound = |symbol: &Symbol| match *symbol {
            Symbol::Rule(rule) => rule < rules.len(),
            Symbol::Byte(first, last) => first <= last,
            Symbol::Character(first, last) => first <= last,
            Symbol::Letter(letter) => letter.is_ascii_alphabetic(),
        };
        let unsound = rules.iter().position(|rule| !rule.iter().flatten().all(is_sound));
        if let Some(rule) = unsound.or(rules.is_empty().then_some(0)) {
            return Err(GrammarError::Malformed(rule));
        }
        let mut grammar = Self { sizes: Vec::new(), rules };
        grammar.sizes = grammar.least_sizes(1);
        let Some(mut endless) = grammar.sizes.iter().position(|&size| size == LARGEST) else {
            return Ok(grammar);
        };
        // Following endless rules for long enough leads into the cycle that makes them so.
        for _ in 0..grammar.rules.len().min(1000) {
            let named = grammar.rules[endless]
                .iter()
                .flatten()
                .filter_map(|it| if let Symbol::Rule(rule) = it { Some(*rule) } else { None });
            endless =
                named.into_iter().find(|&rule| grammar.sizes[rule] == LARGEST).unwrap_or(endless);
        }
        Err(GrammarError::Endless(endless))
    }

    /// Returns the least size of each rule's derivations, where a terminal counts 1 and a rule counts `of_rule`.
    fn least_sizes(&self, of_rule: u32) -> Vec<u32> {
        let mut sizes = vec![LARGEST; self.rules.len()];
        let mut users = vec![Vec::new(); self.rules.len()];
        for (user, rule) in self.rules.iter().enumerate() {
            for symbol in rule.iter().flatten() {
                if let Symbol::Rule(used) = *symbol
                    && users[used].last() != Some(&user)
                {
                    users[used].push(user);
                }
            }
        }
        let mut waiting = std::collections::BTreeSet::from_iter(0..self.rules.len());
        while let Some(rule) = waiting.pop_last() {
            let least =
                self.rules[rule].iter().map(|it| sum(it, &sizes, of_rule)).min().unwrap_or(LARGEST);
            if least < sizes[rule] {
                sizes[rule] = least;
                waiting.extend(&users[rule]);
            }
        }
        sizes
    }

    /// Returns the number of bytes or characters in the shortest sentence.
    pub fn shortest_sentence(&self) -> usize {
        self.least_sizes(0)[0] as usize
    }

    /// Returns the alternatives of each rule.
    pub fn rules(&self) -> &[Vec<Vec<Symbol>>] {
        &self.rules
    }

    /// Returns the number of rules and terminals in the smallest derivation of `rule`.
    pub fn size(&self, rule: usize) -> u32 {
        self.sizes[rule]
    }

    /// Returns what [`size`](Self::size) would be for a rule that had only this `alternative`.
    pub fn size_of(&self, alternative: &[Symbol]) -> u32 {
        sum(alternative, &self.sizes, 1)
    }
}

/// Adds the size of each symbol of `alternative` to `start`. `sizes` are those of the rules.
fn sum(alternative: &[Symbol], sizes: &[u32], start: u32) -> u32 {
    let size = |symbol: &Symbol| if let Symbol::Rule(rule) = symbol { sizes[*rule] } else { 1 };
    alternative.iter().map(size).fold(start, |sum, size| (sum + size).min(LARGEST))
}
