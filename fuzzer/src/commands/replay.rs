//! `replay`: runs each input in a fresh process, and shows its verdict.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use oraclefuzz_analysis::triage::Triage;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::input_files::{files_in, read_file};
use oraclefuzz_base::notices::warn;
use oraclefuzz_feedback::Failure;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_store::confirmed::{Confirmed, is_by_person};
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::last_run::build_as_last_run;
use oraclefuzz_store::suppressions::Suppressions;

use super::Answer;
use crate::console::{say, wants_json};
use crate::json::replay::{Replay, ReplayedRun};
use crate::views::replay::Outcome;
use crate::{json, views};

/// Replays the inputs in `paths`, each after the inputs in `after`.
///
/// If `after` is empty, a finding's own file is run after the earlier inputs that the finding needs.
pub fn replay(
    target: &Target,
    paths: &[PathBuf],
    after: &[PathBuf],
    flags: &SetupSettings,
) -> Result<Answer> {
    let files = list_inputs(paths)?;
    let after =
        Earlier::steps(&after.iter().map(|path| read_file(path)).collect::<Result<Vec<_>>>()?);
    let store = Store::open_to_read(&target.store_folder())?;
    let findings = store.as_ref().map(Store::findings).transpose()?.unwrap_or_default();
    let confirmed = store.as_ref().map(Confirmed::load).transpose()?.unwrap_or_default();
    let mut suppressions = Suppressions::load(target)?;
    let built = build_as_last_run(target, flags)?;
    suppressions.check(&built)?;
    let mut replayer = Replayer::isolated(&built, Deadline::default())?;
    // Several files are also run in turn, in one more process. That shows a failure that happens
    // only after the files before it.
    let mut in_turn =
        (files.len() > 1 && after.is_empty()).then(|| Replayer::start(&built)).transpose()?;
    // Triage is started only if it must tell whether a failure has one of the suppressed causes.
    let mut triage = None;
    let mut is_suppressed = |failure: &Failure, input: &[u8]| {
        let causes = Vec::from_iter(suppressions.causes(failure).map(|(_, inputs)| inputs));
        if suppressions.of_failure(failure).is_some() || causes.is_empty() || is_by_person(failure)
        {
            return anyhow::Ok(suppressions.may_cover(failure));
        }
        let triage = match &mut triage {
            Some(started) => started,
            none => none.insert(Triage::start(target, &built, Deadline::default())?),
        };
        Ok(triage.cause_among(store.as_ref(), failure, &causes, input)?.is_some())
    };
    let (mut outcomes, mut any_failed) = (Vec::new(), false);
    for path in files {
        let input = match read_file(&path) {
            // An unreadable file is an error only if the user has named that very file.
            Err(error) if !paths.contains(&path) => {
                warn(format_args!("skipped an input: {error:#}"));
                continue;
            }
            input => input?,
        };
        let decoded = replayer.describe(&input)?;
        let finding = findings.iter().find(|it| after.is_empty() && is_file_of(it, &path, target));
        let earlier = finding.map_or(&after, |finding| &finding.earlier);
        let mut run = replayer.run_after(earlier, &input)?;
        confirmed.judge(&input, &mut run);
        let printed = replayer.printed();
        let suppressed = run.failures.iter().map(|failure| is_suppressed(failure, &input));
        let suppressed: Vec<bool> = suppressed.collect::<Result<_>>()?;
        let failed_in_turn = further_failures(in_turn.as_mut(), &input, &run)?;
        any_failed |= suppressed.contains(&false)
            || failed_in_turn.iter().any(|it| !suppressions.may_cover(it));
        let earlier_runs = Earlier::runs(earlier);
        let outcome = Outcome {
            path,
            decoded,
            run,
            printed,
            suppressed,
            earlier_runs,
            finding,
            failed_in_turn,
        };
        if wants_json() {
            outcomes.push(outcome);
        } else {
            say(views::replay::outcome(&outcome));
        }
    }
    replayer.warnings.iter().for_each(warn);
    let object = Replay { runs: outcomes.iter().map(describe).collect() };
    Ok(Answer::new(Exit::failure_if(any_failed), &object).with_warnings(replayer.warnings.clone()))
}

/// Returns the files in `paths`, with each folder replaced by the files in it.
fn list_inputs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        ensure!(path.exists(), "cannot read {}: there is no such file or folder", path.display());
        files.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
    }
    ensure!(!files.is_empty(), "there is no input in {}", show_path(&paths[0]));
    Ok(files)
}

/// Runs `input` in the process that runs all files in turn, if there is such a process. Returns the
/// failures of the oracles that did not fail when the input ran `alone`.
///
/// An input that has had a fault, such as a crash or a timeout, is not run again.
fn further_failures(
    in_turn: Option<&mut Replayer>,
    input: &[u8],
    alone: &Replayed,
) -> Result<Vec<Failure>> {
    let has_fault = alone.failures.iter().any(|it| it.kind.is_fault());
    let Some(in_turn) = in_turn.filter(|_| !has_fault) else { return Ok(Vec::new()) };
    let mut failures = in_turn.run(input)?.failures;
    failures.retain(|it| alone.failures.iter().all(|own| own.oracle != it.oracle));
    Ok(failures)
}

/// Returns whether `finding` needs earlier inputs, and `path` is the store's own file of the input
/// that stands for the finding.
fn is_file_of(finding: &Finding, path: &Path, target: &Target) -> bool {
    let is_stored = || {
        let (path, store) = (path.canonicalize().ok()?, target.store_folder().canonicalize().ok()?);
        let folder = path.strip_prefix(store).ok()?.parent()?.file_name()?.to_str()?;
        // The folder may be a cause's, and a cause's id starts with its finding's id.
        Some(folder.starts_with(&finding.id.to_string()))
    };
    !finding.earlier.is_empty() && path.ends_with(&finding.input_id) && is_stored() == Some(true)
}

/// Returns an outcome as an entry for `--json`.
fn describe<'a>(outcome: &'a Outcome<'_>) -> ReplayedRun<'a> {
    let Outcome { run, suppressed, .. } = outcome;
    ReplayedRun {
        input: json::path_text(&outcome.path),
        label: run.label,
        failed: Failure::names(&run.failures),
        failures: run.failures.iter().map(json::failure::Failure::new).collect(),
        suppressed: !suppressed.is_empty() && !suppressed.contains(&false),
        earlier_runs: outcome.earlier_runs,
        failed_in_turn: Failure::names(&outcome.failed_in_turn),
        decoded: &outcome.decoded,
        outputs: json::failure::outputs(&run.outputs),
        printed: &outcome.printed,
    }
}
