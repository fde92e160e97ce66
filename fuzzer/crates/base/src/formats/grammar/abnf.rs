//! Reads ABNF, the notation of RFC 5234 and RFC 7405.

use ::abnf::types::{Kind, Node, Rule, TerminalValues};
use ahash::AHashMap;
use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_trace::grammar::{Grammar, Symbol};

use super::rules::Rules;

/// The most copies that a repetition may ask for. It may allow any number.
const MOST_COPIES: usize = 65_536;
/// At most this many optional copies are made of a repetition with an upper bound.
const MOST_OPTIONAL_COPIES: usize = 256;
/// A fault is looked for in this many first lines of its rule.
const LONGEST_SEARCH: usize = 100;
/// The deepest nesting of brackets in one rule.
const DEEPEST: usize = 32;

/// The rules that every grammar may use without defining them. Each comes before those that it uses.
const CORE_RULES: &str = "
LWSP = *(WSP / CRLF WSP)
WSP = SP / HTAB
CRLF = CR LF
HEXDIG = DIGIT / %x41-46 / %x61-66
ALPHA = %x61-7A / %x41-5A
BIT = %x30-31
CHAR = %x01-7F
CR = %x0D
CTL = %x00-1F / %x7F
DIGIT = %x30-39
DQUOTE = %x22
HTAB = %x09
LF = %x0A
OCTET = %x00-FF
SP = %x20
VCHAR = %x21-7E";

/// The lines of one rule, each with its number and without its comment.
type Lines<'a> = Vec<(usize, &'a str)>;

/// Returns `line` up to its comment, and changes `depth` by its brackets. Fails if they are nested too deeply.
fn code_of<'a>(number: usize, line: &'a str, depth: &mut usize) -> Result<&'a str> {
    let mut closing = None;
    for (at, character) in line.char_indices() {
        match (closing, character) {
            (Some(end), _) => closing = Some(end).filter(|&end| end != character),
            (None, ';') => return Ok(line[..at].trim()),
            (None, '"') => closing = Some('"'),
            (None, '<') => closing = Some('>'),
            (None, '(' | '[') => *depth += 1,
            (None, ')' | ']') => *depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(*depth <= DEEPEST, "line {number}: brackets are nested more than {DEEPEST} deep");
    }
    Ok(line.trim())
}

/// Parses each rule apart, so that a fault has a line. A rule starts at a line that begins with a name and `=`, however
/// that is indented, as rules that are copied from an RFC are.
fn split(text: &str) -> Result<Vec<(Lines<'_>, Rule)>> {
    let (mut rules, mut depth) = (Vec::<Lines<'_>>::new(), 0);
    for (number, line) in (1..).zip(text.lines()) {
        let code = code_of(number, line, &mut depth)?;
        let is_start = code.split_once('=').is_some_and(|(name, _)| !name.contains(['"', '<']));
        match rules.last_mut() {
            _ if code.is_empty() => {}
            Some(lines) if !is_start => lines.push((number, code)),
            _ => rules.push(vec![(number, code)]),
        }
    }
    let parse = |lines: &Lines<'_>| {
        let code = Vec::from_iter(lines.iter().map(|(_, code)| *code)).join(" ");
        ::abnf::rule(&code).ok().with_context(|| {
            let (first, last) = (lines[0].0, lines[lines.len() - 1].0);
            let extent = if last > first { format!(", up to line {last},") } else { String::new() };
            format!("line {first}: this{extent} is not a rule of ABNF, such as: list = \"[\" *(item / %x30-39) \"]\". \
                 Look for an open bracket or quote, `|` in place of `/`, single quotes, `_` in a name, `%X`, or quoted text that is not ASCII")
        })
    };
    rules.into_iter().map(|lines| parse(&lines).map(|rule| (lines, rule))).collect()
}

/// Returns whether `node` has a value that is too large for a byte.
fn has_wide_value(node: &Node) -> bool {
    match node {
        Node::Alternatives(nodes) | Node::Concatenation(nodes) => nodes.iter().any(has_wide_value),
        Node::Repetition { node, .. } | Node::Group(node) | Node::Optional(node) => {
            has_wide_value(node)
        }
        Node::TerminalValues(TerminalValues::Range(_, last)) => *last > 0xff,
        Node::TerminalValues(TerminalValues::Concatenation(values)) => {
            values.iter().any(|&it| it > 0xff)
        }
        Node::Rulename(_) | Node::String(_) | Node::Prose(_) => false,
    }
}

pub fn parse(text: &str) -> Result<Grammar> {
    let (own, mut rules) = (split(text)?, Rules::default());
    let is_unicode = own.iter().any(|(_, rule)| has_wide_value(rule.node()));
    let add = |rules: &mut Rules, (lines, rule): &(Lines<'_>, Rule)| {
        let (name, line) = (rule.name(), lines[0].0);
        let owner = rules.named(&name.to_lowercase(), name, line);
        let alternatives =
            Lowering { rules, owner, lines, is_unicode }.alternatives(rule.node())?;
        rules.extend(owner, line, alternatives)
    };
    let mut defined = AHashMap::new();
    for parsed @ (lines, rule) in &own {
        let (name, line) = (rule.name(), lines[0].0);
        if rule.kind() == Kind::Basic
            && let Some(earlier) = defined.insert(name.to_lowercase(), line)
        {
            bail!(
                "line {line}: `{name}` is already defined at line {earlier}; add alternatives with `=/`"
            );
        }
        add(&mut rules, parsed)?;
    }
    for core in split(CORE_RULES)? {
        let key = core.1.name().to_lowercase();
        if rules.is_named(&key) && !defined.contains_key(&key) {
            add(&mut rules, &core)?;
        }
    }
    rules.finish()
}

/// Turns one rule into plain alternatives, with a further rule for each of its groups and repetitions.
struct Lowering<'a> {
    rules: &'a mut Rules,
    owner: usize,
    lines: &'a Lines<'a>,
    /// Whether values are characters, and not bytes.
    is_unicode: bool,
}

impl Lowering<'_> {
    /// Returns the number of the first of the rule's lines that holds all of `words`, or else of its first line.
    fn line(&self, words: &str) -> usize {
        let is_gap = |it: char| !it.is_ascii_alphanumeric() && it != '-';
        let has = |code: &str, word: &str| {
            code.split(is_gap).any(|it| {
                it.trim_start_matches(|it: char| it.is_ascii_digit()).eq_ignore_ascii_case(word)
            })
        };
        let lines = self.lines.iter().take(LONGEST_SEARCH);
        let mut holding = lines.filter(|(_, code)| words.split(is_gap).all(|word| has(code, word)));
        holding.next().unwrap_or(&self.lines[0]).0
    }

    fn alternatives(&mut self, node: &Node) -> Result<Vec<Vec<Symbol>>> {
        let nodes =
            if let Node::Alternatives(nodes) = node { nodes } else { std::slice::from_ref(node) };
        nodes.iter().map(|node| self.sequence(node)).collect()
    }

    /// Makes a rule of the alternatives that `make` returns. `make` is given the new rule, for recursion.
    fn part(&mut self, make: impl FnOnce(Symbol) -> Vec<Vec<Symbol>>) -> Result<Symbol> {
        let rule = self.rules.part_of(self.owner);
        self.rules.extend(rule, self.lines[0].0, make(Symbol::Rule(rule)))?;
        Ok(Symbol::Rule(rule))
    }

    fn sequence(&mut self, node: &Node) -> Result<Vec<Symbol>> {
        Ok(match node {
            Node::Concatenation(nodes) => {
                nodes.iter().map(|it| self.sequence(it)).collect::<Result<Vec<_>>>()?.concat()
            }
            Node::Group(node) => self.sequence(node)?,
            Node::Alternatives(_) => {
                let alternatives = self.alternatives(node)?;
                vec![self.part(|_| alternatives)?]
            }
            Node::Optional(node) => vec![self.repetition(node, 0, Some(1))?],
            Node::Repetition { repeat, node } => {
                vec![self.repetition(node, repeat.min().unwrap_or(0), repeat.max())?]
            }
            Node::Rulename(name) => {
                vec![Symbol::Rule(self.rules.named(&name.to_lowercase(), name, self.line(name)))]
            }
            Node::String(text) => {
                let is_letter = |byte: u8| byte.is_ascii_alphabetic() && !text.is_case_sensitive();
                text.value()
                    .bytes()
                    .map(|it| if is_letter(it) { Symbol::Letter(it) } else { Symbol::Byte(it, it) })
                    .collect()
            }
            Node::TerminalValues(TerminalValues::Range(first, last)) => {
                vec![self.range(*first, *last)?]
            }
            Node::TerminalValues(TerminalValues::Concatenation(values)) => {
                values.iter().map(|&it| self.range(it, it)).collect::<Result<_>>()?
            }
            Node::Prose(prose) => bail!(
                "line {}: <{prose}> is prose, from which no input can be made; write it as rules",
                self.line(prose)
            ),
        })
    }

    fn repetition(&mut self, node: &Node, least: usize, most: Option<usize>) -> Result<Symbol> {
        let line = self.lines[0].0;
        ensure!(most.is_none_or(|most| least <= most), "line {line}: a repetition runs backwards");
        ensure!(
            least <= MOST_COPIES,
            "line {line}: a repetition asks for more than {MOST_COPIES} copies"
        );
        // RFCs write the empty text as no copies of something, which may be prose.
        let alternatives =
            if most == Some(0) { vec![Vec::new()] } else { self.alternatives(node)? };
        let one = self.part(|_| alternatives)?;
        let rest = match most {
            None => Some(self.part(|itself| vec![Vec::new(), vec![itself, one]])?),
            Some(most) => {
                (0..MOST_OPTIONAL_COPIES.min(most - least)).try_fold(None, |rest, _| {
                    self.part(|_| vec![Vec::new(), [one].into_iter().chain(rest).collect()])
                        .map(Some)
                })?
            }
        };
        let usual = Vec::from_iter(std::iter::repeat_n(one, least).chain(rest));
        // Each optional copy halves the chance of the next, so a far upper bound gets an alternative of its own.
        let far = most.filter(|most| (least.saturating_add(5)..=MOST_COPIES).contains(most));
        self.part(|_| match far {
            Some(most) => [vec![usual; 3], vec![vec![one; most]]].concat(),
            None => vec![usual],
        })
    }

    fn range(&self, first: u32, last: u32) -> Result<Symbol> {
        let line = self.lines[0].0;
        ensure!(first <= last, "line {line}: a range runs backwards");
        if !self.is_unicode || last < 0x80 {
            return Ok(Symbol::Byte(first as u8, last as u8));
        }
        let character = |value| {
            char::from_u32(value)
                .with_context(|| format!("line {line}: %x{value:X} is no character of Unicode"))
        };
        Ok(Symbol::Character(character(first)?, character(last)?))
    }
}
