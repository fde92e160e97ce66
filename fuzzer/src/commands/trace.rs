//! `trace`: shows the edges that the subject takes for one input.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use oraclefuzz_feedback::Failure;
use oraclefuzz_trace::dataset::EdgeRow;
use oraclefuzz_trace::{Locator, Scope, Trace};
use serde_json::json;

use super::replay::styled;
use super::{Answer, build_as_last_run};
use crate::cli;
use crate::exit::Exit;
use crate::inputs::read_file;
use crate::project::Target;
use crate::replayer::{Replayer, Traced};
use crate::terminal::{FAINT, STRONG, count, counted, escape, say, show_path, wants_json, warn};

pub const UNSCOPED: &str = "the harness never calls `subject`, so a trace holds the edges of all its dependencies, \
                            and a reference among them can give the label away";

pub fn trace(target: &Target, options: &cli::Trace) -> Result<Answer> {
    let input = read_file(&options.file)?;
    let mut replayer = Replayer::start(&build_as_last_run(target, &options.tracing.setup)?)?;
    let Traced { run, recording } = replayer.trace(&input)?;
    let mut locator = replayer.locator()?;
    let trace = locator.trace(&recording, options.tracing.max_edges);
    let (failed, scoped) = (Failure::names(&run.failures), *locator.scope() == Scope::Window);
    if !wants_json() {
        let failed = if failed.is_empty() { String::new() } else { format!(" {failed:?}") };
        let (edges, calls) = (
            counted(trace.edges.len() as u64, "edge"),
            counted(trace.calls.len() as u64, "subject call"),
        );
        say(format_args!(
            "{}{}{failed}: {edges} in {calls}",
            steps(&trace, &locator),
            styled(run.label)
        ));
    }
    if trace.truncated {
        warn(format_args!(
            "the trace is truncated after {} edges; --max-edges sets that limit",
            count(trace.edges.len() as u64)
        ));
    }
    replayer.warnings.iter().for_each(warn);
    if !scoped {
        warn(UNSCOPED);
    }
    let answer = json!({
        "label": run.label,
        "failed": failed,
        "edges": trace.edges,
        "calls": trace.calls,
        "truncated": trace.truncated,
        "cut_short": run.cut_short,
        "scoped": scoped,
        "locations": EdgeRow::all(&BTreeSet::from_iter(trace.edges.iter().copied()), &locator),
    });
    Ok((Exit::Clean, answer))
}

/// A line for each edge, and a heading for each call. An edge that repeats at once is shown once.
fn steps(trace: &Trace, locator: &Locator) -> String {
    let mut text = String::new();
    let starts = [0].into_iter().chain(trace.calls.iter().copied());
    let ends = trace.calls.iter().copied().chain([trace.edges.len()]);
    for (call, (start, end)) in starts.zip(ends).enumerate() {
        if call > 0 {
            let _ = writeln!(text, "{STRONG}subject call {call}{STRONG:#}");
        }
        for repeats in trace.edges[start..end].chunk_by(|a, b| a == b) {
            let (edge, at) =
                (repeats[0], locator.location(repeats[0]).cloned().unwrap_or_default());
            let times =
                if repeats.len() > 1 { format!("  ×{}", repeats.len()) } else { String::new() };
            let (file, function) = (show_path(&at.file), escape(&at.function));
            let _ =
                writeln!(text, "{FAINT}{edge:>7}{FAINT:#}  {file}:{}  {function}{times}", at.line);
        }
    }
    text
}
