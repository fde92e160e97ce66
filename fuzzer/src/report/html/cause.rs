//! Writes one cause in the HTML report: its values, its failing and passing traces, its test, and the
//! other causes with its root.

use std::time::Duration;

use maud::{Markup, html};
use oraclefuzz_analysis::standalone;
use oraclefuzz_base::display::{count, counted, escape, escape_lines};
use oraclefuzz_project::source_files::{Sources, brief_place};
use oraclefuzz_project::source_steps::{Comparison, Pair, Step, What};
use oraclefuzz_runner::output_value::Output;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, Confidence};
use oraclefuzz_store::failure_summary::compared;
use oraclefuzz_store::known_findings::id_of;
use similar::{ChangeTag, TextDiff};

use super::suspects::{self, Depth};
use crate::report::{Entry, Report, headline, percent_encoded, shown};

/// The longest input that can be saved from the page.
const LONGEST_INPUT: usize = 16 << 10;
/// Two values with a smaller share in common than this are marked as a whole, and not character by
/// character.
const MIN_SIMILARITY: f32 = 0.4;
/// The most time for comparing two values.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);

pub fn entry(report: &Report<'_>, entry: Entry<'_>, is_open: bool, depth: Depth) -> Markup {
    let (Entry { finding, cause }, known) = (entry, report.known);
    let Some(cause) = cause else {
        let is_untriaged = !finding.fixed && known.doubt(finding, None).is_none();
        return html! { .body { (values(report, entry)) @if is_untriaged { p.faint { "It has not been triaged." } } } };
    };
    let (is_suppressed, followers) =
        (known.is_suppressed(finding, Some(cause)), report.followers(entry));
    html! {
        details.cause open[is_open && !is_suppressed] {
            summary {
                span.badge.bad[!is_suppressed] { (known.status(finding, Some(cause))) }
                code.input { (escape(&cause.smallest.decoded.chars().take(80).collect::<String>())) }
                @let first = cause.suspects().first().zip(cause.explanation.as_ref().map(|it| it.confidence()));
                @if let Some((_, confidence)) = first {
                    span.badge.good[confidence == Confidence::Certain].caution[confidence == Confidence::Guess] { (confidence) }
                }
                span.faint {
                    @if let Some((first, _)) = first { (brief_place(&first.location)) " · " }
                    @if !followers.is_empty() { (counted(followers.len() as u64, "more cause")) " with this root · " }
                    (counted(cause.samples.len() as u64, "sample")) " · " code { (cause.id.to_string()) }
                }
            }
            .body id=(cause.id.to_string()) {
                @if let Some(note) = known.note(finding, Some(cause)) { p.note { (shown(note)) } }
                (values(report, entry))
                @if let Some(doubt) = cause.doubt() { p.doubt { (doubt) } }
                @if let Some(explanation) = &cause.explanation {
                    (suspects::section(explanation, &report.sources, depth))
                    @if let Some(passing) = &explanation.nearest_passing {
                        @let [failing_input, passing_input] = marked(&cause.smallest.decoded, &passing.decoded);
                        h4 { "The nearest input that passes" }
                        dl {
                            dt { "fails" } dd { pre { (failing_input) } }
                            dt { "passes" } dd { pre { (passing_input) } }
                            (outputs(&passing.outputs))
                        }
                        @if let Some(comparison) = &explanation.comparison {
                            p { (comparison.summary(["failing", "passing"])) }
                            @if depth == Depth::Full { (traces(comparison, &report.sources)) }
                        }
                    }
                }
                @if depth == Depth::Full { (test(report, cause)) }
                @if let Some(group) = report.groups.around(cause).filter(|_| !followers.is_empty()) {
                    h4 { "Other failures that seem to be the same bug" }
                    p.faint { "They are grouped since " (group.reason()) "." }
                    @for &other in &followers {
                        .follower { p { (headline(other.failure())) } (self::entry(report, other, false, Depth::Brief)) }
                    }
                }
            }
        }
    }
}

/// Shows the standalone test of a cause, if one can be written.
fn test(report: &Report<'_>, cause: &Cause) -> Markup {
    let sources = standalone::sources(report.target, cause, "bug").unwrap_or_default();
    html! { @if let Some(source) = sources.first() {
        details.test {
            summary { b { "As a test" } span.faint { "It has not been run. " code { "regress --standalone" } " checks that it fails." } }
            pre { (escape_lines(&source.replace('\t', "    "), "")) }
        }
    } }
}

/// Lists an entry's input, evidence and outputs.
fn values(report: &Report<'_>, entry: Entry<'_>) -> Markup {
    let (evidence, Entry { finding, cause }) = (&entry.failure().evidence, entry);
    let mut texts = Vec::from_iter(evidence.iter().map(|(label, text)| match label.as_str() {
        "diff" => lines(text),
        _ => html! { (shown(text)) },
    }));
    if let Some([one, other]) = compared(entry.failure()) {
        [texts[one], texts[other]] = marked(&evidence[one].1, &evidence[other].1);
    }
    html! {
        @if let Some(doubt) = report.known.doubt(finding, cause) { p.doubt { "It is " (shown(&doubt.to_string())) "." } }
        dl {
            @for step in finding.earlier_in_words() { dt { "only after" } dd { pre { (shown(&step)) } } }
            dt { "input" }
            dd {
                pre { (shown(entry.decoded())) }
                p.faint {
                    @if let Some(cause) = cause.filter(|it| it.caveat.is_none() && !is_by_person(&it.failure)) { (cause.shrinkage()) ". " }
                    @if let Some(input) = report.input(entry).filter(|it| it.len() <= LONGEST_INPUT && finding.earlier.is_empty()) {
                        a download=(id_of(finding, cause))
                            href=(format!("data:application/octet-stream,{}", percent_encoded(&input))) { "Save it" }
                        " for " code { "cargo oraclefuzz replay " (report.target.name) " FILE" }
                    }
                }
            }
            @if let Some(condition) = cause.and_then(Cause::condition) {
                dt { "condition" } dd { b { "It " (shown(&condition.text)) "." } p.faint { (condition.support()) "." } }
            }
            @for ((label, _), text) in evidence.iter().zip(texts) { dt { (escape(label)) } dd { pre { (text) } } }
            (outputs(cause.map_or(&finding.outputs, |cause| &cause.smallest.outputs)))
        }
    }
}

fn outputs(outputs: &[Output]) -> Markup {
    html! { @for output in outputs.iter().take(16) { dt { (escape(&output.name)) } dd { pre { (shown(&output.text)) } } } }
}

/// Returns both texts, and marks in each the characters that the other lacks.
fn marked(one: &str, other: &str) -> [Markup; 2] {
    let (one, other) = (shown(one), shown(other));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_chars(&one, &other);
    if diff.ratio() < MIN_SIMILARITY {
        return [html! { del { (one) } }, html! { ins { (other) } }];
    }
    [ChangeTag::Insert, ChangeTag::Delete].map(|foreign| {
        let own = Vec::from_iter(diff.iter_all_changes().filter(|change| change.tag() != foreign));
        html! { @for run in own.chunk_by(|a, b| a.tag() == b.tag()) {
            @let text: String = run.iter().map(|change| change.value()).collect();
            @match run[0].tag() {
                ChangeTag::Equal => (text),
                ChangeTag::Delete => del { (text) },
                ChangeTag::Insert => ins { (text) },
            }
        } }
    })
}

/// Colours the added and removed lines of a diff that an oracle has made.
fn lines(diff: &str) -> Markup {
    html! { @for (nth, line) in shown(diff).split_inclusive('\n').enumerate() {
        @if nth > 0 && line.starts_with('-') { del { (line) } }
        @else if line.starts_with('+') { ins { (line) } }
        @else { (line) }
    } }
}

/// Shows the failing and the passing run side by side, if they differ.
fn traces(comparison: &Comparison, sources: &Sources) -> Markup {
    let cell = |step: &Step| {
        html! {
            @let bars = "│ ".repeat(step.depth);
            @match &step.what {
                What::Line(at) => { span.faint title=(escape(&at.function)) { (bars) (brief_place(at)) } " " (sources.text(at)) }
                other => { span.faint { (bars) } i { (other.heading()) } }
            }
        }
    };
    html! {
        @if comparison.rows.iter().any(|row| matches!(row, Pair::Apart(..))) { .scroll.tall { table.traces {
            thead { tr { th { "Failing run" } th { "Passing run" } } }
            tbody {
                @for row in &comparison.rows { tr { @match row {
                    Pair::Same(step) => { td { (cell(step)) } td { (cell(step)) } }
                    Pair::Apart(failing, passing) => {
                        td.fails[failing.is_some()] { @if let Some(step) = failing { (cell(step)) } }
                        td.passes[passing.is_some()] { @if let Some(step) = passing { (cell(step)) } }
                    }
                    Pair::Skipped(steps) => td.gap colspan="2" { (count(*steps as u64)) " equal steps" },
                } } }
                @if comparison.more > 0 { tr { td.gap colspan="2" { (count(comparison.more as u64)) " more rows" } } }
            }
        } } }
    }
}
