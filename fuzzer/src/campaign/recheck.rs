//! Matches a store's findings with a new build, by replaying their samples.

use std::fs;

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_feedback::{Failure, Reservoir};
use oraclefuzz_trace::Label;

use super::View;
use crate::build::Library;
use crate::limits::Limits;
use crate::replayer::Replayer;
use crate::store::{Finding, Store, Summary};
use crate::terminal::{counted, note};

/// How sure it is that a failure in the new build is a finding of the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    SameEvidence,
    SameFunction,
}

/// Marks the findings that no longer fail as fixed, and moves the others to their present lines.
/// Returns the store's summary, which then names this build.
pub fn bring_up_to_date(
    store: &Store,
    library: &Library,
    limits: Limits,
    view: &mut impl View,
) -> Result<Summary> {
    let mut summary = store.summary()?;
    if summary.build.as_ref() == Some(&library.id) && summary.limits == limits {
        return Ok(summary);
    }
    (summary.build, summary.limits) = (Some(library.id.clone()), limits);
    let mut findings = store.findings()?;
    let (mut newly_fixed, mut stale_keys) = (Vec::new(), Vec::new());
    if !findings.is_empty() {
        note(format_args!(
            "The build or the limits have changed: checking {}.",
            counted(findings.len() as u64, "finding")
        ));
        let replayer = &mut Replayer::start(library, limits)?;
        newly_fixed = rematch(store, &mut findings, replayer)?;
        // A sample that is full of a fixed bug's inputs would have no room for the next bug's.
        for drawn in if newly_fixed.is_empty() { Vec::new() } else { store.drawn(Label::Fail)? } {
            if replayer.run(&drawn.input)?.label != Label::Fail {
                stale_keys.push(drawn.key);
                summary.sample_limits.fail = Reservoir::<()>::OPEN;
            }
        }
    }
    store.write(|store| {
        stale_keys.iter().try_for_each(|&key| store.remove_drawn(Label::Fail, key, key))?;
        findings.iter().try_for_each(|finding| store.put_finding(finding))?;
        store.put_summary(&summary)
    })?;
    newly_fixed.into_iter().for_each(|index| view.fixed(&findings[index]));
    Ok(summary)
}

/// Returns the indexes of the findings that are newly fixed.
fn rematch(store: &Store, findings: &mut [Finding], replayer: &mut Replayer) -> Result<Vec<usize>> {
    let mut matches = Vec::new();
    // One that is fixed already stays so until the campaign, which runs its samples, meets it again.
    for (index, finding) in findings.iter().enumerate().filter(|(_, finding)| !finding.fixed) {
        let others = store.finding_samples(&finding.id)?.into_iter().map(|sample| sample.input_id);
        for input_id in [finding.input_id.clone()]
            .into_iter()
            .chain(others.filter(|id| *id != finding.input_id))
        {
            let Ok(input) = fs::read(store.sample_path(&finding.id, &input_id)) else { continue };
            let failures = replayer.run(&input)?.failures.into_iter();
            if let Some(found) =
                failures.filter_map(|now| Some((likeness(&finding.failure, &now)?, now))).next()
            {
                matches.push((found.0, index, found.1, input_id));
                break;
            }
        }
    }
    // The sample of a fixed panic may go on to the next one in its function, which has a better claim.
    matches.sort_by_key(|(likeness, index, ..)| (*likeness, *index));
    let (mut taken, mut matched) = (AHashSet::new(), AHashSet::new());
    for (_, index, failure, input_id) in matches {
        if taken.insert(failure.signature()) {
            matched.insert(index);
            // With no replays on record, the campaign confirms it again, and renews its outputs.
            let finding = &mut findings[index];
            (finding.failure, finding.input_id, finding.replays, finding.reproduced) =
                (failure, input_id, 0, 0);
        }
    }
    // That a flaky finding did not show proves nothing.
    let is_gone = |index: &usize| {
        !(matched.contains(index) || findings[*index].fixed || findings[*index].is_flaky())
    };
    let newly_fixed: Vec<usize> = (0..findings.len()).filter(is_gone).collect();
    newly_fixed.iter().for_each(|&index| findings[index].fixed = true);
    Ok(newly_fixed)
}

fn likeness(before: &Failure, now: &Failure) -> Option<Likeness> {
    let function = |failure: &Failure| failure.place.as_ref().map(|at| at.function.clone());
    if (before.kind, &before.oracle, &before.key) != (now.kind, &now.oracle, &now.key) {
        None
    } else if before.evidence == now.evidence {
        Some(Likeness::SameEvidence)
    } else {
        (!now.kind.is_known_by_place() || function(before) == function(now))
            .then_some(Likeness::SameFunction)
    }
}
