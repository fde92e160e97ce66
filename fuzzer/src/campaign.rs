//! The supervisor: it runs workers, replaces those that die, and saves all that they report.

mod confirm;
mod corpus;
mod crew;
mod fair_sample;
mod findings;
mod intake;
mod recheck;
mod tally;
mod variety;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_trace::PerLabel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::confirm::Confirmer;
use self::corpus::Corpus;
use self::crew::Worker;
use self::fair_sample::FairSample;
use self::findings::Findings;
pub use self::tally::{OracleCounts, Tally};
use crate::build::Built;
use crate::ipc::child::{self, Child, Event};
use crate::ipc::protocol::{Job, Report, input_hash};
use crate::project::Target;
use crate::store::{Finding, Store, Summary};

/// How often counts and samples are saved. A new finding or corpus entry is saved at once.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The time that a run in progress has to finish when the campaign stops.
const GRACE: Duration = Duration::from_millis(300);
/// The time after which a worker is killed at the stop, whatever it is doing.
const LONGEST_GRACE: Duration = Duration::from_secs(2);

/// What the user asked of this call of `run`.
#[derive(Debug)]
pub struct Settings {
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub stop_on_finding: bool,
    pub jobs: usize,
    pub seed: u64,
    pub max_len: Option<usize>,
    pub tokens: Vec<Vec<u8>>,
    pub seed_files: Vec<PathBuf>,
    pub steering: bool,
    pub sanitize_all: bool,
}

/// The campaign at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub seconds: f64,
    pub executions: u64,
    pub edges: u64,
    pub corpus: usize,
    pub findings: usize,
}

/// Who shows the campaign as it goes.
pub trait View {
    /// Called many times a second.
    fn status(&mut self, status: Status);
    /// Called once for each finding that is new, or that was fixed and is back.
    fn found(&mut self, finding: &Finding, store: &Store);
    /// Called once for each finding that no longer fails.
    fn fixed(&mut self, finding: &Finding);
    /// Called once for each warning from the harness.
    fn warned(&mut self, warning: &str);
}

/// How this call of `run` went.
#[derive(Debug)]
pub struct Ending {
    pub status: Status,
    pub tally: Tally,
    pub max_len: usize,
    /// All that are not fixed.
    pub findings: Vec<Finding>,
    /// Whether any of them was met now, or is known to fail in this build.
    pub failing: bool,
    /// The inputs that were still running at the end, and for how long. They are in the corpus.
    pub unfinished: Vec<(PathBuf, Duration)>,
    /// From the harness.
    pub warnings: Vec<String>,
    /// The names of the outputs that differ between two runs of one version.
    pub unstable: Vec<String>,
}

struct Campaign<'a> {
    built: &'a Built,
    settings: &'a Settings,
    store: &'a Store,
    /// As it was before this call.
    earlier: Summary,
    corpus: Corpus,
    findings: Findings<'a>,
    sample: FairSample,
    confirmer: Confirmer,
    tally: Tally,
    fatal: Vec<u64>,
    /// Set when the first worker has loaded the harness.
    started: Option<Instant>,
    stopping: Option<Instant>,
    spawned: u64,
    unfinished: Vec<(PathBuf, Duration)>,
    warnings: Vec<String>,
    unstable: Vec<String>,
}

/// Fuzzes until a limit in `settings` is reached, or a signal asks for a stop.
pub fn run(
    target: &Target,
    built: &Built,
    store: &Store,
    settings: &Settings,
    view: &mut impl View,
) -> Result<Ending> {
    let earlier = recheck::bring_up_to_date(target, store, built, view)?;
    let findings = Findings::load(store, &built.setup)?;
    let (failing_samples, fatal_samples) = findings.stored_inputs();
    let mut campaign = Campaign {
        built,
        settings,
        store,
        corpus: Corpus::load(target.corpus_folder(), settings, failing_samples)?,
        sample: FairSample::load(store, earlier.sample_limits)?,
        confirmer: Confirmer::start(built),
        tally: Tally::default(),
        fatal: fatal_samples.iter().map(|input| input_hash(input)).collect(),
        findings,
        earlier,
        started: None,
        stopping: None,
        spawned: 0,
        unfinished: Vec::new(),
        warnings: Vec::new(),
        unstable: Vec::new(),
    };
    for request in campaign.findings.unconfirmed() {
        campaign.confirmer.request(request);
    }
    let supervised = campaign.supervise(&*interruption()?, view);
    let status = campaign.status();
    // Whatever went wrong, what was found so far is saved and shown.
    for confirmation in campaign.confirmer.finish() {
        campaign.findings.confirm(confirmation, view);
    }
    let saved = campaign.save(status.seconds);
    supervised.and(saved)?;
    Ok(Ending {
        status,
        failing: campaign.findings.any_failing(),
        findings: campaign.findings.open().cloned().collect(),
        max_len: campaign.corpus.max_len,
        tally: campaign.tally,
        unfinished: campaign.unfinished,
        warnings: campaign.warnings,
        unstable: campaign.unstable,
    })
}

/// A flag that Ctrl-C, SIGTERM and a closed terminal set.
fn interruption() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // SAFETY: all zeros is a valid `sigaction`, and this call only reads the present one.
        let ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        // Under `nohup`, the campaign is meant to outlive its terminal.
        if !(ignored && signal == SIGHUP) {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
    }
    Ok(interrupted)
}

impl Campaign<'_> {
    fn supervise(&mut self, interrupted: &AtomicBool, view: &mut impl View) -> Result<()> {
        let mut workers = Vec::new();
        for index in 0..self.settings.jobs as u64 {
            let jobs = self.settings.jobs as u64;
            let runs = self
                .settings
                .runs
                .map_or(u64::MAX, |runs| runs / jobs + u64::from(index < runs % jobs));
            // The others get the seeds that matter as imports.
            workers.push(self.spawn(runs, index == 0)?);
        }
        let mut saved_at = Instant::now();
        while !workers.is_empty() {
            child::wait(workers.iter().map(|worker| &worker.child), self.stopping.is_some());
            // Each leaves the list while it is served, so that the list is "the others".
            for _ in 0..workers.len() {
                let worker = workers.remove(0);
                let known = self.warnings.len();
                let successor = self.serve(worker, &mut workers)?;
                self.warnings[known..].iter().for_each(|warning| view.warned(warning));
                workers.extend(successor);
            }
            let out_of_time =
                self.settings.time.is_some_and(|time| self.seconds() >= time.as_secs_f64());
            let found_one = self.settings.stop_on_finding && self.findings.any_failing();
            if self.stopping.is_none() && (out_of_time || found_one || interrupted.load(Relaxed)) {
                self.stopping = Some(Instant::now());
            }
            if self.stopping.is_some() {
                workers.iter().for_each(|worker| worker.child.shared().stop.store(true, Relaxed));
            }
            while let Some(confirmation) = self.confirmer.next() {
                self.findings.confirm(confirmation, view);
            }
            if saved_at.elapsed() >= SAVE_EVERY {
                self.save(self.seconds())?;
                saved_at = Instant::now();
            }
            if self.started.is_some() {
                view.status(self.status());
            }
        }
        Ok(())
    }

    fn spawn(&mut self, runs: u64, runs_seeds: bool) -> Result<Worker> {
        let job = Job {
            seed: self.settings.seed.wrapping_add(self.spawned.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            runs,
            max_len: self.corpus.max_len,
            sanitize_all: self.settings.sanitize_all,
            steering: self.settings.steering,
            tokens: self.settings.tokens.clone(),
            constants: [&self.built.library]
                .into_iter()
                .chain(&self.built.other)
                .flat_map(|it| it.constants.to_vec())
                .collect(),
            known: self.corpus.entries(),
            seeds: if runs_seeds { self.corpus.seeds.clone() } else { Vec::new() },
            fatal: self.fatal.clone(),
            sample_limits: self.sample.limits(),
        };
        self.spawned += 1;
        Worker::new(Child::spawn(self.built)?, job, runs_seeds)
    }

    /// Handles what a worker has done. Returns it, or the one that replaces it, unless its job is over.
    fn serve(&mut self, mut worker: Worker, others: &mut [Worker]) -> Result<Option<Worker>> {
        let (mut over, mut death) = (false, None);
        while !over && let Some(event) = worker.child.next()? {
            match event {
                Event::Report(Report::Stopped) => over = true,
                Event::Report(report) => self.take(report, &mut worker, others)?,
                Event::Died(died) => (over, death) = (true, Some(died)),
            }
            // A worker that reports without pause must not keep the others waiting.
            if !worker.child.has_backlog() {
                break;
            }
        }
        if let Some(death) = death.as_ref() {
            self.take_death(death, &mut worker)?;
        }
        let overdue = self.stopping.map_or(Duration::ZERO, |since| since.elapsed());
        let is_stuck = worker.child.run_time() > GRACE / 2 || self.started.is_none();
        if !over && (overdue > GRACE && is_stuck || overdue > LONGEST_GRACE) {
            over = true;
            if worker.child.shared().run_in_progress().is_some() {
                let input = worker.child.shared().input();
                self.unfinished.push((self.corpus.save(&input)?, worker.child.run_time()));
                for (id, failure) in worker.child.take_witnessed() {
                    worker.met(id, self.meet(failure, &input)?);
                }
            }
        }
        worker.count(&mut self.tally, &mut self.findings);
        if !over {
            return Ok(Some(worker));
        }
        self.rescue(&mut worker)?;
        if death.is_none() || self.stopping.is_some() {
            return Ok(None);
        }
        if worker.runs_seeds {
            self.corpus.forget_seeds(worker.child.shared().seeds_begun.load(Relaxed));
        }
        self.spawn(worker.runs_left(), worker.runs_seeds).map(Some)
    }

    fn seconds(&self) -> f64 {
        self.started.map_or(0.0, |started| started.elapsed().as_secs_f64())
    }

    fn status(&self) -> Status {
        Status {
            seconds: self.seconds(),
            executions: self.tally.executions,
            edges: self.tally.edges,
            corpus: self.corpus.len(),
            findings: self.findings.open().count(),
        }
    }

    fn save(&mut self, seconds: f64) -> Result<()> {
        let summary = Summary {
            seconds: self.earlier.seconds + seconds,
            runs: PerLabel::from_fn(|label| self.earlier.runs[label] + self.tally.runs[label]),
            sample_limits: self.sample.limits(),
            ..self.earlier.clone()
        };
        self.store.write(|store| {
            store.put_summary(&summary)?;
            self.sample.save(store)?;
            self.findings.save()
        })?;
        self.findings.remove_evicted();
        Ok(())
    }
}
