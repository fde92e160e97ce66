//! Runs the same harness bodies under this tool, under cargo-fuzz and *bare*, which means with no
//! fuzzer. Prints Markdown tables. `docs/benchmarks.md` gives the method.

mod support;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use serde_json::Value;

use self::support::engines::{Built, Engine, Measured, Trial, after, build_program};
use self::support::variants::Variant;
use self::support::{answer, geometric_mean, harnesses, median, number, on_cores, tool};

const SMALL: [&str; 4] = ["serde_json", "semver", "regex_syntax", "strsim"];
const LARGE: [&str; 4] = ["regex", "toml", "pulldown_cmark", "sqlparser"];
/// Inputs are recorded for at most this long, and each engine is then timed on them for this long.
const RECORDING_SECONDS: u32 = 10;
const EQUAL_SECONDS: u32 = 4;
const COSTS: [&str; 2] = ["failing", "sanitizer"];

/// Compares runs a second and coverage with cargo-fuzz, which must be installed.
#[derive(Debug, Parser)]
struct Options {
    /// Only these subjects, or `failing` or `sanitizer`
    only: Vec<String>,
    /// The seconds of each trial
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(2..))]
    seconds: u32,
    /// The trials of each engine on each subject. Tables show medians
    #[arg(long, default_value_t = 3)]
    trials: u32,
    /// Further engines, whose edges are compared too
    #[arg(long, value_delimiter = ',')]
    others: Vec<Engine>,
    /// The longest input
    #[arg(long, default_value_t = 4096)]
    max_len: u32,
    /// The trials at a time, each on a core of its own
    #[arg(long, default_value_t = 1)]
    cores: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Subject {
    name: &'static str,
    ours: Built,
    /// The build for libFuzzer.
    peer: Built,
    /// The builds for the engines of `--others`.
    others: Vec<Built>,
    /// A build for this tool that saves a sample of the inputs that it runs.
    recorder: Built,
    /// The harness as a program with no fuzzer, which is timed on the saved inputs.
    bare: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    let known = [&SMALL[..], &LARGE, &COSTS].concat();
    if let Some(name) = options.only.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no {name:?}; choose from {}", known.join(", "));
    }
    let wanted = |name: &str| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let subjects = SMALL
        .into_iter()
        .chain(LARGE)
        .filter(|name| wanted(name))
        .map(|name| Subject::build(name, &options.others));
    let subjects = subjects.collect::<Result<Vec<_>>>()?;
    if !subjects.is_empty() {
        compare(&subjects, &options)?;
    }
    if wanted("failing") {
        let sides = [("half_failing", "none"), ("never_failing", "none")];
        let (runs, speed) = cost("throughput", sides, &options)?;
        let share = |run: &Value| Ok(number(&run["labels"]["fail"])? / number(&run["executions"])?);
        let share = median(runs.iter().map(share).collect::<Result<Vec<_>>>()?);
        println!("\nWith {:.0}% of its runs failing, a harness keeps {speed}.", 100.0 * share);
    }
    if wanted("sanitizer") {
        let (runs, speed) =
            cost("kinds", [("overread", "address"), ("overread", "none")], &options)?;
        println!(
            "\nWith the address sanitizer, a harness keeps {speed}. It saw {:.1}% of the runs, and found \
             the overread in {} of {} trials.",
            100.0 * median(runs.iter().filter_map(|run| run["sanitizer"]["share"].as_f64())),
            runs.iter().filter(|run| run["labels"]["fail"] != 0).count(),
            runs.len(),
        );
    }
    Ok(())
}

impl Subject {
    fn build(name: &'static str, others: &[Engine]) -> Result<Self> {
        eprintln!("Building {name}.");
        let package = if SMALL.contains(&name) { "throughput" } else { "throughput-large" };
        let variant = Variant::of(&harnesses().join(package))?;
        // The bare build has the same runtime checks that both engines compile in.
        let bare = "build --release --config=profile.release.debug-assertions=true \
                    --config=profile.release.overflow-checks=true \
                    --config=profile.release.codegen-units=1 --bin";
        Ok(Self {
            name,
            // The other engines get no examples either.
            ours: Built {
                flags: vec!["--without=examples".to_owned()],
                ..Engine::Ours.build(&variant, name)?
            },
            others: others.iter().map(|it| it.build(&variant, name)).collect::<Result<_>>()?,
            peer: Engine::Libfuzzer.build(&variant, name)?,
            recorder: Built {
                flags: vec!["--without=examples".to_owned()],
                ..Engine::Ours.build(&variant.for_peer("record"), name)?
            },
            bare: build_program(&variant, "bare", name, bare)?,
        })
    }

    /// Records the inputs of a campaign of ours. Returns the runs a second on those inputs: of the harness alone, under
    /// our engine, and under libFuzzer.
    fn rates_on_equal_inputs(&self, trial: Trial) -> Result<[f64; 3]> {
        let work = tempfile::tempdir()?;
        let recording = work.path().join("recording");
        let trial = Trial { seconds: trial.seconds.min(RECORDING_SECONDS), ..trial };
        answer(self.recorder.command(trial, work.path()).env("RECORDING", &recording).output()?)?;
        let output = Command::new(&self.bare)
            .env("RECORDING", &recording)
            .env("IGNORE_FAILURES", "1")
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let rate = |engine: &Built| {
            let engine =
                Built { variables: vec![("INSTEAD", recording.clone())], ..engine.clone() };
            engine
                .run(Trial { seconds: EQUAL_SECONDS, ..trial }, false, None, None)
                .map(|it| it.rate)
        };
        Ok([
            String::from_utf8(output.stdout)?.trim().parse()?,
            rate(&self.recorder)?,
            rate(&self.peer)?,
        ])
    }

    /// Returns the number of edges in libFuzzer's build.
    fn map_size(&self) -> Result<f64> {
        let log = Command::new(&self.peer.path).arg("-runs=0").output()?.stderr;
        after(&String::from_utf8_lossy(&log).replace('(', " "), "modules")
    }
}

fn compare(subjects: &[Subject], options: &Options) -> Result<()> {
    let trial = |seed| Trial { seed, seconds: options.seconds, max_len: options.max_len };
    let jobs =
        subjects.iter().flat_map(|it| (1..=options.trials).map(move |seed| (it, trial(seed))));
    // The engines take turns on one core, so that a change in the machine's speed reaches both.
    let pairs = on_cores(options.cores, jobs.collect(), |(it, trial)| {
        let engines = [&it.ours, &it.peer].into_iter().chain(&it.others);
        engines
            .map(|engine| engine.run(trial, false, Some(&it.peer), None))
            .collect::<Result<Vec<_>>>()
    })?;
    let limits = on_cores(options.cores, subjects.iter().collect(), |it| {
        it.rates_on_equal_inputs(trial(1))
    })?;
    println!("\nEach pair is ours / libFuzzer's. The edges of any other engines follow.\n");
    println!(
        "| Subject | Map | Thousand runs a second | Ratio | On equal inputs | Bare | Mean input length | Edges | Features |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let (mut ratios, mut equal_ratios) = (Vec::new(), Vec::new());
    for ((subject, pairs), [bare, ours_on_equal, theirs_on_equal]) in
        subjects.iter().zip(pairs.chunks(options.trials as usize)).zip(limits)
    {
        let medians = |field: fn(&Measured) -> Option<f64>| {
            [0, 1].map(|side| median(pairs.iter().filter_map(|pair| field(&pair[side]))))
        };
        let pair = |field| medians(field).map(|value| format!("{value:.0}")).join(" / ");
        let [ours, theirs] = medians(|it| Some(it.rate));
        ratios.push(ours / theirs);
        equal_ratios.push(ours_on_equal / theirs_on_equal);
        let edges = (0..2 + subject.others.len())
            .map(|side| median(pairs.iter().filter_map(|pair| pair[side].edges)));
        println!(
            "| {} | {} | {} | {:.1} | {:.1} | {:.0} | {} | {} | {} |",
            subject.name,
            subject.map_size()?,
            pair(|it| Some(it.rate / 1e3)),
            ours / theirs,
            ours_on_equal / theirs_on_equal,
            bare / 1e3,
            pair(|it| it.mean_len),
            Vec::from_iter(edges.map(|it| format!("{it:.0}"))).join(" / "),
            pair(|it| it.features),
        );
    }
    println!(
        "| Geometric mean | | | {:.1} | {:.1} | | | | |",
        geometric_mean(&ratios),
        geometric_mean(&equal_ratios)
    );
    Ok(())
}

/// Runs two targets in turn, each with its sanitizer, for 10 s each. Returns the JSON of the first
/// target's campaigns, and a phrase that says how much of the second target's speed the first one
/// keeps.
fn cost(
    package: &str,
    sides: [(&str, &str); 2],
    options: &Options,
) -> Result<(Vec<Value>, String)> {
    let run = |(target, sanitizer): (&str, &str), limit: &str, seed: u32| {
        let (mut command, work) =
            (tool("run", &harnesses().join(package), target), tempfile::tempdir()?);
        command.args([
            limit,
            "--max-len=64",
            "--sanitizer",
            sanitizer,
            "--seed",
            &seed.to_string(),
        ]);
        answer(command.arg("--work-dir").arg(work.path()).output()?)
    };
    sides.iter().try_for_each(|&side| run(side, "--runs=0", 0).map(drop))?;
    let pairs = on_cores(options.cores, (1..=options.trials).collect(), |seed| {
        Ok([run(sides[0], "--time=10s", seed)?, run(sides[1], "--time=10s", seed)?])
    })?;
    let rate =
        |run: &Value| Some(run["executions"].as_f64()? / run["fuzz_seconds"].as_f64()? / 1e3);
    let [with, without] =
        [0, 1].map(|side| median(pairs.iter().filter_map(|pair| rate(&pair[side]))));
    let speed = format!(
        "{:.0}% of its speed: {with:.0} of {without:.0} thousand runs a second",
        100.0 * with / without
    );
    Ok((pairs.into_iter().map(|[first, _]| first).collect(), speed))
}
