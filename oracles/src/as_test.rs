//! Runs a `target!` that stands among a crate's tests.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::target::{Request, describe_input};

/// The folder in a package whose inputs each test runs first. It has a folder for each test, named by the test's path
/// with dots in place of `::`.
pub const SAVED_INPUTS: &str = "oraclefuzz-regressions";

/// A test stops after this many generated inputs, or after this time.
const INPUTS: u64 = 1000;
const TIME: Duration = Duration::from_secs(1);

/// Hands the harness `serve` to the engine, or else runs it briefly. `path` is the test's, and `package` its folder.
#[inline]
pub fn run_as_test(
    serve: fn(&mut Request<'_>),
    calls_subject: bool,
    package: Option<&str>,
    path: &str,
) {
    #[cfg(oraclefuzz)]
    unsafe extern "Rust" {
        /// The command links a crate of tests with this function, which returns whether it has taken over.
        safe fn oraclefuzz_serve_target(serve: fn(&mut Request<'_>), calls_subject: bool) -> bool;
    }
    #[cfg(oraclefuzz)]
    if oraclefuzz_serve_target(serve, calls_subject) {
        return;
    }
    let _ = calls_subject;
    run_briefly(
        serve,
        &Path::new(package.unwrap_or(".")).join(SAVED_INPUTS).join(path.replace("::", ".")),
    );
}

/// Runs the inputs in the folder `saved`, and then generated ones, which are the same each time. A failed check panics.
fn run_briefly(serve: fn(&mut Request<'_>), saved: &Path) {
    let files = fs::read_dir(saved).into_iter().flatten().flatten();
    let saved = files.flat_map(|file| fs::read(file.path()));
    let (start, mut state) = (Instant::now(), 1_u64);
    let generated = (0..INPUTS).take_while(|_| start.elapsed() < TIME).map(|nth| {
        let byte = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // Every other input is ASCII, so that texts are not cut short.
            (state >> 56) as u8 >> (nth % 2)
        };
        Vec::from_iter((0..nth / 4).map(byte))
    });
    for input in saved.chain(generated) {
        let run = || serve(&mut Request::Run { bytes: &input, decoded: false });
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(run)) {
            eprintln!("the input was {}", describe_input(serve, &input));
            panic::resume_unwind(panic);
        }
    }
}
