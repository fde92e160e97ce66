//! Sorts the new samples of a `run` into causes, when it ends.

use std::time::Duration;

use anyhow::Result;

use super::cause_view;
use crate::build::Built;
use crate::campaign::Ending;
use crate::deadline::{Cancelled, Deadline};
use crate::dossier::Dossier;
use crate::project::Target;
use crate::store::{Finding, FindingId, Store};
use crate::terminal::{note, say, warn};
use crate::triage::Triage;

/// The most time for the findings that the exit status does not hang on.
const LONGEST: Duration = Duration::from_secs(10);
/// Findings that have no causes yet get this part of the run's time, unless that is too little to use.
const PART: u32 = 20;
const SHORTEST: Duration = Duration::from_millis(500);

/// Returns the findings that may hide a new cause beside a suppressed one, having not been sorted.
pub fn after_run(
    target: &Target,
    built: &Built,
    store: &Store,
    ending: &Ending,
    dossier: &mut Dossier,
) -> Result<Vec<FindingId>> {
    let suppressions = &dossier.suppressions;
    let open = ending.failing.iter().filter(|it| suppressions.of_failure(&it.failure).is_none());
    let (needed, others): (Vec<&Finding>, Vec<&Finding>) =
        open.partition(|it| suppressions.may_cover(&it.failure));
    let others = others.into_iter().filter(|it| !ending.was_cut && !it.failure.kind.is_fault());
    let (known, new): (Vec<_>, Vec<_>) = others.partition(|it| !dossier.causes(it).is_empty());
    let share = (Duration::from_secs_f64(ending.status.seconds) / PART).min(LONGEST);
    let new = if share < SHORTEST { Vec::new() } else { new };

    let (signals, mut unsorted) =
        (Deadline::on_signals()?, Vec::from_iter(needed.iter().map(|it| it.id.clone())));
    for (findings, time) in [(needed, None), (known, Some(LONGEST)), (new, Some(share))] {
        if findings.is_empty() {
            continue;
        }
        note("Sorting new samples into causes.");
        let sorted = Triage::start(target, built, signals.within(time)).and_then(|mut triage| {
            findings.into_iter().try_for_each(|finding| {
                sort(&mut triage, target, store, finding, dossier)?;
                unsorted.retain(|id| *id != finding.id);
                Ok(())
            })
        });
        match sorted {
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
    Ok(unsorted)
}

/// Shows each cause that is news beside those that the user knows.
fn sort(
    triage: &mut Triage<'_>,
    target: &Target,
    store: &Store,
    finding: &Finding,
    dossier: &mut Dossier,
) -> Result<()> {
    let before = Vec::from_iter(dossier.open_causes(finding).map(|cause| cause.id.clone()));
    let causes = dossier.causes.entry(finding.id.clone()).or_default();
    triage.sort(store, finding, causes, &dossier.suppressions)?;
    let is_beside_suppressed = dossier.suppressions.may_cover(&finding.failure);
    for cause in dossier.open_causes(finding).filter(|it| !dossier.is_suppressed(finding, Some(it)))
    {
        let is_new = !before.contains(&cause.id);
        if is_beside_suppressed || is_new && !before.is_empty() {
            say(format_args!("\n{}", cause_view::in_brief(cause, is_new, target)));
        }
    }
    Ok(())
}
