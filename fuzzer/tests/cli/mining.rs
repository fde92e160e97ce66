//! Tests `mine`, and mined invariants in campaigns.

use std::fs;

use crate::tool::*;

/// Returns a campaign on a copy of a target of `harnesses/judging`. The copy is `harness.rs` in the
/// work folder, and may be edited.
fn editable(target: &'static str, harness: Option<&str>) -> Campaign {
    let (judging, work) = (harnesses().join("judging"), tempfile::tempdir().unwrap());
    let mut campaign = Campaign::new(work.path().to_owned(), target);
    campaign.work = work;
    let (subject, library) = (judging.join("subject"), harnesses().with_file_name("oracles"));
    let manifest = format!(
        "bin = [{{ name = '{target}', path = 'harness.rs' }}]\n[package]\nname = 'mined_{target}'\nedition = '2024'\n\
         [workspace]\n[dependencies]\nsubject.path = {subject:?}\noraclefuzz.path = {library:?}"
    );
    campaign.write("Cargo.toml", manifest);
    let read = || fs::read_to_string(judging.join(format!("src/bin/{target}.rs"))).unwrap();
    campaign.write("harness.rs", harness.map_or_else(read, str::to_owned));
    campaign
}

#[test]
fn ten_known_invariants_are_proposed_compile_and_hold() {
    let campaign = editable("ten", None);
    let mined = campaign.json("mine --runs 600000 --seed 1 --out harness.rs", 0);
    let names = each(&mined["invariants"], "name");
    for known in [
        "version = 3",
        "bucket >= 0",
        "bucket <= 9",
        "distance >= 0",
        "length of hex = 2 * length of items",
        "low <= high",
        "text contains word",
        "echo = text",
        "tenths = 18 * degrees + 320",
        "sorted is sorted",
        "sorted is a permutation of items",
    ] {
        assert!(names.contains(&known), "no {known:?} in {names:#?}");
    }
    assert!(names.len() <= 13 && !names.iter().any(|it| it.contains("odd")), "{names:#?}");
    assert_eq!(
        find(&mined["dropped"], "name", "length of sorted = length of items")["reason"],
        "implied"
    );
    assert_eq!(find(&mined["dropped"], "name", "low >= 0")["reason"], "type");
    // The harness sorts in place, so the items that came in must be kept.
    assert_eq!(mined["copies"][0]["code"], "let items_before = items.to_owned();");

    let ran = campaign.json("run --runs 2000000 --seed 2", 0);
    for name in &names {
        assert!(number(&find(&ran["oracles"], "name", name)["passed"]) > 1_000_000);
    }
    let again = campaign.json("mine --runs 100000", 0);
    assert_eq!(find(&again["dropped"], "name", "low <= high")["reason"], "adopted");
}

#[test]
fn breaking_an_invariant_keeps_the_input_and_fails_only_once_it_is_adopted() {
    let campaign = editable("needle", None);
    let mined = campaign.json("mine --runs 100000 --out adopted.rs", 0);
    assert_eq!(each(&mined["invariants"], "check"), ["check!(\"found = 0\", found == 0);"]);
    let needle = 0x2545_f491_4f6c_dd1d_u64.to_le_bytes();
    // The seed `plain` runs first, so the seed `needle` adds no coverage.
    campaign.write("seeds/needle", needle);
    campaign.write("seeds/plain", [0; 8]);
    let ran = campaign.json("run --runs 5000 --seed 1 --seeds seeds", 0);
    assert_eq!(
        fs::read(text(&find(&ran["broken_invariants"], "name", "found = 0")["input"])).unwrap(),
        needle
    );
    assert!(list(&ran["findings"]).is_empty());
    campaign.call("cmin").exits(0);
    assert!(campaign.corpus().contains(&needle.into()));

    campaign.call("mine --forget").exits(0);
    assert!(list(&campaign.json("run --runs 0", 0)["broken_invariants"]).is_empty());
    campaign.write("harness.rs", fs::read(campaign.path("adopted.rs")).unwrap());
    assert_eq!(each(&campaign.json("run --runs 0", 1)["findings"], "oracle"), ["found = 0"]);
}

#[test]
fn lines_are_fitted_to_moved_values_and_references_and_a_false_one_falls() {
    let harness = "oraclefuzz::target!(|input: (Vec<u16>, String)| {
        let (items, text) = input;
        oraclefuzz::output!(\"rare\", text.len() > 40 && text.starts_with(\"rare\"));
        let kept: Vec<u16> = items.into_iter().filter(|it| it % 2 == 0).collect();
        oraclefuzz::output!(\"kept\", kept);
        match kept.iter().max() {
            Some(item) => oraclefuzz::output!(\"top\", item),
            None => {}
        }
        let mut stack = vec![1, 7];
        oraclefuzz::output!(\"popped\", stack.pop().unwrap());
        oraclefuzz::check!(\"even\", kept.iter().all(|it| it % 2 == 0));
    });";
    let campaign = editable("fitted", Some(harness));
    let mined = campaign.json("mine --runs 400000 --seed 1 --out harness.rs", 0);
    let names = each(&mined["invariants"], "name");
    for known in ["each of kept is in items", "each of kept <= top", "top is in kept"] {
        assert!(names.contains(&known), "no {known:?} in {mined:#}");
    }
    assert!(!names.iter().any(|it| it.contains("rare") || it.contains("popped")), "{names:?}");
    assert!(
        text(&find(&mined["invariants"], "name", "each of kept <= top")["check"])
            .contains("|item_|")
    );
    assert_eq!(mined["unconstrained"], serde_json::json!(["popped", "rare", "top"]));
    campaign.call("run --runs 200000 --seed 2").exits(0);
}

#[test]
fn a_harness_without_outputs_is_told_what_to_add() {
    Campaign::new(harnesses().join("judging"), "hazards")
        .call("mine")
        .exits(2)
        .says("has no `output!`");
}

#[test]
fn options_results_and_state_machines_are_mined_drawn_and_checked() {
    let harness = r#"use oraclefuzz::*;
#[derive(Debug)]
enum Event { Open, Read, Close }
target!(|(keys, n): (Vec<u8>, u8)| {
    let (mut log, mut is_open) = (Vec::new(), false);
    for key in keys {
        log.push(if !is_open { Event::Open } else if key % 2 == 0 { Event::Read } else { Event::Close });
        is_open = !matches!(log.last(), Some(Event::Close));
    }
    output!("log", log);
    let half = (n % 2 == 0).then_some(u32::from(n) / 2);
    output!("half", half);
    let digit: Result<u8, i8> = if n < 128 { Ok(n % 10) } else { Err(-1) };
    output!("digit", digit);
});
"#;
    let campaign = editable("machine", Some(harness));
    let mined = campaign.json("mine --runs 100000 --seed 1 --out harness.rs --draw states.svg", 0);
    let checks = each(&mined["invariants"], "check").join("\n");
    for inside in ["half.", "digit."] {
        assert!(checks.contains(inside), "{checks}");
    }
    let machine = list(&mined["invariants"]).iter().find_map(|it| it.get("machine")).unwrap();
    let arrow =
        |it: &serde_json::Value| ["from", "event", "to"].map(|key| text(&it[key])).join(" ");
    let arrows = Vec::from_iter(list(&machine["transitions"]).iter().map(arrow));
    assert_eq!(arrows, ["0 Open 1", "1 Close 0", "1 Read 1"]);
    let drawing = fs::read_to_string(campaign.path("states.svg")).unwrap();
    assert!(
        roxmltree::Document::parse(&drawing)
            .unwrap()
            .descendants()
            .any(|it| it.text() == Some("Close"))
    );
    campaign.json("run --runs 100000 --seed 2", 0);

    let adopted = fs::read_to_string(campaign.path("harness.rs")).unwrap();
    let broken =
        adopted.replace("if !is_open {", "if !is_open && key != 7 {").replace("n % 10", "n % 11");
    campaign.write("harness.rs", broken.replace("Err(-1)", "Err(1)"));
    let failed =
        each(&campaign.json("run --runs 100000 --seed 2", 1)["findings"], "oracle").join("\n");
    assert!(
        failed.contains("log") && failed.lines().filter(|it| it.contains("digit")).count() == 2,
        "{failed}"
    );
}
