//! Triages the finding that is made of the runs which a person has confirmed.
//!
//! No oracle can judge a neighbour of such a run. So its input is not minimised, and its lines are ranked against the campaign's
//! other runs, which are taken to pass.

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_feedback::Kind;
use oraclefuzz_store::campaign_inputs;
use oraclefuzz_store::confirmed::{self, Confirmed};
use oraclefuzz_store::database::{Cause, CauseId, Confidence, Explanation, Finding, Store};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::input_id;

use super::evidence::Evidence;
use super::explain::{TIME, TRACED};
use super::neighbours::Neighbours;
use super::{Triage, suspects};

/// The most confirmed runs that the cause keeps as its inputs.
const WITNESSES: usize = 8;

impl Triage<'_> {
    /// Puts all confirmed runs into one cause, and saves it.
    pub(super) fn sort_confirmed(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &mut Vec<Cause>,
    ) -> Result<()> {
        let (fate, build) = (self.fate(store, finding, causes)?, self.built.stamp());
        let wrong = Vec::from_iter(fate.failing.into_iter().map(|(input, _)| input));
        let samples = wrong.iter().chain(&fate.others).map(|it| input_id(it)).collect();
        let Some(smallest) = wrong.first() else {
            for cause in causes.iter_mut() {
                (cause.build, cause.unproven, cause.explanation) =
                    (build.clone(), fate.doubt.clone(), None);
            }
            return store.put_causes(causes);
        };
        if causes
            .iter()
            .any(|it| it.build == build && it.samples == samples && it.unproven.is_none())
        {
            return Ok(());
        }
        let id = causes
            .first()
            .map_or_else(|| CauseId::new(&finding.id, smallest, 0), |it| it.id.clone());
        let run = self.runner.begin(smallest, Kind::Oracle)?;
        let example = self.example(store, &id, &run)?;
        *causes = vec![Cause {
            finding: finding.id.clone(),
            build,
            fixed: false,
            unproven: None,
            failure: confirmed::failure(),
            smallest: example.clone(),
            original: example,
            witnesses: wrong
                .iter()
                .take(WITNESSES)
                .map(|it| store.put_cause_input(&id, it))
                .collect::<Result<_>>()?,
            samples,
            caveat: None,
            explanation: None,
            fingerprint: Some(id.to_string()),
            id,
        }];
        store.put_causes(causes)
    }

    /// Gives the cause of the confirmed runs its suspect lines, and saves it.
    pub(super) fn explain_confirmed(&mut self, store: &Store, cause: &mut Cause) -> Result<()> {
        let (labels, confirmed) =
            (store.labels()?, Confirmed::load_for(store, &mut self.runner.prover.replayer)?);
        let mut failing = Vec::new();
        for input in confirmed.inputs() {
            failing.extend(
                confirmed
                    .is_wrong(input, &self.runner.prover.replayer.run(input)?)
                    .then(|| input.to_vec()),
            );
        }
        let all = campaign_inputs::of(self.target, Some(store))?;
        let others = campaign_inputs::shuffled(all.iter())
            .into_iter()
            .filter_map(|it| Some(it.read()?.into_owned()));
        let unlabelled =
            others.filter(|it| labels.get(&input_id(it)).is_none_or(|it| it.label.is_none()));
        let passed =
            labels.values().filter(|it| it.label == Some(Label::Pass)).map(|it| it.input.clone());

        let (every_line, mut runs) = (self.unoptimised.is_some(), Neighbours::default());
        let runner = self.unoptimised.as_mut().unwrap_or(&mut self.runner);
        runner.replayer.skipped_calls.clear();
        runner.use_full_timeout();
        runner.run_all(failing, &Deadline::default(), |run| runs.failing.push(run))?;
        runner.run_all(
            passed.chain(unlabelled).take(TRACED),
            &Deadline::default().within(Some(TIME)),
            |run| {
                runs.passing
                    .extend((run.label != Label::Fail && !run.subject.is_empty()).then_some(run));
            },
        )?;
        let is_twin = |run: &&super::batch_runner::Run| {
            runs.passing.iter().any(|it| it.subject == run.subject)
        };
        let mut explanation = Explanation {
            failing: runs.failing.len(),
            passing: runs.passing.len(),
            twins: runs.failing.iter().filter(is_twin).count(),
            every_line,
            is_presumed: true,
            ..Explanation::default()
        };
        suspects::rank(
            &Evidence::gather(runner, &runs, self.target, Kind::Oracle)?,
            &mut explanation,
            &cause.failure,
        );
        cause.explanation =
            Some(Explanation { confidence: Some(Confidence::Guess), ..explanation });
        store.put_causes(std::slice::from_ref(cause))
    }
}
