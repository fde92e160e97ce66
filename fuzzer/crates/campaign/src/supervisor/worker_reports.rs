//! Handles each report of a worker, and a worker's death.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use oraclefuzz_base::deadline::STOP_SIGNALS;
use oraclefuzz_feedback::{Failure, Feature, Kind};
use oraclefuzz_runner::replayer::unstable;
use oraclefuzz_runner::worker_link::child::{Cause, Death, KILLS_AT_START};
use oraclefuzz_runner::worker_link::protocol::{Report, input_hash};
use oraclefuzz_store::corpus_folder::Merit;
use oraclefuzz_trace::Label;

use super::confirm::{Purpose, Request};
use super::finding_index::FindingIndex;
use super::history::Past;
use super::worker_slot::Worker;
use super::{Campaign, sample_variety};

/// The most warnings that are kept from a harness, in case its warnings quote the input and so all
/// differ.
const MAX_WARNINGS: usize = 20;
/// The most bytes of the corpus that are searched for the history of a failure.
const PAST_BYTES: usize = 1 << 20;
/// The most inputs remembered as fatal.
const MAX_FATAL: usize = 10_000;
/// A harness that has died of this many inputs, and finished none, is taken to die of all.
const DEATHS_BEFORE_ANY_RUN: u64 = 50;
/// A service manager signals every process of a job, and may reach a worker this much sooner than
/// the supervisor.
const SIGNAL_SPREAD: Duration = Duration::from_millis(50);

impl Campaign<'_> {
    pub(super) fn take_report(
        &mut self,
        report: Report,
        worker: &mut Worker,
        others: &mut [Worker],
    ) -> Result<()> {
        match report {
            Report::Ready(info) => {
                let max_len = self.corpus.max_len;
                ensure!(
                    info.min_len <= max_len,
                    "the harness's input type needs {} bytes, and inputs are limited to {max_len}; raise --max-len",
                    info.min_len
                );
                self.tally.set_sites(info.sites, info.site_offsets);
                self.started.get_or_insert_with(Instant::now);
            }
            Report::Solution { input, hits, recent } => {
                let failed = hits.iter().map(|hit| hit.id).collect();
                let printed =
                    hits.iter().any(|hit| hit.first).then(|| worker.child.printed.take_marked());
                for hit in hits.into_iter().filter(|hit| hit.first) {
                    worker.met(
                        hit.id,
                        self.meet(hit.failure, &input, &recent, printed.as_deref().unwrap_or(""))?,
                    );
                }
                worker.untraced.push((input, failed));
            }
            Report::Traced { input, failed, features } => {
                for finding in failed.into_iter().filter_map(|id| worker.finding(id)) {
                    self.offer(finding, &input, features.clone());
                }
                worker.untraced.retain(|(untraced, _)| *untraced != input);
            }
            Report::Suspect(input, hit) => {
                let seconds = self.earlier.seconds + self.seconds();
                if let Some(suspects) = &mut self.suspects {
                    suspects.offer(input, hit, seconds);
                }
            }
            Report::Broken { name, input } => {
                if self.broken.iter().all(|(known, _)| *known != name) {
                    self.broken.push((name, self.corpus.save_named(&input)?));
                }
            }
            Report::Entry { input, .. } if worker.is_screening => {
                worker.holds(&input);
                self.corpus.screened.push(input);
            }
            Report::Depth(depth) => worker.depth = depth,
            Report::Entry { input, has_new_edge, run } => {
                if has_new_edge && !worker.runs_seeds {
                    // The worker has gone on running since it sent the report.
                    worker.count(&mut self.tally, &mut self.findings);
                    let since = worker.child.shared().executions.load(Relaxed) - run;
                    self.depths.last_edge_run = self.tally.executions.saturating_sub(since);
                }
                self.corpus.add(&input, if has_new_edge { Merit::Edge } else { Merit::Count })?;
                worker.holds(&input);
                others.iter_mut().try_for_each(|other| other.import(&input))?;
            }
            Report::Seeded => {
                self.kills_at_start = 0;
                if !worker.is_screening && std::mem::take(&mut worker.runs_seeds) {
                    self.corpus.forget_seeds(usize::MAX);
                    self.corpus.screened.clear();
                    // Loading the files may have been cut short.
                    self.is_seeded = self.corpus.is_whole;
                }
            }
            Report::Trimmed { from, to } => self.corpus.replace(&from, &to)?,
            Report::Retired(input) => self.corpus.remove(&input)?,
            Report::Warning(text) => self.warn(text),
            Report::Unstable(name) => {
                self.warn(unstable(&name));
                self.unstable.extend((!self.unstable.contains(&name)).then_some(name));
            }
            Report::Fuzzed(input) => self.corpus.mark_fuzzed(&input),
            Report::Sample(label, input) => self.sample.offer(label, &input),
            other => bail!("a worker sent {other:?} in the middle of its job"),
        }
        Ok(())
    }

    /// Records the fault that killed a worker, and the failures that its last run had met. Fails if
    /// the harness seems to die of every input.
    pub(super) fn take_death(&mut self, death: &Death, worker: &mut Worker) -> Result<()> {
        let Death { cause, input, recent, fault, witnessed, printed } = death;
        for (id, failure) in witnessed {
            worker.met(*id, self.meet(failure.clone(), input, recent, printed)?);
        }
        if matches!(cause, Cause::Killed(signal) if STOP_SIGNALS.contains(signal)) {
            thread::sleep(SIGNAL_SPREAD);
            if self.deadline.is_cut() {
                return Ok(());
            }
        }
        self.tally.restarts += 1;
        if *cause == Cause::KilledAtStart {
            self.kills_at_start += 1;
            let allowed = KILLS_AT_START * self.settings.jobs as u32;
            return if self.kills_at_start > allowed { Err(death.at_start()) } else { Ok(()) };
        }
        let mut finding = None;
        if *cause != Cause::GivenUp {
            let recent = if *cause == Cause::Subject { &recent[..] } else { &[] };
            let found = *finding.insert(self.meet(fault.clone(), input, recent, printed)?);
            self.findings.add_hits(found, 1);
            if !fault.is_leak() {
                self.offer(found, input, sample_variety::of_fault(fault));
            }
            if fault.kind == Kind::Timeout {
                self.hang_budget.spent += self.built.setup.limits.timeout;
            }
        }
        let is_blamed = *cause == Cause::Subject && !fault.is_leak();
        self.tally.runs[if is_blamed { Label::Fail } else { Label::Unknown }] += 1;
        if !fault.is_leak() {
            self.remember_fatal(input_hash(input));
        } else if worker.child.shared().executions.load(Relaxed) == 0 {
            // The corpus alone leaks more than the limit, and no successor would get past it.
            self.corpus_step = self.corpus_step.saturating_mul(2);
        }
        self.deaths += 1;
        self.deaths_in_search += u64::from(!worker.runs_seeds);
        if !self.has_finished_any() && self.deaths_in_search >= DEATHS_BEFORE_ANY_RUN {
            // The cause may be a missing file. The next call may have that file without having a
            // new build, so it must check the finding again.
            finding.into_iter().for_each(|finding| self.findings.doubt(finding));
            return Err(death.on_every_input(&format!("{} inputs", self.deaths)));
        }
        Ok(())
    }

    /// Makes later workers skip the input with this hash.
    pub(super) fn remember_fatal(&mut self, hash: u64) {
        self.fatal.drain(..self.fatal.len().saturating_sub(MAX_FATAL));
        self.fatal.push(hash);
    }

    /// Records a failure, has it confirmed if need be, and returns its finding. `recent` are the
    /// inputs that the worker ran just before, if they are known.
    pub(super) fn meet(
        &mut self,
        failure: Failure,
        input: &[u8],
        recent: &[Vec<u8>],
        printed: &str,
    ) -> Result<FindingIndex> {
        let seconds = self.earlier.seconds + self.seconds();
        let (index, request) = self.findings.meet(failure, input, printed, seconds)?;
        if let Some(mut request) = request {
            // Each try at the history of a hang would cost a whole timeout.
            if !recent.is_empty() && !request.failure.kind.is_slow() {
                request.past = Some(Past {
                    recent: recent.to_vec(),
                    corpus: self.corpus.shortest(PAST_BYTES),
                });
            }
            self.confirm(request);
        }
        Ok(index)
    }

    /// Queues a request for replays. For a leak, all corpus entries and seeds are candidates for
    /// the blame.
    pub(super) fn confirm(&mut self, mut request: Request) {
        if request.failure.is_leak() {
            let entries = self.corpus.entries().into_iter().map(|entry| entry.input);
            request.purpose = Purpose::Blame(entries.chain(self.corpus.seeds.clone()).collect());
        }
        self.confirmer.request(request);
    }

    fn offer(&mut self, finding: FindingIndex, input: &[u8], features: Vec<Feature>) {
        self.findings.offer(finding, input, features);
        if let Some(request) = self.findings.second_chance(finding, input) {
            self.confirmer.request(request);
        }
    }

    /// Keeps the failing inputs that a worker had no time to run again and to put in its corpus.
    pub(super) fn keep_untraced(&mut self, worker: &mut Worker) -> Result<()> {
        for (input, failed) in std::mem::take(&mut worker.untraced) {
            self.corpus.add(&input, Merit::Count)?;
            for finding in failed.into_iter().filter_map(|id| worker.finding(id)) {
                self.offer(finding, &input, Vec::new());
            }
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
