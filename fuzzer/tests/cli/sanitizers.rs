//! Tests `--sanitizer`.

use serde_json::json;

use crate::kinds::{puzzle, solve};
use crate::tool::*;

#[test]
fn a_heap_overread_that_does_not_crash_is_found_only_with_the_sanitizer() {
    // The seed overreads, so the test does not rest on the luck of a search.
    let seeds = tempfile::tempdir().unwrap();
    std::fs::write(seeds.path().join("bad"), b"#!\x14").unwrap();
    let flags = format!("--runs 20000 --seeds {}", seeds.path().display());
    let findings = solve("overread", &format!("{flags} --sanitizer address --sanitize-all"));
    let [finding] = list(&findings) else { panic!("{findings:#}") };
    assert_eq!(
        json!([finding["kind"], finding["key"], finding["function"]]),
        json!(["sanitizer", "heap-buffer-overflow", "overread::look_up"])
    );
    assert_eq!(finding["location"], place_of("../kinds/src/bin/overread.rs", "overreads"));
    assert!(
        text(&finding["evidence"]["report"]).contains("0 bytes after 20-byte region"),
        "{finding:#}"
    );
    puzzle("overread").json(&format!("run --seed 1 {flags}"), 0);
}

#[test]
fn by_default_it_sees_a_share_with_every_new_edge_and_says_which() {
    let campaign = puzzle("overread");
    campaign.write("seeds/bad", b"#!\x14");
    let done = campaign
        .call("run --seed 1 --runs 300000 --sanitizer address --seeds seeds --json")
        .exits(1)
        .says("% of all");
    let seen = number(&done.json()["sanitizer"]["runs"]);
    assert!(seen > 100 && seen < 300_000, "{seen}");

    // Other commands use the sanitizer as the campaign did, and a `run` without the sanitizer calls
    // nothing fixed.
    assert_eq!(campaign.replay(&[b"#!\x14"])[0]["failed"], json!(["sanitizer"]));
    campaign.call("replay seeds/bad --sanitizer none").exits(0);
    campaign.call("run --runs 100").exits(0).says("it needs --sanitizer address");
    assert_eq!(campaign.json("findings", 0)["findings"][0]["fixed"], false);
}

#[test]
fn a_frequent_report_hides_no_other() {
    let findings = solve("two_overreads", "--runs 30000 --sanitizer address --sanitize-all");
    assert_eq!(each(&findings, "function"), ["two_overreads::common", "two_overreads::rare"]);
    // 83 times 37 is 3071, whose low byte is 255.
    let campaign = puzzle("two_overreads");
    campaign.write("both", [1, 83]);
    let runs = campaign.json("replay both both --sanitizer address", 1)["runs"].clone();
    assert!(list(&runs).iter().all(|run| list(&run["failures"]).len() == 2), "{runs:#}");
}

#[test]
fn a_leak_is_found_and_a_cache_is_not() {
    let findings = solve("leak", "--runs 3000 --sanitizer leak");
    assert_eq!((each(&findings, "key"), &findings[0]["flaky"]), (vec!["leak"], &json!(false)));
    assert_eq!(findings[0]["location"], place_of("../kinds/src/bin/leak.rs", "allocates"));
}

#[test]
fn sanitizers_that_need_a_rebuilt_std_are_refused() {
    for name in ["thread", "memory"] {
        puzzle("leak")
            .call(&format!("run --sanitizer {name}"))
            .exits(2)
            .says("needs a rebuilt std");
    }
}
