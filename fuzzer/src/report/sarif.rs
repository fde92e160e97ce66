//! Writes SARIF 2.1.0, with a rule for each oracle and a result for each entry that it is given.

mod alert_keys;
mod rule;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use oraclefuzz_base::display::escape_lines;
use oraclefuzz_project::source_files::in_registry;
use oraclefuzz_store::database::Cause;
use oraclefuzz_store::known_findings::id_of;
use oraclefuzz_trace::Location;
use serde_json::{Value, json};

use self::alert_keys::AlertKeys;
use super::{Entry, Format, Report, SUSPECTS, headline, percent_encoded, shown};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "%SRCROOT%";

/// Returns the whole file. GitHub takes few runs in one file, so all `reports` are one run. It closes the alerts of a
/// `category` that a later run of that category lacks.
pub fn log(reports: &[Report<'_>], format: Format, category: &str) -> Result<String> {
    let fuzz = &reports.first().context("there is no campaign")?.target.project.folder;
    let repository = fuzz.ancestors().find(|folder| folder.join(".git").exists());
    let root = repository.or(fuzz.parent()).unwrap_or(fuzz);
    let (mut names, mut rules, mut results, mut notifications) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for report in reports {
        for name in report.summary.oracles.iter().map(|it| &it.name).chain(report.uncounted()) {
            if !names.contains(&name) {
                names.push(name);
                rules.push(rule::rule(report, name));
            }
        }
        let keys = AlertKeys::new(report.known);
        let is_listed = |&it: &Entry<'_>| {
            format == Format::SarifAll || !report.is_accepted(it) && report.leads(it)
        };
        for entry in report.open_entries().into_iter().filter(is_listed) {
            let index = names.iter().position(|name| **name == entry.finding.failure.oracle);
            results.push(result(report, entry, index, &keys, root));
        }
        let named = |doubt| {
            if category.is_empty() { format!("{}: {doubt}", report.target.name) } else { doubt }
        };
        notifications.extend(
            report.doubt().map(|it| json!({ "level": "error", "message": message(&named(it)) })),
        );
    }
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "OracleFuzz", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "automationDetails": { "id": format!("oraclefuzz/{category}") },
            "originalUriBaseIds": { ROOT: { "uri": format!("file://{}", uri(&root.join(""))) } },
            "invocations": [{
                "executionSuccessful": notifications.is_empty(),
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

/// Returns the result for one entry. `rule` is the index of its rule, and paths are given from
/// `root` where possible.
fn result(
    report: &Report<'_>,
    entry: Entry<'_>,
    rule: Option<usize>,
    keys: &AlertKeys,
    root: &Path,
) -> Value {
    let (Entry { finding, cause }, known) = (entry, report.known);
    let suspects = cause.into_iter().flat_map(Cause::suspects).take(SUSPECTS);
    let mut places = Vec::from_iter(
        (1..).zip(suspects).map(|(rank, it)| (format!("Suspect {rank}"), it.location.clone())),
    );
    let failed = entry.failure().place.clone().map(|at| Location {
        file: at.file,
        line: at.line,
        function: at.function,
    });
    let failed = failed.filter(|at| !at.file.is_empty()).map(|at| ("It fails here".to_owned(), at));
    // A panic's own line says more than any suspect line, so it comes first.
    let at = if finding.failure.kind.is_known_by_place() { 0 } else { places.len() };
    places.splice(at..at, failed);
    // Viewers show a result only if it lies in the repository.
    let is_ours =
        |at: &Location| Path::new(&at.file).starts_with(root) && in_registry(&at.file).is_none();
    let file = report.target.package_folder().join("Cargo.toml");
    let file = report.target.native_harness().unwrap_or(&file).to_string_lossy().into_owned();
    let package = Location { file, line: 1, function: String::new() };
    let main = places.iter().map(|(_, at)| at).find(|at| is_ours(at)).unwrap_or(&package);
    let related = (0..).zip(&places).map(|(id, (what, at)): (usize, _)| {
        let mut related = location(at, root);
        (related["id"], related["message"]) = (json!(id), message(what));
        related
    });
    let suppression = known.suppression(finding, cause).map(|entry| {
        json!({ "kind": "external", "justification": shown(entry.note.as_deref().unwrap_or_default()) })
    });
    let own = cause.and_then(|it| it.fingerprint.clone()).unwrap_or_else(|| id_of(finding, cause));
    let fingerprint = format!("{}/{own}", report.target.name);
    let mut text = format!("{}\nid: {}", entry.text(known), entry.id());
    for other in report.followers(entry) {
        text += &format!("\nsame root: {}, {}", other.id(), headline(other.failure()));
    }
    json!({
        "ruleId": rule::id(&finding.failure.oracle),
        "ruleIndex": rule,
        "level": if finding.is_flaky() || known.doubt(finding, cause).is_some() { "warning" } else { "error" },
        "message": message(&text),
        "locations": [location(main, root)],
        "relatedLocations": Vec::from_iter(related),
        "fingerprints": { "oraclefuzz/v1": fingerprint },
        "partialFingerprints": {
            "oraclefuzz/v1": fingerprint,
            "primaryLocationLineHash": keys.line_hash(&report.target.name, entry),
        },
        "suppressions": Vec::from_iter(suppression),
        "properties": {
            "target": report.target.name,
            "finding": finding.id,
            "cause": cause.map(|cause| &cause.id),
            "group": cause.map(|cause| report.groups.id_of(cause)),
            "kind": finding.failure.kind,
            "hits": finding.hits,
            "status": known.status(finding, cause),
        },
    })
}

fn location(at: &Location, root: &Path) -> Value {
    let file = Path::new(&at.file);
    let artifact = match file.strip_prefix(root) {
        Ok(inside) => json!({ "uri": uri(inside), "uriBaseId": ROOT }),
        Err(_) if file.is_absolute() => json!({ "uri": format!("file://{}", uri(file)) }),
        Err(_) => json!({ "uri": uri(file) }),
    };
    let region = json!({ "startLine": at.line.max(1) });
    let mut location =
        json!({ "physicalLocation": { "artifactLocation": artifact, "region": region } });
    if !at.function.is_empty() {
        location["logicalLocations"] =
            json!([{ "fullyQualifiedName": at.function, "kind": "function" }]);
    }
    location
}

fn uri(path: &Path) -> String {
    percent_encoded(path.as_os_str().as_bytes())
}

/// Returns a SARIF message that shows `text` as it is. Braces would otherwise mark arguments, and
/// `[text](target)` would be a link.
fn message(text: &str) -> Value {
    json!({ "text": escape_lines(text, "").replace('{', "{{").replace('}', "}}").replace("](", r"\](") })
}
