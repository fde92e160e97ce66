//! Prepares a model for the runs of another build, and refuses it if too little of it applies there.

use std::path::Path;

use anyhow::{Result, ensure};
use oraclefuzz_base::display::{quote, show_path};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_learned::{Applicability, CodeMap, SavedModel};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::tracer::{Detail, Tracer};
use oraclefuzz_store::campaign_inputs;
use oraclefuzz_store::database::Store;
use oraclefuzz_trace::dataset::{Places, Reader};
use oraclefuzz_trace::{BuildId, LineHashes};

/// A model is refused if more than this share of its weight is lost.
const MOST_LOST: f64 = 0.5;
/// The user is warned if this share or more is not found.
const MUCH_MISSING: f64 = 0.2;
/// Besides a model's probes, this many of a campaign's inputs are traced to see how much of the model applies.
const SURVEYED: usize = 500;

/// Returns the commands that make a model anew.
fn retraining(target: &str, path: &Path) -> String {
    let (target, file) = (quote(target), quote(&path.to_string_lossy()));
    format!(
        "Retrain it from the stored labels, by tracing the inputs again:\n\
         cargo oraclefuzz export {target} --out DATASET   (the campaign's labels; or add --from OLD_DATASET)\n\
         cargo oraclefuzz train DATASET --out {file}"
    )
}

/// Returns whether the model at `path` is of another build. A model of another target is refused.
fn is_foreign(saved: &SavedModel, path: &Path, target: &str, build: &BuildId) -> Result<bool> {
    let (own, is_foreign) = (&saved.pedigree.target, saved.pedigree.build_id != *build);
    ensure!(
        !is_foreign || own == target,
        "the model {} is of the target {own:?}, and not of {target:?}",
        show_path(path)
    );
    Ok(is_foreign)
}

fn carry(saved: &mut SavedModel, path: &Path, places: &Places, lines: &LineHashes) -> Result<()> {
    ensure!(
        saved.carry_to(places, &CodeMap::new(places, lines)) || !saved.is_tied_to_its_build(),
        "the model {} is of another build, and was saved by an earlier release, which did not record where its edges lie. {}",
        show_path(path),
        retraining(&saved.pedigree.target, path)
    );
    Ok(())
}

/// Prepares the model at `path` for the rows of `dataset`. The caller should then [survey](SavedModel::survey) them.
pub fn carry_to_dataset(saved: &mut SavedModel, path: &Path, dataset: &Reader) -> Result<()> {
    let provenance = &dataset.manifest.provenance;
    if is_foreign(saved, path, &provenance.target, &provenance.build_id)? {
        carry(saved, path, &dataset.places()?, &dataset.line_hashes()?)?;
    }
    Ok(())
}

/// Prepares the model at `path` for the runs of `built`. Returns how much of it applies, if it is of another build.
pub fn carry_to_build(
    saved: &mut SavedModel,
    path: &Path,
    target: &Target,
    built: &Built,
) -> Result<Option<Applicability>> {
    if !is_foreign(saved, path, &target.name, &built.library.id)? {
        return Ok(None);
    }
    let store = Store::open_to_read(&target.store_folder())?;
    let all = campaign_inputs::of(target, store.as_ref())?;
    // The input of a finding may hang.
    let harmless = all.iter().filter(|it| it.label != Some(oraclefuzz_trace::Label::Fail));
    let sample = campaign_inputs::shuffled(harmless)
        .into_iter()
        .take(SURVEYED)
        .filter_map(|it| Some(it.read()?.into_owned()));
    let inputs = Vec::from_iter(saved.probes().iter().cloned().chain(sample));
    let detail = Detail { max_edges: saved.pedigree.max_edges, operands: true, outputs: true };
    let mut tracer =
        Tracer::unaudited(&Built { other: None, sanitized: None, ..built.clone() }, detail, false)?;
    // The runs are traced twice, because all of them together might not fit the memory.
    inputs.iter().try_for_each(|input| tracer.observe(input).map(drop))?;
    let places = tracer.locator.places();
    carry(saved, path, &places, &places.line_hashes())?;
    let Some(mut survey) = saved.survey() else { return Ok(None) };
    for input in &inputs {
        let (_, run) = tracer.observe(input)?;
        survey.add(&run, &saved.example(&run));
    }
    check_applies(saved, path, survey.result()).map(Some)
}

/// Tells how much of a model applies in another build, and refuses the model if that is too little.
pub fn check_applies(
    saved: &SavedModel,
    path: &Path,
    applies: Applicability,
) -> Result<Applicability> {
    let [found, lost, unseen] =
        [applies.found, applies.lost, applies.unseen].map(|it| format!("{:.0}%", 100.0 * it));
    let (file, advice) = (show_path(path), retraining(&saved.pedigree.target, path));
    ensure!(
        applies.lost <= MOST_LOST,
        "the model {file} is of another build, and {lost} of its weight lies on code or outputs that are gone or changed. {advice}"
    );
    let rest = if unseen == "0%" {
        String::new()
    } else {
        format!(", and {unseen} lies on rare code that is either gone or not taken by these runs")
    };
    note(format_args!(
        "The model is of another build: {found} of its weight still applies, {lost} is lost{rest}. The model cannot know whether that code still behaves as it did."
    ));
    if applies.lost + applies.unseen >= MUCH_MISSING {
        warn(format_args!(
            "with only {found} of its weight found, the model may judge worse than it did. {advice}"
        ));
    }
    Ok(applies)
}
