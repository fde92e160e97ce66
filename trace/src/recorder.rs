//! Writes the edges taken inside the window to a tape.
//!
//! The compiler's callback carries no context, so there is one recorder in a process. One thread
//! at a time holds the window; other threads' edges are left out, and cannot disorder a trace.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::*};

use crate::image::Image;
use crate::locator::EdgeId;
use crate::tape::{Step, Tape};

static TAPE: AtomicPtr<Tape> = AtomicPtr::new(ptr::null_mut());
static REST: AtomicPtr<Tape> = AtomicPtr::new(ptr::null_mut());
static BASE: AtomicUsize = AtomicUsize::new(0);
static GUARDS: AtomicUsize = AtomicUsize::new(0);
static HELD: AtomicBool = AtomicBool::new(false);
static EDGES_TAKEN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static OPEN: Cell<bool> = const { Cell::new(false) };
}

/// Clears `tape`, and records to it until [`stop`]. The caller opens the image's gate.
pub fn start(image: &Image, tape: &'static Tape) {
    tape.clear();
    BASE.store(image.base(), Relaxed);
    GUARDS.store(image.guards(), Relaxed);
    TAPE.store(ptr::from_ref(tape).cast_mut(), Release);
}

/// After [`start`], clears `tape` and records to it the edges taken outside the window: the
/// harness's, a reference's and other threads'. They give the label away, and are in no trace.
pub fn record_rest(tape: &'static Tape) {
    tape.clear();
    REST.store(ptr::from_ref(tape).cast_mut(), Release);
}

/// Ends the recording.
pub fn stop() {
    set_window(false);
    REST.store(ptr::null_mut(), Release);
    TAPE.store(ptr::null_mut(), Release);
}

/// Opens or closes the calling thread's window, and returns whether it was open. It stays closed
/// while another thread's is open.
pub fn set_window(open: bool) -> bool {
    let was_open = OPEN.get();
    if open && !was_open {
        OPEN.set(!HELD.swap(true, Acquire));
    } else if was_open && !open {
        OPEN.set(false);
        HELD.store(false, Release);
    }
    was_open
}

/// Whether the calling thread's window is open.
pub fn is_open() -> bool {
    OPEN.get()
}

/// Marks the start of a `subject` call, if the calling thread's window is open.
pub fn mark_call() {
    if OPEN.get() {
        push(&TAPE, || Step::Call);
    }
}

/// The edges taken with the gate open since the process began, inside the window or not.
pub fn edges_taken() -> u64 {
    EDGES_TAKEN.load(Relaxed)
}

/// The body of `__sanitizer_cov_trace_pc_guard`, given also the address that it returns to.
///
/// That address locates the edge. The compiler's own pc-table cannot, once callbacks are gated.
pub extern "C" fn on_edge(guard: *const u32, return_address: usize) {
    EDGES_TAKEN.store(EDGES_TAKEN.load(Relaxed) + 1, Relaxed);
    push(if OPEN.get() { &TAPE } else { &REST }, || Step::Edge {
        id: EdgeId((guard.addr().wrapping_sub(GUARDS.load(Relaxed)) / size_of::<u32>()) as u32),
        address: return_address.wrapping_sub(BASE.load(Relaxed)) as u32,
    });
}

#[inline]
fn push(tape: &AtomicPtr<Tape>, step: impl FnOnce() -> Step) {
    // SAFETY: the pointer is null, or came from a `&'static Tape`.
    if let Some(tape) = unsafe { tape.load(Acquire).as_ref() } {
        tape.push(step());
    }
}
