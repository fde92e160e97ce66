//! Tests the search for structured inputs, and what `run` says about the depth of a search.

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

/// Checks that the puzzle's bug is found in so many `runs`, and that it is not found without `technique`.
#[track_caller]
fn needs(technique: &str, puzzle: &'static str, runs: u64) {
    let run = format!("run --seed 1 --runs {runs} --stop-on-finding");
    Campaign::puzzle(puzzle).json(&run, 1);
    Campaign::puzzle(puzzle).json(&format!("{run} --without {technique}"), 0);
}

#[test]
fn a_real_bug_that_needs_two_deeply_indented_lines_is_found() {
    let campaign =
        Campaign::new(harnesses().join("bugs/yaml_deep_block_scalar"), "yaml_deep_block_scalar");
    let run = campaign.json("run --seed 1 --runs 30000000 --without examples --stop-on-finding", 1);
    assert_eq!(each(&run["findings"], "oracle"), ["indenting changes nothing"]);
}

#[test]
fn a_total_of_unaligned_fields_is_climbed_to() {
    needs("climbs", "total", 3_000_000);
}

#[test]
fn an_output_is_run_as_an_input() {
    needs("outputs", "echo", 100_000);
}

#[test]
fn a_grammar_in_either_format_gives_what_no_comparison_does() {
    let abnf = "meal = *2word\r\nword = \"s\" ALPHA \"ord\" / %s\"fish\"\r\n";
    let nautilus = r#"[["MEAL", "{WORD}{WORD}"], ["WORD", "sword"], ["WORD", "fish"]]"#;
    for grammar in [abnf, nautilus] {
        let campaign = Campaign::puzzle("hashed");
        campaign.write("grammar", grammar);
        let run = campaign.json("run --seed 1 --runs 50000 --grammar grammar", 1);
        let input = std::fs::read(campaign.path(text(&run["findings"][0]["input"]))).unwrap();
        assert!(String::from_utf8_lossy(&input).contains("swordfish"));
    }
}

#[test]
fn a_faulty_grammar_or_an_unknown_technique_is_refused() {
    let campaign = Campaign::puzzle("hashed");
    campaign.write("g.abnf", "a = \"x\"\n  / b\n");
    campaign
        .call("run --grammar g.abnf")
        .exits(2)
        .says("the grammar g.abnf, line 2: there is no rule `b`");
    campaign.write("g.abnf", vec![b' '; 2 << 20]);
    campaign.call("run --grammar g.abnf").exits(2).says("over the limit");
    campaign.write("g.abnf", "a = 5000%x61");
    campaign.call("run --grammar g.abnf").exits(2).says("shortest sentence needs 5000 bytes");
    let refused = campaign.call("run --without bits,bytes").exits(2).says("no technique \"bytes\"");
    let help = Done::of(tool().args(["run", "--help"])).stdout;
    let (_, known) = refused.stderr.trim().rsplit_once("the techniques are ").unwrap();
    assert!(known.split(", ").all(|name| help.contains(name)), "{known}");
}

#[test]
#[ignore = "needs git"]
fn the_subjects_tests_supply_inputs_unless_git_ignores_them() {
    let made = Crate::new("literals");
    made.write("src/lib.rs", "pub fn hash(text: &str) -> u64 { text.bytes().fold(1, |hash: u64, it| (hash ^ it as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)) }");
    made.write("tests/it.rs", "#[test] fn it() { my_lib::hash(\"open\\u{20}sesame, at last\"); }");
    made.write(
        "fuzz/fuzz_targets/literals.rs",
        "oraclefuzz::target!(|text: &str| {
            let wanted = [\"open sesame\", \", at last\"].concat();
            oraclefuzz::check!(\"closed\", my_lib::hash(text) != my_lib::hash(&wanted));
        });",
    );
    made.call("run literals --seed 1 --runs 80000 --without examples").exits(0);
    made.git("init");
    made.write(".gitignore", "/tests/it.rs\n");
    made.call("run literals --seed 1 --runs 80000").exits(0);
    made.write(".gitignore", "");
    // No worker lives for the 50,000 runs that examples wait for.
    let crash = "if my_lib::hash(text) % 4096 == 0 { std::process::abort() } let wanted";
    made.edit("fuzz/fuzz_targets/literals.rs", "let wanted", crash);
    let run = made.call("run literals --seed 1 --runs 150000 --json").exits(1).json();
    assert!(
        each(&run["findings"], "oracle").contains(&"closed") && number(&run["restarts"]) > 5,
        "{run}"
    );
}

#[test]
fn the_variants_of_an_enum_share_the_time() {
    let share_of_small_job = |flags: &str| {
        let run = Campaign::puzzle("jobs").json(&format!("run --seed 1 --runs 1000000{flags}"), 0);
        number(&find(&run["oracles"], "name", "adds")["passed"]) as f64 / 1e6
    };
    let (fair, unfair) = (share_of_small_job(""), share_of_small_job(" --without jobs"));
    assert!(fair > 0.35 && unfair < 0.2, "{fair} and {unfair}");
}

#[test]
fn a_shallow_oracle_shows_its_few_paths_and_that_time_will_not_help() {
    let campaign = Campaign::puzzle("judged");
    let done = campaign.call("run --seed 1 --runs 300000 --jobs 2 --json").exits(0);
    let done = done.says("took 2 paths").says("More time is unlikely to reach new code");
    let run = done.json();
    let (oracle, depth) = (&run["oracles"][0], &run["oracles"][0]["depth"]);
    assert_eq!(
        (&depth["runs"], &depth["paths_exact"], &run["outlook"]),
        (&oracle["passed"], &json!(true), &json!("flat"))
    );
    assert!(depth["chance_of_new_path"].as_f64().unwrap() < 0.001);
    let examples = Vec::from_iter(list(&depth["examples"]).iter().map(text));
    assert!(
        examples.contains(&"(0, 5)") && examples.iter().any(|it| it.starts_with("(1801812331, ")),
        "{examples:?}"
    );
}

#[test]
fn a_run_that_is_the_first_to_fail_counts_for_the_depth_too() {
    let run = Campaign::puzzle("layers").json("run --seed 1 --runs 20000", 1);
    for oracle in list(&run["oracles"]) {
        assert_eq!(
            number(&oracle["depth"]["runs"]),
            number(&oracle["passed"]) + number(&oracle["failed"])
        );
    }
}

#[test]
fn a_search_that_still_finds_edges_or_has_hardly_begun_says_so() {
    let outlook = |puzzle, runs| {
        Campaign::puzzle(puzzle).json(&format!("run --seed 1 --runs {runs}"), 0)["outlook"].clone()
    };
    assert_eq!(
        [outlook("jobs", 1000), outlook("judged", 50_000), outlook("jobs", 300_000)],
        ["growing", "unknown", "combining"]
    );
}
