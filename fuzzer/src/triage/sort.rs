//! Sorts failing inputs into causes: those that are known, and new ones. It stores nothing.

use std::rc::Rc;
use std::time::Duration;

use ahash::AHashMap;
use anyhow::Result;
use oraclefuzz_feedback::{Failure, Kind};

use super::goal::Goal;
use super::group::{Profile, group};
use super::lab::{Lab, Run};
use super::neighbours::Mutator;
use super::shrink::{NewEdges, Shrinker, Takers};
use crate::deadline::Deadline;

/// The neighbours that profile one input.
const NEIGHBOURS: usize = 512;
/// The time that the samples of one finding share for each step. Only a slow harness uses it up.
const TIME: Duration = Duration::from_secs(8);

/// An input that meets the finding.
#[derive(Clone, Debug)]
pub struct Sample {
    pub run: Run,
    pub goal: Goal,
}

/// A sample, and the least that fails for its reason.
#[derive(Clone, Debug)]
pub struct Minimised {
    pub original: Run,
    pub smallest: Sample,
    profile: Rc<Profile>,
}

/// The inputs of one cause.
#[derive(Debug, Default)]
pub struct Heap {
    /// A known cause's own, which still fail.
    pub witnesses: Vec<Sample>,
    pub arrivals: Vec<Minimised>,
}

pub struct Sorter<'a> {
    pub lab: &'a mut Lab,
    pub mutator: &'a Mutator,
    pub finding: &'a Failure,
    /// Whether the finding's line is from this build.
    pub is_current: bool,
    pub profiles: AHashMap<Vec<u8>, Rc<Profile>>,
}

impl Sorter<'_> {
    /// Those of `inputs` that meet the finding.
    pub fn samples(&mut self, inputs: &[Vec<u8>]) -> Result<Vec<Sample>> {
        let is = if self.is_current { Failure::is } else { Failure::is_like };
        let mut samples = Vec::new();
        for input in inputs {
            let run = self.lab.begin(input, self.finding.kind)?;
            if let Some(mut goal) = Goal::of(&run, |it| is(self.finding, it)) {
                // The finding's key may stand for several.
                goal.failure.key.clone_from(&self.finding.key);
                samples.push(Sample { run, goal });
            }
        }
        Ok(samples)
    }

    /// Returns a heap for each of `known` causes, given by their witnesses, and then the new ones.
    pub fn sort(&mut self, known: Vec<Vec<Sample>>, arrivals: &[Sample]) -> Result<Vec<Heap>> {
        let mut heaps =
            Vec::from_iter(known.into_iter().map(|witnesses| Heap { witnesses, arrivals: vec![] }));
        if arrivals.is_empty() {
            return Ok(heaps);
        }
        let witnesses = heaps.iter().enumerate();
        let witnesses = Vec::from_iter(
            witnesses.flat_map(|(at, heap)| heap.witnesses.iter().map(move |it| (at, it))),
        );
        let mut takers = Takers::new();
        for sample in witnesses.iter().map(|(_, it)| *it).chain(arrivals) {
            sample.run.edges().for_each(|edge| *takers.entry(edge).or_default() += 1);
        }
        let share = TIME / (witnesses.len() + arrivals.len()) as u32;
        let mut profiles = Vec::new();
        for (_, witness) in &witnesses {
            self.lab.begin(&witness.run.input, self.finding.kind)?;
            profiles.push(self.profile(&witness.run, &witness.goal, share)?);
        }
        let homes = Vec::from_iter(witnesses.into_iter().map(|(at, _)| at));
        let minimised = arrivals.iter().map(|sample| self.minimise(sample, &takers, share));
        let minimised: Vec<Minimised> = minimised.collect::<Result<_>>()?;
        profiles.extend(minimised.iter().map(|it| it.profile.clone()));
        for members in group(&Vec::from_iter(profiles.iter().map(Rc::as_ref))) {
            // Known causes never split or merge, so that their ids and marks hold.
            let held =
                |home: &usize| members.iter().filter(|&&at| homes.get(at) == Some(home)).count();
            let known =
                members.iter().filter_map(|&at| homes.get(at).copied()).rev().max_by_key(held);
            let home = known.unwrap_or_else(|| {
                heaps.push(Heap::default());
                heaps.len() - 1
            });
            let new = members.iter().filter_map(|at| minimised.get(at.checked_sub(homes.len())?));
            heaps[home].arrivals.extend(new.cloned());
        }
        Ok(heaps)
    }

    /// First within the sample's own edges. A smaller input with other edges is taken only if its
    /// neighbours blame what the first one's do.
    fn minimise(&mut self, sample: &Sample, takers: &Takers, time: Duration) -> Result<Minimised> {
        let Sample { run: original, goal } = sample;
        self.lab.begin(&original.input, self.finding.kind)?;
        let shrink = |lab: &mut Lab, run: &Run, new_edges| {
            let time = &Deadline::default().within(Some(time));
            Shrinker { lab, goal, takers, time }.shrink(run, new_edges)
        };
        let mut run = shrink(self.lab, original, NewEdges::None)?;
        let mut profile = self.profile(&run, goal, time)?;
        let looser = shrink(self.lab, &run, NewEdges::Harmless)?;
        let other = self.profile(&looser, goal, time)?;
        if profile.agrees_with(&other) {
            (run, profile) = (looser, other);
        }
        // A hang was studied with a short timeout.
        if self.finding.kind == Kind::Timeout && run.input != original.input {
            let replayed = self.lab.replayer.run(&run.input)?;
            if !replayed.failures.iter().any(|it| goal.failure.is(it)) {
                run = original.clone();
            }
        }
        let smallest = Sample { run, goal: goal.clone() };
        Ok(Minimised { original: original.clone(), smallest, profile })
    }

    fn profile(&mut self, run: &Run, goal: &Goal, time: Duration) -> Result<Rc<Profile>> {
        if let Some(known) = self.profiles.get(&run.input) {
            return Ok(known.clone());
        }
        let (seeds, time) = (std::slice::from_ref(run), &Deadline::default().within(Some(time)));
        let neighbours = self.mutator.around(self.lab, goal, seeds, NEIGHBOURS, time)?;
        let profile = Rc::new(Profile::of(run, &goal.symptom, &neighbours));
        self.profiles.insert(run.input.clone(), profile.clone());
        Ok(profile)
    }
}
