//! Runs single inputs of a generated harness, and reads what each run says of its calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use oraclefuzz::abi::IN_SEQUENCE;
use oraclefuzz::calls::protocol::{self, Role};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::Built;
use oraclefuzz_runner::replayer::Replayer;

/// The first run of a process works out the harness's table, and gets this long.
const START_TIME: Duration = Duration::from_secs(20);

/// One entry of the harness's table.
#[derive(Clone, Debug)]
pub struct Entry {
    pub role: Role,
    /// The bytes that choose the entry.
    pub selector: [u8; 2],
    /// A type that the entry needs and that no entry makes.
    pub lacking: Option<String>,
}

/// A result that two versions should agree on.
#[derive(Clone, Debug)]
pub struct Shown {
    pub name: String,
    pub text: String,
    /// The expression that gives the result.
    pub probe: String,
    /// For an observer's result, the `Debug` text of the value that it looks at.
    pub inside: String,
    /// The number of statements that come before the expression.
    pub after: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub failures: Vec<Failure>,
    pub statements: Vec<String>,
    pub shown: Vec<Shown>,
    /// The two values of each `same!`.
    pub compared: Vec<String>,
    pub time: Duration,
    /// Whether the run has ended because a value is huge.
    pub is_huge: bool,
    /// The sites that passed.
    passed: Vec<u32>,
    /// Each call that was begun, with the name of each argument and the largest number in it.
    pub calls: Vec<(String, Vec<(String, u128)>)>,
}

pub struct Transcriber(Replayer);

/// Returns `built` with one more variable.
pub fn with_variable(built: &Built, name: &str, value: &str) -> Built {
    let mut environment = (*built.environment).clone();
    environment.insert(name.to_owned(), value.to_owned());
    Built { environment: Arc::new(environment), ..built.clone() }
}

impl Transcriber {
    /// Starts a worker for the main library of `built` alone.
    pub fn start(built: &Built, deadline: &Deadline) -> Result<Self> {
        let built = Built {
            other: None,
            sanitized: None,
            ..with_variable(built, protocol::TRANSCRIPT, "1")
        };
        Ok(Self(Replayer::until(&built, deadline.clone())?))
    }

    /// Returns the harness's entries by their names.
    pub fn entries(mut self) -> Result<BTreeMap<String, Entry>> {
        self.0.set_timeout(START_TIME);
        let run = self.0.run(&[])?;
        if let Some(failure) = run.failures.first() {
            bail!(
                "the harness fails before its first call, with a {}: {:?}",
                failure.kind,
                failure.evidence
            );
        }
        let entry = |text: &str| {
            let [role, selector, lacking] = Vec::from_iter(text.splitn(3, ' '))[..] else {
                return None;
            };
            let role = Role::CHOSEN.into_iter().find(|it| format!("{it:?}") == role)?;
            let lacking =
                (!lacking.is_empty()).then(|| Vec::from_iter(lacking.split_whitespace()).join(" "));
            Some(Entry { role, selector: selector.parse::<u16>().ok()?.to_le_bytes(), lacking })
        };
        let entries = run.outputs.into_iter().map(|it| Some((it.name, entry(&it.text)?)));
        entries
            .collect::<Option<_>>()
            .context("the harness does more than `calls.run()`, or its library is not this tool's")
    }

    pub fn run(&mut self, input: &[u8]) -> Result<Transcript> {
        // The empty input would list the entries.
        let start = Instant::now();
        let run = self.0.run(if input.is_empty() { &[0] } else { input })?;
        let mut transcript = Transcript {
            failures: run.failures,
            passed: run.passed,
            time: start.elapsed(),
            ..Transcript::default()
        };
        let (mut probe, mut inside) = (String::new(), String::new());
        for output in run.outputs {
            match output.name.as_str() {
                IN_SEQUENCE => {}
                protocol::STATEMENT => transcript.statements.push(output.text),
                protocol::HUGE => transcript.is_huge = true,
                protocol::PROBE => probe = output.text,
                protocol::INSIDE => inside = output.text,
                protocol::COMPARED => transcript.compared.push(output.text),
                protocol::PANIC => {
                    let (kind, evidence) = (Kind::Panic, vec![("message".to_owned(), output.text)]);
                    transcript.failures.push(Failure {
                        kind,
                        oracle: kind.to_string(),
                        key: String::new(),
                        place: None,
                        evidence,
                    });
                }
                _ => {
                    let (probe, inside, after) = (
                        std::mem::take(&mut probe),
                        std::mem::take(&mut inside),
                        transcript.statements.len(),
                    );
                    transcript.shown.push(Shown {
                        name: output.name,
                        text: output.text,
                        probe,
                        inside,
                        after,
                    });
                }
            }
        }
        for line in self.0.printed().lines().filter_map(|line| line.strip_prefix(protocol::CALLING))
        {
            let fields = Vec::from_iter(line.split('\t'));
            let sizes = fields[1..]
                .chunks_exact(2)
                .map(|it| (it[0].to_owned(), it[1].parse().unwrap_or(0)));
            transcript.calls.push((fields[0].to_owned(), sizes.collect()));
        }
        Ok(transcript)
    }

    /// Returns whether the run has passed the law `name`.
    pub fn has_passed(&self, run: &Transcript, name: &str) -> bool {
        self.0.has_passed(&run.passed, name)
    }

    /// Returns the statements that an input stands for, on one line, without running it.
    pub fn describe(&mut self, input: &[u8]) -> Result<String> {
        self.0.describe(input)
    }
}

/// Returns the message of a panic.
pub fn message(failure: &Failure) -> &str {
    failure.evidence.iter().find(|(label, _)| label == "message").map_or("", |(_, text)| text)
}
