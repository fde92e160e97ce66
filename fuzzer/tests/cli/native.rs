//! Tests C and C++ harnesses.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::tool::*;

fn target(name: &'static str) -> Campaign {
    Campaign::new(harnesses().join("native/fuzz"), name)
}

fn in_list(comment: &str) -> String {
    place_of("../native/src/list.c", comment)
}

fn files_of(locations: &Value) -> Vec<&str> {
    let mut files = Vec::from_iter(
        each(locations, "file").into_iter().map(|it| it.rsplit('/').next().unwrap()),
    );
    files.dedup();
    files
}

#[test]
#[ignore = "needs clang 22"]
fn a_c_harness_is_fuzzed_traced_triaged_and_exported() {
    let campaign = target("largest");
    let done = campaign.call("run --seed 1 --runs 30000 --json").exits(1);
    let run = done.json();
    let [finding] = list(&run["findings"]) else { panic!("{run:#}") };
    assert_eq!(finding["location"], place_of("../native/fuzz/fuzz_targets/largest.c", "the check"));
    assert_eq!(find(&run["oracles"], "name", "is never reached")["passed"], 0);
    assert!(number(&run["rejected"]) > 0 && !done.stderr.contains("cannot gate"));

    let replayed = &campaign.replay(&[b"\x01\x80\x20"])[0];
    assert_eq!(
        replayed["failures"][0]["evidence"],
        json!({ "check": "max == expected", "left": "32", "right": "128" })
    );
    assert_eq!(
        replayed["outputs"],
        json!({ "max": 32, "share": 0.125, "text": "é\\xff", "input": "b\"\\x01\\x80 \"" })
    );
    assert_eq!(files_of(&campaign.trace(b"\x01ab")["locations"]), ["list.c"]);

    let cause = &campaign.json("triage", 0)["findings"][0]["causes"][0];
    assert_eq!(fs::read(text(&cause["input"])).unwrap().len(), 2);
    let top = &cause["suspects"][0];
    assert_eq!(
        format!("{}:{}", text(&top["file"]), top["line"]),
        in_list("skips the next"),
        "{cause:#}"
    );
    campaign.json("report --out report.html", 0);
    assert!(
        fs::read_to_string(campaign.path("report.html")).unwrap().contains("list_command"),
        "it is never reached"
    );

    assert_eq!(campaign.json("export --out data", 0)["scoped"], true);
    assert_eq!(files_of(&json!(json_lines(&campaign.path("data/edges.jsonl")))), ["list.c"]);
    let trained = crate::learning::learn(&campaign, "train data --out model --features bc1 --json")
        .exits(0)
        .json();
    assert_eq!(trained["lines"][0]["function"], "list_max");
    campaign.call("run --against list@1.0.0").exits(2).says("revision");
}

#[test]
#[ignore = "needs clang 22 with its sanitizers"]
fn a_plain_libfuzzer_harness_has_its_assertions_and_sanitizers_for_oracles() {
    let campaign = target("commands");
    let run = campaign.json("run --seed 1 --runs 100000 --sanitizer address,undefined", 1);
    for (key, comment) in [
        ("heap-buffer-overflow", "overreads"),
        ("signed-integer-overflow", "overflows"),
        ("SIGABRT", "asserts"),
    ] {
        assert_eq!(find(&run["findings"], "key", key)["location"], in_list(comment));
    }
    assert_eq!(find(&run["findings"], "location", &in_list("leaks"))["kind"], "sanitizer");
    assert_eq!(list(&run["findings"]).len(), 4, "{run:#}");
    assert!(
        text(&find(&run["findings"], "key", "signed-integer-overflow")["evidence"]["report"])
            .starts_with("signed integer overflow: 2147483647 + 103")
    );
    assert!(campaign.corpus().iter().all(|input| input.len() < 16));
    // A sanitizer reports an instruction once in a process, but each neighbour must be judged.
    let overflow = text(&find(&run["findings"], "key", "signed-integer-overflow")["id"]);
    let cause = &campaign.json(&format!("triage {overflow}"), 0)["findings"][0]["causes"][0];
    assert!(!text(&cause["nearest_passing"]["decoded"]).starts_with("b\"grow"), "{cause:#}");
    assert_eq!((&cause["edges_tell"], &cause["suspects"][0]["passing"]), (&true.into(), &0.into()));
    let labels = Vec::from_iter(
        campaign
            .replay(&["", "grow", "far too long to be one"])
            .into_iter()
            .map(|run| run["label"].clone()),
    );
    assert_eq!(labels, ["pass", "fail", "unknown"]);
    assert_eq!(files_of(&campaign.trace(b"x")["locations"]), ["list.c"]);
    campaign.write("lose", "lose");
    assert_eq!(
        campaign.json("replay lose --sanitizer leak", 1)["runs"][0]["failures"][0]["location"],
        in_list("leaks")
    );
}

#[test]
#[ignore = "needs clang 22"]
fn a_cpp_harness_may_throw_and_have_its_own_mutator() {
    let campaign = target("sorting");
    let run = campaign.json("run --seed 1 --runs 50000", 1);
    assert_eq!(each(&run["findings"], "oracle"), ["is the last"]);
    assert!(text(&run["findings"][0]["evidence"]["message"]).contains("part at byte 0"));
    let traced = campaign.trace(b"ab");
    assert!(
        each(&traced["locations"], "function").iter().any(|it| it.starts_with("shelf::top")),
        "{traced:#}"
    );
    assert_eq!(files_of(&traced["locations"]), ["sorting.cpp", "list.c"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_regression_test_in_c_or_cpp_is_red_until_the_bug_is_fixed() {
    let harness = r#"#include <stdint.h>
#include "oraclefuzz.h"
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 1) return -1;
    int half = data[0] > 200 ? 0 : data[0] / 2;
    OF_CHECK("halves", half == data[0] / 2);
    return 0;
}
"#;
    for (extension, linkage) in [("c", "int "), ("cpp", "extern \"C\" int ")] {
        let (made, file) = (Crate::empty(), format!("fuzz/fuzz_targets/half.{extension}"));
        made.write(&file, &harness.replacen("\nint ", &format!("\n{linkage}"), 1));
        let found = made.call("run half --seed 1 --runs 20000 --json").exits(1).json();
        let written =
            made.call(&format!("regress half {} --json", text(&found["findings"][0]["id"])));
        let written = written.exits(0).json();
        assert!(text(&written["test"]).ends_with(extension), "{written}");
        let test = || {
            let mut shell = Command::new("sh");
            Done::of(shell.current_dir(made.path("")).arg("-c").arg(text(&written["command"])))
        };
        test().exits(1).says("\"halves\" failed");
        made.edit(&file, "data[0] > 200 ? 0 : ", "");
        test().exits(0);
        // The test has a `main` of its own, which must not get into the fuzzed build.
        made.call("run half --runs 0").exits(0).says("Fixed");
        made.edit(&file, "size < 1", "size < 2");
        test().exits(1).says("stale");
    }
}

#[test]
#[ignore = "needs Debian's default clang, which has no gate"]
fn an_older_clang_works_without_the_gate() {
    let mut campaign = target("largest");
    campaign.environment.push(("CC", "clang"));
    campaign.call("run --seed 1 --runs 30000").exits(1).says("cannot gate").says("is the largest");
    assert_eq!(files_of(&campaign.trace(b"\x01ab")["locations"]), ["list.c"]);
}

#[test]
#[ignore = "needs clang 22"]
fn zlib_survives_a_round_trip_and_its_traces_name_its_lines() {
    let campaign = Campaign::new(harnesses().join("zlib"), "round_trip");
    let run = campaign.json("run --seed 1 --runs 5000", 0);
    assert!(
        number(&find(&run["oracles"], "name", "round trip")["passed"]) > 4000
            && number(&run["edges"]) > 300
    );
    let traced = campaign.trace(b"\x06abcabcabc");
    for (file, function) in [("deflate.c", "deflate_slow"), ("inflate.c", "inflate")] {
        let place = find(&traced["locations"], "function", function);
        assert!(
            text(&place["file"]).ends_with(&format!("/src/zlib/{file}"))
                && number(&place["line"]) > 100,
            "{place}"
        );
    }
}

#[test]
#[ignore = "needs clang 22 with its sanitizers and libFuzzer"]
fn a_new_c_project_is_rebuilt_when_it_must_be_and_its_harness_runs_under_libfuzzer() {
    let made = Crate::empty();
    made.call("init --lang c --target first").exits(0);
    made.call("add second --lang c++").exits(0);
    for name in ["first", "second"] {
        made.call(&format!("run {name} --runs 1000"))
            .exits(0)
            .says("Nothing failed")
            .says("sanitizer saw");
    }
    made.write("fuzz/fuzz_targets/first.c", "#include \"oraclefuzz.h\"\nint limit(void);\n\
        int LLVMFuzzerTestOneInput(const char *data, size_t size) { OF_CHECK(\"is short\", size <= limit(), \"%zu\", size); return 0; }");
    made.write(
        "fuzz/fuzz_targets/oraclefuzz.h",
        &(made.read("fuzz/fuzz_targets/oraclefuzz.h") + "#error an older one"),
    );
    made.write("input", "abc");
    let replay = || made.call("replay first input --sanitizer none");
    replay().exits(2).says("uses `limit`, which nothing defines");
    made.write("fuzz/oraclefuzz.toml", "sources = \"../my src/*.c\"");
    replay().exits(2).says("no file matches");

    made.write("my src/limit.c", "#include \"limit.h\"\nint limit(void) { return LIMIT; }");
    for (header, flags, status) in
        [("3", "", 0), ("2", "", 1), ("MORE", "-DMORE=3", 0), ("MORE", "-DMORE=2", 1)]
    {
        made.write("my src/limit.h", &format!("#define LIMIT {header}"));
        made.write(
            "fuzz/oraclefuzz.toml",
            &format!("sources = \"../my src/*.c\"\ncflags = \"{flags}\""),
        );
        replay().exits(status);
    }
    assert!(!replay().stderr.contains("Compiling"));
    made.write(
        "fuzz/oraclefuzz.toml",
        "sources = \"../my src/*.c\"\ncflags = \"-DMORE=3 -fsanitize=fuzzer,address -Inone\"",
    );
    replay().exits(0).says("is ignored").says("there is no folder fuzz/none");

    made.write("fuzz/fuzz_targets/second.cpp", "#include <string>\nextern \"C\" int LLVMFuzzerTestOneInput(const char *data, size_t size) {\n\
        std::string rest = std::string(data, size).substr(1);\nreturn std::stoi(rest) > 9;\n}");
    made.write("empty", "");
    let thrown = made.call("replay second empty input --sanitizer none --json").exits(1).json();
    for (run, (line, kind)) in
        list(&thrown["runs"]).iter().zip([(3, "out_of_range"), (4, "invalid_argument")])
    {
        let failure = &run["failures"][0];
        assert!(text(&failure["location"]).ends_with(&format!("second.cpp:{line}")), "{failure:#}");
        assert!(text(&failure["evidence"]["message"]).contains(kind), "{failure:#}");
    }

    let mut clang = Command::new("clang-22");
    clang.current_dir(made.path("")).args([
        "-fsanitize=fuzzer",
        "-DMORE=2",
        "fuzz/fuzz_targets/first.c",
        "my src/limit.c",
    ]);
    Done::of(&mut clang).exits(0);
    let ran = Command::new(made.path("a.out")).arg(made.path("input")).output().unwrap();
    assert!(
        !ran.status.success()
            && String::from_utf8_lossy(&ran.stderr)
                .contains("\nASSERTION FAILED: oracle \"is short\"\n")
    );
}
