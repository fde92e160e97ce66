//! Tests the commands that span targets, and line coverage.

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::pinned_output::pin;
use crate::tool::*;

const LIBRARY: &str = r#"pub fn double(n: u32) -> u64 {
    if n == 123_456_789 {
        return 1;
    }
    2 * u64::from(n)
}
pub fn describe(n: u8, is_verbose: bool) -> usize {
    let mut len = 1;
    if is_verbose {
        len += usize::from(n);
        len *= 3;
        len -= 1;
    }
    if n > 200 {
        len += 7;
    }
    len
}
pub fn unused<T: Clone>(item: &T) -> T {
    item.clone()
}
"#;

/// Returns a crate with the targets `NAME_double`, which fails, and `NAME_describe`, which judges only small numbers.
fn two_targets(name: &str) -> Crate {
    let made = Crate::new(&format!("{name}_double"));
    made.call(&format!("add {name}_describe")).exits(0);
    made.write("src/lib.rs", LIBRARY);
    made.write(
        &format!("fuzz/fuzz_targets/{name}_double.rs"),
        r#"oraclefuzz::target!(|n: u32| { oraclefuzz::check!("even", my_lib::double(n) % 2 == 0); });"#,
    );
    made.write(
        &format!("fuzz/fuzz_targets/{name}_describe.rs"),
        r#"oraclefuzz::target!(|n: u8| { let len = my_lib::describe(n, std::hint::black_box(false)); if n <= 200 { oraclefuzz::check!("short", len == 1); } });"#,
    );
    made
}

#[test]
fn a_target_that_does_not_build_stops_no_other_and_findings_triage_and_report_span_all() {
    let made = two_targets("all");
    made.call("add all_broken").exits(0);
    made.write("fuzz/fuzz_targets/all_broken.rs", "oraclefuzz::target!(|n: u8| missing(n));");
    made.call("run").exits(2).says("--all");
    let ran = made.call("run --all --seed 1 --runs 5000 --jobs 2 --json").exits(1).json();
    let of = |name| find(&ran["targets"], "name", name);
    assert!(of("all_broken")["error"].is_string() && of("all_broken")["executions"] == 0);
    pin(
        "run-all",
        json!({ "targets": [of("all_broken")], "seed": ran["seed"], "executions": ran["executions"] }),
    );
    assert!(
        number(&of("all_describe")["executions"]) >= 5000
            && list(&of("all_describe")["findings"]).is_empty()
    );
    assert_eq!(each(&of("all_double")["findings"], "oracle"), ["even"]);

    // Two targets and three workers take their turns in rounds.
    let rounds = made.call("run --all --time 1s --jobs 3 --json").exits(1).json();
    assert!(
        ["all_describe", "all_double"]
            .iter()
            .all(|it| number(&find(&rounds["targets"], "name", it)["executions"]) > 0)
    );

    assert_eq!(
        each(&made.call("findings --json").exits(0).json()["findings"], "target"),
        ["all_double"]
    );
    made.call("findings").exits(0).says("Target      Finding");
    made.call("triage --no-experiments").exits(0).says("Target      Cause").says("src/lib.rs:");
    made.call("report --out all.html").exits(0);
    assert!(
        ["all_double", "all_describe", "123456789"]
            .iter()
            .all(|it| made.read("all.html").contains(it))
    );
    made.call("report --out all.xml").exits(0);
    assert_eq!(made.read("all.xml").matches("<testsuite ").count(), 2);

    // A target that no longer builds keeps its alert.
    made.write("fuzz/fuzz_targets/all_double.rs", "oraclefuzz::target!(|n: u8| missing(n));");
    made.call("report --out all.sarif").exits(0).says("not checked");
    let log: Value = serde_json::from_str(&made.read("all.sarif")).unwrap();
    let [run] = list(&log["runs"]) else { panic!("{log}") };
    assert_eq!((list(&run["results"]).len(), list(&run["tool"]["driver"]["rules"]).len()), (1, 2));
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    // With no failure, a broken target is an error.
    let brief = made.call("run --all --time 1ms --json").exits(2).says("INCONCLUSIVE").json();
    assert!(
        number(&find(&brief["targets"], "name", "all_describe")["executions"]) > 0,
        "each target gets a turn"
    );
}

#[test]
fn coverage_tells_apart_three_kinds_of_line_and_ranks_what_blocks_the_most() {
    let made = two_targets("lines");
    made.call("coverage lines_describe --out a.info").exits(2).says("no input");
    made.write("fuzz/corpus/lines_describe/small", "a");
    std::fs::write(made.path("fuzz/corpus/lines_describe/large"), [250]).unwrap();
    let one =
        pin("coverage", made.call("coverage lines_describe --out a.info --json").exits(0).json());
    let [file] = list(&one["files"]) else { panic!("{one}") };
    let unrun = Vec::from_iter(list(&file["unrun"]).iter().map(number));
    assert!(
        [2, 3, 5, 10, 11, 12, 20].iter().all(|it| unrun.contains(it))
            && ![8, 9, 14, 17].iter().any(|it| unrun.contains(it)),
        "{unrun:?}"
    );
    assert_eq!(file["unjudged"], json!([15]));
    assert_eq!(
        (number(&one["blockers"][0]["line"]), number(&one["blockers"][0]["first_unrun"]["line"])),
        (9, 10)
    );
    let lcov = made.read("a.info");
    assert!(
        lcov.contains("DA:8,2\n") && lcov.contains("DA:10,0\n") && lcov.contains("DA:15,1\n"),
        "{lcov}"
    );
    assert!(lcov.contains(&format!("LF:{}\nLH:{}\n", one["lines"], one["covered"])));
    made.call("coverage lines_describe --out a.info --checked").exits(0);
    assert!(made.read("a.info").contains("DA:15,0\n"));
    made.call("coverage lines_describe --out a.info --package other").exits(2).says("my-lib");

    made.write("fuzz/corpus/lines_double/any", "abcd");
    let both = made.call("coverage --out a.html --json").exits(0).json();
    assert!(
        number(&both["covered"]) > number(&one["covered"])
            && list(&both["files"][0]["unrun"]).contains(&3.into())
    );
    let page = made.read("a.html");
    assert!(
        page.contains(r#"<tr class="unjudged" id="f0-15">"#)
            && page.contains("unused&lt;T: Clone&gt;")
    );
}

#[test]
#[ignore = "needs git and genhtml"]
fn in_diff_lists_the_changed_lines_that_no_input_ran_and_genhtml_reads_the_lcov() {
    let made = two_targets("diff");
    made.call("run --in-diff HEAD").exits(2).says("needs a git repository");
    made.edit("src/lib.rs", "return 1;", "return 2;");
    made.git("init --quiet");
    made.git("add --all");
    made.git("commit --quiet --message first");
    made.call("run --in-diff nowhere").exits(2).says("is no revision");
    made.edit("src/lib.rs", "len *= 3", "len *= 4");
    made.edit(
        "src/lib.rs",
        "let mut len = 1",
        "let mut len = 3 - 2 * usize::from(n < 255 || !is_verbose)",
    );
    let ran = made.call("run --all --in-diff HEAD --time 4s --seed 1 --json").exits(0).json();
    assert_eq!(
        (&ran["changed"]["covered"], &ran["changed"]["files"][0]["unrun"]),
        (&json!(1), &json!([11]))
    );
    pin("run-in-diff", json!({ "changed": ran["changed"] }));
    let seconds = |name| find(&ran["targets"], "name", name)["fuzz_seconds"].as_f64().unwrap();
    assert!(seconds("diff_describe") > seconds("diff_double"), "{ran:#}");

    made.call("coverage --out a.info").exits(0);
    let mut genhtml = std::process::Command::new("genhtml");
    Done::of(genhtml.current_dir(made.path("")).args(["a.info", "-o", "pages"]))
        .exits(0)
        .says("lines....");
}
