//! Shows what `auto` has called and found.

use std::collections::BTreeMap;

use oraclefuzz_analysis::auto::{Basis, Explained, Report};
use oraclefuzz_base::display::{count, counted, escape, shorten, show_path};
use oraclefuzz_project::generate::{Generated, Origin};
use oraclefuzz_store::failure_summary::title;

use crate::console::{BAD, CAUTION, STRONG};

/// The terminal shows this many reasons for skipping, and this many functions for each.
const MOST_REASONS: usize = 8;
const MOST_NAMES: usize = 3;
/// This many findings are shown with their programs, and the others in one line each.
const MOST_IN_FULL: usize = 12;
/// The most characters of a statement.
const LONGEST_LINE: usize = 240;

pub fn warnings(generated: &Generated, report: &Report) -> Vec<String> {
    let unconfirmed = report.unconfirmed.iter().map(|(finding, why)| {
        format!(
            "{} is not reported, because {why}; see `{}`",
            title(&finding.failure),
            generated.target.command_on("show", &finding.id)
        )
    });
    let nothing_called = (report.functions.called + report.trait_methods.called == 0).then(|| {
        format!("no function of {} was called, so nothing is known of it", generated.package())
    });
    let stopped = report.was_stopped.then(|| "the search was stopped early".to_owned());
    unconfirmed.chain(nothing_called).chain(stopped).collect()
}

/// Tells of a harness that has not been run.
pub fn written(generated: &Generated, report: &Report) -> Vec<String> {
    let in_harness = generated
        .functions
        .values()
        .filter(|it| it.origin == Origin::Own && it.obstacle.is_none())
        .count();
    let all = counted(report.functions.public as u64, "safe public function");
    let first = format!(
        "{} has calls for {in_harness} of the {all} of {}.",
        show_path(generated.harness()),
        escape(generated.package())
    );
    [first].into_iter().chain(skipped(report)).collect()
}

pub fn results(generated: &Generated, report: &Report, against: Option<&str>) -> Vec<String> {
    let mut parts = Vec::from_iter(
        report.findings.iter().enumerate().map(|(rank, it)| finding(it, rank < MOST_IN_FULL)),
    );
    let (own, others, [promised, guessed, dropped]) =
        (report.functions, report.trait_methods, report.laws);
    parts.push(format!(
        "\nIn {}, called {} of the {} of {}, and {} of the {} that it has for other crates' traits.",
        counted(report.executions, "run"),
        count(own.called as u64),
        counted(own.public as u64, "safe public function"),
        escape(generated.package()),
        count(others.called as u64),
        count(others.public as u64),
    ));
    parts.extend(skipped(report));
    if against.is_none() {
        let (promised, dropped) = (counted(promised as u64, "promised law"), count(dropped as u64));
        parts.push(format!("The harness has {promised} and {guessed} guessed. Wrong guesses that were dropped: {dropped}."));
    }
    let hidden = report.hidden.iter().take(MOST_REASONS);
    parts.extend(
        hidden.map(|(function, what)| escape(&format!("  Not reported of {function}: {what}"))),
    );
    if let Some(more) = report.hidden.len().checked_sub(1) {
        let more = more
            .checked_sub(MOST_REASONS)
            .map_or(String::new(), |it| format!(", and {} more", it + 1));
        parts.push(format!("{} has those lessons{more}.", show_path(generated.lessons())));
    }
    parts.extend(
        (report.suppressed > 0).then(|| {
            format!("Suppressions cover {}.", counted(report.suppressed as u64, "finding"))
        }),
    );
    parts.push(match (report.findings.first(), against) {
        (None, None) => "Nothing was found. That says little of what no law covers.".to_owned(),
        (None, Some(other)) => format!("No call was seen to differ from {}.", escape(other)),
        (Some(first), _) => format!(
            "{BAD}{}.{BAD:#} Each program is a test file that fails. To look for the faulty line:\n  {}",
            counted(report.findings.len() as u64, "finding"),
            generated.target.command_on("triage", &first.finding.id)
        ),
    });
    parts
}

fn finding(it: &Explained, is_in_full: bool) -> String {
    let rarity = match it.share {
        Some(share) if share >= 0.005 => format!("in {:.0}% of random cases", 100.0 * share),
        _ => "seldom".to_owned(),
    };
    let basis = match it.basis {
        Basis::Promise => "a promised law is broken: ".to_owned(),
        Basis::Guess => format!("{CAUTION}a guess{CAUTION:#} that fails {rarity}: "),
        Basis::Panic => "with no word of it in its docs, ".to_owned(),
        Basis::Difference | Basis::Crash => String::new(),
    };
    let heading = format!("{STRONG}{}{STRONG:#}  {basis}{}", it.finding.id, escape(&it.title()));
    if !is_in_full {
        return heading;
    }
    let statements = String::from_iter(
        it.statements
            .iter()
            .map(|it| format!("\n      {}", escape(&shorten(it, LONGEST_LINE, "…")))),
    );
    format!(
        "\n{heading}{statements}\n  Here, {}\n  Program: {}",
        escape(&it.detail),
        show_path(&it.program)
    )
}

/// Lists the commonest reasons for which functions were not called.
fn skipped(report: &Report) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    report
        .skipped
        .iter()
        .for_each(|(function, reason)| by_reason.entry(reason).or_default().push(function));
    let mut reasons = Vec::from_iter(by_reason);
    reasons.sort_by_key(|(_, functions)| std::cmp::Reverse(functions.len()));
    let line = |(reason, functions): &(&str, Vec<&str>)| {
        let more = functions
            .len()
            .checked_sub(MOST_NAMES + 1)
            .map(|it| format!(" and {} more", it + 1))
            .unwrap_or_default();
        escape(&format!(
            "  Skipped {}{more}: {reason}",
            functions[..functions.len().min(MOST_NAMES)].join(", ")
        ))
    };
    let rest = reasons.get(MOST_REASONS..).filter(|it| !it.is_empty());
    let rest = rest.map(|it| {
        format!(
            "  --json lists {} more, for other reasons.",
            it.iter().map(|it| it.1.len()).sum::<usize>()
        )
    });
    reasons.iter().take(MOST_REASONS).map(line).chain(rest).collect()
}
