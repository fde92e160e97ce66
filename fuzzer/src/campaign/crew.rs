//! One fuzzing worker, and how much of what it has counted is in the campaign's totals.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use oraclefuzz_feedback::FailureId;
use oraclefuzz_trace::{Label, PerLabel};

use super::findings::{Findings, Index};
use super::tally::{Tally, Verdicts};
use crate::ipc::child::Child;
use crate::ipc::protocol::{Job, Order};

pub struct Worker {
    pub child: Child,
    pub runs_seeds: bool,
    /// The solutions that it has not yet run again, with their failures.
    pub untraced: Vec<(Vec<u8>, Vec<FailureId>)>,
    runs: u64,
    /// The worker's own counts, as last added.
    counted: Tally,
    /// The finding for each of its failures, and the hits last added.
    failures: Vec<(FailureId, Index, u64)>,
}

impl Worker {
    pub fn new(mut child: Child, job: Job, runs_seeds: bool) -> Result<Self> {
        let runs = job.runs;
        child.send(&Order::Fuzz(job))?;
        Ok(Self {
            child,
            runs_seeds,
            runs,
            counted: Tally::default(),
            failures: Vec::new(),
            untraced: Vec::new(),
        })
    }

    pub fn import(&mut self, import: &Order) -> Result<()> {
        self.child.send(import)?;
        self.child.shared().imports.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn runs_left(&self) -> u64 {
        self.runs.saturating_sub(self.child.shared().executions.load(Relaxed))
    }

    /// Notes which finding one of the worker's failures is.
    pub fn met(&mut self, id: FailureId, finding: Index) {
        if self.finding(id).is_none() {
            self.failures.push((id, finding, 0));
        }
    }

    pub fn finding(&self, id: FailureId) -> Option<Index> {
        self.failures.iter().find(|(known, ..)| *known == id).map(|&(_, finding, _)| finding)
    }

    /// Adds what the worker has counted since the last call.
    pub fn count(&mut self, total: &mut Tally, findings: &mut Findings<'_>) {
        let (shared, counted) = (self.child.shared(), &mut self.counted);
        total.executions += since(&shared.executions, &mut counted.executions);
        total.input_bytes += since(&shared.input_bytes, &mut counted.input_bytes);
        total.undecodable += since(&shared.counts.undecodable, &mut counted.undecodable);
        total.sanitized += since(&shared.counts.sanitized, &mut counted.sanitized);
        total.edges = total.edges.max(shared.edges.load(Relaxed));
        let runs: &PerLabel<AtomicU64> = &shared.counts.runs;
        for label in Label::ALL {
            total.runs[label] += since(&runs[label], &mut counted.runs[label]);
        }
        counted.verdicts.resize(total.verdicts.len(), Verdicts::default());
        for ((total, counted), now) in
            total.verdicts.iter_mut().zip(&mut counted.verdicts).zip(&shared.counts.sites)
        {
            total.passed += since(&now.passed, &mut counted.passed);
            total.failed += since(&now.failed, &mut counted.failed);
            total.unknown += since(&now.unknown, &mut counted.unknown);
        }
        for (id, finding, counted) in &mut self.failures {
            if let Some(hits) = shared.counts.hits.get(id.0 as usize) {
                findings.add_hits(*finding, since(hits, counted));
            }
        }
    }
}

/// How far `counter` has risen above `counted`, which then catches up.
fn since(counter: &AtomicU64, counted: &mut u64) -> u64 {
    let rise = counter.load(Relaxed).saturating_sub(*counted);
    *counted += rise;
    rise
}
