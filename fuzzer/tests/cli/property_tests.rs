//! Tests `test` on the workspace in `harnesses/properties`, and the targets of afl.rs and honggfuzz-rs.

use std::fs;
use std::path::Path;
use std::process::Command;

use oraclefuzz_base::input_files::files_in;

use crate::packages::Crate;
use crate::pinned_output::pin;
use crate::tool::*;

/// Returns a copy of the workspace.
fn workspace() -> Crate {
    let (made, source) = (Crate::empty(), harnesses().join("properties"));
    let library = harnesses().with_file_name("oracles");
    for file in files_in(&source).unwrap() {
        let text = fs::read_to_string(&file)
            .unwrap()
            .replace("../../../oracles", library.to_str().unwrap());
        made.write(file.strip_prefix(&source).unwrap().to_str().unwrap(), &text);
    }
    made
}

fn sources(made: &Crate) -> Vec<Vec<u8>> {
    let files = files_in(&made.path(""))
        .unwrap()
        .into_iter()
        .filter(|it| !it.starts_with(made.path("fuzz")));
    files.map(|it| fs::read(it).unwrap()).collect()
}

/// Returns the only finding of the test `name`.
#[track_caller]
fn finding<'a>(found: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    let [finding] = list(&find(&found["tests"], "name", name)["findings"]) else {
        panic!("{found:#}")
    };
    finding
}

#[test]
fn proptest_and_quickcheck_tests_are_fuzzed_unedited_and_work_with_the_other_commands() {
    const FEE: &str = "ledger::tests::a_fee_is_added";
    let made = workspace();
    let before = sources(&made);
    let listed = pin("test", made.call("test --list --package ledger --json").exits(0).json());
    assert_eq!(
        each(&listed["tests"], "framework"),
        ["proptest", "proptest", "proptest", "quickcheck"]
    );
    assert_eq!(each(&listed["skipped"], "name"), ["ledger::tests::no_sum_is_negative"]);
    assert!(text(&listed["skipped"][0]["reason"]).contains("should_panic"));

    let found = made.call("test --package ledger --seed 1 --runs 20000 --json").exits(1).json();
    assert_eq!(finding(&found, FEE)["decoded"], "amounts = [12648430], skipped = 0");
    assert_eq!(finding(&found, FEE)["oracle"], FEE);
    assert_eq!(
        finding(&found, "ledger::outside::a_label_is_kept")["decoded"],
        r#"text = "refund:""#
    );
    // No edge leads the search to an input that is long enough for the last argument.
    assert_eq!(
        finding(&found, "ledger::outside::the_larger_is_no_smaller")["decoded"],
        r#"("", 0, -7000000001)"#
    );
    let even = find(&found["tests"], "name", "ledger::tests::an_even_amount_adds_up");
    assert!(list(&even["findings"]).is_empty());
    assert!(
        number(&even["labels"]["unknown"]) > 1000 && number(&even["labels"]["pass"]) > 1000,
        "{even:#}"
    );
    assert_eq!(sources(&made), before);

    let triaged = made.call(&format!("triage {FEE} --no-experiments --json")).exits(0).json();
    let suspect = &triaged["findings"][0]["causes"][0]["suspects"][0];
    assert!(
        [4, 5].contains(&number(&suspect["line"]))
            && text(&suspect["file"]).ends_with("ledger/src/lib.rs"),
        "{suspect}"
    );
    let exported = made.call(&format!("export {FEE} --out fuzz/data --json")).exits(0).json();
    assert!(
        number(&exported["counts"]["fail"]) > 0 && number(&exported["counts"]["pass"]) > 0,
        "{exported}"
    );
    let covered = made.call(&format!("coverage {FEE} --out fuzz/lcov.info --json")).exits(0).json();
    let unrun = list(&covered["files"][0]["unrun"]);
    assert!(
        unrun.contains(&15.into())
            && !unrun.contains(&5.into())
            && unrun.iter().all(|it| number(it) < 22),
        "{covered}"
    );

    // `regress` has seen each of these fail under plain `cargo test`.
    for name in [FEE, "ledger::outside::the_larger_is_no_smaller"] {
        made.call(&format!("regress {name} {} --name kept", text(&finding(&found, name)["id"])))
            .exits(0);
    }
    assert!(
        made.read("ledger/src/lib.rs").contains("12648430")
            && made.read("ledger/tests/outside.rs").contains("-7000000001")
    );
    made.edit("ledger/src/lib.rs", "return 0;", "return 1 << 40;");
    made.call("test a_fee --package ledger --runs 100").exits(0).says("fixed");
    // The kept case is an example, and no further target.
    made.call("test ::kept --package ledger").exits(2).says("no property test");
    made.edit("ledger/tests/outside.rs", "a_label_is_kept", "a_label_stays");
    made.call("test --list --package ledger").exits(0).says("a_label_is_kept is no longer fuzzed");
    made.call("test no_such_test --package ledger").exits(2).says("no property test");
}

#[test]
fn bolero_arbtest_and_target_tests_are_fuzzed_and_a_broken_package_stops_no_other() {
    let made = workspace();
    // Cargo would confuse this package with the other test's, if it kept its name.
    made.edit("ledger/Cargo.toml", "ledger", "broken");
    made.write("ledger/src/lib.rs", "// proptest\nfn broken( {");
    made.write("ledger/tests/outside.rs", "");
    let found = made.call("test --seed 1 --runs 20000 --json").exits(1).json();
    assert_eq!(each(&found["tests"], "framework"), ["arbtest", "bolero", "oraclefuzz"]);
    assert_eq!(each(&found["skipped"], "name"), ["broken"]);
    assert_eq!(finding(&found, "frames::tests::by_bolero")["decoded"], "(2047987909, 0)");
    assert_eq!(finding(&found, "frames::tests::by_arbtest")["kind"], "oracle");
    let ours = finding(&found, "frames::tests::by_target");
    assert_eq!((text(&ours["oracle"]), text(&ours["decoded"])), ("the body is kept", "2047987909"));

    let cargo = |words: &str| {
        let (mut cargo, folder) = (
            Command::new("cargo"),
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("harnesses/oraclefuzz-plain-tests"),
        );
        Done::of(
            cargo.current_dir(made.path("")).args(words.split(' ')).arg("--target-dir").arg(folder),
        )
    };
    // `regress` builds its copy of the package in the same folder, and cargo would run that build.
    let plain = || {
        cargo("clean -p frames").exits(0);
        cargo("test -p frames --lib by_target")
    };
    plain().exits(0).says("1 passed");
    made.call(&format!("regress frames::tests::by_target {}", text(&ours["id"]))).exits(0);
    plain().exits(101).says("the input was 2047987909");
}

#[test]
fn a_crate_without_properties_is_told_so_and_gets_no_folder() {
    let made = Crate::empty();
    made.write("Cargo.toml", "[package]\nname = \"plain\"\nedition = \"2021\"\n");
    made.write("src/lib.rs", "#[test] fn example() {}");
    made.call("test").exits(2).says("found no test in plain");
    made.call("test --package other").exits(2).says("its packages are: plain");
    assert!(!made.path("fuzz").exists() && !made.path("Cargo.lock").exists());
}

#[test]
fn targets_of_afl_and_honggfuzz_run_unedited() {
    let made = Crate::empty();
    made.write(
        "fuzz/Cargo.toml",
        "[package]\nname = \"other-fuzzers\"\nedition = \"2021\"\n[workspace]\n[dependencies]\nafl = \"0.18\"\nhonggfuzz = \"0.5\"\n",
    );
    made.write(
        "fuzz/src/bin/by_afl.rs",
        "#[macro_use] extern crate afl;\nfn main() { let key = String::from(\"letmein\"); \
         fuzz!(|data: &[u8]| { assert!(!data.starts_with(key.as_bytes())); }); }",
    );
    made.write(
        "fuzz/src/bin/by_honggfuzz.rs",
        "use honggfuzz::fuzz;\nfn main() { loop { fuzz!(|pair: (u32, u8)| { assert!(pair.0 != 987654321); }); } }",
    );
    let found = made.call("run --all --seed 1 --runs 20000 --json").exits(1).json();
    let decoded = |name| text(&find(&found["targets"], "name", name)["findings"][0]["decoded"]);
    assert!(
        decoded("by_afl").starts_with("b\"letmein")
            && decoded("by_honggfuzz").starts_with("(987654321, "),
        "{found:#}"
    );
}
