//! Compares every command's `--help` and `--json` with the files in `tests/snapshots`.
//!
//! After a change that is meant, run these tests with `UPDATE_SNAPSHOTS=1`, and review the diff.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};
use similar::TextDiff;

use crate::learning::learn;
use crate::packages::Crate;
use crate::review::press;
use crate::suppressions::made;
use crate::tool::*;

/// The fields whose texts depend on neither the machine, the compiler nor the search. A name with
/// a slash stands for the field only inside the field before the slash.
const STABLE: [&str; 22] = [
    "changes/output",
    "encoding",
    "failed",
    "fate",
    "features",
    "format",
    "kind",
    "label",
    "mark/note",
    "mark/verdict",
    "model",
    "node",
    "nodes",
    "oracle",
    "oracles/name",
    "package",
    "status",
    "strategy",
    "target",
    "targets",
    "unconstrained",
    "what",
];

/// Replaces each number, and each text that is not [`STABLE`], by a blank of the same JSON type.
/// `path` is the names of the fields that lead to `value`, each after a slash.
///
/// The length and the order of a list depend on the search, so a list keeps only its distinct
/// items, sorted. Whether there are any warnings depends on the search too, so none is kept.
fn redact(value: &Value, path: &str) -> Value {
    let is_stable = STABLE.iter().any(|name| path.ends_with(&format!("/{name}")));
    match value {
        Value::Object(fields) => {
            let redacted =
                |(name, it): (&String, _)| (name.clone(), redact(it, &format!("{path}/{name}")));
            fields.iter().map(redacted).collect()
        }
        Value::Array(items) if path == "/warnings" && items.iter().all(Value::is_string) => {
            json!([])
        }
        Value::Array(items) => {
            let items = items.iter().map(|item| redact(item, path));
            BTreeMap::from_iter(items.map(|item| (item.to_string(), item))).into_values().collect()
        }
        Value::String(_) if !is_stable => json!("[text]"),
        Value::Number(number) if number.is_f64() => json!(0.0),
        Value::Number(_) => json!(0),
        Value::Null | Value::Bool(_) | Value::String(_) => value.clone(),
    }
}

fn snapshot_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name)
}

#[track_caller]
fn assert_snapshot(name: &str, actual: &str) {
    let path = snapshot_path(name);
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, actual).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap_or_default();
    assert!(
        expected == actual,
        "the output differs from {name}; if that is meant, set UPDATE_SNAPSHOTS=1\n{}",
        TextDiff::from_lines(expected.as_str(), actual).unified_diff()
    );
}

/// Compares a command's redacted JSON with its snapshot, and returns the JSON as it was printed.
#[track_caller]
pub fn pin(name: &str, printed: Value) -> Value {
    assert_snapshot(&format!("json/{name}.json"), &format!("{:#}\n", redact(&printed, "")));
    printed
}

/// Calls a command with `--json` in a crate, and [pins](pin) what it prints.
#[track_caller]
fn pin_call(name: &str, made: &Crate, words: &str, status: i32) -> Value {
    pin(name, made.call(&format!("{words} --json")).exits(status).json())
}

fn help(command: Option<&str>) -> String {
    Done::of(tool().args(command).arg("--help")).exits(0).stdout
}

/// Returns the commands that `--help` lists, apart from `help` itself.
fn commands() -> Vec<String> {
    let help = help(None);
    let lines = help.lines().take_while(|line| *line != "Options:");
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next());
    let commands = Vec::from_iter(names.filter(|name| *name != "help").map(str::to_owned));
    assert!(commands.contains(&"run".to_owned()), "{help}");
    commands
}

#[test]
fn the_help_of_every_command_is_as_recorded() {
    assert_snapshot("help/cargo-oraclefuzz.txt", &help(None));
    for command in commands() {
        assert_snapshot(&format!("help/{command}.txt"), &help(Some(&command)));
    }
}

#[test]
fn every_command_has_a_snapshot_of_its_json() {
    let mut lacking = commands();
    lacking.retain(|command| !snapshot_path(&format!("json/{command}.json")).exists());
    assert!(lacking.is_empty(), "add a call of `pin` for each of {lacking:?}");
}

#[test]
fn redacting_keeps_types_nulls_and_stable_values() {
    let printed =
        json!({ "hits": [3, 4], "share": 1.0, "input": "/a", "key": null, "kind": "panic" });
    assert_eq!(
        redact(&printed, "").to_string(),
        r#"{"hits":[0],"input":"[text]","key":null,"kind":"panic","share":0.0}"#
    );
}

#[test]
fn the_json_about_a_package_and_about_errors_is_as_recorded() {
    let made = Crate::empty();
    made.write("Cargo.toml", "[package]\nname = 'my-lib'\nversion = '1.0.0'\nedition = '2021'\n");
    made.write("src/lib.rs", "");
    pin_call("init", &made, "init --target pinned_first", 0);
    pin_call("build", &made, "build pinned_first", 0);
    pin_call("build-all", &made, "build", 0);
    pin_call("add", &made, "add pinned_second", 0);
    pin_call("list", &made, "list", 0);
    pin_call("findings-none", &made, "findings pinned_first", 0);
    pin_call("completions", &made, "completions bash", 0);
    pin_call("error", &made, "run no_such_target", 2);
    pin_call("error-usage", &made, "run --no-such-flag", 2);
    pin_call("init-cargo-fuzz", &Crate::with_cargo_fuzz("pinned_adopted", ""), "init", 0);
}

#[test]
fn the_json_about_a_campaign_is_as_recorded() {
    let campaign = Campaign::puzzle("learnable");
    pin("run", without_causes(campaign.json("run --seed 1 --runs 20000", 1)));
    let triaged = pin("triage", campaign.json("triage", 0));
    pin("findings", campaign.json("findings", 0));
    let cause = text(&triaged["findings"][0]["causes"][0]["id"]);
    pin("show", campaign.json(&format!("show {cause}"), 0));
    pin("report", campaign.json("report --out report.sarif", 0));

    campaign.write("passing", [1, 0, 2, 0]);
    campaign.write("failing", [20, 0, 2, 0]);
    pin("replay", campaign.json("replay passing failing", 1));
    pin("trace", campaign.json("trace passing", 0));
    pin("trace-two", campaign.json("trace failing passing --every-line", 0));
    pin("cmin", campaign.json("cmin", 0));
}

#[test]
fn the_json_about_nodes_is_as_recorded() {
    let (place, puzzle) = (tempfile::tempdir().unwrap(), || Campaign::puzzle("learnable"));
    let (node, shared) = (puzzle(), format!("--shared {}", place.path().display()));
    let mut run = node.json(&format!("run --seed 1 --runs 20000 --node a {shared}"), 1);
    pin("run-shared", json!({ "shared": run["shared"].take() }));
    pin("merge", without_causes(puzzle().json(&format!("merge {shared}"), 0)));
}

/// Empties the findings' `causes`, because `run` sorts inputs into causes only if it has the time.
fn without_causes(mut printed: Value) -> Value {
    for finding in printed["findings"].as_array_mut().unwrap() {
        finding["causes"].as_array_mut().unwrap().clear();
    }
    printed
}

#[test]
fn the_json_about_learning_is_as_recorded() {
    let campaign = Campaign::puzzle("learnable");
    campaign.json("run --seed 1 --runs 20000", 1);
    pin(
        "export",
        campaign.json("export --out data --origin sample --failing-rate 10% --size 300", 0),
    );
    for (name, words) in [
        ("train-outputs", "train data --out model --model lr --features outputs"),
        ("train", "train data --out model --model lr --features bc1"),
        ("predict", "predict model data"),
        ("evaluate", "evaluate data --model lr --features bc1"),
        ("evaluate-curves", "evaluate data --model lr --features bc1 --curves curves.svg"),
    ] {
        pin(name, learn(&campaign, &format!("{words} --json")).exits(0).json());
    }

    let mut unjudged = Campaign::puzzle("learnable");
    unjudged.environment.push(("ORACLE", "none"));
    unjudged.write("model", fs::read(campaign.path("model")).unwrap());
    let run = pin("run-model", unjudged.json("run --seed 2 --runs 20000 --model model", 0));
    pin("show-suspected", unjudged.json(&format!("show {}", text(&run["findings"][0]["id"])), 0));
    pin("review", press(&unjudged, "review --json --no-mutants", "fpq").json());
    pin("labels", unjudged.json("labels --out labels.csv --no-mutants", 0));
}

#[test]
fn the_json_about_deciding_on_a_cause_is_as_recorded() {
    let made = made("pinned_cause", &["a"]);
    made.write("fuzz/corpus/pinned_cause/failing", "abc");
    made.call("run pinned_cause --seed 1 --runs 2000 --max-len 16").exits(1);
    let triaged = made.call("triage pinned_cause --json").exits(0).json();
    let cause = format!("pinned_cause {}", text(&triaged["findings"][0]["causes"][0]["id"]));
    pin_call("suppress", &made, &format!("suppress {cause}"), 0);
    pin_call("mark", &made, &format!("mark {cause} confirmed --note tracked"), 0);
    pin_call("regress", &made, &format!("regress {cause}"), 0);
}

/// Returns a crate whose harness sorts its input in place, and checks only the result's length.
fn sorting(target: &str) -> Crate {
    let made = Crate::new(target);
    made.write("src/lib.rs", "pub fn sort(items: &mut [u8]) {\n    items.sort();\n}\n");
    made.write(
        &format!("fuzz/fuzz_targets/{target}.rs"),
        r#"use oraclefuzz::{check, output, subject, target};
        target!(|items: Vec<u8>| {
            let (length, mut items) = (items.len(), items);
            subject(|| my_lib::sort(&mut items));
            output!("sorted", items);
            output!("version", 3_u8);
            check!("as long", items.len() == length);
        });"#,
    );
    made.write(&format!("fuzz/corpus/{target}/unsorted"), "1c1b1a");
    made
}

#[test]
fn the_json_about_outputs_is_as_recorded() {
    let made = sorting("pinned_outputs");
    pin_call("snapshot", &made, "snapshot pinned_outputs", 0);
    pin_call("mine", &made, "mine pinned_outputs --seed 1 --runs 20000", 0);
    pin_call("mine-forget", &made, "mine pinned_outputs --forget", 0);
    made.edit("src/lib.rs", "items.sort()", "items.fill(0)");
    pin_call("snapshot-changed", &made, "snapshot pinned_outputs", 1);
}

#[test]
#[ignore = "needs cargo-mutants"]
fn the_json_of_a_score_is_as_recorded() {
    let made = sorting("pinned_score");
    made.call("run pinned_score --seed 1 --runs 2000").exits(0);
    pin_call("score", &made, "score pinned_score --package my-lib", 0);
}
