//! Finds the first commit or release in which a cause's smallest input fails.
//!
//! Each version is built with today's harness, in the target folder. A version is *bad* if the
//! input meets the cause's failure there, and *good* if its run ends without that failure.

mod changed_lines;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::escape;
use oraclefuzz_base::notices::note;
use oraclefuzz_campaign::proof::Prover;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::{self, Built, History};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::database::{Cause, Store};
use oraclefuzz_store::failure_summary::{symptom, title};

/// The name of the version that the user's files make up, with any change that is not committed or
/// not released.
pub const WORKING_FILES: &str = "the working files";

/// The result of a bisection.
#[derive(Debug)]
pub struct Bisected {
    /// The versions that may be the first bad one, newest first. There are several only if some
    /// were skipped.
    pub candidates: Vec<String>,
    /// The good version right before the first bad one, if that is known.
    pub last_good: Option<String>,
    /// Whether the failed check gives no verdict in `last_good`, so that the bug may only be hidden
    /// there.
    pub is_unjudged_before: bool,
    /// The versions that gave no verdict, each with the reason.
    pub skipped: Vec<(String, String)>,
}

impl Bisected {
    /// Returns the first bad version, unless skipped versions leave it open.
    pub fn first_bad(&self) -> Option<&str> {
        if let [only] = &self.candidates[..] { Some(only) } else { None }
    }
}

/// What the input does in one version.
#[derive(Debug)]
enum Verdict {
    Bad(Built),
    Good { built: Built, is_judged: bool },
    Skipped(String),
}

/// Bisects one cause.
pub struct Bisector<'a> {
    target: &'a Target,
    built: &'a Built,
    history: &'a History,
    cause: &'a Cause,
    input: Vec<u8>,
    deadline: &'a Deadline,
    /// The verdict on each version that has been tried.
    verdicts: BTreeMap<String, Verdict>,
}

impl<'a> Bisector<'a> {
    /// Prepares to bisect `cause`, which must fail in `built`.
    pub fn new(
        (target, built, store): (&'a Target, &'a Built, &Store),
        cause: &'a Cause,
        history: &'a History,
        deadline: &'a Deadline,
    ) -> Result<Self> {
        let id = &cause.id;
        ensure!(
            cause.caveat.is_none(),
            "{id} does not fail every time when its input runs alone, so no version could be called good"
        );
        ensure!(
            !oraclefuzz_store::confirmed::is_by_person(&cause.failure),
            "only a person has judged {id}, so no version could be called good; first state what is wrong as a `check!`"
        );
        let input = store.cause_input(id, &cause.smallest.input_id);
        let input = input.with_context(|| format!("the smallest input of {id} is lost"))?;
        Ok(Self { target, built, history, cause, input, deadline, verdicts: BTreeMap::new() })
    }

    pub fn bisect(&mut self) -> Result<Bisected> {
        let History { oldest, newest, .. } = self.history;
        let name = escape(&self.history.describe(oldest));
        match self.verdict(oldest)? {
            Verdict::Good { .. } => {}
            Verdict::Bad(_) => bail!("the input fails in {name} too; give --good an older version"),
            Verdict::Skipped(reason) => bail!("{name} cannot serve as the good version: {reason}"),
        }
        let (mut good, mut bad) = (vec![oldest.clone()], None::<String>);
        // The newest version comes first, because the bug may lie in changes that are newer still.
        let mut next = Some(newest.clone());
        let mut candidates = Vec::new();
        while let Some(version) = next {
            match self.verdict(&version)? {
                Verdict::Good { .. } => good.push(version),
                Verdict::Bad(_) => bad = Some(version),
                Verdict::Skipped(_) => {}
            }
            candidates = self.history.between(&good, bad.as_ref().unwrap_or(newest))?;
            next = candidates.iter().find(|it| !self.verdicts.contains_key(*it)).cloned();
        }
        candidates.retain(|it| Some(it) != bad.as_ref());
        candidates.insert(0, bad.clone().unwrap_or_else(|| WORKING_FILES.to_owned()));
        let last_good = match (&candidates[..], bad) {
            ([_], Some(bad)) => Some(self.history.before(&bad)?),
            ([_], None) => Some(newest.clone()),
            _ => None,
        };
        // The first parent of a merge may so far only be inferred to be good.
        let is_unjudged_before = match last_good.as_ref().map(|it| self.verdict(it)).transpose()? {
            Some(Verdict::Good { is_judged, .. }) => !is_judged,
            _ => false,
        };
        let last_good =
            last_good.filter(|it| matches!(self.verdicts.get(it), Some(Verdict::Good { .. })));
        let skipped = self.verdicts.iter().filter_map(|(version, verdict)| match verdict {
            Verdict::Skipped(reason) => Some((version.clone(), reason.clone())),
            _ => None,
        });
        Ok(Bisected { candidates, last_good, is_unjudged_before, skipped: skipped.collect() })
    }

    /// Returns the cause, with the suspect lines that the first bad version changed moved to the
    /// front. Returns `None` if that version is not known.
    pub fn reranked(&self, result: &Bisected) -> Result<Option<Cause>> {
        let built = |version: &str| match self.verdicts.get(version) {
            Some(Verdict::Bad(built) | Verdict::Good { built, .. }) => &built.library,
            _ => &self.built.library,
        };
        let Some((bad, good)) = result.first_bad().zip(result.last_good.as_deref()) else {
            return Ok(None);
        };
        let (mut cause, name) = (self.cause.clone(), self.history.describe(bad));
        let Some(explanation) = &mut cause.explanation else { return Ok(None) };
        let versions = changed_lines::Versions::of(built(good), built(bad))?;
        for suspect in &mut explanation.suspects {
            suspect.changed_in = versions.have_changed(&suspect.location).then(|| name.clone());
        }
        crate::triage::prefer_changed(explanation, &cause.failure);
        Ok(Some(cause))
    }

    /// Returns the verdict on `version`, which is built and tried only once.
    fn verdict(&mut self, version: &str) -> Result<&Verdict> {
        if !self.verdicts.contains_key(version) {
            let name = escape(&self.history.describe(version));
            note(format_args!("Trying {name}."));
            let needs_sanitizer = self.cause.failure.kind == Kind::Sanitizer;
            let verdict = build::at_version(self.target, self.built, version, needs_sanitizer)
                .map_err(|error| error.context("it does not build"))
                .and_then(|built| self.judge(built))
                .unwrap_or_else(|error| Verdict::Skipped(format!("{error:#}")));
            // A build that Ctrl-C has ended says nothing about its version.
            self.deadline.check()?;
            note(match &verdict {
                Verdict::Bad(_) => format!("{name} is bad."),
                Verdict::Good { .. } => format!("{name} is good."),
                Verdict::Skipped(reason) => format!("{name} is skipped: {}", escape(reason)),
            });
            self.verdicts.insert(version.to_owned(), verdict);
        }
        Ok(&self.verdicts[version])
    }

    /// Runs the input on `built`. The error says why the run gives no verdict.
    fn judge(&self, built: Built) -> Result<Verdict> {
        let failure = &self.cause.failure;
        let mut replayer = Replayer::isolated(&built, self.deadline.clone())?;
        let run = replayer.run(&self.input)?;
        let mut prover = Prover { replayer };
        let decoded = Some(&*self.cause.smallest.decoded);
        ensure!(
            prover.doubt_of_decoding(&self.input, decoded)?.is_none(),
            "the input decodes to another value"
        );
        if run.failures.iter().any(|it| is_same_failure(failure, it)) {
            return Ok(Verdict::Bad(built));
        }
        if let Some(ending) =
            run.failures.iter().find(|it| !it.kind.has_values() || it.oracle == failure.oracle)
        {
            bail!("the input meets another failure ({}), which may hide this one", title(ending));
        }
        let is_judged = failure.kind != Kind::Oracle
            || prover.replayer.has_passed(&run.passed, &failure.oracle);
        Ok(Verdict::Good { built, is_judged })
    }
}

/// Returns whether a version's failure looks like the cause's own. The same oracle may have failed
/// there with another symptom, or the same function with another panic.
fn is_same_failure(own: &Failure, other: &Failure) -> bool {
    let wording = |failure: &Failure| {
        let message =
            failure.evidence.iter().find(|it| failure.kind == Kind::Panic && it.0 == "message");
        message.map(|(_, text)| text.replace(|it: char| it.is_ascii_digit(), ""))
    };
    own.is_like(other) && symptom(own) == symptom(other) && wording(own) == wording(other)
}
