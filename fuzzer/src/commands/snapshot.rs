//! `snapshot`: records the corpus's outputs, reports changes, and accepts them on request.

use anyhow::{Result, ensure};
use oraclefuzz_analysis::snapshot;
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::display::{counted, quote, show_path};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::input_files::{files_in, read_file};
use oraclefuzz_base::notices::warn;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::build;
use oraclefuzz_project::fuzz_package::Target;

use super::{Answer, say_each};
use crate::console::{BAD, GOOD, say, wants_json};
use crate::json::path_text;
use crate::json::snapshot::{Change, Snapshot};
use crate::{cli, views};

pub fn snapshot(target: &Target, options: &cli::Snapshot) -> Result<Answer> {
    let default = || target.project.folder.join(format!("snapshots/{}.toml", target.file_name()));
    let path = std::path::absolute(options.file.clone().unwrap_or_else(default))?;
    let _lock = (options.accept || !path.exists()).then(|| EditLock::on_file(&path)).transpose()?;
    let recorded = snapshot::read(&path)?;
    let (writes, recorded) = (options.accept || recorded.is_none(), recorded.unwrap_or_default());
    let folder = target.corpus_folder();
    let files = if writes && folder.exists() { files_in(&folder)? } else { Vec::new() };
    let corpus = files.iter().map(|file| read_file(file)).collect::<Result<Vec<_>>>()?;
    ensure!(
        corpus.len() + recorded.cases.len() > 0,
        "there is no input to record yet; first do `{}`",
        target.command("run", &[])
    );

    let setup = Setup::default().with(&target.settings.setup);
    let (current, changes) = snapshot::take(
        &build::build(target, Setup { against: None, sanitizer: Sanitizer::None, ..setup })?,
        &recorded,
        corpus,
    )?;
    let has_outputs = current.cases.iter().any(|case| !case.outputs.is_empty());
    ensure!(
        has_outputs || !changes.is_empty(),
        "no input gives a stable `output!`, so a snapshot would assert nothing"
    );
    if !wants_json() {
        say_each(views::snapshot::changes(&changes));
    }
    for name in &current.unstable {
        warn(format_args!(
            "the output {name:?} is unstable: it differs from run to run, and is left out"
        ));
    }
    let (file, cases) = (show_path(&path), counted(current.cases.len() as u64, "case"));
    let changed = counted(changes.len() as u64, "changed output");
    if writes {
        snapshot::write(&path, &current)?;
        let new = current.cases.len().saturating_sub(recorded.cases.len());
        say(format_args!(
            "Recorded {cases} in {file}: {new} new, {changed}. Review it, and commit it."
        ));
    } else if changes.is_empty() {
        say(format_args!("{GOOD}No change{GOOD:#} in the {cases} of {file}."));
    } else {
        let flag =
            options.file.as_ref().map(|file| format!(" --file={}", quote(&file.to_string_lossy())));
        let accept = target.command("snapshot", &[]) + &flag.unwrap_or_default();
        say(format_args!(
            "{BAD}{changed}{BAD:#} in the {cases} of {file}. If that is intended:\n  {accept} --accept"
        ));
    }
    let object = Snapshot {
        snapshot: path_text(&path),
        cases: current.cases.len(),
        changes: changes.iter().map(Change::new).collect(),
        unstable_outputs: &current.unstable,
        written: writes,
    };
    Ok(Answer::new(Exit::failure_if(!writes && !changes.is_empty()), &object))
}
