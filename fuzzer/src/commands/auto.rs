//! `auto`: writes a harness for a crate's public API, and fuzzes it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz_analysis::auto::{self, Options, Report};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::notices::warn;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_campaign::short_campaign::Effort;
use oraclefuzz_project::generate;
use oraclefuzz_runner::confinement;

use super::run::plan::random_seed;
use super::run::progress::Progress;
use super::{Answer, say_each};
use crate::{cli, json, views};

/// The default of `--time`.
const TIME: Duration = Duration::from_secs(60);
/// The default timeout. A generated call that takes this long has nearly always been given a huge argument.
const TIMEOUT: Duration = Duration::from_millis(300);

pub fn auto(folder: Option<&Path>, flags: &cli::Auto) -> Result<Answer> {
    if !flags.no_run {
        confinement::check()?;
    }
    let mut generated = generate::harness(
        folder,
        flags.work_dir.as_deref(),
        flags.package.as_deref(),
        flags.against.as_deref(),
    )?;
    let target = generated.target.clone();
    let usual = SetupSettings { timeout: Some(TIMEOUT), ..SetupSettings::default() };
    let setup = Setup {
        against: flags.against.clone(),
        ..Setup::default().with(&usual).with(&target.settings.setup)
    };
    let time = flags.time.or(flags.runs.is_none().then_some(TIME));
    let effort = Effort { time, runs: flags.runs, seed: flags.seed.unwrap_or_else(random_seed) };
    if flags.no_run {
        let report = Report::before_running(&generated);
        say_each(views::auto::written(&generated, &report));
        return Ok(Answer::clean(&json::auto::Auto::new(&generated, &report, effort.seed)));
    }
    let suppressions = Default::default();
    let mut progress = Progress::new(&target, &suppressions).without_findings();
    let report =
        auto::run(&mut generated, &Options { effort, jobs: flags.jobs, setup }, &mut progress)?;
    views::auto::warnings(&generated, &report).into_iter().for_each(warn);
    say_each(views::auto::results(&generated, &report, flags.against.as_deref()));
    Ok(Answer::new(
        Exit::failure_if(!report.findings.is_empty()),
        &json::auto::Auto::new(&generated, &report, effort.seed),
    ))
}
