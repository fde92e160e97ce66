//! `test`: finds the property tests of a crate or a workspace, and fuzzes them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use oraclefuzz_analysis::changed_code::Changes;
use oraclefuzz_analysis::property_tests::{self, Found};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::RunSettings;
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::Project;
use oraclefuzz_project::property_tests::{FRAMEWORKS, Workspace};

use super::suite::Suite;
use super::{Answer, say_each};
use crate::console::wants_json;
use crate::json::suite::Tests;
use crate::{cli, views};

/// The default of `--time`.
const TIME: Duration = Duration::from_secs(60);

pub fn test(folder: Option<&Path>, options: &cli::Test) -> Result<Answer> {
    ensure!(
        options.settings.setup.against.is_none(),
        "a property test has no `output!` to compare, so --against does not apply to it"
    );
    let (workspace, filter) =
        (Workspace::find(&options.package)?, options.filter.as_deref().unwrap_or_default());
    let changes =
        options.in_diff.as_ref().map(|it| Changes::since(&workspace.root, it)).transpose()?;
    if workspace.binaries.is_empty() && workspace.refused.is_empty() {
        return nothing_found(&workspace, "");
    }
    let project = workspace.open_project(folder)?;
    let Found { names, skipped } =
        property_tests::find(&workspace, &project, filter, &options.settings.setup)?;
    if names.is_empty() && skipped.is_empty() {
        return nothing_found(&workspace, filter);
    }
    let project = Project::open(Some(&project.folder))?;
    let targets = names
        .iter()
        .map(|name| project.clone().target(name, options.work_dir.as_deref()))
        .collect::<Result<Vec<_>>>()?;
    let has_error = names.is_empty() || skipped.iter().any(|it| it.is_error);
    let warn_of_skipped = || {
        skipped.iter().for_each(|it| warn(format_args!("{} is not fuzzed: {}", it.name, it.reason)))
    };
    if options.list || names.is_empty() {
        say_each(views::suite::list(&targets).filter(|_| !wants_json()));
        warn_of_skipped();
        return Ok(Answer::new(
            if has_error { Exit::Error } else { Exit::Clean },
            &Tests::listed(&targets, &skipped),
        ));
    }
    let budget = options.settings.clone().or(project.common_settings()?);
    let budget =
        RunSettings { time: budget.time.or(budget.runs.is_none().then_some(TIME)), ..budget };
    let suite = Suite::run(targets, &options.settings, &budget, changes)?;
    warn_of_skipped();
    say_each(views::suite::results("Test", &suite.outcomes, suite.changes.as_ref(), skipped.len()));
    Ok(Answer::new(
        suite.exit(has_error),
        &Tests::new(suite.seed, &suite.outcomes, suite.changes.as_ref(), &skipped),
    ))
}

fn nothing_found(workspace: &Workspace, filter: &str) -> Result<Answer> {
    let (packages, frameworks) = (workspace.packages.join(", "), FRAMEWORKS.join(", "));
    if !filter.is_empty() {
        bail!(
            "no property test of {packages} has {filter:?} in its name; `test --list` shows the names"
        );
    }
    bail!(
        "found no test in {packages} that uses any of {frameworks}; tests behind a feature need --features, and `auto` needs no test at all"
    )
}
