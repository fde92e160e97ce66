//! Gives a replayed input its label, and says whether the user has selected it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use oraclefuzz_base::display::counted;
use oraclefuzz_base::notices::warn;
use oraclefuzz_feedback::{Failure, Kind, SiteRole};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_store::campaign_inputs::Candidate;
use oraclefuzz_store::database::{Finding, Labelled, Store, Summary};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{LabelSource, Row, input_id};

use super::options::Selection;

/// Decides the label of each row of an export, and which rows are selected.
pub struct Labeller<'a> {
    selection: &'a Selection,
    findings: Vec<Finding>,
    /// The labels that people have given, by input id.
    by_person: BTreeMap<String, Labelled>,
    /// Whether the campaign last ran this very build, with this setup.
    is_current: bool,
    /// Whether state that earlier inputs left behind explains why a run's label differs from the
    /// campaign's. The label of the isolated run is then trusted.
    blames_state: bool,
    /// Compares a finding's failure with a run's. The comparison is looser if `run` has not seen
    /// this build.
    is_same_failure: fn(&Failure, &Failure) -> bool,
    /// Whether the subject's outputs are compared with another version's.
    pub compares: bool,
    /// The number of rows whose outputs have changed since a person labelled them.
    stale: u64,
}

/// Returns whether any of a filter's `values` matches. A filter with no values was not given, and
/// allows everything.
pub fn allows<T>(values: &[T], matches: impl Fn(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(matches)
}

impl<'a> Labeller<'a> {
    pub fn new(
        built: &Built,
        store: Option<&Store>,
        summary: &Summary,
        selection: &'a Selection,
        replayer: &Replayer,
    ) -> Result<Self> {
        let findings = store.map(Store::findings).transpose()?.unwrap_or_default();
        check_selection(selection, &findings, replayer)?;
        for finding in findings.iter().filter(|it| selection.finding.contains(&it.id.to_string())) {
            if !finding.needed_flags().is_empty() && !finding.is_checked_by(&built.setup) {
                bail!(
                    "the finding {} is met only with {}; add that",
                    finding.id,
                    finding.needed_setup()
                );
            }
        }
        // Until `run` has seen this build, the findings have the line numbers of the previous
        // build.
        let has_run = summary.build.as_ref() == Some(&built.library.id);
        Ok(Self {
            selection,
            blames_state: replayer.is_isolated() && !findings.iter().any(Finding::is_flaky),
            findings,
            by_person: store.map(Store::labels).transpose()?.unwrap_or_default(),
            is_current: summary.is_for(built),
            is_same_failure: if has_run { Failure::is } else { Failure::is_like },
            compares: built.other.is_some(),
            stale: 0,
        })
    }

    /// Returns the record of what people said about `input`, if that decides the input's label.
    fn by_person(&self, input: &[u8]) -> Option<&Labelled> {
        let found = (!self.by_person.is_empty()).then(|| self.by_person.get(&input_id(input)));
        found.flatten().filter(|it| it.for_dataset().is_some())
    }

    /// Returns whether another version should label this input but cannot, because its outputs vary
    /// from run to run.
    pub fn is_unstable(&self, input: &[u8], run: &Replayed) -> bool {
        self.compares && run.is_unstable && self.by_person(input).is_none()
    }

    /// Returns the row for `run`, or `None` if the user has not selected it. The caller fills in
    /// the row's id, weight and trace.
    ///
    /// A person's label overrides any other. A run is labelled `unknown` if all its failures are
    /// flaky, or if the same build gave it another label in the campaign and nothing explains that.
    pub fn label(&self, candidate: &Candidate<'_>, input: &[u8], run: &Replayed) -> Option<Row> {
        let meets = |failure: &Failure, wanted: &dyn Fn(&Finding) -> bool| {
            self.findings
                .iter()
                .any(|it| wanted(it) && (self.is_same_failure)(&it.failure, failure))
        };
        let only_flaky =
            !run.failures.is_empty() && run.failures.iter().all(|it| meets(it, &Finding::is_flaky));
        let has_changed = self.is_current
            && !self.blames_state
            && candidate.label.is_some_and(|label| label != run.label);
        let is_withdrawn = only_flaky || has_changed && !run.is_sanitizers_alone();
        let (verdict, failures) =
            if is_withdrawn { (Label::Unknown, &[][..]) } else { (run.label, &run.failures[..]) };
        let said =
            |it: &Labelled| if it.has_relapsed(run) { Some(Label::Fail) } else { it.for_dataset() };
        let (label, label_source) = match (self.by_person(input).and_then(said), verdict) {
            (Some(label), _) => (label, LabelSource::Person),
            (_, Label::Pass) if run.versions_agree => (verdict, LabelSource::Version),
            (_, Label::Fail) if failures.iter().all(|it| it.kind == Kind::Difference) => {
                (verdict, LabelSource::Version)
            }
            _ => (verdict, LabelSource::Oracle),
        };
        let (selection, failed) = (self.selection, Failure::names(failures));
        let is_chosen = |finding: &Finding| selection.finding.contains(&finding.id.to_string());
        let is_selected = allows(&selection.label, |it| *it == label)
            && allows(&selection.label_source, |it| *it == label_source)
            && allows(&selection.oracle, |oracle| failed.contains(oracle))
            && allows(&selection.finding, |_| failures.iter().any(|it| meets(it, &is_chosen)));
        let (origin, cut_short) = (candidate.origin, run.cut_short);
        is_selected.then(|| Row {
            label,
            label_source,
            failed,
            origin,
            cut_short,
            ..Row::default()
        })
    }

    /// Counts the row as stale if its outputs have changed since a person labelled it.
    pub fn note_if_stale(&mut self, input: &[u8], run: &Replayed) {
        self.stale += u64::from(
            self.by_person(input).is_some_and(|it| it.is_stale(run) && !it.has_relapsed(run)),
        );
    }

    pub fn warn_of_stale(&self, target: &Target) {
        if self.stale > 0 {
            let (runs, review) = (counted(self.stale, "run"), target.command("review", &[]));
            warn(format_args!(
                "the outputs of {runs} have changed since a person labelled them; the labels are kept, and this \
                 asks again: {review}"
            ));
        }
    }
}

/// Refuses a selection that names an unknown oracle or finding. A misspelt name would otherwise
/// give an empty dataset with no explanation.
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
