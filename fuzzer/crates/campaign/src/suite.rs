//! Shares one budget of time and of workers among many targets, and moves it to those that still find new things.
//!
//! Targets take *turns*, each of which is an ordinary campaign that goes on from the last. A waiting target has no
//! process, so hundreds fit in memory. Turns double in length, which keeps the cost of starting them small.

mod pace;
mod turn;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, seconds};
use oraclefuzz_base::notices::{self, note};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::Store;

use self::pace::Pace;
use self::turn::{GRACE, Limits, Turn};
use crate::supervisor::{self, Ending, Settings};

/// The first turns of all targets take one part in this many of the time.
const FIRST_TURNS: f64 = 5.0;
/// The bounds of a first turn, in seconds.
const FIRST_TURN: [f64; 2] = [0.01, 10.0];
/// No further turn starts with less time left than this.
const LAST_START: Duration = Duration::from_millis(100);
/// The share of a property that has failed.
const FAILED_PROPERTY: f64 = 0.125;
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
    /// The seconds of one worker that the last turn took after its search, to confirm new findings.
    confirming: f64,
}

impl Member {
    pub fn new(target: Target, built: Built, settings: Settings) -> Self {
        let (ending, error, pace) = Default::default();
        Self { target, built, settings, priority: 1.0, ending, error, pace, confirming: 0.0 }
    }

    /// Returns how far the target is ahead. The one with the least goes next.
    fn lead(&self) -> f64 {
        self.pace.spent / self.weight()
    }

    fn weight(&self) -> f64 {
        self.pace.weight() * self.factor()
    }

    /// Returns the factor on the share that the target's pace has earned it.
    fn factor(&self) -> f64 {
        let has_failed = self.ending.as_ref().is_some_and(|it| !it.failing.is_empty());
        let is_settled = has_failed && self.is_property();
        // A property is one oracle, so one that has failed has little more to tell, whatever its pace.
        self.priority.max(1e-9)
            * if is_settled { FAILED_PROPERTY / self.pace.weight() } else { 1.0 }
    }

    fn is_property(&self) -> bool {
        self.target.test().is_some_and(|it| it.properties.len() == 1)
    }

    fn wants_turn(&self) -> bool {
        let has_runs = self.settings.runs != Some(0) && self.priority > 0.0;
        self.error.is_none() && (has_runs || self.ending.is_none())
    }

    /// Fuzzes the target with `jobs` workers, until `turn` is over.
    fn take_turn(&mut self, jobs: usize, time: Option<Duration>, limits: Limits<'_>) -> Result<()> {
        let store = Store::open_to_write(&self.target.store_folder())?;
        let (priority, is_property, settings) =
            (self.factor(), self.is_property(), &mut self.settings);
        let is_first = self.ending.is_none();
        // `Turn` keeps the time. A campaign would end early to sort its findings, and here that comes after all turns.
        (settings.time, settings.jobs) = (time.map(|it| it.saturating_add(it / 16 + GRACE)), jobs);
        settings.runs = if self.priority > 0.0 { settings.runs } else { Some(0) };
        let (name, began) = (&self.target.name, Instant::now());
        let before = self.pace;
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
            has_found: false,
            is_property,
            time,
            runs: 0,
            seeded_after: None,
        };
        // With one seed for all turns, each would repeat the last one's first steps.
        let seed = settings.seed;
        settings.seed = seed.wrapping_add(settings.earlier_runs);
        let ending = supervisor::run(&self.target, &self.built, &store, settings, &mut turn)?;
        self.confirming = if turn.has_found { turn.spent() - turn.now.spent } else { 0.0 };
        turn.now.spent = turn.spent() - self.confirming;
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

/// Fuzzes `members` with `jobs` workers in all, until `time` is up, each has made its runs, or a signal comes. A further
/// call goes on from there. Returns whether the suite was asked to stop for good.
pub fn fuzz(members: &mut [Member], time: Option<Duration>, jobs: usize) -> Result<bool> {
    let (signals, is_over, start) =
        (Deadline::on_signals()?, AtomicBool::new(false), Instant::now());
    let mut budget = time;
    let mut waiting = Vec::from_iter(members.iter_mut().filter(|it| it.wants_turn()));
    let fair_share =
        time.map_or(f64::INFINITY, |it| it.as_secs_f64() * jobs as f64 / waiting.len() as f64);
    let shortest = (fair_share / FIRST_TURNS).clamp(FIRST_TURN[0], FIRST_TURN[1]);
    let (sender, ended) = mpsc::channel::<(Option<&mut Member>, usize)>();
    let (mut free, mut noted) = (jobs, start);
    // The turns that are yet to start in this round, and their length in seconds.
    let mut round: Option<(usize, f64)> = None;
    thread::scope(|scope| {
        loop {
            let left = budget.map(|it| it.saturating_sub(start.elapsed()));
            let has_time = left.is_none_or(|left| left > LAST_START);
            waiting.retain(|it| has_time || it.ending.is_none());
            let may_start = !signals.is_cut() && !is_over.load(Relaxed);
            // Those that have had no turn keep their order.
            waiting.sort_by(|a, b| a.lead().total_cmp(&b.lead()));
            // With a worker for each target, all take their turns together, so that the workers can be dealt anew.
            if free == jobs {
                let is_round = (2..=jobs).contains(&waiting.len()) && takes_turns(waiting[0], time);
                round =
                    is_round.then(|| (waiting.len(), start.elapsed().as_secs_f64().max(shortest)));
            }
            if may_start
                && free > 0
                && !waiting.is_empty()
                && round.is_none_or(|(turns, _)| turns > 0)
            {
                let total: f64 = waiting.iter().map(|it| it.weight()).sum();
                let member = waiting.remove(0);
                let most = free.saturating_sub(waiting.len()).max(1);
                let share =
                    ((free as f64 * member.weight() / total).round() as usize).clamp(1, most);
                let next = waiting.first().filter(|_| takes_turns(member, time));
                let (lead, shortest, fair_share) = match &mut round {
                    Some((turns, length)) => {
                        *turns -= 1;
                        (0.0, *length, *length)
                    }
                    None => {
                        (next.map_or(f64::INFINITY, |next| 2.0 * next.lead()), shortest, fair_share)
                    }
                };
                let limits = Limits { lead, shortest, fair_share, is_over: &is_over };
                let sender = sender.clone();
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
                let confirming = member.as_ref().map_or(0.0, |it| it.confirming) / jobs as f64;
                budget = budget.map(|it| it.saturating_add(Duration::from_secs_f64(confirming)));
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
    Ok(signals.is_cut() || is_over.into_inner())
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
