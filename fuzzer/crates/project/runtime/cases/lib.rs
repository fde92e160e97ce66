//! Lets the engine supply the cases of a loop that expects to make its own.
//!
//! A property test and an afl.rs target both set things up, and then give a closure to a loop. The command changes each
//! such loop to call [`serve`]. The test runs on a stack of its own up to that call, and is left standing there. The
//! engine then calls the closure once for each input, so the setup is done only once.

pub mod choices;
mod coroutine;

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::fmt::{Debug, Display};
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::coroutine::Coroutine;

/// How one case ended.
#[derive(Debug)]
pub enum Verdict {
    /// The property holds.
    Passed,
    /// The test or its generator does not accept the value.
    Rejected,
    /// The property does not hold, for this reason.
    Failed(String),
}

impl Verdict {
    /// Returns a failure. A crate without `std` can call this too.
    pub fn failed(reason: &dyn Display) -> Self {
        Self::Failed(reason.to_string())
    }
}

/// The `Debug` text of a generated value, and the name of its type.
#[derive(Debug)]
pub struct Description {
    /// The value as it is printed.
    pub text: String,
    /// The full name of the value's type.
    pub type_name: &'static str,
}

/// The closure that a loop was given. It generates one value, and tests it.
#[derive(Clone, Copy, Debug)]
pub struct Property {
    /// The name of the crate that owns the loop.
    pub framework: &'static str,
    case: *mut dyn FnMut() -> Verdict,
}

/// What the thread is doing, which decides what [`serve`] does.
#[derive(Clone, Copy, Debug)]
enum Phase {
    /// Loops are left to run as they would without us.
    Idle,
    /// Each loop is shown to this function, and is then skipped.
    Surveying(fn(Property)),
    /// This many further loops are skipped, and the test is left standing at the next.
    Seeking(usize),
    /// A case is running.
    Running,
    /// A case only generates its value.
    Describing,
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Idle) };
    /// The loop at which a test has just been left standing.
    static REACHED: Cell<Option<Property>> = const { Cell::new(None) };
    static DESCRIPTION: RefCell<Option<Description>> = const { RefCell::new(None) };
}

/// Runs the body of a property as the code under test.
pub type Window = fn(&mut dyn FnMut());

/// The window for all properties. Without one, bodies are simply called.
pub static WINDOW: OnceLock<Window> = OnceLock::new();

/// Whether a loop has begun on a thread that the engine does not call.
pub static HAS_STRAY_LOOP: AtomicBool = AtomicBool::new(false);

/// Takes over a loop of `framework`, whose every turn would call `case`. Returns false if the loop must run by itself.
///
/// The command finds the property tests of a crate by their references to this symbol.
#[inline(never)]
#[unsafe(export_name = "oraclefuzz_serve_property")]
pub fn serve(framework: &'static str, case: &mut dyn FnMut() -> Verdict) -> bool {
    // SAFETY: only the lifetime changes. The property is used while this call has not returned.
    let erased = unsafe { std::mem::transmute::<*mut (dyn FnMut() -> Verdict + '_), *mut _>(case) };
    let property = Property { framework, case: erased };
    match PHASE.get() {
        Phase::Idle => {
            HAS_STRAY_LOOP.store(true, Relaxed);
            return false;
        }
        Phase::Surveying(visit) => visit(property),
        Phase::Seeking(0) => {
            REACHED.set(Some(property));
            coroutine::pause();
        }
        Phase::Seeking(further) => PHASE.set(Phase::Seeking(further - 1)),
        // A loop inside a case makes one turn, on the rest of the same input.
        Phase::Running | Phase::Describing => {
            choices::set_choosing(true);
            if let Verdict::Failed(reason) = property.call() {
                panic!("{reason}");
            }
        }
    }
    true
}

/// Returns whether the engine is running or describing a case on this thread.
#[inline(never)]
pub fn is_in_case() -> bool {
    matches!(PHASE.get(), Phase::Running | Phase::Describing)
}

/// Returns whether the case should only generate its value, and pass it to [`test()`].
#[inline(never)]
pub fn is_describing() -> bool {
    matches!(PHASE.get(), Phase::Describing)
}

/// Ends the generating of `value`, and passes it to `body`. Returns `None` if the value was only to be described.
#[inline(always)]
pub fn test<T: Debug, R>(value: T, body: impl FnOnce(T) -> R) -> Option<R> {
    if describes(&value, type_name::<T>()) {
        return None;
    }
    let (mut call, mut result) = (Some(|| body(value)), None);
    in_window(&mut || result = call.take().map(|call| call()));
    result
}

/// Notes the text of `value` if that is all that the case is for, and returns whether it is.
#[inline(never)]
pub fn describes(value: &dyn Debug, type_name: &'static str) -> bool {
    choices::set_choosing(false);
    let is_wanted = is_describing();
    if is_wanted {
        DESCRIPTION.set(Some(Description { text: format!("{value:?}"), type_name }));
    }
    is_wanted
}

#[inline(never)]
fn in_window(body: &mut dyn FnMut()) {
    match WINDOW.get() {
        Some(window) => window(body),
        None => body(),
    }
}

/// An input that is printed as a byte string.
pub struct Bytes<'a>(pub &'a [u8]);

impl Debug for Bytes<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "b\"{}\"", self.0.escape_ascii())
    }
}

/// Puts the thread in a phase, and back when it is dropped.
struct InPhase(Phase);

impl InPhase {
    fn enter(phase: Phase) -> Self {
        Self(PHASE.replace(phase))
    }
}

impl Drop for InPhase {
    fn drop(&mut self) {
        PHASE.set(self.0);
    }
}

impl Property {
    fn call(self) -> Verdict {
        // SAFETY: the closure's own `serve` has not returned, and nothing else uses the closure meanwhile.
        unsafe { (*self.case)() }
    }

    /// Runs the case that `input` chooses.
    pub fn run(self, input: &[u8]) -> Verdict {
        let _phase = InPhase::enter(Phase::Running);
        choices::with_input(input, || self.call())
    }

    /// Generates the value that `input` chooses. Returns `None` if the generator gives none.
    pub fn describe(self, input: &[u8]) -> Option<Description> {
        let _phase = InPhase::enter(Phase::Describing);
        DESCRIPTION.set(None);
        choices::with_input(input, || self.call());
        DESCRIPTION.take()
    }
}

/// Runs `test` to its end, with each loop shown to `visit` and skipped. Returns whether the test succeeded.
pub fn survey(test: fn() -> bool, visit: fn(Property)) -> bool {
    let _phase = InPhase::enter(Phase::Surveying(visit));
    panic::catch_unwind(AssertUnwindSafe(test)).unwrap_or(false)
}

/// A test that stands still at one of its loops.
#[derive(Debug)]
pub struct Paused {
    coroutine: Coroutine,
    /// The loop. It must not be used after [`Self::go_on`].
    pub property: Property,
}

impl Paused {
    /// Runs `test` past its first `skipped` loops, and up to the next. Returns `None` if the test ends before that.
    pub fn at(test: fn() -> bool, skipped: usize) -> Option<Self> {
        Self::seek(Coroutine::new(test), skipped)
    }

    /// Lets the loop end, and runs the test up to its next one.
    pub fn go_on(self) -> Option<Self> {
        Self::seek(self.coroutine, 0)
    }

    fn seek(mut coroutine: Coroutine, skipped: usize) -> Option<Self> {
        let _phase = InPhase::enter(Phase::Seeking(skipped));
        coroutine.resume();
        Some(Self { property: REACHED.take()?, coroutine })
    }
}
