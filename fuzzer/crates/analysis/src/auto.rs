//! Runs a generated harness: learns which of its guesses are wrong and which arguments are too large, fuzzes it, and turns
//! each finding into a standalone program.
//!
//! Short campaigns come first, and keep only their inputs. The lessons from them keep wrong guesses and hangs out of the
//! campaign that is stored.

mod cases;
mod difference;
mod explain;
mod learner;
mod notebook;
mod program;
mod shrink;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use oraclefuzz::calls::protocol::function_of;
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::input_files::files_in;
use oraclefuzz_base::notices::note;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_campaign::short_campaign::{self, Effort};
use oraclefuzz_campaign::suite::{self, Member};
use oraclefuzz_campaign::supervisor::{self, Settings, View};
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::generate::{Generated, Origin};
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::known_findings::KnownFindings;
use oraclefuzz_store::suppressions::Suppressions;

pub use self::explain::{Basis, Explained};
use self::learner::Learner;
pub use self::program::regression_test;
use crate::examples;

/// The first calls with random arguments get at most one part in this many of the effort.
const FIRST_CALLS: u32 = 5;
/// Each short campaign gets one part in so many of the effort.
const SCOUTING: [u32; 2] = [12, 6];

pub struct Options {
    /// The effort of the whole search. Builds and the explaining of findings come on top.
    pub effort: Effort,
    pub jobs: usize,
    /// The settings that hold unless `oraclefuzz.toml` has others.
    pub usual: SetupSettings,
    pub against: Option<String>,
}

/// How many functions there are that a harness may call, and how many of them were called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub public: usize,
    pub called: usize,
}

#[derive(Debug, Default)]
pub struct Report {
    /// The safe functions that the crate defines.
    pub functions: Counts,
    /// The functions that the crate implements for other crates' traits.
    pub trait_methods: Counts,
    /// Why each of the other functions was not called, by its path.
    pub skipped: BTreeMap<String, String>,
    /// The functions of which a lesson hides a panic or a hang, each with what is hidden.
    pub hidden: BTreeSet<(String, String)>,
    /// The promised laws, the guesses that stand, and the guesses that were dropped.
    pub laws: [usize; 3],
    pub executions: u64,
    /// The findings whose programs were seen to fail, the surest first.
    pub findings: Vec<Explained>,
    /// The stored findings that have no such program, each with the reason.
    pub unconfirmed: Vec<(Finding, String)>,
    pub suppressed: usize,
    /// Whether a signal has ended the work early.
    pub was_stopped: bool,
}

/// One subject whose lessons have been learned.
struct Prepared {
    built: Built,
    learner: Learner,
    report: Report,
}

/// Builds each harness, and searches with all of them. The result has a report or an error for each.
pub fn run(
    all: &mut [Generated],
    options: &Options,
    view: &mut impl View,
) -> Result<Vec<Result<Report>>> {
    let builds = Vec::from_iter(all.iter_mut().map(|it| build_repairing(it, options)));
    let (signals, start, effort) = (Deadline::on_signals()?, Instant::now(), options.effort);
    let each = Effort { runs: effort.runs, ..effort.divided_by(all.len() as u32) };
    let mut members = Vec::new();
    let mut prepare = |(generated, built): (&Generated, Result<Built>)| {
        let (prepared, member) = prepare(generated, built?, each, &signals)?;
        members.push(member);
        anyhow::Ok(prepared)
    };
    let prepared = Vec::from_iter(all.iter().zip(builds).map(&mut prepare));
    let left = effort.time.map(|time| time.saturating_sub(start.elapsed()).max(time / 4));
    let time = if signals.is_cut() { Some(Duration::ZERO) } else { left };
    if let [Member { target, built, settings, ending, .. }] = &mut members[..] {
        note(format_args!("Fuzzing {}.", target.name));
        (settings.time, settings.jobs) = (time, options.jobs);
        *ending = Some(supervisor::run(
            target,
            built,
            &Store::open_to_write(&target.store_folder())?,
            settings,
            view,
        )?);
    } else {
        note(format_args!("Fuzzing {} targets.", members.len()));
        suite::fuzz(&mut members, time, options.jobs)?;
    }
    let mut members = members.into_iter();
    let conclude = |(generated, prepared): (&Generated, Result<Prepared>)| {
        let prepared = prepared?;
        conclude(
            generated,
            prepared,
            members.next().context("each subject has a target")?,
            signals.is_cut(),
        )
    };
    Ok(all.iter().zip(prepared).map(conclude).collect())
}

fn build_repairing(generated: &mut Generated, options: &Options) -> Result<Built> {
    let setup = Setup::default().with(&options.usual).with(&generated.target.settings.setup);
    let setup = Setup { against: options.against.clone(), ..setup };
    match build::build(&generated.target, setup.clone()) {
        Err(_) if generated.repair()? => build::build(&generated.target, setup),
        built => built,
    }
}

/// Learns the lessons of one subject, and returns the campaign that is to be stored.
fn prepare(
    generated: &Generated,
    built: Built,
    effort: Effort,
    signals: &Deadline,
) -> Result<(Prepared, Member)> {
    let target = &generated.target;
    let (_lock, suppressions) = (Store::lock(&target.store_folder())?, Suppressions::load(target)?);
    let examples = examples::gather(target, &built);
    let mut learner = Learner::start(&built, &generated.lessons(), examples, effort.seed, signals)?;
    note(format_args!(
        "Learning which guesses hold and which arguments are too large, with seed {}.",
        effort.seed
    ));
    let mut report = Report::before_running(generated);
    let seeds = match scout(generated, &mut learner, effort, signals, &mut report) {
        Err(error) if error.is::<Cancelled>() => Vec::new(),
        seeds => seeds?,
    };
    let seed_folders = target.settings.seeds.iter().map(|it| files_in(it));
    let settings = Settings {
        runs: effort.runs.map(|it| it.saturating_sub(report.executions)),
        seed: effort.seed,
        seeds,
        seed_files: seed_folders.collect::<Result<Vec<_>>>()?.concat(),
        disk: target.settings.disk,
        suppressions,
        ..short_campaign::settings_of(target)?
    };
    let member = Member::new(target.clone(), learner.taught(&built), settings);
    Ok((Prepared { built, learner, report }, member))
}

/// Explains what the stored campaign of one subject has found.
fn conclude(
    generated: &Generated,
    prepared: Prepared,
    member: Member,
    was_stopped: bool,
) -> Result<Report> {
    let (Prepared { built, mut learner, mut report }, target) = (prepared, &generated.target);
    member.error.map_or(Ok(()), Err)?;
    let ending = member.ending.context("there was no time to fuzz it")?;
    report.executions += ending.status.executions;
    // A signal that has ended the search leaves time to explain what was found, until a second one comes.
    report.was_stopped = was_stopped;
    learner.listen_to(Deadline::on_signals()?);
    let store = Store::open_to_write(&target.store_folder())?;
    let known = KnownFindings::load(&store, member.settings.suppressions)?;
    let (suppressed, failing): (Vec<_>, Vec<_>) =
        ending.failing.into_iter().partition(|it| known.is_suppressed(it, None));
    report.suppressed = suppressed.len();
    learner.corpus = target.corpus()?;
    learner.call_the_rest()?;
    (report.findings, report.unconfirmed) =
        explain::all(generated, &built, &store, &mut learner, failing)?;
    count(generated, &learner, &mut report);
    Ok(report)
}

/// Makes the first calls and runs the short campaigns. Returns the inputs for the stored campaign to start from.
fn scout(
    generated: &Generated,
    learner: &mut Learner,
    effort: Effort,
    signals: &Deadline,
    report: &mut Report,
) -> Result<Vec<Vec<u8>>> {
    let (target, folder) =
        (&generated.target, generated.target.store_folder().with_extension("scouting"));
    learner.corpus = target.corpus()?;
    learner.check_earlier_lessons(&signals.within(effort.divided_by(FIRST_CALLS).time))?;
    let mut seeds = learner.call_each(&signals.within(effort.divided_by(FIRST_CALLS).time))?;
    seeds.append(&mut learner.corpus);
    for (round, parts) in (0..).zip(SCOUTING) {
        let effort = Effort { seed: effort.seed.wrapping_add(round), ..effort.divided_by(parts) };
        let built: Built = learner.hurried();
        let harvest = short_campaign::fuzz(target, &built, &folder, seeds, effort)?;
        report.executions += harvest.runs;
        learner.corpus = harvest.corpus;
        let deadline = signals.within(effort.time);
        seeds = learner.learn_from(harvest.failing, &deadline)?;
        learner.speed_up(&deadline)?;
        seeds.extend(learner.corpus.iter().cloned());
    }
    Ok(seeds)
}

impl Report {
    /// Counts the subject's functions, and says why the harness has no line for some.
    pub fn before_running(generated: &Generated) -> Self {
        let mut report = Self::default();
        for (path, function) in &generated.functions {
            report.counts(function.origin).public += usize::from(!function.is_unsafe);
            report.skipped.extend(function.obstacle.clone().map(|why| (path.clone(), why)));
        }
        for (path, source) in generated.re_exports() {
            let origin = source.split("::").next().unwrap_or_default();
            report.skipped.insert(
                path.clone(),
                format!("it is re-exported from {origin}, which needs an `auto` of its own"),
            );
        }
        report
    }

    fn counts(&mut self, origin: Origin) -> &mut Counts {
        if origin == Origin::Own { &mut self.functions } else { &mut self.trait_methods }
    }
}

/// Fills in which functions were called, and why those that have a line were not.
fn count(generated: &Generated, learner: &Learner, report: &mut Report) {
    let called = BTreeSet::from_iter(learner.called.iter().map(|it| function_of(it)));
    for (path, function) in generated.functions.iter().filter(|it| !it.1.is_unsafe) {
        if called.contains(path.as_str()) {
            report.counts(function.origin).called += 1;
            report.skipped.remove(path);
        } else if function.obstacle.is_none() {
            report.skipped.insert(path.clone(), learner.why_uncalled(path));
        }
    }
    (report.laws, report.hidden) = (learner.count_laws(), learner.hidden());
}
