//! Makes the datasets of campaigns that no oracle has steered, and labels them afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{Reader, Row};
use serde_json::Value;

use crate::support::case::Case;
use crate::support::{answer, scratch, target_folder, tool};
use crate::{LEAST_FAILING, Options, TOOL};

const SECONDS: &str = "2";
/// The fair sample must be large enough to hold a few dozen runs of a rare bug.
const SAMPLE: &str = "60000";
const ROWS: &str = "5000";

/// The two blind campaigns of one case.
#[derive(Debug)]
pub struct Blind<'a> {
    pub case: &'a Case,
    /// The folder of all that is made for the case.
    pub folder: PathBuf,
    /// The fuzz packages of the harness with its checks, and without them.
    pub judged: PathBuf,
    pub unjudged: PathBuf,
}

/// Runs a command that takes no target.
pub fn learn(words: &[&str], paths: &[&Path]) -> Result<Value> {
    answer(Command::new(TOOL).args(words).args(paths).arg("--json").output()?)
}

/// Returns the rows that a model can judge: those that no panic has cut short.
pub fn rows(dataset: &Path) -> Result<Vec<Row>> {
    let mut rows = Reader::open(dataset)?.rows()?.collect::<Result<Vec<_>, _>>()?;
    rows.retain(|it| !it.cut_short);
    Ok(rows)
}

impl<'a> Blind<'a> {
    /// Fuzzes the case twice without its checks, and exports each campaign with 2% of its rows failing.
    pub fn fuzz(case: &'a Case, options: &Options) -> Result<Self> {
        let (folder, variant) = (scratch().join("learned").join(&case.id), case.buggy()?);
        let blind = Self {
            case,
            folder,
            judged: variant.lay_out()?,
            unjudged: variant.without_checks().lay_out()?,
        };
        for nth in 0..2 {
            let (work, seed) = (blind.work(nth), (10 * options.seed + nth).to_string());
            if !(options.reuse && work.exists()) {
                let _ = fs::remove_dir_all(&work);
                let flags =
                    ["--seed", &seed, "--time", SECONDS, "--max-len", "64", "--sample", SAMPLE];
                answer(blind.command("run", &blind.unjudged, &work).args(flags).output()?)?;
                blind.export(&blind.judged, nth, "data", true)?;
            }
            blind.check_enough(&work.join("data"))?;
        }
        Ok(blind)
    }

    pub fn check_enough(&self, dataset: &Path) -> Result<()> {
        let failing =
            if dataset.join("manifest.json").exists() { rows(dataset)? } else { Vec::new() };
        let failing = failing.iter().filter(|it| it.label == Label::Fail).count() as u64;
        ensure!(failing >= LEAST_FAILING, "a campaign has {failing} failing runs at 2%");
        Ok(())
    }

    pub fn work(&self, nth: u32) -> PathBuf {
        self.folder.join(format!("campaign-{nth}"))
    }

    /// Returns a command on the case's target.
    pub fn command(&self, verb: &str, package: &Path, work: &Path) -> Command {
        let mut command = tool(verb, package, &self.case.id);
        command.arg("--work-dir").arg(work).env("CARGO_TARGET_DIR", target_folder());
        command
    }

    /// Has the harness in `package` label a uniform sample of a campaign's runs, at 2% failing or else at their own rate.
    pub fn export(&self, package: &Path, nth: u32, name: &str, is_at_2: bool) -> Result<PathBuf> {
        let out = self.work(nth).join(name);
        let _ = fs::remove_dir_all(&out);
        let mut export = self.command("export", package, &self.work(nth));
        export.args(["--origin", "sample", "--size", ROWS, "--out"]).arg(&out);
        match answer(export.args(is_at_2.then_some("--failing-rate=2%")).output()?) {
            Err(error) if !error.to_string().contains("needs rows of both labels") => Err(error),
            _ => Ok(out),
        }
    }

    /// Traces the inputs of a campaign's `data` again in `package`, and keeps their labels.
    pub fn retrace(&self, package: &Path, nth: u32, name: &str) -> Result<PathBuf> {
        let (work, mut export) = (self.work(nth), self.command("export", package, &self.work(nth)));
        answer(
            export
                .arg("--from")
                .arg(work.join("data"))
                .arg("--out")
                .arg(work.join(name))
                .output()?,
        )?;
        Ok(work.join(name))
    }
}

/// Measures each case that has enough failing runs, and says why each other one is left out.
pub fn on_cases<T: Send>(
    cases: Vec<Case>,
    options: &Options,
    measure: impl Fn(&Blind<'_>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let all = crate::support::on_cores(options.cores, cases, |case| {
        let measured = Blind::fuzz(&case, options).and_then(|it| measure(&it));
        let last_line = |error: &anyhow::Error| {
            format!("{error:#}").trim().lines().last().unwrap_or_default().to_owned()
        };
        Ok(measured
            .inspect_err(|error| eprintln!("`{}` is not used: {}", case.id, last_line(error)))
            .ok())
    })?;
    Ok(all.into_iter().flatten().collect())
}
