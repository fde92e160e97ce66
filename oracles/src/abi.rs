//! The C interface between a harness and the *engine*, the fuzzer that runs it. Harness authors
//! never need this module.
//!
//! The two sides are compiled apart and each has its own copy of std, so only C types cross, and
//! nothing unwinds across. The command's `runtime/runtime.c` is the same interface for C harnesses.

use std::borrow::Cow;
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};

/// The version of this interface. Raise it with every change to the layout or meaning of anything
/// in this module.
pub const VERSION: u32 = 1;

/// The name of the [`Entry`] function that a harness library exports.
pub const ENTRY: &str = "oraclefuzz_harness";

/// Returns the harness's descriptor.
pub type Entry = extern "C" fn() -> &'static Descriptor;

/// The name of the function through which the engine lends its `LLVMFuzzerMutate` to a harness. A
/// harness that defines libFuzzer's `LLVMFuzzerCustomMutator` exports this function too.
pub const LEND_MUTATOR: &str = "oraclefuzz_lend_mutator";

/// Bits of the `mode` that [`Descriptor::run`] takes.
pub mod mode {
    /// Add this run's verdicts to the tallies. This is bit 0, so that `mode & COUNT` is also the
    /// amount to add.
    pub const COUNT: u32 = 1;
    /// Report when the subject's [`window`](super::window) opens and closes.
    pub const WINDOW: u32 = 1 << 1;
    /// Print panics to stderr. In this mode the engine wants the evidence of every failure.
    pub const EXPLAIN: u32 = 1 << 2;
    /// Report `output!` values.
    pub const OUTPUTS: u32 = 1 << 3;
    /// Report hints for the search.
    pub const STEER: u32 = 1 << 4;
    /// Leave out the slow oracles. A harness that does not know this bit runs them, which costs
    /// time but gives no wrong verdict.
    pub const HURRY: u32 = 1 << 5;
}

/// Bits of the status that [`Descriptor::run`] returns.
pub mod status {
    /// At least one oracle passed.
    pub const JUDGED: u32 = 1;
    /// An `assume!` rejected the input.
    pub const REJECTED: u32 = 1 << 1;
    /// The bytes do not decode to the harness's input type.
    pub const UNDECODABLE: u32 = 1 << 2;
    /// A panic escaped from the harness.
    pub const PANICKED: u32 = 1 << 3;
    /// The rejected input must not enter the corpus either. This bit comes only with `REJECTED`.
    pub const DISCARDED: u32 = 1 << 4;
}

/// A borrowed byte string.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a> {
    start: *const u8,
    len: usize,
    borrowed: PhantomData<&'a [u8]>,
}

// SAFETY: `Bytes` is a `&[u8]` with a C layout.
unsafe impl Sync for Bytes<'_> {}
// SAFETY: `Bytes` is a `&[u8]` with a C layout.
unsafe impl Send for Bytes<'_> {}

impl<'a> Bytes<'a> {
    /// Borrows `bytes`.
    #[inline(always)]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), borrowed: PhantomData }
    }

    /// Borrows `text`.
    #[inline(always)]
    pub const fn text(text: &'a str) -> Self {
        Self::new(text.as_bytes())
    }

    /// Returns the borrowed bytes.
    #[inline]
    pub fn get(self) -> &'a [u8] {
        // SAFETY: both fields come from one `&'a [u8]`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// Returns the bytes as text, with invalid UTF-8 replaced.
    pub fn to_str(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.get())
    }
}

/// A place in the source.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The file, as `file!()` names it.
    pub file: Bytes<'a>,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1.
    pub column: u32,
}

/// How often one [`Site`] gave each verdict. The engine owns the tally, so that the counts can
/// outlive a crash.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Tally {
    /// The times that the oracle passed, or that the assumption let an input through.
    pub passed: AtomicU64,
    /// The times that the oracle failed, or that the assumption rejected an input.
    pub failed: AtomicU64,
    /// The times that the oracle could not tell.
    pub unknown: AtomicU64,
}

/// Adds to a counter without a locked instruction. Racing threads may lose a count, never a failure.
#[inline(always)]
pub fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed) + by, Relaxed);
}

/// Which kind of macro a [`Site`] is a use of.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// An oracle.
    Check,
    /// An `assume!`, named by its condition.
    Assume,
    /// A `requires!`. It is an oracle, but its passing says nothing about the subject's result.
    Precondition,
    /// A `sometimes!`. It counts as passed when true, and as unknown when false.
    Sometimes,
    /// A `check_unreachable!`, which succeeds by never being reached.
    Unreachable,
}

/// One use of an oracle macro or of `assume!` in the source.
#[repr(C)]
#[derive(Debug)]
pub struct Site {
    /// Which kind of macro is used here.
    pub kind: SiteKind,
    /// The oracle's name. Sites that share a name are one oracle.
    pub name: Bytes<'static>,
    /// Where the macro stands in the source.
    pub place: Place<'static>,
    /// The engine's number for the site.
    pub index: AtomicU32,
    /// The engine's number for the site's oracle.
    pub oracle: AtomicU32,
    /// Where the site's verdicts are counted. The pointer always points to a tally that lives for
    /// ever.
    pub tally: AtomicPtr<Tally>,
}

/// The functions that the engine offers a harness. Any thread may call them, passing `context`
/// first.
#[repr(C)]
#[derive(Debug)]
pub struct Engine {
    /// The engine's own state.
    pub context: *const c_void,
    /// Reports that an oracle failed. Returns whether the engine wants the evidence.
    pub failed: unsafe extern "C" fn(*const c_void, site: &Site, key: Bytes) -> bool,
    /// Hands over the evidence that `failed` asked for: an encoded [`Value`](crate::Value) that
    /// lists labels and texts in turn.
    pub evidence: unsafe extern "C" fn(*const c_void, site: &Site, key: Bytes, evidence: Bytes),
    /// Reports that a panic has begun, while its stack is still whole. The panic may yet be caught.
    pub panicking: unsafe extern "C" fn(*const c_void, place: Place, message: Bytes),
    /// Reports that the panic with this message escaped from the harness.
    pub escaped: unsafe extern "C" fn(*const c_void, message: Bytes),
    /// Changes the calling thread's window by one of the constants in [`window`]. Returns the
    /// former state, which the harness later restores.
    pub window: unsafe extern "C" fn(*const c_void, change: u32) -> u32,
    /// Hands over an `output!` value, as an encoded [`Value`](crate::Value).
    pub output: unsafe extern "C" fn(*const c_void, name: Bytes, value: Bytes),
    /// Gives the search a hint about which inputs are worth keeping.
    pub steer: unsafe extern "C" fn(*const c_void, site: &Site, hint: Hint, value: u64),
    /// Tells the user of something that is not a finding.
    pub warn: unsafe extern "C" fn(*const c_void, message: Bytes),
    /// Reads a meter, or returns [`NO_READING`]. A measurement is a call with `start` true, and
    /// then one with `start` false.
    pub meter: unsafe extern "C" fn(*const c_void, meter: Meter, start: bool) -> u64,
}

/// What the value of a hint means.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// How far the oracle was from failing. Smaller is nearer.
    Distance,
    /// A hash of the kind of thing that happened.
    Outcome,
}

/// A cost that the engine can measure. A meter's reading only rises.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meter {
    /// The number of edges taken.
    Edges,
    /// The number of bytes asked of `malloc`.
    Bytes,
    /// Time, which has no reading because the harness reads the clock itself. While this meter
    /// runs, the engine turns its callbacks off, so that they cost no time.
    Time,
}

/// The reading of a meter that the engine does not have.
pub const NO_READING: u64 = u64::MAX;

/// The first argument that makes a harness's `main` serve inputs, which means running each input
/// that the engine sends.
///
/// Two paths follow the argument. From the first path, the program reads each input's length, a
/// little-endian `u64`, and then the input. To the second path, it writes one byte when it is
/// ready, and one after each run whose length did not have [`MORE`] added.
pub const SERVE: &str = "--serve";

/// If a run's first output has this name, then later outputs depend on earlier ones. Of their differences between two
/// versions, only the first is a failure.
pub const IN_SEQUENCE: &str = "compared up to";

/// The environment variable that tells a serving program where to write its sanitizer's reports, in
/// place of stderr.
pub const REPORTS: &CStr = c"ORACLEFUZZ_REPORTS";

/// The lowest number that the engine's file descriptors are moved to, in the process of a harness.
/// The number is just under the usual limit of 1,024, so that few harnesses close or replace those
/// descriptors.
pub const HIGH_DESCRIPTOR: i32 = 960;

/// A flag that is added to a served input's length when another input follows at once. No reply is
/// sent between the two.
pub const MORE: u64 = 1 << 63;

// SAFETY: the engine promises that `context` may be used from any thread.
unsafe impl Sync for Engine {}

/// The changes that [`Engine::window`] takes. The first three are also the states that it returns.
///
/// A thread's *window* decides which edges belong to the run's trace: they are recorded only while
/// the window is open.
pub mod window {
    /// Nothing is recorded.
    pub const CLOSED: u32 = 0;
    /// Edges are recorded.
    pub const OPEN: u32 = 1;
    /// Nothing is recorded, not even inside a `subject` call. This state is for code that runs only
    /// because a check failed.
    pub const MUTED: u32 = 2;
    /// A check starts. This closes the window, unless the harness never calls `subject`: the code
    /// under test may then well be called inside the checks.
    pub const PAUSE: u32 = 3;
    /// A `subject` call starts, which opens the window.
    pub const CALL: u32 = 4;
    /// The input is decoded, and the harness's body starts. This opens the window only if the
    /// harness never calls `subject`.
    pub const BODY: u32 = 5;
}

/// What a harness offers the engine.
#[repr(C)]
#[derive(Debug)]
pub struct Descriptor {
    /// The harness's [`VERSION`]. It stays the first field in every version.
    pub version: u32,
    /// The target's name.
    pub name: Bytes<'static>,
    /// The folder of the harness's package.
    pub package: Bytes<'static>,
    /// Connects the engine, and calls `visit` with `context` and each site.
    pub attach: extern "C" fn(
        engine: &'static Engine,
        visit: unsafe extern "C" fn(*mut c_void, &'static Site),
        context: *mut c_void,
    ),
    /// Runs one input in a [`mode`], and returns a [`status`].
    pub run: extern "C" fn(input: Bytes, mode: u32) -> u32,
    /// Decodes one input, and passes its `Debug` form to `receive`.
    pub describe: extern "C" fn(
        input: Bytes,
        receive: unsafe extern "C" fn(*mut c_void, Bytes),
        context: *mut c_void,
    ),
    /// Returns the length under which no input decodes.
    pub min_len: extern "C" fn() -> usize,
}
