//! Shows the runs that a learned model suspects of failing.

use oraclefuzz_base::display::{count, shorten};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::brief_place;
use oraclefuzz_store::database::{Store, SuspectRun};

use super::fields::{field, fields};
use crate::console::{CAUTION, table};

fn probability(run: &SuspectRun) -> String {
    format!("{:.3}", run.probability)
}

/// Returns a table with a row for each suspected run.
pub fn overview(runs: &[SuspectRun], target: &Target) -> String {
    let row = |run: &SuspectRun| {
        vec![
            run.id.clone(),
            probability(run),
            count(run.hits),
            run.line.as_ref().map(brief_place).or(run.note.clone()).unwrap_or_default(),
            shorten(run.decoded.as_deref().unwrap_or_default(), 40, "…"),
        ]
    };
    let rows = Vec::from_iter(runs.iter().map(row));
    format!(
        "{}\nThese are a model's guesses, and fail no run. To judge them: {}",
        table(&["Suspect", "Score", "Hits", "Where or why", "Input"], &[1, 2], &rows),
        target.command("review", &[])
    )
}

/// Returns a suspected run's input, why the model suspects it, and the commands to look into it.
pub fn in_full(run: &SuspectRun, target: &Target, store: &Store) -> String {
    let line = run.line.as_ref().map(|line| format!("{} in {}", brief_place(line), line.function));
    let all = [
        ("input", run.decoded.clone()),
        ("because", run.note.clone()),
        ("weighs most", line),
        ("replay", Some(target.command("replay", &[&store.suspect_path(run)]))),
        ("judge", Some(target.command("review", &[]))),
    ];
    let all = Vec::from_iter(all.into_iter().filter_map(|(label, text)| Some(field(label, text?))));
    let (id, probability) = (&run.id, probability(run));
    format!(
        "{CAUTION}Suspect {id}:{CAUTION:#} a model gives it a score of {probability} for failing{}",
        fields(&all, "  ")
    )
}
