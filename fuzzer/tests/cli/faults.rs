//! Subjects that kill their worker.

use serde_json::json;

use crate::tool::*;

#[test]
fn each_fault_leaves_its_input_and_the_campaign_goes_on() {
    let campaign = Campaign::puzzle("faults");
    // The time limit is generous, so that memory runs out first on a slow machine too.
    let run = campaign.json("run --seed 1 --runs 100000 --timeout 2s --memory 64MiB", 1);
    let found = |input: &str| {
        let findings = list(&run["findings"]).iter();
        let same =
            findings.filter(|it| std::fs::read(text(&it["input"])).unwrap() == input.as_bytes());
        json!(same.map(|it| [&it["oracle"], &it["key"], &it["flaky"]]).collect::<Vec<_>>())
    };
    assert_eq!(
        found("abort"),
        json!([["before the fault", null, false], ["crash", "SIGABRT", false]])
    );
    assert_eq!(found("segv"), json!([["crash", "SIGSEGV", false]]));
    assert_eq!(found("recurse"), json!([["crash", "stack overflow", false]]));
    assert_eq!(found("exit"), json!([["exit", null, false]]));
    assert_eq!(found("hang"), json!([["timeout", null, false]]));
    assert_eq!(found("grow"), json!([["memory", null, false]]));
    find(&run["findings"], "oracle", "after many faults");
    assert_eq!(
        find(&run["findings"], "key", "SIGABRT")["location"],
        place_of("src/bin/faults.rs", "aborts")
    );
    assert_eq!((list(&run["findings"]).len(), &run["executions"]), (8, &json!(100_000)));

    // The fatal inputs are known now, so a second call spends no worker on them.
    let again = campaign.json("run --seed 1 --runs 100000 --timeout 2s --memory 64MiB", 1);
    assert_eq!(
        (each(&again["findings"], "id"), &again["restarts"]),
        (each(&run["findings"], "id"), &json!(0))
    );
}

#[test]
fn a_fatal_seed_costs_no_other_seed() {
    let campaign = Campaign::puzzle("faults");
    for seed in ["segv", "abort", "abort, retry, fail"] {
        campaign.write(&format!("seeds/{seed}"), seed);
    }
    let run = campaign.json("run --runs 0 --seeds seeds", 1);
    assert_eq!(
        each(&run["findings"], "oracle"),
        ["after many faults", "before the fault", "crash", "crash"]
    );
}

#[test]
fn replay_goes_on_after_a_fault() {
    let runs = Campaign::puzzle("faults").replay(&["segv", "fine", "exit", "fine"]);
    assert_eq!(
        json!(runs.iter().map(|run| &run["failed"]).collect::<Vec<_>>()),
        json!([["crash"], [], ["exit"], []])
    );
}

#[test]
fn an_input_still_running_at_the_end_is_kept_and_is_a_warning() {
    let campaign = Campaign::puzzle("faults");
    campaign.write("seeds/hang", "hang");
    campaign
        .call("run --time 500ms --timeout 1h --seeds seeds")
        .exits(0)
        .says("may hang")
        .says("INCONCLUSIVE");
    assert_eq!(campaign.corpus(), [b"hang"]);
}
