//! Runs the worker: the process that loads a harness, and fuzzes it or replays inputs.
//!
//! A worker keeps nothing. All that it learns goes to its supervisor at once, so it may die at any
//! moment.

mod crash_handler;
mod depth;
mod event_manager;
mod fuzz;
mod invariants;
mod isolation;
mod judge;
mod probes;
mod shared_supervisor;
mod signal_stacks;
mod signals;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, panic, process};

use anyhow::{Context, Result, bail};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_feedback::{Harness, Notice, Sanitizer, Sheltered, limit_allocations};

use self::probes::Prober;
pub use self::signal_stacks::{Start, create_thread};
use crate::confinement;
use crate::worker_link::framing;
use crate::worker_link::process::{USERS_PRELOAD, private_memory};
use crate::worker_link::protocol::{HarnessInfo, Load, Order, Report};
use crate::worker_link::shared_memory::{Mapping, Refusal, Shared};

/// The engine's own allocator, which leaves `malloc`'s heap to the subject alone. The subject's
/// addresses are then the same for the same random seed. That matters because the subject's
/// comparisons, and even its paths, depend on addresses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The link to the supervisor, which is set here once the harness has started.
static LOADED: OnceLock<&Link> = OnceLock::new();

/// Warns of an instrumented library that is being loaded, if the harness has already started.
pub fn note_instrumented_library() {
    let warning = "the coverage of a library that is loaded during a run does not guide the search; link it, or \
                   load it in LLVMFuzzerInitialize or `init:`";
    let _ = LOADED.get().map(|link| link.send(&Report::Warning(warning.to_owned())));
}

/// The worker's ends of its connections to the supervisor.
struct Link {
    shared: &'static Shared,
    orders: Sheltered<File>,
    /// The pipe of reports has a lock, because a thread of the subject's may report too.
    reports: Mutex<Sheltered<File>>,
    /// A copy of the descriptor that the subject prints to. It stays open even if the subject
    /// closes its own descriptors.
    output: Sheltered<File>,
    /// The kernel ends this process and its children when the other end of this pipe closes.
    _lifeline: Sheltered<File>,
}

impl Link {
    /// Takes over the descriptors that the supervisor has named on the command line.
    fn inherit() -> Result<&'static Self> {
        let inherited = |position: usize, flags: libc::c_int| -> Result<File> {
            let descriptor = env::args_os().nth(position).and_then(|it| it.to_str()?.parse().ok());
            let descriptor = descriptor.context("a worker is started by `run`, not by hand")?;
            // SAFETY: this only sets whether the subject's children inherit the descriptor.
            if unsafe { libc::fcntl(descriptor, libc::F_SETFD, flags) } == -1 {
                bail!(io::Error::last_os_error());
            }
            // SAFETY: the descriptor is open, and the supervisor passed it for this one use.
            Ok(unsafe { File::from_raw_fd(descriptor) })
        };
        let private = |position: usize| inherited(position, libc::FD_CLOEXEC);
        let shared: &Mapping = Box::leak(Box::new(Mapping::open(&private(2)?)?));
        Ok(Box::leak(Box::new(Self {
            shared,
            orders: Sheltered::new(private(3)?),
            reports: Mutex::new(Sheltered::new(private(4)?)),
            output: Sheltered::new(io::stderr().as_fd().try_clone_to_owned()?.into()),
            _lifeline: Sheltered::new(inherited(5, 0)?),
        })))
    }

    fn send(&self, report: &Report) -> io::Result<()> {
        let frame = framing::frame(report)?;
        self.reports.lock().unwrap_or_else(PoisonError::into_inner).write_all(&frame)
    }

    fn receive(&self) -> io::Result<Order> {
        framing::read(&*self.orders)
    }

    /// Sends a `last` report and ends the process. The subject's exit handlers are skipped, because
    /// they could fail or hang.
    fn quit(&self, last: &Report) -> ! {
        if self.send(last).is_err_and(|error| error.raw_os_error() == Some(libc::EBADF)) {
            self.shared.has_lost_descriptors.store(true, Relaxed);
        }
        // SAFETY: nothing is left to flush.
        unsafe { libc::_exit(0) }
    }
}

/// Runs this process as a worker. Returns only if the worker cannot reach its supervisor.
#[expect(
    clippy::print_stderr,
    reason = "a worker without a link is a process of its own, and reports its own failure"
)]
pub fn main() -> std::process::ExitCode {
    restore_preload();
    let link = match Link::inherit() {
        Ok(link) => link,
        Err(error) => {
            eprintln!("error: {error:#}");
            return Exit::Error.into();
        }
    };
    // The harness has its own copy of std, so this hook sees only the engine's panics.
    panic::set_hook(Box::new(|info| {
        link.quit(&Report::Error(format!("a bug in the engine: {info}")))
    }));
    link.quit(
        &serve(link).map_or_else(|error| Report::Error(format!("{error:#}")), |()| Report::Stopped),
    )
}

/// Takes the harness out of `LD_PRELOAD`, so that the programs which the subject starts do not load it.
fn restore_preload() {
    let Some(users) = env::var_os(USERS_PRELOAD) else { return };
    // SAFETY: only a constructor of the harness's could have started a thread that reads the environment.
    unsafe {
        env::set_var("LD_PRELOAD", users);
        env::remove_var(USERS_PRELOAD);
    }
}

/// Confines this process if the order asks for that. A confined process cannot open the supervisor's descriptors, so each
/// build is opened first, and the order then names this process's own descriptor.
fn confine(load: &mut Load) -> Result<()> {
    let Some(scratch) = &load.scratch else { return Ok(()) };
    let (other, sanitized) = (load.other.as_mut(), load.sanitized.as_mut());
    for path in [Some(&mut load.library), other.map(|it| &mut it.0), sanitized.map(|it| &mut it.0)]
        .into_iter()
        .flatten()
    {
        let file = Box::leak(Box::new(Sheltered::new(File::open(&path)?)));
        *path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into();
    }
    confinement::confine_thread(scratch, load.sanitized.as_ref().map(|it| it.0.as_path()))
}

/// Loads the harness, and then answers orders until a fuzzing job ends or an error occurs.
fn serve(link: &'static Link) -> Result<()> {
    let shared = link.shared;
    let Order::Load(mut load) = link.receive()? else { bail!("no library was named") };
    confine(&mut load)?;
    limit_allocations(load.memory.try_into().unwrap_or(usize::MAX), |size| {
        if !crash_handler::is_subjects_child() {
            shared.note_refusal(Refusal {
                size: size as u64,
                resident: private_memory(process::id()),
            });
        }
    });
    signal_stacks::install();
    crash_handler::start(shared);
    signals::before_loading();
    // SAFETY: the supervisor built this library from the user's harness, and it is loaded once.
    let harness = unsafe { Harness::load_counting(&load.library, &shared.counts) }?;
    if let Some((library, name)) = load.other {
        // SAFETY: as above.
        harness.compare_with(unsafe { Harness::load(&library) }?, &name);
    }
    let can_fork = load.sanitized.is_none() && isolation::has_one_thread();
    if let Some((program, timeout)) = load.sanitized {
        let sanitizer = Sanitizer::start(&program, timeout);
        harness.sanitize_with(sanitizer.context("cannot start the sanitizer build")?);
    }
    crash_handler::locate_in(harness.image());
    signals::after_loading();
    let _ = LOADED.set(link);
    harness.set_witness(|notice| {
        let _ = link.send(&match notice {
            Notice::Failed(id, failure) => Report::Witness(id, failure.clone()),
            Notice::Warning(text) => Report::Warning(text.to_owned()),
            Notice::Unstable(name) => Report::Unstable(name.to_owned()),
            Notice::Poisoned => {
                link.quit(&Report::Poisoned(shared_supervisor::LAST_PANIC.load(Relaxed)))
            }
            other => Report::Warning(format!("{other:?}")),
        });
    });
    let (sites, scope, min_len) = (harness.sites(), harness.scope(), harness.min_len());
    let site_offsets = harness.site_offsets().to_vec();
    link.send(&Report::Ready(HarnessInfo { sites, site_offsets, scope, min_len, can_fork }))?;
    let mut prober = Prober::new(harness, shared);
    loop {
        crate::worker_link::spin_until_readable(&*link.orders);
        match link.receive()? {
            Order::Fuzz(job) => return Ok(fuzz::run(harness, link, *job)?),
            Order::Isolate => prober.is_isolated = true,
            Order::WatchStatics => prober.watch_statics()?,
            order if prober.is_isolated => {
                let has_panicked = isolation::in_fork(shared, || {
                    match prober.answer(order).and_then(|report| Ok(link.send(&report)?)) {
                        Ok(()) => prober.has_panicked,
                        Err(error) => link.quit(&Report::Error(format!("{error:#}"))),
                    }
                })?;
                if has_panicked {
                    harness.read_debug_information();
                }
            }
            order => link.send(&prober.answer(order)?)?,
        }
    }
}
