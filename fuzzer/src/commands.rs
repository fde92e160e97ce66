//! The commands. Each checks its flags, calls the lower crates, and prints the result.
//!
//! Longer text comes from [`views`](crate::views), and the objects for `--json` from [`json`].

mod auto;
mod bisect;
mod cmin;
mod completions;
mod coverage;
mod evaluate;
mod export;
mod findings;
mod labels;
mod mark;
mod merge;
mod mine;
mod package;
mod predict;
mod regress;
mod replay;
mod report;
mod review;
mod rule;
mod run;
mod score;
mod show;
mod snapshot;
mod spanning;
mod suite;
mod suspected_runs;
mod test;
mod trace;
mod train;
mod triage;

use std::collections::HashSet;
use std::fmt::Display;

use anyhow::Result;
use oraclefuzz_base::display::escape_lines;
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::note;
use oraclefuzz_project::fuzz_package::Project;
use oraclefuzz_store::disk_full::is_disk_full;
use serde::Serialize;
use serde_json::Value;

use crate::cli::{self, Cli, Command};
use crate::console::{self, BAD};
use crate::json::{self, Printed};

/// A command's exit status, and what the command prints for `--json`.
struct Answer {
    exit: Exit,
    /// One of the objects of [`json`].
    object: Value,
    /// The warnings that the JSON lists before all others.
    first_warnings: Vec<String>,
}

impl Answer {
    fn new(exit: Exit, object: &impl Serialize) -> Self {
        Self { exit, object: json::to_value(object), first_warnings: Vec::new() }
    }

    /// Returns the answer of a command that has done its job, and so exits with 0.
    fn clean(object: &impl Serialize) -> Self {
        Self::new(Exit::Clean, object)
    }

    /// Has the JSON list these warnings before the others that were printed.
    fn with_warnings(self, first_warnings: Vec<String>) -> Self {
        Self { first_warnings, ..self }
    }
}

/// Runs the command that the user has asked for, and returns its exit status.
pub fn main(cli: Cli) -> Exit {
    console::set_json(cli.json);
    if cli.unconfined {
        oraclefuzz_runner::confinement::waive();
    }
    let answer = dispatch(&cli).unwrap_or_else(|error| print_error(&error));
    if cli.json {
        let mut seen = HashSet::new();
        let all = answer.first_warnings.into_iter().chain(console::take_warnings());
        let warnings = all.filter(|warning| seen.insert(warning.clone())).collect();
        console::print_json(&json::to_value(&Printed { fields: answer.object, warnings }));
    }
    answer.exit
}

/// Prints the error that has ended a command, and returns the answer that reports it.
fn print_error(error: &anyhow::Error) -> Answer {
    let mut message = format!("{error:#}");
    if is_disk_full(error) {
        message += "\nThe disk is full. All that was saved before is safe. Make room, \
                    which `cmin` can help with, and go on with a --disk that fits.";
    }
    note(format_args!("{BAD}error:{BAD:#} {}", escape_lines(&message, "  ")));
    Answer::new(Exit::Error, &json::error(&message))
}

/// Prints each part of a view's text on a line of its own.
fn say_each(parts: impl IntoIterator<Item = impl Display>) {
    parts.into_iter().for_each(console::say);
}

fn dispatch(cli: &Cli) -> Result<Answer> {
    let project = || Project::open(cli.fuzz_dir.as_deref());
    let target = |target: &cli::Target| project()?.target(&target.name, target.work_dir.as_deref());
    let named = |it: &cli::Targets| {
        it.name.as_ref().map(|name| project()?.target(name, it.work_dir.as_deref())).transpose()
    };
    let campaigns = |it: &cli::Targets| spanning::campaigns(&project()?, it.work_dir.as_deref());
    match &cli.command {
        Command::Test(options) => test::test(cli.fuzz_dir.as_deref(), options),
        Command::Coverage(options) => coverage::coverage(project()?, options),
        Command::Auto(options) => auto::auto(cli.fuzz_dir.as_deref(), options),
        Command::Init { target, release: Some(release), .. } => {
            package::init_for_release(cli.fuzz_dir.as_deref(), target, release)
        }
        Command::Init { target, lang, .. } => package::init(cli.fuzz_dir.as_deref(), target, *lang),
        Command::Add { target, lang } => package::add(&project()?, &target.name, *lang),
        Command::List => Ok(package::list(&project()?)),
        Command::Build(options) => package::build(project()?, options),
        Command::Merge(options) => merge::merge(&target(&options.target)?, options),
        Command::Completions { shell } => Ok(completions::completions(*shell)),
        Command::Run(options) if options.in_diff.is_some() => suite::run_all(project()?, options),
        Command::Run(options) => match named(&options.target)? {
            Some(target) if options.has_only_files() => {
                replay::replay(&target, &options.inputs, &[], &options.settings.setup)
            }
            Some(target) => run::run(&target, options),
            None => suite::run_all(project()?, options),
        },
        Command::Findings(listed) => match named(listed)? {
            Some(target) => findings::findings(&target),
            None => Ok(findings::of_all(&campaigns(listed)?)),
        },
        Command::Triage(options) => match named(&options.target)? {
            Some(target) => triage::triage(&target, options),
            None => triage::of_all(&campaigns(&options.target)?, options),
        },
        Command::Show(options) => show::show(project()?, options),
        Command::Mark(options) => mark::mark(&target(&options.item.target)?, options),
        Command::Suppress(options) => mark::suppress(&target(&options.item.target)?, options),
        Command::Regress(options) => regress::regress(&target(&options.item.target)?, options),
        Command::Bisect(options) => bisect::bisect(&target(&options.item.target)?, options),
        Command::Report(options) => match named(&options.target)? {
            Some(target) => report::report(&[target], options),
            None => report::report(&campaigns(&options.target)?, options),
        },
        Command::Replay(options) => replay::replay(
            &target(&options.target)?,
            &options.files,
            &options.after,
            &options.setup,
        ),
        Command::Trace(options) => trace::trace(&target(&options.target)?, options),
        Command::Cmin(options) => cmin::cmin(&target(&options.target)?, options),
        Command::Snapshot(options) => snapshot::snapshot(&target(&options.target)?, options),
        Command::Export(options) => export::export(&target(&options.target)?, options),
        Command::Score(options) => score::score(&target(&options.target)?, options),
        Command::Mine(options) => mine::mine(&target(&options.target)?, options),
        Command::Train(options) => train::train(options),
        Command::Predict(options) => predict::predict(options),
        Command::Evaluate(options) => evaluate::evaluate(options),
        Command::Review(options) => review::review(&target(&options.choosing.target)?, options),
        Command::Rule(options) => rule::rule(&target(&options.target)?, options),
        Command::Labels(options) => labels::labels(&target(&options.choosing.target)?, options),
    }
}
