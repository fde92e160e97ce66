//! Shows a campaign's status while `run` fuzzes, and its results at the end.

use oraclefuzz_base::display::{count, counted, seconds, shorten, show_path};
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_campaign::supervisor::{Ending, Settings, Status, Tally};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Finding, OracleCounts, Standing, SuspectRun};
use oraclefuzz_store::known_findings::KnownFindings;

use super::{depth, finding, suspected_run};
use crate::console::{BAD, CAUTION, GOOD, table};

/// The most characters that are shown of a list of names.
const LONGEST_LIST: usize = 300;

/// Whether a call of `run` has failed, and what has failed it.
pub struct RunResult {
    /// The number of findings that fail the call because no suppression covers them.
    pub failing: usize,
    /// Whether the call has failed. An oracle can fail it with no finding, if the campaign stopped
    /// before it had an input for that oracle's failure.
    pub has_failed: bool,
}

/// Returns the line that announces a campaign.
pub fn opening(target: &Target, settings: &Settings) -> String {
    let is_bounded = settings.time.is_some() || settings.runs.is_some();
    let until = if is_bounded { "" } else { " Ctrl-C stops it, and loses nothing." };
    let role = settings.sharing.as_ref().map(|sharing| format!(" as node {}", sharing.node.name));
    let (name, role, seed) = (&target.name, role.unwrap_or_default(), settings.seed);
    format!("Fuzzing {name}{role} with seed {seed}.{until}")
}

/// Returns the campaign's status in one line. `rate` is in runs a second.
pub fn status_line(status: Status, rate: f64) -> String {
    format!(
        "{:>6}  {}  {} runs/s  {}  {} in corpus  {}",
        seconds(status.seconds),
        counted(status.executions, "run"),
        count(rate as u64),
        counted(status.edges, "edge"),
        count(status.corpus as u64),
        counted(status.findings as u64, "finding"),
    )
}

/// Tells what the learned model did. If the model `picks` runs for the slow oracles, the suspected
/// runs are not listed.
pub fn model(target: &Target, tally: &Tally, suspected: &[SuspectRun], picks: bool) -> String {
    let listed = if suspected.is_empty() || picks {
        String::new()
    } else {
        format!("\n{}\n", suspected_run::overview(suspected, target))
    };
    let (seen, verb) = (counted(tally.modelled, "run"), if picks { "picked" } else { "suspected" });
    let (suspected, unknown) =
        (count(tally.suspected), super::model::unknown_verdicts(tally.unanswered));
    format!("{listed}The model was asked about {seen}, and {verb} {suspected}.{unknown}\n")
}

/// Tells what this node exchanged with the others, if the campaign is shared.
pub fn traffic(ending: &Ending) -> Option<String> {
    let traffic = ending.traffic.as_ref()?;
    let [sent, read] = [traffic.packs_sent, traffic.packs_read].map(|it| counted(it, "pack"));
    let imported = counted(traffic.imported, "new input");
    Some(format!("Node {} sent {sent}, and read {read} with {imported}.", traffic.node))
}

/// Returns a line for each mined invariant that a run broke.
pub fn broken_invariants(target: &Target, ending: &Ending) -> Vec<String> {
    let lines = ending.broken.iter().map(|(name, input)| {
        let replay = target.command("replay", &[input]);
        format!(
            "The mined invariant {name:?} broke, which is no finding until it is adopted. To see: {replay}"
        )
    });
    lines.collect()
}

/// Returns the tables of oracles and of findings, and then says which runs and checks they cover.
pub fn results(ending: &Ending, known: &KnownFindings) -> Vec<String> {
    let (tally, sanitizer) = (&ending.tally, known.setup.sanitizer);
    let (oracles, mut parts) = (tally.oracles(), Vec::new());
    if !oracles.is_empty() {
        parts.push(format!("\n{}", oracle_table(&oracles, &ending.failing)));
        parts.extend(depth::paragraphs(&oracles, &ending.depths));
    }
    if !ending.findings.is_empty() {
        parts.push(format!("\n{}", finding::overview(&ending.findings, known)));
    }
    parts.push(String::new());
    parts.push(depth::outlook(&ending.depths, tally.executions));
    if sanitizer != Sanitizer::None {
        let (name, runs) = (sanitizer.name(), counted(tally.sanitized, "run"));
        let percent = 100.0 * tally.sanitized_share();
        parts.push(format!("The {name} sanitizer saw {runs}, {percent:.2}% of all."));
    }
    if !tally.uncallable.is_empty() {
        let names = shorten(&format!("{:?}", tally.uncallable), LONGEST_LIST, "…");
        parts.push(format!("This target cannot call the checks of {names}, so they are left out."));
    }
    parts
}

/// Tells how many findings there was no time to replay, if there are any.
pub fn unconfirmed(findings: &[Finding], setup: &Setup) -> Option<String> {
    let unconfirmed =
        findings.iter().filter(|it| it.replays == 0 && it.doubt_in(setup).is_none()).count();
    (unconfirmed > 0).then(|| {
        let findings = counted(unconfirmed as u64, "finding");
        format!(
            "There was no time to replay {findings}, so any may be flaky. The next `run` tells."
        )
    })
}

/// Returns the last line of `run`. If nothing has failed but there are `warnings`, the line calls
/// the campaign inconclusive.
pub fn conclusion(
    target: &Target,
    ending: &Ending,
    setup: &Setup,
    result: &RunResult,
    warnings: usize,
) -> String {
    let suppressed = ending.failing.len() - result.failing;
    let runs = counted(ending.status.executions, "run");
    let mention_suppressed = |words: &str| {
        if suppressed > 0 { format!(", {words} {suppressed} suppressed") } else { String::new() }
    };
    let but = mention_suppressed("but for");
    if result.failing > 0 {
        let live = ending.findings.iter().filter(|it| it.is_live_in(setup)).count();
        let found = counted(live.saturating_sub(suppressed) as u64, "finding");
        let (besides, triage) = (mention_suppressed("and"), target.command("triage", &[]));
        format!("{BAD}{found}{BAD:#} after {runs}{besides}. For causes and suspect lines: {triage}")
    } else if result.has_failed {
        format!("{BAD}An oracle failed{BAD:#} in {runs}{but}. Run it again to get an input.")
    } else if warnings > 0 {
        let warnings = counted(warnings as u64, "warning");
        format!(
            "{CAUTION}INCONCLUSIVE:{CAUTION:#} nothing failed in {runs}{but}. Mind the {warnings} above."
        )
    } else {
        let corpus = show_path(target.corpus_folder());
        format!("{GOOD}Nothing failed{GOOD:#} in {runs}{but}. The corpus is in {corpus}.")
    }
}

fn oracle_table(oracles: &[OracleCounts], failing: &[Finding]) -> String {
    let any_unknown = oracles.iter().any(|oracle| oracle.verdicts.unknown > 0);
    let row = |oracle @ OracleCounts { name, verdicts, .. }: &OracleCounts| {
        let result = match oracle.standing() {
            // A bug that shows only once in a process may not have shown during this call.
            Standing::Held if failing.iter().any(|it| it.failure.oracle == *name) => {
                "HAS A FINDING".to_owned()
            }
            good @ (Standing::Held | Standing::SometimesTrue) => good.name().to_owned(),
            bad => bad.name().to_uppercase(),
        };
        let counts = [verdicts.passed, verdicts.failed]
            .into_iter()
            .chain(any_unknown.then_some(verdicts.unknown));
        [name.clone()].into_iter().chain(counts.map(count)).chain([result]).collect()
    };
    let (header, numbers): (&[&str], &[usize]) = if any_unknown {
        (&["Oracle", "Passed", "Failed", "Unknown", "Result"], &[1, 2, 3])
    } else {
        (&["Oracle", "Passed", "Failed", "Result"], &[1, 2])
    };
    table(header, numbers, &oracles.iter().map(row).collect::<Vec<_>>())
}
