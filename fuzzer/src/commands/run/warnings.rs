//! Works out the warnings with which `run` ends.

use bytesize::ByteSize;
use oraclefuzz_base::display::{counted, seconds};
use oraclefuzz_campaign::supervisor::{Ending, Tally};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Doubt, Finding, Standing};
use oraclefuzz_store::known_findings::KnownFindings;

/// Returns every reason why finding nothing would not mean that the oracles hold. Any one of them
/// makes such a campaign inconclusive.
pub fn doubts(
    target: &Target,
    built: &Built,
    ending: &Ending,
    known: &KnownFindings,
    model_picks: bool,
) -> Vec<String> {
    let tally = &ending.tally;
    let mut doubts = tally.doubts();
    doubts.extend(ending.unfinished.iter().map(|(path, time)| {
        let (time, replay) = (seconds(time.as_secs_f64()), target.command("replay", &[path]));
        format!("an input had been running for {time} when the campaign stopped, and may hang; to see: {replay}")
    }));
    if built.other.as_ref().is_some_and(|other| other.dependencies == built.library.dependencies) {
        doubts.push("--against names the version that the harness has already".to_owned());
    }
    if model_picks {
        doubts.extend(useless_picks(tally));
    }
    doubts.extend(broken_oracles_without_finding(ending).iter().map(|name| {
        format!(
            "the oracle {name:?} failed, and the campaign stopped before it had an input for that"
        )
    }));
    let hits = |finding: &Finding| ending.hits.get(&finding.id).copied().unwrap_or(0);
    doubts.extend(known.doubt_of_suppressed(tally.executions, hits));
    doubts.extend(unsettled_findings(target, ending, known));
    doubts.extend(ending.warnings.iter().cloned());
    if ending.unrun_inputs > 0 {
        let inputs = counted(ending.unrun_inputs as u64, "input");
        doubts.push(format!("it stopped with {inputs} of the corpus and the seeds not yet run"));
    }
    doubts
}

/// Returns a warning if the campaign is over `--disk`, or has lost coverage to stay within it.
pub fn disk_budget(ending: &Ending) -> Option<String> {
    let (budget, used) = (ByteSize(ending.disk.budget), ByteSize(ending.disk.used));
    if used > budget {
        let reason = if ending.is_ranked {
            "findings are never evicted"
        } else {
            "nothing is evicted before the whole corpus has run"
        };
        Some(format!("{reason}, so the campaign takes {used} of --disk {budget}"))
    } else if ending.evicted_with_coverage > 0 {
        let inputs = counted(ending.evicted_with_coverage, "input");
        Some(format!("--disk {budget} had no room for {inputs} with new coverage"))
    } else {
        None
    }
}

/// Returns the names of the oracles whose counts show a failure, though the campaign has no failing
/// finding for them.
pub fn broken_oracles_without_finding(ending: &Ending) -> Vec<String> {
    let broken = ending.tally.oracles().into_iter().filter(|it| it.standing() == Standing::Broken);
    broken
        .map(|it| it.name)
        .filter(|name| ending.failing.iter().all(|it| it.failure.oracle != *name))
        .collect()
}

/// Returns a warning if the learned model picked no run, or if nothing judged the runs it picked.
fn useless_picks(tally: &Tally) -> Option<String> {
    if tally.suspected == 0 {
        let seen = counted(tally.modelled, "run");
        Some(format!(
            "the model picked none of the {seen} that it saw, so slow oracles met only the corpus"
        ))
    } else if tally.runs.pass + tally.runs.fail + tally.sanitized == 0 {
        Some("no slow oracle judged what the model picked; without --model-picks, those runs are kept as suspects".to_owned())
    } else {
        None
    }
}

/// Returns a warning for each finding that is not suppressed, and that this call has neither met
/// nor shown to be fixed.
fn unsettled_findings(target: &Target, ending: &Ending, known: &KnownFindings) -> Vec<String> {
    let warning = |finding: &Finding| {
        let id = &finding.id;
        Some(match known.doubt(finding, None) {
            Some(Doubt::Stale(reason)) => {
                let mark = target.command_on("mark", id);
                format!(
                    "the finding {id} is stale: {reason}. If you know that it is fixed: {mark} fixed"
                )
            }
            Some(Doubt::Unchecked(reason)) => {
                format!("the finding {id} was not checked in this run: {reason}")
            }
            None if ending.failing.iter().any(|it| it.id == *id) => return None,
            None => format!(
                "the flaky finding {id} was not met in this run, which does not show that it is gone"
            ),
        })
    };
    ending.findings.iter().filter(|it| !known.is_suppressed(it, None)).filter_map(warning).collect()
}
