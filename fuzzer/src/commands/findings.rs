//! `findings`: lists what the campaign of one target has found, or those of all.

use anyhow::Result;
use oraclefuzz_base::display::{counted, show_path};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Store, orphans};
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::KnownFindings;

use super::spanning::Spanning;
use super::{Answer, say_each, suspected_runs};
use crate::console::{say, wants_json};
use crate::json::findings::{Entry, Findings};
use crate::json::group::Group;
use crate::views;

pub fn findings(target: &Target) -> Result<Answer> {
    let Some(store) = Store::open_to_read(&target.store_folder())? else {
        // This warns of any findings' folders that have outlasted the database.
        orphans(&target.store_folder(), &[]);
        let folder = show_path(&target.work_folder);
        say(format_args!(
            "There is no campaign in {folder} yet. To start one:\n  {}",
            target.command("run", &[])
        ));
        return Ok(Answer::clean(&Findings::default()));
    };
    let known = KnownFindings::read(target, &store)?;
    let overview =
        (!known.findings.is_empty()).then(|| views::finding::overview(&known.findings, &known));
    let answer = list(target, &store, &known, overview)?;
    say_each((answer.object["findings"][0].is_null()).then_some("No findings."));
    Ok(answer)
}

pub fn of_all(targets: &[Target]) -> Answer {
    let (mut spanning, mut rows) = (Spanning::new(&Findings::default()), Vec::new());
    for target in targets {
        spanning.add(target, || {
            let store = oraclefuzz_store::last_run::open_store(target)?;
            let known = KnownFindings::read(target, &store)?;
            rows.push((target, views::finding::rows(&known.findings, &known)));
            list(target, &store, &known, None)
        });
    }
    let none = || format!("No findings in {}.", counted(rows.len() as u64, "campaign"));
    say_each(
        (!wants_json()).then(|| views::finding::across(rows.iter().cloned()).unwrap_or_else(none)),
    );
    spanning.answer()
}

/// Shows the findings of one target, then the `overview`, and then the runs that a model suspects.
fn list(
    target: &Target,
    store: &Store,
    known: &KnownFindings,
    overview: Option<String>,
) -> Result<Answer> {
    let (findings, groups) = (&known.findings, Groups::of(known));
    // These two calls are made for their warnings: of folders that belong to no known finding, and
    // of sample inputs that are lost or changed.
    orphans(store.folder(), findings);
    findings.iter().for_each(|finding| _ = store.read_sample(&finding.id, &finding.input_id));
    let suspected = suspected_runs::open(store)?;
    if !wants_json() {
        for finding in findings.iter().filter(|it| !it.fixed && groups.leader(known, it).is_none())
        {
            say(views::finding::in_full(finding, target, store));
        }
        groups.shared().for_each(|group| say(views::group::overview(group, target)));
        say_each(overview);
    }
    if !suspected.is_empty() && !wants_json() {
        say(format_args!("\n{}", views::suspected_run::overview(&suspected, target)));
    }
    let findings = Entry::list(findings, &suspected, store, known)?;
    Ok(Answer::clean(&Findings { findings, groups: Group::list(&groups) }))
}
