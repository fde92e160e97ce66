//! Parses an input by Earley's method, which takes any context-free grammar.

use ahash::AHashSet;
use oraclefuzz_trace::grammar::{Grammar, Symbol};

use super::Step;

/// A parse is given up after this many items have been made or looked at.
const MOST_WORK: usize = 400_000;

/// An alternative that has been read from the offset `origin` up to the symbol at `dot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Position {
    rule: usize,
    alternative: usize,
    dot: usize,
    origin: usize,
}

/// A position that was reached at the offset `end`, and the first way in which it was.
#[derive(Clone, Copy, Debug)]
struct Item {
    position: Position,
    end: usize,
    /// The item that stood before the last symbol that was read.
    before: Option<usize>,
    /// The finished item of that symbol, if the symbol is a rule.
    child: Option<usize>,
}

struct Chart<'a> {
    grammar: &'a Grammar,
    items: Vec<Item>,
    /// The items that end at each offset.
    columns: Vec<Vec<usize>>,
    seen: AHashSet<(Position, usize)>,
    work: usize,
}

/// Returns the length of the start of `rest` that the terminal `symbol` matches.
fn matched(symbol: Symbol, rest: &[u8]) -> Option<usize> {
    match symbol {
        Symbol::Byte(first, last) => (first..=last).contains(rest.first()?).then_some(1),
        Symbol::Letter(letter) => letter.eq_ignore_ascii_case(rest.first()?).then_some(1),
        Symbol::Character(first, last) => {
            let character =
                rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next()?;
            (first..=last).contains(&character).then_some(character.len_utf8())
        }
        _ => None,
    }
}

impl Chart<'_> {
    fn add(&mut self, item: Item) {
        self.work += 1;
        if self.seen.insert((item.position, item.end)) {
            self.columns[item.end].push(self.items.len());
            self.items.push(item);
        }
    }

    fn predict(&mut self, rule: usize, at: usize) {
        for alternative in 0..self.grammar.rules()[rule].len() {
            let position = Position { rule, alternative, dot: 0, origin: at };
            self.add(Item { position, end: at, before: None, child: None });
        }
    }

    /// Moves the item `before` past its next symbol, which ends at `end`.
    fn advance(&mut self, before: usize, child: Option<usize>, end: usize) {
        let mut position = self.items[before].position;
        position.dot += 1;
        self.add(Item { position, end, before: Some(before), child });
    }

    fn next_symbol(&self, item: usize) -> Option<Symbol> {
        let Position { rule, alternative, dot, .. } = self.items[item].position;
        self.grammar.rules()[rule][alternative].get(dot).copied()
    }

    /// Returns an item that has read all of `rule`, from `origin` to `end`.
    fn finished(&mut self, rule: usize, origin: usize, end: usize) -> Option<usize> {
        self.work += self.columns[end].len() / 8;
        self.columns[end].iter().copied().find(|&item| {
            let position = self.items[item].position;
            (position.rule, position.origin) == (rule, origin) && self.next_symbol(item).is_none()
        })
    }

    fn process(&mut self, item: usize, input: &[u8]) {
        let Item { position: Position { rule, origin, .. }, end, .. } = self.items[item];
        match self.next_symbol(item) {
            Some(Symbol::Rule(wanted)) => {
                self.predict(wanted, end);
                // A rule that matches nothing may have been finished before this item came.
                if let Some(empty) = self.finished(wanted, end, end) {
                    self.advance(item, Some(empty), end);
                }
            }
            Some(terminal) => matched(terminal, &input[end..])
                .into_iter()
                .for_each(|len| self.advance(item, None, end + len)),
            None => {
                self.work += self.columns[origin].len() / 8;
                for nth in 0..self.columns[origin].len() {
                    let waiting = self.columns[origin][nth];
                    if self.next_symbol(waiting) == Some(Symbol::Rule(rule)) {
                        self.advance(waiting, Some(item), end);
                    }
                }
            }
        }
    }

    /// Returns the steps of the finished item `root`. They are gathered from the last to the first.
    fn steps(&self, root: usize, input: &[u8]) -> Option<Vec<Step>> {
        let (mut steps, mut waiting) = (vec![Step::Close], vec![root]);
        while let Some(Item { position, end, before, child }) =
            waiting.pop().map(|it| self.items[it])
        {
            waiting.extend(before.into_iter().chain(child));
            match (before, child) {
                (None, _) => steps.push(Step::Open(position.rule as u32)),
                (Some(before), None) => steps.extend(
                    input[self.items[before].end..end].iter().rev().copied().map(Step::Byte),
                ),
                (Some(_), Some(_)) => steps.push(Step::Close),
            }
            if steps.len() > MOST_WORK {
                return None;
            }
        }
        steps.reverse();
        Some(steps)
    }
}

/// Returns the steps of one derivation of `input`.
pub(super) fn steps(grammar: &Grammar, input: &[u8]) -> Option<Vec<Step>> {
    let columns = vec![Vec::new(); Some(input.len() + 1).filter(|&it| it < MOST_WORK)?];
    let mut chart = Chart { grammar, items: Vec::new(), columns, seen: AHashSet::new(), work: 0 };
    chart.predict(0, 0);
    for at in 0..=input.len() {
        let mut nth = 0;
        while let Some(&item) = chart.columns[at].get(nth).filter(|_| chart.work < MOST_WORK) {
            chart.process(item, input);
            nth += 1;
        }
    }
    let root = chart.finished(0, 0, input.len())?;
    chart.steps(root, input)
}
