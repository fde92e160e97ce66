//! Writes a LibAFL fuzzer's state as a dataset.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashSet;
use libafl::corpus::Corpus;
use libafl::inputs::HasTargetBytes;
use libafl::state::{HasCorpus, HasSolutions};
use libafl::{Error, HasMetadata};
use oraclefuzz_trace::dataset::{LabelSource, Manifest, Origin, Provenance, Row, Writer};
use oraclefuzz_trace::{BuildId, DEFAULT_MAX_EDGES, Label, PerLabel, Tape};

use crate::harness::{Harness, Outcome};
use crate::objective::FindingMetadata;
use crate::sample::{FairSample, sampling};

/// Traces the findings, the corpus and the [`FairSample`] in `state`, and writes them to `folder`.
///
/// Each input runs twice more, in this process, so solutions that are crashes are left out. One
/// whose verdict changes is labelled `unknown`.
pub fn write_dataset<I, S>(harness: Harness, state: &S, folder: &Path) -> Result<Manifest, Error>
where
    I: HasTargetBytes + Clone,
    S: HasCorpus<I> + HasSolutions<I> + HasMetadata,
{
    let mut inputs: Vec<(Origin, Option<Label>, Vec<u8>)> = Vec::new();
    for id in state.solutions().ids() {
        if state.solutions().get(id)?.borrow().has_metadata::<FindingMetadata>() {
            let input = state.solutions().cloned_input_for_id(id)?;
            inputs.push((Origin::Finding, Some(Label::Fail), input.target_bytes().to_vec()));
        }
    }
    for id in state.corpus().ids() {
        let input = state.corpus().cloned_input_for_id(id)?;
        inputs.push((Origin::Corpus, None, input.target_bytes().to_vec()));
    }
    if let Ok(FairSample(sample)) = state.metadata() {
        for label in Label::ALL {
            let drawn = sample[label].sorted().into_iter();
            inputs.extend(drawn.map(|(_, input)| (Origin::Sample, Some(label), input.clone())));
        }
    }
    harness.set_counting(false);
    let written = write(harness, &inputs, folder);
    harness.set_counting(true);
    written.map_err(|error| Error::illegal_state(error.to_string()))
}

fn write(
    harness: Harness,
    inputs: &[(Origin, Option<Label>, Vec<u8>)],
    folder: &Path,
) -> Result<Manifest, oraclefuzz_trace::Error> {
    let (mut writer, mut locator) = (Writer::create(folder)?, harness.locator()?);
    let (tape, mut written) = (Tape::leak(), AHashSet::new());
    for (origin, expected, input) in inputs.iter().filter(|(.., input)| written.insert(input)) {
        // The first run also keeps one-time initialisation out of the trace.
        let [first, second] = [None, Some(tape)].map(|tape| {
            let mut outcome = Outcome::default();
            harness.set_tracing(tape);
            harness.run(input);
            harness.set_tracing(None);
            harness.outcome(&mut outcome);
            outcome
        });
        let stable = first.failed == second.failed
            && first.label == second.label
            && expected.is_none_or(|label| label == second.label);
        writer.write(&Row {
            label: if stable { second.label } else { Label::Unknown },
            label_source: LabelSource::Oracle,
            failed: &harness.failed_names(if stable { &second.failed } else { &[] }),
            origin: *origin,
            cut_short: second.cut_short,
            input,
            trace: &locator.trace(&tape.read(), DEFAULT_MAX_EDGES),
        })?;
    }
    let provenance = Provenance {
        target: harness.name(),
        build_id: BuildId::of(harness.path())?,
        max_edges: DEFAULT_MAX_EDGES,
        sampling: sampling(PerLabel::from_fn(|label| harness.counts().runs[label].load(Relaxed))),
        selection: Default::default(),
    };
    writer.finish(&locator, provenance)
}
