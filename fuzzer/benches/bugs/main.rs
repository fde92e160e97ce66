//! Times each engine until it finds the silent bugs of `harnesses/bugs/`, and writes a table and a
//! plot. `docs/benchmarks.md` gives the method.

mod plot;
mod report;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use self::support::case::Case;
use self::support::engines::{Built, Engine, Measured, Trial};
use self::support::{on_cores, scratch};

const TRIALS: u32 = 3;
const TRIALS_IF_HARD: u32 = 10;

/// Compares the time to find real bugs. Fails if we miss one in most trials, or fail a fixed version.
#[derive(Debug, Parser)]
struct Options {
    /// Only these cases, or the sets `easy`, `hard`, `held-out`, `structured` and `structured-held-out`
    only: Vec<String>,
    /// [default: all that are installed]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Engine>,
    /// [default: 10 for a hard case, and 3 for another]
    #[arg(long)]
    trials: Option<u32>,
    /// The trials of each other engine [default: as many as ours]
    #[arg(long)]
    peer_trials: Option<u32>,
    /// The techniques that our search leaves out. Other engines get no examples, so by default neither do we
    #[arg(long, default_value = "examples")]
    without: String,
    /// The optional techniques that our search puts in
    #[arg(long, default_value = "")]
    with: String,
    /// The time after which a trial is a miss
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(2..))]
    seconds: u32,
    /// The time for which we fuzz each fixed version; 0 leaves that out
    #[arg(long, default_value_t = 60)]
    fixed_seconds: u32,
    /// [default: 4096 for a structured case, and 64 for another]
    #[arg(long)]
    max_len: Option<u32>,
    /// The trials at a time, each on a core of its own
    #[arg(long, default_value_t = 1)]
    cores: usize,
    /// The folder for `trials.jsonl`, `bugs.md` and `bugs.svg` [default: target/tmp/bench/results]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Keep the trials that an interrupted run has left there
    #[arg(long)]
    resume: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Names one trial.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Job {
    case: String,
    engine: Engine,
    is_fixed: bool,
    #[serde(flatten)]
    trial: Trial,
}

/// One trial and its result, which are one line of `trials.jsonl`.
#[derive(Debug, Serialize, Deserialize)]
struct Row {
    #[serde(flatten)]
    job: Job,
    #[serde(flatten)]
    measured: Measured,
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    if options.engines.is_empty() {
        let (found, absent): (_, Vec<Engine>) =
            Engine::value_variants().iter().partition(|it| it.is_installed());
        options.engines = found;
        absent.iter().for_each(|it| eprintln!("{} is not installed, and is left out.", it.name()));
    }
    let (cases, out) =
        (Case::select(&options.only)?, options.out.clone().unwrap_or(scratch().join("results")));
    fs::create_dir_all(&out)?;
    let log = out.join("trials.jsonl");
    let kept =
        if options.resume { fs::read_to_string(&log).unwrap_or_default() } else { String::new() };
    let mut rows: Vec<Row> =
        kept.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    fs::write(&log, rows.iter().map(line).collect::<Result<String>>()?)?;

    let mut jobs = jobs(&cases, &options);
    rows.retain(|row| jobs.contains(&row.job));
    jobs.retain(|job| rows.iter().all(|row| row.job != *job));
    // Everything is built first, so that no build runs beside a trial.
    let (built, log) = (build(&cases, &jobs, &options)?, File::options().append(true).open(log)?);
    rows.extend(on_cores(options.cores, jobs, |job| {
        let judge = built.get(&(job.case.clone(), Engine::Libfuzzer, job.is_fixed));
        // The fix of another case may be to reject the input, which is no pass.
        let is_structured = cases.iter().any(|it| it.id == job.case && it.is_structured);
        let fixed = built
            .get(&(job.case.clone(), Engine::Ours, true))
            .filter(|_| is_structured && !job.is_fixed);
        let measured = built[&(job.case.clone(), job.engine, job.is_fixed)]
            .run(job.trial, true, judge, fixed)?;
        let (version, time) = (if job.is_fixed { " (fixed)" } else { "" }, measured.found_after);
        let result =
            time.map_or("nothing found".to_owned(), |time| format!("found after {time:.2} s"));
        eprintln!(
            "{}{version}, {}, seed {}: {result}",
            job.case,
            job.engine.name(),
            job.trial.seed
        );
        let row = Row { job, measured };
        (&log).write_all(line(&row)?.as_bytes())?;
        Ok(row)
    })?);

    let results = report::Results {
        cases: &cases,
        engines: &options.engines,
        rows: &rows,
        limit: options.seconds.into(),
    };
    let tables = results.tables();
    fs::write(out.join("bugs.md"), &tables)?;
    fs::write(out.join("bugs.svg"), plot::found_over_time(&results))?;
    println!("{tables}\nThe tables, the plot and every trial are in {}.", out.display());
    let faults = results.our_faults();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn line(row: &Row) -> Result<String> {
    Ok(serde_json::to_string(row)? + "\n")
}

/// Lists the trials seed by seed. The engines take turns, so that a slow spell of the machine
/// reaches all of them.
fn jobs(cases: &[Case], options: &Options) -> Vec<Job> {
    let (&Options { seconds, fixed_seconds, max_len, .. }, mut jobs) = (options, Vec::new());
    let max_len = |case: &Case| max_len.unwrap_or(if case.is_structured { 4096 } else { 64 });
    let trials =
        |case: &Case| options.trials.unwrap_or(if case.is_hard { TRIALS_IF_HARD } else { TRIALS });
    for seed in 1..=cases.iter().map(trials).max().unwrap_or(0) {
        for case in cases.iter().filter(|case| seed <= trials(case)) {
            let trial = Trial { seed, seconds, max_len: max_len(case) };
            let job = |&engine| Job { case: case.id.clone(), engine, is_fixed: false, trial };
            let is_due = |it: &&Engine| {
                **it == Engine::Ours || options.peer_trials.is_none_or(|most| seed <= most)
            };
            jobs.extend(options.engines.iter().filter(is_due).map(job));
        }
    }
    let trial = |case| Trial { seed: 1, seconds: fixed_seconds, max_len: max_len(case) };
    let fixed = |case| Job {
        trial: trial(case),
        case: case.id.clone(),
        engine: Engine::Ours,
        is_fixed: true,
    };
    jobs.extend(cases.iter().filter(|_| fixed_seconds > 0).map(fixed));
    jobs
}

fn build(
    cases: &[Case],
    jobs: &[Job],
    options: &Options,
) -> Result<BTreeMap<(String, Engine, bool), Built>> {
    let mut built = BTreeMap::new();
    for case in cases.iter().filter(|case| jobs.iter().any(|job| job.case == case.id)) {
        eprintln!("Building {}.", case.id);
        let buggy = case.buggy()?;
        for &engine in &options.engines {
            let flags =
                vec![format!("--with={}", options.with), format!("--without={}", options.without)];
            built.insert(
                (case.id.clone(), engine, false),
                Built { flags, ..engine.build(&buggy, &case.id)? },
            );
        }
        if options.fixed_seconds > 0 || case.is_structured {
            built.insert(
                (case.id.clone(), Engine::Ours, true),
                Engine::Ours.build(&case.fixed()?, &case.id)?,
            );
        }
    }
    Ok(built)
}
