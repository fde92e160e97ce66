//! Writes a finding's statements as a test file that needs only the subject, and sees whether the test fails.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use oraclefuzz_base::display::escape;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::build::PlainTests;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::confinement;
use oraclefuzz_store::database::{Cause, Finding};
use oraclefuzz_store::failure_summary::title;
use syn::parse::Parser;
use syn::spanned::Spanned;

use crate::law_sources::laws_in;

/// The name of the test in each file.
const TEST: &str = "finding";
/// A program that takes longer than this is stopped, and confirms nothing.
const TIME: Duration = Duration::from_secs(5);

/// Returns the file for `statements`. The `heading` says what is wrong.
pub fn source(heading: &str, statements: &[String]) -> String {
    let code = statements.concat();
    let body = String::from_iter(
        statements.iter().map(|it| format!("    {}\n", without_needless_mut(it, &code))),
    );
    // A call that fails ends the test, which then passes.
    let test = match code.contains("?;")
        || code.contains("?,")
        || code.contains("?)")
        || code.contains("?.")
    {
        true => format!(
            "fn {TEST}() {{\n    calls();\n}}\n\nfn calls() -> Option<()> {{\n{body}    Some(())\n}}\n"
        ),
        false => format!("fn {TEST}() {{\n{body}}}\n"),
    };
    let heading = String::from_iter(heading.lines().map(|line| format!("//! {line}\n")));
    format!("{heading}\n#![allow(warnings, clippy::all)]\n\n#[test]\n{test}{}", laws_in(&code))
}

/// Parts the statements that stand together in one item.
pub fn one_to_a_line(statements: &[String]) -> Vec<String> {
    let parted = |code: &String| match syn::Block::parse_within.parse_str(code) {
        Ok(all) => all.iter().map(|it| code[it.span().byte_range()].to_owned()).collect(),
        Err(_) => vec![code.clone()],
    };
    statements.iter().flat_map(parted).collect()
}

fn without_needless_mut(statement: &str, all: &str) -> String {
    let name = statement
        .strip_prefix("let mut ")
        .and_then(|it| it.split_once(" = "))
        .map(|it| it.0)
        .filter(|it| !it.contains(':'));
    let is_unchanged = |name: &&str| {
        !all.contains(&format!("mut {name}")[..])
            || all.matches(&format!("mut {name}")).count() == 1
    };
    match name.filter(is_unchanged).filter(|name| {
        all.matches(&format!("{name}.")).count() == all.matches(&format!("{name}.clone()")).count()
    }) {
        Some(_) => statement.replacen("mut ", "", 1),
        None => statement.to_owned(),
    }
}

/// Returns where the program of a finding is kept.
pub fn path_of(target: &Target, finding: &Finding) -> PathBuf {
    target.work_folder.join(format!("programs/{}/finding_{}.rs", target.name, finding.id))
}

/// Returns the source of a test `name` for a cause in a generated harness, which has been seen to fail. That is the program
/// which `auto` wrote for the cause's finding, or else the statements of the cause's own input.
pub fn regression_test(
    target: &Target,
    setup: &Setup,
    (finding, cause): (&Finding, &Cause),
    name: &str,
) -> Result<String> {
    let heading =
        format!("A test for a bug that fuzzing found: {}.", escape(&title(&cause.failure)));
    let own = source(&heading, &one_to_a_line(std::slice::from_ref(&cause.smallest.decoded)));
    let sources =
        Vec::from_iter(std::fs::read_to_string(path_of(target, finding)).into_iter().chain([own]));
    let tests =
        PlainTests::build(target, setup, &Vec::from_iter(sources.iter().map(String::as_str)))?;
    for (number, source) in
        sources.iter().enumerate().filter(|(number, _)| !tests.errors.contains_key(number))
    {
        if tests
            .program
            .as_ref()
            .map(|it| failure(it, number))
            .transpose()?
            .is_some_and(|it| it.is_ok())
        {
            return Ok(source.replacen(
                &format!("fn {TEST}()"),
                &format!("fn {}()", name.replace('-', "_")),
                1,
            ));
        }
    }
    bail!(
        "{} has no program that fails under plain `cargo test`; `cargo oraclefuzz auto` writes one if it can",
        cause.id
    )
}

/// Runs the test of the file with this `number` in `program`, confined. Returns what it printed if it fails, and else says what it did.
pub fn failure(program: &Path, number: usize) -> Result<Result<String, &'static str>> {
    let scratch = confinement::scratch_folder()?;
    let mut printed = std::fs::File::create_new(scratch.path().join("printed"))?;
    let mut command = Command::new(program);
    command
        .args(["--exact", &format!("file_{number}::{TEST}"), "--nocapture"])
        .env("RUST_BACKTRACE", "0");
    confinement::work_in(
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(printed.try_clone()?),
        scratch.path(),
    );
    let (mut child, start) = (
        confinement::in_confined_thread(scratch.path(), Some(program), || command.spawn())??,
        Instant::now(),
    );
    while child.try_wait()?.is_none() && start.elapsed() < TIME {
        std::thread::sleep(Duration::from_millis(2));
    }
    let has_ended = child.try_wait()?.is_some();
    let _ = child.kill();
    let (status, mut text) = (child.wait()?, Vec::new());
    printed.rewind()?;
    printed.take(1 << 20).read_to_end(&mut text)?;
    Ok(match (has_ended, status.success()) {
        (false, _) => Err("its program does not end"),
        (true, true) => Err("its program passes under plain `cargo test`"),
        (true, false) => Ok(String::from_utf8_lossy(&text).into_owned()),
    })
}
