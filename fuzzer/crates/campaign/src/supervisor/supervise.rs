//! Runs the supervisor's loop, which starts workers, serves them, replaces the dead, and stops in
//! time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_runner::worker_link::child::{self, Child, Event};
use oraclefuzz_runner::worker_link::protocol::{Job, Report};
use oraclefuzz_store::database::{Finding, is_busy};

use super::corpus::Corpus;
use super::worker_slot::{StartingInputs, Worker};
use super::{Campaign, View, time_for_sorting};

/// How often counts and samples are saved. A new finding or corpus entry is saved at once.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The time that a run in progress has to finish when the campaign stops.
const GRACE: Duration = Duration::from_millis(300);
/// The time after which a worker is killed at the stop, whatever it is doing.
const LONGEST_GRACE: Duration = Duration::from_secs(2);
/// One part in this many of `--time` is kept for stopping.
const STOPPING_PART: u32 = 20;
/// The least and the most time that is kept for stopping.
const STOPPING: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(400)];

impl Campaign<'_> {
    /// Runs workers until all of them have ended.
    pub(super) fn supervise(&mut self, view: &mut impl View) -> Result<()> {
        if self.deadline.has_passed() {
            return Ok(());
        }
        self.save_unless_busy()?;
        let (jobs, runs) = if self.is_closing {
            (1, Some(0))
        } else {
            self.findings.unconfirmed().into_iter().for_each(|request| self.confirm(request));
            (self.settings.jobs as u64, self.settings.runs)
        };
        let mut workers = Vec::new();
        for index in 0..jobs {
            let share = |runs| runs / jobs + u64::from(index < runs % jobs);
            // Only the first worker runs the seeds. The others import the seeds that it keeps.
            workers.push(self.spawn(runs.map_or(u64::MAX, share), index == 0)?);
        }
        let mut saved_at = Instant::now();
        while !workers.is_empty() {
            child::wait(workers.iter().map(|worker| &worker.child), self.stopping.is_some());
            // Each worker leaves the list while it is served, so that the list holds just the
            // others.
            for _ in 0..workers.len() {
                let worker = workers.remove(0);
                let known = self.warnings.len();
                let successor = self.serve(worker, &mut workers)?;
                self.warnings[known..].iter().for_each(|warning| view.warned(warning));
                workers.extend(successor);
            }
            // A run that has taken long may be a hang, which would never be found if each turn cut it off.
            let is_turn_over =
                view.wants_stop() && workers.iter().all(|it| it.child.watch.run_time() < GRACE / 6);
            if self.stopping.is_some() || self.should_stop() || is_turn_over {
                self.stopping.get_or_insert_with(Instant::now);
                workers.iter().for_each(|worker| worker.child.shared().stop.store(true, Relaxed));
            }
            while let Some(confirmation) = self.confirmer.next() {
                self.findings.confirm(confirmation, view);
            }
            if saved_at.elapsed() >= SAVE_EVERY && self.stopping.is_none() {
                self.save_unless_busy()?;
                saved_at = Instant::now();
            }
            self.exchange(&mut workers)?;
            if self.started.is_some() {
                self.note_progress(self.seconds());
                view.status(self.status());
            }
        }
        Ok(())
    }

    /// Saves the campaign. If a reader holds the database, the changes wait for the next save.
    fn save_unless_busy(&mut self) -> Result<()> {
        self.save(self.seconds()).or_else(|error| if is_busy(&error) { Ok(()) } else { Err(error) })
    }

    fn should_stop(&self) -> bool {
        let is_to_sort = self.findings.failing().any(|it| !it.failure.kind.is_fault());
        let reserve = |time: Duration| {
            let sorting = if is_to_sort { time_for_sorting(time) } else { Duration::ZERO };
            (time / STOPPING_PART).clamp(STOPPING[0], STOPPING[1]) + sorting
        };
        let own_time = self.settings.time.filter(|_| !self.is_closing);
        let time = self.deadline.left().zip(own_time.map(reserve));
        self.deadline.has_passed()
            || time.is_some_and(|(left, reserve)| left <= reserve)
            || self.has_met_its_goal()
    }

    /// Returns whether the campaign was to stop at a finding, and has one that is not suppressed.
    pub(super) fn has_met_its_goal(&self) -> bool {
        let is_news = |it: &Finding| !self.settings.suppressions.may_cover(&it.failure);
        self.settings.stop_on_finding && self.findings.failing().any(is_news)
    }

    fn spawn(&mut self, runs: u64, runs_seeds: bool) -> Result<Worker> {
        let Corpus { seeds, screened, .. } = &self.corpus;
        let starting = match self.fatal_seeds.batch().filter(|_| runs_seeds && !seeds.is_empty()) {
            Some(batch) => StartingInputs {
                seeds: Some(&seeds[..batch.min(seeds.len())]),
                is_screening: true,
                ..StartingInputs::default()
            },
            None => StartingInputs {
                known: self.corpus.entries().into_iter().step_by(self.corpus_step).collect(),
                screened: if runs_seeds { screened } else { &[] },
                seeds: runs_seeds.then_some(seeds),
                is_screening: false,
            },
        };
        let job = Job {
            seed: self.settings.seed.wrapping_add(self.spawned.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            runs,
            max_len: self.corpus.max_len,
            sanitize_all: self.settings.sanitize_all,
            steering: self.settings.steering,
            tokens: self.settings.tokens.clone(),
            earlier_runs: self.settings.earlier_runs + self.tally.executions,
            focus: self.settings.focus.clone(),
            padding: self.padding.to_vec(),
            grammar: self.settings.grammar.clone(),
            examples: self.settings.examples.clone(),
            with: self.settings.with.clone(),
            without: self.settings.without.clone(),
            constants: self.constants.clone(),
            longest: starting.longest(),
            fatal: self.fatal.clone(),
            sample_limits: self.sample.limits(),
            sample_capacity: self.earlier.sample_capacity(),
            model: self.settings.model.clone(),
            invariants: self.settings.invariants.clone(),
            invariants_every: self.settings.invariants_every,
        };
        self.spawned += 1;
        Worker::new(Child::spawn(self.built)?, job, starting)
    }

    /// Handles what a worker has done. Returns the worker or its replacement, or `None` if its job
    /// is over.
    fn serve(&mut self, mut worker: Worker, others: &mut [Worker]) -> Result<Option<Worker>> {
        self.hang_budget.slowest = self.hang_budget.slowest.max(worker.child.watch.slowest);
        let worked = Duration::from_secs_f64(self.seconds() * self.settings.jobs as f64);
        worker.child.watch.short_limit =
            self.hang_budget.limit(worked).filter(|_| !worker.runs_seeds);
        let (mut over, mut is_poisoned, mut death) = (false, false, None);
        while !over && let Some(event) = worker.child.next_event()? {
            match event {
                Event::Report(Report::Stopped) => over = true,
                Event::Report(Report::Poisoned(culprit)) => {
                    (over, is_poisoned) = (true, true);
                    self.tally.restarts += 1;
                    self.remember_fatal(culprit);
                }
                Event::Report(report) => self.take_report(report, &mut worker, others)?,
                Event::Died(died) => (over, death) = (true, Some(died)),
            }
            // A worker that reports without pause must not keep the others waiting.
            if !worker.child.has_backlog() || self.deadline.left() == Some(Duration::ZERO) {
                break;
            }
        }
        if let Some(death) = &death {
            worker.count(&mut self.tally, &mut self.findings);
            self.take_death(death, &mut worker)?;
        } else if !over {
            over = self.cut_off(&mut worker)?;
        }
        worker.count(&mut self.tally, &mut self.findings);
        if !over {
            return Ok(Some(worker));
        }
        self.keep_untraced(&mut worker)?;
        self.depths.add(std::mem::take(&mut worker.depth));
        self.foreign.extend(worker.take_unadopted());
        if worker.runs_seeds {
            let begun = worker.child.shared().seeds_begun.load(Relaxed);
            self.corpus.forget_seeds(begun);
            self.fatal_seeds.note_end(begun, death.is_some() || is_poisoned);
        }
        if death.is_none() && !is_poisoned && !worker.is_screening
            || self.stopping.is_some()
            || self.should_stop()
        {
            return Ok(None);
        }
        self.spawn(worker.runs_left(), worker.runs_seeds).map(Some)
    }

    /// Returns whether a worker has used up its time to stop. If it has, the input that it is stuck
    /// on is kept.
    fn cut_off(&mut self, worker: &mut Worker) -> Result<bool> {
        let Some(overdue) = self.stopping.map(|since| since.elapsed()) else { return Ok(false) };
        let run_time = worker.child.watch.run_time();
        let is_stuck = run_time > GRACE / 2;
        let is_late =
            overdue > GRACE && (is_stuck || self.started.is_none()) || overdue > LONGEST_GRACE;
        if !is_late && self.deadline.left().is_none_or(|left| left > STOPPING[0] / 2) {
            return Ok(false);
        }
        let in_mutator = worker.child.shared().counts.in_mutator.load(Relaxed);
        if is_stuck && in_mutator {
            self.warnings.push(
                "the harness's custom mutator was stuck when the campaign stopped".to_owned(),
            );
        } else if is_stuck && worker.child.shared().run_in_progress().is_some() {
            let (input, printed) = (worker.child.shared().input(), worker.child.printed.take());
            // A run is not worth reporting if earlier runs took about as long, or if a hang is
            // already known.
            if run_time > 2 * self.hang_budget.slowest && self.hang_budget.spent.is_zero() {
                let path = self.corpus.save_named(&input)?;
                self.unfinished.retain(|(known, _)| *known != path);
                self.unfinished.push((path, run_time));
            }
            for (id, failure) in worker.child.take_witnessed() {
                worker.met(id, self.meet(failure, &input, &[], &printed)?);
            }
        }
        Ok(true)
    }
}
