//! Tests subjects that kill their worker.

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

#[test]
fn each_fault_leaves_its_input_and_the_campaign_goes_on() {
    let campaign = Campaign::puzzle("faults");
    // The timeout is generous, so that `grow` runs out of memory first on a slow machine too.
    // The words that are slow to kill are given as seeds, because a seed is never given up early as a hang.
    for word in ["grow", "recurse", "thread", "huge"] {
        campaign.write(&format!("corpus/faults/{word}"), word);
    }
    let run = campaign.json("run --seed 1 --runs 100000 --timeout 6s --memory 64MiB", 1);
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
    assert_eq!(found("thread"), json!([["crash", "stack overflow", false]]));
    assert_eq!(found("huge"), json!([["memory", "allocation in faults::run", false]]));
    assert_eq!(found("exit"), json!([["exit", null, false]]));
    assert_eq!(found("hang"), json!([["timeout", null, false]]));
    assert_eq!(found("grow"), json!([["memory", null, false]]));
    find(&run["findings"], "oracle", "after many faults");
    assert_eq!(
        find(&run["findings"], "key", "SIGABRT")["location"],
        place_of("src/bin/faults.rs", "aborts")
    );
    assert_eq!((list(&run["findings"]).len(), &run["executions"]), (10, &json!(100_000)));

    // The fatal inputs are known now, so a second call spends no worker on them.
    let again = campaign.json("run --seed 1 --runs 100000 --timeout 6s --memory 64MiB", 1);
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
        .call("run --time 15s --timeout 1h --seeds seeds")
        .exits(0)
        .says("may hang")
        .says("INCONCLUSIVE");
    assert_eq!(campaign.corpus(), [b"hang"]);
}

#[test]
fn a_huge_allocation_is_found_where_it_is_asked_for_unless_its_refusal_is_handled() {
    let runs = Campaign::puzzle("faults").replay(&["huge", "ask first"]);
    let failure = &runs[0]["failures"][0];
    assert_eq!(failure["location"], place_of("src/bin/faults.rs", "asks for too much"));
    assert_eq!(
        failure["evidence"]["cause"],
        "it asked for 8.0 GiB at once, and the limit is 2.0 GiB"
    );
    assert_eq!(runs[1]["label"], "pass");
}

#[test]
fn a_slow_leak_is_blamed_on_an_input_that_leaks_and_is_no_label() {
    let campaign = Campaign::puzzle("slow_leak");
    let run = campaign.json("run --seed 1 --runs 2000000 --memory 64MiB", 1);
    let [leak] = list(&run["findings"]) else { panic!("{run:#}") };
    assert_eq!(json!([leak["kind"], leak["key"], leak["flaky"]]), json!(["memory", "leak", true]));
    assert!((2000..2100).contains(&number(&leak["leaked"])), "{leak}");
    assert!(std::fs::read(text(&leak["input"])).unwrap().starts_with(b"L"));
    assert_eq!(
        (list(&leak["samples"]), &run["labels"]["fail"]),
        (&[leak["input"].clone()][..], &json!(0))
    );
    assert_eq!(campaign.json("export --out data", 0)["counts"]["fail"], 0);
}

#[test]
fn growth_that_no_one_input_causes_is_blamed_on_none() {
    let mut campaign = Campaign::puzzle("slow_leak");
    campaign.environment.push(("EVERY_INPUT", "1"));
    let done = campaign.call("run --seed 1 --runs 500000 --memory 64MiB --json").exits(1);
    let run = done.says("no input is known to be to blame").json();
    let [leak] = list(&run["findings"]) else { panic!("{run:#}") };
    assert_eq!(json!([leak["key"], leak["leaked"], leak["flaky"]]), json!(["leak", null, true]));
}

#[test]
fn a_leak_is_fixed_when_its_input_stops_leaking() {
    let made = Crate::new("leaky");
    let run = |body: &str, status| {
        let harness =
            format!("oraclefuzz::target!(|n: u8| if n > 100 {{ std::hint::black_box({body}); }});");
        made.write("fuzz/fuzz_targets/leaky.rs", &harness);
        made.call("run leaky --seed 1 --runs 300000 --memory 64MiB").exits(status)
    };
    run("vec![n; 4000].leak()", 1);
    assert!(!run("vec![n; 5000].leak()", 1).stdout.contains("Fixed"));
    run("vec![n; 4000]", 0).says("memory [leak] no longer fails");
}

#[test]
fn a_corpus_larger_than_the_memory_limit_is_not_the_subjects_fault() {
    let campaign = Campaign::puzzle("vacuous");
    (0..80).for_each(|byte| campaign.write(&format!("seeds/{byte}"), vec![byte; 1 << 20]));
    assert_eq!(campaign.json("run --runs 0 --seeds seeds --memory 32MiB", 0)["restarts"], 0);
}

#[test]
fn a_failure_by_chance_is_flaky_with_its_count() {
    let campaign = Campaign::puzzle("chance");
    let done = campaign.call("run --seed 1 --runs 200000 --json").exits(1);
    let finding = &campaign.json("findings", 0)["findings"][0];
    let (again, replays) = (number(&finding["reproduced"]), number(&finding["replays"]));
    assert!(finding["flaky"] == true && again < replays, "{finding}");
    done.says(&format!("failed in {again} of {replays} replays"));
    assert_eq!(campaign.json("export --out data", 0)["counts"]["fail"], 0);
}

#[test]
fn a_flaky_finding_keeps_its_evidence_in_a_new_build_until_it_has_stayed_away() {
    let made = Crate::new("fickle");
    let run = |period: u64, runs: u64, status| {
        let harness = format!(
            "use std::hash::*;
             oraclefuzz::target!(|_n: u16| oraclefuzz::check!(\"steady\", RandomState::new().hash_one(0) % {period} != 0));"
        );
        made.write("fuzz/fuzz_targets/fickle.rs", &harness);
        made.call(&format!("run fickle --seed 1 --runs {runs}")).exits(status);
        made.call("findings fickle --json").json()["findings"][0].clone()
    };
    let (first, again) = (run(100, 5000, 1), run(101, 200_000, 1));
    assert_eq!(
        json!([again["input"], again["evidence"], again["fixed"]]),
        json!([first["input"], first["evidence"], false])
    );
    assert_eq!(run(u64::MAX, 60_000, 0)["fixed"], false);
    assert_eq!(run(u64::MAX, 60_000, 0)["fixed"], true);
}

#[test]
fn a_corpus_that_leaks_more_than_the_limit_does_not_stop_the_search() {
    let made = Crate::new("sieve");
    let harness = "oraclefuzz::target!(|n: u8| {
        oraclefuzz::check!(\"varies\", oraclefuzz::diff(n, n));
        (0..n).for_each(|n| _ = std::hint::black_box(n));
        std::hint::black_box(vec![1_u8; 7 << 20].leak());
    });";
    made.write("fuzz/fuzz_targets/sieve.rs", harness);
    let run = made.call("run sieve --seed 1 --runs 300 --memory 64MiB --json").exits(1).json();
    assert_eq!(run["executions"], 300);
    assert_eq!(number(&find(&run["findings"], "key", "leak")["leaked"]) >> 20, 7);
}

#[test]
fn what_the_subject_prints_is_kept_bounded_and_stays_text() {
    let campaign = Campaign::puzzle("noisy");
    let done = campaign.call("run --seed 1 --runs 2000").exits(1).says(r"\u{1b}[2J\u{7}last words");
    assert!(
        done.stdout.len() + done.stderr.len() < 20_000 && !done.stdout.contains(['\x1b', '\x07'])
    );
    let findings = &campaign.json("findings", 0)["findings"];
    for (kind, input) in [("crash", "x"), ("oracle", "y")] {
        let printed = text(&find(findings, "kind", kind)["printed"]);
        assert!(printed.len() == 8192 && printed.ends_with(&format!("last words for {input}\n")));
    }
}

#[test]
fn a_flaky_finding_keeps_what_was_printed_when_it_was_first_met() {
    let mut campaign = Campaign::puzzle("stateful");
    campaign.environment.push(("ONCE_PER_FOLDER", "1"));
    let run = campaign.json("run --seed 1 --runs 2000", 1);
    let finding = &run["findings"][0];
    assert_eq!(finding["reproduced"], 0);
    let input = std::fs::read(text(&finding["input"])).unwrap();
    assert!(text(&finding["printed"]).ends_with(&format!("running {input:?}\n")), "{finding}");
}

#[test]
fn frequent_hangs_do_not_each_cost_a_timeout() {
    let run = Campaign::puzzle("hangs").json("run --seed 1 --runs 1000 --timeout 2s", 1);
    let timeouts = number(&find(&run["findings"], "kind", "timeout")["hits"]);
    assert!(number(&run["restarts"]) > 4 * timeouts, "{run:#}");
    assert_eq!(
        run["labels"]["fail"],
        list(&run["findings"]).iter().map(|it| number(&it["hits"])).sum::<u64>()
    );
}
