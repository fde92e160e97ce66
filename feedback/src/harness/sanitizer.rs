//! A sanitizer build of the harness, in a process of its own, and the choice of runs that it sees.
//!
//! It is many times slower than the fuzzing build, and an instrumented library cannot be loaded.

use std::env;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use oraclefuzz::abi::{SERVE, bump, mode};
use oraclefuzz_trace::Symbols;
use xxhash_rust::xxh3::xxh3_64;

use super::{Harness, Notice, sanitizer_report};
use crate::failure::{Failure, FailureId};

/// The share of the time up to which runs with a new set of edges are sent. A new edge always is.
const PATTERN_SHARE: f64 = 0.3;
/// The share up to which other runs are sent too, since a bad index need not change the path.
const SPOT_CHECK_SHARE: f64 = 0.15;
/// The time credited at the start, so that a short campaign is not held to those shares.
const HEAD_START: Duration = Duration::from_millis(300);
/// The runs between looks at the clock, and between spot checks.
const STRIDE: u64 = 32;
/// The most patterns and bad inputs remembered.
const REMEMBERED: usize = 1 << 20;
/// The bytes kept of what the process prints.
const LOG_LIMIT: usize = 256 * 1024;

/// The engine finds the lines itself. A huge allocation is not the sanitizer's business.
const OPTIONS: &str = "symbolize=0:allocator_may_return_null=1:detect_odr_violation=0:color=never:\
                       leak_check_at_exit=0:quarantine_size_mb=32:max_leaks=1";

/// A harness built as a program with `-Zsanitizer`, which serves inputs until one gets a report.
#[derive(Debug)]
pub struct Sanitizer {
    program: PathBuf,
    timeout: Duration,
    every_run: bool,
    symbols: Symbols,
    server: Option<Server>,
    started: Instant,
    spent: Duration,
    share: f64,
    runs: u64,
    /// A bit for each counter that any run has touched.
    edges: Vec<u64>,
    patterns: AHashSet<u64>,
    /// By the input's hash.
    reported: AHashMap<u64, FailureId>,
}

impl Sanitizer {
    /// Starts `program`. It sees `every_run`, or else as many as 30% of the time allows, new edges
    /// and new sets of edges first. One that takes longer than `timeout` is skipped with a warning.
    pub fn start(program: &Path, timeout: Duration, every_run: bool) -> io::Result<Self> {
        Ok(Self {
            program: program.to_owned(),
            timeout,
            every_run,
            symbols: Symbols::load(program).map_err(io::Error::other)?,
            server: Some(Server::start(program)?),
            started: Instant::now(),
            spent: Duration::ZERO,
            share: 0.0,
            runs: 0,
            edges: Vec::new(),
            patterns: AHashSet::new(),
            reported: AHashMap::new(),
        })
    }

    /// The failure of the run that `ours` has just made, if it is sent and gets a report.
    pub(super) fn judge(&mut self, ours: Harness, input: &[u8]) -> Option<FailureId> {
        let (ledger, mode) = (ours.0.ledger, ours.0.mode.load(Relaxed));
        if mode & (mode::COUNT | mode::EXPLAIN) == 0 {
            // An input is being run again. It keeps its verdict, at no cost.
            return self.reported.get(&xxh3_64(input)).copied();
        }
        if !(self.every_run || mode & mode::EXPLAIN != 0 || self.is_worth_it(ours)) {
            return None;
        }
        let start = Instant::now();
        let checked = self.check(input);
        self.spent += start.elapsed();
        self.look_at_clock();
        bump(&ours.counts().sanitized, ledger.increment() * u64::from(checked.is_ok()));
        let warn = |cause| {
            ledger
                .notify(Notice::Warning(&format!("the sanitizer build skipped an input: {cause}")))
        };
        let id = ledger.raise(checked.map_err(warn).ok()??, |_| {});
        if self.reported.len() < REMEMBERED {
            self.reported.insert(xxh3_64(input), id);
        }
        Some(id)
    }

    fn look_at_clock(&mut self) {
        self.share = self.spent.div_duration_f64(self.started.elapsed() + HEAD_START);
    }

    fn is_worth_it(&mut self, ours: Harness) -> bool {
        self.runs += 1;
        let is_stride = self.runs.is_multiple_of(STRIDE);
        if is_stride {
            self.look_at_clock();
        }
        // SAFETY: the counters can be read for as long as their library is loaded.
        let (pattern, has_new_edge) = self.pattern(unsafe { &*ours.image().counters() });
        if self.patterns.len() >= REMEMBERED {
            self.patterns.clear();
        }
        // A pattern that has to wait is not remembered, and so gets another chance.
        (has_new_edge || self.share < PATTERN_SHARE) && self.patterns.insert(pattern)
            || is_stride && self.share < SPOT_CHECK_SHARE
    }

    /// A hash of which counters are not zero, and whether one is so for the first time.
    fn pattern(&mut self, counters: &[u8]) -> (u64, bool) {
        const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
        let (lines, rest) = counters.as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.edges.resize(lines.len() + 1, 0);
        let (mut hash, mut new) = (0_u64, 0);
        for (index, (line, seen)) in (1..).zip(lines.iter().chain([&last]).zip(&mut self.edges)) {
            let words = line.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            if words.clone().fold(0, |any, word| any | word) != 0 {
                // The high bit of each byte that is not zero, with the eight words interleaved.
                let touched = |word: u64| (((word & !HIGH_BITS) + !HIGH_BITS) | word) & HIGH_BITS;
                let mask = words.fold(0, |mask, word| mask >> 1 | touched(word));
                new |= mask & !*seen;
                *seen |= mask;
                hash = (hash.rotate_left(31).wrapping_add(index) ^ mask)
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
        (hash, new != 0)
    }

    fn check(&mut self, input: &[u8]) -> io::Result<Option<Failure>> {
        let mut server = self.server.take().map_or_else(|| Server::start(&self.program), Ok)?;
        server.log.clear();
        server.requests.write_all(&[&(input.len() as u64).to_le_bytes(), input].concat())?;
        if server.wait(self.timeout)? {
            self.server = Some(server);
            return Ok(None);
        }
        let failure = sanitizer_report::parse(&String::from_utf8_lossy(&server.log), &self.symbols);
        failure.map(Some).ok_or_else(|| io::Error::other("it died without a report"))
    }
}

#[derive(Debug)]
struct Server {
    process: Child,
    requests: PipeWriter,
    replies: PipeReader,
    stderr: PipeReader,
    log: Vec<u8>,
}

impl Server {
    fn start(program: &Path) -> io::Result<Self> {
        let ((their_requests, requests), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
        let (stderr, their_stderr) = io::pipe()?;
        let inherited = [their_requests.as_raw_fd(), their_replies.as_raw_fd()];
        let mut command = Command::new(program);
        command.arg(SERVE).args(inherited.map(|descriptor| format!("/proc/self/fd/{descriptor}")));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(their_stderr);
        for variable in ["ASAN_OPTIONS", "LSAN_OPTIONS"] {
            command.env(variable, format!("{}:{OPTIONS}", env::var(variable).unwrap_or_default()));
        }
        // SAFETY: these are system calls, on open descriptors, and safe between `fork` and `exec`.
        unsafe {
            libc::fcntl(stderr.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                inherited
                    .iter()
                    .for_each(|&descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, 0));
                Ok(())
            });
        }
        let mut server =
            Self { process: command.spawn()?, requests, replies, stderr, log: Vec::new() };
        drop((command, their_requests, their_replies));
        if !server.wait(Duration::from_secs(30))? {
            let said = String::from_utf8_lossy(&server.log);
            return Err(io::Error::other(format!("it died at start-up, saying:\n{said}")));
        }
        Ok(server)
    }

    /// Waits for its reply, and returns whether that came before its death.
    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let start = Instant::now();
        while start.elapsed() < timeout {
            let mut watched = [self.replies.as_raw_fd(), self.stderr.as_raw_fd()]
                .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            // SAFETY: the pointer and the length are one array's.
            unsafe { libc::poll(watched.as_mut_ptr(), 2, 100) };
            let replied =
                (watched[0].revents != 0).then(|| self.replies.read(&mut [0])).transpose()?;
            if watched[1].revents != 0 || replied == Some(0) {
                // This reads what there is, and then fails with `WouldBlock`.
                let _ = (&self.stderr).take(LOG_LIMIT as u64).read_to_end(&mut self.log);
                self.log.drain(..self.log.len().saturating_sub(LOG_LIMIT));
            }
            if let Some(len) = replied {
                return Ok(len == 1);
            }
        }
        Err(io::Error::other(format!("it took over {timeout:?}")))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
