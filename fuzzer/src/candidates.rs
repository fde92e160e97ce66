//! The inputs that a campaign holds, from wherever it keeps them.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::Result;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::Origin;

use crate::inputs::read_file;
use crate::project::Target;
use crate::store::Store;
use crate::terminal::warn;

#[derive(Debug)]
enum Input {
    File(PathBuf),
    Bytes(Vec<u8>),
}

#[derive(Debug)]
pub struct Candidate {
    pub origin: Origin,
    /// Its label in the build that the campaign last ran, if that is known.
    pub label: Option<Label>,
    input: Input,
}

impl Candidate {
    /// A file that cannot be read is a warning.
    pub fn read(&self) -> Option<Cow<'_, [u8]>> {
        match &self.input {
            Input::Bytes(bytes) => Some(bytes.into()),
            // A running campaign may have replaced it since it was listed.
            Input::File(path) => (read_file(path).map(Cow::from))
                .inspect_err(|error| {
                    _ = path.exists().then(|| warn(format_args!("skipped an input: {error:#}")))
                })
                .ok(),
        }
    }
}

/// An input may come more than once. They are in the order finding, corpus, sample, neighbour, and then
/// those that are kept only for a person's label.
pub fn of(target: &Target, store: Option<&Store>) -> Result<Vec<Candidate>> {
    let file = |origin, label, path| Candidate { origin, label, input: Input::File(path) };
    let bytes = |origin, label, bytes| Candidate { origin, label, input: Input::Bytes(bytes) };
    let corpus = target.corpus_files()?.into_iter().map(|path| file(Origin::Corpus, None, path));
    let Some(store) = store else { return Ok(corpus.collect()) };
    let (setup, mut all) = (store.summary()?.setup, Vec::new());
    for finding in store.findings()? {
        let label = (!finding.fixed && finding.is_checked_by(&setup)).then_some(Label::Fail);
        let paths = store
            .finding_samples(&finding.id)?
            .into_iter()
            .map(|it| store.sample_path(&finding.id, &it.input_id));
        all.extend(paths.map(|path| file(Origin::Finding, label, path)));
    }
    all.extend(
        store.suspects()?.iter().map(|it| file(Origin::Finding, None, store.suspect_path(it))),
    );
    all.extend(corpus);
    for label in Label::ALL {
        all.extend(
            store.drawn(label)?.into_iter().map(|input| bytes(Origin::Sample, Some(label), input)),
        );
    }
    all.extend(store.neighbours()?.into_iter().map(|input| bytes(Origin::Neighbour, None, input)));
    let labelled = store.labels()?.into_values().filter(|it| it.label.is_some());
    all.extend(labelled.map(|it| bytes(it.origin, None, it.input)));
    Ok(all)
}
