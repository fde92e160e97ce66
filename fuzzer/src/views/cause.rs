//! Shows causes. A cause is a group of a finding's inputs that fail for the same reason.

use std::fmt::Write;
use std::slice;

use oraclefuzz_analysis::triage::context::TriageContext;
use oraclefuzz_base::display::{count, escape, shorten, show_path};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::{Sources, place};
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, Example, Finding};
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::KnownFindings;

use super::fields::{Field, field, fields, outputs};
use super::finding::{earlier_inputs, headline};
use super::{steps, suspects};
use crate::console::{BAD, CAUTION, FAINT, STRONG, table};

/// The most rows that are shown of the comparison between a failing and a passing trace.
const COMPARED_ROWS: usize = 24;
/// The most characters that a table shows of an input.
const LONGEST_INPUT: usize = 40;
const COLUMNS: [&str; 5] = ["Cause", "Status", "Samples", "Smallest input", "Where to look"];

pub fn row(finding: &Finding, cause: &Cause, known: &KnownFindings) -> Vec<String> {
    vec![
        cause.id.to_string(),
        known.status(finding, Some(cause)),
        count(cause.samples.len() as u64),
        shorten(&cause.smallest.decoded, LONGEST_INPUT, "…"),
        cause.explanation.as_ref().and_then(suspects::first).unwrap_or("-".to_owned()),
    ]
}

/// Returns one table of the causes of several targets. Each of `rows` is a target's name, and then a [`row`].
pub fn across(rows: &[Vec<String>]) -> String {
    table(&[&["Target"], &COLUMNS[..]].concat(), &[3], rows)
}

/// Returns a finding's headline, and a table with a row for each of its causes.
pub fn overview(finding: &Finding, known: &KnownFindings) -> String {
    let rows = Vec::from_iter(known.causes(finding).iter().map(|cause| row(finding, cause, known)));
    let body = match &rows[..] {
        [] if finding.fixed => "It is fixed.".to_owned(),
        [] if known.doubt(finding, None).is_some() => "No cause of it is known.".to_owned(),
        [] => "It has not been sorted into causes.".to_owned(),
        rows => {
            table(&COLUMNS, &[2], rows) + &String::from_iter(known.open_causes(finding).map(gist))
        }
    };
    let status = known.status(finding, None);
    let status = if status == "open" { String::new() } else { format!(" ({status})") };
    let note = known.mark(finding, None).and_then(|mark| mark.note.as_deref());
    let doubt = known.doubt(finding, None).map(|doubt| field(doubt.status(), doubt.reason()));
    let about = doubt
        .into_iter()
        .chain(earlier_inputs(finding))
        .chain(note.map(|note| field("note", note)));
    let note = fields(&Vec::from_iter(about), "  ");
    let (id, headline) = (&finding.id, headline(&finding.failure));
    format!(
        "{BAD}Finding {id}:{BAD:#} {headline}{status}{note}\n  {}\n",
        body.replace('\n', "\n  ")
    )
}

/// Returns the condition and the best lead of a cause, each after a line break.
fn gist(cause: &Cause) -> String {
    let id = &cause.id;
    let condition = cause
        .condition()
        .map(|it| format!("\n{id} {} {FAINT}({}){FAINT:#}", escape(&it.text), it.support()));
    let lead = cause.explanation.as_ref().and_then(|it| it.leads().next()).map(|lead| {
        let (at, diff) = (place(&lead.location), suspects::diff(lead, "    "));
        format!(
            "\n{id} passes with this change at {at}, which breaks no input of the corpus:\n{}",
            diff.trim_end()
        )
    });
    condition.into_iter().chain(lead).collect()
}

/// Returns the fields for a cause's smallest input, and for the evidence of its failure.
fn input_and_evidence(cause: &Cause) -> Vec<Field> {
    let mut all = vec![field("input", &cause.smallest.decoded)];
    all.extend(cause.failure.evidence.iter().cloned());
    all
}

/// Returns the short account that `run` gives of a cause that the user should hear of.
pub fn in_brief(cause: &Cause, is_new: bool, target: &Target) -> String {
    let (mut all, noun) = (input_and_evidence(cause), if is_new { "New cause" } else { "Cause" });
    all.push(field("show", target.command_on("show", &cause.id)));
    format!("{BAD}{noun} {}:{BAD:#} {}{}", cause.id, headline(&cause.failure), fields(&all, "  "))
}

/// Returns all that is known about a cause: its smallest input, its suspect lines, the nearest
/// input that passes, and the commands to go on with.
pub fn in_full(
    finding: &Finding,
    cause: &Cause,
    context: &TriageContext<'_>,
    groups: &Groups<'_>,
    sources: &Sources,
) -> String {
    let TriageContext { target, store, known, .. } = context;
    let path = |example: &Example| store.cause_path(&cause.id, &example.input_id);
    let mut all = input_and_evidence(cause);
    all.splice(1..1, earlier_inputs(finding));
    all.extend(outputs(&cause.smallest.outputs));
    if let Some(condition) = cause.condition() {
        all.extend([field("condition", &condition.text), field("checked", condition.support())]);
    }
    if let Some(group) = groups.around(cause) {
        let others = Vec::from_iter(
            group.causes().filter(|it| it.id != cause.id).map(|it| it.id.to_string()),
        );
        all.push(field("same root", format!("{}, since {}", others.join(", "), group.reason())));
    }
    let is_minimised = cause.caveat.is_none() && !is_by_person(&cause.failure);
    all.extend(is_minimised.then(|| field("minimised", cause.shrinkage())));
    all.push(field("original", show_path(path(&cause.original))));
    all.push(field("status", known.status(finding, Some(cause))));
    all.extend(known.note(finding, Some(cause)).map(|note| field("note", note)));
    let (id, headline) = (&cause.id, headline(&cause.failure));
    let mut text = format!("{BAD}Cause {id}:{BAD:#} {headline}{}\n", fields(&all, "  "));
    if cause.fixed || finding.fixed {
        return text
            + "\nIt no longer fails. These values are from the last build in which it did.\n";
    }
    if let Some(doubt) = known.doubt(finding, Some(cause)) {
        let doubt = escape(&doubt.to_string());
        let _ = write!(
            text,
            "\n{CAUTION}It is {doubt}. These values are from the last build in which it failed.{CAUTION:#}\n"
        );
    }
    if let Some(doubt) = cause.doubt() {
        let _ = write!(text, "\n{CAUTION}{doubt}{CAUTION:#}\n");
    }
    let mut next = vec![field("replay", target.command("replay", &[&path(&cause.smallest)]))];
    if let Some(explanation) = &cause.explanation {
        text += &suspects::in_full(explanation, sources);
        if let Some(passing) = &explanation.nearest_passing {
            let mut about = vec![field("input", &passing.decoded)];
            about.extend(outputs(&passing.outputs));
            let _ = write!(
                text,
                "\n{STRONG}The nearest input that passes{STRONG:#}{}\n",
                fields(&about, "  ")
            );
            if let Some(compared) = &explanation.comparison {
                let steps =
                    steps::comparison(compared, ["failing", "passing"], COMPARED_ROWS, sources);
                let _ = writeln!(text, "\n  {}", steps.replace('\n', "\n  "));
                let command = target.command("trace", &[&path(&cause.smallest), &path(passing)]);
                next.push(field(
                    "compare",
                    command + if explanation.every_line { " --every-line" } else { "" },
                ));
            }
        }
        if context.awaiting_experiments(slice::from_ref(finding)).contains(id) {
            next.push(field("experiment", target.command_on("triage", &finding.id)));
        }
        next.push(field("test", target.command_on("regress", id)));
    }
    next.push(field("suppress", target.command_on("suppress", id)));
    let flags = finding.flags(&store.summary().unwrap_or_default().setup);
    // The first command is `replay`, which may need flags to meet the finding again.
    next[0].1 += &flags;
    format!("{text}\n{STRONG}Next{STRONG:#}{}\n", fields(&next, "  "))
}
