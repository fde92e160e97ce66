//! Tests `review` and `labels`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::datasets::input_of;
use crate::learning::{learn, with_dataset};
use crate::packages::Crate;
use crate::tool::*;

fn unjudged() -> Campaign {
    let mut campaign = Campaign::puzzle("learnable");
    campaign.environment.push(("ORACLE", "none"));
    campaign.json("run --seed 1 --runs 20000", 0);
    campaign
}

/// Types `keys` into a command.
pub fn press(campaign: &Campaign, words: &str, keys: &str) -> Done {
    campaign.write("keys", keys);
    Done::of(campaign.command(words).stdin(fs::File::open(campaign.path("keys")).unwrap())).exits(0)
}

/// Gives the true answer for `runs` runs, going by what the screen shows. Leaves the command
/// waiting at the next run.
fn answer_truly(campaign: &Campaign, words: &str, runs: usize) -> (Child, String) {
    let mut child =
        campaign.command(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut screen, mut key, mut answered) = (String::new(), "", 0);
    for line in BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap) {
        screen += &format!("{line}\n");
        if let Some((a, _)) =
            line.strip_prefix("  input ").and_then(|it| it.trim()[1..].split_once(','))
        {
            key = if a.parse::<u16>().unwrap() % 37 == 20 { "f" } else { "p" };
        } else if line.starts_with("[p]ass") && answered == runs {
            break;
        } else if line.starts_with("[p]ass") {
            child.stdin.as_mut().unwrap().write_all(key.as_bytes()).unwrap();
            answered += 1;
        }
    }
    (child, screen)
}

fn labels(campaign: &Campaign) -> Vec<Value> {
    list(&campaign.json("labels", 0)["labels"]).to_vec()
}

#[test]
fn a_few_answers_outlast_a_kill_and_teach_a_model_the_bug() {
    let campaign = unjudged();
    let (mut child, screen) = answer_truly(&campaign, "review --no-mutants", 20);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(labels(&campaign).len(), 20);
    for shown in ["mean = ", "mean + 9000", "% that it fails", "unlikely to help"] {
        assert!(screen.contains(shown), "no {shown:?} in\n{screen}");
    }
    press(&campaign, "review --out model --no-mutants", "q");

    let manifest = campaign.json("export --out data", 0);
    assert_eq!(manifest["label_sources"], json!({ "person": 20 }));
    let judged = with_dataset("learnable", 2, "--failing-rate 2%");
    judged.write("model", fs::read(campaign.path("model")).unwrap());
    learn(&judged, "predict model data").exits(0).says("F1 1.00").says("Score  ");
}

#[test]
fn skip_and_undo_leave_no_label() {
    let campaign = unjudged();
    let done = press(&campaign, "review --json --pool 100 --no-mutants", "ufxpsuuu\nS\nF\nq\np")
        .says("nothing to undo");
    let shown = Vec::from_iter(
        done.stderr.lines().filter_map(|line| line.strip_prefix("Run ")).map(|it| &it[..8]),
    );
    assert_eq!(shown[4..7], [shown[2], shown[1], shown[0]]);
    let [label] = &labels(&campaign)[..] else { panic!("{}", done.stderr) };
    assert!(
        text(&label["id"]).starts_with(shown[7])
            && shown[7] != shown[6]
            && label["label"] == "fail"
    );
    assert_eq!(done.json()["answered"], json!([label]));
    campaign
        .call("review --pool 100 --out model --no-mutants")
        .exits(2)
        .says("until one run passes and one fails");
}

#[test]
fn labels_go_out_and_come_back_and_outlast_their_inputs_eviction() {
    let campaign = unjudged();
    campaign.json("labels --out runs.csv --size 6 --no-mutants", 0);
    let sheet = fs::read_to_string(campaign.path("runs.csv")).unwrap();
    let ids = Vec::from_iter(sheet.lines().skip(1).map(|line| line.split('"').nth(1).unwrap()));
    assert!(ids.len() == 6 && sheet.contains("mean = "), "{sheet}");
    campaign.json("run --seed 2 --runs 20000 --sample 1 --disk 192KiB", 0);

    let filled = format!("Label;ID\r\nFail;{}\r\n pass;{}\r\n;{}\r\n", ids[0], ids[1], ids[2]);
    campaign.write("runs.csv", format!("{filled}pass;run-{}\r\n", "0".repeat(32)));
    campaign
        .call("labels --from runs.csv")
        .exits(2)
        .says("line 5: this campaign of learnable has no run 0000");
    campaign
        .call("labels --out runs.csv --no-mutants")
        .exits(2)
        .says("holds labels that the campaign lacks");
    assert_eq!(labels(&campaign).len(), 0);
    campaign.write("runs.csv", filled);
    assert_eq!(
        [(); 2].map(|()| campaign.json("labels --from runs.csv", 0)["changed"].clone()),
        [2, 0]
    );

    campaign.json("export --out data --label-source person", 0);
    let rows = json!(json_lines(&campaign.path("data/traces.jsonl")));
    assert_eq!(each(&rows, "label"), ["fail", "pass"]);
    let failing = input_of(find(&rows, "label", "fail"));
    assert_eq!(ids[0], format!("run-{}", oraclefuzz_trace::dataset::input_id(&failing)));
    campaign.write("runs.csv", format!("id,label\n{},unknown", ids[0]));
    assert_eq!(list(&campaign.json("labels --from runs.csv", 0)["labels"]).len(), 1);
}

#[test]
fn labels_outlast_a_rebuild_and_are_asked_again_if_the_outputs_change() {
    let made = Crate::new("relabelled");
    let harness = r#"oraclefuzz::target!(|n: i8| oraclefuzz::output!("=odd\x1b[2J", oraclefuzz::subject(|| my_lib::of(n))));"#;
    made.write("fuzz/fuzz_targets/relabelled.rs", harness);
    made.write("src/lib.rs", "pub fn of(n: i8) -> i8 { n / 2 }");
    made.call("run relabelled --seed 1 --runs 300").exits(0);
    made.call("labels relabelled --out runs.csv --size 40 --no-mutants").exits(0);
    let sheet = made.read("runs.csv");
    assert!(
        sheet.contains(",\"'-") && sheet.contains(",\"'=odd\\u{1b}") && !sheet.contains(",\"-"),
        "{sheet}"
    );
    made.write("runs.csv", &sheet.replacen("\",\"\",", "\",\"fail\",", 1));
    made.call("labels relabelled --from runs.csv").exits(0);

    for (body, is_stale) in [("std::hint::black_box(n) / 2", false), ("n / 2 + 1", true)] {
        made.write("src/lib.rs", &format!("pub fn of(n: i8) -> i8 {{ {body} }}"));
        made.call("run relabelled --runs 10").exits(0);
        made.call(&format!("labels relabelled --out unanswered-{is_stale}.csv --no-mutants"))
            .exits(0);
        let done = made.call("export relabelled --out data --json").exits(0);
        assert_eq!(
            (&done.json()["counts"]["fail"], done.stderr.contains("have changed since")),
            (&json!(1), is_stale)
        );
        let screen = made.call("review relabelled --no-mutants").exits(0).stdout;
        assert_eq!(
            (screen.contains("labelled fail, when its outputs"), screen.contains('\x1b')),
            (is_stale, false)
        );
    }
}

#[test]
fn the_first_run_is_odd_and_one_answer_labels_its_family() {
    let campaign = unjudged();
    let done = press(&campaign, "review --no-mutants --json", "afq").says("mean + 9000");
    let answered = list(&done.json()["answered"]).len();
    assert!(answered > 2 && answered == labels(&campaign).len(), "{}", done.stderr);
    campaign.json("export --out data --label-source person", 0);
    for row in json_lines(&campaign.path("data/traces.jsonl")) {
        let input = input_of(&row);
        assert!(row["label"] == "fail" && u16::from_le_bytes([input[0], input[1]]) % 37 == 20);
    }
    assert_eq!(campaign.json("findings", 0)["findings"][0]["hits"], 1, "only one run was seen");
}

#[test]
fn a_long_input_is_shown_shrunk_and_only_that_is_labelled() {
    let made = Crate::new("shrunk_for_review");
    made.write("src/lib.rs", "pub fn count(text: &[u8]) -> usize { if text.first() == Some(&b'#') { std::hint::black_box(0) } else { 1 } }");
    made.write(
        "fuzz/fuzz_targets/shrunk_for_review.rs",
        r#"oraclefuzz::target!(|text: &[u8]| oraclefuzz::output!("count", oraclefuzz::subject(|| my_lib::count(text))));"#,
    );
    for n in 0..100 {
        let first = if n % 50 == 0 { '#' } else { 'x' };
        made.write(&format!("fuzz/corpus/shrunk_for_review/{n}"), &format!("{first}{n:0200}"));
    }
    made.call("run shrunk_for_review --runs 0").exits(0);
    let shown = |flag: &str| {
        made.call(&format!("review shrunk_for_review --no-mutants{flag}")).exits(0);
        made.read("fuzz/store/shrunk_for_review/shown")
    };
    let [whole, shrunk] = [" --no-shrinking", ""].map(shown);
    assert!(whole.len() == 201 && shrunk.len() < 20 && shrunk.starts_with('#'), "{shrunk}");
}

#[test]
#[ignore = "needs cargo-mutants"]
fn examples_and_mutants_are_free_labels_that_are_never_stored() {
    let made = Crate::new("free_labels");
    made.write(
        "src/lib.rs",
        "pub fn size(text: &str) -> usize { text.len() + 1 }\n#[test]\nfn sizes() { assert_eq!(size(\"an example\"), 11); }\n",
    );
    made.write(
        "fuzz/fuzz_targets/free_labels.rs",
        r#"oraclefuzz::target!(|text: &str| oraclefuzz::output!("size", oraclefuzz::subject(|| my_lib::size(text))));"#,
    );
    made.call("run free_labels --seed 1 --runs 2000").exits(0);
    made.call("review free_labels --mutants my-lib")
        .exits(0)
        .says("1 example from")
        .says("wrong answers from");
    assert_eq!(made.call("labels free_labels --json").exits(0).json()["labels"], json!([]));
}
