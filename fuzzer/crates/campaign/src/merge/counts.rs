//! Adds to a store's summary what other nodes have counted since the last merge.

use oraclefuzz_store::database::{
    Counts, History, MergeRecord, OracleCounts, Point, Summary, Taken, Verdicts,
};
use oraclefuzz_trace::PerLabel;

/// Returns whether all runs of the store with this `summary` and `record` have come from merges.
pub fn is_only_merged(summary: &Summary, record: &MergeRecord) -> bool {
    let runs = |history: &History| history.points().last().map_or(0, |point| point.runs);
    runs(&summary.history) == runs(&history(record))
}

/// Adds the counts that are in `now` and not in `before` to `summary`.
pub fn add(summary: &mut Summary, before: &MergeRecord, now: &MergeRecord) {
    let last = summary.history.points().last().copied();
    let (mut runs, mut edges) = last.map_or((0, 0), |point| (point.runs, point.edges));
    let is_only_merged = is_only_merged(summary, before);
    // Time is summed in milliseconds, because whole numbers add up alike in any order.
    let (mut milliseconds, none) = ((1000.0 * summary.seconds).round() as u64, Counts::default());
    let grown = |total: u64, old: u64, new: u64| total.saturating_add(new.saturating_sub(old));
    for (id, Taken { counts: new, .. }) in &now.shifts {
        let old = before.shifts.get(id).map_or(&none, |taken| &taken.counts);
        milliseconds = grown(milliseconds, old.milliseconds, new.milliseconds);
        (runs, edges) = (grown(runs, old.executions, new.executions), edges.max(new.edges));
        summary.runs = PerLabel::from_fn(|it| grown(summary.runs[it], old.runs[it], new.runs[it]));
        for oracle in &new.oracles {
            if summary.oracles.iter().all(|it| it.name != oracle.name) {
                summary
                    .oracles
                    .push(OracleCounts { verdicts: Verdicts::default(), ..oracle.clone() });
            }
            let old = old.oracles.iter().find(|it| it.name == oracle.name).map(|it| it.verdicts);
            let (old, new) = (old.unwrap_or_default(), oracle.verdicts);
            for OracleCounts { verdicts: all, place, .. } in
                summary.oracles.iter_mut().filter(|it| it.name == oracle.name)
            {
                all.passed = grown(all.passed, old.passed, new.passed);
                all.failed = grown(all.failed, old.failed, new.failed);
                all.unknown = grown(all.unknown, old.unknown, new.unknown);
                if is_only_merged
                    && (oracle.place.line, &oracle.place.file) < (place.line, &place.file)
                {
                    place.clone_from(&oracle.place);
                }
            }
        }
    }
    summary.oracles.sort_by(|a, b| {
        (&a.place.file, a.place.line, &a.name).cmp(&(&b.place.file, b.place.line, &b.name))
    });
    summary.seconds = milliseconds as f64 / 1000.0;
    if !is_only_merged {
        return summary.history.note(Point { seconds: summary.seconds, runs, edges });
    }
    // A store that has never run takes the build and the setup of the newest shift, so that its
    // findings fail again in triage.
    summary.history = history(now);
    if let Some(Taken { shift, .. }) = in_order(now).pop() {
        (summary.build, summary.other_build) =
            (Some(shift.build.clone()), shift.other_build.clone());
        summary.setup = shift.setup.clone();
    }
}

/// Returns the merged shifts, oldest first.
fn in_order(record: &MergeRecord) -> Vec<&Taken> {
    let mut shifts = Vec::from_iter(record.shifts.values());
    shifts.sort_by_key(|it| (it.shift.started, it.shift.id));
    shifts
}

/// Returns the history that one machine would have had if it had run the shifts one after another.
fn history(record: &MergeRecord) -> History {
    let (mut history, mut point) = (History::default(), Point { seconds: 0.0, runs: 0, edges: 0 });
    history.note(point);
    for Taken { counts, .. } in in_order(record) {
        point.seconds += counts.milliseconds as f64 / 1000.0;
        (point.runs, point.edges) =
            (point.runs.saturating_add(counts.executions), point.edges.max(counts.edges));
        history.note(point);
    }
    history
}
