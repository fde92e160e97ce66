//! Runs a function on a stack of its own, so that it can stand still while the same thread does other things.
//!
//! A second thread would do too, but the test's thread-local values would then be out of reach, and a worker with two
//! threads cannot fork.

use std::cell::Cell;
use std::ffi::c_int;
use std::{mem, panic, ptr};

/// This is four times the stack of a test under `cargo test`. Only the pages that are used take memory.
const STACK_BYTES: usize = 8 << 20;

/// glibc's `ucontext_t`. Its start is the same on x86-64 and AArch64, and the rest has room for either.
#[repr(C, align(16))]
#[derive(Debug)]
struct Context {
    flags: usize,
    /// Where to go on when the function returns.
    link: *mut Context,
    stack: *mut u8,
    stack_flags: c_int,
    stack_bytes: usize,
    registers: [u64; 640],
}

unsafe extern "C" {
    fn getcontext(context: *mut Context) -> c_int;
    fn makecontext(context: *mut Context, start: extern "C" fn(), arguments: c_int, ...);
    fn swapcontext(save: *mut Context, resume: *const Context) -> c_int;
}

/// The part of a coroutine that must not move.
#[derive(Debug)]
struct Pinned {
    own: Context,
    caller: Context,
    function: fn() -> bool,
    /// The stack comes from the heap, so that the leak sanitizer sees the pointers on it.
    stack: Vec<u8>,
    has_ended: bool,
}

thread_local! {
    static RUNNING: Cell<*mut Pinned> = const { Cell::new(ptr::null_mut()) };
}

/// A function that is yet to start, stands still, or has ended.
#[derive(Debug)]
pub struct Coroutine(*mut Pinned);

impl Coroutine {
    /// Prepares `function`, whose result is not used. A panic ends it as a return does.
    pub fn new(function: fn() -> bool) -> Self {
        extern "C" fn start() {
            let pinned = RUNNING.get();
            // SAFETY: `resume` has set the pointer, and is waiting.
            unsafe {
                let _ = panic::catch_unwind((*pinned).function);
                (*pinned).has_ended = true;
            }
        }
        // SAFETY: all zeros is a valid context, and both contexts and the stack stay where they are.
        unsafe {
            let (own, caller, stack) =
                (mem::zeroed(), mem::zeroed(), Vec::with_capacity(STACK_BYTES));
            let it =
                Box::into_raw(Box::new(Pinned { own, caller, function, stack, has_ended: false }));
            getcontext(&raw mut (*it).own);
            (*it).own.link = &raw mut (*it).caller;
            ((*it).own.stack, (*it).own.stack_bytes) = ((*it).stack.as_mut_ptr(), STACK_BYTES);
            makecontext(&raw mut (*it).own, start, 0);
            Self(it)
        }
    }

    /// Runs the function until it calls [`pause`] or ends.
    pub fn resume(&mut self) {
        let outer = RUNNING.replace(self.0);
        // SAFETY: the context was made by `new` or saved by `pause`, unless the function has ended.
        unsafe {
            if !(*self.0).has_ended {
                swapcontext(&raw mut (*self.0).caller, &raw const (*self.0).own);
            }
        }
        RUNNING.set(outer);
    }
}

impl Drop for Coroutine {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box. The stack of an unfinished function may still be borrowed, and so is kept.
        unsafe {
            if (*self.0).has_ended {
                drop(Box::from_raw(self.0));
            }
        }
    }
}

/// Returns to the caller of [`Coroutine::resume`], until that is called again.
pub fn pause() {
    let pinned = RUNNING.get();
    assert!(!pinned.is_null(), "only a coroutine can pause");
    // SAFETY: `resume` has saved the caller's context, and is waiting.
    unsafe { swapcontext(&raw mut (*pinned).own, &raw const (*pinned).caller) };
}
