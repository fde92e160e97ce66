//! Writes line coverage as an LCOV tracefile, or as one HTML page of the source.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use clap::ValueEnum;
use maud::{Markup, html};
use oraclefuzz_analysis::coverage::{Blocker, Coverage, Line, Lines, Place, State, Totals};
use oraclefuzz_base::display::{count, counted, escape};
use oraclefuzz_project::source_files::{Sources, short_name};

use super::html::document;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A tracefile for genhtml, editors and coverage services
    Lcov,
    /// One page of the source that needs no network
    Html,
}

impl Format {
    /// Returns the format that a file's name suggests.
    pub fn of(path: &Path) -> Self {
        let is_page = path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"));
        if is_page { Self::Html } else { Self::Lcov }
    }
}

/// Returns the tracefile. A line's count is that of the inputs that ran it, or with `only_checked` of those that got a verdict.
pub fn lcov(measured: &Coverage, only_checked: bool) -> String {
    let mut text = String::new();
    for (file, lines) in &measured.files {
        let hits = |line: &Line| if only_checked { line.judged } else { line.inputs };
        // The format has no way to write a line break in a name.
        let _ = writeln!(text, "TN:\nSF:{}", file.to_string_lossy().replace(['\n', '\r'], "?"));
        lines.iter().for_each(|(number, line)| _ = writeln!(text, "DA:{number},{}", hits(line)));
        let _ = writeln!(
            text,
            "LF:{}\nLH:{}\nend_of_record",
            lines.len(),
            lines.values().filter(|it| hits(it) > 0).count()
        );
    }
    text
}

pub fn page(targets: &[&str], measured: &Coverage, blockers: &[Blocker]) -> String {
    let title =
        if let [one] = targets { escape(one) } else { counted(targets.len() as u64, "target") };
    let (Totals { lines, covered, checked }, sources) =
        (Totals::of(measured.files.values()), Sources::default());
    let link = |(file, line): &Place| {
        let nth = measured.files.keys().position(|it| *it == **file).unwrap_or_default();
        html! { a href={ "#f" (nth) "-" (line) } { code { (name(file)) ":" (line) } } }
    };
    let body = html! {
        header {
            p.faint { "OracleFuzz coverage, from " (counted(measured.inputs, "input")) }
            h1 { (title) }
            nav.tiles {
                a href="#files" { b { (count(checked)) } "lines were " span.checked { "checked" } ": they ran, and an oracle gave a verdict" }
                a.caution[covered > checked] href="#files" { b { (count(covered - checked)) } "lines ran only with " span.unjudged { "no verdict" } }
                a.bad[lines > covered] href="#blockers" { b { (count(lines - covered)) } "lines were " span.unrun { "not run" } }
            }
        }
        main {
            section #blockers {
                h2 { "Branches that keep the most code unreached" }
                @if blockers.is_empty() { p { "No branch that ran leads to a line that did not." } }
                @else { .scroll.card { table {
                    thead { tr { th.number { "Unrun lines" } th { "Behind this branch" } th { "From" } th { "Code" } } }
                    tbody { @for it in blockers { tr {
                        td.number { (count(it.lines as u64)) } td { (link(&it.branch)) } td { (link(&it.first_unrun)) }
                        td { code { (sources.line(&it.branch.0.to_string_lossy(), it.branch.1).unwrap_or_default().trim()) } }
                    } } }
                } } }
            }
            section #files {
                h2 { "Files" }
                .scroll.card { table {
                    thead { tr { th { "File" } @for it in ["Lines", "Checked", "No verdict", "Not run"] { th.number { (it) } } } }
                    tbody { @for (nth, (file, lines)) in measured.files.iter().enumerate() {
                        @let Totals { lines, covered, checked } = Totals::of([lines]);
                        tr {
                            td { a href={ "#f" (nth) } { code { (name(file)) } } }
                            @for it in [lines, checked, covered - checked, lines - covered] { td.number { (count(it)) } }
                        }
                    } }
                } }
            }
            @for (nth, (file, lines)) in measured.files.iter().enumerate() { (source(nth, file, lines)) }
        }
    };
    document(&format!("{title}: OracleFuzz coverage"), &body)
}

fn name(file: &Path) -> String {
    short_name(&file.to_string_lossy())
}

/// Returns the `nth` file's source. Each line with code has its state in words too, for readers who cannot tell the colours.
fn source(nth: usize, file: &Path, lines: &Lines) -> Markup {
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    html! {
        section.listing id={ "f" (nth) } {
            h2 { code { (name(file)) } }
            .scroll.card { table.source { @for (number, code) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
                @let line = lines.get(&number);
                @let (class, words) = match line.map(|it| (it.state(), it.inputs)) {
                    None => (None, String::new()),
                    Some((State::Unrun, _)) => (Some("unrun"), "not run".to_owned()),
                    Some((State::Unjudged, _)) => (Some("unjudged"), "no verdict".to_owned()),
                    Some((State::Checked, inputs)) => (Some("checked"), counted(inputs, "input")),
                };
                tr class=[class] id=[line.map(|_| format!("f{nth}-{number}"))] {
                    td.number { (number) } td.number { (words) } td { (escape(&code.replace('\t', "    "))) }
                }
            } } }
        }
    }
}
