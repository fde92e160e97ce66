//! Brings a store in line with a new build, by replaying what it holds.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::display::counted;
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::Built;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::confirmed::{self, is_by_person};
use oraclefuzz_store::corpus_folder::{CorpusFolder, Merit};
use oraclefuzz_store::database::{Doubt, Finding, FindingId, FindingSample, Store, Summary};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::input_id;

use super::View;
use crate::proof::{Fate, Prover};

/// The most inputs of each label in the fair sample that are replayed to see whether their label
/// still holds.
const SPOT_CHECKS: usize = 256;
/// The most time for those replays, for each label.
const SPOT_CHECK_TIME: Duration = Duration::from_secs(1);

/// The harness is taken to be broken if it dies of this many inputs that used to run.
const PROBES: usize = 32;
/// A hang that an earlier call could not check is checked again only if the campaign has time for
/// this many timeouts.
const TIMEOUTS_TO_RETRY_HANG: u32 = 8;
/// A flaky finding is fixed when a new build has not met it for this many times the runs that used
/// to lie between its hits.
const QUIET_GAPS: u64 = 10;
/// The least number of such runs.
const QUIET_RUNS: u64 = 100_000;

/// Marks the findings that are proven fixed, moves those that still fail to their present lines,
/// and starts a new fair sample if verdicts have changed. Returns the summary, which then names
/// `built`. If `deadline` passes, nothing is changed.
pub fn bring_up_to_date(
    corpus: &mut CorpusFolder,
    store: &Store,
    built: &Built,
    deadline: &Deadline,
    view: &mut impl View,
) -> Result<Summary> {
    let (mut summary, mut findings) = (store.summary()?, store.findings()?);
    let is_new = !summary.is_for(built);
    // Checking a hang that still hangs would use up the time of every short campaign.
    let has_time = deadline
        .left()
        .is_none_or(|left| left / TIMEOUTS_TO_RETRY_HANG > built.setup.limits.timeout);
    // A fixed finding stays fixed until the campaign, which runs its sample inputs, meets it again.
    let is_due = |it: &Finding| {
        let is_unchecked = it.unchecked || it.doubt.is_some() && !it.is_stale();
        let is_owed = is_unchecked && (has_time || it.failure.kind != Kind::Timeout);
        // The search cannot meet a person's finding, so only this check sees that bug come back.
        let is_watched = !it.fixed || is_new && is_by_person(&it.failure);
        is_watched && it.is_checked_by(&built.setup) && (is_new || is_owed)
    };
    let due: Vec<usize> = (0..findings.len()).filter(|&at| is_due(&findings[at])).collect();
    if !is_new && due.is_empty() {
        return Ok(summary);
    }
    let (mut checks, mut is_sample_stale) = (Vec::new(), false);
    if summary.build.is_some() || !due.is_empty() {
        if !due.is_empty() {
            let why = if is_new {
                "The build or its flags have changed"
            } else {
                "Left from the last run"
            };
            note(format_args!("{why}: checking {}.", counted(due.len() as u64, "finding")));
        }
        let sample = Replayer::until(built, share_of(deadline, 1)).and_then(|mut replayer| {
            ensure_it_runs(store, &mut replayer)?;
            labels_have_changed(store, &mut replayer)
        });
        is_sample_stale = unless_late(sample)?.unwrap_or(false) && is_new;
        checks = check_findings(store, built, deadline, &findings, due)?;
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

    // A person's finding gets another main input if only others are still wrong.
    let needs_other_input = checks.iter().any(|(at, check)| {
        let first = check.as_ref().and_then(|it| it.fate.failing.first());
        first.is_some_and(|(input, now)| {
            is_by_person(now) && input_id(input) != findings[*at].input_id
        })
    });
    let mut update =
        Update { store, corpus, built, runs, owners: AHashMap::new(), dropped: Vec::new() };
    let mut fixed = Vec::new();
    store.write(|store| {
        for (at, check) in checks {
            if findings[at].fixed && check.as_ref().is_none_or(|it| it.fate.failing.is_empty()) {
                continue;
            }
            (findings[at].fixed, findings[at].is_marked_fixed) = (false, false);
            update.apply(&mut findings[at], check)?;
            fixed.extend(findings[at].fixed.then_some(at));
        }
        // The findings that were not due are saved too, since an old record takes its cargo
        // features from the summary, which is about to change.
        findings.iter().try_for_each(|finding| store.put_finding(finding))?;
        Label::ALL
            .into_iter()
            .filter(|_| is_sample_stale)
            .try_for_each(|label| store.remove_drawn(label, 0))?;
        store.put_summary(&summary)
    })?;
    update.dropped.iter().for_each(|path| _ = fs::remove_file(path));
    if needs_other_input {
        confirmed::update(
            store,
            &mut Replayer::isolated(built, Deadline::default())?,
            &built.setup,
            &[],
        )?;
    }
    fixed.sort_unstable();
    fixed.into_iter().for_each(|at| view.fixed(&findings[at]));
    Ok(summary)
}

/// Returns a deadline for one of `parts` slow checks. Together they get half of the time that is
/// left, so that they cannot use up a short campaign.
fn share_of(deadline: &Deadline, parts: usize) -> Deadline {
    deadline.within(deadline.left().map(|left| left / 2 / parts as u32))
}

/// What replaying one finding in the new build has shown.
struct Check {
    fate: Fate,
    /// The first input that still fails, as the harness now decodes it.
    decoded: Option<String>,
}

/// Replays the findings at the positions `due`. Returns each position with its check, or with
/// `None` if there was no time for it, in the order in which the checks must be applied.
fn check_findings(
    store: &Store,
    built: &Built,
    deadline: &Deadline,
    findings: &[Finding],
    due: Vec<usize>,
) -> Result<Vec<(usize, Option<Check>)>> {
    let (slow, quick): (Vec<_>, _) =
        due.into_iter().partition(|&at| findings[at].failure.kind.is_slow());
    let causes = store.causes()?;
    let examine = |prover: &mut Prover, at: usize| {
        let fate = prover.of_finding(store, &findings[at], &causes)?;
        let decoded = fate.failing.first().map(|(input, _)| prover.replayer.describe(input));
        anyhow::Ok(Check { decoded: decoded.transpose()?, fate })
    };
    let (mut prover, mut checks) = (Prover::start(built, deadline.clone())?, Vec::new());
    for at in quick {
        checks.push((at, Some(examine(&mut prover, at)?)));
    }
    for &at in &slow {
        let prover = Prover::start(built, share_of(deadline, slow.len()));
        checks.push((at, unless_late(prover.and_then(|mut it| examine(&mut it, at)))?));
    }
    // The input of a fixed panic may go on to the next panic in its function. That panic's own
    // finding must come first, and is known by the same evidence, or else by the nearer line.
    checks.sort_by_key(|(at, check)| {
        let before = &findings[*at].failure;
        let line = |failure: &Failure| failure.place.as_ref().map_or(0, |place| place.line);
        let (_, now) = check.as_ref()?.fate.failing.first()?;
        Some((now.evidence != before.evidence, line(now).abs_diff(line(before))))
    });
    Ok(checks)
}

/// Applies checks to findings, inside one transaction of the store.
struct Update<'a> {
    store: &'a Store,
    corpus: &'a mut CorpusFolder,
    built: &'a Built,
    /// The number of runs that the campaign had counted before this build.
    runs: u64,
    /// For each signature in the new build, the first finding that has met it.
    owners: AHashMap<String, FindingId>,
    /// The files of sample inputs that no longer fail, to be removed after the transaction.
    dropped: Vec<PathBuf>,
}

impl Update<'_> {
    /// Records in `finding` whether it is in doubt, still fails, may be fixed, or is fixed.
    fn apply(&mut self, finding: &mut Finding, check: Option<Check>) -> Result<()> {
        finding.unchecked = check.is_none();
        let Some(Check { fate: Fate { failing, others, doubt }, decoded }) = check else {
            warn(format_args!(
                "there was no time to check the finding {} in this build",
                finding.id
            ));
            return Ok(());
        };
        finding.doubt = doubt;
        let now = failing.first().map(|(_, now)| with_key_of(&finding.failure, now));
        let owner = now
            .as_ref()
            .map(|now| &*self.owners.entry(now.signature()).or_insert(finding.id.clone()));
        if let Some(owner) = owner.filter(|owner| **owner != finding.id) {
            let reason = format!("its input now meets the finding {owner}, which may hide it");
            finding.doubt = Some(Doubt::Unchecked(reason));
        }
        match now {
            _ if finding.doubt.is_some() => finding.runs_to_clear = None,
            // A flaky finding keeps its first evidence and all its sample inputs, and so does a person's.
            Some(now) if finding.is_flaky() || is_by_person(&now) => {
                (finding.failure.place, finding.runs_to_clear) = (now.place, None);
            }
            Some(now) => {
                (finding.build_flags, finding.lacks_compiler_flags) =
                    (Some(self.built.setup.build_flags()), false);
                update_failing(self.store, finding, now, decoded, &failing)?;
                for input in others {
                    self.corpus.put(&input, Merit::None)?;
                    self.dropped.push(self.store.sample_path(&finding.id, &input_id(&input)));
                }
            }
            None if finding.may_pass_by_chance() => {
                let gap = self.runs / finding.hits.max(1);
                finding.runs_to_clear.get_or_insert(gap.saturating_mul(QUIET_GAPS).max(QUIET_RUNS));
            }
            None => finding.fixed = true,
        }
        Ok(())
    }
}

/// Updates a finding that this build meets as `now`. The `failing` inputs become its sample inputs,
/// and the first of them becomes its main input.
fn update_failing(
    store: &Store,
    finding: &mut Finding,
    now: Failure,
    decoded: Option<String>,
    failing: &[(Vec<u8>, Failure)],
) -> Result<()> {
    let mut samples = Vec::new();
    for (input, _) in failing {
        // The input may come from a cause, and then has no file here yet.
        let path = store.sample_path(&finding.id, &input_id(input));
        if !path.exists() {
            write_whole(&path, input, Durability::Kill)?;
        }
        // The old coverage features are dropped, since their edge ids belong to the old build.
        samples.push(FindingSample { input_id: input_id(input), features: Vec::new() });
    }
    if let Some(first) = samples.first().filter(|it| it.input_id != finding.input_id) {
        (finding.input_id, finding.earlier, finding.earlier_decoded) =
            (first.input_id.clone(), vec![], vec![]);
    }
    (finding.failure, finding.decoded, finding.runs_to_clear) = (now, decoded, None);
    finding.subject_calls = None;
    // With no replays on record, the campaign confirms the finding again and renews its outputs.
    (finding.replays, finding.reproduced, finding.was_reproduced) = (0, 0, true);
    store.put_finding_samples(&finding.id, &samples)
}

/// Returns `now` with the key that its finding has had, since that key may stand for several.
fn with_key_of(before: &Failure, now: &Failure) -> Failure {
    // Stores of format 1 may hold a refused allocation with no key.
    let was_refused =
        before.evidence.first().is_some_and(|(_, it)| it.starts_with("memory allocation of"));
    let key = if before.kind == Kind::Memory && was_refused { &now.key } else { &before.key };
    Failure { key: key.clone(), ..now.clone() }
}

/// Fails if the harness now dies of the inputs that used to run. Such a harness would make every
/// finding look fixed.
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

/// Turns the error of a passed deadline into `None`.
fn unless_late<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Cancelled>() { Ok(None) } else { Err(error) })
}

/// Returns whether some input of the fair sample now gets another label. A sample with wrong labels
/// would be neither the old build's nor a fair one of the new build.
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
