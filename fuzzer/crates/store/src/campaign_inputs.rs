//! Lists the inputs that a campaign holds, from all the places where it keeps them. Files and the
//! long inputs of a large sample are read only when they are needed.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use oraclefuzz_base::input_files::read_file;
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{Origin, tracing_rank};

use crate::database::{Drawn, Store};

/// The most bytes of the fair sample's inputs that a list of candidates holds in memory.
const ROOM_FOR_SAMPLE: u32 = 128 << 20;

/// Where the bytes of a candidate are.
#[derive(Debug)]
enum Input<'a> {
    File(Box<Path>),
    Bytes(Box<[u8]>),
    /// A row of the fair sample.
    Drawn(&'a Store, Drawn),
}

/// One input of the campaign, which a command may choose to run.
#[derive(Debug)]
pub struct Candidate<'a> {
    pub origin: Origin,
    /// The input's label in the build that the campaign last ran, if that is known.
    pub label: Option<Label>,
    input: Input<'a>,
}

impl Candidate<'_> {
    /// Returns the input's bytes, or `None` with a warning if they cannot be read. There is no
    /// warning if a running campaign has dropped the input since it was listed.
    pub fn read(&self) -> Option<Cow<'_, [u8]>> {
        let read = match &self.input {
            Input::Bytes(bytes) | Input::Drawn(_, Drawn { input: Some(bytes), .. }) => {
                return Some(Cow::Borrowed(bytes));
            }
            Input::File(path) => read_file(path)
                .map(Some)
                .or_else(|error| if path.exists() { Err(error) } else { Ok(None) }),
            Input::Drawn(store, row) => store.drawn_input(row.label, row.key),
        };
        read.inspect_err(|error| warn(format_args!("skipped an input: {error:#}")))
            .ok()?
            .map(Cow::Owned)
    }

    /// Returns the input's label and key in the fair sample, if the input comes from there.
    pub fn drawn_as(&self) -> Option<(Label, u64)> {
        if let Input::Drawn(_, row) = &self.input { Some((row.label, row.key)) } else { None }
    }
}

/// Returns all the inputs of a target's campaign, among which an input may occur more than once.
///
/// The findings' sample inputs come first. Then come the corpus, the fair sample, the causes'
/// neighbours, the suspected runs, and the inputs that a person has labelled.
pub fn of<'a>(target: &Target, store: Option<&'a Store>) -> Result<Vec<Candidate<'a>>> {
    let file = |origin, label, path: std::path::PathBuf| Candidate {
        origin,
        label,
        input: Input::File(path.into()),
    };
    let bytes = |origin, bytes: Vec<u8>| Candidate {
        origin,
        label: None,
        input: Input::Bytes(bytes.into()),
    };
    let corpus = target.corpus_files()?.into_iter().map(|path| file(Origin::Corpus, None, path));
    let Some(store) = store else { return Ok(corpus.collect()) };
    let (setup, mut all) = (store.summary()?.setup, Vec::new());
    for finding in store.findings()? {
        let label =
            (finding.is_live_in(&setup) && finding.doubt.is_none() && finding.earlier.is_empty())
                .then_some(Label::Fail);
        let paths = store
            .finding_samples(&finding.id)?
            .into_iter()
            .map(|it| store.sample_path(&finding.id, &it.input_id));
        all.extend(paths.map(|path| file(Origin::Finding, label, path)));
    }
    all.extend(corpus);
    all.extend(store.list_drawn(ROOM_FOR_SAMPLE)?.into_iter().map(|row| Candidate {
        origin: Origin::Sample,
        label: Some(row.label),
        input: Input::Drawn(store, row),
    }));
    all.extend(store.neighbours()?.into_iter().map(|input| bytes(Origin::Neighbour, input)));
    all.extend(
        store.suspects()?.iter().map(|it| file(Origin::Suspect, None, store.suspect_path(it))),
    );
    let labelled = store.labels()?.into_values().filter(|it| it.for_dataset().is_some());
    all.extend(labelled.map(|it| bytes(it.origin, it.input)));
    Ok(all)
}

/// Returns the first candidate for each distinct input, in the order of their [`tracing_rank`]s.
pub fn shuffled<'a, 'b>(
    candidates: impl Iterator<Item = &'b Candidate<'a>>,
) -> Vec<&'b Candidate<'a>> {
    let mut ranked =
        Vec::from_iter(candidates.filter_map(|it| Some((tracing_rank(&it.read()?), it))));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.dedup_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}
