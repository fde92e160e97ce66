//! Brings a store in line with a new build, by replaying what it holds.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_trace::Label;

use super::View;
use crate::build::Built;
use crate::corpus_folder::{CorpusFolder, Merit};
use crate::deadline::{Cancelled, Deadline};
use crate::replayer::Replayer;
use crate::store::{Finding, FindingSample, Store, Summary};
use crate::terminal::{counted, note, warn};

/// The inputs of each label's sample that are replayed to see whether it still holds, and the most
/// time spent on that.
const SPOT_CHECKS: usize = 256;
const SPOT_CHECK_TIME: Duration = Duration::from_secs(1);

/// The inputs that used to run, and must all die, for the harness to be taken for broken.
const PROBES: usize = 32;
/// The timeouts that a campaign must have time for, to check a hang that an earlier one could not.
const AMPLE: u32 = 8;
/// A flaky finding is fixed when a new build has stayed clear of it for this many times the runs
/// that lay between its hits, and for this many at least.
const QUIET_GAPS: u64 = 10;
const QUIET_RUNS: u64 = 100_000;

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
    let (mut summary, mut findings) = (store.summary()?, store.findings()?);
    let is_new = !summary.is_for(built);
    // A hang that still hangs would take the time of every short campaign.
    let has_time = deadline.left().is_none_or(|left| left / AMPLE > built.setup.limits.timeout);
    // One that is fixed stays so until the campaign, which runs its samples, meets it again.
    let is_due = |it: &Finding| {
        let is_owed = it.unchecked && (has_time || it.failure.kind != Kind::Timeout);
        !it.fixed && it.is_checked_by(&built.setup) && (is_new || is_owed)
    };
    let due: Vec<usize> = (0..findings.len()).filter(|&at| is_due(&findings[at])).collect();
    if !is_new && due.is_empty() {
        return Ok(summary);
    }
    let (mut fates, mut is_sample_stale) = (Vec::new(), false);
    if summary.build.is_some() || !due.is_empty() {
        if !due.is_empty() {
            let why = if is_new {
                "The build or its flags have changed"
            } else {
                "Left from the last run"
            };
            note(format_args!("{why}: checking {}.", counted(due.len() as u64, "finding")));
        }
        // These may not use up a short campaign.
        let part =
            |parts: usize| deadline.within(deadline.left().map(|left| left / 2 / parts as u32));
        let sample = Replayer::until(built, part(1)).and_then(|mut replayer| {
            ensure_it_runs(store, &mut replayer)?;
            labels_have_changed(store, &mut replayer)
        });
        is_sample_stale = unless_late(sample)?.unwrap_or(false) && is_new;
        let (slow, quick): (Vec<_>, _) =
            due.into_iter().partition(|&at| findings[at].failure.kind.is_slow());
        let replayer = &mut Replayer::until(built, deadline.clone())?;
        for at in quick {
            fates.push((at, Some(fate(store, &findings[at], replayer)?)));
        }
        for &at in &slow {
            let replayer = Replayer::until(built, part(slow.len()));
            let fate = replayer.and_then(|mut replayer| fate(store, &findings[at], &mut replayer));
            fates.push((at, unless_late(fate)?));
        }
        deadline.check()?;
    }
    let runs = summary.runs.total();
    if is_sample_stale {
        note("Some inputs have another verdict now, so the fair sample starts afresh.");
        let Summary { seconds, disk, history, sample_size, .. } = summary;
        summary = Summary { seconds, disk, history, sample_size, ..Summary::default() };
    }
    if is_new {
        summary.oracles.clear();
    }
    summary.build = Some(built.library.id.clone());
    summary.other_build = built.other.as_ref().map(|other| other.id.clone());
    summary.setup = built.setup.clone();

    // The sample of a fixed panic may go on to the next in its function, whose own finding has the
    // better claim: the same evidence, or else the nearer line.
    fates.sort_by_key(|(at, fate)| {
        let before = &findings[*at].failure;
        let line = |failure: &Failure| failure.place.as_ref().map_or(0, |place| place.line);
        let (_, now) = fate.as_ref()?.failing.first()?;
        Some((now.evidence != before.evidence, line(now).abs_diff(line(before))))
    });
    let (mut taken, mut fixed, mut dropped) = (AHashSet::new(), Vec::new(), Vec::<PathBuf>::new());
    store.write(|store| {
        for (at, fate) in fates {
            let finding = &mut findings[at];
            finding.unchecked = fate.is_none();
            let Fate { failing, others, cleared } = fate.unwrap_or_default();
            let now =
                failing.first().map(|(id, now)| (id.clone(), with_key_of(&finding.failure, now)));
            let now = now.filter(|(_, now)| taken.insert(now.signature()));
            if finding.unchecked {
                warn(format_args!(
                    "there was no time to check the finding {} in this build",
                    finding.id
                ));
            } else if finding.is_flaky() && finding.leaked.is_none() {
                // One replay proves nothing, so it keeps its first evidence and all its samples.
                finding.failure.place =
                    now.and_then(|(_, now)| now.place).or(finding.failure.place.take());
                let gap = runs / finding.hits.max(1);
                finding.runs_to_clear.get_or_insert(gap.saturating_mul(QUIET_GAPS).max(QUIET_RUNS));
            } else if let Some((input_id, failure)) = now {
                // With no replays on record, the campaign confirms it again, and renews its outputs.
                (finding.failure, finding.input_id) = (failure, input_id);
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

/// `now` under the key that its finding has had, which may stand for several.
fn with_key_of(before: &Failure, now: &Failure) -> Failure {
    // Stores of format 1 may hold a refused allocation with no key.
    let was_refused =
        before.evidence.first().is_some_and(|(_, it)| it.starts_with("memory allocation of"));
    let key = if before.kind == Kind::Memory && was_refused { &now.key } else { &before.key };
    Failure { key: key.clone(), ..now.clone() }
}

/// A harness that now dies of what used to run would make every finding look fixed.
fn ensure_it_runs(store: &Store, replayer: &mut Replayer) -> Result<()> {
    let passed = Some(store.drawn(Label::Pass)?).filter(|inputs| !inputs.is_empty());
    let (inputs, mut death) = (passed.map_or_else(|| store.drawn(Label::Unknown), Ok)?, None);
    for input in inputs.get(..PROBES).unwrap_or_default() {
        match replayer.cover(input)? {
            Ok(_) => return Ok(()),
            Err(died) => death = Some(died),
        }
    }
    death.map_or(Ok(()), |it| Err(it.on_every_input(&format!("{PROBES} inputs that used to run"))))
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
        let Some(input) = store.read_sample(&finding.id, &input_id) else { continue };
        if finding.leaked.is_some() {
            fate.cleared = replayer.weigh(&input)? == Some(0);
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
                // A new panic may stand before a check, and a reference may have failed to answer.
                let is_judged = *kind != Kind::Panic && !kind.is_fault();
                fate.cleared |= !(is_judged && (run.cut_short || replayer.has_warned));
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
