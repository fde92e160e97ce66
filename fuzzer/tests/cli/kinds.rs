//! Tests that each kind of oracle finds its puzzle's planted bug, and is silent on the fixed twin.
//!
//! A *puzzle* is a tiny target with a planted bug. Its *twin* is the same target with `FIXED` set,
//! which removes the bug.

use serde_json::{Value, json};

use crate::tool::*;

pub fn puzzle(target: &'static str) -> Campaign {
    Campaign::new(harnesses().join("kinds"), target)
}

/// Fuzzes a puzzle, and returns its findings. Asserts that its twin has no finding and no warning.
#[track_caller]
pub fn solve(target: &'static str, flags: &str) -> Value {
    let (mut twin, call) = (puzzle(target), format!("run --seed 1 {flags}"));
    twin.environment.push(("FIXED", "1"));
    let quiet = twin.json(&call, 0);
    assert_eq!((&quiet["findings"], &quiet["warnings"]), (&json!([]), &json!([])));
    puzzle(target).json(&call, 1)["findings"].clone()
}

#[track_caller]
fn evidence<'a>(findings: &'a Value, oracle: &str) -> &'a Value {
    &find(findings, "oracle", oracle)["evidence"]
}

#[test]
fn a_reference_diff() {
    assert!(
        text(&evidence(&solve("diff", "--runs 20000"), "splits as std does")["subject"])
            .contains("\\t")
    );
    let findings = solve("tolerance", "--runs 20000");
    assert_ne!(
        evidence(&findings, "near std's")["subject"],
        evidence(&findings, "near std's")["reference"]
    );
}

#[test]
fn a_vote_names_its_outlier() {
    assert_eq!(each(&solve("vote", "--runs 5000"), "key"), ["shifting"]);
}

#[test]
fn an_outside_program() {
    assert!(text(&solve("program", "--runs 2000")[0]["decoded"]).starts_with('-'));
}

#[test]
fn an_outside_program_that_dies_or_hangs_gives_unknown_and_a_warning() {
    for (trouble, warning) in [("exit", "`sh` died"), ("sleep 60", "`sh` gave no answer")] {
        let mut campaign = puzzle("program");
        campaign.environment.extend([("FIXED", "1"), ("TROUBLE", trouble)]);
        let runs = campaign.replay(&[[8, 0], [0, 0], [9, 0]]);
        assert_eq!(
            runs.iter().map(|run| text(&run["label"])).collect::<Vec<_>>(),
            ["pass", "unknown", "pass"]
        );
        let run = campaign.json("run --seed 1 --runs 2 --timeout 20s", 0);
        assert!(text(&run["warnings"][0]).contains(warning), "{run}");
        assert_eq!(
            (&run["oracles"][0]["unknown"], &run["oracles"][0]["passed"]),
            (&json!(1), &json!(1))
        );
    }
}

#[test]
fn metamorphic_relations() {
    let findings = solve("relations", "--runs 500000");
    assert_eq!(
        each(&findings, "oracle"),
        ["deterministic", "idempotent", "ignores case", "round trip"]
    );
    let case = evidence(&findings, "ignores case");
    assert!(text(&case["source"]).contains('Q') && !text(&case["follow-up"]).contains('Q'));
}

#[test]
fn contracts_in_the_subjects_own_code() {
    let findings = solve("contracts", "--runs 50000");
    assert_eq!(
        each(&findings, "oracle"),
        ["is not empty", "removes one", "unknown operation", "within its capacity"]
    );
    assert!(text(&evidence(&findings, "removes one")["message"]).contains("7] to ["));
    // A broken precondition is the caller's fault alone.
    assert_eq!(puzzle("contracts").replay(&[[100]])[0]["failed"], json!(["is not empty"]));
    // The subject takes the same path whether or not the precondition was broken, so the traces
    // must end alike.
    let ending = |input: &[u8]| {
        list(&puzzle("contracts").trace(input)["edges"])
            .iter()
            .rev()
            .take(3)
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(ending(&[100, 1, 1, 100]), ending(&[254, 1, 1, 100]));
    let done =
        puzzle("contracts").call("run --seed 1 --runs 50000").says("sometimes!(\"wishful\")");
    assert!(!done.stderr.contains("sometimes!(\"pushes when full\")"));
}

#[test]
fn a_model_names_the_first_step_that_diverges() {
    solve("model", "--runs 20000");
    // Push 1, pop, push 2 to 5, then pop five times. The push of 5 overwrites the 4.
    let steps: [&[u8]; 3] =
        [&[1, 1, 1, 1, 0], &[1, 1, 2, 1, 1, 3, 1, 1, 4, 1, 1, 5], &[1, 0, 1, 0, 1, 0, 1, 0, 1, 0]];
    let evidence = &puzzle("model").replay(&[steps.concat()])[0]["failures"][0]["evidence"];
    assert_eq!(
        json!([evidence["step 9 of 11"], evidence["subject"], evidence["model"]]),
        json!(["None", "Some(5)", "Some(4)"])
    );
}

#[test]
fn rules_about_an_event_log() {
    let all = ["always", "never", "precedes", "state machine", "within steps", "within time"];
    assert_eq!(each(&solve("log", "--runs 20000"), "oracle"), all);
}

#[test]
fn budgets() {
    let findings = solve("budgets", "--runs 100000");
    assert_eq!(each(&findings, "oracle"), ["linear memory", "linear time"]);
    let run = &puzzle("budgets").replay(&[[0x10, 0x00]])[0];
    assert_eq!(run["failures"][0]["evidence"]["used"], "4096 bytes");
    // Measuring a cost again leaves no mark on the trace.
    assert_eq!(list(&puzzle("budgets").trace(&[0x10, 0x00])["calls"]).len(), 2);
}

/// This puzzle stands apart from the other budgets, because a clock keeps a seed from repeating.
#[test]
fn a_budget_by_the_clock() {
    assert_eq!(each(&solve("clock", "--runs 30000 --stop-on-finding"), "oracle"), ["prompt"]);
}

#[test]
fn a_weighted_heuristic() {
    assert!(
        text(&evidence(&solve("heuristic", "--runs 5000"), "looks like results")["factors"])
            .contains("-1  form: missing")
    );
}

#[test]
fn a_users_own_kind_has_keys_and_those_are_capped() {
    let findings = solve("custom", "--runs 20000 --jobs 2");
    let keys = |oracle: &str| {
        Vec::from_iter(
            list(&findings).iter().filter(|it| it["oracle"] == oracle).map(|it| text(&it["key"])),
        )
    };
    assert!(
        keys("sorts").len() == 2
            && keys("sorts").contains(&"length")
            && keys("sorts").contains(&"order")
    );
    assert_eq!(keys("a key for each input").len(), 101);
    assert_eq!(find(&findings, "key", "(further keys)")["flaky"], false);
}

#[test]
fn steering_solves_what_coverage_alone_does_not() {
    solve("steering", "--runs 1000000");
    for seed in 1..=3 {
        let campaign = puzzle("steering");
        campaign.json(&format!("run --seed {seed} --runs 1000000"), 1);
        // The corpus has dropped the inputs that came near to failing, once others came nearer.
        assert!(campaign.corpus().len() < 40, "{}", campaign.corpus().len());
        puzzle("steering").json(&format!("run --seed {seed} --runs 1000000 --no-steering"), 0);
    }
}

#[test]
fn a_diff_keeps_an_input_for_each_kind_of_outcome() {
    let signs = |flags: &str| {
        let campaign = puzzle("outcomes");
        campaign.json(&format!("run --seed 1 --runs 20000{flags}"), 0);
        std::collections::BTreeSet::from_iter(
            campaign.corpus().iter().filter_map(|input| Some(input.first()?.cmp(&7))),
        )
        .len()
    };
    assert_eq!(signs(""), 3);
    assert!(signs(" --no-steering") < 3);
}
