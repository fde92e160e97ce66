//! Writes invariants into a harness's source, as `check!` lines.

use std::collections::BTreeMap;

use oraclefuzz_base::formats::text::line_at;
use oraclefuzz_runner::invariant::{Cast, Invariant, Var};

use super::harness_source::{HarnessSource, Site};

/// An invariant, and the form in which it compiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub invariant: Invariant,
    pub cast: Cast,
    /// Whether the check uses copies of its earlier values, because the harness moves or changes
    /// the originals.
    pub copies: bool,
}

/// A statement to add, and the line of the harness that it follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addition {
    pub after_line: usize,
    pub code: String,
}

/// A harness with invariants pasted in. An invariant is named by its position among the pasted
/// lines.
#[derive(Debug, Default)]
pub struct Pasted {
    /// The text of the whole harness, with the additions.
    pub text: String,
    /// The statements that copy earlier values or start a state machine, each listed once.
    pub copies: Vec<Addition>,
    /// For each invariant, one `check!` for each `output!` that it follows.
    pub checks: Vec<Vec<Addition>>,
    /// Maps the number of each added line of `text` to the invariants that need the line.
    pub owners: BTreeMap<usize, Vec<usize>>,
}

impl Pasted {
    /// Returns all the statements that were added.
    pub fn statements(&self) -> impl Iterator<Item = &Addition> {
        self.copies.iter().chain(self.checks.iter().flatten())
    }

    pub fn new(source: &HarnessSource, lines: &[Line]) -> Self {
        let (text, mut pasted) = (&source.text, Self::default());
        let addition = |at: usize, code: &str| Addition {
            after_line: line_at(text.as_bytes(), at),
            code: code.into(),
        };
        // Maps a byte offset to the statements that go there, each with the invariants that need
        // it.
        let mut statements = BTreeMap::<usize, Vec<(String, Vec<usize>)>>::new();
        let mut add = |at: usize, code: String, owner: usize| {
            let here = statements.entry(at).or_default();
            match here.iter_mut().find(|it| it.0 == code) {
                Some((_, owners)) => owners.push(owner),
                None => here.push((code, vec![owner])),
            }
        };
        for (nth, line) in lines.iter().enumerate() {
            if line.invariant.claim.machine().is_some_and(|it| !it.events.is_list) {
                let (at, code) = (
                    source.start.unwrap_or_default(),
                    format!("let mut {} = Some(0);", state_of(source, line)),
                );
                pasted.copies.push(addition(at, &code));
                add(at, code, nth);
            }
            for var in line.invariant.earlier_vars().filter(|_| line.copies) {
                let var = &var.outermost();
                let sites =
                    source.sites.iter().filter(|site| var.output.as_ref() == Some(&site.name));
                let input = source.binding(var).filter(|_| var.output.is_none());
                let input = input.and_then(|(binding, rest)| {
                    Some((binding.from?, format!("{}{rest}", binding.name)))
                });
                for (at, value) in
                    sites.map(|it| (it.span.end, format!("{}{}", it.code, var.path))).chain(input)
                {
                    let code = format!("let {} = {value}.to_owned();", copy_of(source, var));
                    let copy = addition(at, &code);
                    pasted.copies.extend((!pasted.copies.contains(&copy)).then_some(copy));
                    add(at, code, nth);
                }
            }
            let mut checks = Vec::new();
            for site in source.sites.iter().filter(|site| site.name == line.invariant.after) {
                let code = check(source, site, line);
                checks.push(addition(site.span.end, &code));
                add(site.span.end, code, nth);
            }
            pasted.checks.push(checks);
        }

        let (newline, mut done) = (if text.contains("\r\n") { "\r\n" } else { "\n" }, 0);
        for (at, statements) in statements {
            let line_start = text[..at].rfind('\n').map_or(0, |it| it + 1);
            let mut indent =
                String::from_iter(text[line_start..].chars().take_while(|it| " \t".contains(*it)));
            indent += if text[..at].ends_with('{') { "    " } else { "" };
            let rest = text[at..].lines().next().unwrap_or_default();
            let is_last = rest.trim().is_empty() || rest.trim().starts_with("//");
            // An `output!` that is not a statement is wrapped in a block, so that statements can
            // follow it.
            let bare = source.sites.iter().find(|site| site.span.end == at && !site.is_statement);
            let end = if is_last && bare.is_none() { at + rest.len() } else { at };
            match bare {
                Some(site) => {
                    pasted.text +=
                        &format!("{}{{ {};", &text[done..site.span.start], &text[site.span.clone()])
                }
                None => pasted.text += &text[done..end],
            }
            for (code, owners) in statements {
                pasted.text += &format!("{newline}{indent}{code}");
                pasted.owners.insert(line_at(pasted.text.as_bytes(), pasted.text.len()), owners);
            }
            if bare.is_some() || !is_last {
                pasted.text +=
                    &format!("{newline}{indent}{}", if bare.is_some() { "}" } else { "" });
            }
            done = end;
        }
        pasted.text += &text[done..];
        pasted
    }
}

/// Returns the code that names a part of the input.
fn input_code(source: &HarnessSource, var: &Var) -> String {
    source.binding(var).map(|(it, rest)| format!("{}{rest}", it.name)).unwrap_or_default()
}

/// Returns the name of the variable that holds a copy of `var`.
fn copy_of(source: &HarnessSource, var: &Var) -> String {
    let name = match &var.output {
        Some(name) => format!("output_{name}{}", var.path),
        None => input_code(source, var) + "_before",
    };
    source.unused(name.replace(|it: char| !it.is_ascii_alphanumeric(), "_").to_lowercase())
}

/// Returns the name of the variable that holds the state of the machine in `line`.
fn state_of(source: &HarnessSource, line: &Line) -> String {
    source.unused(
        format!("state_of_{}", line.invariant.after)
            .replace(|it: char| !it.is_ascii_alphanumeric(), "_")
            .to_lowercase(),
    )
}

/// Returns the `check!` statement for `line`, as it is written after `site`.
fn check(source: &HarnessSource, site: &Site, line: &Line) -> String {
    let outer_code = |var: &Var| {
        if line.copies && var.output.as_ref() != Some(&site.name) {
            return copy_of(source, var);
        }
        let Some(name) = &var.output else { return input_code(source, var) };
        let named = source.sites.iter().filter(|it| it.name == *name);
        let nearest = named.min_by_key(|it| site.span.start.wrapping_sub(it.span.start));
        format!("{}{}", nearest.unwrap_or(site).code, var.path)
    };
    // The value inside an Option or a Result is a closure's parameter, and the condition holds if there is no such value.
    let (claim, wrappers) = (&line.invariant.claim, line.invariant.claim.wrappers());
    let parameter = |nth: usize| {
        source.unused(format!(
            "inner{}",
            if nth == 0 { String::new() } else { (nth + 1).to_string() }
        ))
    };
    let code = |var: &Var| match var.wrappers().pop() {
        None => outer_code(var),
        Some(wrapper) => {
            let name = parameter(wrappers.iter().position(|it| *it == wrapper).unwrap_or_default());
            match &var.path[wrapper.path.len()..] {
                "" => format!("(*{name})"),
                fields => format!("{name}{fields}"),
            }
        }
    };
    let mut condition = match claim.machine() {
        Some(machine) => machine.in_rust(&code, &state_of(source, line)),
        None => claim.in_rust(&code, line.cast),
    };
    for (nth, wrapper) in wrappers.iter().enumerate().rev() {
        let (name, each) = (
            parameter(nth),
            if wrapper.is_error() { "as_ref().err().is_none_or" } else { "iter().all" },
        );
        condition = format!("{}.{each}(|{name}| {condition})", code(&wrapper.outside()));
    }
    for name in (0..wrappers.len()).map(parameter) {
        let whole = format!("(*{name})");
        condition = condition
            .replace(&format!("{whole}."), &format!("{name}."))
            .replace(&format!("{whole} "), &format!("*{name} "));
        condition = condition.replace(&format!(" {whole})"), &format!(" *{name})"));
    }
    format!("{}({:?}, {condition});", source.check, source.name_of(&line.invariant))
}

#[cfg(test)]
mod tests {
    use oraclefuzz_runner::invariant::{Claim, Op, Term};

    use super::*;

    #[test]
    fn a_check_follows_each_site_and_a_copy_follows_the_binding() {
        let text = "target!(|input: (u8, u8)| {\r\n  let (a, b) = input; // é\r\n  match f(a) {\r\n    \
                    Ok(n) => output!(\"n\", n + 1),\r\n    Err(e) => { oraclefuzz::output!(\"n\", &e.n); g() }\r\n  }\r\n});";
        let source = HarnessSource::parse("".into(), text.into()).unwrap();
        let var = |output: Option<&str>, path: &str| {
            Term::Value(Var { output: output.map(Into::into), path: path.into() })
        };
        let claim = Claim::Compare(var(Some("n"), ""), Op::Less, var(None, ".1"));
        let line = Line {
            invariant: Invariant { after: "n".into(), claim },
            cast: Cast::Plain,
            copies: true,
        };
        let pasted = Pasted::new(&source, &[line]);
        let expected = "target!(|input: (u8, u8)| {\n  let (a, b) = input; // é\n  let b_before = b.to_owned();\n  match f(a) {\n    \
            Ok(n) => { output!(\"n\", n + 1);\n    oraclefuzz::check!(\"n < b\", (n + 1) < b_before);\n    },\n    \
            Err(e) => { oraclefuzz::output!(\"n\", &e.n);\n    oraclefuzz::check!(\"n < b\", e.n < b_before);\n     g() }\n  }\n});";
        assert_eq!(pasted.text, expected.replace('\n', "\r\n"));
        assert_eq!(Vec::from_iter(pasted.owners.into_keys()), [3, 6, 9]);
    }
}
