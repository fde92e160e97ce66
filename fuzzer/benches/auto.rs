//! Runs `auto` on the real bugs of `harnesses/bugs/` and on published crates, and prints Markdown tables. `docs/benchmarks.md`
//! gives the method.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use toml_edit::{DocumentMut, value};

use self::support::case::Case;
use self::support::{answer, list, on_cores, scratch};

/// Measures what `auto` finds with no line written by hand.
#[derive(Debug, Parser)]
struct Options {
    /// Cases and sets of `harnesses/bugs`, or published crates as NAME@VERSION [default: every real bug that has a fix]
    only: Vec<String>,
    /// The time of each search
    #[arg(long, default_value = "60s")]
    time: String,
    /// The subjects at a time, each on a core of its own
    #[arg(long, default_value_t = 1)]
    cores: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    let (crates, names): (Vec<_>, Vec<_>) =
        options.only.iter().cloned().partition(|it| it.contains('@'));
    if !names.is_empty() || crates.is_empty() {
        let mut cases = Case::select_for_triage(&names)?;
        cases.retain(Case::has_fix);
        println!(
            "| Case | Faulty functions | Findings | Red, and green when fixed | Named by `--against` |\n|---|---|---|---|---|"
        );
        on_cores(options.cores, cases, |case| {
            bug(&case, &options.time).map(|row| println!("{row}"))
        })?;
    }
    if !crates.is_empty() {
        println!("\n| Crate | Safe public functions | Called | Findings |\n|---|---|---|---|");
        on_cores(options.cores, crates, |release| {
            let row = match auto(&release, &options.time, None) {
                Ok(found) => format!(
                    "{} | {} | {}",
                    found["functions"]["public"],
                    found["functions"]["called"],
                    functions(list(&found["findings"]))
                ),
                Err(error) => {
                    format!("| | Failed: {}", error.to_string().lines().last().unwrap_or_default())
                }
            };
            println!("| {release} | {row} |");
            Ok(())
        })?;
    }
    Ok(())
}

/// Runs `auto` on a `release` from an empty folder, and keeps its JSON there.
fn auto(release: &str, time: &str, against: Option<&str>) -> Result<Value> {
    let folder =
        scratch().join("auto").join(format!("{release}{}", against.map_or("", |_| "-against")));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    let call = |words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
        command
            .args(words)
            .args(["--json", "--fuzz-dir"])
            .arg(folder.join("fuzz"))
            .current_dir(std::env::temp_dir());
        answer(command.env("CARGO_TARGET_DIR", scratch().join("auto/target")).output()?)
    };
    call(&["init", "--crate", release])?;
    let against = against.map(|it| format!("--against={it}"));
    let found = call(&Vec::from_iter(
        ["auto", "--seed=1", "--time", time].into_iter().chain(against.as_deref()),
    ))?;
    fs::write(folder.join("auto.json"), format!("{found:#}"))?;
    Ok(found)
}

/// Returns the table's row for a real bug.
fn bug(case: &Case, time: &str) -> Result<String> {
    let (name, [buggy, fixed]) = (case.subject()?, case.releases()?);
    let faulty = Vec::from_iter(case.faults()?.into_iter().map(|it| it.function)).join(", ");
    let laws = auto(&format!("{name}@{buggy}"), time, None)?;
    let mut cured = Vec::new();
    for finding in list(&laws["findings"]) {
        let (harness, program) = laws["harness"]
            .as_str()
            .zip(finding["program"].as_str())
            .context("the JSON lacks a path")?;
        let fuzz =
            Path::new(harness).ancestors().nth(2).context("a harness lies in a fuzz folder")?;
        cured.extend(passes_on(fuzz, program, name, fixed)?.then(|| finding.clone()));
    }
    let changed = auto(&format!("{name}@{buggy}"), time, Some(&format!("{name}@{fixed}")))?;
    let count = list(&laws["findings"]).len();
    Ok(format!(
        "| {} | {faulty} | {count} | {} | {} |",
        case.id,
        functions(&cured),
        functions(list(&changed["findings"]))
    ))
}

/// Returns whether a standalone `program` passes with the dependencies of the package in `fuzz`, but with this `version` of the crate `name`.
fn passes_on(fuzz: &Path, program: &str, name: &str, version: &str) -> Result<bool> {
    let (mut manifest, package): (DocumentMut, _) =
        (fs::read_to_string(fuzz.join("Cargo.toml"))?.parse()?, fuzz.with_file_name("fixed"));
    manifest.remove("bin");
    manifest["dependencies"].as_table_mut().and_then(|it| it.remove("oraclefuzz"));
    manifest["dependencies"][name]["version"] = value(format!("={version}"));
    fs::create_dir_all(package.join("tests"))?;
    fs::write(package.join("Cargo.toml"), manifest.to_string())?;
    fs::write(package.join("tests/program.rs"), fs::read(program)?)?;
    let mut cargo = Command::new("cargo");
    cargo
        .args(["test", "--test=program"])
        .current_dir(package)
        .env("CARGO_TARGET_DIR", scratch().join("auto/target"));
    Ok(cargo.output()?.status.success())
}

/// Lists the functions that `findings` are about, without the name of their crate.
fn functions(findings: &[Value]) -> String {
    let paths = findings.iter().filter_map(|it| Some(it["function"].as_str()?.split_once("::")?.1));
    Vec::from_iter(paths).join(", ")
}
