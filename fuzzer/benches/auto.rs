//! Runs `auto` on the real bugs of `harnesses/bugs/` and on published crates, and prints Markdown tables. `docs/benchmarks.md`
//! gives the method.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, value};

use self::support::case::Case;
use self::support::{answer, list, on_cores, scratch, target_folder};

/// The published crates of the set `crates`, one to a line.
const CRATES: &str = include_str!("auto_crates.txt");

/// Measures what `auto` finds with no line written by hand.
#[derive(Debug, Parser)]
struct Options {
    /// Cases and sets of `harnesses/bugs`, published crates as NAME@VERSION, or `crates` for 40 of them [default: every real
    /// bug that has a fix]
    only: Vec<String>,
    /// The time of each search
    #[arg(long, default_value = "60s")]
    time: String,
    /// Compares each case with its fixed release, and tests no laws
    #[arg(long)]
    against: bool,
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
    let words = options.only.iter().flat_map(|it| if it == "crates" { CRATES } else { it }.lines());
    let (crates, names): (Vec<_>, Vec<_>) =
        words.map(str::to_owned).partition(|it| it.contains('@'));
    // All subjects share this copy of the library, so that it is compiled once.
    start(&scratch().join("auto/library"), "strsim")?;
    let print = |name: &str, row: Result<String>| {
        let failure = |error: anyhow::Error| {
            format!("Failed: {}", error.to_string().lines().last().unwrap_or_default())
        };
        println!("| {name} | {} |", row.unwrap_or_else(failure));
        Ok(())
    };
    if !names.is_empty() || crates.is_empty() {
        let mut cases = Case::select_for_triage(&names)?;
        cases.retain(Case::has_fix);
        let column =
            if options.against { "Those that show the bug" } else { "Those that pass when fixed" };
        println!("| Case | Findings | {column} |\n|---|---|---|");
        on_cores(options.cores, cases, |case| print(&case.id, bug(&case, &options)))?;
    }
    if !crates.is_empty() {
        println!("\n| Crate | Safe public functions | Called | Findings |\n|---|---|---|---|");
        let row = |found: Value| {
            let (functions, count) = (&found["functions"], list(&found["findings"]).len());
            format!("{} | {} | {count}", functions["public"], functions["called"])
        };
        on_cores(options.cores, crates, |it| {
            print(&it, auto(&it, &it, None, &[&options.time]).map(row))
        })?;
    }
    Ok(())
}

/// Calls the tool on the fuzz package in `folder`.
fn call(folder: &Path, words: &[&str]) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
    command
        .args(words)
        .args(["--json", "--fuzz-dir"])
        .arg(folder.join("fuzz"))
        .current_dir(std::env::temp_dir());
    answer(command.env("CARGO_TARGET_DIR", target_folder()).output()?)
}

/// Empties `folder`, and starts a fuzz package there for a `release`.
fn start(folder: &Path, release: &str) -> Result<Value> {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    call(folder, &["init", "--crate", release])
}

/// Runs `auto` on a `release` with the features of a `dependency` on it, in an empty folder with this `name`, and keeps its JSON there. The
/// `words` follow `--time`.
fn auto(name: &str, release: &str, dependency: Option<&Item>, words: &[&str]) -> Result<Value> {
    let folder = scratch().join("auto").join(name);
    start(&folder, release)?;
    let path = folder.join("fuzz/Cargo.toml");
    let mut manifest: DocumentMut = fs::read_to_string(&path)?.parse()?;
    let dependencies = &mut manifest["dependencies"];
    dependencies["oraclefuzz"]["path"] = value("../../library/fuzz/oraclefuzz");
    if let Some(dependency) = dependency.filter(|it| !it.is_str()) {
        dependencies[release.split('@').next().unwrap_or(release)] = dependency.clone();
    }
    fs::write(path, manifest.to_string())?;
    let found = call(&folder, &[&["auto", "--seed=1", "--time"], words].concat())?;
    fs::write(folder.join("auto.json"), format!("{found:#}"))?;
    Ok(found)
}

/// Returns the table's row for a real bug.
fn bug(case: &Case, options: &Options) -> Result<String> {
    let (name, [buggy, fixed]) = (case.subject()?, case.releases()?);
    let (release, other) = (format!("{name}@{buggy}"), format!("{name}@{fixed}"));
    let found = match options.against {
        true => auto(
            &format!("{}-against", case.id),
            &release,
            case.dependency(),
            &[&options.time, "--against", &other],
        )?,
        false => auto(&case.id, &release, case.dependency(), &[&options.time])?,
    };
    let mut hits = Vec::new();
    for finding in list(&found["findings"]) {
        let text =
            |value: &Value| value.as_str().map(str::to_owned).context("the JSON lacks a text");
        let function = text(&finding["function"])?;
        let is_hit = match options.against {
            true => case.shown_by().iter().any(|it| function.ends_with(&format!("::{it}"))),
            false => {
                let fuzz = scratch().join("auto").join(&case.id).join("fuzz");
                passes_on(&fuzz, &text(&finding["program"])?, name, fixed)?
            }
        };
        hits.extend(is_hit.then(|| function.split_once("::").map_or("", |it| it.1).to_owned()));
    }
    Ok(format!("{} | {}", list(&found["findings"]).len(), hits.join(", ")))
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
        .env("CARGO_TARGET_DIR", target_folder());
    Ok(cargo.output()?.status.success())
}
