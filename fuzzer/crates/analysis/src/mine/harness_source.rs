//! Reads a harness's source, to learn what it calls its input and its outputs, and where a line can
//! be added.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::display::show_path;
use oraclefuzz_project::fuzz_package::{Target, read_package};
use oraclefuzz_runner::invariant::{Claim, Invariant, Term, Var};
use proc_macro2::{TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure, Lit, Member, Pat, Stmt};

use super::flow::Flow;
use crate::harness_file::tokens::{arguments, words};
use crate::harness_file::{self, closure_of};

/// An `output!` with a literal name.
#[derive(Debug)]
pub struct Site {
    pub name: String,
    /// The code of the output's value. It is on one line, and in brackets if a method call could
    /// not follow it otherwise.
    pub code: String,
    /// The bytes of the macro call, including its `;` if it is a statement.
    pub span: Range<usize>,
    pub is_statement: bool,
}

/// A variable that holds the input, or a part of the input.
#[derive(Debug)]
pub struct Binding {
    /// The fields that lead from the whole input to this part, such as `.0.size`.
    path: String,
    pub name: String,
    /// The byte offset from which a statement can use the variable. It is `None` if the harness's
    /// closure has no block.
    pub from: Option<usize>,
}

/// The text of a harness's file, and what mining needs to know about it.
#[derive(Debug)]
pub struct HarnessSource {
    pub path: PathBuf,
    pub text: String,
    pub sites: Vec<Site>,
    bindings: Vec<Binding>,
    /// The byte offset just inside the block of the harness's closure, if it has a block.
    pub start: Option<usize>,
    /// The variables whose value may change, because they are mutable or their name is bound again.
    changing: BTreeSet<String>,
    /// The path by which this file can call `check!`.
    pub check: &'static str,
    /// The names of the outputs that no check's condition depends on.
    pub unconstrained: BTreeSet<String>,
}

impl HarnessSource {
    /// Reads the harness of `target`. It is an error if the harness is not Rust, or has no
    /// `output!` with a literal name.
    pub fn read(target: &Target) -> Result<Self> {
        ensure!(
            target.test().is_none(),
            "`mine` needs a harness of the fuzz package, and {} is a test",
            target.name
        );
        ensure!(
            target.native_harness().is_none(),
            "invariants are written in Rust, and {} is a C or C++ harness",
            target.name
        );
        target.needs_sources()?;
        let bins = read_package(&target.project.folder)?.1.into_iter().flat_map(|it| it.targets);
        let bin = bins.into_iter().find(|it| it.is_bin() && it.name == target.name);
        let path = crate::mutants::normal(bin.context("the target is gone")?.src_path.as_ref());
        let text = harness_file::read(&path)?;
        let name = show_path(&path);
        let source = Self::parse(path, text);
        let source = source.with_context(|| format!("cannot parse {name}"))?;
        ensure!(
            !source.sites.is_empty(),
            "{name} has no `output!` with a literal name, and invariants are about those; name a result, as in \
             output!(\"sum\", sum);"
        );
        Ok(source)
    }

    pub(crate) fn parse(path: PathBuf, text: String) -> Result<Self> {
        let (file, tokens): (syn::File, TokenStream) =
            (syn::parse_str(&text)?, syn::parse_str(&text)?);
        let closure = file.items.iter().find_map(closure_of);
        let imports_check = file.items.iter().any(|item| {
            let words = words(&text, item.span());
            let is_glob = text[item.span().byte_range()].contains('*');
            matches!(item, syn::Item::Use(_))
                && words.contains("oraclefuzz")
                && (is_glob || words.contains("check"))
        });
        let (mut sites, mut values) = (Vec::new(), Vec::new());
        find_sites(&text, tokens, &mut sites, &mut values);
        let bindings = closure.as_ref().map(bindings).unwrap_or_default();
        let flow = Flow::of(&text, &file, closure.as_ref(), bindings.iter().map(|it| &*it.name));
        let checked = BTreeSet::from_iter(
            sites.iter().zip(values).filter(|it| flow.is_checked(it.1)).map(|it| &it.0.name),
        );
        let unconstrained =
            sites.iter().map(|it| &it.name).filter(|it| !checked.contains(it)).cloned().collect();
        let check = if imports_check { "check!" } else { "oraclefuzz::check!" };
        let (changing, start) = (flow.changing, closure.as_ref().and_then(start_of));
        Ok(Self { path, sites, bindings, start, changing, check, unconstrained, text })
    }

    /// Returns the name of each output once, in the order of the source.
    pub fn output_names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.sites.iter().map(|it| &*it.name).filter(|name| seen.insert(*name)).collect()
    }

    /// Returns the variable that holds the part of the input that `var` is in, and the fields that
    /// lead from that variable to `var`.
    pub fn binding<'a>(&self, var: &'a Var) -> Option<(&Binding, &'a str)> {
        let rest = |it: &Binding| {
            var.path.strip_prefix(&it.path).filter(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.bindings.iter().rev().find_map(|it| Some((it, rest(it)?)))
    }

    /// Returns whether the code for `var` may give another value further down in the harness.
    pub fn may_change(&self, var: &Var) -> bool {
        let sites = self.sites.iter().filter(|site| var.output.as_ref() == Some(&site.name));
        let input = self.binding(var).filter(|_| var.output.is_none()).map(|it| &it.0.name);
        let codes = sites.map(|site| &site.code).chain(input);
        let mut words = codes.flat_map(|it| it.split(|it| !is_in_word(it)));
        words.any(|word| self.changing.contains(word))
    }

    /// Returns whether `invariant` merely bounds the length of an array that is written out in the
    /// `output!`.
    pub fn is_array_length(&self, invariant: &Invariant) -> bool {
        let is_array = |site: &Site| site.name == invariant.after && site.code.starts_with('[');
        matches!(invariant.claim, Claim::Bound(Term::Len(_), ..)) && self.sites.iter().any(is_array)
    }

    /// Returns whether evaluating an output's expression again might change something. That is
    /// assumed if the expression uses a changing variable, and calls anything that is not known
    /// only to read.
    pub fn has_effects(&self, name: &str) -> bool {
        const READ_ONLY: &str = "len is_empty iter clone first last get count sum min max copied cloned unwrap unwrap_or \
                             as_str as_slice as_bytes chars to_vec to_string to_owned is_some is_ok contains abs";
        let calls = |site: &Site| {
            let before = site.code.split_inclusive('(').filter_map(|it| it.strip_suffix('('));
            let mut called =
                before.filter_map(|it| it.trim_end().rsplit(|it| !is_in_word(it)).next());
            called.any(|word| {
                !word.is_empty() && !READ_ONLY.split_whitespace().any(|name| name == word)
            })
        };
        self.may_change(&Var { output: Some(name.to_owned()), path: String::new() })
            && self.sites.iter().any(|site| site.name == name && calls(site))
    }

    /// Returns `name`, with underscores appended until the harness has no such word.
    pub fn unused(&self, mut name: String) -> String {
        while self.text.split(|it| !is_in_word(it)).any(|word| word == name) {
            name.push('_');
        }
        name
    }

    /// Returns whether a pasted check can refer to `var`.
    pub fn can_name(&self, var: &Var) -> bool {
        match &var.output {
            Some(name) => {
                self.sites.iter().any(|site| site.name == *name) && !self.has_effects(name)
            }
            None => self.binding(var).is_some(),
        }
    }

    /// Returns the name for the check of `invariant`, which is its claim in words.
    pub fn name_of(&self, invariant: &Invariant) -> String {
        invariant.claim.in_words(&|var| match (&var.output, self.binding(var)) {
            (Some(name), _) => format!("{name}{}", var.path),
            (None, Some((it, rest))) if self.sites.iter().all(|site| site.name != it.name) => {
                format!("{}{rest}", it.name)
            }
            (None, _) => format!("the input{}", var.path),
        })
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Adds each `output!` with a literal name in `tokens` to `sites`, and the span of its value to
/// `values`.
fn find_sites(
    text: &str,
    tokens: TokenStream,
    sites: &mut Vec<Site>,
    values: &mut Vec<proc_macro2::Span>,
) {
    let tokens = Vec::from_iter(tokens);
    let is = |at: usize, sign: char| matches!(tokens.get(at), Some(TokenTree::Punct(it)) if it.as_char() == sign);
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        let is_output = at >= 2 && is(at - 1, '!') && tokens[at - 2].to_string() == "output";
        match is_output.then(|| arguments(group.stream())).flatten().as_deref() {
            Some([Expr::Lit(syn::ExprLit { lit: Lit::Str(name), .. }), value]) => {
                let first = if at >= 5 && is(at - 3, ':') { at - 5 } else { at - 2 };
                // A `;` after the macro is not enough, since it may end `let () = output!(…);` or a
                // closure.
                let starts_one = first == 0
                    || is(first - 1, ';')
                    || matches!(tokens[first - 1], TokenTree::Group(_));
                let is_statement = starts_one && is(at + 1, ';');
                let end = tokens[at + usize::from(is_statement)].span().byte_range().end;
                let span = tokens[first].span().byte_range().start..end;
                sites.push(Site {
                    name: name.value(),
                    code: code_of(text, value),
                    span,
                    is_statement,
                });
                values.push(value.span());
            }
            _ => find_sites(text, group.stream(), sites, values),
        }
    }
}

/// Returns the code of `value` in the form that [`Site::code`] describes. A leading `&` is dropped.
fn code_of(text: &str, value: &Expr) -> String {
    let written = &text[value.span().byte_range()];
    // Code of several lines is printed from its tokens, which also drops any comment.
    let spread = written.contains('\n').then(|| written.parse::<TokenStream>().ok()).flatten();
    let code = spread.map_or(written.to_owned(), |tokens| tokens.to_string());
    match value {
        Expr::Reference(it) => code_of(text, &it.expr),
        Expr::Path(_)
        | Expr::Field(_)
        | Expr::MethodCall(_)
        | Expr::Call(_)
        | Expr::Index(_)
        | Expr::Array(_)
        | Expr::Tuple(_)
        | Expr::Paren(_) => code,
        _ => format!("({code})"),
    }
}

fn start_of(closure: &ExprClosure) -> Option<usize> {
    let Expr::Block(body) = &*closure.body else { return None };
    Some(body.block.brace_token.span.open().byte_range().end)
}

/// Returns the variables that hold the input: the closure's parameter, and whatever a
/// `let PATTERN = NAME;` takes out of it.
fn bindings(closure: &ExprClosure) -> Vec<Binding> {
    let block = if let Expr::Block(it) = &*closure.body { Some(&it.block) } else { None };
    let (mut all, start) = (Vec::new(), start_of(closure));
    closure.inputs.iter().for_each(|it| bind(it, String::new(), start, &mut all));
    for statement in block.into_iter().flat_map(|it| &it.stmts) {
        if let Stmt::Local(syn::Local { pat, init: Some(init), .. }) = statement
            && let Expr::Path(from) = &*init.expr
            && let Some(whole) = all.iter().rfind(|it| from.path.is_ident(&it.name))
            && !matches!(pat, Pat::Ident(it) if it.mutability.is_some())
        {
            bind(pat, whole.path.clone(), Some(statement.span().byte_range().end), &mut all);
        }
    }
    all
}

/// Adds the variables of `pattern` to `all`. The pattern matches the part of the input at `path`.
fn bind(pattern: &Pat, path: String, from: Option<usize>, all: &mut Vec<Binding>) {
    let mut inner = |field: &dyn std::fmt::Display, pattern| {
        bind(pattern, format!("{path}.{field}"), from, all)
    };
    match pattern {
        Pat::Tuple(syn::PatTuple { elems, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) => {
            let counted = elems.iter().take_while(|it| !matches!(it, Pat::Rest(_)));
            counted.enumerate().for_each(|(nth, it)| inner(&nth, it));
        }
        Pat::Struct(it) => it.fields.iter().for_each(|field| match &field.member {
            Member::Named(name) => inner(name, &field.pat),
            Member::Unnamed(nth) => inner(&nth.index, &field.pat),
        }),
        Pat::Type(syn::PatType { pat, .. }) | Pat::Paren(syn::PatParen { pat, .. }) => {
            bind(pat, path, from, all)
        }
        Pat::Ident(it) => all.push(Binding { path, name: it.ident.to_string(), from }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_is_constrained_only_if_a_condition_draws_on_it() {
        let text = r#"fn sane(n: u8) { assert!(n < 9); }
            target!(|(text, n): (String, u8)| {
                let (bytes, cost, size) = subject(|| encode(&text));
                let back = subject(|| decode(&bytes));
                output!("bytes", bytes);
                output!("cost", cost);
                output!("size", size + 1);
                output!("inline", subject(|| weigh(&text)));
                let (low, high) = (n.min(size), n.max(size));
                output!("high", high);
                sane(size + back.high);
                check_eq!("no cost", back, text, "{} for {cost}", cost);
            });"#;
        let source = HarnessSource::parse("".into(), text.into()).unwrap();
        assert_eq!(Vec::from_iter(source.unconstrained), ["cost", "high", "inline"]);
    }
}
