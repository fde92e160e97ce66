//! Runs the same harness bodies under this tool and under cargo-fuzz, and prints Markdown tables.
//! `docs/benchmarks.md` gives the method.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

const SUBJECTS: [&str; 4] = ["serde_json", "semver", "regex_syntax", "strsim"];

/// Compares runs a second and coverage with cargo-fuzz, which must be installed.
#[derive(Debug, Parser)]
struct Options {
    /// Only these of the four subjects, or `failing` or `sanitizer`
    only: Vec<String>,
    /// The seconds of each trial
    #[arg(long, default_value_t = 10)]
    seconds: u32,
    /// The trials of each engine on each subject. Tables show medians
    #[arg(long, default_value_t = 3)]
    trials: u32,
    /// The length limits, each with a table of its own
    #[arg(long, value_delimiter = ',', default_value = "64,4096")]
    max_len: Vec<u32>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    seed: u32,
    seconds: u32,
    max_len: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Measured {
    rate: f64,
    mean_len: f64,
    failing_share: f64,
    sanitized_share: f64,
    /// What libFuzzer's build counts for the corpus.
    edges: f64,
    features: f64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    let wanted = |name: &str| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let subjects: Vec<&str> = SUBJECTS.into_iter().filter(|name| wanted(name)).collect();
    let peers = subjects.iter().map(|name| build_peer(name)).collect::<Result<Vec<_>>>()?;
    for name in subjects.iter().chain(&["half_failing", "never_failing"]) {
        ensure!(
            ours("throughput").args(["build", name]).stdout(Stdio::null()).status()?.success(),
            "cannot build {name}"
        );
    }
    if wanted("sanitizer") {
        // It is built now, while there are two cores.
        overread(Trial { seed: 1, seconds: 1, max_len: 64 }, "address")?;
    }
    use_one_core()?;
    let trials = |max_len| {
        (1..=options.trials).map(move |seed| Trial { seed, seconds: options.seconds, max_len })
    };

    for &max_len in options.max_len.iter().filter(|_| !subjects.is_empty()) {
        println!("\nInputs of up to {max_len} bytes. Each pair is ours / libFuzzer's.\n");
        println!(
            "| Subject | Thousand runs a second | Ratio | Mean input length | Edges | Features |"
        );
        println!("|---|---|---|---|---|---|");
        let mut product = 1.0;
        for (name, peer) in subjects.iter().zip(&peers) {
            // The engines take turns, so that a change in the machine's speed reaches both.
            let pairs = trials(max_len)
                .map(|trial| Ok((run_ours(name, Some(peer), trial)?, run_peer(peer, trial)?)));
            let (ours, theirs): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
            let pair = |field: fn(&Measured) -> f64| {
                format!("{:.0} / {:.0}", median(&ours, field), median(&theirs, field))
            };
            let ratio = median(&ours, |it| it.rate) / median(&theirs, |it| it.rate);
            product *= ratio;
            let (rates, lengths) = (pair(|it| it.rate / 1e3), pair(|it| it.mean_len));
            println!(
                "| {name} | {rates} | {ratio:.1} | {lengths} | {} | {} |",
                pair(|it| it.edges),
                pair(|it| it.features)
            );
        }
        println!("| Geometric mean | | {:.1} | | | |", product.powf(1.0 / subjects.len() as f64));
    }

    if wanted("failing") {
        let pairs = trials(64).map(|trial| {
            Ok((run_ours("half_failing", None, trial)?, run_ours("never_failing", None, trial)?))
        });
        let (half, never): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        let (with, without) = (median(&half, |it| it.rate), median(&never, |it| it.rate));
        println!(
            "\nWith {:.0}% of its runs failing, a harness keeps {:.0}% of its speed: {:.0} of {:.0} thousand runs a second.",
            100.0 * median(&half, |it| it.failing_share),
            100.0 * with / without,
            with / 1e3,
            without / 1e3,
        );
    }

    if wanted("sanitizer") {
        let pairs =
            trials(64).map(|trial| Ok((overread(trial, "address")?, overread(trial, "none")?)));
        let (with, without): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        let found = with.iter().filter(|it| it.failing_share > 0.0).count();
        let (share, with, without) = (
            median(&with, |it| it.sanitized_share),
            median(&with, |it| it.rate),
            median(&without, |it| it.rate),
        );
        println!(
            "\nWith the address sanitizer, a harness keeps {:.0}% of its speed: {:.0} of {:.0} thousand runs a second. \
             It saw {:.1}% of the runs, and found the overread in {found} of {} trials.",
            100.0 * with / without,
            with / 1e3,
            without / 1e3,
            100.0 * share,
            options.trials,
        );
    }
    Ok(())
}

fn harnesses() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../harnesses")
}

fn ours(package: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
    command.arg("--fuzz-dir").arg(harnesses().join(package));
    command
}

fn build_peer(name: &str) -> Result<PathBuf> {
    let (package, built) = (
        harnesses().join("throughput/libfuzzer"),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("libfuzzer"),
    );
    let mut cargo = Command::new("cargo");
    cargo
        .args(["fuzz", "build", "-s", "none", name])
        .arg("--fuzz-dir")
        .arg(package)
        .arg("--target-dir")
        .arg(&built);
    ensure!(
        cargo.status()?.success(),
        "cargo-fuzz cannot build {name}; install it with `cargo install cargo-fuzz`"
    );
    let mut programs =
        fs::read_dir(built)?.flatten().map(|triple| triple.path().join("release").join(name));
    programs.find(|program| program.is_file()).context("cargo-fuzz left no program")
}

/// Holds this process and all that it starts, our supervisor too, to the core that it is on.
fn use_one_core() -> Result<()> {
    // SAFETY: all zeros is an empty set, and the size is the set's own.
    let refused = unsafe {
        let mut cores: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores)
    };
    ensure!(refused == 0, "cannot keep to one core");
    Ok(())
}

fn run_ours(name: &str, judge: Option<&Path>, trial: Trial) -> Result<Measured> {
    let work = tempfile::tempdir()?;
    let measured = measure(ours("throughput").args(["run", name]), work.path(), trial)?;
    judge.map_or(Ok(measured), |judge| {
        with_coverage(measured, judge, &work.path().join("corpus").join(name))
    })
}

fn overread(trial: Trial, sanitizer: &str) -> Result<Measured> {
    measure(
        ours("kinds").args(["run", "overread", "--sanitizer", sanitizer]),
        tempfile::tempdir()?.path(),
        trial,
    )
}

fn measure(
    run: &mut Command,
    work: &Path,
    Trial { seed, seconds, max_len }: Trial,
) -> Result<Measured> {
    let flags =
        [format!("--seed={seed}"), format!("--time={seconds}s"), format!("--max-len={max_len}")];
    let output = run.arg("--json").args(flags).arg("--work-dir").arg(work).output()?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let run: Value = serde_json::from_slice(&output.stdout)?;
    let number = |value: &Value| value.as_f64().context("`run --json` lacks a number");
    let runs = number(&run["executions"])?;
    Ok(Measured {
        rate: runs / number(&run["fuzz_seconds"])?,
        mean_len: number(&run["mean_input_len"])?,
        failing_share: number(&run["labels"]["fail"])? / runs,
        sanitized_share: run["sanitizer"]["share"].as_f64().unwrap_or(0.0),
        ..Measured::default()
    })
}

fn run_peer(peer: &Path, Trial { seed, seconds, max_len }: Trial) -> Result<Measured> {
    let corpus = tempfile::tempdir()?;
    let flags = [
        format!("-seed={seed}"),
        format!("-max_total_time={seconds}"),
        format!("-max_len={max_len}"),
    ];
    // It overruns its time by up to a second, which counts in its favour for coverage.
    let started = std::time::Instant::now();
    let log = libfuzzer(peer, corpus.path(), &flags)?;
    let runs = number_after(&log, "stat::number_of_executed_units:")?;
    let (rate, mean_len) =
        (runs / started.elapsed().as_secs_f64(), number_after(&log, "stat::input_bytes:")? / runs);
    with_coverage(Measured { rate, mean_len, ..Measured::default() }, peer, corpus.path())
}

fn with_coverage(measured: Measured, judge: &Path, corpus: &Path) -> Result<Measured> {
    let log = libfuzzer(judge, corpus, &["-runs=0".to_owned()])?;
    Ok(Measured {
        edges: number_after(&log, "cov:")?,
        features: number_after(&log, "ft:")?,
        ..measured
    })
}

fn libfuzzer(program: &Path, corpus: &Path, flags: &[String]) -> Result<String> {
    let output = Command::new(program)
        .current_dir(corpus)
        .args(flags)
        .args(["-print_final_stats=1", "."])
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{} failed:\n{log}", program.display());
    Ok(log)
}

/// The number after the last `label` in a log.
fn number_after(log: &str, label: &str) -> Result<f64> {
    let number =
        log.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("libFuzzer printed no {label}"))
}

fn median(trials: &[Measured], field: fn(&Measured) -> f64) -> f64 {
    let mut values: Vec<f64> = trials.iter().map(field).collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
