//! Starts and ends a worker's process, which can never outlive its supervisor.

mod status;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};

use oraclefuzz_project::build::Built;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pipe::fcntl_setpipe_size;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

pub use self::status::{StoppedBy, private_memory, stopped_by};
use super::protocol::{LIMIT_SIGNAL, ROLE};
use crate::confinement;

/// The variable that holds the user's own `LD_PRELOAD`, when a worker is started with its harness
/// added to `LD_PRELOAD`.
pub const USERS_PRELOAD: &str = "ORACLEFUZZ_USERS_PRELOAD";
/// The `fcntl` command that chooses the signal which `O_ASYNC` sends. The `libc` crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// The supervisor's ends of a worker's pipes. None of them blocks.
#[derive(Debug)]
pub struct Pipes {
    pub orders: PipeWriter,
    pub reports: PipeReader,
    /// The subject's stdout and stderr.
    pub output: PipeReader,
}

/// A worker's process. Dropping this value kills the worker, and any process that the subject
/// started.
#[derive(Debug)]
pub struct Process {
    child: process::Child,
    /// A pipe to which nothing is written. It closes however the supervisor ends, and the kernel
    /// then kills the worker's whole process group.
    _lifeline: PipeWriter,
    /// The folder in which a confined worker may write. It is removed after the worker has ended.
    scratch: Option<TempDir>,
}

impl Process {
    /// Starts a worker, which inherits `shared_memory`. The worker dies with the calling thread.
    pub fn spawn(shared_memory: &File, built: &Built) -> io::Result<(Self, Pipes)> {
        let ((their_orders, orders), (reports, their_reports)) = (io::pipe()?, io::pipe()?);
        let ((output, their_output), (their_lifeline, lifeline)) = (io::pipe()?, io::pipe()?);
        for ours in [orders.as_fd(), reports.as_fd(), output.as_fd()] {
            let _ = fcntl_setfl(ours, OFlags::NONBLOCK);
        }
        // A user's pipes share a quota, so the lifeline gets the smallest size. The other pipes
        // keep their default size.
        let _ = fcntl_setpipe_size(&lifeline, 1);
        let watched = their_lifeline.as_raw_fd();
        let named = [
            shared_memory.as_raw_fd(),
            their_orders.as_raw_fd(),
            their_reports.as_raw_fd(),
            watched,
        ];
        // This path names the running executable even if the tool is updated during a campaign.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("cargo-oraclefuzz").arg(ROLE);
        command.args(named.map(|descriptor| descriptor.to_string()));
        command.stdin(Stdio::null()).stdout(their_output.try_clone()?).stderr(their_output);
        command.envs(built.environment.iter());
        let scratch =
            built.library.wants_confinement.then(confinement::scratch_folder).transpose()?;
        scratch.iter().for_each(|folder| confinement::work_in(&mut command, folder.path()));
        // The C library calls a harness's own `malloc` only if the harness is loaded from the
        // start.
        if built.library.has_allocator {
            let users = std::env::var("LD_PRELOAD").unwrap_or_default();
            command.env("LD_PRELOAD", format!("{}:{users}", built.library.held_path().display()));
            command.env(USERS_PRELOAD, users);
        }
        // An allocator such as jemalloc wants more thread-local room than a loaded library gets by default.
        let tunables =
            std::env::var("GLIBC_TUNABLES").map(|own| format!(":{own}")).unwrap_or_default();
        command.env("GLIBC_TUNABLES", format!("glibc.rtld.optional_static_tls=16384{tunables}"));
        // With a process group of its own, the worker does not get Ctrl-C, and its children can be
        // killed together with it.
        command.process_group(0);
        // SAFETY: the closure makes only system calls, which are safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::fcntl(watched, libc::F_SETOWN, -libc::getpid());
                libc::fcntl(watched, F_SETSIG, libc::SIGKILL);
                libc::fcntl(watched, libc::F_SETFL, libc::O_ASYNC);
                // Fixed addresses make a seed repeat even where the subject depends on addresses. A
                // container may refuse this call.
                libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
                // The subject's children inherit the lifeline too, so it works if the worker dies first.
                for descriptor in named {
                    libc::fcntl(descriptor, libc::F_SETFD, 0);
                }
                Ok(())
            });
        }
        Ok((
            Self { child: command.spawn()?, _lifeline: lifeline, scratch },
            Pipes { orders, reports, output },
        ))
    }

    /// Returns the worker's scratch folder, if the worker is to be confined to that.
    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_ref().filter(|_| !confinement::is_waived()).map(TempDir::path)
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Has the worker record its stack and end, even if a signal has stopped it.
    pub fn signal_limit(&mut self) {
        if let Ok(None) = self.try_wait() {
            // The worker has not been waited for, so its id cannot have been reused.
            let id = Pid::from_child(&self.child);
            let _ = kill_process(id, LIMIT_SIGNAL);
            let _ = kill_process_group(id, Signal::CONT);
        }
    }

    /// Kills the worker's whole process group. A group's id is not reused while the group has a
    /// member.
    pub fn kill(&self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}
