//! The JSON of `auto`.

use std::collections::BTreeMap;

use oraclefuzz_analysis::auto::{self, Basis, Report};
use oraclefuzz_feedback::Kind;
use oraclefuzz_project::generate::Generated;
use oraclefuzz_store::database::FindingId;
use serde::Serialize;

use super::path_text;

#[derive(Serialize)]
pub struct Auto<'a> {
    /// The subject's name and version.
    package: &'a str,
    /// The generated target, which every other command takes.
    target: &'a str,
    /// The target's source file.
    harness: String,
    /// The file of what has been learned about the target's calls.
    lessons: String,
    seed: u64,
    /// The runs of the search.
    executions: u64,
    /// The crate's safe functions: free, inherent, and those of its own traits.
    functions: Counts,
    /// The functions that the crate implements for other crates' traits.
    trait_methods: Counts,
    laws: Laws,
    /// The functions that were not called.
    skipped: Vec<Skipped<'a>>,
    /// The panics and the hangs that a lesson keeps from being findings.
    hidden: Vec<Skipped<'a>>,
    /// The findings whose programs were seen to fail, the surest first.
    findings: Vec<Finding<'a>>,
    /// The stored findings that have no such program.
    unconfirmed: Vec<Unconfirmed<'a>>,
    /// The number of findings that a suppression covers.
    suppressed: usize,
}

/// What `auto` prints for more than one package. The fields that [`Auto`] has too are sums over the packages.
#[derive(Serialize)]
pub struct Several<'a> {
    packages: &'a [Auto<'a>],
    /// Why each of the other packages was not fuzzed, by its name.
    errors: BTreeMap<&'a str, String>,
    executions: u64,
    functions: Counts,
    skipped: Vec<&'a Skipped<'a>>,
    findings: Vec<&'a Finding<'a>>,
}

impl<'a> Several<'a> {
    pub fn new(packages: &'a [Auto<'a>], errors: &'a [(String, anyhow::Error)]) -> Self {
        let sum = |of: fn(&Counts) -> usize| packages.iter().map(|it| of(&it.functions)).sum();
        Self {
            packages,
            errors: errors
                .iter()
                .map(|(name, error)| (name.as_str(), format!("{error:#}")))
                .collect(),
            executions: packages.iter().map(|it| it.executions).sum(),
            functions: Counts { public: sum(|it| it.public), called: sum(|it| it.called) },
            skipped: packages.iter().flat_map(|it| &it.skipped).collect(),
            findings: packages.iter().flat_map(|it| &it.findings).collect(),
        }
    }
}

#[derive(Serialize)]
struct Counts {
    public: usize,
    /// The number of those that some run was seen to call.
    called: usize,
}

#[derive(Serialize)]
struct Laws {
    promised: usize,
    /// The guesses that have not been dropped.
    guessed: usize,
    dropped: usize,
}

#[derive(Serialize)]
struct Skipped<'a> {
    function: &'a str,
    reason: &'a str,
}

#[derive(Serialize)]
struct Finding<'a> {
    id: &'a FindingId,
    kind: Kind,
    oracle: &'a str,
    /// The public path of the function that the finding is about.
    function: &'a str,
    /// The file of a standalone test that fails.
    program: String,
    /// Whether the broken law is only a guess.
    guess: bool,
    /// For a guess or a panic, the share of random cases that fail alike.
    failing_share: Option<f64>,
    /// What goes wrong in the program.
    detail: &'a str,
}

#[derive(Serialize)]
struct Unconfirmed<'a> {
    id: &'a FindingId,
    kind: Kind,
    oracle: &'a str,
    reason: &'a str,
}

impl<'a> Auto<'a> {
    pub fn new(generated: &'a Generated, report: &'a Report, seed: u64) -> Self {
        let counts = |auto::Counts { public, called }| Counts { public, called };
        let [promised, guessed, dropped] = report.laws;
        let findings = report.findings.iter().map(|it| Finding {
            id: &it.finding.id,
            kind: it.finding.failure.kind,
            oracle: &it.finding.failure.oracle,
            function: &it.function,
            program: path_text(&it.program),
            guess: it.basis == Basis::Guess,
            failing_share: it.share,
            detail: &it.detail,
        });
        let unconfirmed = report.unconfirmed.iter().map(|(it, reason)| Unconfirmed {
            id: &it.id,
            kind: it.failure.kind,
            oracle: &it.failure.oracle,
            reason,
        });
        Self {
            package: generated.package(),
            target: &generated.target.name,
            harness: path_text(generated.harness()),
            lessons: path_text(generated.lessons()),
            seed,
            executions: report.executions,
            functions: counts(report.functions),
            trait_methods: counts(report.trait_methods),
            laws: Laws { promised, guessed, dropped },
            skipped: report
                .skipped
                .iter()
                .map(|(function, reason)| Skipped { function, reason })
                .collect(),
            hidden: report
                .hidden
                .iter()
                .map(|(function, reason)| Skipped { function, reason })
                .collect(),
            findings: findings.collect(),
            unconfirmed: unconfirmed.collect(),
            suppressed: report.suppressed,
        }
    }
}
