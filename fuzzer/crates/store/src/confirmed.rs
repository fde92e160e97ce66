//! Keeps the finding that is made of the runs which a person has confirmed as failing.
//!
//! No check of the harness fails on such a run. It counts as failing for as long as it gives the outputs that the person saw.

use std::collections::BTreeMap;

use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_runner::output_value::Output;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::input_id;

use crate::database::{Doubt, Finding, FindingId, FindingSample, Labelled, Store};

/// The name that stands for the person, where an oracle's name would.
pub(crate) const ORACLE: &str = "a person's judgement";
/// The most confirmed runs that the finding keeps as its samples.
const MOST_SAMPLES: usize = 64;
/// The most bytes that the finding keeps of its main input's outputs.
const OUTPUT_BYTES: usize = 256 << 10;

/// Returns the failure that a confirmed run has.
pub fn failure() -> Failure {
    let unnamed = Failure::unnamed(Kind::Oracle, "", None);
    Failure { oracle: ORACLE.to_owned(), ..unnamed }
        .with("message", "a person has labelled these outputs as wrong")
}

/// Returns whether a person gave the verdict. A harness's check of the same name would have a place.
pub fn is_by_person(failure: &Failure) -> bool {
    failure.oracle == ORACLE && failure.place.is_none()
}

/// Returns why other outputs do not prove a fix.
pub fn doubt() -> Doubt {
    Doubt::Unchecked("its outputs have changed since a person called them wrong; `review` asks whether they are right now".to_owned())
}

/// The labels of the confirmed runs, by the ids of their inputs.
#[derive(Debug, Default)]
pub struct Confirmed(BTreeMap<String, Labelled>);

impl Confirmed {
    pub fn load(store: &Store) -> Result<Self> {
        Self::with(store, &[])
    }

    /// Loads the confirmed runs. If none of them is wrong in the replayer's build, it adds the shortest other run that still has the
    /// outputs that were labelled as failing, such as one of a family. The finding cannot be fixed while there is such a run.
    pub fn load_for(store: &Store, replayer: &mut Replayer) -> Result<Self> {
        let mut confirmed = Self::load(store)?;
        if confirmed.0.is_empty() || confirmed.first_wrong(replayer, |_| true)?.is_some() {
            return Ok(confirmed);
        }
        let mut others = Self(store.labels()?);
        others
            .0
            .retain(|id, it| !confirmed.0.contains_key(id) && it.wrong_outputs().next().is_some());
        let still_wrong = others.first_wrong(replayer, |run| run.failures.is_empty())?;
        confirmed.0.extend(still_wrong.and_then(|id| others.0.remove_entry(&id)));
        Ok(confirmed)
    }

    /// Returns the id of the shortest input whose run [is wrong](Self::is_wrong), and is `wanted`.
    fn first_wrong(
        &self,
        replayer: &mut Replayer,
        wanted: impl Fn(&Replayed) -> bool,
    ) -> Result<Option<String>> {
        for input in self.inputs() {
            let run = replayer.run(input)?;
            if self.is_wrong(input, &run) && wanted(&run) {
                return Ok(Some(input_id(input)));
            }
        }
        Ok(None)
    }

    /// Loads the confirmed runs and those with the `added` ids, as far as a person has called any of their outputs wrong.
    fn with(store: &Store, added: &[String]) -> Result<Self> {
        let samples = store.finding_samples(&FindingId::new(&failure(), 0))?;
        let is_wanted =
            |id: &String| added.contains(id) || samples.iter().any(|it| it.input_id == *id);
        let mut labels = if samples.is_empty() && added.is_empty() {
            BTreeMap::new()
        } else {
            store.labels()?
        };
        labels.retain(|id, it| {
            is_wanted(id) && (it.label == Some(Label::Fail) || !it.wrong_before.is_empty())
        });
        Ok(Self(labels))
    }

    /// Returns the confirmed inputs, the shortest first.
    pub fn inputs(&self) -> Vec<&[u8]> {
        let mut inputs = Vec::from_iter(self.0.values().map(|it| &it.input[..]));
        inputs.sort_by_key(|it| it.len());
        inputs
    }

    /// Returns whether `run` of `input` has the very outputs that a person called wrong.
    pub fn is_wrong(&self, input: &[u8], run: &Replayed) -> bool {
        let (label, now) = (self.0.get(&input_id(input)), run.outputs_hash());
        label.zip(now).is_some_and(|(label, now)| label.wrong_outputs().any(|it| *it == now))
    }

    /// Returns whether `run` of `input` has the very outputs that a person has since called right.
    pub fn is_mended(&self, input: &[u8], run: &Replayed) -> bool {
        let passed = self.0.get(&input_id(input)).filter(|it| it.label == Some(Label::Pass));
        passed.is_some_and(|it| it.outputs.is_some() && it.outputs == run.outputs_hash())
    }

    /// Makes `run` fail if it [is wrong](Self::is_wrong).
    pub fn judge(&self, input: &[u8], run: &mut Replayed) {
        if self.is_wrong(input, run) {
            run.label = Label::Fail;
            run.failures.push(failure());
        }
    }
}

/// Brings the finding in line with the stored labels, and adds the runs with the `added` ids to it. Returns the finding, unless
/// there is none now.
///
/// A run is not added if the harness's own oracles fail it, or if it has no stable outputs to know its failure by.
pub fn update(
    store: &Store,
    replayer: &mut Replayer,
    setup: &Setup,
    added: &[String],
) -> Result<Option<Finding>> {
    let (id, mut confirmed) =
        (FindingId::new(&failure(), 0), Confirmed::load_for(store, replayer)?);
    confirmed.0.extend(Confirmed::with(store, added)?.0);
    // A label for a row of a dataset does not say which outputs the person saw, so it is taken to be about the present ones.
    for label in confirmed.0.values_mut().filter(|it| it.outputs.is_none()) {
        label.outputs = replayer.run(&label.input)?.outputs_hash();
        store.put_labels([&*label])?;
    }
    let (mut wrong, mut changed, mut mended) = (Vec::new(), Vec::new(), Vec::new());
    for input in confirmed.inputs() {
        let run = replayer.run(input)?;
        match (confirmed.is_wrong(input, &run), added.contains(&input_id(input))) {
            (true, is_new) if !is_new || run.failures.is_empty() => wrong.push((input, run)),
            (_, false) if confirmed.is_mended(input, &run) => mended.push(input),
            (_, false) => changed.push(input),
            (_, true) => {}
        }
    }
    let earlier = store.findings()?.into_iter().find(|it| it.id == id);
    let finding = match (wrong.first(), earlier) {
        (Some((input, run)), earlier) => Finding {
            decoded: Some(replayer.describe(input)?),
            outputs: Output::bounded(run.outputs.clone(), OUTPUT_BYTES),
            hits: (wrong.len() + changed.len()) as u64,
            found_after_seconds: earlier
                .map_or(store.summary()?.seconds, |it| it.found_after_seconds),
            replays: 1,
            reproduced: 1,
            ..Finding::new(id.clone(), failure(), input, setup)
        },
        (None, None) => return Ok(None),
        (None, Some(earlier)) if !changed.is_empty() => {
            Finding { doubt: Some(doubt()), fixed: false, is_marked_fixed: false, ..earlier }
        }
        (None, Some(earlier)) if earlier.fixed => earlier,
        (None, Some(earlier)) if !mended.is_empty() => {
            Finding { fixed: true, is_marked_fixed: true, doubt: None, ..earlier }
        }
        (None, Some(_)) => return store.remove_finding(&id).map(|()| None),
    };
    let mut samples = Vec::new();
    for input in wrong.iter().map(|it| it.0).chain(changed).chain(mended).take(MOST_SAMPLES) {
        let path = store.sample_path(&id, &input_id(input));
        if !path.exists() {
            write_whole(&path, input, Durability::PowerCut)?;
        }
        samples.push(FindingSample { input_id: input_id(input), features: Vec::new() });
    }
    store.write(|store| {
        // A finding that is no longer open keeps the samples that it had.
        if !wrong.is_empty() {
            store.put_finding_samples(&id, &samples)?;
        }
        store.put_finding(&finding)
    })?;
    Ok(Some(finding))
}
