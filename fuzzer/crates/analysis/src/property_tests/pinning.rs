//! Copies the source of a property test, with its generators *pinned* to one failing case.
//!
//! The copy follows the test itself, so it has the same macro and the same names around it.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use oraclefuzz_project::fuzz_package::tests::Test;
use proc_macro2::{Delimiter, Group, Spacing, TokenStream, TokenTree};

use super::values::{Argument, Values};

/// Replaces some bytes of the source with a text.
type Edit = (Range<usize>, String);

/// The source of a test function.
pub struct Function<'a> {
    text: &'a str,
    /// The function with its attributes.
    whole: Range<usize>,
    name: Range<usize>,
    parameters: Group,
    body: Group,
}

/// The failing case of a test's `nth` property.
pub struct Case<'a> {
    pub test: &'a Test,
    pub nth: usize,
    /// The input, and the value as it is printed.
    pub input: &'a [u8],
    pub decoded: &'a str,
}

impl<'a> Function<'a> {
    /// Finds `test` in `text`, which is its file.
    pub fn find(text: &'a str, test: &Test) -> Option<Self> {
        let name = test.path.rsplit("::").next()?;
        let mut all = lists(text.parse().ok()?).into_iter().flat_map(|tokens| {
            let starts = (1..tokens.len())
                .filter(|&at| is_word(&tokens[at - 1], "fn") && is_word(&tokens[at], name));
            Vec::from_iter(starts.filter_map(|at| {
                Some((tokens[at].span().start().line, Self::at(text, &tokens, at)?))
            }))
        });
        let first = all.next()?;
        Some(all.chain([first]).min_by_key(|(line, _)| line.abs_diff(test.lines[0] as usize))?.1)
    }

    fn at(text: &'a str, tokens: &[TokenTree], name: usize) -> Option<Self> {
        let group =
            |delimiter| tokens[name..].iter().find_map(|it| group_of(it, delimiter)).cloned();
        let (parameters, body) = (group(Delimiter::Parenthesis)?, group(Delimiter::Brace)?);
        let is_before =
            |it: &TokenTree| is_sign(it, ';') || group_of(it, Delimiter::Brace).is_some();
        let mut first = tokens[..name].iter().rposition(is_before).map_or(0, |at| at + 1);
        // An inner attribute, such as proptest's configuration, belongs to the block.
        while is_sign(&tokens[first + 1], '!') {
            first += 3;
        }
        let whole = bytes(&tokens[first..name]).start..body.span().byte_range().end;
        Some(Self { text, whole, name: tokens[name].span().byte_range(), parameters, body })
    }

    /// Returns the whole file with a pinned copy called `name`, and that copy. It has `use` declarations if `imports` is set.
    pub fn with_copy(
        &self,
        name: &str,
        case: &Case<'_>,
        imports: bool,
    ) -> Result<(String, String)> {
        let mut edits = self.pin(case, imports)?;
        edits.push((self.name.clone(), name.to_owned()));
        edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        let mut copy = self.text[..self.whole.end].to_owned();
        edits.into_iter().for_each(|(range, text)| copy.replace_range(range, &text));
        let copy = format!("{}{}", self.indent(), &copy[self.whole.start..]);
        let (before, after) = self.text.split_at(self.whole.end);
        Ok((format!("{before}\n\n{copy}{after}"), copy))
    }

    fn indent(&self) -> &str {
        let line = self.text[..self.whole.start].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start().len()]
    }

    fn pin(&self, case: &Case<'_>, imports: bool) -> Result<Vec<Edit>> {
        let property = case.test.properties.get(case.nth).context("the test has changed")?;
        if property.framework == "arbtest" {
            return self.one_of(case, |tokens| arbtest_calls(tokens, case.input));
        }
        let is_quickcheck = property.framework == "quickcheck";
        let mut values = Values::of(case.test, &property.type_name, case.decoded, is_quickcheck)?;
        values.imports.retain(|_| imports);
        let parameters = parts(&self.parameters);
        let mut edits = match (is_quickcheck, parameters.is_empty()) {
            (true, true) => {
                self.one_of(case, |tokens| quickcheck_calls(tokens, &values.arguments))?
            }
            (true, false) => self.bind(&parameters, &values.arguments)?,
            (false, true) => self.one_of(case, |tokens| proptest_calls(tokens, &values))?,
            (false, false) => {
                return pin_strategies(&parameters, &values)
                    .context("its arguments are not as `proptest!` has them");
            }
        };
        let start = self.body.span_open().byte_range().end;
        edits.extend(imports.then(|| (start..start, format!(" {}", values.imports.trim_end()))));
        Ok(edits)
    }

    /// Returns the edits that `find` gives for the case's property, if it finds as many calls as the test has properties.
    fn one_of(
        &self,
        case: &Case<'_>,
        find: impl Fn(&[TokenTree]) -> Vec<Vec<Edit>>,
    ) -> Result<Vec<Edit>> {
        let mut calls =
            Vec::from_iter(lists(self.body.stream()).iter().flat_map(|tokens| find(tokens)));
        calls.sort_by_key(|edits| edits.first().map(|(range, _)| range.start));
        ensure!(
            calls.len() == case.test.properties.len(),
            "the test reaches its property through a loop or another function, so a copy of it cannot be pinned"
        );
        Ok(calls.swap_remove(case.nth))
    }

    /// Turns each parameter into a variable that starts the body.
    fn bind(&self, parameters: &[Vec<TokenTree>], arguments: &[Argument]) -> Result<Vec<Edit>> {
        ensure!(parameters.len() == arguments.len(), "the test has changed");
        let binding = |(parameter, value): (&Vec<TokenTree>, &Argument)| {
            format!(
                "\n{}    let {} = {};",
                self.indent(),
                &self.text[bytes(parameter)],
                value.literal
            )
        };
        let start = self.body.span_open().byte_range().end;
        let bindings = parameters.iter().zip(arguments).map(binding).collect();
        Ok(vec![(self.parameters.span().byte_range(), "()".to_owned()), (start..start, bindings)])
    }
}

fn just(value: &Argument, imports: &str) -> String {
    let strategy = format!("proptest::strategy::Just::<{}>({})", value.type_name, value.literal);
    if imports.is_empty() { strategy } else { format!("{{ {imports}{strategy} }}") }
}

/// Pins each `pattern in strategy` and each `pattern: Type`.
fn pin_strategies(parameters: &[Vec<TokenTree>], values: &Values) -> Option<Vec<Edit>> {
    let pin = |(tokens, value): (&Vec<TokenTree>, &Argument)| {
        let end = tokens
            .iter()
            .position(|it| is_word(it, "in"))
            .or_else(|| tokens.iter().position(|it| is_sign(it, ':')))?;
        Some((
            bytes(&tokens[..end]).end..bytes(tokens).end,
            format!(" in {}", just(value, &values.imports)),
        ))
    };
    (parameters.len() == values.arguments.len())
        .then(|| parameters.iter().zip(&values.arguments).map(pin).collect())?
}

/// Finds each `proptest!(|(a in …)| …)` and each `runner.run(&strategy, …)`.
fn proptest_calls(tokens: &[TokenTree], values: &Values) -> Vec<Vec<Edit>> {
    let call = |three: &[TokenTree]| {
        let TokenTree::Group(arguments) = &three[2] else { return None };
        if is_word(&three[0], "proptest") && is_sign(&three[1], '!') {
            let inner = Vec::from_iter(arguments.stream());
            let list = inner.windows(2).find_map(|two| {
                group_of(&two[1], Delimiter::Parenthesis).filter(|_| is_sign(&two[0], '|'))
            })?;
            return Some(pin_strategies(&parts(list), values).unwrap_or_default());
        }
        let strategy = parts(arguments)
            .into_iter()
            .next()
            .filter(|_| is_sign(&three[0], '.') && is_word(&three[1], "run"))?;
        Some(vec![(bytes(&strategy), format!("&{}", just(values.arguments.first()?, "")))])
    };
    tokens.windows(3).filter_map(call).collect()
}

/// Finds each `property as fn(…)`, which becomes a function without arguments.
fn quickcheck_calls(tokens: &[TokenTree], arguments: &[Argument]) -> Vec<Vec<Edit>> {
    let literals = Vec::from_iter(arguments.iter().map(|it| it.literal.as_str())).join(", ");
    let is_cast = |at: &usize| is_word(&tokens[*at], "as") && is_word(&tokens[at + 1], "fn");
    let edits = |at: usize| {
        let [start, end] = [bytes(tokens).start, bytes(&tokens[..at]).end];
        vec![
            (start..start, "(|| ".to_owned()),
            (end..end, format!("({literals}))")),
            (tokens[at + 2].span().byte_range(), "()".to_owned()),
        ]
    };
    (1..tokens.len().saturating_sub(2)).filter(is_cast).map(edits).collect()
}

/// Finds each `arbtest(…)`, whose property is then given `input` in place of the bytes that arbtest makes.
fn arbtest_calls(tokens: &[TokenTree], input: &[u8]) -> Vec<Vec<Edit>> {
    let source =
        format!("&mut arbtest::arbitrary::Unstructured::new(b\"{}\")", input.escape_ascii());
    let call = |two: &[TokenTree]| {
        let inner = Vec::from_iter(
            group_of(&two[1], Delimiter::Parenthesis)
                .filter(|_| is_word(&two[0], "arbtest"))?
                .stream(),
        );
        let Range { start, end } = bytes(&inner);
        let bars = Vec::from_iter((0..inner.len()).filter(|&at| is_sign(&inner[at], '|')).take(2));
        let [first, second] = bars[..] else {
            return Some(vec![
                (start..start, "|_| ".to_owned()),
                (end..end, format!("({source})")),
            ]);
        };
        let closure = bytes(&inner[first..=second]);
        Some(vec![
            (closure, format!("|_| {{ let {} = {source};", inner[first + 1])),
            (end..end, " }".to_owned()),
        ])
    };
    tokens.windows(2).filter_map(call).collect()
}

/// Returns the tokens of `stream`, and those of each group in it at any depth.
fn lists(stream: TokenStream) -> Vec<Vec<TokenTree>> {
    let own = Vec::from_iter(stream);
    let inner = own.iter().flat_map(|token| match token {
        TokenTree::Group(group) => lists(group.stream()),
        _ => Vec::new(),
    });
    inner.collect::<Vec<_>>().into_iter().chain([own]).collect()
}

/// Splits a group at the commas that do not stand between the angle brackets of a type.
fn parts(group: &Group) -> Vec<Vec<TokenTree>> {
    let (mut all, mut depth) = (vec![Vec::<TokenTree>::new()], 0_u32);
    for token in group.stream() {
        let Some(part) = all.last_mut() else { break };
        let is_arrow = |it: &TokenTree| matches!(it, TokenTree::Punct(it) if "-=".contains(it.as_char()) && it.spacing() == Spacing::Joint);
        // In an expression, only `::<` opens a list of types.
        let is_in_type = !part.iter().any(|it| is_word(it, "in"))
            || depth > 0
            || part.last().is_some_and(|it| is_sign(it, ':'));
        if is_sign(&token, ',') && depth == 0 {
            all.push(Vec::new());
            continue;
        } else if is_sign(&token, '<') && is_in_type {
            depth += 1;
        } else if is_sign(&token, '>') && !part.last().is_some_and(is_arrow) {
            depth = depth.saturating_sub(1);
        }
        part.push(token);
    }
    all.retain(|part| !part.is_empty());
    all
}

fn bytes(tokens: &[TokenTree]) -> Range<usize> {
    let range = |token: Option<&TokenTree>| token.map_or(0..0, |it| it.span().byte_range());
    range(tokens.first()).start..range(tokens.last()).end
}

fn group_of(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(it) if it == word)
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == sign)
}
