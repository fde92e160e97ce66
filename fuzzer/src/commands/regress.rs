//! `regress`: turns a cause into a regression test.

use std::path::Path;
use std::{fs, slice};

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_analysis::property_tests::regression::Regression;
use oraclefuzz_analysis::triage::context::TriageContext;
use oraclefuzz_analysis::{auto, regression, standalone};
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::deadline::Cancelled;
use oraclefuzz_base::display::{escape_lines, show_path};
use oraclefuzz_base::notices::note;
use oraclefuzz_project::build::is_of_other_fuzzer;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::fuzz_package::tests::Test;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, Finding};

use super::Answer;
use crate::cli;
use crate::console::say;
use crate::json::path_text;
use crate::json::regress::Regress;

pub fn regress(target: &Target, options: &cli::Regress) -> Result<Answer> {
    target.needs_sources()?;
    ensure!(
        !is_of_other_fuzzer(target),
        "a target of afl.rs or honggfuzz-rs is a program, which no test can call; `replay` runs a saved input, and fails if that does"
    );
    let ids = slice::from_ref(&options.item.id);
    let mut context = TriageContext::open(target, &options.setup, ids)?;
    ensure!(!context.triage(ids, None)?.was_cut, Cancelled);
    let (finding, cause) = context.known.find_cause(&options.item.id)?;
    if let Some(doubt) = context.known.doubt(finding, Some(cause)) {
        bail!("{} is {doubt}", cause.id);
    }
    ensure!(
        !is_by_person(&cause.failure)
            || target.native_harness().is_none() && !context.built.library.wants_confinement,
        "only a person has judged {}, and a test of wrong outputs needs a Rust harness of your own; state what is wrong as a check",
        cause.id
    );
    let stem = target.name.rsplit("::").next().unwrap_or_default();
    let name = options
        .test_name
        .clone()
        .unwrap_or_else(|| format!("{stem}_{}", cause.id).replace(['-', '+'], "_"));
    if let Some(test) = target.test() {
        return write_pinned(&context, test, cause, &name, options.out.as_deref());
    }
    if let Some(harness) = target.native_harness() {
        return write_native(&context, cause, &name, harness, options.out.as_deref());
    } else if options.standalone || context.built.library.wants_confinement {
        // A test that replays a generated harness would run its calls unconfined, and would go stale with the harness.
        return write_standalone(&context, (finding, cause), &name, options.out.as_deref());
    }
    let test =
        regression::Test::new(target, &context.built, &context.store, (finding, cause), &name)?;
    note("Checking that the test fails under plain `cargo test`.");
    test.write_if_red()?;
    let (path, command) = (show_path(&test.path), test.command());
    say(format_args!(
        "Wrote {path}. It fails now, and passes once {}:\n  {command}",
        passing_condition(&cause.failure)
    ));
    let test = path_text(&test.path);
    Ok(Answer::clean(&Regress { cause: &cause.id, test, name: &name, command: Some(&command) }))
}

/// Writes the standalone test of `cause` to `out`, or else among the fuzz package's tests.
fn write_standalone(
    context: &TriageContext<'_>,
    (finding, cause): (&Finding, &Cause),
    name: &str,
    out: Option<&Path>,
) -> Result<Answer> {
    let TriageContext { target, built, .. } = context;
    regression::check_name(name)?;
    let path =
        out.map_or_else(|| target.project.folder.join(format!("tests/{name}.rs")), Path::to_owned);
    prepare_out(&path)?;
    note("Checking that the test fails under plain `cargo test`.");
    let source = if built.library.wants_confinement {
        auto::regression_test(target, &built.setup, (finding, cause), name)?
    } else {
        standalone::verified(target, built, cause, name).with_context(|| {
            format!(
                "{} has no standalone test (`regress` without --standalone may still work)",
                cause.id
            )
        })?
    };
    ensure!(
        !prepare_out(&path)? || fs::read(&path).is_ok_and(|it| it == source.as_bytes()),
        "{} exists already; remove it, or name another file with --out",
        show_path(&path)
    );
    write_whole(&path, source.as_bytes(), Durability::Kill)?;
    say(format_args!(
        "Wrote {}. It fails now. It needs only the crates that it names, so it can go into any `tests` folder that has them.",
        show_path(&path)
    ));
    Ok(Answer::clean(&Regress { cause: &cause.id, test: path_text(&path), name, command: None }))
}

/// Keeps the cause of a property `test` failing, in the user's own package. It refuses an `out`.
fn write_pinned(
    context: &TriageContext<'_>,
    test: &Test,
    cause: &Cause,
    name: &str,
    out: Option<&Path>,
) -> Result<Answer> {
    let TriageContext { target, built, store, .. } = context;
    regression::check_name(name)?;
    ensure!(
        out.is_none(),
        "a property test needs the names around it, so its case has no standalone file; leave out --out"
    );
    note("Checking that the case fails under plain `cargo test`.");
    let pinned =
        Regression::of(target, test, &built.setup, store, cause, name).with_context(|| {
            format!(
                "no test was written for the case {}, which you can still put into a test by hand",
                cause.smallest.decoded
            )
        })?;
    pinned.write()?;
    let (path, command) = (show_path(&pinned.path), &pinned.command);
    let done = match &pinned.source {
        Some(source) => {
            format!("{}\n\nAdded this test to {path}", escape_lines(&source.replace('\r', ""), ""))
        }
        None => format!("Saved the input as {path}, where the test replays it"),
    };
    say(format_args!("{done}. It fails now, and passes once the cause is fixed:\n  {command}"));
    Ok(Answer::clean(&Regress {
        cause: &cause.id,
        test: path_text(&pinned.path),
        name,
        command: Some(command),
    }))
}

/// Writes the test of a C or C++ `harness`, in the harness's own language. It is always standalone.
fn write_native(
    context: &TriageContext<'_>,
    cause: &Cause,
    name: &str,
    harness: &Path,
    out: Option<&Path>,
) -> Result<Answer> {
    let TriageContext { target, built, store, .. } = context;
    regression::check_name(name)?;
    let usual = target.project.folder.join("tests").join(name);
    let path =
        out.map_or(usual.with_extension(harness.extension().unwrap_or_default()), Path::to_owned);
    note("Checking that the test fails as a plain program.");
    let command = regression::native::write_if_red(target, built, store, cause, &path)?;
    let how =
        command.as_ref().map_or(". Link it with the harness and your library.".to_owned(), |it| {
            format!(":\n  {it}")
        });
    say(format_args!(
        "Wrote {}. It fails now, and passes once {}{how}",
        show_path(&path),
        passing_condition(&cause.failure)
    ));
    let test = path_text(&path);
    Ok(Answer::clean(&Regress { cause: &cause.id, test, name, command: command.as_deref() }))
}

fn passing_condition(failure: &oraclefuzz_feedback::Failure) -> &'static str {
    if is_by_person(failure) { "the outputs change, rightly or not" } else { "the cause is fixed" }
}
