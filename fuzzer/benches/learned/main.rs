//! Trains learned oracles on one campaign of each real bug in `harnesses/bugs/`, and tests them on another.
//! `docs/benchmarks.md` gives the method.

mod blind;
mod data;
mod edits;
mod mutants;
mod no_labels;
mod report;
mod sequences;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

use self::support::case::Case;
use self::support::{answer, list, number, on_cores};

const TOOL: &str = env!("CARGO_BIN_EXE_cargo-oraclefuzz");
/// A case is used only if both of its datasets have at least this many failing runs.
const LEAST_FAILING: u64 = 30;
/// The models and learning features that the default is compared with, besides the rows that
/// `evaluate` always prints.
const RIVALS: [[&str; 2]; 6] = [
    ["lr", "all"],
    ["rf", "all"],
    ["boost", "bc2"],
    ["boost", "bc2+ngrams"],
    ["boost", "bc2+ngrams+operands"],
    ["boost", "bc2+ngrams+operands+inputs"],
];

/// Measures learned oracles on real bugs.
#[derive(Debug, Parser)]
struct Options {
    /// Only these cases
    only: Vec<String>,
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// The cases at a time, each on a core of its own
    #[arg(long, default_value_t = 1)]
    cores: usize,
    /// Export the campaigns of the last run again
    #[arg(long)]
    reuse: bool,
    /// In place of all else, train on mutants and test on the real bugs
    #[arg(long)]
    mutants: bool,
    /// In place of all else, rank runs with no label, and answer `review`
    #[arg(long)]
    no_labels: bool,
    /// With --no-labels, give `review` this flag
    #[arg(long, allow_hyphen_values = true)]
    review_flag: Vec<String>,
    /// In place of all else, carry models over edits and releases
    #[arg(long)]
    edits: bool,
    /// In place of all else, measure the Transformer with this Python, which has PyTorch and our package
    #[arg(long, value_name = "PYTHON")]
    transformer: Option<PathBuf>,
    /// A Python with scikit-learn, to compare with
    #[arg(long)]
    python: Option<PathBuf>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// All that is measured of one case.
#[derive(Debug)]
struct Measured {
    id: String,
    /// Whether this case was among those on which the default model was chosen.
    is_tuned_on: bool,
    /// What `evaluate` answered, with the rivals among its results.
    evaluation: Value,
    /// What `peer.py` answered.
    parity: Vec<Value>,
}

fn evaluate(train: &Path, test: &Path, flags: &[&str]) -> Result<Value> {
    answer(
        Command::new(TOOL)
            .args(["evaluate", "--json"])
            .arg(train)
            .arg("--test")
            .arg(test)
            .args(flags)
            .output()?,
    )
}

/// Measures one case. The inner `Err` says why the case is not used.
fn measure(case: &Case, is_tuned_on: bool, options: &Options) -> Result<Result<Measured, String>> {
    let [train, test] = data::sides(case, options.seed, options.reuse)?;
    let too_few =
        |[train, test]: [u64; 2], what| format!("`{}` ({train} and {test} {what})", case.id);
    if train.failing.min(test.failing) < LEAST_FAILING {
        return Ok(Err(too_few([train.failing, test.failing], "failing runs at 2%")));
    }
    let first = evaluate(&train.folder, &test.folder, &["--model", "cluster"]);
    let new =
        data::count_unless(first.and_then(|it| number(&it["failing"])), "that is not trained on")?;
    if new < LEAST_FAILING {
        return Ok(Err(too_few(
            [train.failing, new],
            "failing runs, once shared inputs are dropped",
        )));
    }
    let plot = train.folder.with_file_name("curves.svg");
    let mut evaluation =
        evaluate(&train.folder, &test.folder, &["--curves", &plot.to_string_lossy()])?;
    for [model, features] in RIVALS {
        let rival =
            evaluate(&train.folder, &test.folder, &["--model", model, "--features", features])?;
        let results = evaluation["results"].as_array_mut().context("there are no results")?;
        results.insert(results.len() - 1, rival["results"][0].clone());
    }
    let mut parity = Vec::new();
    if let Some(python) = &options.python {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/learned/peer.py");
        let output = Command::new(python)
            .arg(script)
            .arg(TOOL)
            .args([train.folder, test.folder])
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        parity = list(&serde_json::from_slice(&output.stdout)?).to_vec();
    }
    eprintln!("{} is done", case.id);
    Ok(Ok(Measured { id: case.id.clone(), is_tuned_on, evaluation, parity }))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let every_real = Vec::from_iter(
        Case::select_for_triage(&options.only)?.into_iter().filter(|case| !case.is_planted),
    );
    if options.no_labels {
        return no_labels::report(every_real, &options);
    } else if options.edits {
        return edits::report(every_real, &options);
    } else if let Some(python) = &options.transformer {
        return sequences::report(every_real, python, &options);
    } else if options.mutants {
        let real = Case::select(&options.only)?.into_iter().filter(|case| !case.is_planted);
        return mutants::report(real.collect(), &options);
    }
    let mut real = Vec::from_iter(Case::select(&[])?.into_iter().filter(|case| !case.is_planted));
    real.sort_by(|a, b| a.id.cmp(&b.id));
    // The default model was chosen on every second case, in alphabetical order.
    let tuned_on = Vec::from_iter(real.iter().step_by(2).map(|case| case.id.clone()));
    let cases = if options.only.is_empty() { real } else { Case::select(&options.only)? };
    let all = on_cores(options.cores, cases, |case| {
        measure(&case, case.is_planted || tuned_on.contains(&case.id), &options)
    })?;
    let unused = Vec::from_iter(all.iter().filter_map(|it| it.as_ref().err().cloned()));
    report::print(&Vec::from_iter(all.into_iter().flatten()), &unused)
}
