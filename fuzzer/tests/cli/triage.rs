//! Tests `triage`, `show` and the source steps of `trace`.

use std::fs;

use serde_json::Value;

use crate::tool::*;

pub fn bytes(path: &Value) -> Vec<u8> {
    fs::read(text(path)).unwrap()
}

/// Triages a campaign, and returns the causes of its only finding.
pub fn causes(campaign: &Campaign) -> Vec<Value> {
    let triaged = campaign.json("triage --no-experiments", 0);
    let [finding] = list(&triaged["findings"]) else { panic!("{triaged:#}") };
    assert!(!triaged["warnings"].to_string().contains("torn"), "{:#}", triaged["warnings"]);
    list(&finding["causes"]).to_vec()
}

fn top_suspect(cause: &Value) -> String {
    format!("{}:{}", text(&cause["suspects"][0]["file"]), cause["suspects"][0]["line"])
}

#[test]
fn a_bug_of_eight_bytes_is_not_minimised_into_one_of_one_byte() {
    let campaign = Campaign::puzzle("two_bugs");
    // Only bug A is ever met before minimising.
    campaign.write("corpus/two_bugs/a", "a long input that meets bug A");
    campaign.call("run --runs 0").exits(1);
    let [a] = &causes(&campaign)[..] else { panic!() };
    assert_eq!(bytes(&a["input"]), b"aaaaaaaa");
    assert_eq!(bytes(&a["original"]["input"]), b"a long input that meets bug A");
    assert_eq!(top_suspect(a), place_of("subjects/src/lib.rs", "// bug A"));
    assert_eq!((&a["edges_tell"], &a["nearest_passing"]["bytes"]), (&true.into(), &7.into()));

    campaign.call("run --seed 1 --runs 20000").exits(1).says("New cause");
    let [same, b] = &causes(&campaign)[..] else { panic!() };
    assert_eq!((&same["id"], bytes(&same["input"]).len()), (&a["id"], 8));
    assert!(number(&same["samples"]) > 1);
    assert_eq!(bytes(&b["input"]).len(), 1);
    assert_eq!(top_suspect(b), place_of("subjects/src/lib.rs", "// bug B"));

    let story = campaign.call(&format!("show {}", text(&a["id"]))).exits(0);
    story.says("Suspect 1").says("black_box(add_up(block) + 1); // bug A").says("The runs part");
    let mut without_target = tool();
    without_target.args(["show", &text(&b["id"])[..4], "--work-dir"]).arg(campaign.work.path());
    Done::of(without_target.arg("--fuzz-dir").arg(harnesses().join("puzzles")))
        .exits(0)
        .says("// bug B");
    campaign
        .call("show ffffffff")
        .exits(2)
        .says("there is no finding \"ffffffff\"; this campaign has");

    let manifest = campaign.json("export --out data --origin neighbour", 0);
    assert!(
        number(&manifest["counts"]["pass"]) > 0 && number(&manifest["counts"]["fail"]) > 0,
        "{manifest}"
    );
}

#[test]
fn three_disagreements_of_two_json_parsers_come_apart() {
    let campaign = Campaign::new(harnesses().join("versions"), "one_oracle");
    for (name, seed) in
        [("tab", "[1,\x0b{\"a\":2}]"), ("range", "[true,5E620]"), ("zero", "{\"a\":0E544}")]
    {
        campaign.write(&format!("corpus/one_oracle/{name}"), seed);
    }
    campaign.call("run --seed 1 --runs 500000 --max-len 64").exits(1);
    let causes = causes(&campaign);
    let kind = |input: &Value| {
        let text = String::from_utf8_lossy(&bytes(input)).to_lowercase();
        match text.split_once('e') {
            _ if text.contains(['\x0b', '\x0c']) => "whitespace",
            Some((digits, _)) if !digits.contains(|it| ('1'..='9').contains(&it)) => "zero",
            _ => "range",
        }
    };
    assert!(causes.len() <= 8, "{causes:#?}");
    for wanted in ["whitespace", "range", "zero"] {
        let is_pure = |cause: &&Value| list(&cause["inputs"]).iter().all(|it| kind(it) == wanted);
        let cause =
            causes.iter().find(is_pure).unwrap_or_else(|| panic!("no {wanted} in {causes:#?}"));
        assert!(bytes(&cause["input"]).len() <= 6, "{cause:#}");
    }
}

#[test]
fn it_says_when_the_edges_do_not_tell() {
    let campaign = Campaign::puzzle("edgeless");
    campaign.call("triage --no-experiments").exits(2).says("there is no campaign");
    campaign.call("run --seed 1 --runs 20000").exits(1);
    let [cause] = &causes(&campaign)[..] else { panic!() };
    assert_eq!((&cause["edges_tell"], &cause["parting"]), (&false.into(), &Value::Null));
    campaign
        .call(&format!("show {}", text(&cause["id"])))
        .exits(0)
        .says("The edges do not tell pass from fail");
}

#[test]
fn crashes_and_hangs_get_a_cause_that_fails_as_they_did() {
    let campaign = Campaign::puzzle("faults");
    ["segv", "hang"].iter().for_each(|word| campaign.write(&format!("corpus/faults/{word}"), word));
    campaign.call("run --runs 0 --timeout 1s").exits(1);
    let findings = &campaign.json("triage --no-experiments", 0)["findings"];
    for (kind, input) in [("crash", b"segv"), ("timeout", b"hang")] {
        let [cause] = list(&find(findings, "kind", kind)["causes"]) else { panic!("{findings:#}") };
        assert_eq!(bytes(&cause["input"]), input);
        assert!(text(&cause["suspects"][0]["file"]).ends_with("faults.rs"), "{cause:#}");
    }
}

#[test]
fn a_flaky_finding_keeps_its_input_and_gets_no_suspects() {
    let campaign = Campaign::puzzle("chance");
    campaign.call("run --seed 1 --runs 100000").exits(1);
    let [cause] = &causes(&campaign)[..] else { panic!() };
    assert!(bytes(&cause["input"]).starts_with(b"C") && list(&cause["suspects"]).is_empty());
    campaign.call(&format!("regress {}", text(&cause["id"]))).exits(2).says("would be flaky");
}

#[test]
fn a_trace_reads_as_source_with_its_loops_folded_and_two_are_compared() {
    let campaign = Campaign::puzzle("arms");
    campaign.write("one", "ab".repeat(50) + "c");
    campaign.write("two", "ab".repeat(50) + "x");
    let listing =
        campaign.call("trace one --every-line").exits(0).says("50 times:").says("// arm c");
    assert!(listing.stdout.lines().count() < 30, "{}", listing.stdout);
    let compared =
        campaign.call("trace one two --every-line").exits(0).says("The runs part").stdout;
    let has =
        |sign, end| compared.lines().any(|line| line.starts_with(sign) && line.ends_with(end));
    assert!(has('-', "// arm c") && has('+', "// any other arm"), "{compared}");
    let parting = &campaign.json("trace one two", 0)["parting"];
    assert!(number(&parting["after_edges"]) >= 100, "{parting}");
    campaign.call("trace one one").exits(0).says("take the same edges");
}
