//! Tries thousands of small changes to the subject, to see which make a cause's failing runs pass
//! while its passing runs stay so.
//!
//! The changes are made to a copy of the source. What has been tried is saved with the cause, so
//! that a later call goes on from there.

mod edits;
mod mutant_build;
mod switches;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::display::escape;
use oraclefuzz_base::notices::{note, progress};
use oraclefuzz_feedback::Kind;
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::package_of;
use oraclefuzz_store::database::{Cause, Change, Experiments, Explanation, Store};
use oraclefuzz_trace::Location;

use self::mutant_build::{File, Mutant};
use self::trial::Trial;
use super::batch_runner::Run;
use super::evidence::Evidence;
use super::{Triage, suspects};
use crate::{harness_file, mutants};

/// The most changes that are tried for one cause. Those nearest to suspect lines come first.
const MOST_MUTANTS: usize = 2500;
/// The most causes that share one build.
const MOST_CAUSES: usize = 12;
/// The numbers of failing and of passing neighbours that a change is tried on.
const INPUTS: [usize; 2] = [48, 96];
/// Besides the corpus, a change that helps is tried on this many inputs of the fair sample.
const OF_SAMPLE: usize = 500;

/// Returns whether experiments on `cause` are possible, and not finished yet.
pub fn is_due(target: &Target, cause: &Cause) -> bool {
    let has_sources = target.native_harness().is_none() && target.needs_sources().is_ok();
    let kind = cause.failure.kind;
    has_sources
        && (kind.has_values() || kind == Kind::Panic)
        && cause.explanation.as_ref().is_some_and(|it| {
            it.passing > 0
                && !it.is_presumed
                && it.suspects.iter().any(|it| !it.fails_here)
                && it.experiments.as_ref().is_none_or(|it| !it.is_finished)
        })
}

/// The experiments on one cause.
struct Plan<'a> {
    cause: &'a mut Cause,
    evidence: Evidence,
    /// The failing and the passing inputs.
    inputs: [Vec<Vec<u8>>; 2],
    /// The folder of the package that is changed.
    package: PathBuf,
    /// The mutants that are left to try, likeliest first, each with its place.
    mutants: Vec<(Mutant, Location)>,
    record: Experiments,
}

impl Triage<'_> {
    /// Experiments on each of `causes`, which must be [due](is_due), and ranks its suspect lines
    /// again. What is done by `deadline` is saved.
    pub fn experiment(
        &mut self,
        store: &Store,
        causes: Vec<&mut Cause>,
        deadline: &Deadline,
    ) -> Result<()> {
        let (mut causes, mut refused) = (causes.into_iter().peekable(), BTreeSet::new());
        let corpus = mutants::inputs(self.target, OF_SAMPLE)?;
        while causes.peek().is_some() {
            // Planning may take only a part of the time, or no call would come to an experiment.
            let planning = deadline.within(deadline.left().map(|it| it / 5));
            let mut by_package: BTreeMap<PathBuf, Vec<Plan<'_>>> = BTreeMap::new();
            for cause in causes.by_ref().take(MOST_CAUSES) {
                if let Some(plan) = self.plan(store, cause)? {
                    by_package.entry(plan.package.clone()).or_default().push(plan);
                }
                if planning.has_passed() {
                    break;
                }
            }
            for (package, mut plans) in by_package {
                let outcome = self.carry_out(&package, &mut plans, &corpus, &mut refused, deadline);
                let error = outcome.as_ref().err().filter(|it| !it.is::<Cancelled>());
                for plan in plans {
                    plan.save(store, &refused, error)?;
                }
                deadline.check()?;
            }
        }
        Ok(())
    }

    /// Lists the changes to try for `cause`, in the package of its first suspect line.
    fn plan<'c>(&mut self, store: &Store, cause: &'c mut Cause) -> Result<Option<Plan<'c>>> {
        let Some(study) = self.isolating_if_needed(|triage| triage.study(store, cause))? else {
            return Ok(None);
        };
        let first = cause.suspects().iter().find(|it| !it.fails_here);
        let package = first.and_then(|it| package_of(&it.location.file)).unwrap_or_default();
        if let Some(explanation) = &mut cause.explanation {
            // The neighbours may differ from those of the first answer, and so may their counts.
            let Explanation { failing, passing, twins, every_line, .. } = study.counts;
            *explanation =
                Explanation { failing, passing, twins, every_line, ..std::mem::take(explanation) };
        }
        let earlier = cause.explanation.as_ref().and_then(|it| it.experiments.clone());
        let mut record = Experiments { obstacle: None, ..earlier.unwrap_or_default() };
        let mut mutants = list(&study.evidence, &package);
        record.planned = mutants.len();
        mutants.retain(|(it, _)| !record.done.contains(&it.number));
        let inputs =
            |runs: &[Run], most| runs.iter().take(most).map(|it| it.input.clone()).collect();
        let inputs =
            [inputs(&study.chosen.failing, INPUTS[0]), inputs(&study.chosen.passing, INPUTS[1])];
        Ok(Some(Plan { cause, evidence: study.evidence, inputs, package, mutants, record }))
    }

    /// Builds the mutants of all `plans` at once, and tries them.
    fn carry_out(
        &self,
        package: &Path,
        plans: &mut [Plan<'_>],
        corpus: &[Vec<u8>],
        refused: &mut BTreeSet<u32>,
        deadline: &Deadline,
    ) -> Result<()> {
        let mutants = plans.iter().flat_map(|it| &it.mutants);
        let mutants = BTreeMap::from_iter(mutants.map(|(it, _)| (it.number, it.clone())));
        if mutants.is_empty() {
            return Ok(());
        }
        note(format_args!(
            "Building a copy of {} with small changes.",
            escape(&package.file_name().unwrap_or_default().to_string_lossy())
        ));
        let built =
            mutant_build::build(self.target, self.built, package, &mutants, refused, deadline)?;
        plans.iter_mut().try_for_each(|plan| plan.try_mutants(&built, corpus, refused, deadline))
    }
}

/// Returns the mutants of the functions in `package` that failing runs take, likeliest first.
fn list(evidence: &Evidence, package: &Path) -> Vec<(Mutant, Location)> {
    let mut by_file: BTreeMap<&str, BTreeMap<u32, (&Location, f64)>> = BTreeMap::new();
    for (at, scored) in &evidence.lines {
        by_file.entry(&at.file).or_default().insert(at.line, (at, scored.weight));
    }
    let mut all = Vec::new();
    for (path, lines) in by_file {
        // A copy can be made only of a file that plainly lies in the package.
        let is_inside = package_of(path).is_some_and(|it| it == package)
            && !Path::new(path).components().any(|it| it == Component::ParentDir);
        let Some(text) = harness_file::read(path.as_ref()).ok().filter(|_| is_inside) else {
            continue;
        };
        let file = Rc::new(File { path: path.to_owned(), text });
        for edit in edits::list(&file.text, &lines.keys().copied().collect()) {
            // A line with no edge of its own runs with the last line before it that has one.
            let before = lines.range(*edit.function.start()..=edit.line).next_back();
            let Some((_, &(at, weight))) = before.or(lines.range(edit.function.clone()).next())
            else {
                continue;
            };
            let location = Location { line: edit.line, ..at.clone() };
            all.push((weight, Mutant::new(&file, edit), location));
        }
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut seen = BTreeSet::new();
    let distinct = all.into_iter().filter(|it| seen.insert(it.1.number));
    distinct.take(MOST_MUTANTS).map(|(_, mutant, location)| (mutant, location)).collect()
}

impl Plan<'_> {
    fn try_mutants(
        &mut self,
        built: &Built,
        corpus: &[Vec<u8>],
        refused: &BTreeSet<u32>,
        deadline: &Deadline,
    ) -> Result<()> {
        let inputs = self.inputs.each_ref().map(Vec::as_slice);
        let Some(mut trial) = Trial::start(built, &self.cause.failure, inputs, deadline)? else {
            self.record.obstacle =
                Some("its inputs do not fail in an unoptimised copy of the source".to_owned());
            return Ok(());
        };
        let doing = format!("Cause {}: trying change", self.cause.id);
        let report = progress(&doing);
        let mutants =
            Vec::from_iter(self.mutants.iter().filter(|it| !refused.contains(&it.0.number)));
        for (nth, (Mutant { file, edit, number }, location)) in mutants.iter().enumerate() {
            report(nth, mutants.len());
            if let Some(effect) = trial.effect(*number)? {
                let corpus =
                    if effect.is_perfect() { trial.passes_corpus(*number, corpus)? } else { None };
                let (location, diff) = (location.clone(), edit.diff(&file.text));
                let is_tiny = edit.replaced.len().max(edit.replacement.len()) <= 2;
                self.record.helpful.push(Change {
                    number: *number,
                    is_tiny,
                    location,
                    diff,
                    effect,
                    corpus,
                });
            }
            self.record.done.insert(*number);
            self.record.tried += 1;
        }
        Ok(())
    }

    /// Ranks the suspect lines again, and saves the cause. `error` is what stopped the experiments.
    fn save(
        mut self,
        store: &Store,
        refused: &BTreeSet<u32>,
        error: Option<&anyhow::Error>,
    ) -> Result<()> {
        let (record, numbers) = (&mut self.record, self.mutants.iter().map(|it| it.0.number));
        record.done.extend(numbers.clone().filter(|it| refused.contains(it)));
        let is_complete = numbers.clone().all(|it| record.done.contains(&it));
        if !is_complete && let Some(error) = error {
            record.obstacle = Some(format!("{error:#}"));
        }
        // An error of the system, such as a full disk, may be gone at the next call.
        let may_pass = error.is_some_and(|it| it.root_cause().is::<std::io::Error>());
        record.is_finished = is_complete || record.obstacle.is_some() && !may_pass;
        if record.is_finished {
            record.done.clear();
        }
        if let Some(explanation) = &mut self.cause.explanation {
            explanation.experiments = Some(self.record);
            suspects::rank(&self.evidence, explanation, &self.cause.failure);
            // Once the lines are ranked for good, only groups still need any of the changes.
            if let Some(record) = explanation.experiments.as_mut().filter(|it| it.is_finished) {
                record.helpful.retain(|it| it.effect.is_perfect());
            }
        }
        store.put_causes(std::slice::from_ref(self.cause))
    }
}
