//! Writes JUnit XML, with a test case for each oracle and for each other kind of finding that was
//! met.
//!
//! Jenkins fails a file that has no test case. So if there would be none, one test case stands for
//! the whole campaign.

use std::time::Duration;

use anyhow::Result;
use oraclefuzz_base::display::{count, counted, escape};
use oraclefuzz_store::database::{OracleCounts, Standing, Verdicts};
use oraclefuzz_store::known_findings::id_of;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Entry, NO_RUN, Report, shown};

const CAMPAIGN_CASE: &str = "runs without a finding";

/// Returns the whole file, with a suite for each report.
pub fn suites(reports: &[Report<'_>]) -> Result<String> {
    let mut junit = quick_junit::Report::new("oraclefuzz");
    junit.add_test_suites(reports.iter().map(suite).collect::<Result<Vec<_>>>()?);
    Ok(junit.to_string()?)
}

fn suite(report: &Report<'_>) -> Result<TestSuite> {
    let entries = report.open_entries();
    let counted = report.oracles().into_iter().map(|it| (&it.name, Some(it)));
    let oracles = counted.chain(report.uncounted().into_iter().map(|name| (name, None)));
    let mut suite = TestSuite::new(&report.target.name);
    suite.set_time(Duration::try_from_secs_f64(report.summary.seconds).unwrap_or_default());
    suite.add_test_cases(oracles.map(|(name, counts)| {
        let own = entries.iter().copied().filter(|entry| entry.finding.failure.oracle == *name);
        let mut case = TestCase::new(shown(&escape(name)), status(report, own.collect(), counts));
        case.set_classname(&report.target.name);
        if let Some(&OracleCounts { verdicts: Verdicts { passed, failed, unknown }, .. }) = counts {
            let [passed, failed, unknown] = [passed, failed, unknown].map(count);
            case.set_system_out(format!("{passed} passed, {failed} failed, {unknown} unknown"));
        }
        case
    }));
    if suite.test_cases.is_empty() || report.doubt().is_some() {
        suite.add_test_case(campaign_case(report)?);
    }
    Ok(suite)
}

/// Returns the test case for the whole campaign. The case is an error if the campaign has checked
/// little or nothing. It passes if the campaign has no open finding, and its last `run` or a merged
/// node has run the current build. Otherwise it is skipped.
fn campaign_case(report: &Report<'_>) -> Result<TestCase> {
    let shifts = report.store.merge_record()?.shifts;
    let mut builds = report.summary.build.iter().chain(shifts.values().map(|it| &it.shift.build));
    let doubt = if report.runs() == 0 {
        Some(NO_RUN)
    } else if report.known.findings.iter().any(|finding| !finding.fixed) {
        Some("the campaign has open findings that this report leaves out")
    } else if !builds.any(|build| Some(build) == report.build) {
        Some("the campaign's last runs were of another build")
    } else {
        None
    };
    let mut status = doubt.map_or_else(TestCaseStatus::success, skipped);
    if let Some(reason) = report.doubt() {
        status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(reason);
    }
    let mut case = TestCase::new(CAMPAIGN_CASE, status);
    case.set_classname(&report.target.name);
    case.set_system_out(format!("{} in the whole campaign", counted(report.runs(), "run")));
    Ok(case)
}

fn skipped(reason: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(reason);
    status
}

/// Returns the status of one oracle's test case. An oracle that has checked nothing, or whose
/// failures are all suppressed, has not passed and is therefore skipped.
fn status(
    report: &Report<'_>,
    entries: Vec<Entry<'_>>,
    counts: Option<&OracleCounts>,
) -> TestCaseStatus {
    let (suppressed, open): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| report.known.is_suppressed(it.finding, it.cause));
    let describe = |entries: &[Entry<'_>]| {
        let text =
            |it: &Entry<'_>| format!("{}: {}", id_of(it.finding, it.cause), it.text(report.known));
        Vec::from_iter(entries.iter().map(text))
            .join("\n\n")
            .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
    };
    let (mut status, message, entries) = match (open.first(), counts.map(OracleCounts::standing)) {
        (Some(first), _) => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_type(first.finding.failure.kind.name());
            let doubt = report
                .known
                .doubt(first.finding, first.cause)
                .map(|it| format!(" ({})", it.status()));
            let (failures, input) = (counted(open.len() as u64, "failure"), shown(first.decoded()));
            (status, format!("{failures}, such as for {input}{}", doubt.unwrap_or_default()), open)
        }
        _ if !suppressed.is_empty() => {
            (TestCaseStatus::skipped(), "suppressed".to_owned(), suppressed)
        }
        // An oracle that must never be reached counts as held from the start.
        (_, Some(Standing::Held)) if report.runs() == 0 => return skipped(NO_RUN),
        (_, Some(Standing::Held | Standing::SometimesTrue) | None) => {
            return TestCaseStatus::success();
        }
        (_, Some(Standing::Broken)) => (
            TestCaseStatus::skipped(),
            "it failed in the campaign, but no finding of it is open here".to_owned(),
            open,
        ),
        (_, Some(idle)) => (TestCaseStatus::skipped(), idle.name().to_owned(), open),
    };
    status.set_message(message);
    if !entries.is_empty() {
        status.set_description(describe(&entries));
    }
    status
}
