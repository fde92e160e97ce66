//! Sorts a finding's failing inputs into causes, and finds the suspect lines of each cause.
//! `docs/triage.md` describes the method.
//!
//! A *cause* is one reason for which a finding's oracle breaks. Its *witnesses* are the few
//! minimised inputs that are stored for it. A *neighbour* is an input that differs slightly from a
//! failing one. A *symptom* is the way in which a check failed, such as `Ok` against `Err`.

pub mod after_run;
mod batch_runner;
mod by_person;
mod callers;
mod condition;
pub mod context;
mod evidence;
mod experiments;
mod explain;
mod focus;
mod goal;
mod group;
mod line_scores;
mod neighbours;
mod plainness;
mod record;
mod shrink;
mod simplify;
mod sort;
mod survey;
mod suspects;
mod suspicion;
mod unreached_functions;

use anyhow::Result;
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::notices::warn;
use oraclefuzz_campaign::proof::Fate;
use oraclefuzz_feedback::Failure;
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::isolating_if_needed;
use oraclefuzz_store::database::{Cause, Finding, Store};
use oraclefuzz_store::suppressions::Suppressions;

use self::batch_runner::BatchRunner;
use self::neighbours::Mutator;
use self::sort::Sorter;
use self::survey::Survey;
pub use self::suspects::AROUND;
pub(crate) use self::suspects::prefer_changed;
pub use self::unreached_functions::Reach;

/// Returns the unoptimised build, which source lines are read from. If the harness does not build
/// that way, it warns and returns `None`.
pub fn unoptimised(target: &Target, built: &Built) -> Option<Built> {
    build::unoptimised(target, built).map_or_else(|error| warn_of_fewer_lines(&error), Some)
}

fn warn_of_fewer_lines<T>(error: &anyhow::Error) -> Option<T> {
    warn(format_args!("lines come from the optimised build, which has fewer: {error:#}"));
    None
}

/// Triages findings in one build. Its methods fail with [`Cancelled`] once the deadline has passed,
/// and the work that was finished by then is saved.
#[derive(Debug)]
pub struct Triage<'a> {
    target: &'a Target,
    built: &'a Built,
    /// Runs inputs on the build that was fuzzed.
    runner: BatchRunner,
    /// Runs inputs on the unoptimised build, which source lines are read from. Without it, lines
    /// come from the fuzzed build.
    unoptimised: Option<BatchRunner>,
    mutator: Mutator,
    survey: Survey,
}

impl<'a> Triage<'a> {
    /// Starts triage with only the fuzzed build, which is enough for sorting.
    pub fn start(target: &'a Target, built: &'a Built, deadline: Deadline) -> Result<Self> {
        Ok(Self {
            runner: BatchRunner::start(built, deadline)?,
            mutator: Mutator::new(&built.library.constants()),
            unoptimised: None,
            survey: Survey::default(),
            target,
            built,
        })
    }

    /// Starts triage that also reads lines from `plain`, the build that [`unoptimised`] returned.
    /// If that build does not load, triage warns and goes on without it.
    pub fn with_lines(
        target: &'a Target,
        built: &'a Built,
        plain: Option<&Built>,
        deadline: Deadline,
    ) -> Result<Self> {
        let plain = match plain.map(|plain| BatchRunner::start(plain, deadline.clone())).transpose()
        {
            Err(error) if !error.is::<Cancelled>() => warn_of_fewer_lines(&error),
            plain => plain?,
        };
        Ok(Self { unoptimised: plain, ..Self::start(target, built, deadline)? })
    }

    /// Sorts a finding's new sample inputs into `causes`, which must hold all of its causes. Then
    /// it explains each open cause that has no explanation in this build.
    pub fn triage(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
        suppressions: &Suppressions,
    ) -> Result<()> {
        self.sort(store, finding, causes, suppressions)?;
        for at in 0..causes.len() {
            let taken = Vec::from_iter(causes.iter().filter_map(|it| it.fingerprint.clone()));
            let cause = &mut causes[at];
            if !cause.fixed
                && cause.unproven.is_none()
                && cause.explanation.is_none()
                && finding.fails_alone()
            {
                self.isolating_if_needed(|triage| triage.explain(store, cause, &taken))?;
            }
        }
        Ok(())
    }

    /// Returns the position of the cause for which `input` meets `failure`, or `None` if it is none
    /// of `causes`. Each cause is given by its witnesses.
    pub fn cause_among(
        &mut self,
        store: Option<&Store>,
        failure: &Failure,
        causes: &[&[Vec<u8>]],
        input: &[u8],
    ) -> Result<Option<usize>> {
        if let Some(at) = causes.iter().position(|inputs| inputs.iter().any(|it| it == input)) {
            return Ok(Some(at));
        }
        self.isolating_if_needed(|triage| {
            triage.take_survey(store)?;
            let input = input.to_vec();
            triage
                .focus_on(failure, [&input].into_iter().chain(causes.iter().copied().flatten()))?;
            let mut sorter = triage.sorter(failure, true);
            let known =
                causes.iter().map(|inputs| sorter.samples(inputs)).collect::<Result<_>>()?;
            let new_samples = sorter.samples(&[input])?;
            let groups = sorter.sort(known, &new_samples)?;
            Ok(groups.iter().take(causes.len()).position(|it| !it.new_samples.is_empty()))
        })
    }

    /// Says what has become of a finding in this build.
    pub fn fate(&mut self, store: &Store, finding: &Finding, causes: &[Cause]) -> Result<Fate> {
        self.runner.prover.of_finding(store, finding, causes)
    }

    /// Does `work`. If the subject turns out to keep state between runs, the work is done again,
    /// and from then on each input runs in a fresh process.
    fn isolating_if_needed<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        isolating_if_needed(|is_isolated| {
            if is_isolated {
                [&mut self.runner]
                    .into_iter()
                    .chain(&mut self.unoptimised)
                    .for_each(BatchRunner::isolate);
                self.survey = Survey::default();
            }
            work(self)
        })
    }

    /// Takes the survey of the campaign's inputs, unless that has been done. Runs are then whole
    /// until [`Self::focus_on`] is called.
    fn take_survey(&mut self, store: Option<&Store>) -> Result<()> {
        self.runner.replayer.skipped_calls.clear();
        if !self.survey.is_taken {
            self.survey = Survey::take(&mut self.runner, self.target, store)?;
        }
        Ok(())
    }

    /// Prepares for sorting `inputs`: later runs, and the survey's passing runs, leave out the
    /// `subject` calls that do not feed `failure`. Returns whether there are any such calls.
    fn focus_on<'i>(
        &mut self,
        failure: &Failure,
        inputs: impl IntoIterator<Item = &'i Vec<u8>>,
    ) -> Result<bool> {
        let skips_calls = focus::on(&mut self.runner, self.target, failure, inputs)?;
        self.survey.follow_focus(&mut self.runner)?;
        Ok(skips_calls)
    }

    /// Returns a sorter for the failure `finding`. `is_current` says whether the failure's line is
    /// from this build.
    fn sorter<'s>(&'s mut self, finding: &'s Failure, is_current: bool) -> Sorter<'s> {
        let (runner, mutator) = (&mut self.runner, &self.mutator);
        let (harness, ordinary) = (&self.target.project.folder, &self.survey.ordinary);
        Sorter {
            runner,
            mutator,
            harness,
            ordinary,
            finding,
            is_current,
            simplifies: false,
            profiles: Default::default(),
        }
    }
}
