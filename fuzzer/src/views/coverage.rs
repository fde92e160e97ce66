//! Shows which source lines have run.

use std::path::Path;

use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_analysis::coverage::{Blocker, Coverage, Place, State, Totals};
use oraclefuzz_base::display::{count, counted, escape, show_path};
use oraclefuzz_project::source_files::{Sources, short_name};

use crate::console::table;

/// The most blockers that the terminal shows.
const BLOCKERS: usize = 5;

pub fn summary(
    measured: &Coverage,
    totals: Totals,
    blockers: &[Blocker],
    out: &Path,
) -> Vec<String> {
    let (sources, mut parts) = (Sources::default(), Vec::new());
    let place = |(file, line): &Place| format!("{}:{line}", short_name(&file.to_string_lossy()));
    let row = |it: &Blocker| {
        let code = sources.line(&it.branch.0.to_string_lossy(), it.branch.1).unwrap_or_default();
        vec![
            count(it.lines as u64),
            place(&it.branch),
            place(&it.first_unrun),
            code.trim().to_owned(),
        ]
    };
    if !blockers.is_empty() {
        let rows = Vec::from_iter(blockers.iter().take(BLOCKERS).map(row));
        parts.push(
            table(&["Unrun lines", "Behind this branch", "From", "Code"], &[0], &rows) + "\n",
        );
    }
    let (inputs, files) =
        (counted(measured.inputs, "input"), counted(measured.files.len() as u64, "file"));
    parts.push(format!(
        "With {inputs}, in {files}: {}. Wrote {}.",
        in_words(totals, "line"),
        show_path(out)
    ));
    parts
}

fn in_words(Totals { lines, covered, checked }: Totals, noun: &str) -> String {
    format!(
        "{} of {} ran, and {} of those where an oracle gave a verdict",
        count(covered),
        counted(lines, noun),
        count(checked)
    )
}

/// Lists the changed lines that no input ran.
pub fn changed(changes: &Changes) -> Vec<String> {
    let mut parts = vec![match Totals::of(changes.lines.values()) {
        Totals { lines: 0, .. } => "\nNo changed line has code in these targets.".to_owned(),
        totals => format!("\n{}.", in_words(totals, "changed line")),
    }];
    for (state, words) in [(State::Unrun, "No input ran"), (State::Unjudged, "No oracle judged")] {
        for (file, lines) in &changes.lines {
            let numbers = Vec::from_iter(state.among(lines));
            let ranges = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
                [first, .., last] => format!("{first}-{last}"),
                _ => run[0].to_string(),
            });
            let ranges = Vec::from_iter(ranges).join(", ");
            parts.extend(
                (!numbers.is_empty()).then(|| format!("  {words} {}:{ranges}", show_path(file))),
            );
        }
    }
    parts.extend(
        changes
            .unbuilt_files()
            .map(|file| escape(&format!("  No target has code of {}", show_path(file)))),
    );
    parts
}
