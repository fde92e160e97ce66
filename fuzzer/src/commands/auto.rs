//! `auto`: writes a harness for a crate's public API, and fuzzes it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz_analysis::auto::{self, Options, Report};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::notices::warn;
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
    let named = if flags.package.is_empty() {
        generate::members_around(folder)?
    } else {
        flags.package.clone()
    };
    let mut packages = Vec::from_iter(BTreeSet::from_iter(named).into_iter().map(Some));
    packages.extend(packages.is_empty().then_some(None));
    let (mut all, mut errors) = (Vec::new(), Vec::new());
    for package in &packages {
        let (work, against) = (flags.work_dir.as_deref(), flags.against.as_deref());
        let generated = match package {
            Some(name) if packages.len() > 1 => {
                generate::harness_among_others(folder, work, name, against)
            }
            _ => generate::harness(folder, work, package.as_deref(), against),
        };
        match generated {
            Ok(generated) => all.push(generated),
            Err(error) => errors.push((package.clone().unwrap_or_default(), error)),
        }
    }
    let time = flags.time.or(flags.runs.is_none().then_some(TIME));
    let effort = Effort { time, runs: flags.runs, seed: flags.seed.unwrap_or_else(random_seed) };
    let reports = match all.first().filter(|_| !flags.no_run).map(|it| it.target.clone()) {
        None => all.iter().map(|it| Ok(Report::before_running(it))).collect(),
        Some(first) => {
            let (usual, suppressions) = (
                SetupSettings { timeout: Some(TIMEOUT), ..SetupSettings::default() },
                Default::default(),
            );
            let options =
                Options { effort, jobs: flags.jobs, usual, against: flags.against.clone() };
            auto::run(
                &mut all,
                &options,
                &mut Progress::new(&first, &suppressions).without_findings(),
            )?
        }
    };
    let mut done = Vec::new();
    for (generated, report) in all.iter().zip(reports) {
        match report {
            Ok(report) => done.push((generated, report)),
            Err(error) => errors.push((generated.package().to_owned(), error)),
        }
    }
    if let Some((_, error)) = errors.pop_if(|_| packages.len() == 1) {
        return Err(error);
    }
    for (generated, report) in &done {
        if flags.no_run {
            say_each(views::auto::written(generated, report));
        } else {
            views::auto::warnings(generated, report).into_iter().for_each(warn);
            say_each(views::auto::results(generated, report, flags.against.as_deref()));
        }
    }
    errors
        .iter()
        .for_each(|(package, error)| warn(format_args!("{package} was not fuzzed: {error:#}")));
    let has_failed = done.iter().any(|(_, report)| !report.findings.is_empty());
    let exit =
        if has_failed || errors.is_empty() { Exit::failure_if(has_failed) } else { Exit::Error };
    let objects = Vec::from_iter(
        done.iter()
            .map(|(generated, report)| json::auto::Auto::new(generated, report, effort.seed)),
    );
    Ok(match &objects[..] {
        [one] if packages.len() == 1 => Answer::new(exit, one),
        all => Answer::new(exit, &json::auto::Several::new(all, &errors)),
    })
}
