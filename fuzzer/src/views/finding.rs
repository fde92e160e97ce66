//! Shows findings and failures.

use bytesize::ByteSize;
use oraclefuzz_base::display::{count, escape, seconds, show_path};
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_store::failure_summary::title;
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::KnownFindings;

use super::fields::{Field, MORE, field, fields, last_lines, outputs};
use crate::console::{BAD, table};

/// The most earlier inputs that are shown of one finding.
const SHOWN_EARLIER: usize = 10;
const COLUMNS: [&str; 7] = ["Finding", "What", "Status", "Causes", "Hits", "After", "Where"];

/// Returns a failure's place as `FILE:LINE`, or an empty text if the place is not known.
fn location(failure: &Failure) -> String {
    failure
        .place
        .as_ref()
        .map_or_else(String::new, |at| format!("{}:{}", show_path(&at.file), at.line))
}

/// Returns a line that says what failed, and where.
pub fn headline(failure: &Failure) -> String {
    let at = match &failure.place {
        None => String::new(),
        Some(at) if at.function.is_empty() => format!(" at {}", location(failure)),
        Some(at) => format!(" at {} in {}", location(failure), escape(&at.function)),
    };
    let verb = if failure.kind == Kind::Oracle { " failed" } else { "" };
    format!("{}{verb}{at}", title(failure))
}

/// Returns a field for each input that must run before the finding's own input fails.
pub fn earlier_inputs(finding: &Finding) -> impl Iterator<Item = Field> {
    let more = (finding.earlier.len() > SHOWN_EARLIER).then(|| MORE.to_owned());
    finding.earlier_in_words().take(SHOWN_EARLIER).chain(more).map(|text| field("only after", text))
}

/// Returns a finding's input and evidence, and the command that replays it.
pub fn in_full(finding: &Finding, target: &Target, store: &Store) -> String {
    let mut all = Vec::from_iter(finding.decoded.as_ref().map(|decoded| field("input", decoded)));
    all.extend(earlier_inputs(finding));
    all.extend(finding.failure.evidence.iter().cloned());
    // The evidence of a difference between two versions holds the output already.
    all.extend(outputs(&finding.outputs).filter(|_| finding.failure.kind != Kind::Difference));
    // The evidence of a panic holds the panic's message already.
    if !finding.printed.is_empty() && finding.failure.kind != Kind::Panic {
        all.push(field("printed", last_lines(&finding.printed)));
    }
    all.extend(repeatability(finding));
    let replay = target.command("replay", &[&store.sample_path(&finding.id, &finding.input_id)]);
    let setup = store.summary().unwrap_or_default().setup;
    all.extend(finding.doubt_in(&setup).map(|doubt| field(doubt.status(), doubt.reason())));
    all.push(field("replay", replay + &finding.flags(&setup)));
    all.extend(
        target.test().map(|_| field("keep as a test", target.command_on("regress", &finding.id))),
    );
    let (id, headline) = (&finding.id, headline(&finding.failure));
    format!("{BAD}Finding {id}:{BAD:#} {headline}{}\n", fields(&all, "  "))
}

/// Returns a field that says what a replay can be expected to show, if the finding is a leak, has
/// not been replayed, or is flaky.
fn repeatability(finding: &Finding) -> Option<Field> {
    Some(if let Some(bytes) = finding.leaked {
        field("leak", format!("each run of this input leaves {} behind", ByteSize(bytes)))
    } else if finding.failure.is_leak() {
        let yet =
            if finding.replays == 0 { " yet, and the next `run` goes on looking" } else { "" };
        field("leak", format!("no input is known to be to blame{yet}: this one only ran last"))
    } else if finding.replays == 0 && finding.doubt.is_none() {
        field("unconfirmed", "it has not been replayed yet; the next `run` does that")
    } else if finding.is_flaky() {
        let cause = match finding.failure.key.as_str() {
            "SIGKILL" | "SIGTERM" if finding.reproduced == 0 => "the input is likely not to blame",
            _ => "it depends on chance, or on earlier inputs that were not found",
        };
        let (again, replays) = (finding.reproduced, finding.replays);
        field("flaky", format!("failed in {again} of {replays} replays: {cause}"))
    } else {
        return None;
    })
}

/// Returns a table with a row for each finding.
pub fn overview(findings: &[Finding], known: &KnownFindings) -> String {
    table(&COLUMNS, &[3, 4, 5], &rows(findings, known))
}

/// Returns one table of the [`rows`] of several targets, if there are any rows.
pub fn across<'a>(all: impl Iterator<Item = (&'a Target, Vec<Vec<String>>)>) -> Option<String> {
    let named = all.flat_map(|(target, rows)| {
        rows.into_iter().map(|row| [vec![target.name.clone()], row].concat())
    });
    let rows = Vec::from_iter(named);
    (!rows.is_empty()).then(|| table(&[&["Target"], &COLUMNS[..]].concat(), &[4, 5, 6], &rows))
}

pub fn rows(findings: &[Finding], known: &KnownFindings) -> Vec<Vec<String>> {
    let groups = Groups::of(known);
    let row = |finding: &Finding| {
        let causes = known.open_causes(finding).count();
        let root = groups
            .leader(known, finding)
            .map(|it| format!(", seems to be the same bug as {}", it.id));
        vec![
            finding.id.to_string(),
            title(&finding.failure),
            known.status(finding, None) + &root.unwrap_or_default(),
            if causes > 0 { causes.to_string() } else { "-".to_owned() },
            count(finding.hits),
            seconds(finding.found_after_seconds),
            location(&finding.failure),
        ]
    };
    findings.iter().map(row).collect()
}
