//! Lists the tests of the crate, and answers the command's questions about them.
//!
//! A question comes as an input that is to be described. It is `list N` or `survey N`, for the test at position N. The
//! fields of an answer are parted by tabs.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use oraclefuzz_cases::choices::HAS_READ;
use oraclefuzz_cases::{Description, HAS_STRAY_LOOP, Property};

/// The lengths of the inputs on which a generator is tried.
const SAMPLE_LENGTHS: [usize; 4] = [0, 16, 64, 256];

/// One function with the `#[test]` attribute.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    package: &'static str,
    /// The function's path, which starts with the crate's name.
    path: &'static str,
    /// Runs the test, and returns whether it succeeded.
    pub(crate) run: fn() -> bool,
    pub(crate) file: &'static str,
    pub(crate) line: u32,
    /// `should_panic` or `ignore`, if the test has such an attribute.
    marks: &'static str,
}

static TESTS: Mutex<Vec<Test>> = Mutex::new(Vec::new());

thread_local! {
    /// One line for each property that the surveyed test has reached.
    static SURVEYED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

impl Test {
    /// Adds a test to the list. `id` holds its package's folder, a tab, its path and a line break.
    pub fn register(
        id: &'static [u8],
        run: fn() -> bool,
        file: &'static str,
        line: u32,
        marks: &'static str,
    ) {
        let id = std::str::from_utf8(id).unwrap_or_default().trim_end();
        let (package, path) = id.rsplit_once('\t').unwrap_or_default();
        let test = Self { package, path, run, file, line, marks };
        TESTS.lock().unwrap_or_else(PoisonError::into_inner).push(test);
    }
}

/// Returns the bytes of `text`, of which there must be `N`.
pub const fn to_array<const N: usize>(text: &str) -> [u8; N] {
    *text.as_bytes().first_chunk().expect("the length is that of the text")
}

fn nth(position: usize) -> Option<Test> {
    TESTS.lock().unwrap_or_else(PoisonError::into_inner).get(position).copied()
}

pub fn find(path: &str) -> Option<Test> {
    (0..).map_while(nth).find(|test| test.path == path)
}

/// Returns the folder of the tests' package.
pub fn package() -> &'static str {
    nth(0).map_or("", |test| test.package)
}

/// Answers a question. The answer is empty if there is no such test.
pub fn answer(question: &[u8]) -> String {
    let question = String::from_utf8_lossy(question);
    let Some((verb, Some(test))) = question
        .split_once(' ')
        .map(|(verb, position)| (verb, position.parse().ok().and_then(nth)))
    else {
        return String::new();
    };
    if verb == "survey" {
        return survey(test);
    }
    let Test { path, file, line, marks, run, .. } = test;
    let distance = (run as usize).wrapping_sub(crate::oraclefuzz_harness as *const () as usize);
    format!("{path}\t{file}\t{line}\t{marks}\t{distance}")
}

/// Runs `test` without its cases. The answer's first line says how that ended, and each further line is a property.
fn survey(test: Test) -> String {
    let has_succeeded = oraclefuzz_cases::survey(test.run, |property| {
        HAS_READ.set(false);
        let [first, second] = [(); 2].map(|()| samples(property));
        // A hash map prints its entries in any order, so only the characters are compared.
        let characters = |all: &[Description]| {
            let mut bytes = Vec::from_iter(all.iter().flat_map(|it| it.text.bytes()));
            bytes.sort_unstable();
            bytes
        };
        let repeats = characters(&first) == characters(&second);
        let type_name = first.first().map_or("", |it| it.type_name);
        let line = format!("{}\t{repeats}\t{}\t{type_name}", property.framework, HAS_READ.get());
        SURVEYED.with_borrow_mut(|all| all.push(line));
    });
    let first = format!("surveyed\t{has_succeeded}\t{}", HAS_STRAY_LOOP.load(Relaxed));
    [vec![first], SURVEYED.take()].concat().join("\n")
}

/// Returns the values that `property` generates from a few fixed inputs.
pub fn samples(property: Property) -> Vec<Description> {
    let sample = |len: usize| {
        let input = Vec::from_iter((len..2 * len).map(|it| (it * it * 151 + it / 3) as u8));
        let describe = AssertUnwindSafe(|| property.describe(&input));
        panic::catch_unwind(describe).ok().flatten()
    };
    SAMPLE_LENGTHS.into_iter().filter_map(sample).collect()
}
