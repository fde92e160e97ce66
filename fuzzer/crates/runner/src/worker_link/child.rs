//! Presents a worker to its supervisor as a stream of events: reports, and at last a death.

mod death;

use std::collections::VecDeque;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz::abi::HIGH_DESCRIPTOR;
use oraclefuzz_base::deadline::STOP_SIGNALS;
use oraclefuzz_feedback::{Failure, FailureId, Kind};
use oraclefuzz_project::build::{Built, Library};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::death::PANIC;
pub use self::death::{Cause, DeadAtStart, Death};
use super::fault::DeathFacts;
use super::limit_watch::{Breach, LimitWatch, TICK};
use super::printed_tail::PrintedTail;
use super::process::{Pipes, Process};
use super::protocol::{Load, Order, Report};
use super::shared_memory::{Mapping, Shared};
use super::sleep_time::SleepTime;
use super::{MAX_READ, framing};

/// A run of the sanitizer build may take this many times the timeout.
const SANITIZER_ALLOWANCE: u32 = 4;
/// This many workers in a row may be killed before their first input. One more is an error.
pub const KILLS_AT_START: u32 = 5;

/// The start of the warning that a process which the subject forked has died.
pub const CHILD_DIED: &str = "a process that the subject forked died of";

/// Something that a worker did.
#[derive(Debug)]
pub enum Event {
    /// The worker sent a report.
    Report(Report),
    /// The worker died. No event follows this one.
    Died(Box<Death>),
}

/// A running worker. Dropping this value kills the worker, and any process that the subject
/// started.
#[derive(Debug)]
pub struct Child {
    process: Process,
    pub watch: LimitWatch,
    pub printed: PrintedTail,
    library: Library,
    /// The name of the other version of the subject, if the worker compares with one.
    against: Option<String>,
    shared: Mapping,
    orders: PipeWriter,
    reports: PipeReader,
    reports_sleep: SleepTime,
    /// The bytes of the orders that have not been sent yet.
    outbox: VecDeque<u8>,
    /// The bytes that have been read from the pipe of reports.
    inbox: Vec<u8>,
    /// The offset in `inbox` of the first report that has not been decoded.
    read: usize,
    /// The oracles that have failed in the run in progress.
    witnessed: Vec<(FailureId, Failure)>,
    /// Whether the worker has reported that the harness is loaded.
    ready: bool,
}

impl Child {
    /// Starts a worker, and orders it to load the harness. The worker dies with the calling thread.
    pub fn spawn(built: &Built) -> Result<Self> {
        let Built { library, other, sanitized, setup, .. } = built;
        let (shared, memory) = Mapping::create().context("cannot make a worker's memory")?;
        let (process, Pipes { orders, reports, output }) =
            Process::spawn(&memory, built).context("cannot start a worker")?;
        let mut child = Self {
            process,
            watch: LimitWatch::new(setup.limits),
            printed: PrintedTail::new(output),
            library: library.clone(),
            against: setup.against.clone(),
            shared,
            orders,
            reports_sleep: SleepTime::new(&reports),
            reports,
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            read: 0,
            witnessed: Vec::new(),
            ready: false,
        };
        let allowance = setup.limits.timeout.saturating_mul(SANITIZER_ALLOWANCE);
        child.send(&Order::Load(Load {
            library: library.held_path(),
            other: other.as_ref().map(Library::held_path).zip(setup.against.clone()),
            sanitized: sanitized.as_ref().map(|program| (program.held_path(), allowance)),
            memory: setup.limits.memory,
            scratch: child.process.scratch().map(Into::into),
        }))?;
        Ok(child)
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Queues an order, and sends as much of the queue as the pipe takes. This never waits, so two
    /// full pipes cannot deadlock.
    pub fn send(&mut self, order: &Order) -> Result<()> {
        self.queue(order).map(|()| self.flush())
    }

    /// Queues an order, which `flush` or `next_event` will send.
    pub fn queue(&mut self, order: &Order) -> Result<()> {
        self.outbox.extend(framing::frame(order)?);
        Ok(())
    }

    /// Sends as much of the queued orders as the pipe takes.
    pub fn flush(&mut self) {
        // An error means a full pipe or a dead worker, and `next_event` handles both.
        while !self.outbox.is_empty()
            && let Ok(written @ 1..) = self.orders.write(self.outbox.as_slices().0)
        {
            self.outbox.drain(..written);
        }
        if self.outbox.is_empty() {
            // The queue may have grown as large as the corpus, so its memory is given back.
            self.outbox.shrink_to(MAX_READ);
        }
    }

    /// Takes the oracles that have failed in the run in progress.
    pub fn take_witnessed(&mut self) -> Vec<(FailureId, Failure)> {
        std::mem::take(&mut self.witnessed)
    }

    /// Returns the next event if one has happened, and enforces the worker's limits. A worker that
    /// fails with no input to blame gives an error.
    pub fn next_event(&mut self) -> Result<Option<Event>> {
        if let Some(report) = self.next_report()? {
            return Ok(Some(Event::Report(report)));
        }
        self.flush();
        self.printed.read();
        self.watch.tick(&mut self.process, &self.shared, self.ready)?;
        // The status is taken before the pipe is read, so that every report of a dead worker is
        // returned before its death.
        let status = self.process.try_wait()?;
        self.inbox.drain(..std::mem::take(&mut self.read));
        let known = self.inbox.len();
        let _ = (&self.reports).take(MAX_READ as u64).read_to_end(&mut self.inbox);
        self.reports_sleep.adapt(self.inbox.len() - known);
        match (self.next_report()?, status) {
            (Some(report), _) => Ok(Some(Event::Report(report))),
            (None, Some(status)) => Ok(Some(Event::Died(self.death(status)?.into()))),
            (None, None) => Ok(None),
        }
    }

    /// Waits a moment, without sleeping, for a report that is likely to come at once.
    pub fn spin_until_readable(&self) {
        super::spin_until_readable(&self.reports);
    }

    /// Returns whether a whole report has been read from the pipe, but not yet returned.
    pub fn has_backlog(&self) -> bool {
        framing::holds_frame(&self.inbox[self.read..])
    }

    /// Decodes the next report in `inbox`. A `Witness` is set aside, and an `Error` becomes an
    /// error.
    fn next_report(&mut self) -> Result<Option<Report>> {
        if self.ready
            && let signal @ 1.. = self.shared.childs_signal.swap(0, Relaxed)
        {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
            return Ok(Some(Report::Warning(format!(
                "{CHILD_DIED} {name}; that is a finding only if the harness checks its exit status"
            ))));
        }
        while let Some((report, len)) =
            framing::unframe(&self.inbox[self.read..]).context("a worker sent a garbled message")?
        {
            self.read += len;
            match report {
                Report::Error(message) => bail!("{message}"),
                Report::Witness(id, failure) => {
                    self.witnessed.push((id, failure));
                    continue;
                }
                Report::Ready(_) => self.ready = true,
                // The run is over, and this report lists its failures in full.
                Report::Solution { .. } | Report::Replayed(_) | Report::Probed(_) => {
                    self.witnessed.clear();
                }
                _ => {}
            }
            return Ok(Some(report));
        }
        Ok(None)
    }

    /// Works out why the worker died. Returns an error if the harness is to blame and no input is.
    fn death(&mut self, status: ExitStatus) -> Result<Death> {
        let (shared, printed) = (&*self.shared, self.printed.take());
        let (breach, input) = self.watch.take_breach(shared).unzip();
        let (signal, stack) = shared.crash_record();
        let facts = DeathFacts {
            status,
            signal,
            breach,
            refusal: shared.refusal(),
            stack,
            printed: &printed,
        };
        let mut fault =
            self.library.with_symbols(|symbols| facts.failure(symbols, self.watch.limits))?;
        let from_outside = |signal: &i32| *signal == libc::SIGKILL || STOP_SIGNALS.contains(signal);
        let cause = match (breach, status.signal().filter(from_outside)) {
            (Some(Breach::HangBudget), _) => Cause::GivenUp,
            (None, Some(_)) if !shared.has_run() => Cause::KilledAtStart,
            (None, Some(signal)) => Cause::Killed(signal),
            _ => Cause::Subject,
        };
        ensure!(
            !shared.has_lost_descriptors.load(Relaxed),
            "the harness closed the tool's descriptors, in a constructor or by a raw system call; have it leave those \
             from {HIGH_DESCRIPTOR} up open"
        );
        let is_in_mutator =
            shared.counts.in_mutator.load(Relaxed) && cause == Cause::Subject && !fault.is_leak();
        // A crash in the mutator may come from memory that an earlier run damaged, so a crash stays
        // a finding. Only a hang or a panic is blamed on the mutator itself.
        let is_mutators_own =
            is_in_mutator && (fault.kind == Kind::Timeout || printed.contains(PANIC));
        if is_in_mutator {
            fault = fault.with(
                "during",
                "a call of the custom mutator or crossover; the input is the one that ran before",
            );
        }
        let in_other_version = shared.counts.in_other_version.load(Relaxed);
        if let Some(against) = &self.against
            && in_other_version
            && cause == Cause::Subject
            && !fault.is_leak()
        {
            let cause = fault.evidence.swap_remove(0).1;
            fault = Failure::difference(against, fault.kind.name())
                .with("this build", "returns")
                .with(against, cause);
        }
        let input = input.unwrap_or_else(|| shared.input());
        let recent = shared.journal.earlier();
        let death =
            Death { cause, input, recent, fault, witnessed: self.take_witnessed(), printed };
        if cause == Cause::Subject && !self.shared.has_run() {
            return Err(death.at_start());
        } else if is_mutators_own {
            return Err(death.in_mutator());
        }
        Ok(death)
    }
}

/// Sleeps for up to a [`TICK`]. A worker's death ends the sleep early, and so does room for a
/// queued order. A report ends the sleep only if `eager` is set or the worker is still loading.
pub fn wait<'a>(children: impl IntoIterator<Item = &'a Child>, eager: bool) {
    let (mut watched, mut sleep) = (Vec::new(), TICK);
    for child in children {
        sleep = sleep.min(child.reports_sleep.length).min(child.printed.sleep.length);
        // The end of a pipe is reported even when no event is asked for.
        let events = if eager || !child.ready { PollFlags::IN } else { PollFlags::empty() };
        watched.push(PollFd::new(&child.reports, events));
        if !child.outbox.is_empty() {
            watched.push(PollFd::new(&child.orders, PollFlags::OUT));
        }
    }
    let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: sleep.subsec_nanos().into() }));
}
