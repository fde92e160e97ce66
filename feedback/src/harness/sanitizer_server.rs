//! The process of a sanitizer build, which serves inputs.

use std::borrow::Cow;
use std::env;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use oraclefuzz::abi::{MORE, SERVE};

/// The bytes kept of what the process prints.
const LOG_LIMIT: usize = 256 * 1024;

/// The engine finds the lines itself. A huge allocation is not the sanitizer's business.
const OPTIONS: &str = "symbolize=0:halt_on_error=0:print_legend=0:dump_registers=0:allocator_may_return_null=1:detect_odr_violation=0:color=never:\
                       leak_check_at_exit=0:quarantine_size_mb=16:malloc_context_size=16:max_leaks=1";

const UNDEFINED_OPTIONS: &str =
    "symbolize=0:halt_on_error=0:color=never:print_stacktrace=1:report_error_type=1";

#[derive(Debug)]
pub(super) struct Server {
    process: Child,
    requests: PipeWriter,
    replies: PipeReader,
    stderr: PipeReader,
    log: Vec<u8>,
}

impl Server {
    pub fn start(program: &Path) -> io::Result<Self> {
        let ((their_requests, requests), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
        let (stderr, their_stderr) = io::pipe()?;
        let inherited = [their_requests.as_raw_fd(), their_replies.as_raw_fd()];
        let mut command = Command::new(program);
        command.arg(SERVE).args(inherited.map(|descriptor| format!("/proc/self/fd/{descriptor}")));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(their_stderr);
        for (variable, ours) in [
            ("ASAN_OPTIONS", OPTIONS),
            ("LSAN_OPTIONS", OPTIONS),
            ("UBSAN_OPTIONS", UNDEFINED_OPTIONS),
        ] {
            command.env(variable, format!("{}:{ours}", env::var(variable).unwrap_or_default()));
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

    /// Runs `inputs` in turn. Returns the end of what it printed, and whether it still lives.
    pub fn run(
        &mut self,
        inputs: &[impl AsRef<[u8]>],
        timeout: Duration,
    ) -> io::Result<(Cow<'_, str>, bool)> {
        let mut request = Vec::new();
        for (left, input) in (0..inputs.len()).rev().zip(inputs) {
            request.extend(
                (input.as_ref().len() as u64 | if left > 0 { MORE } else { 0 }).to_le_bytes(),
            );
            request.extend_from_slice(input.as_ref());
        }
        self.log.clear();
        self.requests.write_all(&request)?;
        let lives = self.wait(timeout)?;
        Ok((String::from_utf8_lossy(&self.log), lives))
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
