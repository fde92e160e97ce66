//! Measures what long campaigns need: that jobs add up, that resuming is linear, and that memory and
//! disk stay flat. `docs/benchmarks.md` gives the method.

mod support;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use libafl_bolts::rands::{Rand, StdRand};
use oraclefuzz_trace::dataset::input_id;
use serde_json::Value;

use self::support::{harnesses, median, number, tool};

const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Jobs,
    Resume,
    Soak,
}

/// Measures campaigns on the demo.
#[derive(Debug, Parser)]
struct Options {
    #[arg(default_values = ["jobs", "resume"])]
    parts: Vec<Part>,
    /// The length of the soak
    #[arg(long, default_value = "2h", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Its disk budget, which should be small enough to force evictions
    #[arg(long, default_value = "512KiB")]
    disk: String,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    for part in options.parts.iter().filter(|_| options.bench) {
        answer(&mut run(tempfile::tempdir()?.path(), "--runs=0"))?;
        match part {
            Part::Jobs => jobs()?,
            Part::Resume => resume()?,
            Part::Soak => soak(options.time, &options.disk)?,
        }
    }
    Ok(())
}

/// Returns a `run` of the demo with these `flags`, in the work folder `work`.
fn run(work: &Path, flags: &str) -> Command {
    let mut command = tool("run", &harnesses().join("demo"), "jaro");
    command.args(flags.split(' ')).arg("--work-dir").arg(work);
    command
}

fn answer(command: &mut Command) -> Result<Value> {
    support::answer(command.output()?)
}

/// Measures two sides with five seeds each, and returns each side's median. The sides take turns,
/// so that a slow spell of the machine reaches both.
fn medians(mut measure: impl FnMut(usize, u64) -> Result<f64>) -> Result<[f64; 2]> {
    let mut sides = [Vec::new(), Vec::new()];
    for seed in 1..=5 {
        for (side, values) in sides.iter_mut().enumerate() {
            values.push(measure(side, seed)?);
        }
    }
    Ok(sides.map(median))
}

/// Compares the runs that one job and two jobs make in the same time.
fn jobs() -> Result<()> {
    let [one, two] = medians(|side, seed| {
        let flags = format!("--time=10s --max-len=64 --seed={seed} --jobs={}", side + 1);
        number(&answer(&mut run(tempfile::tempdir()?.path(), &flags))?["executions"])
    })?;
    println!(
        "In 10 s, 2 jobs make {:.2} times the runs of 1: {:.1} against {:.1} million.",
        two / one,
        two / 1e6,
        one / 1e6
    );
    Ok(())
}

/// Compares the time to resume from a small corpus and from a large one.
fn resume() -> Result<()> {
    let (sizes, rand) = ([10_000, 100_000], &mut StdRand::with_seed(1));
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    for (size, work) in sizes.iter().zip(&folders) {
        let corpus = work.path().join("corpus/jaro");
        fs::create_dir_all(&corpus)?;
        // The log lists the inputs, as if the campaign had written them.
        let mut log = String::from("oraclefuzz-written 1\n");
        for _ in 0..*size {
            let input: Vec<u8> =
                (0..rand.between(8, 64)).map(|_| rand.next() as u8 & 0x7f).collect();
            log += &format!("+{}\n", input_id(&input));
            fs::write(corpus.join(input_id(&input)), input)?;
        }
        fs::create_dir_all(work.path().join("store/jaro"))?;
        fs::write(work.path().join("store/jaro/written.log"), log)?;
        answer(&mut run(work.path(), "--runs=0"))?;
    }
    let [few, many] = medians(|side, _| {
        let began = Instant::now();
        let executions =
            number(&answer(&mut run(folders[side].path(), "--runs=0"))?["executions"])?;
        ensure!(executions >= f64::from(sizes[side]), "not every input was run");
        Ok(began.elapsed().as_secs_f64())
    })?;
    println!(
        "Resuming takes {few:.2} s with 10,000 inputs and {many:.2} s with 100,000: {:.1} times as long.",
        many / few
    );
    Ok(())
}

/// Runs one long campaign, and prints its use of memory and disk over time.
fn soak(time: Duration, disk: &str) -> Result<()> {
    let work = tempfile::tempdir()?;
    let mut command =
        run(work.path(), &format!("--seed=1 --time={}s --disk={disk}", time.as_secs()));
    let json = tempfile::NamedTempFile::new()?;
    let mut supervisor = command.stdout(json.reopen()?).stderr(Stdio::null()).spawn()?;
    let (id, began) = (supervisor.id(), Instant::now());
    // `peaks` holds the most that the worker, the supervisor and the files took in each sixth of
    // the time.
    let mut peaks = [[0; 3]; 6];
    while supervisor.try_wait()?.is_none() {
        let children =
            fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        let worker = children.split_whitespace().map(resident).max().unwrap_or(0);
        let sixth = (6.0 * began.elapsed().div_duration_f64(time)) as usize;
        let now = [worker, resident(&id.to_string()), disk_use(work.path())];
        peaks[sixth.min(5)].iter_mut().zip(now).for_each(|(peak, now)| *peak = now.max(*peak));
        std::thread::sleep(Duration::from_secs(1));
    }
    println!("| Until minute | Worker, MiB | Supervisor, MiB | Disk, MiB |\n|---|---|---|---|");
    for (nth, peak) in (1..).zip(peaks) {
        let [worker, supervisor, disk] = peak.map(|bytes| bytes as f64 / MIB);
        println!(
            "| {} | {worker:.1} | {supervisor:.1} | {disk:.1} |",
            (time * nth / 6).as_secs() / 60
        );
    }
    let run: Value = serde_json::from_slice(&fs::read(json.path())?)?;
    println!(
        "\nIt made {:.0} million runs with {} restarts, and evicted {} inputs to keep within {disk}.",
        number(&run["executions"])? / 1e6,
        number(&run["restarts"])?,
        number(&run["disk"]["evicted"])?,
    );
    Ok(())
}

/// Returns the resident bytes of the process with this id.
fn resident(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok()).unwrap_or(0) << 10
}

/// Returns the bytes that `path` takes on disk, as `du` counts them.
fn disk_use(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|it| disk_use(&it.path()));
    path.metadata().map_or(0, |it| 512 * it.blocks()) + inside.sum::<u64>()
}
