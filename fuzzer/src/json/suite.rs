//! The JSON of `run --all` and of `test`.

use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_analysis::property_tests;
use oraclefuzz_project::fuzz_package::Target;
use serde::Serialize;
use serde_json::{Value, json};

use super::coverage::Changed;
use super::path_text;
use crate::outcome::Outcome;

/// What `run --all` prints.
#[derive(Serialize)]
pub struct All<'a> {
    targets: Vec<Member<'a>>,
    #[serde(flatten)]
    whole: Whole,
}

/// What `test` prints.
#[derive(Serialize)]
pub struct Tests<'a> {
    /// The tests that can be fuzzed.
    tests: Vec<Member<'a>>,
    /// The tests, and whole crates of tests, that cannot.
    skipped: Vec<Skipped<'a>>,
    /// These fields are absent with `--list`.
    #[serde(flatten)]
    whole: Option<Whole>,
}

#[derive(Serialize)]
struct Whole {
    seed: u64,
    /// The runs of all targets.
    executions: u64,
    /// The changed lines, if `--in-diff` was given.
    changed: Option<Changed>,
}

#[derive(Serialize)]
struct Member<'a> {
    /// The name that every other command takes.
    name: &'a str,
    /// These fields are absent unless the target is a test.
    #[serde(flatten)]
    test: Option<Test<'a>>,
    /// All that `run` prints. A target that has not run has only `executions` and `findings`.
    #[serde(flatten)]
    run: Value,
    /// Why the target was not fuzzed to the end.
    error: Option<&'a str>,
}

#[derive(Serialize)]
struct Test<'a> {
    /// `proptest`, `quickcheck`, `bolero`, `arbtest`, or `oraclefuzz` for a `target!`.
    framework: &'a str,
    package: &'a str,
    file: String,
    line: u32,
}

#[derive(Serialize)]
struct Skipped<'a> {
    name: &'a str,
    /// The framework, if the test was seen to reach one.
    framework: Option<&'a str>,
    reason: &'a str,
}

impl<'a> Member<'a> {
    fn idle(target: &'a Target) -> Self {
        let test = target.test().map(|it| Test {
            framework: it.framework(),
            package: &it.binary.package,
            file: path_text(&it.file),
            line: it.lines[0],
        });
        Self {
            name: &target.name,
            test,
            run: json!({ "executions": 0, "findings": [] }),
            error: None,
        }
    }

    fn new(Outcome { target, result, .. }: &'a Outcome) -> Self {
        match result {
            Ok(ran) => Self { run: ran.object.clone(), ..Self::idle(target) },
            Err(error) => Self { error: Some(error), ..Self::idle(target) },
        }
    }
}

impl<'a> All<'a> {
    pub fn new(seed: u64, outcomes: &'a [Outcome], changes: Option<&Changes>) -> Self {
        let executions =
            outcomes.iter().flat_map(|it| &it.result).map(|it| it.status.executions).sum();
        Self {
            targets: outcomes.iter().map(Member::new).collect(),
            whole: Whole { seed, executions, changed: changes.map(Changed::new) },
        }
    }
}

impl<'a> Tests<'a> {
    pub fn listed(targets: &'a [Target], skipped: &'a [property_tests::Skipped]) -> Self {
        let skipped = skipped.iter().map(|it| Skipped {
            name: &it.name,
            framework: it.framework.as_deref(),
            reason: &it.reason,
        });
        Self {
            tests: targets.iter().map(Member::idle).collect(),
            skipped: skipped.collect(),
            whole: None,
        }
    }

    pub fn new(
        seed: u64,
        outcomes: &'a [Outcome],
        changes: Option<&Changes>,
        skipped: &'a [property_tests::Skipped],
    ) -> Self {
        let All { targets, whole } = All::new(seed, outcomes, changes);
        Self { tests: targets, whole: Some(whole), ..Self::listed(&[], skipped) }
    }
}
