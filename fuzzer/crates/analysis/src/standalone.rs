//! Writes a cause as a *standalone test*: the harness as a plain `#[test]`, with the smallest input
//! as a Rust literal. The test needs neither this tool nor its library.

mod judgement;
pub(crate) mod literal;
mod plain_code;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_base::display::{escape, shorten};
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::{Built, PlainTest};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::Cause;
use oraclefuzz_store::failure_summary::title;
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure, Pat};

use self::literal::Literals;
use self::plain_code::PlainCode;
use crate::harness_file::statements::Statements;
use crate::harness_file::{self, closure_of};
use crate::mine::HarnessSource;

/// The most characters of the compiler's messages that an error repeats.
const SHOWN_ERRORS: usize = 3000;

/// Returns the source of a test named `name` that has been seen to fail as `cause` does. The error
/// says why there can be no such test.
pub fn verified(target: &Target, built: &Built, cause: &Cause, name: &str) -> Result<String> {
    let mut refusal = None;
    // The shorter test may lack a statement that the compiler needs for inferring a type.
    for source in sources(target, cause, name)? {
        match PlainTest::run(target, &built.setup, &source)? {
            PlainTest::Failed(printed) if shows(&cause.failure, harness_of(target)?, &printed) => {
                return Ok(source);
            }
            outcome => refusal = Some(outcome),
        }
    }
    match refusal {
        Some(PlainTest::DoesNotCompile(errors)) => bail!(
            "the harness does not compile as one plain file:\n{}",
            shorten(errors.trim(), SHOWN_ERRORS, "…")
        ),
        Some(PlainTest::Failed(printed)) => bail!(
            "as a plain test it fails in another way:\n{}",
            shorten(printed.trim(), SHOWN_ERRORS, "…")
        ),
        _ => bail!(
            "as a plain test it passes; the failure needs `cfg(fuzzing)`, or a part of the input that \
             `Debug` does not print, such as the bits of a NaN"
        ),
    }
}

/// Returns the sources to try, the shortest first. None of them has been compiled.
pub fn sources(target: &Target, cause: &Cause, name: &str) -> Result<Vec<String>> {
    let failure = &cause.failure;
    let file = harness_of(target)?;
    ensure!(cause.caveat.is_none(), "its input does not fail every time when it runs alone");
    ensure!(
        matches!(failure.kind, Kind::Oracle | Kind::Panic | Kind::Crash),
        "a plain test can show a failed check, a panic or a crash, and this is of the kind {}",
        failure.kind
    );
    let (name, text) = (name.replace('-', "_"), harness_file::read(file)?.replace("\r\n", "\n"));
    // The test must not hide a function that the harness calls.
    let is_bare = |(at, _): (usize, &str)| !text[..at].ends_with([':', '.']);
    let is_called = text.match_indices(&format!("{name}(")).any(is_bare);
    let is_free = syn::parse_str::<syn::Ident>(&name).is_ok() && !is_called;
    let name = &if is_free { name } else { format!("test_{name}") };
    let text = if is_by_person(failure) { refusing_outputs(file, text, cause)? } else { text };
    let test = Test { name, failure, decoded: &cause.smallest.decoded };
    test.sources(&text)
}

/// Returns the harness `text` with each `output!` turned into a check, which fails once the run has given all the outputs that a
/// person called wrong.
fn refusing_outputs(file: &Path, mut text: String, cause: &Cause) -> Result<String> {
    let source = HarnessSource::parse(file.to_owned(), text.clone())?;
    for site in source.sites.iter().rev() {
        let end = if site.is_statement { ";" } else { "" };
        let check = format!(
            "{}({:?}, !ends_the_wrong_outputs(&{})){end}",
            source.check, cause.failure.oracle, site.code
        );
        text.replace_range(site.span.clone(), &check);
    }
    let wrong = Vec::from_iter(cause.smallest.outputs.iter().map(|it| &it.text));
    Ok(format!(
        "{text}\n/// A person has called these outputs wrong. The right ones are not known, so any others pass.\n\
         fn ends_the_wrong_outputs(output: &impl std::fmt::Debug) -> bool {{\n    \
             static GIVEN: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());\n    \
             let mut given = GIVEN.lock().unwrap();\n    \
             given.push(format!(\"{{output:?}}\"));\n    \
             *given == {wrong:?}\n}}\n"
    ))
}

fn harness_of(target: &Target) -> Result<&Path> {
    Ok(&target.bin().context("it needs the source of a Rust harness")?.file)
}

/// Returns whether a failed test that `printed` this has met `failure`. `harness` is the harness's file.
fn shows(failure: &Failure, harness: &Path, printed: &str) -> bool {
    let message = failure.evidence.iter().find(|(label, _)| label == "message");
    match (failure.kind, message) {
        (Kind::Oracle, _) => [":\n", "failed: "].iter().any(|before| {
            ["\n", ": "]
                .iter()
                .any(|after| printed.contains(&format!("{before}{}{after}", failure.oracle)))
        }),
        (Kind::Panic, Some((_, message))) => {
            // The harness's own lines have moved, but those of the subject have not.
            let is_in_test = printed.contains("panicked at tests/standalone.rs:");
            let is_in_harness =
                failure.place.as_ref().is_some_and(|it| Path::new(&it.file) == harness);
            (is_in_harness || !is_in_test)
                && printed.contains(&format!(":\n{}", message.lines().next().unwrap_or_default()))
        }
        (kind, _) => kind == Kind::Crash && printed.contains("(signal: "),
    }
}

/// All that a test is written from, besides the harness.
struct Test<'a> {
    name: &'a str,
    failure: &'a Failure,
    /// The `Debug` text of the input.
    decoded: &'a str,
}

impl Test<'_> {
    /// Returns the test without the statements that do not feed its check, and then the test with
    /// them if that differs. `text` is the harness's source.
    fn sources(&self, text: &str) -> Result<Vec<String>> {
        let file: syn::File = syn::parse_str(text).context("cannot parse the harness")?;
        let target = file.items.iter().find_map(|item| Some((item, closure_of(item)?)));
        let (item, closure) = target.context("the harness's file has no `target!` of its own")?;
        let oracle = (self.failure.kind == Kind::Oracle).then_some(&*self.failure.oracle);
        let whole = PlainCode::new(text, &file, oracle)?;
        let lines = whole.lines_of_oracle();
        ensure!(
            oracle.is_none() || !lines.is_empty(),
            "the harness's own file has no check with the literal name {:?}",
            self.failure.oracle
        );
        let unrelated = Statements::of(text, &closure).unrelated_to(&lines);
        let short = match unrelated {
            Some(it) => Some(PlainCode::new(text, &file, oracle)?.without(&it.code)),
            None => None,
        };
        let binding = self.binding(text, &file, &closure)?;
        let mut sources = Vec::new();
        for (is_last, code) in short.map(|it| (false, it)).into_iter().chain([(true, whole)]) {
            let around = item.span().byte_range();
            match self.source(
                &code,
                [0..around.start, around.end..text.len()],
                &binding,
                &closure.body,
            ) {
                Ok(source) if !sources.contains(&source) => sources.push(source),
                Err(error) if is_last && sources.is_empty() => return Err(error),
                _ => {}
            }
        }
        Ok(sources)
    }

    /// Returns the `let` statement that gives the closure's parameter its value.
    fn binding(&self, text: &str, file: &syn::File, closure: &ExprClosure) -> Result<String> {
        let parameter = closure.inputs.first().context("the harness takes no input")?;
        let written = &text[parameter.span().byte_range()];
        let bytes = syn::parse_str("&[u8]")?;
        let (pattern, of_type) = match parameter {
            Pat::Type(it) => (written.to_owned(), &*it.ty),
            _ => (format!("{written}: &[u8]"), &bytes),
        };
        let literal = Literals { text, items: &file.items }.write(self.decoded, of_type);
        Ok(format!("let {pattern} = {};", literal.context("its input has no Rust literal")?))
    }

    /// Puts the test together. `around` is the harness's source before and after `target!`.
    fn source(
        &self,
        code: &PlainCode<'_>,
        around: [std::ops::Range<usize>; 2],
        binding: &str,
        body: &Expr,
    ) -> Result<String> {
        let [before, after] = around.map(|range| code.of(range));
        let (before, after, body) = (
            before?,
            after?,
            code.of(body.span().byte_range()).map(|it| match body {
                Expr::Block(_) => it[1..it.len() - 1].trim().to_owned(),
                _ => it,
            })?,
        );
        let test = format!("#[test]\nfn {}() {{\n    {binding}\n    {body}\n}}", self.name);
        let header = format!(
            "//! A test for a bug that fuzzing found: {}.\n\n#![allow(unused)]",
            escape(&title(self.failure))
        );
        let own = [header, before, test, after];
        let helpers = judgement::helpers_for(&own.concat());
        let parts = own
            .iter()
            .map(|it| it.trim())
            .chain(helpers.iter().map(String::as_str))
            .filter(|it| !it.is_empty());
        let source = Vec::from_iter(parts).join("\n\n") + "\n";
        plain_code::ensure_needs_no_fuzzer(&source)?;
        Ok(source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(harness: &str, oracle: &str, decoded: &str) -> Result<Vec<String>> {
        let failure = Failure { oracle: oracle.into(), ..Failure::unnamed(Kind::Oracle, "", None) };
        Test { name: "bug", failure: &failure, decoded }.sources(harness)
    }

    #[test]
    fn a_test_keeps_only_what_feeds_its_check() {
        let harness = r#"//! Sizes.
use oraclefuzz::{arbitrary::Arbitrary, *};
use sizes::Table;

#[derive(Arbitrary, Debug)]
enum Step { Add(#[arbitrary(default)] u8), Name { text: String } }

target!(|steps: Vec<Step>| {
    assume!(steps.len() < 9);
    let mut table = Table::new();
    for step in steps {
        // No step
        // hashes to zero.
        let hash = subject(|| sizes::hash(&step));
        check!("hashes", hash > 0);
        match step {
            Step::Add(n) => check_eq!("adds", subject(|| table.add(n)), Ok(())),
            Step::Name { text } => check!("names", subject(|| sizes::name(&text))),
        }
    }
    output!("table", table);
    let sum = subject(|| table.low() + table.high()).min(subject(|| Some(table.top()?)).unwrap());
    check!("is {small}", diff(sum, 1).keyed(1), "{sum} of {}", subject(Table::size));
});
"#;
        let expected = r#"//! A test for a bug that fuzzing found: oracle "is {small}".

#![allow(unused)]

use sizes::Table;

#[derive(Debug)]
enum Step { Add(u8), Name { text: String } }

#[test]
fn bug() {
    let steps: Vec<Step> = vec![Step::Add(0), Step::Name { text: "a\n".to_owned() }];
    if !(steps.len() < 9) { return; }
    let mut table = Table::new();
    for step in steps {
        match step {
            Step::Add(n) => { let _ = table.add(n) == Ok(()); },
            Step::Name { text } => {},
        }
    }
    let sum = (table.low() + table.high()).min((|| Some(table.top()?))().unwrap());
    assert_eq!(sum, 1, "is {{small}}: {sum} of {}", Table::size());
}
"#;
        let sources = write(harness, "is {small}", r#"[Add(0), Name { text: "a\n" }]"#).unwrap();
        assert_eq!(sources[0], expected);
        assert!(sources[1].contains("let _ = hash > 0;"), "{}", sources[1]);
    }

    #[test]
    fn a_helper_is_added_and_a_call_may_end_a_range() {
        let harness = r#"fn model_of() {}
            target!(|n: u8| for _ in 0..subject(|| f(n)) { check!("it", model(&[n], g, h)) });"#;
        let source = &write(harness, "it", "1").unwrap()[0];
        assert!(source.contains("in 0..f(n) {") && source.contains("\nfn model<"), "{source}");
    }

    #[test]
    fn another_panic_does_not_count_as_the_failed_check() {
        let failure =
            Failure { oracle: "index".into(), ..Failure::unnamed(Kind::Oracle, "", None) };
        let seen =
            ["at a.rs:1:1:\nindex\n", "failed: index: 3", "at a.rs:1:1:\nindex out of bounds"];
        assert_eq!(seen.map(|it| shows(&failure, Path::new(""), it)), [true, true, false]);
    }

    #[test]
    fn what_has_no_plain_form_is_named() {
        for (harness, reason) in [
            (r#"target!(|n: Odd| check!("it", n.0));"#, "the type `Odd`"),
            (r#"target!(|n: u8| check!("it", vote(n)));"#, "`vote`"),
            (r#"target!(|n: u8| check!("it", diff(n, 1).ulps(2)));"#, "`ulps`"),
            (r#"target!(|n: u8| check!("other", n > 0));"#, "no check with the literal name"),
            (r#"target!(|n: u8| check!("it", oraclefuzz::slow()));"#, "`oraclefuzz`"),
        ] {
            let error = format!("{:#}", write(harness, "it", "1").unwrap_err());
            assert!(error.contains(reason), "{error}");
        }
    }
}
