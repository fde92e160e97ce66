//! Writes a finding's statements as a test file that needs only the subject, and sees whether the test fails.

use std::fmt;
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
        all.matches(&format!("mut {name}")).count() == 1
            && all.matches(&format!("{name}.")).count()
                == all.matches(&format!("{name}.clone()")).count()
    };
    match name.filter(is_unchanged) {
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
    let endings = endings(target, setup, None, &sources)?;
    if let Some((source, _)) =
        sources.iter().zip(endings).find(|it| matches!(it.1, Ending::Fails(_)))
    {
        return Ok(source.replacen(
            &format!("fn {TEST}()"),
            &format!("fn {}()", name.replace('-', "_")),
            1,
        ));
    }
    bail!(
        "{} has no program that fails under plain `cargo test`; `cargo oraclefuzz auto` writes one if it can",
        cause.id
    )
}

/// What comes of a program under plain `cargo test`.
#[derive(PartialEq, Eq)]
pub enum Ending {
    /// The text is the compiler's error.
    DoesNotCompile(String),
    Hangs,
    Passes,
    /// The text is what the program printed.
    Fails(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DoesNotCompile(error) => write!(f, "does not compile: {error}"),
            Self::Hangs => f.write_str("does not end"),
            Self::Passes => f.write_str("passes under plain `cargo test`"),
            Self::Fails(_) => f.write_str("fails too"),
        }
    }
}

/// Builds and runs the `sources`, on the subject or on another `version` of it.
pub fn endings(
    target: &Target,
    setup: &Setup,
    version: Option<&str>,
    sources: &[String],
) -> Result<Vec<Ending>> {
    let tests = PlainTests::build(target, setup, version, sources)?;
    let ending = |number| match (tests.errors.get(&number), &tests.program) {
        (None, Some(program)) => run(program, number),
        (error, _) => Ok(Ending::DoesNotCompile(error.cloned().unwrap_or_default())),
    };
    (0..sources.len()).map(ending).collect()
}

/// Runs the test of the file with this `number` in `program`, confined.
fn run(program: &Path, number: usize) -> Result<Ending> {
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
        (false, _) => Ending::Hangs,
        (true, true) => Ending::Passes,
        (true, false) => Ending::Fails(String::from_utf8_lossy(&text).into_owned()),
    })
}
