//! `--against`, and a diff of two real crates.

use std::fs;

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::tool::*;

fn samples(finding: &Value) -> Vec<Vec<u8>> {
    list(&finding["samples"]).iter().map(|path| fs::read(text(path)).unwrap()).collect()
}

#[test]
fn humantime_2_1_and_2_3_differ_on_zero() {
    let package = harnesses().join("versions");
    let files = || ["Cargo.toml", "Cargo.lock"].map(|name| fs::read(package.join(name)).unwrap());
    let (before, campaign) = (files(), Campaign::new(package.clone(), "duration"));
    let run = campaign.json("run --seed 1 --runs 100000 --against humantime@2.3.0", 1);
    let finding = find(&run["findings"], "key", "duration");
    assert_eq!(json!([finding["kind"], finding["decoded"]]), json!(["difference", "\"0\""]));
    assert_eq!(
        finding["evidence"],
        json!({ "this build": "None", "humantime@2.3.0": "Some(0ns)" })
    );
    let labels: Vec<Value> =
        campaign.replay(&["0", "1s"]).iter().map(|run| run["label"].clone()).collect();
    assert_eq!((labels, files()), (vec![json!("fail"), json!("pass")], before));
    let manifest = campaign.json("export --out data", 0);
    assert_eq!(json!([manifest["against"], manifest["unstable"]]), json!(["humantime@2.3.0", 0]));
    let judged = number(&manifest["counts"]["pass"]) + number(&manifest["counts"]["fail"]);
    assert!(
        manifest["counts"]["fail"] != 0
            && manifest["label_sources"] == json!({ "version": judged })
    );

    Campaign::new(package.clone(), "duration")
        .call("run --seed 1 --runs 100000 --against humantime@2.1.0")
        .exits(0)
        .says("has already");
    for (against, cause) in [
        ("humantime@99.0.0", "99.0.0"),
        ("nothing@1.0.0", "does not depend on"),
        ("humantime@2", "full version"),
    ] {
        campaign.call(&format!("run --against {against}")).exits(2).says(cause);
    }
}

#[test]
fn serde_json_and_json_differ_on_a_vertical_tab() {
    let campaign = Campaign::new(harnesses().join("versions"), "two_parsers");
    let run = campaign.json("run --seed 1 --runs 300000", 1);
    let has_tab = |sample: &Vec<u8>| sample.contains(&0x0b) || sample.contains(&0x0c);
    assert!(samples(find(&run["findings"], "key", "trailing characters")).iter().any(has_tab));
    assert_eq!(campaign.replay(&["0\x0b"])[0]["failures"][0]["key"], "trailing characters");
}

const HARNESS: &str = r#"oraclefuzz::target!(|n: u8| {
    oraclefuzz::output!("half", oraclefuzz::subject(|| my_lib::half(n)));
    oraclefuzz::output!("same", f64::NAN);
    oraclefuzz::output!("set", std::collections::HashSet::from([n, !n]));
});"#;

#[test]
#[ignore = "needs git"]
fn a_git_revision_is_compared_and_nothing_of_the_users_is_touched() {
    let made = Crate::new("revised");
    made.write("fuzz/fuzz_targets/revised.rs", HARNESS);
    let subject = |body: &str| {
        let contract = "oraclefuzz::requires!(\"is a byte\", u32::from(n) < 256);";
        made.write("src/lib.rs", &format!("pub fn half(n: u8) -> u8 {{ {contract} {body} }}"));
    };
    made.write(
        "Cargo.toml",
        &(made.read("Cargo.toml")
            + "[dependencies]\noraclefuzz = { path = \"fuzz/oraclefuzz\" }\n"),
    );
    subject("assert!(n != 4, \"no fours\"); if n == 6 { std::process::abort() } n / 2");
    made.call("build revised").exits(0);
    for words in ["init -q", "add -A", "commit -qm first"] {
        made.git(words);
    }
    subject("n / 2 + u8::from(n == 201)");
    let state = || {
        ["status --porcelain", "worktree list", "stash list", "reflog"].map(|words| made.git(words))
    };
    let before = state();

    let run = made.call("run revised --seed 1 --runs 20000 --against HEAD --json").exits(1).json();
    assert_eq!(each(&run["findings"], "key"), ["crash", "half", "panic"]);
    let half = find(&run["findings"], "key", "half");
    assert_eq!(
        json!([half["decoded"], half["evidence"]["this build"], half["evidence"]["HEAD"]]),
        json!(["201", "101", "100"])
    );
    assert!(text(&find(&run["findings"], "key", "panic")["evidence"]["HEAD"]).contains("no fours"));
    assert!(
        list(&run["findings"]).iter().all(|it| it["kind"] == "difference" && it["flaky"] == false)
    );
    assert_eq!((&run["unstable_outputs"], state()), (&json!(["set"]), before));
    let manifest = made.call("export revised --out data --json").exits(0).says("dropped").json();
    assert!(number(&manifest["unstable"]) > 2 * number(&manifest["rows"]), "{manifest}");
    made.call("run revised --against no-such-branch").exits(2).says("neither a git revision");
}
