//! The JSON of `coverage`, and of the lines that `--in-diff` has measured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_analysis::coverage::{self, Lines, State, Totals};
use serde::Serialize;

use super::path_text;

/// What `coverage` prints.
#[derive(Serialize)]
pub struct Coverage<'a> {
    /// The file that was written.
    report: String,
    /// The targets whose inputs were run.
    targets: &'a [&'a str],
    /// The number of those inputs.
    inputs: u64,
    /// The numbers of `lines` with code, of those that are `covered`, and of those that are also `checked`.
    #[serde(flatten)]
    totals: Totals,
    files: Vec<File>,
    /// The branches that keep the most lines from running, the worst first.
    blockers: Vec<Blocker>,
}

/// The changed lines that have code.
#[derive(Serialize)]
pub struct Changed {
    #[serde(flatten)]
    totals: Totals,
    files: Vec<File>,
    /// The changed source files of which no target has any code.
    unbuilt_files: Vec<String>,
}

#[derive(Serialize)]
struct File {
    file: String,
    #[serde(flatten)]
    totals: Totals,
    /// The lines that no input ran.
    unrun: Vec<u32>,
    /// The lines that ran only where no oracle gave a verdict.
    unjudged: Vec<u32>,
}

#[derive(Serialize)]
struct Blocker {
    /// The branch's place.
    #[serde(flatten)]
    branch: Place,
    /// The nearest line behind the branch that no input ran.
    first_unrun: Place,
    /// The number of such lines.
    lines: usize,
}

#[derive(Serialize)]
struct Place {
    file: String,
    line: u32,
}

fn files(all: &BTreeMap<PathBuf, Lines>) -> Vec<File> {
    let file = |(file, lines): (&PathBuf, &Lines)| File {
        file: path_text(file),
        totals: Totals::of([lines]),
        unrun: State::Unrun.among(lines).collect(),
        unjudged: State::Unjudged.among(lines).collect(),
    };
    all.iter().map(file).collect()
}

impl<'a> Coverage<'a> {
    pub fn new(
        out: &Path,
        targets: &'a [&'a str],
        measured: &coverage::Coverage,
        blockers: &[coverage::Blocker],
    ) -> Self {
        let place =
            |(file, line): &coverage::Place| Place { file: path_text(&**file), line: *line };
        let blocker = |it: &coverage::Blocker| Blocker {
            branch: place(&it.branch),
            first_unrun: place(&it.first_unrun),
            lines: it.lines,
        };
        Self {
            report: path_text(out),
            targets,
            inputs: measured.inputs,
            totals: Totals::of(measured.files.values()),
            files: files(&measured.files),
            blockers: blockers.iter().map(blocker).collect(),
        }
    }
}

impl Changed {
    pub fn new(changes: &Changes) -> Self {
        let unbuilt_files = changes.unbuilt_files().map(path_text).collect();
        Self {
            totals: Totals::of(changes.lines.values()),
            files: files(&changes.lines),
            unbuilt_files,
        }
    }
}
