//! The entry points that `target!` exports: decoding an input, running it, and catching its panic.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::ffi::c_void;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once, PoisonError};

use arbitrary::{Arbitrary, Unstructured};

use crate::abi::{self, Bytes, Descriptor, Engine, Place, Site, mode, status, window};
use crate::engine;
use crate::evidence::bounded;
use crate::site;
use crate::window::Window;

/// The harness's [`Target::ASSERTS`]. A *strict* harness fails on every panic, even one that is
/// caught.
static IS_STRICT: AtomicBool = AtomicBool::new(false);
/// Whether a panic has begun since the last run ended. Only a strict harness sets this flag.
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
/// The message of the panic that set `HAS_PANICKED`.
static FIRST_PANIC: Mutex<String> = Mutex::new(String::new());

thread_local! {
    /// Whether the engine calls the harness on this thread.
    static IS_ENGINES: Cell<bool> = const { Cell::new(false) };
}

/// What `target!` knows of a harness.
pub trait Target {
    /// The target's name.
    const NAME: &'static str;
    /// The folder of the harness's package.
    const PACKAGE: Option<&'static str>;
    /// Calls [`serve`] with the harness's closure.
    const SERVE: fn(&mut Request<'_>);
    /// Runs once, before any input.
    const INIT: fn();
    /// Whether the harness was written for libFuzzer, under which every panic is a failure, even
    /// one that is caught. If such a harness has no check, a run with no panic passes.
    const ASSERTS: bool;
}

/// A question that only the harness's closure, which knows the input type, can answer.
#[derive(Debug)]
pub enum Request<'a> {
    /// Run the closure.
    Run {
        /// The input.
        bytes: &'a [u8],
        /// The answer: whether the input decodes.
        decoded: bool,
    },
    /// Print the decoded input into the string.
    Describe(&'a [u8], String),
    /// Store the length under which no input decodes.
    MinLen(usize),
}

/// Answers `request` for the harness `body`.
#[inline(always)]
pub fn serve<'a, T: Arbitrary<'a> + Debug>(request: &mut Request<'a>, body: impl FnOnce(T)) {
    let Request::Run { bytes, decoded } = request else { return inspect::<T>(request) };
    if let Ok(input) = decode(bytes) {
        *decoded = true;
        let _window = Window::change(window::BODY);
        body(input);
    }
}

/// Answers the requests that need only the input's type, and do not run the harness.
#[cold]
fn inspect<'a, T: Arbitrary<'a> + Debug>(request: &mut Request<'a>) {
    match request {
        Request::Run { .. } => {}
        Request::MinLen(len) => *len = T::size_hint(0).0,
        Request::Describe(bytes, text) => {
            *text = match decode::<T>(bytes) {
                Ok(_) if type_name::<T>() == type_name::<&[u8]>() => {
                    bounded(format_args!("b\"{}\"", bytes.escape_ascii()))
                }
                Ok(input) => bounded(format_args!("{input:?}")),
                Err(error) => format!("(does not decode: {error})"),
            }
        }
    }
}

/// Decodes an input as libfuzzer-sys does, including its test for inputs that are too short.
#[inline(always)]
fn decode<'a, T: Arbitrary<'a>>(bytes: &'a [u8]) -> arbitrary::Result<T> {
    if bytes.len() < T::size_hint(0).0 {
        return Err(arbitrary::Error::NotEnoughData);
    }
    T::arbitrary_take_rest(Unstructured::new(bytes))
}

/// Builds the descriptor that a harness exports.
pub const fn descriptor<T: Target>() -> Descriptor {
    extern "C" fn run<T: Target>(input: Bytes, mode: u32) -> u32 {
        match run_once(T::SERVE, input, mode) {
            0 if T::ASSERTS && !site::has_checks() => status::JUDGED,
            status => status,
        }
    }

    extern "C" fn describe<T: Target>(
        input: Bytes,
        receive: unsafe extern "C" fn(*mut c_void, Bytes),
        context: *mut c_void,
    ) {
        let text = describe_input(T::SERVE, input.get());
        // SAFETY: the caller's function gets the caller's context.
        unsafe { receive(context, Bytes::text(&text)) }
    }

    extern "C" fn min_len<T: Target>() -> usize {
        let mut request = Request::MinLen(0);
        T::SERVE(&mut request);
        if let Request::MinLen(len) = request { len } else { 0 }
    }

    Descriptor {
        version: abi::VERSION,
        name: Bytes::text(T::NAME),
        package: Bytes::text(match T::PACKAGE {
            Some(package) => package,
            None => "",
        }),
        attach: attach::<T>,
        run: run::<T>,
        describe: describe::<T>,
        min_len: min_len::<T>,
    }
}

extern "C" fn attach<T: Target>(
    engine: &'static Engine,
    visit: unsafe extern "C" fn(*mut c_void, &'static Site),
    context: *mut c_void,
) {
    IS_STRICT.store(T::ASSERTS, Relaxed);
    connect(engine, T::INIT, visit, context);
}

/// Attaches the engine and shows it every site. The first call also hooks panics and runs `init`.
#[inline(never)]
fn connect(
    engine: &'static Engine,
    init: fn(),
    visit: unsafe extern "C" fn(*mut c_void, &'static Site),
    context: *mut c_void,
) {
    engine::attach(engine);
    IS_ENGINES.set(true);
    static START: Once = Once::new();
    START.call_once(|| {
        hook_panics();
        init();
    });
    for site in site::all().iter() {
        // SAFETY: the caller's function gets the caller's context.
        unsafe { visit(context, site) }
    }
}

/// Runs one input, catches any panic, and returns the run's [`status`] bits.
#[inline(never)]
fn run_once(serve: fn(&mut Request<'_>), input: Bytes, mode: u32) -> u32 {
    engine::begin_run(mode);
    let mut request = Request::Run { bytes: input.get(), decoded: false };
    let ending = match panic::catch_unwind(AssertUnwindSafe(|| serve(&mut request))) {
        _ if HAS_PANICKED.load(Relaxed) => {
            // If another thread panicked, it holds this lock until it has told the engine where.
            let first = FIRST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
            HAS_PANICKED.store(false, Relaxed);
            fail_by_panic(&first)
        }
        Ok(()) if matches!(request, Request::Run { decoded: true, .. }) => 0,
        Ok(()) => status::UNDECODABLE,
        Err(payload) => fail_by_panic(message(&*payload)),
    };
    engine::end_run() | ending
}

/// Tells the engine that a panic has failed the run, and returns the status bit for that.
#[cold]
fn fail_by_panic(message: &str) -> u32 {
    if let Some(engine) = engine::running() {
        // SAFETY: the engine's function gets the engine's context.
        unsafe { (engine.escaped)(engine.context, Bytes::text(message)) }
    }
    status::PANICKED
}

/// Returns the `Debug` text of the decoded input, or a note that says why there is none.
pub(crate) fn describe_input(serve: fn(&mut Request<'_>), bytes: &[u8]) -> String {
    let mut request = Request::Describe(bytes, String::new());
    match (panic::catch_unwind(AssertUnwindSafe(|| serve(&mut request))), request) {
        (Ok(()), Request::Describe(_, text)) => text,
        _ => "(panics when it is decoded or printed)".to_owned(),
    }
}

/// Installs a hook that tells the engine where each panic of a run begins. The hook keeps the panic
/// quiet, because the panic may be caught, and may happen a million times.
fn hook_panics() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let is_strict = IS_STRICT.load(Relaxed);
        // Under libFuzzer, a background thread's panic counts even between runs. Here such a panic
        // fails the next run.
        let engine =
            if is_strict && !IS_ENGINES.get() { engine::attached() } else { engine::running() };
        let (Some(engine), Some(at)) = (engine, info.location()) else {
            return default_hook(info);
        };
        let _pause = Window::change(window::MUTED);
        let mut first =
            is_strict.then(|| FIRST_PANIC.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(first) = &mut first {
            if HAS_PANICKED.swap(true, Relaxed) {
                return;
            }
            message(info.payload()).clone_into(first);
        }
        let place = Place { file: Bytes::text(at.file()), line: at.line(), column: at.column() };
        // SAFETY: the engine's function gets the engine's context.
        unsafe { (engine.panicking)(engine.context, place, Bytes::text(message(info.payload()))) }
        // A panic that cannot unwind aborts the process, and this line is then its only report.
        if engine::in_mode(mode::EXPLAIN) {
            eprintln!("{info}");
        }
    }));
}

pub(crate) fn message(payload: &(dyn Any + Send)) -> &str {
    (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("(a panic whose payload is not text)")
}
