//! Explains one cause by running its neighbours, which gives the suspect lines and the nearest
//! input that passes.

use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_feedback::Failure;
use oraclefuzz_project::source_files::Sources;
use oraclefuzz_project::source_steps::Comparison;
use oraclefuzz_runner::subject_calls;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, Explanation, Store};
use oraclefuzz_store::failure_summary;
use oraclefuzz_trace::{DEFAULT_MAX_EDGES, EdgeId, Location};
use xxhash_rust::xxh3::xxh3_64;

use super::batch_runner::{BatchRunner, Run};
use super::evidence::Evidence;
use super::goal::Goal;
use super::neighbours::{Neighbours, Spread};
use super::{Triage, condition, focus, suspects};

/// At most this many failing and this many passing neighbours are traced line by line.
pub(super) const TRACED: usize = 600;
/// The time limit for finding the neighbours, and again for tracing them. Only a slow harness uses
/// it up.
pub(super) const TIME: Duration = Duration::from_secs(3);
/// At most this many failing and this many passing neighbours are stored for datasets.
const KEPT: usize = 32;
/// A longer neighbour is not stored.
const KEPT_LEN: usize = 1024;
/// The most rows that are stored of the side-by-side view of the failing and the passing trace.
const ROWS: usize = 120;

/// What the neighbours of a cause show.
pub struct Study {
    /// The runs of the cause's minimised inputs, with the smallest first.
    seeds: Vec<Run>,
    goal: Goal,
    /// All neighbours, as they ran in the fuzzed build.
    found: Neighbours,
    /// The neighbours that lines are ranked by, as they ran in the fuzzed build.
    pub chosen: Neighbours,
    pub evidence: Evidence,
    /// The counts of the runs behind the evidence. The rest is not filled in.
    pub counts: Explanation,
}

/// Returns the time limit of one step in studying `failure`.
fn time_for(failure: &Failure) -> Deadline {
    Deadline::default().within(Some(if failure.kind.is_fault() { TIME / 3 } else { TIME }))
}

impl Triage<'_> {
    /// Runs the neighbours of `cause`. Returns `None` if none of its inputs fails.
    pub(super) fn study(&mut self, store: &Store, cause: &Cause) -> Result<Option<Study>> {
        let (failure, inputs) = (&cause.failure, store.witnesses(cause));
        for runner in [&mut self.runner].into_iter().chain(&mut self.unoptimised) {
            focus::on(runner, self.target, failure, &inputs)?;
        }
        let samples = self.sorter(failure, true).samples(&inputs)?;
        let Some(goal) = samples.first().map(|it| it.goal.clone()) else { return Ok(None) };
        let (seeds, time) =
            (Vec::from_iter(samples.into_iter().map(|it| it.run)), || time_for(failure));
        let found = self.mutator.around(&mut self.runner, &goal, &seeds, Spread::Wide, &time())?;
        let found = found.without_unjudged(&self.runner, &goal);
        let chosen = Neighbours {
            failing: choose_by_path(&found.failing),
            passing: choose_by_path(&found.passing),
        };
        let plain = match &mut self.unoptimised {
            Some(runner) => {
                trace_again(runner, &goal, &chosen, &time())?.map(|runs| (runner, runs))
            }
            None => None,
        };
        let every_line = plain.is_some();
        let (runner, runs) = match plain {
            Some((runner, ref runs)) => (runner, runs),
            None => (&mut self.runner, &chosen),
        };
        let passing_paths = AHashSet::from_iter(runs.passing.iter().map(Run::path));
        let counts = Explanation {
            skips_calls: !runner.replayer.skipped_calls.is_empty(),
            failing: runs.failing.len(),
            passing: runs.passing.len(),
            twins: runs.failing.iter().filter(|it| passing_paths.contains(&it.path())).count(),
            every_line,
            ..Explanation::default()
        };
        let evidence = Evidence::gather(runner, runs, self.target, failure.kind)?;
        Ok(Some(Study { seeds, goal, found, chosen, evidence, counts }))
    }

    /// Gives `cause` its explanation, and saves the cause. `taken` holds the fingerprints of the
    /// finding's other causes.
    pub(super) fn explain(
        &mut self,
        store: &Store,
        cause: &mut Cause,
        taken: &[String],
    ) -> Result<()> {
        if is_by_person(&cause.failure) {
            return self.explain_confirmed(store, cause);
        }
        let Some(study) = self.study(store, cause)? else { return Ok(()) };
        let Study { seeds, goal, found, chosen, evidence, counts: mut explanation } = study;
        let failure = cause.failure.clone();
        if let Some(nearest) = nearest(&seeds[0], &found.passing) {
            if !failure.kind.is_slow() {
                let plain = self.unoptimised.as_mut().filter(|_| explanation.every_line);
                let runner = plain.unwrap_or(&mut self.runner);
                explanation.comparison = Some(compare(runner, &seeds[0].input, &nearest.input)?);
            }
            explanation.nearest_passing = Some(self.example(store, &cause.id, nearest)?);
        }
        suspects::rank(&evidence, &mut explanation, &failure);
        if !failure.kind.is_slow() {
            self.runner.begin(&seeds[0].input, failure.kind)?;
            let fresh = self.mutator.around(
                &mut self.runner,
                &goal,
                &seeds,
                Spread::Fresh,
                &time_for(&failure),
            )?;
            let fresh = fresh.without_unjudged(&self.runner, &goal);
            // Some of a cause's samples come from elsewhere in the campaign, and have no file among the finding's.
            let listed = store.finding_samples(&cause.finding)?;
            let stored =
                cause.samples.iter().filter(|id| listed.iter().any(|it| it.input_id == **id));
            let samples =
                Vec::from_iter(stored.filter_map(|id| store.read_sample(&cause.finding, id)));
            explanation.condition =
                condition::find(&mut self.runner, self.target, &found, &fresh, &samples)?;
        }
        let short =
            |runs: Vec<Run>| runs.into_iter().map(|it| it.input).filter(|it| it.len() <= KEPT_LEN);
        let kept = short(chosen.failing).take(KEPT).chain(short(chosen.passing).take(KEPT));
        store.put_neighbours(&cause.id, &Vec::from_iter(kept))?;
        if cause.fingerprint.is_none() {
            let line = |at: &Location| [at.function.clone(), Sources::default().text(at)];
            let blamed =
                explanation.suspects.first().map(|it| line(&it.location)).unwrap_or_default();
            let hash = xxh3_64(
                [failure_summary::symptom(&failure), blamed.join("\0")].join("\0").as_bytes(),
            );
            let own = format!("{}/{:08x}", cause.finding, hash as u32);
            cause.fingerprint = Some(if taken.contains(&own) { cause.id.to_string() } else { own });
        }
        cause.explanation = Some(explanation);
        store.put_causes(std::slice::from_ref(cause))
    }
}

/// Chooses the runs to trace. It takes one run of each path, then a second of each, and so on, so
/// that no path outweighs the rest.
fn choose_by_path(runs: &[Run]) -> Vec<Run> {
    let mut seen: AHashMap<u64, usize> = AHashMap::new();
    let turns = runs
        .iter()
        .map(|run| (*seen.entry(run.path()).and_modify(|it| *it += 1).or_default(), run));
    let mut runs = Vec::from_iter(turns);
    runs.sort_by_key(|(turn, _)| *turn);
    runs.into_iter().take(TRACED).map(|(_, run)| run.clone()).collect()
}

/// Runs the inputs of `runs` on another build. Returns `None` if the first failing input does not
/// meet the goal's failure there.
fn trace_again(
    runner: &mut BatchRunner,
    goal: &Goal,
    runs: &Neighbours,
    time: &Deadline,
) -> Result<Option<Neighbours>> {
    let Some((first, failing)) = runs.failing.split_first() else { return Ok(None) };
    let first = runner.begin(&first.input, goal.failure.kind)?;
    // A panic or a fault may be placed a line away in this build.
    let is_like = |it: &_| goal.failure.is_like(it);
    let Some(goal) = Goal::of(&first, is_like) else { return Ok(None) };
    let mut again = Neighbours { failing: vec![first], passing: Vec::new() };
    let in_turns = (0..TRACED).flat_map(|at| [failing.get(at), runs.passing.get(at)]).flatten();
    runner.run_all(in_turns.map(|run| run.input.clone()), time, |run| again.add(run, &goal))?;
    Ok(Some(again))
}

/// Returns the run among `passing` that differs least from `to`, in its trace and in its bytes.
fn nearest<'a>(to: &Run, passing: &'a [Run]) -> Option<&'a Run> {
    let times: AHashMap<EdgeId, u32> = to.subject.iter().map(|hit| (hit.edge, hit.times)).collect();
    passing.iter().min_by_key(|run| {
        let shared =
            run.subject.iter().map(|hit| hit.times.min(*times.get(&hit.edge).unwrap_or(&0)));
        let apart = to.steps() + run.steps() - 2 * shared.map(u64::from).sum::<u64>();
        let (a, b) = (&to.input, &run.input);
        let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        let end = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(a, b)| a == b);
        let changed = a.len().max(b.len()) - start - end.count();
        let step = a.get(start).zip(b.get(start)).map(|(a, b)| a.abs_diff(*b));
        ((1 + apart) * changed as u64, changed, step)
    })
}

/// Traces both inputs in full, and returns where their traces part.
fn compare(runner: &mut BatchRunner, failing: &[u8], passing: &[u8]) -> Result<Comparison> {
    let mut locator = runner.replayer.locator()?;
    let mut trace = |input| {
        let mut recording = runner.replayer.trace(input)?.recording;
        let steps = recording.steps.into_iter();
        recording.steps = subject_calls::without(&runner.replayer.skipped_calls, steps).collect();
        anyhow::Ok(locator.trace(&recording, DEFAULT_MAX_EDGES))
    };
    let (failing, passing) = (trace(failing)?, trace(passing)?);
    Ok(Comparison::of(&failing, &passing, &locator, ROWS))
}
