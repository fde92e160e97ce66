//! Kills every command at random moments, and checks after each kill that nothing is lost. `docs/benchmarks.md` gives the method.

mod support;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use libafl_bolts::rands::{Rand, StdRand};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use self::support::{answer, list, number, scratch};

const MANIFEST: &str = "[package]\nname = \"victim\"\nversion = \"1.0.0\"\nedition = \"2021\"\n\
                        [dev-dependencies]\nquickcheck = { version = \"1\", default-features = false }\n";
const SUBJECT: &str = "pub fn half(n: u16) -> u16 {
    if n % 9 == 4 { std::hint::black_box(n / 2) } else { n / 2 }
}
#[cfg(test)]
quickcheck::quickcheck! { fn shrinks(n: u16) -> bool { half(n) <= n } }
";
const HARNESS: &str = "oraclefuzz::target!(|n: u16| {
    let half = oraclefuzz::subject(|| victim::half(n));
    oraclefuzz::output!(\"half\", half);
    oraclefuzz::check_eq!(\"halves\", half, n / 2);
    oraclefuzz::check!(\"small\", half < 32_000);
});
";
/// The files that the user wrote, which no command may change.
const OWN: [&str; 5] =
    ["Cargo.toml", "src/lib.rs", "fuzz/fuzz_targets/t.rs", "fuzz/corpus/t/own", "data/notes.txt"];
/// Every command but `completions`, which touches no file. `{id}` is a finding's id, and `{n}` is new in each call.
const COMMANDS: [&str; 28] = [
    "build t --out bundle",
    "run t --time 1s --jobs 2 --disk 400KiB --model model",
    "triage t --experiments 2s",
    "show t {id}",
    "findings t",
    "mark t {id} confirmed --note kept",
    "suppress t {other} --note {n}",
    "regress t {id} --name r{n}",
    "bisect t {id} --good good",
    "report t --out report.html",
    "coverage t --out coverage.html",
    "replay t fuzz/corpus/t",
    "trace t fuzz/corpus/t/own",
    "export t --out data --size 1000",
    "train data --out model",
    "predict model data",
    "evaluate data --model boost",
    "review t --pool 300 --no-mutants",
    "labels t --out runs.csv --pool 300 --no-mutants",
    "rule t --model model --pool 300",
    "score t --fresh",
    "mine t --runs 20000",
    "cmin t",
    "snapshot t --accept",
    "run t --time 1s --shared place --node n{n}",
    "merge t --shared place",
    "auto --runs 5000",
    "test --runs 5000",
];
/// These commands change the fuzz package's manifest, so they work on a package of their own, which starts afresh in each round.
const OF_PACKAGES: [&str; 3] =
    ["init --fuzz-dir other", "add a{n} --fuzz-dir other", "list --fuzz-dir other"];
/// The subject is edited once in this many rounds, so that kills also meet builds and the checks of findings.
const EDIT_EVERY: usize = 5;

/// Kills the tool's commands.
#[derive(Debug, Parser)]
struct Options {
    #[arg(long, default_value_t = 1000)]
    kills: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// A crate with a campaign, and all that must stay in it.
struct Victim {
    folder: PathBuf,
    /// The ids of the finding that is marked, and of the one that is suppressed.
    ids: [String; 2],
    own_files: Vec<Vec<u8>>,
    /// Each finding, mark, suppression and label that has ever been seen.
    stored: BTreeSet<String>,
    calls: usize,
}

impl Victim {
    fn new() -> Result<Self> {
        let folder = scratch().join("kills");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(folder.join("src"))?;
        let (ids, own_files, stored) = Default::default();
        let mut it = Self { folder, ids, own_files, stored, calls: 0 };
        it.write("Cargo.toml", &format!("{MANIFEST}[workspace]\n"))?;
        it.write("src/lib.rs", SUBJECT)?;
        it.git("init -q")?;
        it.git("add -A")?;
        it.git("commit -qm good")?;
        it.git("tag good")?;
        it.write("src/lib.rs", &SUBJECT.replace("box(n / 2)", "box(0)"))?;
        it.git("commit -qam bad")?;
        it.call("init --target t")?;
        it.write("fuzz/fuzz_targets/t.rs", HARNESS)?;
        let found = it.call("run t --seed 1 --runs 20000")?;
        it.ids = ["halves", "small"].map(|oracle| {
            let finding = list(&found["findings"]).iter().find(|it| it["oracle"] == oracle);
            finding.and_then(|it| it["id"].as_str()).unwrap_or_default().to_owned()
        });
        it.write("keys", "pp")?;
        for words in ["export t --out data --size 1000", "train data --out model"] {
            it.call(words)?;
        }
        OWN[3..].iter().try_for_each(|name| it.write(name, "mine"))?;
        it.edit()?;
        Ok(it)
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.join(name), text)?)
    }

    fn read_own_files(&self) -> Result<Vec<Vec<u8>>> {
        OWN.iter().map(|name| fs::read(self.folder.join(name)).context(*name)).collect()
    }

    /// Moves the subject's lines down, which makes a new build.
    fn edit(&mut self) -> Result<()> {
        let subject = fs::read_to_string(self.folder.join("src/lib.rs"))?;
        self.write("src/lib.rs", &format!("// Edited.\n{subject}"))?;
        self.own_files = self.read_own_files()?;
        Ok(())
    }

    fn git(&self, words: &str) -> Result<()> {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]);
        ensure!(git.args(words.split(' ')).current_dir(&self.folder).status()?.success());
        Ok(())
    }

    fn command(&mut self, words: &str) -> Command {
        self.calls += 1;
        let words = words.replace("{id}", &self.ids[0]).replace("{other}", &self.ids[1]);
        let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
        command.args(words.replace("{n}", &self.calls.to_string()).split(' ')).arg("--json");
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", scratch().join("ours"));
        command
    }

    fn call(&mut self, words: &str) -> Result<Value> {
        answer(self.command(words).output()?).with_context(|| format!("`{words}` failed"))
    }

    /// Starts a command, and kills it or its whole process group after `delay`. Returns the time that it took, if it ended first.
    fn strike(&mut self, words: &str, delay: Duration, is_whole: bool) -> Result<Option<Duration>> {
        let (log, mut command) = (self.folder.join("log"), self.command(words));
        command.stdin(File::open(self.folder.join("keys"))?).stdout(Stdio::null());
        let mut child = command.stderr(File::create(&log)?).process_group(0).spawn()?;
        let (id, began, labels) = (Pid::from_child(&child), Instant::now(), self.labels());
        while began.elapsed() < delay && child.try_wait()?.is_none() {
            sleep(Duration::from_millis(1));
        }
        let took = began.elapsed();
        if child.try_wait()?.is_none() {
            if is_whole {
                kill_process_group(id, Signal::KILL)
            } else {
                kill_process(id, Signal::KILL)
            }?;
        }
        let (code, said) = (child.wait()?.code(), fs::read_to_string(&log)?);
        ensure!(code.is_none_or(|it| it < 2) && !said.contains("damaged"), "it said:\n{said}");
        self.check()?;
        let promised = said.matches("Saved as").count();
        ensure!(self.labels() >= labels + promised, "a label that was reported as saved is lost");
        Ok(code.map(|_| took))
    }

    fn labels(&self) -> usize {
        self.stored.iter().filter(|it| it.starts_with("label")).count()
    }

    /// Fails if anything that was stored is gone, torn or changed.
    fn check(&mut self) -> Result<()> {
        ensure!(self.read_own_files()? == self.own_files, "a file of the user's has changed");
        let [findings, labels, predicted] =
            ["findings t", "labels t", "predict model data"].map(|words| self.call(words));
        let (findings, labels, predicted) = (findings?, labels?, predicted?);
        let mut now =
            BTreeSet::from_iter(list(&labels["labels"]).iter().map(|it| format!("label {it}")));
        for finding in list(&findings["findings"]).iter().filter(|it| it["kind"] != "suspect") {
            let (id, input) = (&finding["id"], finding["input"].as_str().unwrap_or_default());
            ensure!(self.folder.join(input).is_file(), "the input of {id} is lost");
            ensure!(finding["status"] != "fixed", "{id} is called fixed");
            let has = |key: &&str| !matches!(finding[key], Value::Null | Value::Bool(false));
            now.extend(
                ["id", "mark", "suppressed"]
                    .into_iter()
                    .filter(has)
                    .map(|key| format!("{key} of {id}")),
            );
        }
        let lost = Vec::from_iter(self.stored.difference(&now));
        ensure!(lost.is_empty(), "these are lost: {lost:?}");
        self.stored = now;
        let manifest: Value =
            serde_json::from_slice(&fs::read(self.folder.join("data/manifest.json"))?)?;
        let rows = list(&predicted["predictions"]).len();
        ensure!(rows as f64 == number(&manifest["rows"])?, "the dataset is torn");
        for page in ["report.html", "coverage.html"] {
            let text = fs::read_to_string(self.folder.join(page)).ok();
            ensure!(text.is_none_or(|it| it.trim_end().ends_with("</html>")), "{page} is torn");
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    let (mut victim, mut rand) = (Victim::new()?, StdRand::with_seed(options.seed));
    let commands = [&COMMANDS[..], &OF_PACKAGES].concat();
    // A kill comes at a random moment of a span. The span grows with each kill, until the command ends first and sets it anew.
    let (mut spans, mut kills) = (vec![Duration::ZERO; commands.len()], vec![0; commands.len()]);
    for round in 0.. {
        let is_last = kills.iter().sum::<usize>() >= options.kills;
        if round % EDIT_EVERY == EDIT_EVERY - 1 {
            victim.edit()?;
        }
        let _ = fs::remove_dir_all(victim.folder.join("other"));
        for (at, words) in commands.iter().enumerate() {
            // In the first round and the last, every command must come to its end.
            let delay = if round == 0 || is_last {
                Duration::MAX
            } else {
                spans[at].mul_f64(rand.next_float())
            };
            let ended = victim.strike(words, delay, rand.coinflip(0.5));
            match ended.with_context(|| format!("in round {round}, with `{words}`"))? {
                Some(took) => spans[at] = took,
                None => {
                    (spans[at], kills[at]) = (spans[at].mul_f64(1.2), kills[at] + 1);
                    if *words == OF_PACKAGES[0] && victim.call("list --fuzz-dir other").is_err() {
                        victim.call(words).context("a killed `init` cannot be repeated")?;
                    }
                }
            }
        }
        eprintln!("{} kills", kills.iter().sum::<usize>());
        if is_last {
            break;
        }
    }
    println!(
        "{} kills, at least {} of each of {} commands, lost none of {} findings, marks, suppressions and labels.",
        kills.iter().sum::<usize>(),
        kills.iter().min().unwrap_or(&0),
        commands.len(),
        victim.stored.len()
    );
    Ok(())
}
