//! Writes a campaign's findings as a file: HTML and Markdown for people, SARIF and JUnit for CI.
//!
//! A *finding* is one broken oracle or one fault. Triage groups a finding's inputs into *causes*.

pub mod coverage;
mod html;
mod junit;
pub mod machine;
mod markdown;
mod sarif;

use std::fmt::Write;
use std::path::Path;
use std::slice;

use anyhow::Result;
use clap::ValueEnum;
use oraclefuzz_analysis::score::Score;
use oraclefuzz_analysis::triage::Reach;
use oraclefuzz_base::display::{escape, escape_lines, shorten};
use oraclefuzz_feedback::Failure;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::{Sources, place, short_name};
use oraclefuzz_store::database::{
    Cause, Finding, OracleCounts, Store, Summary, SuspectRun, Verdict,
};
use oraclefuzz_store::failure_summary::title;
use oraclefuzz_store::groups::Groups;
use oraclefuzz_store::known_findings::{KnownFindings, id_of};
use oraclefuzz_trace::BuildId;

/// The most suspect lines that a report lists for each cause.
const SUSPECTS: usize = 5;
/// The most characters that are shown of one value.
const LONGEST_VALUE: usize = 4000;
const NO_RUN: &str = "the campaign has made no run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One page that needs no network
    Html,
    /// SARIF 2.1.0, with a result for each group of causes that is neither suppressed nor expected
    Sarif,
    /// SARIF with a result for every cause, for viewers that hide suppressed ones. GitHub does not
    SarifAll,
    /// JUnit XML, with a case for each oracle
    Junit,
    /// One cause, for an issue tracker
    #[value(alias = "md")]
    Markdown,
}

impl Format {
    /// Returns the format that a file's name suggests.
    pub fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let endings = [
            (".sarif", Self::Sarif),
            (".sarif.json", Self::Sarif),
            (".xml", Self::Junit),
            (".md", Self::Markdown),
        ];
        endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map_or(Self::Html, |it| it.1)
    }
}

/// A finding, and those of its causes that are reported.
#[derive(Debug)]
pub struct Item<'a> {
    pub finding: &'a Finding,
    pub causes: Vec<&'a Cause>,
}

impl<'a> Item<'a> {
    /// Returns an entry for each cause, or one entry for the finding if it has no cause.
    fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        let causes =
            self.causes.iter().copied().map(Some).chain(self.causes.is_empty().then_some(None));
        causes.map(|cause| Entry { finding: self.finding, cause })
    }
}

/// The unit that a report lists: one cause, or a finding that has no cause.
#[derive(Clone, Copy, Debug)]
struct Entry<'a> {
    finding: &'a Finding,
    cause: Option<&'a Cause>,
}

impl<'a> Entry<'a> {
    fn id(self) -> String {
        id_of(self.finding, self.cause)
    }

    fn failure(self) -> &'a Failure {
        self.cause.map_or(&self.finding.failure, |cause| &cause.failure)
    }

    fn decoded(self) -> &'a str {
        let of_finding = self.finding.decoded.as_deref().unwrap_or("(not decoded yet)");
        self.cause.map_or(of_finding, |cause| &cause.smallest.decoded)
    }

    /// Describes the entry in plain text: its failure, input, evidence and suspect lines.
    fn text(self, known: &KnownFindings) -> String {
        let mut text = format!("{}\ninput: {}", headline(self.failure()), shown(self.decoded()));
        for step in self.finding.earlier_in_words() {
            let _ = write!(text, "\nonly after: {}", shown(&step));
        }
        if let Some(doubt) = known.doubt(self.finding, self.cause) {
            let _ = write!(text, "\n{}", shown(&doubt.to_string()));
        }
        for (label, value) in &self.failure().evidence {
            let _ = write!(text, "\n{}: {}", escape(label), shown(value));
        }
        if let Some(condition) = self.cause.and_then(Cause::condition) {
            let _ =
                write!(text, "\ncondition: {} ({})", shown(&condition.text), condition.support());
        }
        let explanation = self.cause.and_then(|it| it.explanation.as_ref());
        text.extend(explanation.and_then(|it| it.assurance()).map(|it| format!("\n{it}")));
        for (rank, suspect) in
            (1..).zip(self.cause.into_iter().flat_map(Cause::suspects).take(SUSPECTS))
        {
            let at = &suspect.location;
            let _ = write!(text, "\nsuspect {rank}: {} in {}", place(at), escape(&at.function));
        }
        if let Some(lead) = explanation.and_then(|it| it.leads().next()) {
            let _ = write!(
                text,
                "\nlead at {}:\n{}",
                place(&lead.location),
                shown(lead.diff.trim_end())
            );
        }
        self.cause.and_then(Cause::doubt).map_or(text.clone(), |doubt| format!("{text}\n{doubt}"))
    }
}

/// All that a report is written from.
#[derive(Debug)]
pub struct Report<'a> {
    pub target: &'a Target,
    pub store: &'a Store,
    pub known: &'a KnownFindings,
    pub groups: Groups<'a>,
    pub summary: Summary,
    pub items: Vec<Item<'a>>,
    /// The runs that a learned model suspects. Only HTML lists them.
    pub suspected: Vec<SuspectRun>,
    /// Which functions the campaign reached. It is only for HTML, and is `None` if it could not be
    /// worked out.
    pub reach: Option<&'a Reach>,
    /// The current build, unless the target does not build. A mutation score may have been measured on another build.
    pub build: Option<&'a BuildId>,
    pub scores: Vec<Score>,
    pub sources: Sources,
}

/// Returns the text of one report about several targets.
pub fn write_all(reports: &[Report<'_>], format: Format) -> Result<String> {
    match format {
        Format::Sarif | Format::SarifAll => sarif::log(reports, format, ""),
        Format::Junit => junit::suites(reports),
        Format::Html | Format::Markdown => Ok(html::page_of_all(reports)),
    }
}

impl<'a> Report<'a> {
    /// Returns the text of the report in `format`.
    pub fn write(&self, format: Format) -> Result<String> {
        match format {
            Format::Html => Ok(html::page(self)),
            Format::Sarif | Format::SarifAll => {
                sarif::log(slice::from_ref(self), format, &format!("{}/", self.target.name))
            }
            Format::Junit => junit::suites(slice::from_ref(self)),
            Format::Markdown => markdown::cause(self),
        }
    }

    /// Returns the number of open entries that `format` leaves out.
    pub fn left_out(&self, format: Format) -> usize {
        let is_left_out = |&entry: &Entry<'_>| format == Format::Sarif && self.is_accepted(entry);
        self.open_entries().into_iter().filter(is_left_out).count()
    }

    /// Returns why the campaign has checked little or nothing, if that is so. No format then shows it as green.
    pub fn doubt(&self) -> Option<String> {
        if self.build.is_none() {
            return Some("the target does not build".to_owned());
        } else if self.runs() == 0 && self.open_entries().is_empty() {
            return Some(NO_RUN.to_owned());
        }
        self.known.doubt_of_suppressed(self.runs(), |finding| finding.hits)
    }

    /// Returns whether a person has suppressed `entry`, or marked it as expected.
    fn is_accepted(&self, Entry { finding, cause }: Entry<'_>) -> bool {
        let mark = self.known.mark(finding, cause).or_else(|| self.known.mark(finding, None));
        self.known.is_suppressed(finding, cause)
            || mark.is_some_and(|mark| mark.verdict == Verdict::Expected)
    }

    /// Returns the reported entries with the root of `entry`, oldest first, if it is in a group. An
    /// accepted entry is never put with one that is not, so that it cannot hide that one.
    fn with_root_of(&self, entry: Entry<'_>) -> Vec<Entry<'a>> {
        let members = entry
            .cause
            .and_then(|it| self.groups.around(it))
            .into_iter()
            .flat_map(|it| &it.members);
        let is_reported =
            |cause: &Cause| self.items.iter().flat_map(|it| &it.causes).any(|it| it.id == cause.id);
        let entries = members
            .filter(|it| is_reported(it.1))
            .map(|&(finding, cause)| Entry { finding, cause: Some(cause) });
        entries.filter(|&it| self.is_accepted(it) == self.is_accepted(entry)).collect()
    }

    /// Returns whether `entry` is listed by itself, and not under an older entry with its root.
    fn leads(&self, entry: Entry<'_>) -> bool {
        self.with_root_of(entry).first().is_none_or(|it| it.id() == entry.id())
    }

    /// Returns the entries that are listed under `entry`.
    fn followers(&self, entry: Entry<'_>) -> Vec<Entry<'a>> {
        self.with_root_of(entry).into_iter().skip(1).filter(|_| self.leads(entry)).collect()
    }

    /// Returns the number of runs that the campaign has made, in all its builds.
    fn runs(&self) -> u64 {
        self.summary.history.points().last().map_or(self.summary.runs.total(), |point| point.runs)
    }

    /// Returns the oracles, most urgent first: those that have checked nothing, and then the broken
    /// ones.
    fn oracles(&self) -> Vec<&OracleCounts> {
        let mut oracles = Vec::from_iter(&self.summary.oracles);
        oracles.sort_by_key(|oracle| oracle.standing());
        oracles
    }

    /// Returns the entries of the findings that are not fixed.
    fn open_entries(&self) -> Vec<Entry<'_>> {
        self.items.iter().filter(|item| !item.finding.fixed).flat_map(Item::entries).collect()
    }

    /// Returns the oracle names of open findings that have no counts of verdicts, such as `panic`.
    /// Each name is listed once.
    fn uncounted(&self) -> Vec<&String> {
        let mut names = Vec::new();
        for name in self.open_entries().into_iter().map(|entry| &entry.finding.failure.oracle) {
            if !names.contains(&name) && self.summary.oracles.iter().all(|it| it.name != *name) {
                names.push(name);
            }
        }
        names
    }

    /// Returns the bytes of the input that the report shows for an entry.
    fn input(&self, Entry { finding, cause }: Entry<'_>) -> Option<Vec<u8>> {
        match cause {
            Some(cause) => self.store.cause_input(&cause.id, &cause.smallest.input_id),
            None => self.store.read_sample(&finding.id, &finding.input_id),
        }
    }
}

/// Returns one line that says what failed, and where.
fn headline(failure: &Failure) -> String {
    let at = failure.place.as_ref().map(|at| format!(" at {}:{}", short_name(&at.file), at.line));
    title(failure) + &at.unwrap_or_default()
}

/// Returns a user's value in a form that is safe to show: of a bounded length, and with no control
/// character but line breaks.
fn shown(value: &str) -> String {
    // XML has no way to write these two characters.
    escape_lines(&shorten(value, LONGEST_VALUE, "… (cut)"), "")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Encodes `bytes` as part of a URI.
fn percent_encoded(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, &byte| {
        let _ = match byte {
            b'/' | b'.' | b'-' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                write!(text, "{}", byte as char)
            }
            _ => write!(text, "%{byte:02X}"),
        };
        text
    })
}
