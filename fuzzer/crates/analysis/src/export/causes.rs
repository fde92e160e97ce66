//! Sorts a dataset's failing rows into the causes that triage has found, so that a model can be measured on each cause.

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_store::database::{Cause, CauseId, Store};

use crate::triage::Triage;

/// Sorting one row takes hundreds of runs, so only this many rows of each finding are sorted. Rows come in a shuffled order, which
/// makes those a uniform sample.
const MOST_ROWS: usize = 100;

/// The causes of one finding, each with its minimised inputs.
struct OfFinding {
    causes: Vec<(Cause, Vec<Vec<u8>>)>,
    rows: usize,
}

pub struct Causes<'a> {
    triage: Option<Triage<'a>>,
    store: Option<&'a Store>,
    findings: Vec<OfFinding>,
}

impl<'a> Causes<'a> {
    /// Takes the wrong answers that `triage` has explained in this build. Panics and faults are left out, as a model leaves out
    /// the runs that they cut short.
    pub fn of(target: &'a Target, built: &'a Built, store: Option<&'a Store>) -> Result<Self> {
        let mut findings = Vec::<OfFinding>::new();
        if let Some(store) = store {
            let is_explained =
                |it: &Cause| it.explanation.as_ref().is_some_and(|it| !it.is_presumed);
            for cause in store.causes()?.into_iter().filter(|it| {
                it.build == built.stamp() && it.failure.kind.has_values() && is_explained(it)
            }) {
                let witnesses = store.witnesses(&cause);
                match findings.iter_mut().find(|it| it.causes[0].0.finding == cause.finding) {
                    Some(finding) => finding.causes.push((cause, witnesses)),
                    None => findings.push(OfFinding { causes: vec![(cause, witnesses)], rows: 0 }),
                }
            }
        }
        let triage = (!findings.is_empty())
            .then(|| Triage::start(target, built, Deadline::default()))
            .transpose()?;
        Ok(Self { triage, store, findings })
    }

    pub fn ids(&self) -> Vec<&CauseId> {
        self.findings.iter().flat_map(|it| &it.causes).map(|(cause, _)| &cause.id).collect()
    }

    /// Returns the cause for which `run` fails, if it is sorted and has a known one.
    pub fn of_run(&mut self, input: &[u8], run: &Replayed) -> Result<Option<CauseId>> {
        let is_met = |it: &&mut OfFinding| {
            it.rows < MOST_ROWS && run.failures.iter().any(|own| it.causes[0].0.failure.is(own))
        };
        let finding = self.findings.iter_mut().filter(is_met).min_by_key(|it| it.rows);
        let Some((triage, OfFinding { causes, rows })) = self.triage.as_mut().zip(finding) else {
            return Ok(None);
        };
        *rows += 1;
        let witnesses = Vec::from_iter(causes.iter().map(|(_, inputs)| &inputs[..]));
        let at = triage.cause_among(self.store, &causes[0].0.failure, &witnesses, input)?;
        Ok(at.map(|at| causes[at].0.id.clone()))
    }
}
