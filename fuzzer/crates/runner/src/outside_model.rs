//! Asks another program for verdicts on runs, in lines of JSON. `docs/outside-models.md` defines the protocol.

mod pipes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_base::display::shorten;
use oraclefuzz_base::formats::settings::PROGRAM_PREFIX;
use oraclefuzz_trace::dataset::{Row, input_id};
use oraclefuzz_trace::{BuildId, Label, Observation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::pipes::Pipes;

const PROTOCOL: u64 = 1;
/// The time for one answer, unless the user gives another.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Starting and training may take this many times as long as one answer.
const STARTING: u32 = 6;
const TRAINING: u32 = 360;
/// A program that has failed this many times in a row is not started again.
const MOST_FAILURES: u32 = 3;
/// The most characters that are kept of a program's own words.
const LONGEST_NOTE: usize = 500;
/// The fields of a dataset's row that tell of its label, which a program is never sent.
const TELLING: [&str; 6] = ["label", "label_source", "failed", "origin", "weight", "cut_short"];

/// How to start a program, and what to tell it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The command as the user gave it.
    pub command: String,
    folder: PathBuf,
    timeout: Duration,
}

impl Program {
    /// Returns the program that a model's `name` stands for, or `None` if the name is that of a file.
    pub fn named(name: &Path, timeout: Option<Duration>) -> Result<Option<Self>> {
        let Some(command) = name.to_str().and_then(|it| it.strip_prefix(PROGRAM_PREFIX)) else {
            ensure!(
                timeout.is_none(),
                "--model-timeout is for a model that is a program, as in '{PROGRAM_PREFIX}python3 judge.py'"
            );
            return Ok(None);
        };
        let words =
            shlex::split(command).context("the model's command has a quote that is left open")?;
        ensure!(
            !words.is_empty(),
            "name a command after {PROGRAM_PREFIX}, as in '{PROGRAM_PREFIX}python3 judge.py'"
        );
        let (folder, timeout) = (std::env::current_dir()?, timeout.unwrap_or(DEFAULT_TIMEOUT));
        Ok(Some(Self { command: command.trim().to_owned(), folder, timeout }))
    }
}

/// What a program says of one run.
#[derive(Clone, Debug, Deserialize)]
pub struct Verdict {
    /// It is `None` if the program does not know.
    pub probability: Option<f64>,
    pub note: Option<String>,
}

/// A program that judges runs. It is started again if it dies or stalls.
#[derive(Debug)]
pub struct OutsideModel {
    program: Program,
    hello: Value,
    pipes: Option<Pipes>,
    /// The number of times in a row that the program has failed.
    failures: u32,
    /// Whether the program takes runs to learn from.
    pub learns: bool,
    /// Whether the program has learned something that a new start would lose.
    has_learned: bool,
}

impl OutsideModel {
    /// Prepares to judge runs of one build of `target`. The program starts with the first request.
    pub fn new(program: &Program, target: &str, build: &BuildId) -> Self {
        let hello =
            json!({ "type": "hello", "protocol": PROTOCOL, "target": target, "build_id": build });
        Self {
            program: program.clone(),
            hello,
            pipes: None,
            failures: 0,
            learns: false,
            has_learned: false,
        }
    }

    /// Starts the program, unless it is running.
    pub fn start(&mut self) -> Result<()> {
        self.talk(|_, _| Ok(()))
    }

    /// Gives the program one run to learn from.
    pub fn learn(&mut self, run: &Observation, label: Label) -> Result<()> {
        let message = json!({ "type": "learn", "label": label, "run": as_json(run)? });
        let sent = self.talk(|pipes, timeout| pipes.send(&message, timeout));
        self.has_learned = true;
        sent
    }

    /// Has the program train on the runs that it was given.
    pub fn train(&mut self) -> Result<()> {
        self.talk(|pipes, timeout| {
            ask(pipes, &json!({ "type": "train" }), timeout.saturating_mul(TRAINING)).map(drop)
        })
    }

    /// Asks about one run. After an error the verdict is unknown, and the next run may be asked about.
    pub fn judge(&mut self, run: &Observation) -> Result<Verdict> {
        let message = json!({ "type": "judge", "run": as_json(run)? });
        let verdict = self.talk(|pipes, timeout| {
            let answer = ask(pipes, &message, timeout)?;
            ensure!(
                answer.get("id").is_none_or(|id| *id == message["run"]["id"]),
                "its answer has the `id` of another run"
            );
            ensure!(answer.get("probability").is_some(), "its answer has no `probability`");
            let Verdict { probability, note } =
                Verdict::deserialize(answer).context("its answer is no verdict")?;
            ensure!(
                probability.is_none_or(|it| (0.0..=1.0).contains(&it)),
                "it gave a probability outside 0 to 1"
            );
            Ok(Verdict { probability, note: note.map(|it| shorten(&it, LONGEST_NOTE, "…")) })
        })?;
        self.failures = 0;
        Ok(verdict)
    }

    /// Returns whether the program will not be asked again.
    pub fn is_given_up(&self) -> bool {
        self.pipes.is_none() && (self.has_learned || self.failures >= MOST_FAILURES)
    }

    /// Does one exchange with the running program. After an error the program is ended, since a late answer would otherwise be
    /// taken for that to the next run.
    fn talk<T>(&mut self, exchange: impl FnOnce(&mut Pipes, Duration) -> Result<T>) -> Result<T> {
        ensure!(!self.is_given_up(), "the model {:?} is not started again", self.program.command);
        let running = self.pipes.take().map_or_else(|| self.greeted(), Ok);
        let result = running.and_then(|mut pipes| {
            let answer = exchange(&mut pipes, self.program.timeout)?;
            self.pipes = Some(pipes);
            Ok(answer)
        });
        self.failures += u32::from(result.is_err());
        result.with_context(|| format!("the model {:?} failed", self.program.command))
    }

    fn greeted(&mut self) -> Result<Pipes> {
        let Program { command, folder, timeout } = &self.program;
        let mut pipes = Pipes::start(&shlex::split(command).unwrap_or_default(), folder)?;
        let answer = exchange(&mut pipes, &self.hello, timeout.saturating_mul(STARTING))?;
        ensure!(
            answer["protocol"] == PROTOCOL,
            "its first answer must be {{\"protocol\": {PROTOCOL}}}"
        );
        self.learns = answer["learns"] == true;
        Ok(pipes)
    }
}

/// Makes an [`exchange`], unless the program has printed something that would be taken for the answer.
fn ask(pipes: &mut Pipes, message: &Value, timeout: Duration) -> Result<Value> {
    ensure!(pipes.is_quiet(), "it printed a line that answers no message; it should log to stderr");
    exchange(pipes, message, timeout)
}

/// Sends a message and returns the answer, which must be an object that names no error.
fn exchange(pipes: &mut Pipes, message: &Value, timeout: Duration) -> Result<Value> {
    pipes.send(message, timeout)?;
    let line = pipes.receive(timeout)?;
    match serde_json::from_slice::<Value>(&line).ok().filter(Value::is_object) {
        None => bail!(
            "it printed {:?}, which is no JSON object; it should log to stderr",
            shorten(&String::from_utf8_lossy(&line), 80, "…")
        ),
        Some(answer) => match answer["error"].as_str() {
            Some(error) => bail!("it says: {}", shorten(error, LONGEST_NOTE, "…")),
            None => Ok(answer),
        },
    }
}

/// Returns a run as a dataset's row holds it, without any sign of its label.
fn as_json(run: &Observation) -> Result<Value> {
    let mut row =
        serde_json::to_value(Row { id: input_id(&run.input), run: run.clone(), ..Row::default() })?;
    row.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !TELLING.contains(&name.as_str())));
    Ok(row)
}
