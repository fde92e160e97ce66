//! Turns the stored findings of a generated harness into minimal programs, and keeps those that are seen to fail.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz::calls::lessons::wording;
use oraclefuzz::calls::protocol::{function_of, sort_of_law};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, escape, shorten};
use oraclefuzz_base::notices::note;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::generate::Generated;
use oraclefuzz_store::database::{Finding, Store};

use super::cases::{OBSERVED, UNOBSERVED, starting_with};
use super::learner::Learner;
use super::program::Ending;
use super::shrink::shrink;
use super::transcript::{Transcriber, message};
use super::{difference, program};

/// The findings share this time for shrinking, and each gets between a hundredth and a fifth of it.
const SHRINKING: Duration = Duration::from_secs(10);
/// The most characters of a value or a message in a finding's summary.
const LONGEST_VALUE: usize = 300;

/// What a finding rests on. The surest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Another version gives another result.
    Difference,
    /// Safe calls kill the process.
    Crash,
    /// A trait's promise is broken.
    Promise,
    /// A guessed law that nearly always holds is broken.
    Guess,
    /// A call panics, and its docs do not say that it may.
    Panic,
}

#[derive(Debug)]
pub struct Explained {
    pub finding: Finding,
    pub basis: Basis,
    /// The public path of the function that the finding is about.
    pub function: String,
    /// For a guess or a panic, the share of random cases that fail alike.
    pub share: Option<f64>,
    /// What goes wrong in the program.
    pub detail: String,
    pub statements: Vec<String>,
    /// The file of the program.
    pub program: PathBuf,
}

/// The findings that have a program which fails, and the others with the reason for each.
type Sorted = (Vec<Explained>, Vec<(Finding, String)>);

/// Explains `findings`. One that a new lesson covers is left out, and so is one that only repeats another.
pub fn all(
    generated: &Generated,
    built: &Built,
    store: &Store,
    learner: &mut Learner,
    findings: Vec<Finding>,
) -> Result<Sorted> {
    let (mut explained, mut unconfirmed, mut seen) =
        (Vec::<Explained>::new(), Vec::new(), BTreeSet::new());
    let time = SHRINKING / findings.len().clamp(5, 100) as u32;
    let ours = learner.hurried();
    let start = |library| Transcriber::start(&Built { library, ..ours.clone() }, &learner.signals);
    let mut versions = built
        .other
        .clone()
        .map(|other| anyhow::Ok([start(ours.library.clone())?, start(other)?]))
        .transpose()?;
    if !findings.is_empty() {
        note(format_args!("Shrinking {}.", counted(findings.len() as u64, "failure")));
    }
    for finding in findings {
        let input = store.read_sample(&finding.id, &finding.input_id).unwrap_or_default();
        let deadline = || learner.signals.within(Some(time));
        let outcome = match (finding.failure.kind, &mut versions) {
            _ if learner.signals.is_cut() => {
                Err("it was stopped before its program was written".to_owned())
            }
            (Kind::Difference, Some(versions)) => {
                of_difference(built, versions, &finding, &input, &seen, &deadline())?
            }
            (Kind::Difference, None) => Ok(None),
            _ => of_failure(learner, &finding, &input, time)?,
        };
        match outcome {
            Ok(new) => explained.extend(new.inspect(|it| _ = seen.insert(theme(it)))),
            Err(why) => unconfirmed.push((finding, why)),
        }
    }
    explained.sort_by(|a, b| {
        (a.basis, a.share, &a.function)
            .partial_cmp(&(b.basis, b.share, &b.function))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    let confirmed = confirm(generated, built, explained, &mut unconfirmed)?;
    Ok((confirmed, unconfirmed))
}

/// Returns what is the same for findings that repeat each other, such as those of one law in each form of an operator.
fn theme(it: &Explained) -> String {
    match it.basis {
        Basis::Difference => it.function.clone(),
        Basis::Promise | Basis::Guess => sort_of_law(&it.finding.failure.oracle),
        Basis::Panic => format!("{} {}", it.function, wording(message(&it.finding.failure))),
        Basis::Crash => it.finding.id.to_string(),
    }
}

/// An explanation, or `None` if the finding needs none, or the reason why there is none.
type Outcome = Result<Option<Explained>, String>;

fn of_difference(
    built: &Built,
    [ours, theirs]: &mut [Transcriber; 2],
    finding: &Finding,
    input: &[u8],
    seen: &BTreeSet<String>,
    deadline: &Deadline,
) -> Result<Outcome> {
    // With every observer on, a changed value is seen where it is made, and not in the calls that it reaches.
    let input = starting_with(OBSERVED, input);
    let runs = [ours.run(&input)?, theirs.run(&input)?];
    let function = match difference::between(&runs[0], &runs[1], seen) {
        Some((_, first)) if !seen.contains(&first.function) => first.function,
        _ if difference::between(&runs[0], &runs[1], &BTreeSet::new()).is_some() => {
            return Ok(Ok(None));
        }
        _ if runs.iter().any(|it| !it.failures.is_empty()) => {
            return Ok(Err("a version is slow or dies on its input".to_owned()));
        }
        _ => return Ok(Err("the two versions agree when it is replayed".to_owned())),
    };
    let mut compare = |input: &[u8]| {
        anyhow::Ok(difference::between(&ours.run(input)?, &theirs.run(input)?, seen))
    };
    let smallest =
        shrink(&input, deadline, |it| Ok(compare(it)?.filter(|it| it.1.function == function)))?;
    let explain = |(statements, difference::Difference { function, observer, results }): (_, _)| {
        let ([ours, theirs], other) = (
            results.map(|it| shorten(&it, LONGEST_VALUE, "…")),
            built.setup.against.as_deref().unwrap_or_default(),
        );
        let seen = observer.map(|it| format!("as {it} sees it afterwards, ")).unwrap_or_default();
        let detail = format!("{seen}this version gives {ours}, and {other} gives {theirs}");
        Some(Explained {
            finding: finding.clone(),
            basis: Basis::Difference,
            function,
            share: None,
            detail,
            statements,
            program: PathBuf::new(),
        })
    };
    Ok(smallest.map(explain).ok_or_else(|| "it differs only in some runs".to_owned()))
}

fn of_failure(
    learner: &mut Learner,
    finding: &Finding,
    input: &[u8],
    time: Duration,
) -> Result<Outcome> {
    let wanted = &finding.failure;
    let is_wanted = |it: &&Failure| {
        it.kind == wanted.kind
            && it.oracle == wanted.oracle
            && wording(message(it)) == wording(message(wanted))
    };
    // A new worker knows what the earlier findings have taught.
    learner.listen_to(learner.signals.clone());
    let plain = starting_with(UNOBSERVED, input);
    let input = if learner.run(&plain)?.failures.iter().any(|it| is_wanted(&it)) {
        plain
    } else {
        input.to_vec()
    };
    let run = learner.run(&input)?;
    let share = match run.failures.iter().find(is_wanted) {
        Some(failure) => learner.examine(&input, &run, failure)?,
        None if learner.has_lesson_for(wanted) => None,
        None => return Ok(Err("it does not fail when it is replayed".to_owned())),
    };
    let Some(share) = share else {
        let is_unexplained = wanted.kind.is_slow()
            && learner.run(&input)?.failures.iter().any(|it| it.kind.is_slow());
        return Ok(if is_unexplained {
            Err(format!(
                "{} is slow or huge, and no number is to blame",
                run.calls.last().map_or("a call", |it| function_of(&it.0))
            ))
        } else {
            Ok(None)
        });
    };
    let (deadline, first) =
        (learner.signals.within(Some(time)), run.calls.last().map(|it| it.0.clone()));
    let smallest = shrink(&input, &deadline, |input| {
        let run = learner.run(input)?;
        let Some(failure) = run.failures.iter().find(is_wanted).filter(|_| {
            wanted.kind == Kind::Oracle
                || run.failures.len() == 1 && run.calls.last().map(|it| &it.0) == first.as_ref()
        }) else {
            return Ok(None);
        };
        // A process that dies leaves no transcript.
        let statements = if wanted.kind.is_fault() {
            vec![learner.describe(input)?]
        } else {
            run.statements.clone()
        };
        Ok(Some((
            statements,
            (failure.clone(), run.calls.last().map(|it| it.0.clone()).unwrap_or_default()),
        )))
    })?;
    let Some((statements, (failure, last))) = smallest else {
        return Ok(Err("it fails only in some runs".to_owned()));
    };
    let why =
        failure.evidence.iter().find(|(label, _)| label == "why").map_or("", |(_, text)| text);
    let at = wanted.place.as_ref().map(|it| format!(" in {}", it.function)).unwrap_or_default();
    let (basis, about, detail) = match wanted.kind {
        Kind::Oracle if learner.is_guess(&wanted.oracle) => {
            (Basis::Guess, &wanted.oracle, why.to_owned())
        }
        Kind::Oracle => (Basis::Promise, &wanted.oracle, why.to_owned()),
        Kind::Panic => (Basis::Panic, &last, format!("it panics{at}: {}", message(&failure))),
        kind => (Basis::Crash, &last, format!("it ends in a {kind}{at}: {}", failure.key)),
    };
    let statements = program::one_to_a_line(&statements);
    let (function, detail) =
        (function_of(about).to_owned(), shorten(&detail, 2 * LONGEST_VALUE, "…"));
    let share = matches!(basis, Basis::Guess | Basis::Panic).then_some(share);
    Ok(Ok(Some(Explained {
        finding: finding.clone(),
        basis,
        function,
        share,
        detail,
        statements,
        program: PathBuf::new(),
    })))
}

impl Explained {
    /// Says in one line what does not hold.
    pub fn title(&self) -> String {
        match self.basis {
            Basis::Promise | Basis::Guess => self.finding.failure.oracle.clone(),
            Basis::Difference => format!("{} behaves differently", self.function),
            Basis::Panic => format!("{} panics", self.function),
            Basis::Crash => format!("{} crashes", self.function),
        }
    }

    /// Returns whether a program that has `printed` this has failed as the finding does.
    fn is_shown_by(&self, printed: &str) -> bool {
        match self.basis {
            Basis::Promise | Basis::Guess => printed.contains("panicked at tests/several/"),
            Basis::Panic => {
                printed.lines().any(|line| wording(line) == wording(message(&self.finding.failure)))
            }
            Basis::Crash => !printed.contains("panicked at"),
            Basis::Difference => true,
        }
    }
}

/// Builds and runs the programs, and saves those that fail, one for each theme. The others are added to `unconfirmed`.
fn confirm(
    generated: &Generated,
    built: &Built,
    all: Vec<Explained>,
    unconfirmed: &mut Vec<(Finding, String)>,
) -> Result<Vec<Explained>> {
    if all.is_empty() {
        return Ok(all);
    }
    note(format_args!(
        "Running {} under plain `cargo test`.",
        counted(all.len() as u64, "program")
    ));
    let source = |it: &Explained| {
        let claim = match it.basis {
            Basis::Promise => "A promised law is broken",
            Basis::Guess => "A guessed law is broken",
            _ => "A finding",
        };
        let heading = format!(
            "{claim} in {}: {}.\nHere, {}",
            generated.package(),
            escape(&it.title()),
            escape(&it.detail)
        );
        program::source(&heading, &it.statements)
    };
    let (target, sources) = (&generated.target, Vec::from_iter(all.iter().map(source)));
    let ends = |version| program::endings(target, &built.setup, version, &sources);
    let (here, there) =
        (ends(None)?, built.setup.against.as_deref().map(|it| ends(Some(it))).transpose()?);
    let (mut confirmed, mut seen) = (Vec::new(), BTreeSet::new());
    for (number, (mut it, source)) in all.into_iter().zip(&sources).enumerate() {
        if seen.contains(&theme(&it)) {
            continue;
        }
        let refusal = match (&here[number], there.as_ref().map(|it| &it[number])) {
            (Ending::Fails(printed), _) if !it.is_shown_by(printed) => {
                Some("its program fails in another way".to_owned())
            }
            (Ending::Fails(_), Some(other))
                if it.basis == Basis::Difference && *other != Ending::Passes =>
            {
                Some(format!("on the other version, its program {other}"))
            }
            (Ending::Fails(_), _) => None,
            (ending, _) => Some(format!("its program {ending}")),
        };
        if let Some(why) = refusal {
            unconfirmed.push((it.finding, why));
            continue;
        }
        it.program = program::path_of(target, &it.finding);
        write_whole(&it.program, source.as_bytes(), Durability::Kill)?;
        seen.insert(theme(&it));
        confirmed.push(it);
    }
    Ok(confirmed)
}
