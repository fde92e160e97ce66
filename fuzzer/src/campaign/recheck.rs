//! Brings a store in line with a new build, by replaying what it holds.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_trace::Label;

use super::View;
use super::confirm::is_slow;
use crate::build::Built;
use crate::corpus_folder::{CorpusFolder, Merit};
use crate::deadline::{Cancelled, Deadline};
use crate::replayer::Replayer;
use crate::store::{Finding, FindingSample, Store, Summary};
use crate::terminal::{counted, note};

/// The inputs of each label's sample that are replayed to see whether it still holds, and the most
/// time spent on that.
const SPOT_CHECKS: usize = 256;
const SPOT_CHECK_TIME: Duration = Duration::from_secs(1);

/// What has become of one finding's samples.
#[derive(Debug, Default)]
struct Fate {
    /// Those that still meet it, the one that stands for it first.
    failing: Vec<(String, Failure)>,
    /// The others that could be read.
    others: Vec<(String, Vec<u8>)>,
    /// Whether one of those is known to have got as far as the failure's place.
    cleared: bool,
}

/// Marks the findings that no longer fail as fixed, moves the others to their present lines, and
/// starts a new fair sample if verdicts have changed. Returns the summary, which then names `built`.
/// If `deadline` passes, nothing is changed.
pub fn bring_up_to_date(
    corpus: &mut CorpusFolder,
    store: &Store,
    built: &Built,
    deadline: &Deadline,
    view: &mut impl View,
) -> Result<Summary> {
    let mut summary = store.summary()?;
    if summary.is_for(built) {
        return Ok(summary);
    }
    let (mut findings, mut fates, mut is_sample_stale) = (store.findings()?, Vec::new(), false);
    if summary.build.is_some() || !findings.is_empty() {
        let replayer = &mut Replayer::until(built, deadline.clone())?;
        // One that is fixed stays so until the campaign, which runs its samples, meets it again.
        let open: Vec<usize> = (0..findings.len())
            .filter(|&at| !findings[at].fixed && findings[at].is_checked_by(&built.setup))
            .collect();
        if !open.is_empty() {
            note(format_args!(
                "The build or its flags have changed: checking {}.",
                counted(open.len() as u64, "finding")
            ));
        }
        let (slow, quick): (Vec<_>, _) =
            open.into_iter().partition(|&at| is_slow(&findings[at].failure));
        for at in quick {
            fates.push((at, fate(store, &findings[at], replayer)?));
        }
        // The rest may not use up a short campaign. What has no time left is taken to be as it was.
        let half = || deadline.within(deadline.left().map(|left| left / 2));
        let sample =
            Replayer::until(built, half()).and_then(|mut it| labels_have_changed(store, &mut it));
        is_sample_stale = unless_late(sample)?.unwrap_or(false);
        let half = half();
        for at in slow {
            let replayer = Replayer::until(built, half.clone());
            let fate = replayer.and_then(|mut replayer| fate(store, &findings[at], &mut replayer));
            fates.extend(unless_late(fate)?.map(|fate| (at, fate)));
        }
        deadline.check()?;
    }
    if is_sample_stale {
        note("Some inputs have another verdict now, so the fair sample starts afresh.");
        summary = Summary { seconds: summary.seconds, ..Summary::default() };
    }
    summary.build = Some(built.library.id.clone());
    summary.other_build = built.other.as_ref().map(|other| other.id.clone());
    summary.setup = built.setup.clone();

    // The sample of a fixed panic may go on to the next in its function, whose own finding has the
    // better claim: the same evidence, or else the nearer line.
    fates.sort_by_key(|(at, fate)| {
        let before = &findings[*at].failure;
        let line = |failure: &Failure| failure.place.as_ref().map_or(0, |place| place.line);
        fate.failing
            .first()
            .map(|(_, now)| (now.evidence != before.evidence, line(now).abs_diff(line(before))))
    });
    let (mut taken, mut fixed, mut dropped) = (AHashSet::new(), Vec::new(), Vec::<PathBuf>::new());
    store.write(|store| {
        for (at, Fate { failing, others, cleared }) in fates {
            let finding = &mut findings[at];
            let now = failing
                .first()
                .map(|(id, now)| (id, Failure { key: finding.failure.key.clone(), ..now.clone() }));
            if let Some((input_id, failure)) = now.filter(|(_, now)| taken.insert(now.signature()))
            {
                // With no replays on record, the campaign confirms it again, and renews its outputs.
                (finding.failure, finding.input_id) = (failure, input_id.clone());
                (finding.replays, finding.reproduced) = (0, 0);
                // Edge ids belong to the old build.
                let samples = failing
                    .into_iter()
                    .map(|(input_id, _)| FindingSample { input_id, features: Vec::new() });
                store.put_finding_samples(&finding.id, &samples.collect::<Vec<_>>())?;
                for (input_id, input) in others {
                    corpus.put(&input, Merit::None)?;
                    dropped.push(store.sample_path(&finding.id, &input_id));
                }
            } else if cleared || !failing.is_empty() {
                finding.fixed = true;
                fixed.push(at);
            }
            store.put_finding(finding)?;
        }
        Label::ALL
            .into_iter()
            .filter(|_| is_sample_stale)
            .try_for_each(|label| store.remove_drawn(label, 0))?;
        store.put_summary(&summary)
    })?;
    dropped.iter().for_each(|path| _ = fs::remove_file(path));
    fixed.sort_unstable();
    fixed.into_iter().for_each(|at| view.fixed(&findings[at]));
    Ok(summary)
}

fn unless_late<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Cancelled>() { Ok(None) } else { Err(error) })
}

fn fate(store: &Store, finding: &Finding, replayer: &mut Replayer) -> Result<Fate> {
    let Failure { kind, oracle, .. } = &finding.failure;
    let is_gone =
        *kind == Kind::Oracle && !replayer.info.sites.iter().any(|site| site.name == *oracle);
    let mut fate = Fate { cleared: is_gone, ..Fate::default() };
    let mut samples = store.finding_samples(&finding.id)?;
    samples.sort_by_key(|sample| sample.input_id != finding.input_id);
    for FindingSample { input_id, .. } in samples {
        let Ok(input) = fs::read(store.sample_path(&finding.id, &input_id)) else { continue };
        if finding.leaked.is_some() {
            fate.cleared = replayer.weigh(&input)? == 0;
            break;
        }
        let run = replayer.run(&input)?;
        // Of several panics in one function, only those at the first sample's place are this one.
        let is_it = |now: &Failure| {
            finding.failure.is_like(now)
                && fate
                    .failing
                    .first()
                    .is_none_or(|(_, first)| first.place == now.place || !kind.is_known_by_place())
        };
        match run.failures.into_iter().find(is_it) {
            Some(now) => fate.failing.push((input_id, now)),
            None => {
                // A new panic may stand before a check, a reference may have failed to answer, and
                // a flaky finding that does not show proves nothing.
                let is_judged = *kind != Kind::Panic && !kind.is_fault();
                fate.cleared |=
                    !(finding.is_flaky() || is_judged && (run.cut_short || replayer.has_warned));
                fate.others.push((input_id, input));
            }
        }
    }
    Ok(fate)
}

/// A sample with wrong labels would be neither the old build's nor a fair one of the new.
fn labels_have_changed(store: &Store, replayer: &mut Replayer) -> Result<bool> {
    for label in Label::ALL {
        let start = Instant::now();
        for input in store
            .drawn(label)?
            .iter()
            .take(SPOT_CHECKS)
            .take_while(|_| start.elapsed() < SPOT_CHECK_TIME)
        {
            let run = replayer.run(input)?;
            if run.label != label && !run.is_sanitizers_alone() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
