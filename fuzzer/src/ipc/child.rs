//! A worker as its supervisor sees it: a process with a deadline, which may die at any moment.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use oraclefuzz_feedback::{Failure, FailureId};

use super::fault::{Breach, Remains};
use super::protocol::{self, Load, Order, Report};
use super::shared::{Mapping, Shared};
use crate::build::{Built, Library};
use crate::limits::Limits;
use crate::worker;

/// How often a worker is looked at.
const TICK: Duration = Duration::from_millis(10);
/// The most that one tick adds to a run's time. A longer one means that the supervisor was
/// suspended or starved, and the worker very likely with it.
const LONGEST_TICK: Duration = Duration::from_millis(250);
/// The time that a worker has to record its stack before it is killed.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// How many times the timeout a sanitizer build has.
const SANITIZER_ALLOWANCE: u32 = 4;
/// The time that a library has to load.
const START_UP: Duration = Duration::from_secs(60);
/// The bytes kept of what the subject printed last.
const PRINTED_LIMIT: usize = 8 * 1024;
/// Room for a tick's worth of messages, so that a worker need not wake its supervisor.
const PIPE_SIZE: usize = 1 << 20;

/// Something that a worker did.
#[derive(Debug)]
pub enum Event {
    Report(Report),
    /// The last event of a worker that an input killed.
    Died(Death),
}

#[derive(Debug)]
pub struct Death {
    pub input: Vec<u8>,
    pub fault: Failure,
    /// The oracles that had failed in that run, and whose evidence was wanted.
    pub witnessed: Vec<(FailureId, Failure)>,
}

/// A running worker. Dropping it kills it, and any process that the subject started.
#[derive(Debug)]
pub struct Child {
    process: process::Child,
    library: Library,
    against: Option<String>,
    pub limits: Limits,
    shared: Mapping,
    orders: PipeWriter,
    reports: PipeReader,
    output: PipeReader,
    outbox: VecDeque<u8>,
    inbox: Vec<u8>,
    /// Where the unread part of `inbox` starts.
    read: usize,
    printed: Vec<u8>,
    witnessed: Vec<(FailureId, Failure)>,
    ready: bool,
    watched_at: Instant,
    /// The run that was in progress then, and for how long it had been.
    run: (Option<u64>, Duration),
    /// The limit that was passed, by which input, and when.
    breach: Option<(Breach, Vec<u8>, Instant)>,
}

impl Child {
    /// The worker dies with the thread that calls this.
    pub fn spawn(built: &Built) -> Result<Self> {
        let Built { library, other, sanitized, setup } = built;
        let mut child = Self::try_spawn(library, setup.limits).context("cannot start a worker")?;
        let allowance = setup.limits.timeout.saturating_mul(SANITIZER_ALLOWANCE);
        child.against = setup.against.clone();
        child.send(&Order::Load(Load {
            library: library.held_path(),
            other: other.as_ref().map(Library::held_path).zip(setup.against.clone()),
            sanitized: sanitized.as_ref().map(|program| (program.held_path(), allowance)),
        }))?;
        Ok(child)
    }

    fn try_spawn(library: &Library, limits: Limits) -> io::Result<Self> {
        let (shared, memory) = Mapping::create()?;
        let ((their_orders, orders), (reports, their_reports)) = (io::pipe()?, io::pipe()?);
        let (output, their_output) = io::pipe()?;
        for ours in [orders.as_raw_fd(), reports.as_raw_fd(), output.as_raw_fd()] {
            // SAFETY: the descriptor is open. A small pipe is only slower, so a refusal is ignored.
            unsafe {
                libc::fcntl(ours, libc::F_SETFL, libc::O_NONBLOCK);
                libc::fcntl(ours, libc::F_SETPIPE_SZ, PIPE_SIZE as libc::c_int);
            }
        }
        let inherited = [memory.as_raw_fd(), their_orders.as_raw_fd(), their_reports.as_raw_fd()];
        // This path stays good if the tool is updated during a campaign.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("cargo-oraclefuzz").arg(worker::ROLE);
        command.args(inherited.map(|descriptor| descriptor.to_string()));
        command.stdin(Stdio::null()).stdout(their_output.try_clone()?).stderr(their_output);
        // In a group of its own, Ctrl-C does not reach it, and its children can be killed with it.
        command.process_group(0);
        // SAFETY: the closure makes only system calls, which are safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // So that a seed repeats even where the subject depends on addresses. Containers may refuse.
                libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
                inherited
                    .iter()
                    .for_each(|&descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, 0));
                Ok(())
            });
        }
        Ok(Self {
            process: command.spawn()?,
            library: library.clone(),
            against: None,
            limits,
            shared,
            orders,
            reports,
            output,
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            read: 0,
            printed: Vec::new(),
            witnessed: Vec::new(),
            ready: false,
            watched_at: Instant::now(),
            run: (None, Duration::ZERO),
            breach: None,
        })
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Queues an order. It never waits, so two full pipes cannot deadlock.
    pub fn send(&mut self, order: &Order) -> Result<()> {
        self.outbox.extend(protocol::frame(order)?);
        self.flush();
        Ok(())
    }

    fn flush(&mut self) {
        // An error is a full pipe or a dead worker, and `next` sees to both.
        while !self.outbox.is_empty()
            && let Ok(written @ 1..) = self.orders.write(self.outbox.as_slices().0)
        {
            self.outbox.drain(..written);
        }
    }

    /// Takes the end of what the subject has printed.
    pub fn take_printed(&mut self) -> String {
        self.read_output();
        String::from_utf8_lossy(&std::mem::take(&mut self.printed)).into_owned()
    }

    fn read_output(&mut self) {
        // This reads what there is, and then fails with `WouldBlock`.
        let _ = (&self.output).take(PIPE_SIZE as u64).read_to_end(&mut self.printed);
        self.printed.drain(..self.printed.len().saturating_sub(PRINTED_LIMIT));
    }

    /// Takes the oracles that have failed in the run in progress.
    pub fn take_witnessed(&mut self) -> Vec<(FailureId, Failure)> {
        std::mem::take(&mut self.witnessed)
    }

    /// For how long the run in progress has been going.
    pub fn run_time(&self) -> Duration {
        self.run.1
    }

    /// The next event, if one has happened. A worker that fails with no input to blame is an error.
    pub fn next(&mut self) -> Result<Option<Event>> {
        if let Some(report) = self.next_report()? {
            return Ok(Some(Event::Report(report)));
        }
        self.flush();
        self.read_output();
        self.watch()?;
        // In this order, so that all that a dead worker sent is read before its death is told.
        let status = self.process.try_wait()?;
        self.inbox.drain(..std::mem::take(&mut self.read));
        let _ = (&self.reports).take(2 * PIPE_SIZE as u64).read_to_end(&mut self.inbox);
        match (self.next_report()?, status) {
            (Some(report), _) => Ok(Some(Event::Report(report))),
            (None, Some(status)) => Ok(Some(Event::Died(self.death(status)?))),
            (None, None) => Ok(None),
        }
    }

    /// Whether `next` has reports that it has read already.
    pub fn has_backlog(&self) -> bool {
        self.read < self.inbox.len()
    }

    fn next_report(&mut self) -> Result<Option<Report>> {
        while let Some((report, len)) = protocol::unframe(&self.inbox[self.read..])
            .context("a worker sent a garbled message")?
        {
            self.read += len;
            match report {
                Report::Error(message) => bail!("{message}"),
                Report::Witness(id, failure) => {
                    self.witnessed.push((id, failure));
                    continue;
                }
                Report::Ready(_) => self.ready = true,
                // The run is over, and its failures are told in full.
                Report::Solution { .. } | Report::Replayed(_) => self.witnessed.clear(),
                _ => {}
            }
            return Ok(Some(report));
        }
        Ok(None)
    }

    /// Ends a worker that is past a limit.
    fn watch(&mut self) -> Result<()> {
        let tick = self.watched_at.elapsed();
        if tick < TICK / 2 {
            return Ok(());
        }
        self.watched_at = Instant::now();
        let run = if self.ready { self.shared.run_in_progress() } else { Some(0) };
        let time = if run.is_some() && run == self.run.0 {
            self.run.1 + tick.min(LONGEST_TICK)
        } else {
            Duration::ZERO
        };
        self.run = (run, time);
        if !self.ready {
            anyhow::ensure!(
                time < START_UP,
                "the harness did not load within {} s",
                START_UP.as_secs()
            );
        } else if let Some((.., since)) = self.breach {
            if since.elapsed() > LAST_WORDS {
                self.signal_group(libc::SIGKILL);
            }
        } else if time > self.limits.timeout {
            let input = self.shared.input();
            if self.shared.run_in_progress() == run {
                self.end_for(Breach::Time, input);
            }
        } else if self.private_memory() > self.limits.memory {
            self.end_for(Breach::Memory, self.shared.input());
        }
        Ok(())
    }

    fn end_for(&mut self, breach: Breach, input: Vec<u8>) {
        self.breach = Some((breach, input, Instant::now()));
        // SAFETY: this only sends a signal, to a child that has not been waited for.
        unsafe { libc::kill(self.process.id() as libc::pid_t, worker::LIMIT_SIGNAL) };
    }

    fn signal_group(&self, signal: libc::c_int) {
        // SAFETY: this only sends a signal. A group's id is not reused while it has a member.
        unsafe { libc::killpg(self.process.id() as libc::pid_t, signal) };
    }

    /// Resident memory, less what files and shared memory back.
    fn private_memory(&self) -> u64 {
        let statm =
            fs::read_to_string(format!("/proc/{}/statm", self.process.id())).unwrap_or_default();
        let pages =
            |field: usize| statm.split(' ').nth(field).and_then(|it| it.parse::<u64>().ok());
        // SAFETY: this only reads a setting.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        pages(1)
            .zip(pages(2))
            .map_or(0, |(resident, shared)| resident.saturating_sub(shared) * page_size)
    }

    fn death(&mut self, status: ExitStatus) -> Result<Death> {
        self.read_output();
        let printed = String::from_utf8_lossy(&self.printed);
        if !self.shared.has_run() {
            let said = if printed.is_empty() {
                String::new()
            } else {
                format!(". It printed:\n{printed}")
            };
            bail!("the harness died before its first input ({status}){said}");
        }
        let (breach, input) = self.breach.take().map(|(breach, input, _)| (breach, input)).unzip();
        let remains = Remains {
            status,
            signal: Some(self.shared.signal.load(Relaxed)).filter(|&signal| signal != 0),
            breach,
            stack: self
                .shared
                .stack
                .iter()
                .map(|at| at.load(Relaxed))
                .take_while(|&at| at != 0)
                .collect(),
            printed: &printed,
        };
        let mut fault =
            self.library.with_symbols(|symbols| remains.failure(symbols, self.limits))?;
        if let Some(against) =
            self.against.as_ref().filter(|_| self.shared.counts.in_other_version.load(Relaxed))
        {
            let cause = fault.evidence.swap_remove(0).1;
            fault = Failure::difference(against, fault.kind.name())
                .with("this build", "returns")
                .with(against, cause);
        }
        Ok(Death {
            input: input.unwrap_or_else(|| self.shared.input()),
            fault,
            witnessed: self.take_witnessed(),
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
        let _ = self.process.wait();
    }
}

/// Sleeps for up to a tick. A death ends that early; a message does only if `eager`.
pub fn wait<'a>(children: impl IntoIterator<Item = &'a Child>, eager: bool) {
    let watch = |fd: RawFd, events| libc::pollfd { fd, events, revents: 0 };
    let mut watched = Vec::new();
    for child in children {
        watched.push(watch(
            child.reports.as_raw_fd(),
            if eager || !child.ready { libc::POLLIN } else { 0 },
        ));
        if !child.outbox.is_empty() {
            watched.push(watch(child.orders.as_raw_fd(), libc::POLLOUT));
        }
    }
    // SAFETY: the pointer and the length are one vector's.
    unsafe {
        libc::poll(
            watched.as_mut_ptr(),
            watched.len() as libc::nfds_t,
            TICK.as_millis() as libc::c_int,
        )
    };
}
