//! From a finding to its causes, and from a cause to its suspect lines. `docs/triage.md` gives the method.

mod explain;
mod goal;
mod group;
mod lab;
mod neighbours;
mod reach;
mod record;
mod shrink;
mod sort;
mod survey;
mod suspects;

use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_feedback::Failure;

use self::lab::Lab;
use self::neighbours::Mutator;
pub use self::reach::Reach;
use self::sort::Sorter;
use self::survey::Survey;
pub use self::suspects::AROUND;
use crate::build::{self, Built};
use crate::deadline::{Cancelled, Deadline};
use crate::project::Target;
use crate::store::{Cause, Finding, Store};
use crate::suppressions::Suppressions;
use crate::terminal::warn;

/// The build that lines are read from. It is made when it is first needed.
#[derive(Debug, Default)]
struct Unoptimised {
    built: Option<Option<Built>>,
    lab: Option<Lab>,
    time_building: Duration,
}

impl Unoptimised {
    /// None if the harness does not build or load so.
    fn start(
        &mut self,
        target: &Target,
        built: &Built,
        deadline: &Deadline,
    ) -> Result<Option<&mut Lab>> {
        let give_up = |error: anyhow::Error| {
            warn(format_args!("lines come from the optimised build, which has fewer: {error:#}"));
        };
        let start = Instant::now();
        let plain = self
            .built
            .get_or_insert_with(|| build::unoptimised(target, built).map_err(give_up).ok());
        self.time_building += start.elapsed();
        if let (Some(built), None) = (&plain, &self.lab) {
            match Lab::start(built, deadline.clone()) {
                Ok(lab) => self.lab = Some(lab),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(error) => {
                    give_up(error);
                    *plain = None;
                }
            }
        }
        Ok(self.lab.as_mut())
    }
}

/// Triage on one build. Its calls fail with [`Cancelled`] once its deadline has passed, and all that
/// was done until then is saved.
#[derive(Debug)]
pub struct Triage<'a> {
    target: &'a Target,
    built: &'a Built,
    deadline: Deadline,
    lab: Lab,
    unoptimised: Unoptimised,
    mutator: Mutator,
    survey: Survey,
}

impl<'a> Triage<'a> {
    pub fn start(target: &'a Target, built: &'a Built, deadline: Deadline) -> Result<Self> {
        Ok(Self {
            lab: Lab::start(built, deadline.clone())?,
            mutator: Mutator::new(&built.library.constants()),
            unoptimised: Unoptimised::default(),
            survey: Survey::default(),
            target,
            built,
            deadline,
        })
    }

    /// Sorts a finding's new samples into `causes`, which are all that it has, and explains each
    /// cause that has no explanation in this build.
    pub fn triage(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
        suppressions: &Suppressions,
    ) -> Result<()> {
        self.sort(store, finding, causes, suppressions)?;
        let is_due = |it: &&mut Cause| !it.fixed && it.explanation.is_none() && it.caveat.is_none();
        causes.iter_mut().filter(is_due).try_for_each(|cause| self.explain(store, cause))
    }

    /// The time that it has spent on the unoptimised build.
    pub fn time_building(&self) -> Duration {
        self.unoptimised.time_building
    }

    /// Which of some causes, each given by its inputs, `input` meets `failure` for.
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
        self.look_around(store)?;
        let mut sorter = self.sorter(failure, true);
        let known = causes.iter().map(|inputs| sorter.samples(inputs)).collect::<Result<_>>()?;
        let arrivals = sorter.samples(&[input.to_vec()])?;
        let heaps = sorter.sort(known, &arrivals)?;
        Ok(heaps.iter().take(causes.len()).position(|heap| !heap.arrivals.is_empty()))
    }

    fn look_around(&mut self, store: Option<&Store>) -> Result<()> {
        if !self.survey.is_taken {
            self.survey = Survey::take(&mut self.lab, self.target, store)?;
        }
        Ok(())
    }

    fn sorter<'s>(&'s mut self, finding: &'s Failure, is_current: bool) -> Sorter<'s> {
        let (lab, mutator) = (&mut self.lab, &self.mutator);
        let (harness, ordinary) = (&self.target.project.folder, &self.survey.ordinary);
        Sorter {
            lab,
            mutator,
            harness,
            ordinary,
            finding,
            is_current,
            profiles: Default::default(),
        }
    }
}
