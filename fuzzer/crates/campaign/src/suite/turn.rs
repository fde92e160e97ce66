//! Watches one turn of a suite's target, and decides when it ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use oraclefuzz_base::display::escape;
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::failure_summary::title;

use super::pace::Pace;
use crate::supervisor::{Status, View};

/// Even when the time is up, a target gets one turn, of this many runs.
const LEAST_RUNS: u64 = 256;
/// A turn that cannot end in good order is cut off this long after the time is up.
pub const GRACE: Duration = Duration::from_secs(3);
/// A turn lasts at least this many times as long as it took to start.
const LEAST_TURN: f64 = 4.0;

/// What ends a turn, besides the suite's time.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// The turn is over once the target's lead is this large.
    pub lead: f64,
    /// The least length of the turn, in seconds.
    pub shortest: f64,
    /// The length after which the turn may end even if the corpus has not been run.
    pub fair_share: f64,
    /// Whether all turns must end.
    pub is_over: &'a AtomicBool,
}

/// Watches one turn.
pub struct Turn<'a> {
    pub name: &'a str,
    pub limits: Limits<'a>,
    pub jobs: usize,
    pub priority: f64,
    pub began: Instant,
    pub before: Pace,
    pub now: Pace,
    pub last_edge_run: u64,
    pub is_first: bool,
    pub has_found: bool,
    /// Whether the target is a test with one property.
    pub is_property: bool,
    /// What was left of the suite's time when the turn began.
    pub time: Option<Duration>,
    pub runs: u64,
    /// The seconds that it took to load the harness and to run the corpus.
    pub seeded_after: Option<f64>,
}

impl Turn<'_> {
    pub fn spent(&self) -> f64 {
        self.before.spent + self.began.elapsed().as_secs_f64() * self.jobs as f64
    }
}

impl View for Turn<'_> {
    fn status(&mut self, status: Status) {
        (self.now.spent, self.runs) = (self.spent(), status.executions);
        if std::mem::replace(&mut self.last_edge_run, status.last_edge_run) < status.last_edge_run {
            self.now.note_gain();
        }
        if status.is_seeded {
            self.seeded_after.get_or_insert(self.began.elapsed().as_secs_f64());
        }
    }

    fn found(&mut self, finding: &Finding, _: &Store) {
        self.now.note_gain();
        self.has_found = true;
        note(format_args!(
            "{}: finding {}, {}",
            escape(self.name),
            finding.id,
            title(&finding.failure)
        ));
    }

    fn fixed(&mut self, finding: &Finding) {
        note(format_args!(
            "{}: fixed {}, {}",
            escape(self.name),
            finding.id,
            title(&finding.failure)
        ));
    }

    fn warned(&mut self, warning: &str) {
        warn(format_args!("{}: {warning}", self.name));
    }

    fn wants_stop(&self) -> bool {
        let Limits { lead, shortest, fair_share, is_over } = self.limits;
        let (elapsed, factor) =
            (self.began.elapsed(), if self.is_first { 1.0 } else { LEAST_TURN });
        let least = self
            .seeded_after
            .map_or(fair_share, |start| shortest.max(factor * start).min(fair_share));
        let is_ahead = elapsed.as_secs_f64() >= least
            && (self.now.spent / (self.now.weight() * self.priority) >= lead
                || self.is_property && self.has_found && lead.is_finite());
        let has_begun = self.runs >= LEAST_RUNS || self.runs > 0 && elapsed > GRACE / 10;
        is_over.load(Relaxed)
            || has_begun && (is_ahead || self.time.is_some_and(|time| elapsed >= time))
    }
}
