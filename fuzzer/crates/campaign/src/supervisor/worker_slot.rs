//! Keeps track of one fuzzing worker, and of how much of what it has counted is in the campaign's
//! totals.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use oraclefuzz_feedback::FailureId;
use oraclefuzz_runner::worker_link::child::Child;
use oraclefuzz_runner::worker_link::protocol::{Depth, Entry, Job, ModelSource, Order};
use oraclefuzz_store::database::Verdicts;
use oraclefuzz_trace::{Label, PerLabel};

use super::finding_index::FindingIndex;
use super::findings::Findings;
use super::tally::Tally;

/// The memory that a worker is allowed for a learned model, beside a multiple of the model's file.
const MODEL_ROOM: u64 = 128 << 20;
/// The memory that a worker is allowed for a grammar and its derivations.
const GRAMMAR_ROOM: u64 = 128 << 20;
/// The most inputs of other nodes that a worker is sent at once.
const BATCH: usize = 1024;

/// The inputs that a new worker starts with.
#[derive(Default)]
pub struct StartingInputs<'a> {
    /// The corpus entries.
    pub known: Vec<Entry>,
    /// The seeds that screening workers would keep.
    pub screened: &'a [Vec<u8>],
    /// The seeds, if this is the worker that runs them.
    pub seeds: Option<&'a [Vec<u8>]>,
    pub is_screening: bool,
}

impl StartingInputs<'_> {
    /// Returns the length of the longest input.
    pub fn longest(&self) -> usize {
        let known = self.known.iter().map(|entry| &entry.input);
        known
            .chain(self.screened)
            .chain(self.seeds.into_iter().flatten())
            .map(Vec::len)
            .max()
            .unwrap_or(0)
    }
}

pub struct Worker {
    pub child: Child,
    /// Whether the worker has seeds left to run.
    pub runs_seeds: bool,
    /// Whether the worker only screens a batch of seeds, without the corpus.
    pub is_screening: bool,
    /// The failing inputs that the worker has not yet run again to trace them, each with its
    /// failures.
    pub untraced: Vec<(Vec<u8>, Vec<FailureId>)>,
    /// The worker's latest report on the depth of each oracle.
    pub depth: Vec<Depth>,
    /// The number of runs that the worker may make.
    runs: u64,
    /// The last batch of other nodes' inputs that the worker was sent, each with its position among
    /// all the worker's imports.
    adopting: Vec<(u64, Vec<u8>)>,
    /// The worker's own counts, as they were when last added to the totals.
    counted: Tally,
    /// Each of the worker's failures, with its finding and the hits that have been added to that
    /// finding.
    failures: Vec<(FailureId, FindingIndex, u64)>,
}

impl Worker {
    /// Sends `child` its job. It runs the `starting` inputs, and then searches unless it is a
    /// screening worker.
    pub fn new(mut child: Child, mut job: Job, starting: StartingInputs<'_>) -> Result<Self> {
        let StartingInputs { known, screened, seeds, is_screening } = starting;
        let (runs, runs_seeds) = (job.runs, seeds.is_some());
        job.runs *= u64::from(!is_screening);
        // The mutators and the messages hold a few copies of an input.
        let copies = 8 * job.max_len as u64;
        let sample = 3 * 64 * job.sample_capacity as u64;
        // A model takes more room than its file, and its traces need the debug information.
        let model = job.model.as_ref().map_or(0, |it| match &it.source {
            ModelSource::File(file) => 4 * file.len() as u64 + MODEL_ROOM,
            ModelSource::Program { .. } => MODEL_ROOM,
        });
        let examples: u64 = job.examples.iter().map(|it| 2 * it.len() as u64).sum();
        let grammar = job.grammar.as_ref().map_or(0, |_| GRAMMAR_ROOM);
        child.watch.allowance = copies
            + sample
            + model
            + examples
            + grammar
            + known.iter().map(|it| weight(&it.input)).sum::<u64>();
        let seeds = seeds.into_iter().flatten().cloned().map(Order::Seed);
        let screened = screened.iter().cloned().map(Order::Screened);
        let inputs = known.into_iter().map(Order::Known).chain(screened).chain(seeds);
        for order in [Order::Fuzz(job.into())].into_iter().chain(inputs).chain([Order::Search]) {
            child.queue(&order)?;
        }
        Ok(Self {
            child,
            runs_seeds,
            is_screening,
            runs,
            adopting: Vec::new(),
            counted: Tally::default(),
            failures: Vec::new(),
            untraced: Vec::new(),
            depth: Vec::new(),
        })
    }

    /// Raises the worker's memory allowance for one more corpus entry.
    pub fn holds(&mut self, input: &[u8]) {
        self.child.watch.allowance += weight(input);
    }

    /// Sends the worker an entry that another worker has kept.
    pub fn import(&mut self, input: &[u8]) -> Result<()> {
        self.holds(input);
        self.child.send(&Order::Import(input.to_vec()))?;
        self.child.shared().imports.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Returns whether the worker has begun all the inputs of other nodes that it was sent.
    pub fn has_room(&self) -> bool {
        let begun = self.child.shared().imports_begun.load(Relaxed);
        self.adopting.last().is_none_or(|(nth, _)| *nth < begun)
    }

    /// Takes a batch from `inputs` and sends it, with each input cut to `max_len`. The worker
    /// reports the inputs that it keeps.
    pub fn adopt(&mut self, inputs: &mut Vec<Vec<u8>>, max_len: usize) -> Result<()> {
        self.adopting.clear();
        for mut input in inputs.drain(..BATCH.min(inputs.len())) {
            input.truncate(max_len);
            self.child.send(&Order::Adopt(input.clone()))?;
            self.adopting.push((self.child.shared().imports.fetch_add(1, Relaxed), input));
        }
        Ok(())
    }

    /// Returns the other nodes' inputs that the worker did not live to begin.
    pub fn take_unadopted(&mut self) -> impl Iterator<Item = Vec<u8>> {
        let begun = self.child.shared().imports_begun.load(Relaxed);
        self.adopting.drain(..).filter(move |(nth, _)| *nth >= begun).map(|(_, input)| input)
    }

    pub fn runs_left(&self) -> u64 {
        self.runs.saturating_sub(self.child.shared().executions.load(Relaxed))
    }

    /// Notes which finding one of the worker's failures is.
    pub fn met(&mut self, id: FailureId, finding: FindingIndex) {
        if self.finding(id).is_none() {
            self.failures.push((id, finding, 0));
        }
    }

    pub fn finding(&self, id: FailureId) -> Option<FindingIndex> {
        self.failures.iter().find(|(known, ..)| *known == id).map(|&(_, finding, _)| finding)
    }

    /// Adds what the worker has counted since the last call to `total` and to `findings`.
    pub fn count(&mut self, total: &mut Tally, findings: &mut Findings<'_>) {
        let (shared, counted) = (self.child.shared(), &mut self.counted);
        total.executions += since(&shared.executions, &mut counted.executions);
        total.input_bytes += since(&shared.input_bytes, &mut counted.input_bytes);
        total.undecodable += since(&shared.counts.undecodable, &mut counted.undecodable);
        total.sanitized += since(&shared.counts.sanitized, &mut counted.sanitized);
        total.modelled += since(&shared.counts.modelled, &mut counted.modelled);
        total.suspected += since(&shared.counts.suspected, &mut counted.suspected);
        total.unanswered += since(&shared.unanswered, &mut counted.unanswered);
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

/// Returns the memory that a corpus entry takes in a worker, with its metadata and the allocator's
/// slack.
fn weight(input: &[u8]) -> u64 {
    2 * input.len() as u64 + 1024
}

/// Returns how far `counter` has risen above `counted`, and brings `counted` up to it.
fn since(counter: &AtomicU64, counted: &mut u64) -> u64 {
    let rise = counter.load(Relaxed).saturating_sub(*counted);
    *counted += rise;
    rise
}
