//! Shows what has become of many targets that were fuzzed in one call.

use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_base::display::{count, counted, seconds, show_path};
use oraclefuzz_base::formats::settings::RunSettings;
use oraclefuzz_project::fuzz_package::Target;

use super::{coverage, finding};
use crate::console::{BAD, CAUTION, GOOD, table};
use crate::outcome::{Outcome, Ran};

fn row(outcome: &Outcome) -> Vec<String> {
    let Ok(Ran { status, has_failed, doubts, .. }) = &outcome.result else {
        return [
            &*outcome.target.name,
            "-",
            "-",
            "-",
            if outcome.was_stopped { "NOT RUN" } else { "ERROR" },
        ]
        .map(String::from)
        .into();
    };
    let result = match (has_failed, doubts.is_empty()) {
        (true, _) => "FAILED",
        (false, true) => "nothing failed",
        (false, false) => "INCONCLUSIVE",
    };
    vec![
        outcome.target.name.clone(),
        seconds(status.seconds),
        count(status.executions),
        count(status.edges),
        result.into(),
    ]
}

pub fn opening(targets: usize, seed: u64, budget: &RunSettings) -> String {
    let until = match (budget.time, budget.runs) {
        (Some(time), _) => format!(", for {} in all.", seconds(time.as_secs_f64())),
        (None, Some(runs)) => format!(", for {} each.", counted(runs, "run")),
        (None, None) => ". Ctrl-C stops them, and loses nothing.".to_owned(),
    };
    format!("Fuzzing {} with seed {seed}{until}", counted(targets as u64, "target"))
}

/// Returns a table of the tests among `targets`, if there are any.
pub fn list(targets: &[Target]) -> Option<String> {
    let tests = targets.iter().filter_map(Target::test);
    let rows = Vec::from_iter(tests.map(|it| {
        vec![
            it.name.clone(),
            it.framework().to_owned(),
            format!("{}:{}", show_path(&it.file), it.lines[0]),
        ]
    }));
    (!rows.is_empty()).then(|| table(&["Test", "Framework", "Where"], &[], &rows))
}

/// Returns the tables of targets, of findings and of changed lines, and then the verdict. A target is called `heading`.
pub fn results(
    heading: &str,
    outcomes: &[Outcome],
    changes: Option<&Changes>,
    skipped: usize,
) -> Vec<String> {
    let rows = Vec::from_iter(outcomes.iter().map(row));
    let mut parts = vec![format!(
        "\n{}",
        table(&[heading, "Time", "Runs", "Edges", "Result"], &[1, 2, 3], &rows)
    )];
    let ran = Vec::from_iter(
        outcomes.iter().filter_map(|it| Some((&it.target, it.result.as_ref().ok()?))),
    );
    parts.extend(
        finding::across(ran.iter().map(|(target, it)| (*target, it.findings.clone())))
            .map(|it| format!("\n{it}")),
    );
    parts.extend(changes.into_iter().flat_map(coverage::changed));

    let all = counted(outcomes.len() as u64, &heading.to_lowercase());
    let runs = counted(ran.iter().map(|it| it.1.status.executions).sum(), "run");
    let failed = Vec::from_iter(ran.iter().filter(|it| it.1.has_failed));
    let is_unsure = skipped > 0
        || outcomes.iter().any(|it| !it.result.as_ref().is_ok_and(|it| it.doubts.is_empty()));
    parts.push(match failed.first() {
        Some((first, _)) => {
            let triage = first.command_for_all("triage");
            format!("\n{BAD}{} of {all} failed{BAD:#} in {runs}. For causes and suspect lines: {triage}", failed.len())
        }
        None if is_unsure => format!("\n{CAUTION}INCONCLUSIVE:{CAUTION:#} nothing failed in {runs}. Mind the warnings above."),
        None => format!("\n{GOOD}Nothing failed{GOOD:#} in {runs} of {all}."),
    });
    parts
}
