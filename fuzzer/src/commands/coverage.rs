//! `coverage`: writes which source lines the inputs of one campaign or of all have run.

use anyhow::{Result, ensure};
use oraclefuzz_analysis::coverage::{Coverage, Totals};
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::{Project, Target};
use oraclefuzz_store::last_run::build_as_last_run;

use super::{Answer, say_each};
use crate::report::coverage::{self, Format};
use crate::{cli, json, views};

pub fn coverage(project: Project, options: &cli::Coverage) -> Result<Answer> {
    let (out, work) = (&options.out, options.target.work_dir.as_deref());
    prepare_out(out)?;
    let has_inputs = |it: &Target| it.corpus_folder().is_dir() || it.store_folder().is_dir();
    let targets = match &options.target.name {
        Some(name) => vec![project.target(name, work)?],
        None => project.all_targets(work)?.into_iter().filter(has_inputs).collect(),
    };
    let (mut measured, mut names) = (Coverage::default(), Vec::new());
    for target in &targets {
        let built = build_as_last_run(target, &options.setup);
        match built.and_then(|built| {
            measured.add(target, &built, options.package.as_deref(), &Deadline::on_signals()?)
        }) {
            Ok(()) => names.push(target.name.as_str()),
            Err(error) if targets.len() == 1 || error.is::<Cancelled>() => return Err(error),
            Err(error) => warn(format_args!("{} is left out: {error:#}", target.name)),
        }
    }
    ensure!(measured.inputs > 0, "there is no input to measure; `run` and `test` make a corpus");
    ensure!(
        !measured.files.is_empty(),
        "the build has no lines of a subject; name one with --package"
    );
    let (totals, blockers) = (Totals::of(measured.files.values()), measured.blockers());
    let text = match options.format.unwrap_or_else(|| Format::of(out)) {
        Format::Lcov => coverage::lcov(&measured, options.checked),
        Format::Html => coverage::page(&names, &measured, &blockers),
    };
    write_whole(out, text.as_bytes(), Durability::Kill)?;
    say_each(views::coverage::summary(&measured, totals, &blockers, out));
    let exit = if names.len() < targets.len() { Exit::Error } else { Exit::Clean };
    Ok(Answer::new(exit, &json::coverage::Coverage::new(out, &names, &measured, &blockers)))
}
