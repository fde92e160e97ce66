//! Updates the stored causes of a finding, so that they match its sample inputs and the present
//! build.

use std::collections::BTreeSet;

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_campaign::proof::Fate;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_runner::output_value::Output;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, CauseId, Doubt, Example, Finding, Store};
use oraclefuzz_store::suppressions::Suppressions;
use oraclefuzz_trace::dataset::input_id;

use super::Triage;
use super::batch_runner::Run;
use super::sort::{CauseInputs, Sample, Sorter};

/// The most minimised inputs that a cause keeps.
const WITNESSES: usize = 8;
/// The most bytes that are kept of an example's outputs.
const OUTPUT_BYTES: usize = 16 << 10;
/// The most bytes that are kept of an example's decoded input.
const DECODED_BYTES: usize = 16 << 10;

/// The caveat of a flaky finding's cause.
const FLAKY: &str =
    "It does not fail every time, so it cannot be minimised, grouped or traced to a line.";
/// The caveat of a cause that needs earlier inputs.
const NEEDS_HISTORY: &str = "It fails only after earlier inputs. Those are minimised, but it is not grouped or traced to a line.";

impl Triage<'_> {
    /// Sorts a finding's new sample inputs into `causes`, which must hold all of its causes, and
    /// saves the causes. Returns the number of samples that did not fail again, and so are in no
    /// cause.
    pub fn sort(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
        suppressions: &Suppressions,
    ) -> Result<usize> {
        self.isolating_if_needed(|triage| triage.sort_once(store, finding, causes, suppressions))
    }

    fn sort_once(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
        suppressions: &Suppressions,
    ) -> Result<usize> {
        if is_by_person(&finding.failure) {
            return self.sort_confirmed(store, finding, causes).map(|()| 0);
        }
        let (mut listed, build) = (store.finding_samples(&finding.id)?, &self.built.stamp());
        listed.sort_by_key(|sample| sample.input_id != finding.input_id);
        let ids = Vec::from_iter(listed.into_iter().map(|sample| sample.input_id));
        let is_sorted = |id: &String| causes.iter().any(|it| it.samples.contains(id));
        let is_whole = |it: &Cause| store.witnesses(it).len() == it.witnesses.len();
        // A suppression that was written in another checkout brings along a cause that this store
        // lacks.
        let is_foreign = |id: &CauseId| causes.iter().all(|it| it.id != *id);
        let foreign =
            Vec::from_iter(suppressions.causes(&finding.failure).filter(|(id, _)| is_foreign(id)));
        if causes.iter().all(|it| it.build == *build && (it.fixed || is_whole(it)))
            && ids.iter().all(is_sorted)
            && suppressions.causes(&finding.failure).next().is_none()
        {
            return Ok(0);
        }
        if !finding.fails_alone() {
            return self.record_unminimised(store, finding, causes, ids).map(|()| 0);
        }
        self.take_survey(Some(store))?;
        let is_current = store.summary()?.is_for(self.built);
        let inputs = Vec::from_iter(ids.iter().filter_map(|id| store.read_sample(&finding.id, id)));
        let mut samples = self.sorter(&finding.failure, is_current).samples(&inputs)?;
        // In a new build, the first sample shows which line a panic is on now.
        let failure = samples.first().map_or(&finding.failure, |it| &it.goal.failure).clone();
        samples.retain(|it| failure.is(&it.goal.failure));
        let not_failing = inputs.len() - samples.len();
        let runs = Vec::from_iter(samples.iter().map(|it| &it.run));
        let extras = self.survey.extras(&self.runner, &failure, &runs);
        let is_current = is_current || !samples.is_empty();

        // If a cause's files are lost, its samples stand in for them.
        let stored = causes.iter().map(|cause| match store.witnesses(cause) {
            none if none.is_empty() => {
                let own = inputs.iter().filter(|it| cause.samples.contains(&input_id(it)));
                own.take(WITNESSES).cloned().collect()
            }
            witnesses => witnesses,
        });
        let known = Vec::from_iter(stored.chain(foreign.iter().map(|(_, inputs)| inputs.to_vec())));
        let failing = Vec::from_iter(samples.iter().map(|it| it.run.input.clone()));
        let all = failing.iter().chain(&extras).chain(known.iter().flatten());
        let skips_calls = self.focus_on(&failure, all)?;
        let mut sorter = Sorter { simplifies: true, ..self.sorter(&failure, is_current) };
        if skips_calls {
            samples = sorter.samples(&failing)?;
        }
        samples.extend(sorter.samples(&extras)?);
        let present = BTreeSet::from_iter(samples.iter().map(|it| input_id(&it.run.input)));
        let known: Vec<Vec<Sample>> =
            known.iter().map(|it| sorter.samples(it)).collect::<Result<_>>()?;
        // Only samples that were sorted in this build are skipped. In another build, a sample may
        // have failed for another reason.
        let current = causes.iter().filter(|cause| cause.build == *build && is_whole(cause));
        let sorted = AHashSet::from_iter(current.flat_map(|cause| &cause.samples));
        samples.retain(|it| !sorted.contains(&input_id(&it.run.input)));
        let groups = sorter.sort(known, &samples)?;

        let mut updated: Vec<Cause> = Vec::new();
        for (at, group) in groups.into_iter().enumerate() {
            let earlier = causes.get(at);
            let adopted = at.checked_sub(causes.len()).and_then(|at| foreign.get(at));
            let id = earlier.map(|it| &it.id).or(adopted.map(|(id, _)| id)).cloned();
            let is_taken = |id: &CauseId| updated.iter().any(|it| it.id == *id);
            match self.cause(store, finding, group, earlier, id, is_taken)? {
                Some(mut cause) => {
                    cause.samples.retain(|id| present.contains(id));
                    updated.push(cause);
                }
                None => {
                    updated.extend(earlier.map(|it| self.cause_not_met(store, it)).transpose()?)
                }
            }
        }
        store.put_causes(&updated)?;
        *causes = updated;
        Ok(not_failing)
    }

    /// Returns the updated record of a cause whose inputs did not meet it in this build. The cause
    /// is marked as fixed only if that is proven.
    fn cause_not_met(&mut self, store: &Store, earlier: &Cause) -> Result<Cause> {
        let unproven = if earlier.fixed {
            None
        } else {
            let Fate { failing, doubt, .. } = self.runner.prover.of_cause(store, earlier)?;
            let elsewhere = || {
                Doubt::Unchecked(
                    "its input now fails in another place, or only at times".to_owned(),
                )
            };
            doubt.or_else(|| (!failing.is_empty()).then(elsewhere))
        };
        Ok(Cause {
            build: self.built.stamp(),
            fixed: unproven.is_none(),
            unproven,
            samples: BTreeSet::new(),
            explanation: None,
            ..earlier.clone()
        })
    }

    /// Writes the files of a cause and returns its record, or `None` if none of its inputs fails.
    ///
    /// `earlier` is the cause's stored record, if it has one. Without an `id`, the cause gets a new
    /// one that `is_taken` does not reject.
    fn cause(
        &mut self,
        store: &Store,
        finding: &Finding,
        CauseInputs { mut witnesses, new_samples }: CauseInputs,
        earlier: Option<&Cause>,
        id: Option<CauseId>,
        is_taken: impl Fn(&CauseId) -> bool,
    ) -> Result<Option<Cause>> {
        let size = |it: &Sample| (it.run.input.len(), it.run.steps(), it.run.input.clone());
        let mut new = Vec::from_iter(new_samples.iter().map(|it| it.smallest.clone()));
        new.sort_by_key(size);
        witnesses.extend(new);
        let mut judged = Vec::new();
        for it in &witnesses {
            judged.push(((self.runner.plainness(&it.run.input)?, size(it)), it));
        }
        let Some(smallest) = judged.iter().min_by_key(|it| &it.0).map(|it| it.1.clone()) else {
            return Ok(None);
        };
        let Sample { run, goal } = &smallest;
        let mut choices = (0..).map(|nth| CauseId::new(&finding.id, &run.input, nth));
        let Some(id) = id.or_else(|| choices.find(|id| !is_taken(id))) else { return Ok(None) };
        let witnesses = choose_witnesses(&smallest, &witnesses).into_iter();
        let witnesses = witnesses.map(|run| store.put_cause_input(&id, &run.input));
        let witnesses: Vec<String> = witnesses.collect::<Result<_>>()?;

        let same = earlier.filter(|it| it.smallest.input_id == witnesses[0]);
        let source = new_samples.iter().find(|it| it.smallest.run.input == run.input);
        let original = match same {
            Some(earlier) => earlier.original.clone(),
            None => self.example(store, &id, source.map_or(run, |it| &it.original))?,
        };
        let build = self.built.stamp();
        // The evidence from a batch run is not fit to store. A panic has the message of whichever
        // input met it first, and a hang has the batch's short timeout.
        let failures = if goal.failure.kind.is_fault() {
            run.failures.clone()
        } else {
            self.runner.prover.replayer.run(&run.input)?.failures
        };
        let mut met = failures
            .into_iter()
            .find(|it| goal.failure.is(it))
            .unwrap_or_else(|| goal.failure.clone());
        if met.kind == Kind::Timeout {
            met.evidence
                .splice(..met.evidence.len().min(1), finding.failure.evidence.first().cloned());
        }
        let sorted =
            earlier.filter(|it| it.build == build).into_iter().flat_map(|it| it.samples.clone());
        Ok(Some(Cause {
            finding: finding.id.clone(),
            fixed: false,
            unproven: None,
            failure: Failure { key: goal.failure.key.clone(), ..met },
            smallest: self.example(store, &id, run)?,
            samples: sorted
                .chain(new_samples.iter().map(|it| input_id(&it.original.input)))
                .collect(),
            caveat: None,
            fingerprint: earlier.and_then(|it| it.fingerprint.clone()),
            explanation: same.filter(|it| it.build == build).and_then(|it| it.explanation.clone()),
            id,
            build,
            original,
            witnesses,
        }))
    }

    /// Records one cause with the finding's input as it is, for a finding that is flaky or needs
    /// earlier inputs. Any other causes of the finding stay.
    fn record_unminimised(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
        samples: Vec<String>,
    ) -> Result<()> {
        let Some(input) = store.read_sample(&finding.id, &finding.input_id) else { return Ok(()) };
        let own = causes.iter().position(|it| it.caveat.is_some());
        let mut choices = (0..).map(|nth| CauseId::new(&finding.id, &input, nth));
        let new = choices.find(|id| causes.iter().all(|it| it.id != *id));
        let Some(id) = own.map(|at| causes[at].id.clone()).or(new) else { return Ok(()) };
        let example = Example {
            input_id: store.put_cause_input(&id, &input)?,
            bytes: input.len(),
            edges: 0,
            decoded: finding.decoded.clone().unwrap_or_default(),
            outputs: finding.outputs.clone(),
        };
        let build = &self.built.stamp();
        causes.iter_mut().filter(|it| it.build != *build).for_each(|it| it.explanation = None);
        let cause = Cause {
            id,
            finding: finding.id.clone(),
            build: build.clone(),
            fixed: false,
            unproven: None,
            failure: finding.failure.clone(),
            witnesses: vec![example.input_id.clone()],
            smallest: example.clone(),
            original: example,
            samples: samples.into_iter().collect(),
            caveat: Some(if finding.is_flaky() { FLAKY } else { NEEDS_HISTORY }.to_owned()),
            fingerprint: None,
            explanation: None,
        };
        causes.splice(own.map_or(causes.len()..causes.len(), |at| at..at + 1), [cause]);
        store.put_causes(causes)
    }

    /// Writes a run's input to the folder of `cause`, and returns a description of the run.
    pub(super) fn example(&mut self, store: &Store, cause: &CauseId, run: &Run) -> Result<Example> {
        self.runner.vouch(run)?;
        let edges = self.runner.steps_of_all_calls(run)?;
        let replayer = &mut self.runner.prover.replayer;
        let mut decoded = replayer.describe(&run.input)?;
        if decoded.len() > DECODED_BYTES {
            decoded.truncate(decoded.floor_char_boundary(DECODED_BYTES));
            decoded += "… (cut)";
        }
        let dies = run.failures.iter().any(|it| Kind::is_fault(it.kind));
        let outputs = if dies { Vec::new() } else { replayer.run(&run.input)?.outputs };
        Ok(Example {
            input_id: store.put_cause_input(cause, &run.input)?,
            bytes: run.input.len(),
            edges,
            decoded,
            outputs: Output::bounded(outputs.into_iter().take(64), OUTPUT_BYTES),
        })
    }
}

/// Chooses the witnesses to store for a cause.
///
/// They start with `smallest`, and the first of `all`, which has stood for the cause until now.
/// Each further witness leaves the fewest edges common to the chosen ones, so that a few inputs
/// show how little the cause needs.
fn choose_witnesses<'a>(smallest: &'a Sample, all: &'a [Sample]) -> Vec<&'a Run> {
    let (mut chosen, mut common) = (vec![&smallest.run], AHashSet::from_iter(smallest.run.edges()));
    chosen.extend(all.first().map(|it| &it.run).filter(|it| it.input != smallest.run.input));
    while chosen.len() < WITNESSES {
        let others = all
            .iter()
            .map(|it| &it.run)
            .filter(|run| chosen.iter().all(|it| it.path() != run.path()));
        let Some(next) =
            others.min_by_key(|run| run.edges().filter(|it| common.contains(it)).count())
        else {
            break;
        };
        common = next.edges().filter(|it| common.contains(it)).collect();
        chosen.push(next);
    }
    chosen
}
