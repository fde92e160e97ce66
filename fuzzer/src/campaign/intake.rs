//! What the supervisor does with each thing that a worker reports, and with its death.

use std::time::Instant;

use anyhow::{Result, ensure};
use oraclefuzz_feedback::{Failure, Feature};
use oraclefuzz_trace::Label;

use super::crew::Worker;
use super::{Campaign, findings, variety};
use crate::ipc::child::Death;
use crate::ipc::protocol::{Order, Report, input_hash};
use crate::replayer::unstable;

/// The most warnings kept from a harness, in case one holds the input.
const MAX_WARNINGS: usize = 20;
/// The most inputs remembered as fatal.
const MAX_FATAL: usize = 10_000;

impl Campaign<'_> {
    pub(super) fn take(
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
                self.tally.enrol(info.sites);
                self.started.get_or_insert_with(Instant::now);
            }
            Report::Solution { input, hits } => {
                let failed = hits.iter().map(|hit| hit.id).collect();
                for hit in hits.into_iter().filter(|hit| hit.first) {
                    worker.met(hit.id, self.meet(hit.failure, &input)?);
                }
                worker.untraced.push((input, failed));
            }
            Report::Traced { input, failed, features } => {
                for finding in failed.into_iter().filter_map(|id| worker.finding(id)) {
                    self.offer(finding, &input, features.clone());
                }
                worker.untraced.retain(|(untraced, _)| *untraced != input);
            }
            Report::Entry(input) => {
                self.corpus.add(&input)?;
                let import = Order::Import(input);
                others.iter_mut().try_for_each(|other| other.import(&import))?;
            }
            Report::Trimmed { from, to } => self.corpus.replace(&from, &to)?,
            Report::Retired(input) => self.corpus.remove(&input),
            Report::Warning(text) => self.warn(text),
            Report::Unstable(name) => {
                self.warn(unstable(&name));
                self.unstable.extend((!self.unstable.contains(&name)).then_some(name));
            }
            Report::Fuzzed(input) => self.corpus.mark_fuzzed(&input),
            Report::Sample(label, input) => self.sample.offer(label, &input),
            other => anyhow::bail!("a worker sent {other:?} in the middle of its job"),
        }
        Ok(())
    }

    pub(super) fn take_death(&mut self, death: &Death, worker: &mut Worker) -> Result<()> {
        for (id, failure) in &death.witnessed {
            worker.met(*id, self.meet(failure.clone(), &death.input)?);
        }
        let finding = self.meet(death.fault.clone(), &death.input)?;
        self.findings.add_hits(finding, 1);
        self.offer(finding, &death.input, variety::of_fault(&death.fault));
        self.tally.runs[Label::Fail] += 1;
        self.tally.restarts += 1;
        if self.fatal.len() < MAX_FATAL {
            self.fatal.push(input_hash(&death.input));
        }
        Ok(())
    }

    pub(super) fn meet(&mut self, failure: Failure, input: &[u8]) -> Result<findings::Index> {
        let (index, request) =
            self.findings.meet(failure, input, self.earlier.seconds + self.seconds())?;
        if let Some(request) = request {
            self.confirmer.request(request);
        }
        Ok(index)
    }

    fn offer(&mut self, finding: findings::Index, input: &[u8], features: Vec<Feature>) {
        self.findings.offer(finding, input, features);
        if let Some(request) = self.findings.second_chance(finding, input) {
            self.confirmer.request(request);
        }
    }

    /// Keeps the failing inputs that a worker had no time to run again and to put in its corpus.
    pub(super) fn rescue(&mut self, worker: &mut Worker) -> Result<()> {
        for (input, failed) in std::mem::take(&mut worker.untraced) {
            self.corpus.add(&input)?;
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
