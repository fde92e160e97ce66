//! Writes the HTML report: one file, with no script and nothing to fetch.

mod cause;
mod chart;
mod score;
mod suspected_runs;
mod suspects;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use oraclefuzz_analysis::triage::Reach;
use oraclefuzz_base::display::{count, counted, escape, seconds};
use oraclefuzz_project::source_files::short_name;
use oraclefuzz_store::database::Standing;
use oraclefuzz_store::failure_summary::title;

use self::chart::chart;
use self::suspects::Depth;
use super::{Item, Report, headline};

const STYLE: &str = include_str!("style.css");
/// The content security policy. With it, the page runs and fetches nothing even if the escaping has
/// a bug.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// The number of findings that are unfolded when the page loads.
const OPEN: usize = 5;
/// The most causes that are shown with their source and traces.
const IN_FULL: usize = 100;
/// The most unreached functions that are listed.
const FUNCTIONS: usize = 5000;

pub fn page(report: &Report<'_>) -> String {
    let body = html! {
        header { p.faint { "OracleFuzz report" } h1 { (report.target.name) } (tiles(report, "")) }
        main { (sections(report, "")) (unreached(report.reach)) }
        footer.faint {
            "OracleFuzz " (env!("CARGO_PKG_VERSION"))
            @if let Some(build) = &report.summary.build { ", build " (build.to_string()) }
        }
    };
    document(&format!("{}: OracleFuzz report", report.target.name), &body)
}

/// Returns a page with a table of all targets, and then the report of each. Those with findings come first.
pub fn page_of_all(reports: &[Report<'_>]) -> String {
    let mut reports = Vec::from_iter(reports);
    reports.sort_by_key(|it| (it.items.is_empty(), it.doubt().is_none()));
    let title = counted(reports.len() as u64, "target");
    let body = html! {
        header { p.faint { "OracleFuzz report" } h1 { (title) } }
        main {
            .scroll.card { table {
                thead { tr { th { "Target" } th.number { "Runs" } th.number { "Time" } th { "Findings" } } }
                tbody { @for (nth, report) in reports.iter().enumerate() { tr {
                    td { a href={ "#t" (nth) } { (escape(&report.target.name)) } }
                    td.number { (count(report.runs())) } td.number { (seconds(report.summary.seconds)) }
                    td {
                        @for Item { finding, .. } in &report.items { p {
                            span.badge.bad[!report.known.is_suppressed(finding, None)] { (report.known.status(finding, None)) } " " (headline(&finding.failure))
                        } }
                        @if let Some(doubt) = report.doubt() { span.badge.caution { "inconclusive" } " " (doubt) }
                        @else if report.items.is_empty() { span.faint { "none is open" } }
                    }
                } } }
            } }
            @for (nth, report) in reports.iter().enumerate() {
                @let prefix = format!("t{nth}-");
                article.target id={ "t" (nth) } { h1 { (escape(&report.target.name)) } (tiles(report, &prefix)) (sections(report, &prefix)) }
            }
        }
        footer.faint { "OracleFuzz " (env!("CARGO_PKG_VERSION")) ". The command " code { "coverage" } " shows the code that no input reached." }
    };
    document(&format!("{title}: OracleFuzz report"), &body)
}

/// Returns a whole page around `body`.
pub(super) fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

/// Returns the sections about one target. Their ids start with `prefix`.
fn sections(report: &Report<'_>, prefix: &str) -> Markup {
    let known = report.known;
    // A finding whose causes are all listed under older ones has no section of its own.
    let mut items = Vec::from_iter(
        report.items.iter().filter(|item| item.entries().any(|it| report.leads(it))),
    );
    items.sort_by_key(|item| known.is_suppressed(item.finding, None));
    let mut left = IN_FULL;
    let section = |(nth, item)| finding(report, item, nth < OPEN, &mut left);
    let findings = Vec::from_iter(items.into_iter().enumerate().map(section));
    html! {
        section id={ (prefix) "findings" } {
            h2 { "Findings" }
            @if let Some(doubt) = report.doubt() { p.doubt { "This is inconclusive: " (doubt) "." } }
            @else if findings.is_empty() { p { "No finding is open. See below for what was checked." } }
            @for finding in findings { (finding) }
        }
        (suspected_runs::section(report, prefix))
        (oracles(report, prefix))
        (score::section(report, prefix))
        (progress(report, prefix))
    }
}

fn tiles(report: &Report<'_>, prefix: &str) -> Markup {
    let (summary, items) = (&report.summary, &report.items);
    let suppressed = items.iter().filter(|it| report.known.is_suppressed(it.finding, None)).count();
    let causes: usize = items.iter().map(|item| item.causes.len()).sum();
    let roots = items
        .iter()
        .flat_map(Item::entries)
        .filter(|&it| it.cause.is_some() && report.leads(it))
        .count();
    let idle = summary.oracles.iter().filter(|it| it.standing() < Standing::Broken).count();
    let runs = report.runs();
    let plural =
        |number: usize, noun: &str| format!("{noun}{}", if number == 1 { "" } else { "s" });
    html! {
        nav.tiles {
            a.bad[items.len() > suppressed] href={ "#" (prefix) "findings" } {
                b { (count(items.len() as u64)) } (plural(items.len(), "finding"))
                @if suppressed > 0 { ", " (suppressed) " suppressed" }
            }
            a href={ "#" (prefix) "findings" } { b { (count(causes as u64)) } (plural(causes, "cause"))
                @if roots < causes { ", with " (counted(roots as u64, "root")) } }
            @if let suspected @ 1.. = report.suspected.len() {
                a.caution href={ "#" (prefix) "suspected" } { b { (suspected) } (plural(suspected, "suspected run")) }
            }
            a.caution[idle > 0] href={ "#" (prefix) "oracles" } {
                b { (summary.oracles.len()) } (plural(summary.oracles.len(), "oracle"))
                @if idle > 0 { ", " (idle) " idle" }
            }
            @for (score, totals) in report.scores.iter().map(|it| (it, it.totals())) {
                a href={ "#" (prefix) "score" } { b { (totals.percent(totals.killed)) } "of " (escape(&score.header.package)) "'s mutants killed" }
            }
            a href={ "#" (prefix) "progress" } { b { (count(runs)) } "runs in " (seconds(summary.seconds)) }
            @if let Some(reach) = &report.reach {
                a href="#unreached" {
                    b { (count((reach.functions - reach.unreached.len()) as u64)) " of " (count(reach.functions as u64)) }
                    "functions reached"
                }
            }
        }
    }
}

/// Returns the section for one finding. `left` counts down the causes that may still be shown in
/// full.
fn finding(report: &Report<'_>, item: &Item<'_>, is_open: bool, left: &mut usize) -> Markup {
    let in_full = item.causes.len().min(*left);
    *left -= in_full;
    let depth = |nth| if nth < in_full { Depth::Full } else { Depth::Brief };
    let (finding, known) = (item.finding, report.known);
    let is_quiet = finding.fixed || known.is_suppressed(finding, None);
    html! {
        details.finding open[is_open && !is_quiet] {
            summary {
                span.badge.bad[!is_quiet] { (known.status(finding, None)) }
                b { (title(&finding.failure)) }
                span.faint {
                    @if !item.causes.is_empty() { (counted(item.causes.len() as u64, "cause")) " · " }
                    (counted(finding.hits, "hit")) " · found after " (seconds(finding.found_after_seconds))
                    " · " code { (finding.id.to_string()) }
                }
            }
            p.faint id=(finding.id.to_string()) {
                (headline(&finding.failure))
                @if !finding.needed_flags().is_empty() { ", with " code { (finding.needed_setup()) } }
            }
            @if let Some(note) = known.mark(finding, None).and_then(|mark| mark.note.as_ref()) {
                p.note { (super::shown(note)) }
            }
            @for (nth, entry) in item.entries().filter(|&it| report.leads(it)).enumerate() {
                (cause::entry(report, entry, nth == 0, depth(nth)))
            }
        }
    }
}

fn oracles(report: &Report<'_>, prefix: &str) -> Markup {
    let oracles = report.oracles();
    html! {
        section id={ (prefix) "oracles" } {
            h2 { "Oracles" }
            @if oracles.is_empty() { p { "No oracle has been counted: the harness has no check, or has not run in this build." } }
            @else { .scroll.card { table {
                thead { tr {
                    th { "Oracle" } th { "Result" } th.number { "Passed" } th.number { "Failed" }
                    th.number { "Unknown" } th { "Where" }
                } }
                tbody { @for oracle in oracles {
                    @let (standing, at, verdicts) = (oracle.standing(), &oracle.place, oracle.verdicts);
                    tr {
                        td { (escape(&oracle.name)) }
                        td {
                            span.badge.caution[standing < Standing::Broken].bad[standing == Standing::Broken]
                                .good[standing > Standing::Broken] { (standing.name()) }
                        }
                        @for number in [verdicts.passed, verdicts.failed, verdicts.unknown] { td.number { (count(number)) } }
                        td.faint { @if at.line > 0 { code { (short_name(&at.file)) ":" (at.line) } } }
                    }
                } }
            } } }
        }
    }
}

fn progress(report: &Report<'_>, prefix: &str) -> Markup {
    let (points, end) = (report.summary.history.points(), report.summary.seconds);
    let mut times = Vec::from_iter(report.known.findings.iter().map(|it| it.found_after_seconds));
    times.sort_by(f64::total_cmp);
    html! {
        section id={ (prefix) "progress" } {
            h2 { "Progress" }
            .charts {
                (chart("Findings", &Vec::from_iter(times.into_iter().zip(1..)), end, true))
                (chart("Edges", &Vec::from_iter(points.iter().map(|it| (it.seconds, it.edges))), end, false))
                (chart("Runs", &Vec::from_iter(points.iter().map(|it| (it.seconds, it.runs))), end, false))
            }
        }
    }
}

fn unreached(reach: Option<&Reach>) -> Markup {
    html! {
        section #unreached {
            h2 { "Functions that no input reached" }
            @if let Some(Reach { functions, unreached, left_out }) = reach {
                p.faint {
                    (count(unreached.len() as u64)) " of the subject's " (counted(*functions as u64, "function"))
                    ". A generic or inline function that nothing calls is not compiled, and so not listed."
                    @if *left_out > 0 { " There was no time to run " (counted(*left_out as u64, "input")) "." }
                    @if unreached.len() > FUNCTIONS { " The first " (count(FUNCTIONS as u64)) " are shown." }
                }
                @for file in unreached[..unreached.len().min(FUNCTIONS)].chunk_by(|a, b| a.file == b.file) {
                    details.file open[unreached.len() <= 30] {
                        summary { code { (short_name(&file[0].file)) } span.faint { (file.len()) } }
                        ul { @for at in file { li { code { (escape(&at.function)) } " " span.faint { "line " (at.line) } } } }
                    }
                }
            } @else { p { "Unknown: the harness does not build without optimisation." } }
        }
    }
}
