//! Measures the commands that work on a whole project, and prints Markdown tables. `docs/benchmarks.md` gives the methods.

mod libraries;
mod lines;
mod properties;
mod split;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use self::support::{scratch, target_folder};

/// Measures `test`, `run --all`, `coverage` and C builds.
#[derive(Debug, Parser)]
struct Options {
    /// What to measure [default: all of it]
    part: Option<Part>,
    /// Only these cases, crates or libraries
    only: Vec<String>,
    /// The seconds of each search
    #[arg(long, default_value_t = 10)]
    seconds: u32,
    /// The subjects at a time, each on a core of its own
    #[arg(long, default_value_t = 1)]
    cores: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// The property tests of published crates
    Crates,
    /// The real bugs as properties, against proptest
    Bugs,
    /// `run --all` against an even split of the time
    Split,
    /// `coverage` against llvm-cov
    Lines,
    /// C libraries through their own builds
    Libraries,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let parts = options.part.map_or(Part::value_variants().to_vec(), |part| vec![part]);
    parts.into_iter().filter(|_| options.bench).try_for_each(|part| match part {
        Part::Crates => properties::crates(&options),
        Part::Bugs => properties::bugs(&options),
        Part::Split => split::split(&options),
        Part::Lines => lines::lines(&options),
        Part::Libraries => libraries::libraries(&options),
    })
}

impl Options {
    /// Returns the names that were given, or else `usual`.
    fn names(&self, usual: &str) -> Vec<String> {
        if self.only.is_empty() {
            usual.split_whitespace().map(String::from).collect()
        } else {
            self.only.clone()
        }
    }
}

/// Returns the command `cargo oraclefuzz WORDS --json` in `folder`.
fn tool(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
    command
        .args(words.split(' '))
        .arg("--json")
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", target_folder());
    command
}

/// Runs a program that must succeed, and returns what it prints.
fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Returns a new, empty folder with this `name`.
fn empty_folder(name: &str) -> Result<PathBuf> {
    let folder = scratch().join("projects").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Prints a table's row, or the end of the error in its place.
fn print_row(name: &str, row: Result<String>) -> Result<()> {
    let failure = |error: anyhow::Error| {
        format!("Failed: {}", error.to_string().lines().last().unwrap_or_default())
    };
    println!(
        "| {name} | {} |",
        row.inspect_err(|error| eprintln!("{error:#}")).unwrap_or_else(failure)
    );
    Ok(())
}
