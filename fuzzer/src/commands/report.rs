//! `report`: writes the findings of one campaign or of all as a file for people or for CI.

use std::time::Duration;

use anyhow::{Result, ensure};
use oraclefuzz_analysis::score::Score;
use oraclefuzz_analysis::triage::context::{TriageContext, Triaged};
use oraclefuzz_analysis::triage::{Reach, Triage};
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, show_path};
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::Sources;
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::KnownFindings;
use oraclefuzz_store::last_run::open_store;
use oraclefuzz_trace::BuildId;

use super::Answer;
use crate::console::say;
use crate::report::{self, Format, Item, Report};
use crate::{cli, json};

pub fn report(targets: &[Target], options: &cli::Report) -> Result<Answer> {
    let out = &options.out;
    ensure!(!out.is_dir(), "{} is a folder; --out names the file to write", show_path(out));
    ensure!(out.as_os_str() != "-", "--out names a file; for standard output, give /dev/stdout");
    ensure!(!targets.is_empty(), "no target has a campaign yet; `run --all` and `test` start them");
    prepare_out(out)?;
    let (format, spans) =
        (options.format.unwrap_or_else(|| Format::of(out)), options.target.name.is_none());
    ensure!(
        !spans || format != Format::Markdown,
        "Markdown is for one cause; give its target and its id. `triage` lists them"
    );
    let (mut time, mut campaigns) = (options.time, Vec::new());
    for target in targets {
        campaigns.push(match TriageContext::open(target, &options.setup, options.id.as_slice()) {
            Ok(context) => {
                Campaign::triaged(context, options, &mut time, format == Format::Html && !spans)?
            }
            Err(error) if spans => {
                // Without its findings, a code scanner would close their alerts.
                warn(format_args!(
                    "{} is reported as it was stored, and not checked: {error:#}",
                    target.name
                ));
                Campaign::as_stored(target)?
            }
            Err(error) => return Err(error),
        });
    }
    let reports = campaigns
        .iter()
        .map(|it| it.report(options.id.as_deref(), format))
        .collect::<Result<Vec<_>>>()?;
    for report in &reports {
        report.doubt().inspect(|it| {
            warn(if spans { format!("{}: {it}", report.target.name) } else { it.clone() })
        });
    }
    let text =
        if spans { report::write_all(&reports, format)? } else { reports[0].write(format)? };
    write_whole(out, text.as_bytes(), Durability::Kill)?;
    let items = Vec::from_iter(reports.iter().flat_map(|it| &it.items));
    let causes = items.iter().map(|it| it.causes.len() as u64).sum();
    let (listed, found) = (counted(items.len() as u64, "finding"), counted(causes, "cause"));
    say(format_args!("Wrote {}, with {listed} and {found}.", show_path(out)));
    if let left_out @ 1.. = reports.iter().map(|it| it.left_out(format) as u64).sum() {
        say(format_args!(
            "It leaves out {}, because GitHub opens an alert for every result. --format sarif-all leaves out none.",
            counted(left_out, "suppressed or expected result")
        ));
    }
    Ok(Answer::clean(&json::report::Report {
        report: json::path_text(out),
        findings: items.len(),
        causes,
        unfinished: campaigns.iter().map(|it| it.left).sum(),
    }))
}

/// What is known of one target's campaign.
struct Campaign<'a> {
    target: &'a Target,
    store: Store,
    known: KnownFindings,
    /// The findings to report.
    findings: Vec<Finding>,
    /// The number of those that are not triaged.
    left: usize,
    build: Option<BuildId>,
    reach: Option<Reach>,
}

impl<'a> Campaign<'a> {
    /// Triages the chosen findings, and takes the time for that from `time`.
    fn triaged(
        mut context: TriageContext<'a>,
        options: &cli::Report,
        time: &mut Duration,
        wants_reach: bool,
    ) -> Result<Self> {
        let (target, ids) = (context.target, options.id.as_slice());
        let Triaged { mut findings, left, was_cut } = context.triage(ids, Some(*time))?;
        ensure!(!was_cut, "it was interrupted, and has written no report");
        *time = time.saturating_sub(context.time_spent);
        findings.retain(|finding| !finding.fixed || !ids.is_empty());
        if left > 0 {
            let (left, triage) = (counted(left as u64, "finding"), target.command("triage", &[]));
            warn(format_args!(
                "there was no time to triage {left}; to see all their causes, first do: {triage}"
            ));
        }
        let reach = match wants_reach {
            true => Triage::with_lines(
                target,
                &context.built,
                context.plain().as_ref(),
                Deadline::on_signals()?,
            )?
            .reach(&context.store)?,
            false => None,
        };
        let TriageContext { store, built, known, .. } = context;
        Ok(Self { target, store, known, findings, left, build: Some(built.library.id), reach })
    }

    fn as_stored(target: &'a Target) -> Result<Self> {
        let store = open_store(target)?;
        let known = KnownFindings::read(target, &store)?;
        let findings = Vec::from_iter(known.findings.iter().filter(|it| !it.fixed).cloned());
        Ok(Self { target, store, known, left: findings.len(), findings, build: None, reach: None })
    }

    fn report(&self, id: Option<&str>, format: Format) -> Result<Report<'_>> {
        let Self { target, store, known, findings, .. } = self;
        // `only` is the one cause that the report is limited to, if there is one. A report in Markdown
        // is about a single cause.
        let only = match (id, &findings[..]) {
            (None, [one]) if format == Format::Markdown => {
                Some(known.find_cause(&one.id.to_string())?.1)
            }
            (None, _) if format == Format::Markdown => {
                let causes = Vec::from_iter(findings.iter().flat_map(|it| known.open_causes(it)));
                let is_whole = findings.iter().all(|it| known.open_causes(it).next().is_some());
                causes.first().copied().filter(|_| is_whole && known.have_one_root(&causes))
            }
            (Some(id), _) if format == Format::Markdown => Some(known.find_cause(id)?.1),
            (id, _) => id.map(|id| known.find(id)).transpose()?.and_then(|(_, cause)| cause),
        };
        let item = |finding| {
            let causes =
                known.open_causes(finding).filter(|it| only.is_none_or(|only| only.id == it.id));
            Item { finding, causes: causes.collect() }
        };
        Ok(Report {
            target,
            store,
            known,
            groups: Groups::of(known),
            summary: store.summary()?,
            items: findings
                .iter()
                .filter(|it| only.is_none_or(|only| only.finding == it.id))
                .map(item)
                .collect(),
            suspected: if id.is_none() { super::suspected_runs::open(store)? } else { Vec::new() },
            reach: self.reach.as_ref(),
            build: self.build.as_ref(),
            scores: Score::all(target),
            sources: Sources::default(),
        })
    }
}
