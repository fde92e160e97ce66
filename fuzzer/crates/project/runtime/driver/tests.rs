//! Makes a crate's tests into a harness, which runs the one test that the environment names.
//!
//! If no test is named, the harness answers the command's questions about its tests instead.

mod catalogue;
mod failure;

use std::cell::{Cell, RefCell};
use std::env;
use std::process::{self, ExitCode, Termination};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use oraclefuzz::__private::{Request, Target, descriptor};
use oraclefuzz::abi::{Bytes, Descriptor, Site, SiteKind};
use oraclefuzz_cases::{Paused, Property, Verdict, choices};

pub use self::catalogue::{Test, to_array};
use self::failure::Broken;

/// Holds the test's path, its number of properties and its name for people, with a tab between each two.
const TEST_VARIABLE: &str = "ORACLEFUZZ_TEST";
/// If this variable is set, an input only seeds the framework's own generator.
const BLIND_VARIABLE: &str = "ORACLEFUZZ_BLIND";
/// The name that stands for a `target!` where others have that of their framework.
const OURS: &str = "oraclefuzz";
/// The most characters that are shown of one value.
const LONGEST_TEXT: usize = 16 * 1024;

/// Lists a test as the library loads. The `#[test]` attribute expands to this macro.
#[macro_export]
macro_rules! register {
    ($function:path, $name:expr, $file:expr, $line:expr, $marks:expr) => {
        const _: () = {
            const ORACLEFUZZ_ID: &str = ::core::concat!(
                ::core::env!("CARGO_MANIFEST_DIR"),
                "\t",
                ::core::module_path!(),
                "::",
                $name,
                "\n"
            );
            // The engine reads this section, to leave the tests' own code out of traces.
            #[unsafe(link_section = ".oraclefuzz.tests")]
            static ORACLEFUZZ_LISTED: [u8; ORACLEFUZZ_ID.len()] = $crate::to_array(ORACLEFUZZ_ID);
            fn oraclefuzz_run() -> bool {
                $crate::has_succeeded($function())
            }
            extern "C" fn oraclefuzz_register() {
                $crate::Test::register(&ORACLEFUZZ_LISTED, oraclefuzz_run, $file, $line, $marks);
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ORACLEFUZZ_REGISTER: extern "C" fn() = oraclefuzz_register;
        };
    };
}

/// Returns whether a test that returned `result` has succeeded.
pub fn has_succeeded(result: impl Termination) -> bool {
    result.report() == ExitCode::SUCCESS
}

/// One property of the chosen test, with the sites that count its verdicts.
#[derive(Clone, Copy)]
struct Served {
    property: Property,
    /// The oracle and the assumption. A `target!` has its own.
    sites: Option<[&'static Site; 2]>,
}

thread_local! {
    static SERVED: RefCell<Vec<Served>> = const { RefCell::new(Vec::new()) };
    /// The test's stacks, which the leak sanitizer must be able to find.
    static PAUSED: Cell<&'static [Paused]> = const { Cell::new(&[]) };
}

struct Tests;

impl Target for Tests {
    const NAME: &'static str = "tests";
    const PACKAGE: Option<&'static str> = None;
    const SERVE: fn(&mut Request<'_>) = serve;
    const INIT: fn() = start;
    const ASSERTS: bool = false;
}

#[unsafe(no_mangle)]
extern "C" fn oraclefuzz_harness() -> &'static Descriptor {
    static DESCRIPTOR: OnceLock<Descriptor> = OnceLock::new();
    let package = || Bytes::text(catalogue::package());
    DESCRIPTOR.get_or_init(|| Descriptor { package: package(), ..descriptor::<Tests>() })
}

#[cfg(oraclefuzz_sanitizer)]
#[unsafe(export_name = "main")]
extern "C" fn serve_inputs() -> i32 {
    (oraclefuzz::__private::main(oraclefuzz_harness()) != ExitCode::SUCCESS).into()
}

/// Takes over from a `target!` that stands among the tests. The `oraclefuzz` library calls this function by its name.
#[unsafe(no_mangle)]
fn oraclefuzz_serve_target(target: fn(&mut Request<'_>), calls_subject: bool) -> bool {
    oraclefuzz_cases::serve(OURS, &mut || {
        let bytes = choices::input();
        if oraclefuzz_cases::is_describing() {
            let mut request = Request::Describe(bytes, String::new());
            target(&mut request);
            if let Request::Describe(_, text) = request {
                oraclefuzz_cases::describes(&format_args!("{text}"), "");
            }
            return Verdict::Rejected;
        }
        let mut request = Request::Run { bytes, decoded: false };
        if calls_subject {
            target(&mut request)
        } else {
            oraclefuzz::subject(|| target(&mut request))
        }
        if let Request::Run { decoded: true, .. } = request {
            Verdict::Passed
        } else {
            Verdict::Rejected
        }
    })
}

/// Runs the chosen test up to each of its properties, and makes an oracle for each.
fn start() {
    // `cargo test` starts a test in this folder too. A bundle's machine may not have it.
    let _ = env::set_current_dir(catalogue::package());
    let _ = oraclefuzz_cases::WINDOW.set(|body| oraclefuzz::subject(body));
    choices::IS_BLIND.store(env::var_os(BLIND_VARIABLE).is_some(), Relaxed);
    failure::hook_panics();
    let Ok(chosen) = env::var(TEST_VARIABLE) else { return };
    let [path, count, name] = chosen.splitn(3, '\t').collect::<Vec<_>>()[..] else { return };
    let test = catalogue::find(path).unwrap_or_else(|| give_up(name, "is no longer in this build"));
    let all = (0..count.parse().unwrap_or(1)).map_while(|skipped| Paused::at(test.run, skipped));
    let all = &*Vec::from_iter(all).leak();
    if all.is_empty() {
        give_up(name, "ends before it reaches a property");
    }
    PAUSED.set(all);
    for (nth, Paused { property, .. }) in (1..).zip(all) {
        let site = |kind, name: String| {
            let site = &*Box::leak(Box::new(Site::new(kind, name.leak(), test.file, test.line, 1)));
            site.register();
            site
        };
        let name = if all.len() == 1 { name.to_owned() } else { format!("{name}#{nth}") };
        let sites = (property.framework != OURS).then(|| {
            [
                site(SiteKind::Check, name),
                site(SiteKind::Assume, "the test accepts the case".into()),
            ]
        });
        // A generator fills its caches now, so that the first input does not seem to reach new code.
        catalogue::samples(*property);
        SERVED.with_borrow_mut(|all| all.push(Served { property: *property, sites }));
    }
}

fn give_up(name: &str, problem: &str) -> ! {
    eprintln!("the test {name} {problem}; `cargo oraclefuzz test --list` looks for tests again");
    process::exit(2)
}

/// Returns the property that `input` is for, and the bytes that are left for it. With several, the first byte chooses.
fn choose(input: &[u8]) -> Option<(usize, Served, &[u8])> {
    SERVED.with_borrow(|all| {
        let (nth, rest) = match (all.len(), input) {
            (2.., [first, rest @ ..]) => (usize::from(*first) % all.len(), rest),
            _ => (0, input),
        };
        Some((nth, *all.get(nth)?, rest))
    })
}

fn serve(request: &mut Request<'_>) {
    match request {
        Request::MinLen(_) => {}
        Request::Describe(input, text) => *text = describe(input),
        Request::Run { bytes, decoded } => {
            *decoded = match choose(bytes) {
                Some((_, Served { property, sites: Some(sites) }, rest)) => {
                    judge(property, sites, rest);
                    true
                }
                Some((_, Served { property, .. }, rest)) => {
                    matches!(property.run(rest), Verdict::Passed)
                }
                None => false,
            }
        }
    }
}

fn describe(input: &[u8]) -> String {
    let Some((nth, Served { property, .. }, rest)) = choose(input) else {
        return catalogue::answer(input);
    };
    let Some(description) = property.describe(rest) else {
        return "(does not decode: the generator gives no value)".to_owned();
    };
    let mut text = description.text;
    if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
        text.replace_range(end.., "...");
    }
    if PAUSED.get().len() > 1 { format!("#{} {text}", nth + 1) } else { text }
}

/// Runs one case, and records its verdict.
fn judge(property: Property, [oracle, assumption]: [&'static Site; 2], input: &[u8]) {
    let outcome = failure::catch(|| property.run(input));
    if !assumption.assume(!matches!(outcome, Ok(false))) {
        return;
    }
    if let Some(failure) = oracle.judge(&Broken(outcome.err()), "the property holds") {
        failure.report();
    }
}
