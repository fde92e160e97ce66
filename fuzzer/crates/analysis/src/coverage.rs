//! Says which source lines the inputs of a campaign run, and whether an oracle judged those runs.

mod blockers;
mod choice;
pub mod meter;
pub(crate) mod uncompiled;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;

pub use self::blockers::{Blocker, Place};
use self::choice::Choice;
use self::meter::Meter;

/// The most blockers that are listed.
const BLOCKERS: usize = 20;

/// What the inputs have done with one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// No input ran the line.
    Unrun,
    /// The line ran only in runs on which no oracle gave a verdict.
    Unjudged,
    /// The line ran in a run that passed or failed.
    Checked,
}

impl State {
    /// Returns the numbers of the `lines` that are in this state.
    pub fn among(self, lines: &Lines) -> impl Iterator<Item = u32> {
        lines.iter().filter(move |(_, line)| line.state() == self).map(|(number, _)| *number)
    }
}

/// The number of inputs that ran one line, and of those that got a verdict.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub inputs: u64,
    pub judged: u64,
}

impl Line {
    pub fn state(self) -> State {
        match (self.inputs, self.judged) {
            (0, _) => State::Unrun,
            (_, 0) => State::Unjudged,
            _ => State::Checked,
        }
    }
}

/// The lines of one file that have code, by their numbers.
pub type Lines = BTreeMap<u32, Line>;

/// The numbers of lines with code, of those that ran, and of those that were checked.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Totals {
    pub lines: u64,
    pub covered: u64,
    pub checked: u64,
}

impl Totals {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a Lines>) -> Self {
        files.into_iter().flat_map(Lines::values).fold(Self::default(), |sum, line| Self {
            lines: sum.lines + 1,
            covered: sum.covered + u64::from(line.inputs > 0),
            checked: sum.checked + u64::from(line.judged > 0),
        })
    }
}

/// The lines that the campaigns of some targets run.
#[derive(Debug, Default)]
pub struct Coverage {
    pub files: BTreeMap<PathBuf, Lines>,
    /// The number of inputs that were run.
    pub inputs: u64,
    graphs: Vec<blockers::Graph>,
}

impl Coverage {
    /// Runs all inputs of the campaign of `target`, and adds the lines of `package`, or else those of the subject.
    pub fn add(
        &mut self,
        target: &Target,
        built: &Built,
        package: Option<&str>,
        deadline: &Deadline,
    ) -> Result<()> {
        let mut meter = Meter::start(target, built, deadline)?;
        let choice = Choice::of(target, built, package, meter.files())?;
        meter.keep_files(|file| choice.has(file));
        meter.run_campaign(target, |_, _| {})?;
        self.inputs += meter.inputs;
        for (file, number, line) in meter.lines() {
            let sum = self.files.entry(file.to_owned()).or_default().entry(number).or_default();
            (sum.inputs, sum.judged) = (sum.inputs + line.inputs, sum.judged + line.judged);
        }
        for root in choice.roots() {
            uncompiled::add(&root, &mut self.files);
        }
        self.graphs.push(meter.into_graph());
        Ok(())
    }

    fn is_unrun(&self, file: &Path, line: u32) -> bool {
        self.files.get(file).and_then(|it| it.get(&line)).is_some_and(|it| it.inputs == 0)
    }

    /// Returns the branches that keep the most lines from running, the worst first.
    pub fn blockers(&self) -> Vec<Blocker> {
        let each = self
            .graphs
            .iter()
            .flat_map(|graph| graph.blockers(|file, line| self.is_unrun(file, line)));
        let mut all = Vec::from_iter(each);
        all.sort_by(|a, b| (b.lines, &a.branch).cmp(&(a.lines, &b.branch)));
        let mut seen = std::collections::BTreeSet::new();
        all.retain(|it| seen.insert(it.branch.clone()));
        all.truncate(BLOCKERS);
        all
    }
}
