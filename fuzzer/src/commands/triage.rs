//! `triage` and `show`: from findings to causes and suspect lines.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Answer, build_as_last_run, cause_view, finding_view, no_campaign, open_store};
use crate::build::Built;
use crate::cli;
use crate::deadline::{Cancelled, Deadline};
use crate::dossier::Dossier;
use crate::exit::Exit;
use crate::formats::settings::SetupSettings;
use crate::project::{Project, Target};
use crate::source::Sources;
use crate::store::{Finding, FindingId, Store};
use crate::terminal::{self, counted, escape, say, seconds, wants_json, warn};
use crate::triage::Triage;

/// A campaign's findings, and the build to triage them in.
pub struct Desk<'a> {
    pub target: &'a Target,
    pub store: Store,
    pub built: Built,
    pub dossier: Dossier,
}

impl<'a> Desk<'a> {
    /// A wrong one among `ids` is refused before anything is built.
    pub fn open(target: &'a Target, flags: &SetupSettings, ids: &[String]) -> Result<Self> {
        let store = open_store(target)?;
        let mut dossier = Dossier::read(target, &store)?;
        ids.iter().try_for_each(|id| dossier.find(id).map(drop))?;
        let built = build_as_last_run(target, flags)?;
        dossier.suppressions.check(&built)?;
        Ok(Self { target, store, built, dossier })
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
        let Self { target, store, built, dossier } = self;
        let mut due = Vec::new();
        for finding in findings.iter().filter(|it| !it.fixed) {
            if finding.is_checked_by(&built.setup) {
                due.push(finding);
            } else {
                let flags =
                    finding.needs.as_ref().map_or("the default limits".into(), |it| it.join(" "));
                warn(format_args!("{} is left out: it needs {}", finding.id, escape(&flags)));
            }
        }
        if due.is_empty() {
            return Ok(0);
        }
        due.sort_by_key(|it| it.failure.kind.is_fault());
        let mut triage = Triage::start(target, built, Deadline::on_signals()?)?;
        let start = Instant::now();
        for (done, finding) in due.iter().enumerate() {
            if time.is_some_and(|time| start.elapsed() > time + triage.time_building()) {
                return Ok(due.len() - done);
            }
            if terminal::is_live() {
                terminal::show_status(&format!("Triaging finding {} of {}", done + 1, due.len()));
            }
            let causes = dossier.causes.entry(finding.id.clone()).or_default();
            match triage.triage(store, finding, causes, &dossier.suppressions) {
                Err(error) if error.is::<Cancelled>() => return Ok(due.len() - done),
                other => other.with_context(|| format!("cannot triage {}", finding.id))?,
            }
        }
        Ok(0)
    }

    fn json(&self, findings: &[Finding]) -> Result<Vec<serde_json::Value>> {
        findings.iter().map(|it| finding_view::json(it, &self.store, &self.dossier)).collect()
    }
}

pub fn triage(target: &Target, options: &cli::Triage) -> Result<Answer> {
    let mut desk = Desk::open(target, &options.setup, &options.ids)?;
    let (findings, start) = (desk.select(&options.ids)?, Instant::now());
    let left = desk.triage(&findings, options.time)?;
    let dossier = &desk.dossier;
    for finding in findings.iter().filter(|_| !wants_json()) {
        say(cause_view::overview(finding, dossier));
    }
    let causes = Vec::from_iter(findings.iter().flat_map(|it| dossier.open_causes(it)));
    match causes.first() {
        None if findings.is_empty() => say("No findings."),
        None => {}
        Some(first) => say(format_args!(
            "{} of {} in {}. For the story of one: {}",
            counted(causes.len() as u64, "cause"),
            counted(findings.len() as u64, "finding"),
            seconds(start.elapsed().as_secs_f64()),
            target.command_on("show", &first.id)
        )),
    }
    if left > 0 {
        warn(format_args!(
            "it stopped with {} to go; call it again to go on",
            counted(left as u64, "finding")
        ));
    }
    Ok((Exit::Clean, json!({ "findings": desk.json(&findings)?, "unfinished": left })))
}

pub fn show(project: Project, options: &cli::Show) -> Result<Answer> {
    let work = options.work_dir.as_deref();
    let target = &match &options.target {
        Some(name) => project.target(name, work)?,
        None => owner(&project, options)?,
    };
    let ids = std::slice::from_ref(&options.id);
    let mut desk = Desk::open(target, &options.setup, ids)?;
    let findings = desk.select(ids)?;
    desk.triage(&findings, None)?;
    let (Desk { store, dossier, .. }, sources) = (&desk, Sources::default());
    let (finding, cause) = dossier.find(&options.id)?;
    let causes = cause.map_or_else(|| dossier.open_causes(finding).collect(), |it| vec![it]);
    if !wants_json() {
        if causes.is_empty() {
            say(finding_view::in_full(finding, target, store));
        }
        if cause.is_none() {
            say(cause_view::overview(finding, dossier));
        }
        for cause in &causes {
            say(cause_view::in_full(finding, cause, &desk, &sources));
        }
    }
    let mut answer = finding_view::json(finding, store, dossier)?;
    answer["causes"] =
        causes.iter().map(|it| cause_view::json(finding, it, store, dossier)).collect();
    Ok((Exit::Clean, answer))
}

/// The target whose campaign has the id.
fn owner(project: &Project, options: &cli::Show) -> Result<Target> {
    let (mut owners, mut last) = (Vec::new(), None);
    ensure!(
        !project.targets.contains(&options.id),
        "name a finding or a cause too; `findings` lists them"
    );
    for name in &project.targets {
        let target = project.clone().target(name, options.work_dir.as_deref())?;
        let found = match Store::open_to_read(&target.store_folder())? {
            Some(store) => Dossier::read(&target, &store)?.find(&options.id).map(drop),
            None => Err(anyhow::anyhow!(no_campaign(&target))),
        };
        match found {
            Ok(()) => owners.push(target),
            Err(error) => last = Some(error).filter(|_| project.targets.len() == 1),
        }
    }
    let names = Vec::from_iter(owners.iter().map(|it| it.name.as_str())).join(", ");
    ensure!(owners.len() < 2, "several targets have {:?}; name one before it: {names}", options.id);
    let none = || anyhow::anyhow!("no target has a finding or a cause {:?}", options.id);
    owners.pop().ok_or_else(|| last.unwrap_or_else(none))
}
