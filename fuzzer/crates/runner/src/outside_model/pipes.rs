//! Exchanges lines with a child process within time limits. It starts no thread, because a worker that has one cannot fork.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::orphans::die_with_parent;

/// The most bytes that one answer may have.
const LONGEST_LINE: usize = 1 << 20;
/// The time that a program gets to end by itself, once its input is closed.
const TIME_TO_END: Duration = Duration::from_millis(500);

/// A running program, which is ended when this is dropped.
#[derive(Debug)]
pub struct Pipes {
    child: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
    /// The bytes that have been read, and not yet returned as a line.
    unread: Vec<u8>,
}

impl Pipes {
    pub fn start(words: &[String], folder: &Path) -> Result<Self> {
        let (name, arguments) = words.split_first().context("it has no command")?;
        let mut command = Command::new(name);
        command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        // The command may be a script around the real model, so it gets a group that can be ended as a whole.
        die_with_parent(command.process_group(0));
        let mut child = command.spawn().with_context(|| format!("cannot start {name:?}"))?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        fcntl_setfl(&input, OFlags::NONBLOCK)?;
        fcntl_setfl(&output, OFlags::NONBLOCK)?;
        Ok(Self { child, input: Some(input), output, unread: Vec::new() })
    }

    pub fn send(&mut self, message: &Value, timeout: Duration) -> Result<()> {
        let (line, start) = (format!("{message}\n"), Instant::now());
        let mut rest = line.as_bytes();
        while let Some(input) = self.input.as_mut().filter(|_| !rest.is_empty()) {
            match input.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if is_passing(&error) => wait(input, PollFlags::OUT, start, timeout)?,
                Err(_) => bail!(self.ending()),
            }
        }
        Ok(())
    }

    /// Returns whether the program has printed nothing that is still to be received.
    pub fn is_quiet(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let read = self.output.read(&mut buffer).unwrap_or(0);
        self.unread.extend(&buffer[..read]);
        self.unread.trim_ascii().is_empty()
    }

    /// Returns the next line that is not blank.
    pub fn receive(&mut self, timeout: Duration) -> Result<Vec<u8>> {
        let (start, mut buffer) = (Instant::now(), [0; 4096]);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                match Vec::from_iter(self.unread.drain(..=end)).trim_ascii() {
                    [] => continue,
                    line => return Ok(line.to_vec()),
                }
            }
            ensure!(self.unread.len() <= LONGEST_LINE, "its answer is over the limit of 1 MiB");
            wait(&self.output, PollFlags::IN, start, timeout)?;
            match self.output.read(&mut buffer) {
                Ok(read @ 1..) => self.unread.extend(&buffer[..read]),
                Err(error) if is_passing(&error) => {}
                _ => bail!(self.ending()),
            }
        }
    }

    /// Closes the program's input, waits briefly, and says how the program has ended.
    fn ending(&mut self) -> String {
        let start = Instant::now();
        self.input = None;
        while start.elapsed() < TIME_TO_END {
            match self.child.try_wait() {
                Ok(Some(status)) => return format!("it ended ({status})"),
                Ok(None) => std::thread::sleep(Duration::from_millis(2)),
                Err(_) => break,
            }
        }
        "it closed its input or its output".to_owned()
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        self.ending();
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn is_passing(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// Waits until `pipe` may be ready. Fails once `timeout` has passed since `start`.
fn wait(pipe: &impl AsFd, event: PollFlags, start: Instant, timeout: Duration) -> Result<()> {
    let stalled = || {
        format!(
            "it stalled for {}; --model-timeout sets that limit",
            humantime::format_duration(timeout)
        )
    };
    let left = timeout.checked_sub(start.elapsed()).with_context(stalled)?;
    let _ = poll(&mut [PollFd::new(pipe, event)], Timespec::try_from(left).ok().as_ref());
    Ok(())
}
