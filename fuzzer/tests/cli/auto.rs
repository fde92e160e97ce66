//! Tests `auto` on crates with planted bugs.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::pinned_output::pin;
use crate::tool::*;

const LIBRARY: &str = r#"mod private {
    pub struct Ring<T, const N: usize>(Vec<T>);
    pub struct Iter<'r, T>(&'r [T]);
    impl<T: Clone, const N: usize> Ring<T, N> {
        pub fn new() -> Self { Self(Vec::new()) }
        pub fn with(mut self, item: T) -> Self { if self.0.len() < N { self.0.push(item) } self }
        pub fn keep(&mut self, test: impl FnMut(&T) -> bool) { self.0.retain(test) }
        pub fn items(&self) -> Iter<'_, T> { Iter(&self.0) }
    }
    impl<'r, T> Iterator for Iter<'r, T> {
        type Item = &'r T;
        fn next(&mut self) -> Option<&'r T> { self.0.split_off_first() }
    }
    impl<'r, T> DoubleEndedIterator for Iter<'r, T> {
        fn next_back(&mut self) -> Option<&'r T> {
            if self.0.len() == 3 { self.0.split_off_first() } else { self.0.split_off_last() }
        }
    }
}
pub use private::*;

pub fn encode(n: u32) -> String { if n == 77_777 { "0".into() } else { n.to_string() } }
pub fn decode(text: &str) -> Option<u32> { text.parse().ok() }
pub fn gap(a: u8, b: u8) -> i32 { i32::from(a) * 3 - i32::from(b) }
/// # Panics
/// If `at` is 9.
pub fn pick(at: u8) -> u8 { [1; 9].get(usize::from(at)).map_or_else(|| 1 / (at - 9), |it| *it) }
pub fn port(text: &str) -> Option<u8> { text.strip_prefix("port:").map(|it| it.as_bytes()[0]) }
pub fn padding(width: usize) -> usize { " ".repeat(width).chars().filter(|it| *it == ' ').count() }
pub fn harm() {
    let _ = std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/harmed"), "");
    let _ = std::fs::remove_file(concat!(env!("CARGO_MANIFEST_DIR"), "/kept"));
}
pub fn ninth(items: &[u8]) -> u8 { items[8] }
pub struct Marked<const MARK: char>;
impl Marked<'-'> { pub fn apply<E>(make: impl FnOnce() -> Result<u8, E>) -> bool { make().is_ok() } }
pub unsafe fn trust() { std::process::abort() }
pub async fn later() {}
"#;

/// Returns a crate with this `name` and no fuzz folder.
fn bare(name: &str, library: &str) -> Crate {
    let made = Crate::empty();
    made.write(
        "Cargo.toml",
        &format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n"),
    );
    made.write("src/lib.rs", library);
    made
}

/// Copies a finding's program among the subject's own tests, and runs it there.
fn run_program(made: &Crate, finding: &Value) -> Done {
    made.write("tests/program.rs", &std::fs::read_to_string(text(&finding["program"])).unwrap());
    let mut cargo = Command::new("cargo");
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("harnesses"));
    Done::of(cargo.current_dir(made.path("")).args(["test", "--test", "program"]))
}

#[test]
fn laws_are_found_with_no_harness_and_a_second_call_keeps_edits() {
    let (made, harness) = (bare("planted", LIBRARY), "fuzz/fuzz_targets/auto_planted.rs");
    made.write("kept", "");
    // `auto` times the calls of `padding`, so a seed does not repeat this search. The runs are enough for other seeds too.
    let first = pin("auto", made.call("auto --seed 1 --runs 800000 --json").exits(1).json());
    let found = Vec::from_iter(
        list(&first["findings"]).iter().map(|it| json!([it["function"], it["kind"], it["guess"]])),
    );
    assert_eq!(
        json!(found),
        json!([
            ["planted::Ring::items", "oracle", false],
            ["planted::encode", "oracle", true],
            ["planted::port", "panic", false]
        ]),
        "{first:#}"
    );
    assert_eq!(first["functions"], json!({"public": 14, "called": 13}));
    assert_eq!(
        first["skipped"],
        json!([{"function": "planted::later", "reason": "it is async"}, {"function": "planted::trust", "reason": "it is unsafe"}])
    );
    assert_eq!(each(&first["hidden"], "function"), ["planted::ninth"]);
    assert!(made.path("kept").exists() && !made.path("harmed").exists());
    let lessons = made.read("fuzz/fuzz_targets/auto_planted.lessons");
    assert!(
        lessons.contains("drop \"planted::gap is symmetric\"")
            && lessons.contains("limit \"planted::padding\" \"width\""),
        "{lessons}"
    );
    let (of_ring, of_encode) = (&first["findings"][0], &first["findings"][1]);
    run_program(&made, of_ring).exits(101).says("step -1 gives");
    run_program(&made, of_encode).exits(101).says("Some(77777)");

    // The user fixes a bug, adds a function, deletes a line, adds a law, and saves with other line endings.
    made.edit("src/lib.rs", "n == 77_777", "false");
    made.edit("src/lib.rs", "items[8]", "items.get(8).map_or(0, |it| *it)");
    made.edit("src/lib.rs", "pub async fn later", "pub fn sooner");
    run_program(&made, of_encode).exits(0);
    let own = "law!(\"planted::gap is small\", |a: u8| same!(planted::gap(a, 0) < 700, true)),";
    let lines = made.read(harness).replace("];\n\n//", &format!("{own}\n];\n\n//"));
    made.write(
        harness,
        &String::from_iter(
            lines.lines().filter(|it| !it.contains("planted::port")).map(|it| format!("{it}\r\n")),
        ),
    );
    let second = made.call("auto --seed 1 --runs 5000 --json").exits(1).json();
    assert_eq!(second["hidden"], json!([]));
    assert_eq!(each(&second["findings"], "function"), ["planted::Ring::items", "planted::gap"]);
    assert_eq!(find(&second["findings"], "function", "planted::Ring::items")["id"], of_ring["id"]);
    assert_eq!(
        find(&second["skipped"], "function", "planted::port")["reason"],
        "its line has been taken out of the harness"
    );
    assert!(
        made.read(harness).contains("|| planted::sooner()),\r\n")
            && made.read(harness).contains(own)
    );
    made.call(&format!("show auto_planted {}", text(&of_ring["id"])))
        .exits(0)
        .says("laws::double_ended");

    made.edit(harness, own, "law!(\"planted::gap typo\", |a: u8| same!(planted::gpa(a, 0), 0)),");
    made.call("auto --no-run").exits(2).says("no line that `auto` wrote is at fault").says("gpa");
    assert!(made.read(harness).contains("planted::gpa"));
}

/// Each of these types has one planted bug, which shows for a minority of values.
const BY_NAMES: &str = r#"use std::{collections::BTreeSet, fmt, ops};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Whole(i64);
impl Whole {
    pub fn new(n: i16) -> Self { Self(n.into()) }
    pub fn narrow(n: i16) -> Option<Self> { (n < 30_000).then(|| Self::new(n)) }
    pub fn saturating_narrow(n: i16) -> Option<Self> { Self::narrow(n.min(29_999)) }
    /// Makes a number without checking its range.
    pub fn trusted(n: i64) -> Self { Self(n) }
    pub fn abs(self) -> Self { Self(if self.0 == -5 { -5 } else { self.0.abs() }) }
}
impl fmt::Display for Whole { fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result { write!(f, "{}", self.0) } }
impl ops::Add for Whole { type Output = Self; fn add(self, other: Self) -> Self { Self(self.0 + other.0) } }
impl ops::Mul for Whole { type Output = Self; fn mul(self, other: Self) -> Self { Self(self.0 * other.0) } }

#[derive(Clone, Debug)]
pub struct Set(BTreeSet<u8>);
impl Set {
    pub fn of(items: &[u8]) -> Self { Self(items.iter().copied().collect()) }
    pub fn contains(&self, item: u8) -> bool { self.0.contains(&item) }
    pub fn iter(&self) -> impl Iterator<Item = u8> + '_ { self.0.iter().copied() }
    pub fn union_count(&self, other: &Self) -> usize { self.0.union(&other.0).filter(|it| **it != 7).count() }
    pub fn max(&self) -> Option<u8> { if self.0.len() == 3 { self.0.first() } else { self.0.last() }.copied() }
}

pub struct Sum(u8);
impl Sum {
    pub fn new() -> Self { Self(0) }
    pub fn update(&mut self, bytes: &[u8]) { self.0 = bytes.iter().fold(self.0, |sum, it| sum ^ it) ^ u8::from(bytes.first().is_some_and(|it| it % 32 == 11)) }
    pub fn finish(self) -> u8 { self.0 }
}
"#;

#[test]
fn names_suggest_laws_of_numbers_sets_and_streams() {
    // The library has another name than its package.
    let made = bare("by-names", BY_NAMES);
    made.edit("Cargo.toml", "[package]", "[lib]\nname = \"named\"\n[package]");
    let found = made.call("auto --seed 1 --runs 60000 --json").exits(1).json();
    let laws = each(&found["findings"], "oracle");
    for law in [
        "named::Whole::abs agrees with exact arithmetic",
        "named::Set::union_count agrees with BTreeSet",
        "named::Set::max gives the max of Set::iter",
        "named::Sum::update takes chunks as it takes the whole",
    ] {
        assert!(laws.contains(&law), "{law}: {found:#}");
    }
    let planted = ["Whole::abs", "Set::union_count", "Set::max", "Sum::update"];
    let is_planted = |it: &Value| planted.iter().any(|name| text(&it["function"]).ends_with(name));
    assert!(list(&found["findings"]).iter().all(is_planted), "{found:#}");
}

#[test]
#[ignore = "needs git"]
fn only_the_function_that_changed_is_named() {
    let old = r#"#[derive(Clone, Debug, Default)]
pub struct Total { sum: u64 }
impl Total {
    pub fn add(&mut self, n: u8) { self.sum += u64::from(n) }
    pub fn sum(&self) -> u64 { self.sum }
    pub fn above(&self, n: u64) -> bool { self.sum > n }
    pub fn times(&self, n: u8) -> u128 { u128::from(self.sum) * u128::from(n) }
}
pub fn digits(n: u16) -> impl Iterator<Item = u16> { (0..3).map(move |at| n / 10_u16.pow(at) % 10) }
pub fn nothing() -> f64 { f64::NAN }
pub fn some_order(keys: &[u8]) -> Vec<u8> { keys.iter().copied().collect::<std::collections::HashSet<_>>().into_iter().collect() }
"#;
    let made = bare("versioned", old);
    for words in ["init -q", "add .", "commit -qm old"] {
        made.git(words);
    }
    made.edit("src/lib.rs", "sum: u64 }", "sum: u64, private: bool }");
    made.edit(
        "src/lib.rs",
        "f64::NAN }",
        "f64::from_bits(f64::NAN.to_bits() | 5) }\npub fn new_here() {}",
    );
    let call = "auto --against HEAD --seed 1 --runs 30000 --json";
    let same = made.call(call).exits(0).json();
    assert!(
        text(&find(&same["skipped"], "function", "versioned::new_here")["reason"])
            .contains("in the other version, cannot find")
    );

    made.edit("src/lib.rs", "+= u64::from(n)", "+= u64::from(n.min(200))");
    made.edit("src/lib.rs", "(0..3)", "(0..2)");
    let changed = made.call(call).exits(1).json();
    assert_eq!(
        each(&changed["findings"], "function"),
        ["versioned::Total::add", "versioned::digits"]
    );
    let finding = find(&changed["findings"], "function", "versioned::Total::add");
    run_program(&made, finding).exits(101);
    made.write("src/lib.rs", old);
    run_program(&made, finding).exits(0);
}

#[test]
fn a_published_crate_needs_no_crate_around_it() {
    let made = Crate::empty();
    made.call("auto").exits(2).says("init --crate NAME@VERSION");
    made.call("init --crate strsim@0.0.99").exits(2).says("cannot find strsim@0.0.99");
    assert!(!made.path("fuzz").exists());
    made.call("init --crate strsim@0.10.0 --target of_strsim").exits(0);
    assert!(made.read("fuzz/Cargo.toml").contains("strsim = { version = \"=0.10.0\" }"));
    made.call("auto --package nothing")
        .exits(2)
        .says("\"nothing\" is no library of this workspace");
    made.call("auto --no-run")
        .exits(0)
        .says("has calls for 14 of the 14 safe public functions of strsim 0.10.0");
    assert!(
        made.read("fuzz/fuzz_targets/auto_strsim.rs")
            .contains("guess!(\"strsim::jaro is symmetric\"")
    );
}

#[test]
fn the_members_of_a_workspace_share_one_call_and_a_broken_one_stops_no_other() {
    let made = Crate::empty();
    made.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['sound', 'faulty', 'broken']\nresolver = '2'\n",
    );
    for (name, library) in [
        ("sound", "pub fn half(n: u8) -> u8 { n / 2 }"),
        (
            "faulty",
            "pub fn port(text: &str) -> Option<u8> { text.strip_prefix(\"port:\").map(|it| it.as_bytes()[0]) }",
        ),
        ("broken", "pub fn broken() -> u8 { missing() }"),
    ] {
        made.write(
            &format!("{name}/Cargo.toml"),
            &format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n"),
        );
        made.write(&format!("{name}/src/lib.rs"), library);
    }
    let found = made.call("auto --seed 1 --runs 100000 --json").exits(1).json();
    assert_eq!(each(&found["packages"], "target"), ["auto_faulty", "auto_sound"]);
    assert_eq!(each(&found["findings"], "function"), ["faulty::port"]);
    assert!(found["errors"]["broken"].is_string(), "{found:#}");
}
