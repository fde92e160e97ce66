//! Tests `oraclefuzz.toml`, and runs the tool on its own file readers.

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

#[test]
fn settings_apply_to_their_target_and_flags_override_them() {
    let made = Crate::new("configured");
    let harness =
        "oraclefuzz::target!(|data: &[u8]| oraclefuzz::check!(\"short\", data.len() < 50));";
    made.write("fuzz/fuzz_targets/configured.rs", harness);
    made.write("fuzz/long/seed", &"a".repeat(60));
    let settings = "runs = 500\nmax-len = 99\n[targets.configured]\nmax-len = 20\nseeds = 'long'\n";
    made.write("fuzz/oraclefuzz.toml", settings);
    let run = made.call("run configured --json").exits(0).json();
    assert_eq!(json!([run["executions"], run["max_len"]]), json!([500, 20]));
    made.call("run configured --runs 0 --max-len 60").exits(1);

    made.write("fuzz/oraclefuzz.toml", &format!("{settings}timeot = '1s'\n"));
    let fault = "oraclefuzz.toml: line 6: unknown key `timeot`; did you mean `timeout`?";
    made.call("run configured").exits(2).says(fault);
    made.write("fuzz/oraclefuzz.toml", &"#".repeat(2 << 20));
    made.call("run configured").exits(2).says("over the limit of 1.0 MiB");
}

#[test]
fn the_tool_finds_nothing_in_its_own_readers() {
    let root = harnesses().join("..");
    for (target, seeds, runs) in [
        ("dictionary", "fuzzer/crates/base/tests/golden", 100_000),
        ("settings", "fuzzer/crates/base/tests/golden", 100_000),
        ("snapshot", "fuzzer/crates/base/tests/golden", 100_000),
        ("labels", "fuzzer/crates/base/tests/golden", 50_000),
        ("written", "fuzzer/crates/base/tests/golden", 100_000),
        ("grammar", "docs/examples", 100_000),
        ("pack", "fuzzer/crates/campaign/tests/golden/shared-v1", 100_000),
        ("dataset", "trace/tests/golden", 20_000),
    ] {
        let campaign = Campaign::new(harnesses().join("readers"), target);
        let mut command = campaign.command(&format!("run --seed 1 --runs {runs} --json"));
        let run = Done::of(command.arg("--seeds").arg(root.join(seeds))).exits(0).json();
        assert!(list(&run["oracles"]).iter().all(|it| number(&it["passed"]) > 0), "{run:#}");
    }
}
