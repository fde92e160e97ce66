//! Shares one budget of time and of workers among many targets, and moves it to those that still find new things.
//!
//! Targets take *turns*, each of which is an ordinary campaign that goes on from the last. A waiting target has no
//! process, so hundreds fit in memory. Turns double in length, which keeps the cost of starting them small.

mod pace;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, escape, seconds};
use oraclefuzz_base::notices::{self, note, warn};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::failure_summary::title;

use self::pace::Pace;
use crate::supervisor::{self, Ending, Settings, Status, View};

/// The first turns of all targets take one part in this many of the time.
const FIRST_TURNS: f64 = 5.0;
/// The bounds of a first turn, in seconds.
const FIRST_TURN: [f64; 2] = [0.01, 10.0];
/// Even when the time is up, a target gets one turn. That ends after this many runs, or after this time.
const LEAST_RUNS: u64 = 256;
const GRACE: Duration = Duration::from_secs(5);
/// No further turn starts with less time left than this.
const LAST_START: Duration = Duration::from_millis(100);
/// A turn lasts at least this many times as long as it took to start.
const LEAST_TURN: f64 = 4.0;
/// Progress is noted this often, where there is no status line.
const NOTE_INTERVAL: Duration = Duration::from_secs(15);

/// One target of a suite, and all that its turns have come to.
#[derive(Debug)]
pub struct Member {
    pub target: Target,
    pub built: Built,
    /// The suite sets `time` and `jobs` for each turn. `runs` is for all turns together.
    pub settings: Settings,
    /// The factor on the target's share of time. With 0, the target only runs its corpus, once.
    pub priority: f64,
    /// All turns so far as one, or `None` before the first.
    pub ending: Option<Ending>,
    /// What has ended the target's part early.
    pub error: Option<anyhow::Error>,
    pace: Pace,
}

impl Member {
    pub fn new(target: Target, built: Built, settings: Settings) -> Self {
        let (ending, error, pace) = Default::default();
        Self { target, built, settings, priority: 1.0, ending, error, pace }
    }

    /// Returns how far the target is ahead. The one with the least goes next.
    fn lead(&self) -> f64 {
        self.pace.spent / self.weight()
    }

    fn weight(&self) -> f64 {
        self.pace.weight() * self.priority.max(f64::MIN_POSITIVE)
    }

    fn wants_turn(&self) -> bool {
        let has_runs = self.settings.runs != Some(0) && self.priority > 0.0;
        self.error.is_none() && (has_runs || self.ending.is_none())
    }

    /// Fuzzes the target with `jobs` workers, until `turn` is over.
    fn take_turn(&mut self, jobs: usize, time: Option<Duration>, limits: Limits<'_>) -> Result<()> {
        let store = Store::open_to_write(&self.target.store_folder())?;
        let settings = &mut self.settings;
        let is_first = self.ending.is_none();
        (settings.time, settings.jobs) =
            (time.map(|it| if is_first { it.max(GRACE) } else { it }), jobs);
        settings.runs = if self.priority > 0.0 { settings.runs } else { Some(0) };
        let (name, began) = (&self.target.name, Instant::now());
        let (before, priority) = (self.pace, self.priority);
        let mut turn = Turn {
            name,
            limits,
            jobs,
            priority,
            began,
            before,
            now: before,
            last_edge_run: 0,
            is_first,
            time,
            runs: 0,
            seeded_after: None,
        };
        // With one seed for all turns, each would repeat the last one's first steps.
        let seed = settings.seed;
        settings.seed = seed.wrapping_add(settings.earlier_runs);
        let ending = supervisor::run(&self.target, &self.built, &store, settings, &mut turn)?;
        turn.now.spent = turn.spent();
        self.pace = turn.now;
        let runs = ending.status.executions;
        settings.runs = settings.runs.map(|it| it.saturating_sub(runs));
        (settings.earlier_runs, settings.seed) = (settings.earlier_runs + runs, seed);
        if ending.unrun_inputs == 0 {
            (settings.seeds, settings.seed_files) = Default::default();
        }
        if settings.stop_on_finding
            && ending.failing.iter().any(|it| !settings.suppressions.may_cover(&it.failure))
        {
            limits.is_over.store(true, Relaxed);
        }
        self.ending = Some(match self.ending.take() {
            Some(earlier) => ending.after(earlier),
            None => ending,
        });
        Ok(())
    }
}

/// What ends a turn, besides the suite's time.
#[derive(Clone, Copy)]
struct Limits<'a> {
    /// The turn is over once the target's lead is this large.
    lead: f64,
    /// The least length of the turn, in seconds.
    shortest: f64,
    /// The length after which the turn may end even if the corpus has not been run.
    fair_share: f64,
    /// Whether all turns must end.
    is_over: &'a AtomicBool,
}

/// Watches one turn.
struct Turn<'a> {
    name: &'a str,
    limits: Limits<'a>,
    jobs: usize,
    priority: f64,
    began: Instant,
    before: Pace,
    now: Pace,
    last_edge_run: u64,
    is_first: bool,
    /// What was left of the suite's time when the turn began.
    time: Option<Duration>,
    runs: u64,
    /// The seconds that it took to load the harness and to run the corpus.
    seeded_after: Option<f64>,
}

impl Turn<'_> {
    fn spent(&self) -> f64 {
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
            && self.now.spent / (self.now.weight() * self.priority) >= lead;
        let has_begun = self.runs >= LEAST_RUNS || self.runs > 0 && elapsed > GRACE / 10;
        is_over.load(Relaxed)
            || has_begun && (is_ahead || self.time.is_some_and(|time| elapsed >= time))
    }
}

/// Fuzzes `members` with `jobs` workers in all, until `time` is up, each has made its runs, or a signal comes. A further
/// call goes on from there. Returns whether the suite was asked to stop for good.
pub fn fuzz(members: &mut [Member], time: Option<Duration>, jobs: usize) -> Result<bool> {
    let (deadline, is_over, start) =
        (Deadline::on_signals()?.within(time), AtomicBool::new(false), Instant::now());
    let mut waiting = Vec::from_iter(members.iter_mut().filter(|it| it.wants_turn()));
    let fair_share =
        time.map_or(f64::INFINITY, |it| it.as_secs_f64() * jobs as f64 / waiting.len() as f64);
    let shortest = (fair_share / FIRST_TURNS).clamp(FIRST_TURN[0], FIRST_TURN[1]);
    let (sender, ended) = mpsc::channel::<(Option<&mut Member>, usize)>();
    let (mut free, mut noted) = (jobs, start);
    thread::scope(|scope| {
        loop {
            let has_time = deadline.left().is_none_or(|left| left > LAST_START);
            waiting.retain(|it| has_time || it.ending.is_none());
            let may_start = !deadline.is_cut() && !is_over.load(Relaxed);
            // Those that have had no turn keep their order.
            waiting.sort_by(|a, b| a.lead().total_cmp(&b.lead()));
            if may_start && free > 0 && !waiting.is_empty() {
                let total: f64 = waiting.iter().map(|it| it.weight()).sum();
                let member = waiting.remove(0);
                let share =
                    ((free as f64 * member.weight() / total).round() as usize).clamp(1, free);
                let lead = waiting
                    .first()
                    .filter(|_| takes_turns(member, time))
                    .map_or(f64::INFINITY, |next| 2.0 * next.lead());
                let (limits, left, sender) = (
                    Limits { lead, shortest, fair_share, is_over: &is_over },
                    deadline.left(),
                    sender.clone(),
                );
                free -= share;
                scope.spawn(move || {
                    // The workers are given back even after a panic, which the scope then passes on.
                    let mut turn = Ended { member: Some(member), jobs: share, sender };
                    if let Some(member) = &mut turn.member {
                        member.error = member.take_turn(share, left, limits).err();
                    }
                });
            } else if free == jobs {
                return;
            } else if let Ok((member, share)) = ended.recv_timeout(Duration::from_millis(200)) {
                free += share;
                waiting.extend(member.filter(|it| it.wants_turn() && takes_turns(it, time)));
            }
            let of =
                time.map(|time| format!(" of {}", seconds(time.as_secs_f64()))).unwrap_or_default();
            let line = format!(
                "{}{of}  {} waiting",
                seconds(start.elapsed().as_secs_f64()),
                counted(waiting.len() as u64, "target")
            );
            notices::status(&line);
            if !notices::has_status_line() && noted.elapsed() > NOTE_INTERVAL {
                noted = Instant::now();
                note(line);
            }
        }
    });
    Ok(deadline.is_cut() || is_over.into_inner())
}

/// Returns whether `member` shares time with others. Without a time, a number of runs is made at one go, so that a seed
/// repeats.
fn takes_turns(member: &Member, time: Option<Duration>) -> bool {
    time.is_some() || member.settings.runs.is_none()
}

/// Gives a member and its workers back to the suite when it is dropped.
struct Ended<'a> {
    member: Option<&'a mut Member>,
    jobs: usize,
    sender: mpsc::Sender<(Option<&'a mut Member>, usize)>,
}

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        let _ = self.sender.send((self.member.take().filter(|_| !thread::panicking()), self.jobs));
    }
}
