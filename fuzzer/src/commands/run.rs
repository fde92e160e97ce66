//! `run`: fuzzes a target, sorts what the campaign found into causes, and gives a verdict.

pub(super) mod plan;
pub(super) mod progress;
pub(super) mod warnings;

use anyhow::Result;
use oraclefuzz_analysis::triage::after_run::{show_smallest_inputs, sort_new_samples};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_campaign::supervisor::{self, Ending, Settings};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Cause, Finding, FindingId, Store};
use oraclefuzz_store::known_findings::KnownFindings;
use serde_json::Value;

use self::plan::Plan;
use self::progress::Progress;
use super::{Answer, say_each, suspected_runs};
use crate::console::say;
use crate::json::findings::Entry;
use crate::views::run::RunResult;
use crate::{cli, json, views};

pub fn run(target: &Target, options: &cli::Run) -> Result<Answer> {
    let mut plan = Plan::new(target, &options.settings, &options.inputs)?;
    let built = plan.build(target)?;
    let Plan { settings, model_picks, exit_zero, .. } = plan;
    let store = Store::open_to_write(&target.store_folder())?;
    announce(target, options, &settings);
    let mut progress = Progress::new(target, &settings.suppressions);
    let ending = supervisor::run(target, &built, &store, &settings, &mut progress)?;
    let judged = Judged::new(target, &built, &store, &settings, ending, model_picks)?;
    let Judged { ending, known, result, doubts } = &judged;
    if settings.model.is_some() {
        say(views::run::model(target, &ending.tally, &suspected_runs::open(&store)?, model_picks));
    }
    conclude(target, ending, known, result, doubts);
    let object = judged.object(target, &built, &store, &settings)?;
    Ok(Answer::new(judged.exit(exit_zero), &object).with_warnings(judged.doubts))
}

/// A campaign that has ended, with its findings sorted and its verdict.
pub(super) struct Judged {
    pub ending: Ending,
    pub known: KnownFindings,
    pub result: RunResult,
    pub doubts: Vec<String>,
}

impl Judged {
    pub fn new(
        target: &Target,
        built: &Built,
        store: &Store,
        settings: &Settings,
        mut ending: Ending,
        model_picks: bool,
    ) -> Result<Self> {
        let mut known = KnownFindings::load(store, settings.suppressions.clone())?;
        known.setup = built.setup.clone();
        let show_cause = |cause: &Cause, is_new| {
            say(format_args!("\n{}", views::cause::in_brief(cause, is_new, target)))
        };
        let sorted = sort_new_samples(target, built, store, &ending, &mut known, &show_cause)?;
        if target.test().is_some() {
            show_smallest_inputs(store, &mut ending, &mut known)?;
        }
        let result = judge(&ending, &known, &sorted);
        let doubts = warnings::doubts(target, built, &ending, &known, model_picks);
        Ok(Self { ending, known, result, doubts })
    }

    /// Returns what `run` prints for `--json`.
    pub fn object(
        &self,
        target: &Target,
        built: &Built,
        store: &Store,
        settings: &Settings,
    ) -> Result<Value> {
        let suspected = suspected_runs::open(store)?;
        let findings = Entry::list(&self.ending.findings, &suspected, store, &self.known)?;
        Ok(json::to_value(&json::run::Run::new(
            target,
            settings,
            built.setup.sanitizer,
            &self.ending,
            findings,
        )))
    }

    pub fn exit(&self, exit_zero: bool) -> Exit {
        // A scheduler must see that a node has failed if the node could not send its work to the
        // shared place, even under `--exit-zero`.
        let has_unsent = self.ending.traffic.as_ref().is_some_and(|it| it.packs_unsent > 0);
        match exit_zero {
            true if has_unsent => Exit::Error,
            true => Exit::Clean,
            false => Exit::failure_if(self.result.has_failed),
        }
    }
}

/// Says that the campaign starts. If the user has named a folder of inputs, which cargo-fuzz would
/// write to, it also says where new inputs go.
fn announce(target: &Target, options: &cli::Run, settings: &Settings) {
    note(views::run::opening(target, settings));
    let (corpus, named) = (target.corpus_folder(), options.inputs.iter().find(|it| it.is_dir()));
    if named.is_some_and(|it| it.canonicalize().ok() != corpus.canonicalize().ok()) {
        note(format_args!(
            "The folders that you named are only read. New inputs go to {}.",
            show_path(corpus)
        ));
    }
}

/// Decides whether the campaign has failed. `sorted` lists the findings that have all their sample
/// inputs in a cause.
fn judge(ending: &Ending, known: &KnownFindings, sorted: &[FindingId]) -> RunResult {
    let is_suppressed = |finding: &Finding| {
        // A sample input that is not sorted yet may have a new cause. Only a suppression of the
        // whole finding covers such a cause.
        let is_sure = sorted.contains(&finding.id)
            || known.suppressions.of_failure(&finding.failure).is_some();
        is_sure && known.is_suppressed(finding, None)
    };
    let failing = ending.failing.iter().filter(|it| !is_suppressed(it)).count();
    let broken = warnings::broken_oracles_without_finding(ending);
    let has_failed =
        failing > 0 || broken.iter().any(|name| !known.suppressions.cover_oracle(name));
    RunResult { failing, has_failed }
}

/// Prints the campaign's results, its warnings and its verdict.
fn conclude(
    target: &Target,
    ending: &Ending,
    known: &KnownFindings,
    result: &RunResult,
    doubts: &[String],
) {
    say_each(views::run::traffic(ending));
    say_each(views::run::broken_invariants(target, ending));
    let status = ending.status;
    note(views::run::status_line(status, status.executions as f64 / status.seconds.max(1e-3)));
    say_each(views::run::results(ending, known));
    warnings::disk_budget(ending).into_iter().for_each(warn);
    say_each(views::run::unconfirmed(&ending.findings, &known.setup));
    doubts.iter().for_each(warn);
    say(views::run::conclusion(target, ending, &known.setup, result, doubts.len()));
}
