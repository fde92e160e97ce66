//! Tests models that are outside programs, and the Python package.

use std::process::Command;

use serde_json::{Value, json};

use crate::learning::with_dataset;
use crate::tool::*;

/// A model that suspects each run whose first number is 20 more than a multiple of 37. It keeps what it is sent, and first does
/// what its argument says with each run's position.
const JUDGE: &str = r#"
read -r hello; echo '{"protocol": 1}'; nth=0
while read -r line; do
    printf '%s\n' "$line" >> sent; nth=$((nth + 1)); eval "$1"
    a=${line#*'"decoded":"('}
    echo "{\"probability\": $((${a%%,*} % 37 == 20)), \"note\": \"by its first number\"}"
done"#;

fn call(campaign: &Campaign, arguments: &[&str]) -> Done {
    let package = harnesses().with_file_name("python");
    let mut command = tool();
    command.current_dir(&campaign.work).env("PYTHONPATH", package);
    Done::of(command.args(arguments).arg("--json"))
}

#[test]
fn a_program_judges_a_dataset_and_a_campaign_and_never_sees_a_label() {
    let mut campaign = with_dataset("learnable", 1, "--failing-rate 10% --size 200");
    campaign.write("judge.sh", JUDGE);
    let model = "program:sh judge.sh";
    let predicted = call(&campaign, &["predict", model, "data"]).exits(0).json();
    assert_eq!(
        predicted["oracles"],
        json!([{ "name": "is the mean", "failing": 20, "found": 20, "recall": 1.0 }])
    );
    let sent = json_lines(&campaign.path("sent"));
    assert_eq!(sent.len(), 200);
    assert!(sent.iter().all(|it| it["run"]["edges"].is_array() && it["run"]["label"].is_null()));
    assert!(!json!(sent).to_string().contains("is the mean"));
    let done = call(&campaign, &["evaluate", "data", "--model", model]).exits(0);
    assert_eq!(done.stderr.matches("does not learn here").count(), 1);
    assert_eq!(done.json()["results"][0]["f1"], 1.0);

    campaign = Campaign::puzzle("learnable");
    campaign.environment.push(("ORACLE", "none"));
    campaign.write("judge.sh", JUDGE);
    let mut run = campaign.command("run --seed 1 --runs 20000 --json");
    let run = Done::of(run.args(["--model", model])).exits(0).json();
    let [suspect] = list(&run["findings"]) else { panic!("{run:#}") };
    assert_eq!([&suspect["kind"], &suspect["note"]], ["suspect", "by its first number"]);
}

#[test]
fn a_program_that_dies_stalls_or_talks_nonsense_gives_no_verdict() {
    let mut campaign = with_dataset("learnable", 1, "--failing-rate 10% --size 20");
    campaign.write("judge.sh", JUDGE);
    let predict = |fault: &str| {
        let model = format!("program:sh judge.sh '{fault}'");
        call(&campaign, &["predict", &model, "data", "--model-timeout", "1s"])
    };
    for (fault, cause) in [
        ("exit 3", "exit"),
        // The test would wait for the script's child, if that were left running.
        ("sleep 600", "stalled for 1s"),
        ("echo thinking", "should log to stderr"),
        (r#"echo {\"probability\":2}"#, "outside 0 to 1"),
        (r#"echo {\"probability\":1,\"id\":0}"#, "`id` of another run"),
    ] {
        let done = predict(&format!("[ $nth = 12 ] && {fault}")).exits(0).says(cause);
        let labels = list(&done.json()["predictions"]).to_vec();
        let unknown = Vec::from_iter((0..20).filter(|&at| labels[at]["label"] == "unknown"));
        assert_eq!((unknown, &labels[11]["probability"]), (vec![11], &Value::Null), "{fault}");
    }
    // The verdict of the first of two lines counts, but the second is no verdict on the next run.
    let twice = predict(
        r#"[ $nth = 12 ] && printf "%s\n%s\n" {\"probability\":0} {\"probability\":1} && continue"#,
    );
    assert_eq!(twice.says("answers no message").json()["predictions"][12]["label"], "unknown");
    call(&campaign, &["evaluate", "data", "--model", "program:sh judge.sh exit"]).exits(2);
    assert_eq!(predict("exit").exits(2).json()["unknown"], 20);
    call(&campaign, &["predict", "program:no-such-program", "data"])
        .exits(2)
        .says("no-such-program");

    campaign.environment.push(("ORACLE", "none"));
    let mut run = campaign.command("run --seed 1 --runs 5000 --json");
    let run = Done::of(run.args(["--model", "program:sh judge.sh exit"])).says("warning").json();
    assert_eq!(run["model"]["suspected"], 0, "{run:#}");
    assert!(number(&run["model"]["runs"]) > 0 && run["model"]["unknown"] == run["model"]["runs"]);
    // The time that a run waits for the model is not the subject's.
    let mut run =
        campaign.command("run --seed 1 --runs 5000 --json --timeout 300ms --model-timeout 700ms");
    let done = Done::of(run.args(["--model", "program:sh judge.sh 'sleep 600'"]));
    let run = done.says("stalled").says("no further run").exits(0).json();
    assert!(!each(&run["findings"], "kind").contains(&"timeout"), "{run:#}");
}

#[test]
#[ignore = "needs Python with pandas, pyarrow and scikit-learn"]
fn the_python_package_loads_both_encodings_and_serves_a_model() {
    let campaign = with_dataset("learnable", 1, "--failing-rate 10% --size 300");
    campaign.json("export --from data --out table --format parquet", 0);
    let script = "import oraclefuzz\n\
        data, table = oraclefuzz.load('data'), oraclefuzz.load('table')\n\
        assert data.runs == table.runs and data.edges == table.edges and data.runs[0].operands\n\
        frame = data.to_pandas()\n\
        a, b = zip(*map(eval, frame['decoded']))\n\
        assert list(frame['output.mean'] != [(x + y) // 2 for x, y in zip(a, b)]) == list(data.labels() == 1)\n\
        assert data.labels().sum() == 30 and data.matrix().sum() == sum(len(it.edges) for it in data.runs)\n\
        tokens, _ = data.sequences(64)[0]\n\
        assert [data.edges[it - 2].edge for it in tokens if it] == data.runs[0].edges";
    let mut python = Command::new("python3");
    python.current_dir(&campaign.work).env("PYTHONPATH", harnesses().with_file_name("python"));
    Done::of(python.args(["-c", script])).exits(0);

    campaign.write(
        "forest.py",
        "import oraclefuzz\nfrom sklearn.tree import DecisionTreeClassifier\n\
         data, tree = oraclefuzz.load('data'), DecisionTreeClassifier()\n\
         train = lambda runs: print(tree.fit(data.matrix(runs=runs), [it.label == 'fail' for it in runs]))\n\
         oraclefuzz.serve(lambda run: tree.predict_proba(data.matrix(runs=[run]))[0, 1], train)",
    );
    let arguments = ["evaluate", "data", "--model", "program:python3 forest.py"];
    let result = &call(&campaign, &arguments).exits(0).json()["results"][0];
    assert_eq!(json!([result["f1"], result["unknown"]]), json!([1.0, 0]));
}
