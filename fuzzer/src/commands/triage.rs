//! `triage`: sorts findings into causes, and ranks the suspect lines of each cause.

use std::time::{Duration, Instant};

use anyhow::Result;
use oraclefuzz_analysis::triage::context::{TriageContext, Triaged};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, escape, seconds};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::Cause;
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::KnownFindings;
use oraclefuzz_store::last_run::open_store;

use super::Answer;
use super::spanning::Spanning;
use crate::console::{say, wants_json};
use crate::json::finding::Finding;
use crate::json::group::Group;
use crate::json::triage::Triage;
use crate::{cli, views};

pub fn triage(target: &Target, options: &cli::Triage) -> Result<Answer> {
    let mut context = TriageContext::open(target, &options.setup, &options.ids)?;
    work(&mut context, options, options.time, options.experiments)
}

/// Triages each of `targets` that has an open finding. They share the times of `options`.
pub fn of_all(targets: &[Target], options: &cli::Triage) -> Result<Answer> {
    let has_open = |target: &&Target| {
        open_store(target)
            .and_then(|it| it.findings())
            .map_or(true, |all| all.iter().any(|it| !it.fixed))
    };
    let (due, signals) = (Vec::from_iter(targets.iter().filter(has_open)), Deadline::on_signals()?);
    let (mut spanning, mut rows, mut time) =
        (Spanning::new(&Triage::default()), Vec::new(), options.time);
    for (nth, target) in due.iter().enumerate() {
        spanning.add(target, || {
            signals.check()?;
            note(format_args!("Triaging {}.", escape(&target.name)));
            let mut context = TriageContext::open(target, &options.setup, &[])?;
            let share = time.map(|time| time / (due.len() - nth) as u32);
            let answer =
                work(&mut context, options, share, options.experiments / due.len() as u32)?;
            time = time.map(|time| time.saturating_sub(context.time_spent));
            let known = &context.known;
            for finding in known.findings.iter().filter(|it| !it.fixed) {
                let row = |cause| {
                    [vec![target.name.clone()], views::cause::row(finding, cause, known)].concat()
                };
                rows.extend(known.open_causes(finding).map(row));
            }
            Ok(answer)
        });
    }
    if due.is_empty() {
        say(format_args!("No open finding in {}.", counted(targets.len() as u64, "campaign")));
    } else if !rows.is_empty() && !wants_json() {
        say(format_args!("\n{}", views::cause::across(&rows)));
    }
    Ok(spanning.answer())
}

/// Triages one campaign within `time`, of which up to `experiments` goes to changes of the source.
fn work(
    context: &mut TriageContext<'_>,
    options: &cli::Triage,
    time: Option<Duration>,
    experiments: Duration,
) -> Result<Answer> {
    let (target, start) = (context.target, Instant::now());
    let Triaged { findings, left, was_cut } = context.triage(&options.ids, time)?;
    let overviews = |known: &KnownFindings| {
        let shown = findings.iter().filter(|_| !wants_json());
        Vec::from_iter(shown.map(|finding| views::cause::overview(finding, known)))
    };
    let first_answer = overviews(&context.known);
    first_answer.iter().for_each(say);
    let rest = time.map_or(Duration::MAX, |time| time.saturating_sub(context.time_spent));
    let time = if options.no_experiments { Duration::ZERO } else { experiments.min(rest) };
    if left == 0
        && !was_cut
        && !time.is_zero()
        && !context.awaiting_experiments(&findings).is_empty()
    {
        note(format_args!(
            "Trying small changes to the source, for up to {}. Ctrl-C keeps what is done.",
            seconds(time.as_secs_f64())
        ));
        context.experiment(&findings, time)?;
        let changed = overviews(&context.known)
            .into_iter()
            .zip(first_answer)
            .filter(|(now, before)| now != before);
        for (nth, (overview, _)) in changed.enumerate() {
            say(format_args!(
                "{}{overview}",
                if nth == 0 { "After the experiments:\n\n" } else { "" }
            ));
        }
    }
    let known = &context.known;
    let causes = Vec::from_iter(findings.iter().flat_map(|it| known.open_causes(it)));
    let groups = Groups::of(known);
    let is_selected = |cause: &Cause| causes.iter().any(|it| it.id == cause.id);
    for group in groups.shared().filter(|group| group.causes().any(is_selected)) {
        say(views::group::overview(group, target));
    }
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
    let unfinished_experiments = context.awaiting_experiments(&findings).len();
    if unfinished_experiments > 0 && !options.no_experiments {
        note(format_args!(
            "The experiments on {} are not finished. To go on: {} --experiments 5m",
            counted(unfinished_experiments as u64, "cause"),
            target.command("triage", &[])
        ));
    }
    let findings = Finding::list(&findings, &context.store, known)?;
    let groups = Group::list(&groups);
    Ok(Answer::clean(&Triage { findings, groups, unfinished: left, unfinished_experiments }))
}
