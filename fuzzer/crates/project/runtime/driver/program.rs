//! Makes a target of afl.rs or honggfuzz-rs, which is a program with a `main`, into a harness.
//!
//! `main` runs up to its `fuzz!`. honggfuzz-rs calls that macro in a loop, so there `main` goes on after each input.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::process;
use std::sync::OnceLock;

use oraclefuzz::__private::{Request, Target, descriptor};
use oraclefuzz::abi::{Bytes, Descriptor, status};
use oraclefuzz_cases::{Paused, Property, Verdict};

/// The framework whose `fuzz!` takes one input and returns.
const TAKES_ONE_INPUT: &str = "honggfuzz";

/// Tells the harness of the program's `main`, as the library loads. Each `fuzz!` in the program expands to this macro.
#[macro_export]
macro_rules! register {
    ($main:path, $is_strict:expr) => {
        fn oraclefuzz_run() -> bool {
            let _ = $main();
            true
        }
        extern "C" fn oraclefuzz_register() {
            $crate::register(oraclefuzz_run, ::core::env!("CARGO_MANIFEST_DIR"), $is_strict);
        }
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ORACLEFUZZ_REGISTER: extern "C" fn() = oraclefuzz_register;
    };
}

static MAIN: OnceLock<fn() -> bool> = OnceLock::new();
static DESCRIPTOR: OnceLock<Descriptor> = OnceLock::new();

thread_local! {
    static PAUSED: RefCell<Option<Paused>> = const { RefCell::new(None) };
}

/// The program. If it is `STRICT`, even a panic that it catches is a failure.
struct Program<const STRICT: bool>;

impl<const STRICT: bool> Target for Program<STRICT> {
    const NAME: &'static str = "program";
    const PACKAGE: Option<&'static str> = None;
    const SERVE: fn(&mut Request<'_>) = serve;
    const INIT: fn() = || PAUSED.set(Some(start()));
    const ASSERTS: bool = STRICT;
}

/// Notes the program's `main`, and the folder of its package.
pub fn register(main: fn() -> bool, package: &'static str, is_strict: bool) {
    /// Runs an input of a program that is not strict. Its own assertions are its oracle all the same.
    extern "C" fn run(input: Bytes, mode: u32) -> u32 {
        match (descriptor::<Program<false>>().run)(input, mode) {
            0 => status::JUDGED,
            other => other,
        }
    }
    let usual = match is_strict {
        true => descriptor::<Program<true>>(),
        false => Descriptor { run, ..descriptor::<Program<false>>() },
    };
    let _ = MAIN.set(main);
    let _ = DESCRIPTOR.set(Descriptor { package: Bytes::text(package), ..usual });
}

#[unsafe(no_mangle)]
extern "C" fn oraclefuzz_harness() -> &'static Descriptor {
    DESCRIPTOR.get().expect("this crate is linked only by the macro that registers a program")
}

#[cfg(oraclefuzz_sanitizer)]
#[unsafe(export_name = "main")]
extern "C" fn serve_inputs() -> i32 {
    (oraclefuzz::__private::main(oraclefuzz_harness()) != process::ExitCode::SUCCESS).into()
}

fn start() -> Paused {
    MAIN.get().and_then(|main| Paused::at(*main, 0)).unwrap_or_else(|| {
        eprintln!("`main` ends before it reaches `fuzz!`");
        process::exit(2)
    })
}

/// Passes the program's `fuzz!` to `turn`. If that takes only one input, `main` then goes on to its next, or starts again.
fn with_property<T>(turn: impl FnOnce(Property) -> T) -> T {
    let paused = PAUSED.take().unwrap_or_else(start);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| turn(paused.property)));
    let is_used_up = paused.property.framework == TAKES_ONE_INPUT;
    PAUSED.set(if is_used_up { paused.go_on() } else { Some(paused) });
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
}

fn serve(request: &mut Request<'_>) {
    match request {
        Request::MinLen(_) => {}
        Request::Run { bytes, decoded } => {
            *decoded = matches!(with_property(|it| it.run(bytes)), Verdict::Passed);
        }
        Request::Describe(bytes, text) => {
            let description = with_property(|it| it.describe(bytes));
            *text = description.map_or("(does not decode)".to_owned(), |it| it.text);
        }
    }
}
