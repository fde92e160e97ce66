//! Collects the rules of a grammar by name, and words the faults that any format of grammar can have.

use ahash::AHashMap;
use anyhow::{Result, anyhow, bail, ensure};
use oraclefuzz_trace::grammar::{Grammar, GrammarError, Symbol};

/// The most rules and symbols of a grammar, once its repetitions are written out.
const MOST_SYMBOLS: usize = 1 << 20;

#[derive(Debug)]
struct Rule {
    /// The name as it was first written. A group or a repetition has the name of the rule that it stands in.
    name: String,
    /// The line that defines the rule, or that first names it if none does.
    line: usize,
    /// This is `None` for a rule that has only been named.
    alternatives: Option<Vec<Vec<Symbol>>>,
}

#[derive(Debug, Default)]
pub struct Rules {
    rules: Vec<Rule>,
    indexes: AHashMap<String, usize>,
    symbols: usize,
}

impl Rules {
    /// Returns the index of the rule `name`, which `line` mentions. Names with equal `key`s are the same.
    pub fn named(&mut self, key: &str, name: &str, line: usize) -> usize {
        *self.indexes.entry(key.to_owned()).or_insert_with(|| {
            self.rules.push(Rule { name: name.to_owned(), line, alternatives: None });
            self.rules.len() - 1
        })
    }

    /// Returns the index of a new rule without a name, which is a part of the rule `owner`.
    pub fn part_of(&mut self, owner: usize) -> usize {
        let Rule { name, line, .. } = &self.rules[owner];
        self.rules.push(Rule { name: name.clone(), line: *line, alternatives: None });
        self.rules.len() - 1
    }

    pub fn is_named(&self, key: &str) -> bool {
        self.indexes.contains_key(key)
    }

    /// Adds `alternatives`, which stand at `line`, to those of `rule`.
    pub fn extend(
        &mut self,
        rule: usize,
        line: usize,
        alternatives: Vec<Vec<Symbol>>,
    ) -> Result<()> {
        self.symbols += 1 + alternatives.iter().map(Vec::len).sum::<usize>();
        ensure!(
            self.symbols <= MOST_SYMBOLS,
            "line {line}: the grammar has over a million symbols"
        );
        let rule = &mut self.rules[rule];
        if rule.alternatives.is_none() {
            rule.line = line;
        }
        rule.alternatives.get_or_insert_default().extend(alternatives);
        Ok(())
    }

    pub fn finish(self) -> Result<Grammar> {
        ensure!(!self.rules.is_empty(), "line 1: there is no rule");
        if let Some(Rule { name, line, .. }) =
            self.rules.iter().find(|it| it.alternatives.is_none())
        {
            let defined = self
                .rules
                .iter()
                .filter(|it| it.alternatives.is_some() && it.name.len().max(name.len()) < 100);
            let nearest = defined
                .map(|it| &it.name)
                .find(|it| it.len() > 3 && strsim::levenshtein(it, name) <= 2);
            let advice = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
            bail!("line {line}: there is no rule `{name}`{advice}");
        }
        let alternatives = self.rules.iter().map(|it| it.alternatives.clone().unwrap_or_default());
        Grammar::new(alternatives.collect()).map_err(|error| match error {
            GrammarError::Endless(rule) => {
                let Rule { name, line, .. } = &self.rules[rule];
                anyhow!("line {line}: every sentence of `{name}` is endless, or has over a million parts; give it a shorter alternative")
            }
            other => other.into(),
        })
    }
}
