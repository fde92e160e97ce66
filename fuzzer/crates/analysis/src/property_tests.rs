//! Builds the tests of a workspace, and finds out which of them have properties that can be fuzzed.
//!
//! A test is run here only if its code refers to a framework's loop, and then without its cases. No other test runs.

mod pinning;
pub mod regression;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{escape, show_path};
use oraclefuzz_base::formats::settings::{Sanitizer, SetupSettings};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::fuzz_package::Project;
use oraclefuzz_project::fuzz_package::tests::{self, Property, Test, TestBinary};
use oraclefuzz_project::property_tests::Workspace;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::last_run::open_store;

/// The time that a test has for all that it does besides its cases.
const SURVEY_TIME: Duration = Duration::from_secs(20);
/// One byte of an input chooses among the properties of a test.
const MOST_PROPERTIES: usize = 256;
/// The reason for a test with one fixed case, such as `regress` writes. Plain `cargo test` covers it, so nothing is said of it.
const IS_EXAMPLE: &str = "it has only one case";
/// This many tests are listed in one trip to the worker.
const BATCH: usize = 256;

/// A test, or a whole crate of tests, that is not fuzzed.
#[derive(Debug)]
pub struct Skipped {
    pub name: String,
    /// The framework, if the test was seen to reach one.
    pub framework: Option<String>,
    pub reason: String,
    /// Whether the reason is a failure of the build or of the tool.
    pub is_error: bool,
}

#[derive(Debug, Default)]
pub struct Found {
    /// The names of the tests that can be fuzzed, sorted.
    pub names: Vec<String>,
    pub skipped: Vec<Skipped>,
}

/// A test as its harness lists it.
struct Listed {
    position: usize,
    test: Test,
    /// `should_panic`, `ignore` or nothing.
    mark: String,
    /// Where its function lies, counted from the harness's entry.
    distance: u64,
}

/// Looks for the property tests whose names hold `filter`, and brings the project's list of them up to date.
pub fn find(
    workspace: &Workspace,
    project: &Project,
    filter: &str,
    flags: &SetupSettings,
) -> Result<Found> {
    let (mut found, mut all, mut failed) = (Found::default(), Vec::<Test>::new(), Vec::new());
    let skip = |binary: &TestBinary, reason, is_error| Skipped {
        name: binary.title(),
        framework: None,
        reason,
        is_error,
    };
    found.skipped.extend(
        workspace.refused.iter().map(|(binary, reason)| skip(binary, (*reason).to_owned(), false)),
    );
    for binary in &workspace.binaries {
        note(format_args!("Building the tests of {}.", escape(&binary.title())));
        match in_binary(binary, project, filter, flags, &mut found.skipped) {
            Ok(tests) => all.extend(tests),
            Err(error) => {
                found.skipped.push(skip(binary, format!("{error:#}"), true));
                failed.push(binary);
            }
        }
    }
    // A module and an integration test may have the same name.
    let mut names = BTreeSet::new();
    for test in &mut all {
        while !names.insert(test.name.clone()) {
            test.name.push('+');
        }
    }
    let was_looked_for = |it: &Test| {
        workspace.packages.contains(&it.binary.package)
            && it.name.contains(filter)
            && !failed.contains(&&it.binary)
    };
    let (gone, others): (Vec<_>, Vec<_>) = tests::read(&project.folder)
        .into_iter()
        .filter(|it| !names.contains(&it.name))
        .partition(was_looked_for);
    for target in gone.iter().flat_map(|it| project.clone().target(&it.name, None)) {
        if open_store(&target)
            .and_then(|it| it.findings())
            .is_ok_and(|all| all.iter().any(|it| !it.fixed))
        {
            let folder = show_path(target.store_folder());
            warn(format_args!(
                "{} is no longer fuzzed, so its open findings are no longer listed; their inputs stay in {folder}",
                target.name
            ));
        }
    }
    tests::write(&project.folder, &Vec::from_iter(others.into_iter().chain(all)))?;
    found.names.extend(names);
    Ok(found)
}

fn in_binary(
    binary: &TestBinary,
    project: &Project,
    filter: &str,
    flags: &SetupSettings,
    skipped: &mut Vec<Skipped>,
) -> Result<Vec<Test>> {
    let (name, path, file, lines, properties) =
        (binary.title(), String::new(), PathBuf::new(), [0; 2], Vec::new());
    let whole = Test { name, binary: binary.clone(), path, file, lines, properties };
    let target = project.clone().target_for(whole.clone())?;
    let built = build::build(&target, Setup::default().with(&target.settings.setup).with(flags))?;
    let built = Built {
        sanitized: None,
        setup: Setup { sanitizer: Sanitizer::None, ..built.setup.clone() },
        ..built
    };
    let (functions, mut tests) = (built.library.functions_with_properties()?, Vec::new());
    if functions.is_empty() {
        return Ok(tests);
    }
    let mut replayer = Replayer::isolated(&built, Deadline::default())?;
    replayer.set_timeout(SURVEY_TIME);
    for Listed { position, mut test, mark, distance } in list(&built, &whole)? {
        if !functions.contains(&distance) || !test.name.contains(filter) {
            continue;
        }
        let obstacle = match &*mark {
            "should_panic" => Some("it has #[should_panic], so a failure is what it wants"),
            "ignore" if filter.is_empty() || !test.name.ends_with(filter) => {
                Some("it has #[ignore]; give its name to fuzz it")
            }
            _ => survey(&replayer.describe(format!("survey {position}").as_bytes())?, &mut test),
        };
        match obstacle {
            None => tests.push(test),
            Some(IS_EXAMPLE) => {}
            Some(reason) => {
                let framework = test.properties.first().map(|it| it.framework.clone());
                skipped.push(Skipped {
                    name: test.name,
                    framework,
                    reason: reason.to_owned(),
                    is_error: false,
                });
            }
        }
    }
    Ok(tests)
}

/// Returns all tests of the binary that `whole` stands for, in the order of the source.
fn list(built: &Built, whole: &Test) -> Result<Vec<Listed>> {
    let (mut replayer, mut all) = (Replayer::start(built)?, Vec::new());
    for start in (0..).step_by(BATCH) {
        let questions =
            Vec::from_iter((start..start + BATCH).map(|it| format!("list {it}").into_bytes()));
        let answers = replayer
            .describe_all(&questions)?
            .into_iter()
            .flatten()
            .take_while(|it| !it.is_empty());
        for (position, answer) in (start..).zip(answers) {
            all.push(
                parse(position, &answer, whole)
                    .with_context(|| format!("the harness lists a test as {answer:?}"))?,
            );
        }
        if all.len() < start + BATCH {
            break;
        }
    }
    all.sort_by_key(|it| (it.test.file.clone(), it.test.lines, it.test.path.clone()));
    // A macro may add `#[test]` to a function that has it already.
    all.dedup_by_key(|it| it.test.path.clone());
    for at in 1..all.len() {
        if all[at].test.file == all[at - 1].test.file {
            all[at - 1].test.lines[1] = all[at].test.lines[0];
        }
    }
    Ok(all)
}

fn parse(position: usize, answer: &str, whole: &Test) -> Option<Listed> {
    let [path, file, line, mark, distance] = Vec::from_iter(answer.split('\t'))[..] else {
        return None;
    };
    // The compiler names a file from the top of the workspace.
    let folder = &whole.binary.folder;
    let file = folder
        .ancestors()
        .find_map(|it| it.join(file).canonicalize().ok())
        .unwrap_or(folder.clone());
    let mut test = Test {
        path: path.to_owned(),
        file,
        lines: [line.parse().ok()?, u32::MAX],
        ..whole.clone()
    };
    test.name = format!("{}::{}", whole.name, test.path_in_crate().replace("r#", ""));
    Some(Listed { position, test, mark: mark.to_owned(), distance: distance.parse().ok()? })
}

/// Fills in the properties of `test` from its harness's `answer`. Returns the reason if the test cannot be fuzzed.
fn survey(answer: &str, test: &mut Test) -> Option<&'static str> {
    let mut lines = answer.lines().map(|line| Vec::from_iter(line.split('\t')));
    let first = lines.next().unwrap_or_default();
    let ["surveyed", has_succeeded, has_stray_loop] = first[..] else {
        return Some("even without its cases, it crashes or takes over 20 seconds");
    };
    let (mut repeats, mut varies) = (true, false);
    for fields in lines {
        if let [framework, is_repeatable, has_read, type_name] = fields[..] {
            repeats &= is_repeatable == "true";
            varies |= has_read == "true";
            test.properties
                .push(Property { framework: framework.into(), type_name: type_name.into() });
        }
    }
    if test.properties.len() > MOST_PROPERTIES {
        warn(format_args!(
            "only the first {MOST_PROPERTIES} of the {} properties of {} are fuzzed",
            test.properties.len(),
            test.name
        ));
        test.properties.truncate(MOST_PROPERTIES);
    }
    if test.properties.is_empty() && has_stray_loop == "true" {
        Some("it runs its cases on another thread")
    } else if test.properties.is_empty() {
        Some("it ends before it reaches a property")
    } else if has_succeeded != "true" {
        Some(
            "it fails when its cases are left out, so it expects one to fail, counts them, or fails anyway",
        )
    } else if !repeats {
        Some(
            "its generator has randomness of its own, so an input would not give the same value twice",
        )
    } else {
        (!varies).then_some(IS_EXAMPLE)
    }
}
