//! Sorts the new samples of a `run` into causes, when it ends.

use std::time::Duration;

use anyhow::Result;

use super::cause_view;
use crate::build::Built;
use crate::campaign::{Ending, time_for_sorting};
use crate::deadline::{Cancelled, Deadline};
use crate::dossier::Dossier;
use crate::project::Target;
use crate::store::{Finding, FindingId, Store};
use crate::terminal::{note, say, warn};
use crate::triage::Triage;

/// The most time for the findings that have been triaged before, and the least that is of use.
const LONGEST: Duration = Duration::from_secs(10);
const SHORTEST: Duration = Duration::from_millis(450);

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
    let others = others.into_iter().filter(|it| !it.failure.kind.is_fault());
    let (known, new): (Vec<_>, Vec<_>) = others.partition(|it| !dossier.causes(it).is_empty());
    let fuzzed =
        Duration::from_secs_f64(ending.status.seconds) + ending.deadline.left().unwrap_or_default();
    let mut unsorted = Vec::from_iter(needed.iter().map(|it| it.id.clone()));
    // The exit status hangs on the first, so only a further signal stops them.
    for (findings, time) in
        [(needed, None), (known, Some(LONGEST)), (new, Some(time_for_sorting(fuzzed + SHORTEST)))]
    {
        let deadline =
            if time.is_some() { ending.deadline.within(time) } else { Deadline::on_signals()? };
        if findings.is_empty()
            || deadline.is_cut()
            || deadline.left().is_some_and(|left| left < SHORTEST)
        {
            continue;
        }
        note("Sorting new samples into causes.");
        let sorted = Triage::start(target, built, deadline).and_then(|mut triage| {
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
