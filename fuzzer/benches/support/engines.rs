//! Builds a harness for each fuzzing engine, and runs one trial of it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::variants::Variant;
use super::{answer, number, scratch, tool};

/// A run that takes longer is a hang, for every engine.
const TIMEOUT_SECONDS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Ours,
    Libfuzzer,
    /// libFuzzer with `-use_value_profile=1`
    ValueProfile,
    /// AFL++, which has CmpLog on
    Afl,
    /// LibAFL with Grimoire, as `feedback/examples/grimoire.rs` has it
    Grimoire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub seed: u32,
    pub seconds: u32,
    pub max_len: u32,
}

/// What one trial measures.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    /// The seconds from the end of the engine's start-up until an oracle first failed.
    pub found_after: Option<f64>,
    /// Whether the trial ended at an input that the fixed version does not pass. That is no find.
    #[serde(default)]
    pub is_refuted: bool,
    /// The runs a second.
    pub rate: f64,
    /// The mean length of the inputs. AFL++ does not report it.
    pub mean_len: Option<f64>,
    /// The edges that the corpus covers, as libFuzzer's build counts them.
    pub edges: Option<f64>,
    /// The coverage features of the corpus, counted in the same way.
    pub features: Option<f64>,
}

/// One harness, built for one engine.
#[derive(Clone, Debug)]
pub struct Built {
    pub engine: Engine,
    pub target: String,
    /// Our fuzz package, another engine's program, or the library that Grimoire loads.
    pub path: PathBuf,
    /// Further flags for our `run`.
    pub flags: Vec<String>,
    /// The variables that each trial's environment gets.
    pub variables: Vec<(&'static str, PathBuf)>,
}

/// What a trial leaves behind in its work folder.
struct Left {
    measured: Measured,
    corpus: PathBuf,
    /// The input at which an oracle first failed.
    failing: Option<PathBuf>,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "OracleFuzz",
            Self::Libfuzzer => "libFuzzer",
            Self::ValueProfile => "libFuzzer, value profile",
            Self::Afl => "AFL++",
            Self::Grimoire => "LibAFL, Grimoire",
        }
    }

    pub fn is_installed(self) -> bool {
        let answers = |tool| Command::new("cargo").args([tool, "--version"]).output();
        match self {
            Self::Ours | Self::Grimoire => true,
            Self::Afl => answers("afl").is_ok_and(|it| it.status.success()),
            _ => answers("fuzz").is_ok_and(|it| it.status.success()),
        }
    }

    pub fn build(self, variant: &Variant, target: &str) -> Result<Built> {
        let path = match self {
            Self::Ours => {
                let package = variant.lay_out()?;
                answer(tool("build", &package, target).output()?)?;
                package
            }
            Self::Grimoire => {
                let package = variant.lay_out()?;
                let built = answer(tool("build", &package, target).output()?)?;
                // The next variant's library will have the same name.
                let copy = package.join(format!("{target}.so"));
                fs::copy(built["library"].as_str().context("no library was built")?, &copy)?;
                let words =
                    ["build", "--quiet", "--release", "--workspace", "--example", "grimoire"];
                ensure!(
                    Command::new(env!("CARGO")).args(words).status()?.success(),
                    "cannot build the example"
                );
                copy
            }
            Self::Afl => build_program(variant, "afl", target, "afl build --release --bin")?,
            _ => build_program(variant, "libfuzzer", target, "fuzz build -s none --fuzz-dir .")?,
        };
        Ok(Built {
            engine: self,
            target: target.to_owned(),
            path,
            flags: Vec::new(),
            variables: Vec::new(),
        })
    }
}

/// Runs `cargo WORDS TARGET` on the variant that uses this cargo `feature` of `harnesses/peers`.
/// Returns the path of the program.
pub fn build_program(
    variant: &Variant,
    feature: &str,
    target: &str,
    words: &str,
) -> Result<PathBuf> {
    let (package, built) = (variant.for_peer(feature).lay_out()?, scratch().join(feature));
    let mut cargo = Command::new("cargo");
    cargo.current_dir(&package).args(words.split(' ')).arg(target).arg("--target-dir").arg(&built);
    let output = cargo.output()?;
    ensure!(
        output.status.success(),
        "cargo {words} {target}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let folders = fs::read_dir(&built)?.flatten().map(|triple| triple.path()).chain([built]);
    let mut programs = folders.map(|folder| folder.join("release").join(target));
    let program = programs.find(|program| program.is_file()).context("cargo left no program")?;
    // The program gets a link of its own, because the next variant's program will have the same
    // name.
    let copy = package.join(format!("{target}.program"));
    let _ = fs::remove_file(&copy);
    fs::hard_link(program, &copy)?;
    Ok(copy)
}

impl Built {
    /// Fuzzes from an empty corpus until the time is up, or an oracle fails and `stops` is set. Then
    /// `judge`, a libFuzzer build, counts the corpus's coverage. A find counts only if our build of the
    /// `fixed` version passes its input.
    pub fn run(
        &self,
        trial: Trial,
        stops: bool,
        judge: Option<&Built>,
        fixed: Option<&Built>,
    ) -> Result<Measured> {
        let work = tempfile::tempdir()?;
        let Left { mut measured, corpus, failing } = match self.engine {
            Engine::Ours => self.run_ours(trial, stops, work.path()),
            Engine::Afl => self.run_afl(trial, work.path()),
            Engine::Grimoire => self.run_grimoire(trial, stops, work.path()),
            _ => self.run_libfuzzer(trial, stops, work.path()),
        }
        .with_context(|| format!("{} on {}, {trial:?}", self.engine.name(), self.target))?;
        if let Some((fixed, input)) = fixed.zip(failing) {
            let mut replay = tool("replay", &fixed.path, &fixed.target);
            let replayed = answer(
                replay.arg(input).arg("--work-dir").arg(work.path().join("fixed")).output()?,
            )?;
            measured.is_refuted = replayed["runs"][0]["label"] != "pass";
            measured.found_after = measured.found_after.filter(|_| !measured.is_refuted);
        }
        if let Some(judge) = judge {
            let mut command = Command::new(&judge.path);
            command.current_dir(&work).env("IGNORE_FAILURES", "1").args(["-runs=0", "-timeout=60"]);
            let log = String::from_utf8_lossy(&command.arg(corpus).output()?.stderr).into_owned();
            (measured.edges, measured.features) =
                (after(&log, "cov:").ok(), after(&log, "ft:").ok());
        }
        Ok(measured)
    }

    pub fn command(&self, Trial { seed, seconds, max_len }: Trial, work: &Path) -> Command {
        let mut command = tool("run", &self.path, &self.target);
        command.args([
            format!("--seed={seed}"),
            format!("--time={seconds}"),
            format!("--max-len={max_len}"),
        ]);
        command.arg(format!("--timeout={TIMEOUT_SECONDS}")).arg("--work-dir").arg(work);
        command.args(&self.flags).envs(self.variables.clone());
        command
    }

    fn run_ours(&self, trial: Trial, stops: bool, work: &Path) -> Result<Left> {
        let mut child =
            self.command(trial, work).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (id, stderr) = (child.id(), BufReader::new(child.stderr.take().context("no stderr")?));
        // This thread stops the campaign when an oracle fails. `--stop-on-finding` would stop for a
        // panic too.
        let watcher = std::thread::spawn(move || {
            let is_found =
                |line: &String| line.starts_with("Finding ") && line.contains(": oracle ");
            for _ in stderr.lines().map_while(Result::ok).filter(|line| stops && is_found(line)) {
                // SAFETY: this only sends a signal, to a child that still has its stderr open.
                unsafe { libc::kill(id as libc::pid_t, libc::SIGTERM) };
            }
        });
        let output = child.wait_with_output()?;
        let _ = watcher.join();
        ensure!(output.status.code() != Some(2), "{}", String::from_utf8_lossy(&output.stdout));
        let run = answer(output)?;
        let oracles =
            run["findings"].as_array().into_iter().flatten().filter(|it| it["kind"] == "oracle");
        let seconds = |finding: &Value| finding["found_after_seconds"].as_f64().unwrap_or(f64::MAX);
        let first = oracles.min_by(|one, other| seconds(one).total_cmp(&seconds(other)));
        let measured = Measured {
            found_after: first.map(seconds),
            rate: number(&run["executions"])? / number(&run["fuzz_seconds"])?,
            mean_len: run["mean_input_len"].as_f64(),
            ..Measured::default()
        };
        let failing = first.and_then(|it| it["input"].as_str()).map(PathBuf::from);
        Ok(Left { measured, corpus: work.join("corpus").join(&self.target), failing })
    }

    fn run_grimoire(
        &self,
        Trial { seed, seconds, max_len }: Trial,
        stops: bool,
        work: &Path,
    ) -> Result<Left> {
        let program =
            Path::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz")).with_file_name("examples/grimoire");
        let mut command = Command::new(program);
        command.arg(&self.path).args([seed, seconds, max_len].map(|it| it.to_string())).arg(work);
        let output =
            command.args((!stops).then_some("--keep-going")).stderr(Stdio::null()).output()?;
        let (log, failing) = (
            String::from_utf8_lossy(&output.stdout),
            Some(work.join("failing")).filter(|it| it.exists()),
        );
        // A crash or a hang ends this fuzzer, and its trial is then a miss.
        let (seconds, runs) =
            (after(&log, "seconds:").ok(), after(&log, "runs:").unwrap_or(f64::NAN));
        let measured = Measured {
            found_after: seconds.filter(|_| failing.is_some()),
            rate: seconds.map_or(0.0, |it| runs / it),
            ..Measured::default()
        };
        Ok(Left { measured, corpus: work.join("corpus"), failing })
    }

    fn run_libfuzzer(&self, trial: Trial, stops: bool, work: &Path) -> Result<Left> {
        let (Trial { seed, seconds, max_len }, corpus) = (trial, work.join("corpus"));
        fs::create_dir(&corpus)?;
        let mut command = Command::new(&self.path);
        command
            .current_dir(work)
            .envs((!stops).then_some(("IGNORE_FAILURES", "1")))
            .envs(self.variables.clone());
        command.args([
            format!("-seed={seed}"),
            // libFuzzer stops only once a whole second more has passed.
            format!("-max_total_time={}", (seconds - 1).max(1)),
            format!("-max_len={max_len}"),
            format!("-timeout={TIMEOUT_SECONDS}"),
            format!("-use_value_profile={}", u8::from(self.engine == Engine::ValueProfile)),
        ]);
        let output = command
            .args([
                "-print_final_stats=1",
                "-verbosity=0",
                "-exact_artifact_path=failing",
                "corpus",
            ])
            .output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        let is_found =
            log.lines().any(|line| line.starts_with("oracle ") && line.ends_with(" failed"));
        if !is_found && !output.status.success() {
            ensure!(log.contains("== ERROR: libFuzzer"), "{log}");
            eprintln!(
                "{}: a crash, a hang or the memory limit ended libFuzzer's trial.",
                self.target
            );
            return Ok(Left { measured: Measured::default(), corpus, failing: None });
        }
        let (runs, seconds) =
            (after(&log, "number_of_executed_units:")?, after(&log, "stat::seconds:")?);
        let measured = Measured {
            found_after: is_found.then_some(seconds),
            rate: runs / seconds,
            mean_len: Some(after(&log, "stat::input_bytes:")? / runs),
            ..Measured::default()
        };
        Ok(Left { measured, corpus, failing: is_found.then(|| work.join("failing")) })
    }

    fn run_afl(&self, Trial { seed, seconds, max_len }: Trial, work: &Path) -> Result<Left> {
        // AFL++ cannot start from an empty corpus.
        fs::create_dir(work.join("seeds"))?;
        fs::write(work.join("seeds/zero"), [0])?;
        let mut command = Command::new("cargo");
        command.current_dir(work).args(["afl", "fuzz", "-i", "seeds", "-o", "out"]);
        for (flag, value) in
            [("-s", seed), ("-V", seconds), ("-G", max_len), ("-t", 1000 * TIMEOUT_SECONDS)]
        {
            command.args([flag, &value.to_string()]);
        }
        let switches = [
            "BENCH_UNTIL_CRASH",
            "NO_UI",
            "NO_AFFINITY",
            "SKIP_CPUFREQ",
            "I_DONT_CARE_ABOUT_MISSING_CRASHES",
        ];
        command.envs(switches.map(|switch| (format!("AFL_{switch}"), "1")));
        let output = command.arg(&self.path).output()?;
        let (out, log) = (work.join("out/default"), String::from_utf8_lossy(&output.stdout));
        if log.contains("We need at least one valid input seed that does not crash") {
            let measured = Measured { found_after: Some(0.0), ..Measured::default() };
            return Ok(Left {
                measured,
                corpus: work.join("seeds"),
                failing: Some(work.join("seeds/zero")),
            });
        }
        ensure!(output.status.success(), "{log}{}", String::from_utf8_lossy(&output.stderr));
        let crashes = fs::read_dir(out.join("crashes"))?.flatten().filter_map(|file| {
            let name = file.file_name().to_string_lossy().replace(',', " ");
            Some((after(&name, "time:").ok()? / 1e3, file.path()))
        });
        let (found_after, failing) = crashes.min_by(|one, other| one.0.total_cmp(&other.0)).unzip();
        let stats = fs::read_to_string(out.join("fuzzer_stats"))?.replace(':', " ");
        let measured =
            Measured { found_after, rate: after(&stats, "execs_per_sec")?, ..Measured::default() };
        Ok(Left { measured, corpus: out.join("queue"), failing })
    }
}

/// Returns the number that follows the last `label` in a log.
pub fn after(log: &str, label: &str) -> Result<f64> {
    let number =
        log.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("no {label} in:\n{log}"))
}
