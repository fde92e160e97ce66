//! A campaign's findings and the builds to triage them in, for the commands that need causes.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{build_as_last_run, finding_view, open_store};
use crate::build::Built;
use crate::deadline::{Cancelled, Deadline};
use crate::dossier::Dossier;
use crate::formats::settings::SetupSettings;
use crate::project::Target;
use crate::store::{Finding, FindingId, Store};
use crate::terminal::{self, warn};
use crate::triage::{self, Triage};

pub struct Desk<'a> {
    pub target: &'a Target,
    pub store: Store,
    pub built: Built,
    pub dossier: Dossier,
    plain: OnceCell<Option<Built>>,
}

impl<'a> Desk<'a> {
    /// A wrong one among `ids` is refused before anything is built.
    pub fn open(target: &'a Target, flags: &SetupSettings, ids: &[String]) -> Result<Self> {
        let store = open_store(target)?;
        let mut dossier = Dossier::read(target, &store)?;
        ids.iter().try_for_each(|id| dossier.find(id).map(drop))?;
        let built = build_as_last_run(target, flags)?;
        dossier.suppressions.check(&built)?;
        Ok(Self { target, store, built, dossier, plain: OnceCell::new() })
    }

    /// The findings that `ids` name or have a cause of; with none, all that are open.
    pub fn select(&self, ids: &[String]) -> Result<Vec<Finding>> {
        let named = ids.iter().map(|id| Ok(&self.dossier.find(id)?.0.id));
        let named: Vec<&FindingId> = named.collect::<Result<_>>()?;
        let is_chosen =
            |it: &&Finding| if ids.is_empty() { !it.fixed } else { named.contains(&&it.id) };
        Ok(self.dossier.findings.iter().filter(is_chosen).cloned().collect())
    }

    /// Triages `findings` for up to `time`, or until Ctrl-C. Returns how many it did not finish.
    pub fn triage(&mut self, findings: &[Finding], time: Option<Duration>) -> Result<usize> {
        let open = findings.iter().filter(|it| !it.fixed);
        let (mut due, others): (Vec<_>, Vec<_>) =
            open.partition(|it| it.is_checked_by(&self.built.setup));
        for finding in others {
            warn(format_args!("{} is left out: it needs {}", finding.id, finding.needed_setup()));
        }
        if due.is_empty() {
            return Ok(0);
        }
        due.sort_by_key(|it| it.failure.kind.is_fault());
        let (plain, mut done) = (self.plain(), 0);
        let Self { target, store, built, dossier, .. } = self;
        let mut triage_all = || {
            let deadline = Deadline::on_signals()?.within(time);
            let _lock = dossier.lock_causes(store, &deadline)?;
            let mut triage = Triage::with_lines(target, built, plain.as_ref(), deadline)?;
            for finding in &due {
                if terminal::is_live() {
                    terminal::show_status(&format!(
                        "Triaging finding {} of {}",
                        done + 1,
                        due.len()
                    ));
                }
                let causes = dossier.causes.entry(finding.id.clone()).or_default();
                (triage.triage(store, finding, causes, &dossier.suppressions))
                    .with_context(|| format!("cannot triage {}", finding.id))?;
                done += 1;
            }
            anyhow::Ok(())
        };
        match triage_all() {
            Err(error) if !error.is::<Cancelled>() => Err(error),
            _ => Ok(due.len() - done),
        }
    }

    /// The unoptimised build, which is made when it is first asked for.
    pub fn plain(&self) -> Option<Built> {
        self.plain.get_or_init(|| triage::unoptimised(self.target, &self.built)).clone()
    }

    pub fn json(&self, findings: &[Finding]) -> Result<Vec<serde_json::Value>> {
        findings.iter().map(|it| finding_view::json(it, &self.store, &self.dossier)).collect()
    }
}
