//! Tests `train`, `predict`, `evaluate` and `run --model`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::tool::*;

/// Returns a campaign whose fair sample has been exported as the dataset `data`.
pub fn with_dataset(puzzle: &'static str, seed: u32, flags: &str) -> Campaign {
    let campaign = Campaign::puzzle(puzzle);
    campaign.json(&format!("run --seed {seed} --runs 40000 --max-len 16"), 1);
    campaign.json(&format!("export --out data --origin sample {flags}"), 0);
    campaign
}

/// Runs a command that takes no target, in the campaign's work folder.
pub fn learn(campaign: &Campaign, words: &str) -> Done {
    Done::of(tool().current_dir(&campaign.work).args(words.split_whitespace()))
}

fn f1s(campaign: &Campaign, flags: &str) -> Vec<f64> {
    let answer = learn(campaign, &format!("evaluate data --json {flags}")).exits(0).json();
    list(&answer["results"]).iter().map(|it| it["f1"].as_f64().unwrap()).collect()
}

fn rewrite(campaign: &Campaign, change: impl FnOnce(&mut Vec<Value>)) {
    let mut rows = json_lines(&campaign.path("data/traces.jsonl"));
    change(&mut rows);
    campaign
        .write("data/traces.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
}

#[test]
fn a_model_names_the_faulty_line_and_judges_another_campaign() {
    let [first, second] = [(1, "jsonl"), (2, "parquet")].map(|(seed, format)| {
        with_dataset("learnable", seed, &format!("--failing-rate 2% --format {format}"))
    });
    let few = learn(&first, "train data --out model --max-rows 1000 --json").exits(0).json();
    assert!((8..35).contains(&number(&few["counts"]["fail"])), "the rate holds: {few}");
    let trained = learn(&first, "train data --out model --json").exits(0).json();
    let line = &trained["lines"][0];
    assert_eq!(
        format!("{}:{}", text(&line["file"]), line["line"]),
        place_of("subjects/src/lib.rs", "the wrong case")
    );
    let file = fs::read(first.path("model")).unwrap();
    learn(&first, "train data --out model").exits(0).says("a % 37 == 20");
    assert!(fs::read(first.path("model")).unwrap() == file, "a seed repeats");

    second.write("model", file);
    let predicted = learn(&second, "predict model data --json").exits(0).json();
    second.json("export --out data --origin sample --failing-rate 2%", 0);
    let rows = json_lines(&second.path("data/traces.jsonl"));
    assert_eq!(rows.len(), list(&predicted["predictions"]).len());
    for (row, guess) in rows.iter().zip(list(&predicted["predictions"])) {
        assert_eq!((&row["id"], &row["label"]), (&guess["id"], &guess["label"]));
    }
    assert_eq!(
        learn(&second, "predict model data --json").json(),
        predicted,
        "either format gives the same"
    );
}

#[test]
fn the_table_has_the_papers_rows_and_shuffled_labels_teach_nothing() {
    let campaign = with_dataset("learnable", 1, "--failing-rate 10% --size 1500");
    let answer = learn(&campaign, "evaluate data --json --curves curves.svg").exits(0).json();
    let rows = Vec::from_iter(
        list(&answer["results"])
            .iter()
            .map(|it| format!("{} {}", text(&it["model"]), text(&it["features"]))),
    );
    let expected =
        "lr bc1,lr bc2,svc bc1,svc bc2,rf bc1,rf bc2,gru seq,lstm seq,cluster bc2,boost all";
    assert_eq!(rows.join(","), expected);
    for result in list(&answer["results"]).iter().filter(|it| it["model"] != "cluster") {
        assert_eq!(
            ["precision", "recall", "accuracy", "f1"].map(|key| &result[key]),
            [&json!(1.0); 4],
            "{result}"
        );
    }
    let labels = |name| number(&find(&answer["curves"]["strategies"], "strategy", name)["labels"]);
    assert!(labels("confidence+") < labels("random"), "{}", answer["curves"]["strategies"]);
    let plot = fs::read_to_string(campaign.path("curves.svg")).unwrap();
    assert_eq!(
        roxmltree::Document::parse(&plot)
            .unwrap()
            .descendants()
            .filter(|it| it.has_tag_name("polyline"))
            .count(),
        3
    );

    // Ids are hashes, so sorting by them shuffles the rows, and each row gets a random label.
    rewrite(&campaign, |rows| {
        let labels = Vec::from_iter(rows.iter().map(|row| row["label"].clone()));
        rows.sort_by_key(|row| text(&row["id"]).chars().rev().collect::<String>());
        rows.iter_mut().zip(labels).for_each(|(row, label)| row["label"] = label);
    });
    assert_at_chance(&f1s(&campaign, ""));
}

#[test]
fn svc_is_refused_past_its_limit_and_evaluate_goes_on_without_it() {
    let campaign = with_dataset("learnable", 1, "--size 10");
    // Each row takes the edges that are the set bits of its number.
    let row = |nth: u32| {
        let edges = Vec::from_iter((0..16).filter(|bit| nth >> bit & 1 == 1));
        let label = ["pass", "fail"][nth as usize % 2];
        json!({ "label": label, "input": format!("{nth:08}"), "edges": edges })
    };
    rewrite(&campaign, |rows| *rows = (0..16_000).map(row).collect());
    for words in ["train data --out model --model svc", "evaluate data --model svc"] {
        learn(&campaign, words).exits(2).says("at most 10000 runs");
    }
    let done = learn(&campaign, "evaluate data --model svc,lr --features bc1 --json").exits(0);
    assert_eq!(each(&done.says("warning: skipped svc on bc1").json()["results"], "model"), ["lr"]);
}

/// Asserts that no model does better than guessing. When 10% of runs fail, the best guess is to
/// suspect every run, for an F1 of 0.18. The bound leaves room for luck on a few dozen failing
/// rows, since the sample changes with the compiler.
#[track_caller]
fn assert_at_chance(f1s: &[f64]) {
    assert!(f1s.len() > 1 && f1s.iter().all(|&f1| f1 < 0.3), "{f1s:?}");
}

#[test]
fn an_oracle_that_is_a_hash_of_the_input_cannot_be_learned() {
    let campaign = with_dataset("coin", 1, "--failing-rate 10% --size 2000");
    assert_at_chance(&f1s(&campaign, ""));
    assert_at_chance(&f1s(&campaign, "--model novelty,rules"));
}

#[test]
fn sequence_models_and_ngrams_see_an_order_that_counts_do_not() {
    let campaign = with_dataset("order", 1, "--failing-rate 10% --size 2000");
    let in_order = f1s(&campaign, "--model gru,lstm");
    assert!(in_order.len() == 2 && in_order.iter().all(|&f1| f1 > 0.95), "{in_order:?}");
    assert_at_chance(&f1s(&campaign, "--model lr,svc,rf,boost --features bc2"));
    let ngrams = f1s(&campaign, "--model boost --features ngrams");
    assert!(ngrams[0] > 0.4, "{ngrams:?}");
}

#[test]
fn novelty_clusters_and_the_approximator_need_no_label() {
    let campaign = with_dataset("learnable", 1, "--failing-rate 2%");
    let failing = Vec::from_iter(
        json_lines(&campaign.path("data/traces.jsonl")).iter().map(|row| row["label"] == "fail"),
    );
    rewrite(&campaign, |rows| rows.iter_mut().for_each(|row| row["label"] = json!("unknown")));
    let suspected = |flags: &str| {
        learn(&campaign, &format!("train data --out model --model {flags}")).exits(0);
        let answer = learn(&campaign, "predict model data --json").exits(0).json();
        Vec::from_iter(list(&answer["predictions"]).iter().map(|it| it["label"] == "fail"))
    };
    assert!(suspected("cluster") == failing);
    let odd = suspected("novelty");
    let found = odd.iter().zip(&failing).filter(|(odd, fails)| **odd && **fails).count();
    assert!(2 * found > odd.iter().filter(|it| **it).count(), "{found}");
    assert!(suspected("approximator --threshold 3000") == failing);
    assert!(!suspected("approximator --threshold 20000").contains(&true));
    learn(&campaign, "train data --out model --model approximator --threshold 3000")
        .says("\"mean\" is off by more than 3000");
    let mut unjudged = Campaign::puzzle("learnable");
    unjudged.environment.push(("ORACLE", "none"));
    unjudged.write("corpus/learnable/one", [0xa8, 0x61, 0x88, 0x13]);
    unjudged.write("corpus/learnable/two", [0xa3, 0x61, 0x8d, 0x13]);
    let run = unjudged.json(
        &format!("run --runs 0 --model-every 1 --model {}", campaign.path("model").display()),
        0,
    );
    let [suspect] = list(&run["findings"]) else { panic!("{run:#}") };
    assert!(
        text(&suspect["note"]).starts_with("output \"mean\" is 24000, and about 1"),
        "{suspect}"
    );
    learn(&campaign, "evaluate data --model cluster").exits(2).says("scored against labels");
    let own = suspected("approximator");
    assert!(own.iter().zip(&failing).all(|(own, fails)| own >= fails));
    assert!(own.iter().filter(|it| **it).count() < 2 * failing.iter().filter(|it| **it).count());
}

#[test]
fn a_dataset_that_cannot_be_learned_from_has_its_cause_named() {
    let campaign = with_dataset("learnable", 1, "--failing-rate 10% --size 100");
    let whole = fs::read_to_string(campaign.path("data/traces.jsonl")).unwrap();
    learn(&campaign, "train data --out model").exits(0);
    let model = fs::read(campaign.path("model")).unwrap();
    let cut_short = whole.replace(
        r#""failed":["is the mean"],"origin":"sample","cut_short":false"#,
        r#""cut_short":true"#,
    );
    for (rows, cause) in [
        (String::new(), "is empty"),
        (whole.replace("\"fail\"", "\"pass\""), "only one label: all 100 labelled runs pass"),
        (
            whole.replacen("\"edges\":[", "\"edges\":[\"x\",", 1),
            "traces.jsonl, line 1: invalid type",
        ),
        (whole.replace("\"fail\"", "\"unknown\""), "10 rows are labelled unknown"),
        (whole.replacen("\"calls\":[0", "\"calls\":[99", 1), "line 1: `calls` must be"),
        (cut_short, "--keep-cut-short"),
    ] {
        campaign.write("data/traces.jsonl", rows);
        learn(&campaign, "train data --out model").exits(2).says(cause);
        learn(&campaign, "evaluate data").exits(2).says(cause);
    }
    assert!(fs::read(campaign.path("model")).unwrap() == model);

    campaign.json("export --out data --no-operands", 0);
    campaign.write("torn", &model[..model.len() - 1]);
    for (words, cause) in [
        ("predict model data", "without --no-operands"),
        ("train data --out new --features operands", "without --no-operands"),
        ("train data --out new --model gru --features bc2", "gru cannot take the features bc2"),
        ("train data --out data/manifest.json", "is not a model"),
        ("train data/traces.jsonl --out new", "the whole folder"),
        ("evaluate data --curves model", "ends in .svg"),
        ("predict torn data", "cut short or damaged"),
        ("evaluate data --test data", "that is not trained on"),
    ] {
        learn(&campaign, words).exits(2).says(cause);
    }
}

#[test]
fn recall_is_given_for_each_oracle_and_cause_and_probabilities_follow_the_failing_rate() {
    let campaign = with_dataset("learnable", 1, "--failing-rate 10%");
    let cause = campaign.json("triage", 0)["findings"][0]["causes"][0]["id"].clone();
    campaign.json("export --out data --origin sample --failing-rate 10% --size 1000", 0);
    learn(&campaign, "train data --out model").exits(0);
    // Another oracle fails a few runs that the model has learned to pass.
    rewrite(&campaign, |rows| {
        for row in rows.iter_mut().filter(|it| it["label"] == "pass").take(3) {
            (row["label"], row["failed"]) = (json!("fail"), json!(["rare"]));
        }
    });
    learn(&campaign, "predict model data").exits(0).says("rare").says("Probability");
    let predicted = learn(&campaign, "predict model data --json").json();
    let recalls =
        ["is the mean", "rare"].map(|it| &find(&predicted["oracles"], "name", it)["recall"]);
    assert_eq!(recalls, [1.0, 0.0]);
    assert_eq!(find(&predicted["causes"], "name", text(&cause))["recall"], 1.0);

    // No feature tells of this oracle, so a run's chance is the failing rate itself, whatever the model's score.
    let coin = with_dataset("coin", 1, "--failing-rate 30% --size 1000");
    // The export's rate also counts if the campaign itself saw no failure, as when its checks were written later.
    let mut manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(coin.path("data/manifest.json")).unwrap()).unwrap();
    manifest["sampling"]["runs"]["fail"] = 0.into();
    coin.write("data/manifest.json", manifest.to_string());
    learn(&coin, "train data --out model --model lr --features bc2").exits(0);
    for (flag, rate) in [("", 0.3), ("--failing-rate 2%", 0.02)] {
        let predicted = learn(&coin, &format!("predict model data --json {flag}")).exits(0).json();
        let all = list(&predicted["predictions"]);
        let mean = |key: &str| {
            all.iter().map(|it| it[key].as_f64().unwrap()).sum::<f64>() / all.len() as f64
        };
        assert!(
            (mean("probability") / rate - 1.0).abs() < 0.1 && mean("score") > 0.4,
            "{}",
            mean("probability")
        );
    }
}

#[test]
fn rows_that_fail_more_often_than_the_campaigns_runs_are_said_to_flatter() {
    let campaign = with_dataset("learnable", 1, "--label pass,fail");
    learn(&campaign, "train data --out model").exits(0);
    let warnings = || {
        ["evaluate data --model boost --json", "predict model data --json"].map(|it| {
            learn(&campaign, it).exits(0).json()["warnings"].to_string().contains("flatters")
        })
    };
    assert_eq!(warnings(), [true; 2]);
    campaign.json("export --out data --origin sample --failing-rate 10%", 0);
    assert_eq!(warnings(), [false; 2]);
}

#[test]
fn a_models_rule_becomes_a_check_that_finds_the_bug() {
    let made = Crate::new("ruled");
    made.write(
        "src/lib.rs",
        "pub fn lower(a: u8, b: u8) -> u8 { if a % 16 == 3 { a.max(b) } else { a.min(b) } }",
    );
    let harness = |check: &str| {
        let text = format!(
            "use oraclefuzz::*;\ntarget!(|(a, b): (u8, u8)| {{\nlet low = subject(|| my_lib::lower(a, b));\noutput!(\"low\", low);\n{check}\n}});"
        );
        made.write("fuzz/fuzz_targets/ruled.rs", &text);
    };
    harness("check_eq!(\"least\", low, a.min(b));");
    made.call("run ruled --seed 1 --runs 20000").exits(1);
    made.call("export ruled --out data").exits(0);
    made.call("train data --out model").exits(0).says("In short, the model suspects a run");
    let rule = crate::pinned_output::pin(
        "rule",
        made.call("rule ruled --model model --json").exits(0).json(),
    );
    let statements = list(&rule["checks"]["statements"]);
    assert!(statements.iter().all(|it| it["after_line"] == 4), "{rule:#}");
    assert_eq!(rule["checks"]["passing_rejected"], 0);
    // This oracle passes the very runs that the checks reject.
    harness("check!(\"is one of them\", low == a || low == b);");
    made.call("rule ruled --model model").exits(0).says("that you or the oracles have passed");
    harness(&String::from_iter(statements.iter().map(|it| text(&it["code"]))));
    made.call("run ruled --seed 2 --runs 20000 --work-dir second").exits(1);
    made.edit("src/lib.rs", "a.max(b)", "a.min(b)");
    made.call("run ruled --seed 2 --runs 20000 --work-dir third").exits(0);
}

fn with_model(oracle: &'static str) -> Campaign {
    let (teacher, mut campaign) =
        (with_dataset("learnable", 1, "--failing-rate 2%"), Campaign::puzzle("learnable"));
    learn(&teacher, "train data --out model").exits(0);
    campaign.write("model", fs::read(teacher.path("model")).unwrap());
    campaign.environment.push(("ORACLE", oracle));
    campaign
}

#[test]
fn a_models_hits_are_suspects_that_fail_no_run_and_become_no_label() {
    let mut campaign = with_model("none");
    let run = campaign.json("run --seed 2 --runs 50000 --model model", 0);
    let [suspect] = list(&run["findings"]) else { panic!("{run:#}") };
    assert_eq!(
        json!([suspect["kind"], suspect["rank"], suspect["hits"]]),
        json!(["suspect", 1, run["model"]["suspected"]])
    );
    assert_eq!(text(&suspect["location"]), place_of("subjects/src/lib.rs", "the wrong case"));
    assert_eq!(
        (&run["executions"], &run["labels"]["unknown"]),
        (&json!(50000), &json!(50000)),
        "tracing is no run"
    );
    assert_eq!(campaign.json("findings", 0)["findings"], run["findings"]);
    campaign.call(&format!("show {}", text(&suspect["id"]))).exits(0).says("subjects::mean");
    let manifest = campaign.json("export --out data", 0);
    assert_eq!(manifest["counts"]["unknown"], manifest["rows"]);
    let predicted = learn(&campaign, "predict model data --json").exits(0).json();
    let id = text(&suspect["input"]).rsplit('/').next().unwrap();
    assert_eq!(find(&predicted["predictions"], "id", id)["probability"], suspect["probability"]);

    campaign.environment.clear();
    assert_eq!(campaign.replay(&[fs::read(text(&suspect["input"])).unwrap()])[0]["label"], "fail");
    crate::review::press(&campaign, "review --pool 50 --no-mutants", "p");
    assert_eq!(campaign.json("findings", 0)["findings"], json!([]), "a person has the last word");
}

#[test]
fn a_model_picks_the_runs_for_a_slow_oracle() {
    let campaign = with_model("slow");
    let run =
        campaign.json("run --seed 2 --runs 50000 --model model --model-picks --model-every 8", 1);
    assert_eq!(each(&run["findings"], "kind"), ["oracle"]);
    let [passed, failed] = ["passed", "failed"].map(|key| number(&run["oracles"][0][key]));
    assert!(passed < 5 && failed > 20, "{}", run["oracles"]);
    assert_eq!(campaign.json("export --out data", 0)["sampling"]["runs"]["unknown"], 0);
    let plain = campaign.json("run --seed 2 --runs 1000", 1);
    assert!(number(&plain["oracles"][0]["passed"]) > 100, "{plain}");
}

fn python(campaign: &Campaign, script: &str, arguments: &[&str]) -> String {
    let script = harnesses().with_file_name(script);
    Done::of(Command::new("python3").current_dir(&campaign.work).arg(script).args(arguments))
        .exits(0)
        .stdout
}

#[test]
#[ignore = "needs Python with pyarrow and scikit-learn"]
fn the_manuals_example_trains_on_parquet() {
    let campaign =
        with_dataset("learnable", 1, "--failing-rate 2% --format parquet --matrix seq,bc2");
    let printed = python(&campaign, "docs/examples/forest.py", &["data"]);
    assert!(
        printed.starts_with("F1: 1.00\nHeaviest line: ")
            && printed.contains("subjects/src/lib.rs:"),
        "{printed}"
    );

    let before = learn(&campaign, "train data --out model --json").exits(0).json();
    let script = "import numpy, scipy.io, pyarrow.parquet as pq\n\
        rows, seq, bc2 = pq.read_table('data/traces.parquet'), numpy.load('data/seq.npy'), scipy.io.mmread('data/bc2.mtx')\n\
        columns = pq.read_table('data/edges.parquet')['edge'].to_numpy()\n\
        assert [list(columns[row[row >= 0]]) for row in seq] == rows['edges'].to_pylist()\n\
        assert (numpy.eye(len(columns) + 1, len(columns))[seq].sum(1) == bc2.toarray()).all()\n\
        assert [['pass', 'fail'][it] for it in numpy.load('data/labels.npy')] == rows['label'].to_pylist()\n\
        pq.write_table(rows.sort_by('id'), 'data/traces.parquet')";
    Done::of(Command::new("python3").current_dir(&campaign.work).args(["-c", script])).exits(0);
    assert_eq!(
        learn(&campaign, "train data --out model --json").exits(0).json()["lines"],
        before["lines"]
    );
}

#[test]
#[ignore = "needs Python with scikit-learn"]
fn the_classical_models_agree_with_scikit_learns() {
    let [train, test] = [1, 2].map(|seed| {
        let campaign = Campaign::new(harnesses().join("demo"), "jaro");
        campaign.json(&format!("run --seed {seed} --runs 300000 --max-len 24"), 1);
        campaign.json("export --out data --origin sample --failing-rate 10% --size 3000 --matrix bc1,bc2 --no-operands", 0);
        campaign
    });
    let other = test.path("data");
    let arguments = [env!("CARGO_BIN_EXE_cargo-oraclefuzz"), "data", other.to_str().unwrap(), "30"];
    let printed = python(&train, "fuzzer/benches/learned/peer.py", &arguments);
    let results: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(list(&results).len(), 6);
    for result in list(&results) {
        let [ours, theirs] = ["f1", "peer_f1"].map(|key| result[key].as_f64().unwrap());
        // Two forests draw different random trees, and one common trace near the boundary can swing a forest's F1.
        let allowed = 0.03 + 3.0 * result["gap_error"].as_f64().unwrap();
        assert!(theirs > 0.2 && (ours - theirs).abs() < allowed, "{result}");
    }
}
