//! Measures `test`: on the tests that published crates ship, and against proptest on real bugs.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::support::case::Case;
use crate::support::{answer, list, on_cores, target_folder};
use crate::{Options, empty_folder, print_row, printed, tool};

/// These crates were chosen for their few dev-dependencies, which keeps the builds short.
const CRATES: &str = "base32ct@0.3.1 base64ct@1.8.3 btoi@0.5.0 byteorder@1.5.1 bytes-utils@0.1.4 leb128@0.2.7 memchr@2.8.4 \
    mycelium-bitfield@0.1.5 sorted-iter@0.1.11 unescaper@0.2.0 version-ranges@0.1.3 z85@3.0.7";

pub fn crates(options: &Options) -> Result<()> {
    println!(
        "| Crate | Framework | Fuzzed | Skipped | Failing | Edges | Edges, blind |\n|---|---|---|---|---|---|---|"
    );
    on_cores(options.cores, options.names(CRATES), |it| {
        print_row(&it, published(&it, options.seconds))
    })
    .map(drop)
}

/// Fuzzes a copy of the package `release`, and then runs its tests for as long on the frameworks' own random values.
fn published(release: &str, seconds: u32) -> Result<String> {
    let (folder, (name, version)) =
        (empty_folder(release)?, release.split_once('@').context("a crate is NAME@VERSION")?);
    let manifest = format!(
        "lib.path = 'Cargo.toml'\npackage.name = 'fetch'\ndependencies.{name} = '={version}'\n[workspace]"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let metadata = cargo_metadata::MetadataCommand::new().current_dir(&folder).exec()?;
    let source = metadata
        .packages
        .iter()
        .find(|it| it.name == name)
        .and_then(|it| it.manifest_path.parent())
        .context("it is not fetched")?;
    // Cargo would take a package under this repository for a member of its workspace.
    let copy = tempfile::tempdir()?;
    printed(Command::new("cp").arg("-R").arg(source.join(".")).arg(copy.path()))?;
    let features = if name.ends_with("ct") {
        " --all-features"
    } else if name == "version-ranges" {
        " --features proptest"
    } else {
        ""
    };
    let words = format!("test --seed 1 --time {seconds}s{features}");
    let guided = answer(tool(copy.path(), &words).output()?)?;
    let blind = answer(
        tool(copy.path(), &format!("{words} --work-dir blind"))
            .env("ORACLEFUZZ_BLIND", "1")
            .output()?,
    )?;
    fs::write(folder.join("test.json"), format!("{guided:#}"))?;
    let tests = list(&guided["tests"]);
    let frameworks =
        Vec::from_iter(BTreeSet::from_iter(tests.iter().filter_map(|it| it["framework"].as_str())))
            .join(", ");
    let edges = |found: &Value| {
        list(&found["tests"]).iter().filter_map(|it| it["edges"].as_u64()).sum::<u64>()
    };
    let fuzzed = tests.iter().filter(|it| it["executions"] != 0).count();
    let failing = tests.iter().filter(|it| !list(&it["findings"]).is_empty()).count();
    let skipped = list(&guided["skipped"]).len() + tests.len() - fuzzed;
    Ok(format!(
        "{frameworks} | {fuzzed} | {skipped} | {failing} | {} | {}",
        edges(&guided),
        edges(&blind)
    ))
}

pub fn bugs(options: &Options) -> Result<()> {
    let mut cases = Case::select_for_triage(&options.only)?;
    cases.retain(|it| !it.is_planted);
    println!("| Case | Set | Seconds for `test` | Seconds for proptest |\n|---|---|---|---|");
    on_cores(options.cores, cases, |case| print_row(&case.id, bug(&case, options.seconds)))
        .map(drop)
}

/// Returns the seconds that each engine needs for the bug of `case`, within `seconds`.
fn bug(case: &Case, seconds: u32) -> Result<String> {
    let package = case.buggy()?.for_peer("property").lay_out()?;
    let source = fs::read_to_string(package.join("harness.rs"))?;
    ensure!(!source.contains("derive(Arbitrary"), "its input is of a type that has no strategy");
    // Without the lock files, all cases share one build of proptest.
    let _ = fs::remove_file(package.join("Cargo.lock"));
    let _ = fs::remove_dir_all(package.join("fuzz"));
    let oracle = case.oracle().map(|name| ("ORACLE", name));

    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(&package)
        .args(["test", "--release", "--no-run", "--message-format=json", "--target-dir"])
        .arg(target_folder());
    let messages = printed(cargo.args(["--config=profile.release.debug-assertions=true"]))?;
    let program = messages.lines().rev().find_map(|it| {
        Some(serde_json::from_str::<Value>(it).ok()?["executable"].as_str()?.to_owned())
    });
    let (mut peer, start) = (Command::new("timeout"), Instant::now());
    peer.args([seconds.to_string(), program.context("cargo has built no test")?]).envs(oracle);
    peer.envs([
        ("PROPTEST_CASES", "4000000000"),
        ("PROPTEST_RNG_SEED", "1"),
        ("PROPTEST_MAX_SHRINK_ITERS", "0"),
        ("PROPTEST_DISABLE_FAILURE_PERSISTENCE", "1"),
    ]);
    let peers = (peer.output()?.status.code() == Some(101)).then(|| start.elapsed().as_secs_f64());

    let found = answer(
        tool(&package, &format!("test --seed 1 --stop-on-finding --time {seconds}s"))
            .envs(oracle)
            .output()?,
    )?;
    let ours = list(&found["tests"][0]["findings"])
        .iter()
        .find(|it| it["kind"] == "oracle")
        .and_then(|it| it["found_after_seconds"].as_f64());
    let [ours, peers] =
        [ours, peers].map(|time| time.map_or("missed".to_owned(), |it| format!("{it:.2}")));
    Ok(format!("{} | {ours} | {peers}", case.set()))
}
