//! Tests `regress --standalone`.

use std::path::Path;
use std::process::Command;

use crate::packages::Crate;
use crate::tool::*;

const LIBRARY: &str = r#"#[derive(Default)]
pub struct Stack(Vec<u8>);
impl Stack {
    pub fn push(&mut self, item: u8) { self.0.push(item.min(9)) }
    pub fn pop(&mut self) -> Option<u8> { self.0.pop() }
}
pub fn size(text: &str) -> usize { assert!(text != "!", "no bangs"); text.len() }
pub fn half(n: u8) -> f64 { f64::from(n.min(200)) / 2.0 }
pub fn print(n: &u8) -> String { n.min(&250).to_string() }
pub fn is_plain() -> bool { !cfg!(fuzzing) }
"#;

const HARNESS: &str = r#"use oraclefuzz::relation::*;
use oraclefuzz::*;

type Step = Option<u8>;

target!(|(n, steps, text): (u8, Vec<Step>, &str)| {
    let (mut real, mut simple) = (my_lib::Stack::default(), Vec::new());
    check!("as a vector", model(
        &steps,
        |step| match step { Some(it) => { real.push(*it); None } None => real.pop() },
        |step| match step { Some(it) => { simple.push(*it); None } None => simple.pop() },
    ));
    check!("halves", diff(subject(|| my_lib::half(n)), f64::from(n) / 2.0).abs(0.1), "of {n}");
    check!("parses", round_trip(&n, my_lib::print, |text| text.parse()));
    check!("counts", diff(text.chars().count(), text.chars().map(|_| 1).sum()));
    check!("orders", laws::eq_hash_ord(&n, &1, &2));
    let (mut one, mut other) = (Vec::new(), Vec::new());
    check!("lists", methods!([(0, n), (1, n)], one, other, |item| [push(item), iter().count()]));
    check!("trims", idempotent(text, |text| text.trim().to_owned()));
    check!("repeats", deterministic(|| my_lib::half(n)));
    check!("is plain", n != 7 || subject(my_lib::is_plain));
    output!("size", subject(|| my_lib::size(text)));
});
"#;

/// Runs the tests of the subject's own crate, which has no dependency.
fn subjects_tests(made: &Crate) -> Done {
    let mut cargo = Command::new("cargo");
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("harnesses"));
    Done::of(cargo.current_dir(made.path("")).args(["test", "--tests", "--no-fail-fast"]))
}

#[test]
fn a_standalone_test_is_red_in_the_subjects_crate_until_the_bug_is_fixed() {
    let made = Crate::new("alone");
    made.write("src/lib.rs", LIBRARY);
    made.write("fuzz/fuzz_targets/alone.rs", &format!("\u{feff}{}", HARNESS.replace('\n', "\r\n")));
    made.call("run alone --seed 1 --runs 100000 --max-len 16").exits(1);
    let findings = &made.call("triage alone --json --no-experiments").exits(0).json()["findings"];
    let id = |oracle| text(&find(findings, "oracle", oracle)["causes"][0]["id"]);
    let regress = |oracle, name: &str| {
        made.call(&format!(
            "regress alone {} --standalone --name {name} --out tests/{name}.rs",
            id(oracle)
        ))
    };
    for (oracle, name) in
        [("as a vector", "stack"), ("halves", "half"), ("parses", "print"), ("panic", "size")]
    {
        regress(oracle, name).exits(0).says("It fails now");
    }
    let half = made.read("tests/half.rs");
    assert!(half.contains("(201, vec![], \"\")") && !half.contains("Stack"), "{half}");
    let red = subjects_tests(&made).exits(101).says("halves: of 201").says("no bangs");
    assert_eq!(red.stdout.matches("test result: FAILED").count(), 4, "{}", red.stdout);

    regress("is plain", "plain").exits(2).says("as a plain test it passes");
    regress("parses", "half").exits(2).says("exists already");
    assert!(!made.path("tests/plain.rs").exists() && made.read("tests/half.rs") == half);
    made.call(&format!("report alone {} --out bug.md", id("halves"))).exits(0);
    assert!(made.read("bug.md").contains(&half.replace("fn half()", "fn bug()")));

    let mut fixed = LIBRARY.replace("text != \"!\"", "true");
    for fault in [".min(9)", ".min(200)", ".min(&250)"] {
        fixed = fixed.replace(fault, "");
    }
    made.write("src/lib.rs", &fixed);
    assert_eq!(subjects_tests(&made).exits(0).stdout.matches(" 1 passed").count(), 4);
}
