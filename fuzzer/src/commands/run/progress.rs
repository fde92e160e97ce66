//! Prints a campaign's status and its findings while it runs.

use oraclefuzz_base::notices::{self, note, warn};
use oraclefuzz_campaign::supervisor::{Status, View};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::failure_summary::title;
use oraclefuzz_store::suppressions::Suppressions;

use crate::console::{self, GOOD, say};
use crate::views;

/// The seconds between two redraws of the status line on a terminal.
const REDRAW: f64 = 0.2;
/// Without a terminal, the status is printed after 1, 2, 4… seconds, until the lines are this many
/// seconds apart.
const LONGEST_SILENCE: f64 = 60.0;

/// Receives the supervisor's news, and prints it.
pub struct Progress<'a> {
    target: &'a Target,
    suppressions: &'a Suppressions,
    /// Whether the status line can be drawn over itself.
    is_live: bool,
    /// The campaign's time when the status was last shown.
    last_seconds: f64,
    /// The number of runs when the status was last shown.
    last_executions: u64,
    /// The campaign's time at which the status is shown next.
    due_seconds: f64,
    /// Whether each finding is shown as it comes.
    shows_findings: bool,
}

impl<'a> Progress<'a> {
    pub fn new(target: &'a Target, suppressions: &'a Suppressions) -> Self {
        let is_live = console::is_live();
        let due_seconds = if is_live { 0.0 } else { 1.0 };
        Self {
            target,
            suppressions,
            is_live,
            last_seconds: 0.0,
            last_executions: 0,
            due_seconds,
            shows_findings: true,
        }
    }

    /// Leaves the findings to the caller, who may yet drop some.
    pub fn without_findings(self) -> Self {
        Self { shows_findings: false, ..self }
    }
}

impl View for Progress<'_> {
    fn status(&mut self, status: Status) {
        if status.seconds < self.due_seconds {
            return;
        }
        let runs = status.executions - self.last_executions;
        let rate = runs as f64 / (status.seconds - self.last_seconds).max(1e-3);
        (self.last_seconds, self.last_executions) = (status.seconds, status.executions);
        let line = views::run::status_line(status, rate);
        if self.is_live {
            notices::status(line);
            self.due_seconds = status.seconds + REDRAW;
        } else {
            note(line);
            self.due_seconds += self.due_seconds.min(LONGEST_SILENCE);
        }
    }

    fn found(&mut self, finding: &Finding, store: &Store) {
        if !self.shows_findings {
            return;
        }
        if self.suppressions.may_cover(&finding.failure) {
            let (id, title) = (&finding.id, title(&finding.failure));
            return say(format_args!("Finding {id}: {title}, for which there is a suppression"));
        }
        say(format_args!("\n{}", views::finding::in_full(finding, self.target, store)));
    }

    fn warned(&mut self, warning: &str) {
        warn(warning);
    }

    fn fixed(&mut self, finding: &Finding) {
        let (id, title) = (&finding.id, title(&finding.failure));
        say(format_args!("{GOOD}Fixed {id}:{GOOD:#} {title} no longer fails"));
    }
}
