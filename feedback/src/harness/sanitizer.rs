//! A sanitizer build of the harness, and the choice of the runs that it sees.
//!
//! It is several times slower than the fuzzing build, and a trip to its process costs more again.
//! So only the most promising runs wait for it. Others go in batches, within a share of the time.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use oraclefuzz::abi::{bump, mode};
use oraclefuzz_trace::Symbols;
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::SANITIZING_ALL;
use super::sanitizer_server::Server;
use super::{Harness, Notice, sanitizer_report};
use crate::coverage::{EdgeSet, EdgeSets};
use crate::failure::{Failure, FailureId};

/// The share of the time up to which every run is sent at once. A run with a new edge always is.
const EAGER_SHARE: f64 = 0.02;
/// The share under which edges get a larger quota of runs: a bad index need not change the path.
const SPARE_SHARE: f64 = 0.22;
/// The share up to which a run is queued if it has a new set of edges, or an edge under its quota.
const MOST_SHARE: f64 = 0.27;
/// The time credited at the start, so that a short campaign is not held to those shares.
const HEAD_START: Duration = Duration::from_millis(300);
/// The runs between looks at the clock.
const STRIDE: u64 = 64;
/// The runs between rises of the quota.
const RAISE_STRIDE: u64 = 2048;
/// A batch is sent at this many inputs, at this many bytes, which fit a pipe, or at this age.
const BATCH_INPUTS: usize = 256;
const BATCH_BYTES: usize = 32 * 1024;
const BATCH_AGE: Duration = Duration::from_millis(20);
/// The most bad inputs remembered.
const REMEMBERED: usize = 1 << 16;

/// A harness built as a program with `-Zsanitizer`.
#[derive(Debug)]
pub struct Sanitizer {
    program: PathBuf,
    timeout: Duration,
    symbols: Symbols,
    server: Option<Server>,
    started: Instant,
    spent: Duration,
    share: f64,
    runs: u64,
    patterns: EdgeSets,
    batch: Vec<Vec<u8>>,
    batch_bytes: usize,
    sent_at: Instant,
    /// By the input's hash.
    reported: AHashMap<u64, FailureId>,
    /// The inputs of batches that got a report, which no observer has seen fail yet.
    pub(super) flagged: Vec<Vec<u8>>,
}

impl Sanitizer {
    /// Starts `program`. An input that takes it longer than `timeout` is skipped with a warning.
    pub fn start(program: &Path, timeout: Duration) -> io::Result<Self> {
        Ok(Self {
            program: program.to_owned(),
            timeout,
            symbols: Symbols::load(program).map_err(io::Error::other)?,
            server: Some(Server::start(program)?),
            started: Instant::now(),
            spent: Duration::ZERO,
            share: 0.0,
            runs: 0,
            patterns: EdgeSets::default(),
            batch: Vec::new(),
            batch_bytes: 0,
            sent_at: Instant::now(),
            reported: AHashMap::new(),
            flagged: Vec::new(),
        })
    }

    /// The failure of the run that `ours` has just made, if it is sent at once and gets a report.
    pub(super) fn judge(&mut self, ours: Harness, input: &[u8]) -> Option<FailureId> {
        let mode = ours.0.mode.load(Relaxed);
        if mode & mode::EXPLAIN != 0 {
            return self.timed(|it| it.send_one(ours, input));
        }
        // An input that is run again keeps its verdict, at no cost.
        let known = (!self.reported.is_empty())
            .then(|| self.reported.get(&xxh3_64(input)).copied())
            .flatten();
        if known.is_some() || mode & mode::COUNT == 0 {
            return known;
        }
        // SAFETY: the counters can be read for as long as their library is loaded.
        let EdgeSet { hash: pattern, has_new_edge, has_rare_edge } =
            self.patterns.take(unsafe { &*ours.image().counters() });
        let is_urgent = has_new_edge || mode & SANITIZING_ALL != 0 || input.len() >= BATCH_BYTES;
        if is_urgent || self.share < EAGER_SHARE {
            self.patterns.insert(pattern);
            return self.timed(|it| it.send_one(ours, input));
        }
        // A pattern that has to wait is not remembered, and so gets another chance.
        if self.share < MOST_SHARE && (self.patterns.insert(pattern) || has_rare_edge) {
            self.patterns.count_last();
            self.batch.push(input.to_vec());
            self.batch_bytes += input.len() + size_of::<u64>();
        }
        self.runs += 1;
        let is_stride = self.runs.is_multiple_of(STRIDE);
        if self.runs.is_multiple_of(RAISE_STRIDE) && self.share < SPARE_SHARE {
            self.patterns.raise_quota();
        }
        let is_full = self.batch.len() >= BATCH_INPUTS || self.batch_bytes >= BATCH_BYTES;
        if is_full || is_stride {
            self.timed(|it| {
                (is_full || it.sent_at.elapsed() > BATCH_AGE).then(|| it.send_batch(ours))
            });
        }
        None
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = work(self);
        let end = Instant::now();
        self.spent += end - start;
        self.share = self.spent.div_duration_f64(end - self.started + HEAD_START);
        result
    }

    fn send_batch(&mut self, ours: Harness) {
        let batch = std::mem::take(&mut self.batch);
        (self.batch_bytes, self.sent_at) = (0, Instant::now());
        if batch.is_empty() || matches!(self.check(&batch), Ok(None)) {
            return bump(&ours.counts().sanitized, batch.len() as u64);
        }
        // Each report costs a process, so the rest of the batch is let go.
        let bad = batch.into_iter().find(|input| self.send_one(ours, input).is_some());
        self.flagged.extend(bad);
    }

    fn send_one(&mut self, ours: Harness, input: &[u8]) -> Option<FailureId> {
        let (ledger, checked) = (ours.0.ledger, self.check(&[input]));
        bump(&ours.counts().sanitized, ledger.increment() * u64::from(checked.is_ok()));
        let warn = |cause| {
            ledger
                .notify(Notice::Warning(&format!("the sanitizer build skipped an input: {cause}")))
        };
        let id = ledger.raise(checked.map_err(warn).ok()??, |_| {});
        if self.reported.len() >= REMEMBERED {
            self.reported.clear();
        }
        self.reported.insert(xxh3_64(input), id);
        Some(id)
    }

    fn check(&mut self, inputs: &[impl AsRef<[u8]>]) -> io::Result<Option<Failure>> {
        let mut server = self.server.take().map_or_else(|| Server::start(&self.program), Ok)?;
        let Some(log) = server.run(inputs, self.timeout)? else {
            self.server = Some(server);
            return Ok(None);
        };
        let failure = sanitizer_report::parse(&log, &self.symbols);
        failure.map(Some).ok_or_else(|| io::Error::other("it died without a report"))
    }
}
