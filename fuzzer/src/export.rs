//! Makes a dataset of a campaign's inputs, by tracing each in the present build.

use std::path::{Path, PathBuf};

use ahash::AHashSet;
use anyhow::{Result, bail, ensure};
use oraclefuzz_feedback::{Failure, SiteRole, sampling};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{LabelSource, Manifest, Origin, Provenance, Row, Writer, input_id};

use crate::build::Built;
use crate::cli::Selection;
use crate::inputs::read_file;
use crate::project::Target;
use crate::replayer::{Replayer, Traced};
use crate::store::{Finding, Store};
use crate::terminal::warn;

/// What to export, and how.
#[derive(Debug)]
pub struct Request<'a> {
    pub folder: &'a Path,
    pub selection: &'a Selection,
    pub max_edges: usize,
}

enum Input {
    File(PathBuf),
    Bytes(Vec<u8>),
}

struct Candidate {
    origin: Origin,
    input: Input,
    /// Its label in the campaign, if that ran this very build.
    label: Option<Label>,
}

/// Writes the dataset. `progress` is told how many of how many inputs are done.
pub fn export(
    target: &Target,
    built: &Built,
    store: Option<&Store>,
    request: &Request<'_>,
    mut progress: impl FnMut(usize, usize),
) -> Result<Manifest> {
    let Request { selection, max_edges, .. } = *request;
    let findings = store.map(Store::findings).transpose()?.unwrap_or_default();
    let summary = store.map(Store::summary).transpose()?.unwrap_or_default();
    let mut replayer = Replayer::start(built)?;
    check_selection(selection, &findings, &replayer)?;
    for finding in findings.iter().filter(|it| selection.finding.contains(&it.id.to_string())) {
        if let Some([flag, value]) =
            finding.needs.as_ref().filter(|_| !finding.is_checked_by(&built.setup))
        {
            bail!("the finding {} is met only with {flag} {value}; add that", finding.id);
        }
    }
    // Until `run` has seen this build, findings stand on the lines of the last one.
    let is = if summary.build.as_ref() == Some(&built.library.id) {
        Failure::is
    } else {
        Failure::is_like
    };
    let meets = |failure: &Failure, wanted: &dyn Fn(&Finding) -> bool| {
        findings.iter().any(|it| wanted(it) && is(&it.failure, failure))
    };
    let is_chosen = |finding: &Finding| selection.finding.contains(&finding.id.to_string());

    let mut candidates = candidates(target, store, summary.is_for(built))?;
    ensure!(
        !candidates.is_empty(),
        "there is nothing to export yet; first do `{}`",
        target.command("run", &[])
    );
    candidates.retain(|candidate| allows(&selection.origin, |origin| *origin == candidate.origin));
    let (mut writer, mut locator) = (Writer::create(request.folder)?, replayer.locator()?);
    let (total, mut seen) = (candidates.len(), AHashSet::new());
    for (done, Candidate { origin, input, label }) in candidates.into_iter().enumerate() {
        progress(done, total);
        let input = match input {
            Input::Bytes(bytes) => bytes,
            Input::File(path) => match read_file(&path) {
                Ok(bytes) => bytes,
                Err(error) => {
                    // A running campaign may have replaced it since it was listed.
                    if path.exists() {
                        warn(format_args!("skipped an input: {error:#}"));
                    }
                    continue;
                }
            },
        };
        if !seen.insert(input_id(&input)) {
            continue;
        }
        let Traced { mut run, recording } = replayer.trace(&input)?;
        let only_flaky =
            !run.failures.is_empty() && run.failures.iter().all(|it| meets(it, &Finding::is_flaky));
        if only_flaky || label.is_some_and(|label| label != run.label && !run.is_sanitizers_alone())
        {
            run.withdraw_verdict();
        }
        let failed = Failure::names(&run.failures);
        if allows(&selection.label, |label| *label == run.label)
            && allows(&selection.oracle, |oracle| failed.contains(oracle))
            && allows(&selection.finding, |_| run.failures.iter().any(|it| meets(it, &is_chosen)))
        {
            writer.write(&Row {
                label: run.label,
                label_source: LabelSource::Oracle,
                failed: &failed,
                origin,
                cut_short: run.cut_short,
                input: &input,
                trace: &locator.trace(&recording, max_edges),
            })?;
        }
    }
    let provenance = Provenance {
        target: target.name.clone(),
        build_id: built.library.id.clone(),
        max_edges,
        sampling: sampling(summary.runs),
        selection: serde_json::to_value(selection)?,
    };
    replayer.warnings.iter().for_each(warn);
    Ok(writer.finish(&locator, provenance)?)
}

/// An option that was not given allows everything.
fn allows<T>(values: &[T], matches: impl Fn(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(matches)
}

/// A misspelt name would otherwise give an empty dataset and no reason.
fn check_selection(selection: &Selection, findings: &[Finding], replayer: &Replayer) -> Result<()> {
    let sites = replayer
        .info
        .sites
        .iter()
        .filter(|site| site.role != SiteRole::Assumption)
        .map(|site| site.name.clone());
    let oracles: Vec<String> =
        sites.chain(findings.iter().map(|it| it.failure.oracle.clone())).collect();
    let ids: Vec<String> = findings.iter().map(|finding| finding.id.to_string()).collect();
    for (noun, asked, mut known) in
        [("oracle", &selection.oracle, oracles), ("finding", &selection.finding, ids)]
    {
        if let Some(unknown) = asked.iter().find(|name| !known.contains(name)) {
            known.sort();
            known.dedup();
            bail!("there is no {noun} {unknown:?}; this campaign has {known:?}");
        }
    }
    Ok(())
}

/// An input that was kept for several reasons is exported for the first: finding, corpus, sample,
/// neighbour.
fn candidates(target: &Target, store: Option<&Store>, is_current: bool) -> Result<Vec<Candidate>> {
    let (mut samples, mut drawn) = (Vec::new(), Vec::new());
    if let Some(store) = store {
        let setup = store.summary()?.setup;
        for finding in store.findings()? {
            let should_fail = is_current && !finding.fixed && finding.is_checked_by(&setup);
            samples.extend(store.finding_samples(&finding.id)?.into_iter().map(|sample| {
                Candidate {
                    origin: Origin::Finding,
                    input: Input::File(store.sample_path(&finding.id, &sample.input_id)),
                    label: should_fail.then_some(Label::Fail),
                }
            }));
        }
        for label in Label::ALL {
            drawn.extend(store.drawn(label)?.into_iter().map(|input| Candidate {
                origin: Origin::Sample,
                label: is_current.then_some(label),
                input: Input::Bytes(input),
            }));
        }
        drawn.extend(store.neighbours()?.into_iter().map(|input| Candidate {
            origin: Origin::Neighbour,
            label: None,
            input: Input::Bytes(input),
        }));
    }
    let corpus = target.corpus_files()?.into_iter().map(|path| Candidate {
        origin: Origin::Corpus,
        input: Input::File(path),
        label: None,
    });
    Ok(samples.into_iter().chain(corpus).chain(drawn).collect())
}
