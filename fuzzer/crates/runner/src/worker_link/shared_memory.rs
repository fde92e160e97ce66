//! Defines the memory that a worker shares with its supervisor. This memory holds all that must
//! outlive the worker's death.
//!
//! A run is named by its *beat*: a counter that the worker raises as each run starts and ends, and
//! that is therefore odd during a run.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use oraclefuzz_base::formats::units::MAX_INPUT;
use oraclefuzz_feedback::{Counts, allocated_bytes};
use oraclefuzz_trace::Tape;
use rustix::fs::{MemfdFlags, memfd_create};

use super::journal::Journal;

/// The most frames that are kept of a dying worker's stack.
pub const STACK_DEPTH: usize = 64;

/// The contents of the shared memory, which start as all zeros. The subject can overwrite them, so
/// readers trust no length.
#[repr(C)]
pub struct Shared {
    /// The supervisor sets this flag to ask the worker to stop.
    pub stop: AtomicBool,
    /// The number of inputs that the supervisor has passed on from other workers and nodes.
    pub imports: AtomicU64,
    /// The number of those inputs that the worker has begun.
    pub imports_begun: AtomicU64,
    /// The number of runs that the worker has begun, of those that count towards the campaign.
    pub executions: AtomicU64,
    /// The sum of the input lengths of those runs.
    pub input_bytes: AtomicU64,
    /// The number of the job's seeds that the worker has begun.
    pub seeds_begun: AtomicUsize,
    /// The number of edges that the worker has reached.
    pub edges: AtomicU64,
    /// The number of runs on which an outside model gave no verdict.
    pub unanswered: AtomicU64,
    /// The worker sets this flag if it finds its pipes closed.
    pub has_lost_descriptors: AtomicBool,
    /// The process id of the fork that is answering an isolated worker's current order, or 0.
    pub fork: AtomicU32,
    /// The fork sets this flag once it has answered.
    pub has_answered: AtomicBool,
    /// The signal that last killed a process which the subject forked, or 0.
    pub childs_signal: AtomicI32,
    /// The signal that the worker died of, if its handler ran.
    pub signal: AtomicI32,
    /// The worker's stack when it died, innermost frame first, as offsets in the harness library.
    /// The stack ends at the first zero.
    pub stack: [AtomicU32; STACK_DEPTH],
    /// If the subject may recover from the signal, this is the beat of the one run for which
    /// `signal` and `stack` hold. It is 0 if they hold for good, and `u64::MAX` once the subject
    /// has recovered.
    pub recorded_for: AtomicU64,
    /// The bytes that the last run had asked of `malloc` when the stack was recorded.
    pub asked_in_last_run: AtomicU64,
    /// The total bytes that had been asked of `malloc` when the last run began.
    asked_before_run: AtomicU64,
    /// The beat at which an allocation was last refused, and the fields of that [`Refusal`].
    refusal: [AtomicU64; 3],
    pub counts: Counts,
    /// The trace of the latest traced run.
    pub tape: Tape,
    pub journal: Journal,
}

/// An allocation that was over the memory limit by itself.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub size: u64,
    /// The worker's resident bytes at the time.
    pub resident: u64,
}

impl Shared {
    /// Calls `run` with `input`, after copying `input` into the journal, where it survives the
    /// worker's death.
    #[inline]
    pub fn with_copy<T>(&self, input: &[u8], run: impl FnOnce(&[u8]) -> T) -> T {
        run(self.begin(input, true))
    }

    /// Does the same as [`Self::with_copy`] for a call that only decodes `input`. Such a call is
    /// not listed among the runs that came before a failure.
    pub fn with_copy_to_decode<T>(&self, input: &[u8], decode: impl FnOnce(&[u8]) -> T) -> T {
        decode(self.begin(input, false))
    }

    #[inline]
    fn begin<'a>(&self, input: &'a [u8], is_run: bool) -> &'a [u8] {
        self.journal.push(input, is_run);
        self.asked_before_run.store(allocated_bytes(), Relaxed);
        &input[..input.len().min(MAX_INPUT)]
    }

    /// Sets `asked_in_last_run`. This function is safe in a signal handler.
    pub fn note_asked(&self) {
        let asked = allocated_bytes().wrapping_sub(self.asked_before_run.load(Relaxed));
        self.asked_in_last_run.store(asked, Relaxed);
    }

    /// Records that an allocation was refused during the current run.
    pub fn note_refusal(&self, Refusal { size, resident }: Refusal) {
        let values = [self.counts.beat(), size, resident];
        self.refusal.iter().zip(values).for_each(|(slot, value)| slot.store(value, Relaxed));
    }

    /// Returns the latest allocation that was refused for being over the memory limit, if that
    /// happened during the current run.
    pub fn refusal(&self) -> Option<Refusal> {
        let [beat, size, resident] = self.refusal.each_ref().map(|slot| slot.load(Relaxed));
        (self.run_in_progress() == Some(beat)).then_some(Refusal { size, resident })
    }

    /// Returns the signal that the worker died of, if that is known, and the worker's stack at that
    /// moment.
    pub fn crash_record(&self) -> (Option<i32>, Vec<u32>) {
        if ![0, self.counts.beat()].contains(&self.recorded_for.load(Relaxed)) {
            return (None, Vec::new());
        }
        let stack = self.stack.iter().map(|at| at.load(Relaxed)).take_while(|&at| at != 0);
        (Some(self.signal.load(Relaxed)).filter(|&signal| signal != 0), stack.collect())
    }

    /// Returns the beat of the run in progress, if there is one.
    pub fn run_in_progress(&self) -> Option<u64> {
        Some(self.counts.beat()).filter(|beat| beat % 2 == 1)
    }

    /// Returns whether the worker has begun any input.
    pub fn has_run(&self) -> bool {
        self.counts.beat() > 0
    }

    /// Returns the input of the run in progress, or of the last run if none is in progress.
    pub fn input(&self) -> Vec<u8> {
        self.journal.last()
    }
}

/// A mapping of a [`Shared`]. Its file has no name, and so disappears with the last process that
/// uses it.
#[derive(Debug)]
pub struct Mapping(NonNull<Shared>);

// SAFETY: `Shared` is `Sync`, and any thread may unmap it.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Creates the shared memory. Also returns its file, for a worker to inherit.
    pub fn create() -> io::Result<(Self, File)> {
        let file = File::from(memfd_create(c"oraclefuzz", MemfdFlags::CLOEXEC)?);
        file.set_len(size_of::<Shared>() as u64)?;
        Ok((Self::open(&file)?, file))
    }

    /// Maps the shared memory that `file` holds.
    pub fn open(file: &File) -> io::Result<Self> {
        let (len, access) = (size_of::<Shared>(), libc::PROT_READ | libc::PROT_WRITE);
        if file.metadata()?.len() != len as u64 {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        // SAFETY: this makes a new mapping, of a file that is long enough.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        start.map(Self).ok_or_else(io::Error::last_os_error)
    }
}

impl Deref for Mapping {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: the memory is mapped until `drop`, and began as zeros.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and no borrow of it is left.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Shared>()) };
    }
}
