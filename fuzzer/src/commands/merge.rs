//! `merge`: brings every node's work into the work folder.

use anyhow::{Context, Result};
use oraclefuzz_base::notices::{note, progress};
use oraclefuzz_campaign::cluster::Place;
use oraclefuzz_campaign::merge;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::known_findings::KnownFindings;

use super::{Answer, say_each};
use crate::console::say;
use crate::json::finding::Finding;
use crate::json::labels::Conflict;
use crate::json::merge::Merge;
use crate::json::oracle::Oracle;
use crate::json::path_text;
use crate::{cli, views};

pub fn merge(target: &Target, options: &cli::Merge) -> Result<Answer> {
    let place = options.shared.as_ref().or(target.settings.shared.as_ref());
    let place = place.context(
        "name the nodes' shared place, as in --shared DIR or --shared s3://BUCKET/PREFIX",
    )?;
    let place = Place::parse(place, &target.file_name())?;
    let (merged, store) = merge::merge(target, &place, progress("Merging node"))?;
    let (summary, known) = (store.summary()?, KnownFindings::read(target, &store)?);
    let open = Vec::from_iter(known.findings.iter().filter(|it| !it.fixed).cloned());
    let object = Merge {
        target: &target.name,
        merged: &merged,
        executions: summary.history.points().last().map_or(0, |point| point.runs),
        fuzz_seconds: summary.seconds,
        labels: summary.runs,
        oracles: summary.oracles.iter().map(Oracle::new).collect(),
        corpus_size: target.corpus_files()?.len(),
        corpus_dir: path_text(target.corpus_folder()),
        conflicts: &Conflict::among(&store.labels()?),
        findings: Finding::list(&open, &store, &known)?,
    };
    if !open.is_empty() {
        say(format_args!("{}\n", views::finding::overview(&open, &known)));
    }
    say_each(views::labels::conflicts(target, object.conflicts));
    say(views::merge::summary(target, &object));
    if merged.builds > 1 {
        let run = target.command("run", &[]);
        note(format_args!(
            "The nodes ran {} builds. To check their findings in yours: {run} --runs 0",
            merged.builds
        ));
    }
    if !open.is_empty() {
        say(format_args!("For causes and suspect lines: {}", target.command("triage", &[])));
    }
    Ok(Answer::clean(&object))
}
