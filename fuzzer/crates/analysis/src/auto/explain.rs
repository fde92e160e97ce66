//! Turns the stored findings of a generated harness into minimal programs, and keeps those that are seen to fail.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz::calls::lessons::wording;
use oraclefuzz::calls::protocol::{Role, function_of};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::{counted, escape, shorten};
use oraclefuzz_base::notices::note;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::{Built, PlainTests};
use oraclefuzz_project::generate::Generated;
use oraclefuzz_store::database::{Finding, Store};

use super::cases::UNOBSERVED;
use super::learner::Learner;
use super::shrink::shrink;
use super::transcript::{Transcriber, message};
use super::{difference, program};

/// Each finding is shrunk for at most this long.
const SHRINKING: Duration = Duration::from_secs(2);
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
    if !findings.is_empty() {
        note(format_args!("Shrinking {}.", counted(findings.len() as u64, "failure")));
    }
    for finding in findings {
        let input = store.read_sample(&finding.id, &finding.input_id).unwrap_or_default();
        let outcome = match finding.failure.kind {
            _ if learner.signals.is_cut() => {
                Err("it was stopped before its program was written".to_owned())
            }
            Kind::Difference => of_difference(built, learner, &finding, &input, &seen)?,
            _ => of_failure(learner, &finding, &input)?,
        };
        match outcome {
            Ok(new) => explained.extend(new.filter(|it| seen.insert(theme(it)))),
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
        Basis::Promise | Basis::Guess => format!(
            "{} {}",
            it.function,
            it.finding.failure.oracle.rsplit(')').next().unwrap_or_default()
        ),
        Basis::Crash | Basis::Panic => it.finding.id.to_string(),
    }
}

/// An explanation, or `None` if the finding needs none, or the reason why there is none.
type Outcome = Result<Option<Explained>, String>;

fn of_difference(
    built: &Built,
    learner: &Learner,
    finding: &Finding,
    input: &[u8],
    seen: &BTreeSet<String>,
) -> Result<Outcome> {
    let (ours, Some(other)) = (learner.hurried(), built.other.clone()) else { return Ok(Ok(None)) };
    let mut theirs =
        Transcriber::start(&Built { library: other, ..ours.clone() }, &learner.signals)?;
    let mut ours = Transcriber::start(&ours, &learner.signals)?;
    // With every observer on, a changed value is seen where it is made, and not in the calls that it reaches.
    let input = [&[0], input.get(1..).unwrap_or_default()].concat();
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
    let smallest = shrink(&input, &learner.signals.within(Some(SHRINKING)), |it| {
        Ok(compare(it)?.filter(|it| it.1.function == function))
    })?;
    let explain = |(statements, difference::Difference { function, results }): (_, _)| {
        let ([ours, theirs], other) = (
            results.map(|it| shorten(&it, LONGEST_VALUE, "…")),
            built.setup.against.as_deref().unwrap_or_default(),
        );
        let detail = format!("this version gives {ours}, and {other} gives {theirs}");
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

fn of_failure(learner: &mut Learner, finding: &Finding, input: &[u8]) -> Result<Outcome> {
    let (wanted, input) =
        (&finding.failure, [&[UNOBSERVED], input.get(1..).unwrap_or_default()].concat());
    let is_wanted = |it: &&Failure| {
        it.kind == wanted.kind
            && it.oracle == wanted.oracle
            && wording(message(it)) == wording(message(wanted))
    };
    // A new worker knows every lesson.
    learner.listen_to(learner.signals.clone());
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
        (learner.signals.within(Some(SHRINKING)), run.calls.last().map(|it| it.0.clone()));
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
        Kind::Oracle
            if learner.entries.get(&wanted.oracle).is_some_and(|it| it.role == Role::Guess) =>
        {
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

/// Builds and runs the programs, and saves those that fail. The others are added to `unconfirmed`.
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
            generated.package,
            escape(&it.title()),
            escape(&it.detail)
        );
        program::source(&heading, &it.statements)
    };
    let (target, sources, mut confirmed) =
        (&generated.target, Vec::from_iter(all.iter().map(source)), Vec::new());
    let tests = PlainTests::build(
        target,
        &built.setup,
        &Vec::from_iter(sources.iter().map(String::as_str)),
    )?;
    for (number, (mut it, source)) in all.into_iter().zip(sources).enumerate() {
        let refusal = match (tests.errors.get(&number), &tests.program) {
            (None, Some(tests)) => match program::failure(tests, number)? {
                Ok(printed) => (!it.is_shown_by(&printed))
                    .then(|| "its program fails in another way".to_owned()),
                Err(why) => Some(why.to_owned()),
            },
            (error, _) => {
                Some(format!("its program does not compile: {}", error.map_or("", String::as_str)))
            }
        };
        if let Some(why) = refusal {
            unconfirmed.push((it.finding, why));
            continue;
        }
        it.program = program::path_of(target, &it.finding);
        write_whole(&it.program, source.as_bytes(), Durability::Kill)?;
        confirmed.push(it);
    }
    Ok(confirmed)
}
