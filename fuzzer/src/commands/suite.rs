//! `run --all` and `run --in-diff`: fuzzes many targets in one budget, and judges each as `run` does.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::display::{counted, escape, show_path};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::RunSettings;
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_campaign::suite::{self, Member};
use oraclefuzz_project::build;
use oraclefuzz_project::fuzz_package::{Project, Target};
use oraclefuzz_store::database::Store;

use super::run::plan::{Plan, random_seed};
use super::run::{Judged, warnings};
use super::{Answer, say_each};
use crate::console::say;
use crate::outcome::{Outcome, Ran};
use crate::{cli, json, views};

/// With `--in-diff`, one part in this many of the time passes before the targets are weighed again.
const FIRST_PART: u32 = 4;

/// What has become of all targets.
pub struct Suite {
    pub seed: u64,
    pub outcomes: Vec<Outcome>,
    /// The changed lines, if `--in-diff` was given.
    pub changes: Option<Changes>,
}

pub fn run_all(project: Project, options: &cli::Run) -> Result<Answer> {
    let work = options.target.work_dir.as_deref();
    let changes =
        options.in_diff.as_ref().map(|it| Changes::since(&project.folder, it)).transpose()?;
    let budget = options.settings.clone().or(project.common_settings()?);
    let targets = match &options.target.name {
        Some(name) => vec![project.target(name, work)?],
        None => {
            let project = build::with_scripted_targets(project, &options.settings.setup)?;
            let mut all = project.all_targets(work)?;
            all.retain(|it| it.test().is_none() && is_harness(it));
            ensure!(
                !all.is_empty(),
                "{} has no harness; `add` writes one, and `test` fuzzes property tests",
                show_path(&project.folder)
            );
            all
        }
    };
    let suite = Suite::run(targets, &options.settings, &budget, changes)?;
    say_each(views::suite::results("Target", &suite.outcomes, suite.changes.as_ref(), 0));
    Ok(Answer::new(
        suite.exit(false),
        &json::suite::All::new(suite.seed, &suite.outcomes, suite.changes.as_ref()),
    ))
}

/// Returns whether `target` can be a harness, and warns if it is some other program.
pub fn is_harness(target: &Target) -> bool {
    build::check_engine(target)
        .inspect_err(|error| warn(format_args!("skipped {}: {error:#}", target.name)))
        .is_ok()
}

impl Suite {
    /// Builds and fuzzes `targets`. Each gets `flags`, and all share the time, the workers and the seed of `budget`.
    pub fn run(
        targets: Vec<Target>,
        flags: &RunSettings,
        budget: &RunSettings,
        mut changes: Option<Changes>,
    ) -> Result<Self> {
        let seed = budget.seed.unwrap_or_else(random_seed);
        let flags = RunSettings { seed: Some(seed), time: budget.time, ..flags.clone() };
        // A mistake in the flags would stop every target, so it is an error before any is built.
        let plans =
            targets.iter().map(|it| Plan::new(it, &flags, &[])).collect::<Result<Vec<_>>>()?;
        let (mut members, mut wishes, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for (target, mut plan) in targets.into_iter().zip(plans) {
            match plan.build(&target) {
                Ok(built) => {
                    wishes.push((plan.model_picks, plan.exit_zero));
                    members.push(Member::new(target, built, plan.settings));
                }
                Err(error) => outcomes.push(Outcome::new(target, Err(error))),
            }
        }
        if !members.is_empty() {
            note(views::suite::opening(members.len(), seed, budget));
            let jobs = budget.jobs.unwrap_or(1);
            match &mut changes {
                Some(changes) => fuzz_changes(&mut members, changes, budget.time, jobs)?,
                None => drop(suite::fuzz(&mut members, budget.time, jobs)?),
            }
        }
        for (member, (model_picks, exit_zero)) in members.into_iter().zip(wishes) {
            outcomes.push(Outcome::new(
                member.target.clone(),
                conclude(member, model_picks, exit_zero),
            ));
        }
        outcomes.sort_by(|a, b| a.target.name.cmp(&b.target.name));
        for Outcome { target, result, .. } in &outcomes {
            let error = result.as_ref().err().map(|error| format!("has no result: {error}"));
            let doubts =
                result.iter().flat_map(|it| &it.doubts).map(|it| format!("is in doubt: {it}"));
            doubts.chain(error).for_each(|it| warn(format_args!("{} {it}", target.name)));
        }
        Ok(Self { seed, outcomes, changes })
    }

    /// Returns the exit status. A failure outweighs an error, so that a broken target cannot hide a bug in another.
    pub fn exit(&self, has_other_error: bool) -> Exit {
        let each = Vec::from_iter(self.outcomes.iter().map(|it| it.exit()));
        if each.contains(&Exit::Failure) {
            Exit::Failure
        } else if has_other_error || each.contains(&Exit::Error) {
            Exit::Error
        } else {
            Exit::Clean
        }
    }
}

/// Fuzzes with most of the time on what runs changed lines, and then measures which of those lines have run.
fn fuzz_changes(
    members: &mut [Member],
    changes: &mut Changes,
    time: Option<Duration>,
    jobs: usize,
) -> Result<()> {
    let parts = time
        .map_or(vec![None], |time| vec![Some(time / FIRST_PART), Some(time - time / FIRST_PART)]);
    for (nth, part) in parts.into_iter().enumerate() {
        let (signals, start) = (Deadline::on_signals()?, Instant::now());
        for_each_sound(members, |member| changes.steer(member, &signals));
        // The first measuring is mostly building, which takes none of the time.
        let left = part.map(|part| {
            if nth == 0 { part } else { part.saturating_sub(start.elapsed()).max(part / 2) }
        });
        if signals.is_cut() || suite::fuzz(members, left, jobs)? {
            break;
        }
    }
    note(format_args!(
        "Measuring which changed lines the inputs of {} run.",
        counted(members.len() as u64, "target")
    ));
    let signals = Deadline::on_signals()?;
    for_each_sound(members, |member| changes.measure(member, &signals, |_, _| {}).map(drop));
    changes.add_uncompiled();
    Ok(())
}

/// Does `work` for each member that has no error. If the work fails, the member is still fuzzed.
fn for_each_sound(members: &mut [Member], mut work: impl FnMut(&mut Member) -> Result<()>) {
    for member in members.iter_mut().filter(|it| it.error.is_none()) {
        if let Err(error) = work(member) {
            warn(format_args!(
                "the changed lines that {} runs are not all known: {error:#}",
                escape(&member.target.name)
            ));
            if error.is::<Cancelled>() {
                return;
            }
        }
    }
}

/// Judges one target, and shows its findings.
fn conclude(member: Member, model_picks: bool, exit_zero: bool) -> Result<Ran> {
    let Member { target, built, settings, ending, error, .. } = member;
    let ending = match (ending, error) {
        (Some(ending), error) if error.is_none() || !ending.failing.is_empty() => {
            error.inspect(|error| warn(format_args!("{} ended early: {error:#}", target.name)));
            ending
        }
        (_, error) => {
            return Err(error.unwrap_or_else(|| anyhow!(Cancelled).context("it had no turn")));
        }
    };
    let store = Store::open_to_write(&target.store_folder()).context("cannot open its store")?;
    let judged = Judged::new(&target, &built, &store, &settings, ending, model_picks)?;
    let Judged { ending, known, result, .. } = &judged;
    for finding in ending.failing.iter().filter(|it| !known.is_suppressed(it, None)) {
        say(format_args!("\n{}", views::finding::in_full(finding, &target, &store)));
    }
    warnings::disk_budget(ending).inspect(|it| warn(format_args!("{}: {it}", target.name)));
    Ok(Ran {
        object: judged.object(&target, &built, &store, &settings)?,
        status: ending.status,
        has_failed: result.has_failed,
        exit: judged.exit(exit_zero),
        findings: views::finding::rows(&ending.findings, known),
        doubts: judged.doubts,
    })
}
