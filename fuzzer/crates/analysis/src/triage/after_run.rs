//! Sorts the new sample inputs of findings into causes, when a `run` ends.

use std::time::Duration;

use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::display::{counted, escape};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_campaign::supervisor::{Ending, time_for_sorting};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Cause, Example, Finding, FindingId, FindingSample, Store};
use oraclefuzz_store::known_findings::KnownFindings;

use crate::triage::Triage;

/// The most time for sorting the findings that have been triaged before.
const LONGEST: Duration = Duration::from_secs(10);
/// With less time left than this, sorting is not worth starting.
const SHORTEST: Duration = Duration::from_millis(450);

/// Sorts the samples of the findings that failed in a run, as far as time allows. Returns the
/// findings whose samples are all in a cause now. Any other finding may hide a new cause.
///
/// `show` is given each cause that the user should hear of, and whether that cause is new.
pub fn sort_new_samples(
    target: &Target,
    built: &Built,
    store: &Store,
    ending: &Ending,
    known: &mut KnownFindings,
    show: &impl Fn(&Cause, bool),
) -> Result<Vec<FindingId>> {
    let suppressions = &known.suppressions;
    let open = ending.failing.iter().filter(|it| suppressions.of_failure(&it.failure).is_none());
    let (needed, others): (Vec<&Finding>, Vec<&Finding>) =
        open.partition(|it| suppressions.may_cover(&it.failure));
    let others = others.into_iter().filter(|it| !it.failure.kind.is_fault());
    let (triaged, new): (Vec<_>, Vec<_>) = others.partition(|it| !known.causes(it).is_empty());
    let fuzzed =
        Duration::from_secs_f64(ending.status.seconds) + ending.deadline.left().unwrap_or_default();
    let mut sorted = Vec::new();
    // The exit status depends on the findings that have a suppressed cause. So they have no time
    // limit, and only a further signal stops their sorting.
    // A property test's failure is expected to come shrunk, so that has time of its own.
    let is_test = target.test().is_some();
    let for_new = if is_test { LONGEST } else { time_for_sorting(fuzzed + SHORTEST) };
    for (findings, time) in [(needed, None), (triaged, Some(LONGEST)), (new, Some(for_new))] {
        let deadline = match time {
            Some(_) if is_test => ending.deadline.without_time().within(time),
            Some(_) => ending.deadline.within(time),
            None => Deadline::on_signals()?,
        };
        if findings.is_empty()
            || deadline.is_cut()
            || deadline.left().is_some_and(|left| left < SHORTEST)
        {
            continue;
        }
        note(if is_test {
            format!("Shrinking the failures of {}.", escape(&target.name))
        } else {
            "Sorting new samples into causes.".to_owned()
        });
        let sort_all = || {
            let _lock = known.lock_causes(store, &deadline)?;
            let mut triage = Triage::start(target, built, deadline)?;
            findings.into_iter().try_for_each(|finding| {
                let is_whole = sort(&mut triage, store, finding, known, show)?;
                sorted.extend(is_whole.then(|| finding.id.clone()));
                anyhow::Ok(())
            })
        };
        match sort_all() {
            Err(error) if time.is_none() => {
                warn(format_args!(
                    "a new cause may hide beside a suppressed one, since sorting failed: {error:#}"
                ));
            }
            Err(error) if error.is::<Cancelled>() => note("`triage` sorts the rest."),
            Err(error) => warn(format_args!("cannot sort the samples: {error:#}")),
            Ok(()) => {}
        }
    }
    Ok(sorted)
}

/// Makes the smallest input of each failing finding's causes its main input, so that every command shows that one.
pub fn show_smallest_inputs(
    store: &Store,
    ending: &mut Ending,
    known: &mut KnownFindings,
) -> Result<()> {
    for finding in ending.failing.iter_mut().filter(|it| it.fails_alone()) {
        let sure =
            known.open_causes(finding).filter(|it| it.unproven.is_none() && it.caveat.is_none());
        let Some(cause) = sure
            .min_by_key(|it| (known.is_suppressed(finding, Some(it)), it.smallest.decoded.len()))
        else {
            continue;
        };
        let Example { input_id, decoded, outputs, .. } = cause.smallest.clone();
        let Some(input) = store.cause_input(&cause.id, &input_id) else { continue };
        write_whole(&store.sample_path(&finding.id, &input_id), &input, Durability::Kill)?;
        let mut samples = store.finding_samples(&finding.id)?;
        if samples.iter().all(|it| it.input_id != input_id) {
            samples.push(FindingSample { input_id: input_id.clone(), features: Vec::new() });
        }
        let (failure, decoded) = (cause.failure.clone(), Some(decoded));
        // What the earlier input printed does not belong to this one.
        *finding = Finding {
            input_id,
            decoded,
            outputs,
            failure,
            printed: String::new(),
            ..finding.clone()
        };
        store.write(|store| {
            store
                .put_finding_samples(&finding.id, &samples)
                .and_then(|()| store.put_finding(finding))
        })?;
        let copies =
            ending.findings.iter_mut().chain(&mut known.findings).filter(|it| it.id == finding.id);
        copies.for_each(|copy| copy.clone_from(finding));
    }
    Ok(())
}

/// Sorts one finding, and returns whether all its samples have a cause.
///
/// An open cause that is not suppressed is shown if the finding has a suppressed cause, or if the
/// cause is new and the finding already had others.
fn sort(
    triage: &mut Triage<'_>,
    store: &Store,
    finding: &Finding,
    known: &mut KnownFindings,
    show: &impl Fn(&Cause, bool),
) -> Result<bool> {
    let before = Vec::from_iter(known.open_causes(finding).map(|cause| cause.id.clone()));
    let causes = known.causes.entry(finding.id.clone()).or_default();
    let not_failing = triage.sort(store, finding, causes, &known.suppressions)?;
    let is_beside_suppressed = known.suppressions.may_cover(&finding.failure);
    let is_worth_showing =
        |it: &&Cause| it.unproven.is_none() && !known.is_suppressed(finding, Some(it));
    for cause in known.open_causes(finding).filter(is_worth_showing) {
        let is_new = !before.contains(&cause.id);
        if is_beside_suppressed || is_new && !before.is_empty() {
            show(cause, is_new);
        }
    }
    if not_failing > 0 && is_beside_suppressed {
        let (id, samples) = (&finding.id, counted(not_failing as u64, "sample"));
        warn(format_args!(
            "{id} has {samples} that did not fail again, for a cause that depends on chance or on \
             earlier inputs; only suppressing the whole finding covers those"
        ));
    }
    Ok(not_failing == 0)
}
