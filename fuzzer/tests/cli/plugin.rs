//! The stock LibAFL fuzzer in `feedback/examples/`.

use std::process::Command;

use serde_json::Value;

use crate::datasets::check_demo_dataset;
use crate::tool::*;

fn run_stock_fuzzer(campaign: &Campaign, runs: &str) -> Done {
    // With `--workspace` it has the features that the tests were built with, and so is fresh.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--example", "stock", "--message-format=json"]);
    let built = Done::of(cargo.args((!cfg!(debug_assertions)).then_some("--release"))).exits(0);
    let mut messages =
        built.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let example = messages
        .find(|message| message["target"]["name"] == "stock" && message["executable"].is_string());
    let library = campaign.json("build", 0)["library"].clone();
    let mut stock = Command::new(text(&example.unwrap()["executable"]));
    Done::of(stock.arg(text(&library)).arg(campaign.path("data")).arg(runs)).exits(0)
}

#[test]
fn a_stock_fuzzer_gains_oracles_and_writes_a_dataset() {
    let campaign = Campaign::new(harnesses().join("demo"), "jaro");
    let done = run_stock_fuzzer(&campaign, "100000").says("\"symmetric\" failed").says("one way");
    assert_eq!(done.stdout.matches("failed").count(), 1);
    let (_, manifest) = check_demo_dataset(&campaign);
    assert!(
        number(&manifest["counts"]["pass"]) > 1000 && number(&manifest["counts"]["fail"]) > 100,
        "{manifest}"
    );
}

#[test]
fn a_stock_fuzzer_explores_behind_failures_and_outlives_panics() {
    run_stock_fuzzer(&Campaign::puzzle("layers"), "20000").says("\"deep\" failed");
    let done = run_stock_fuzzer(&Campaign::puzzle("panics"), "20000");
    assert_eq!(done.stdout.matches("\"panic\" failed").count(), 5);
}
