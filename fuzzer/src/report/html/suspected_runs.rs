//! Writes the runs that a learned model suspects, in a section of the HTML report that is apart from the findings.

use maud::{Markup, html};
use oraclefuzz_base::display::count;
use oraclefuzz_project::source_files::place;

use crate::report::{Report, shown};

pub fn section(report: &Report<'_>, prefix: &str) -> Markup {
    html! {
        @if !report.suspected.is_empty() { section id={ (prefix) "suspected" } {
            h2 { "Runs that a model suspects" }
            p { "These are a model's guesses, and no findings. To judge them: " code { (report.target.command("review", &[])) } }
            .scroll.card { table {
                thead { tr { th { "Suspect" } th.number { "Score" } th.number { "Hits" } th { "Where or why" } th { "Input" } } }
                tbody { @for run in &report.suspected { tr {
                    td { code { (run.id) } } td.number { (format!("{:.3}", run.probability)) } td.number { (count(run.hits)) }
                    td { @if let Some(line) = &run.line { code { (place(line)) } " " } (shown(run.note.as_deref().unwrap_or_default())) }
                    td { code { (shown(run.decoded.as_deref().unwrap_or_default())) } }
                } } }
            } }
        } }
    }
}
