//! Runs single inputs in a worker, so that one that crashes or hangs costs only that worker.

use std::time::Duration;

use anyhow::{Result, bail};
use oraclefuzz_feedback::Kind;
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::{EdgeId, Label, Locator, Recording, Symbols};

use crate::build::Built;
use crate::deadline::Deadline;
use crate::ipc::child::{self, Cause, Child, Death, Event, KILLS_AT_START};
use crate::ipc::protocol::{Blocks, Covered, HarnessInfo, Order, Probed, Replayed, Report, Taken};
use crate::limits::Limits;

/// How many times the timeout a traced run gets, if the input is known to finish untraced.
const TRACING_ALLOWANCE: u32 = 20;

/// A replayed input with its steps.
#[derive(Debug)]
pub struct Traced {
    pub run: Replayed,
    pub recording: Recording,
}

#[derive(Debug)]
pub struct Replayer {
    built: Built,
    deadline: Deadline,
    /// The last worker, and whether it lives.
    child: Child,
    alive: bool,
    /// What it printed, if it is dead.
    last_words: String,
    pub info: HarnessInfo,
    /// What the harness has warned of, each once.
    pub warnings: Vec<String>,
    /// Whether one of those was that an oracle could not do its job.
    pub has_warned: bool,
    /// The workers that have had to be replaced.
    pub restarts: u32,
    /// Whether a traced run logs its comparisons.
    pub logs_operands: bool,
}

impl Replayer {
    /// Starts a worker, and waits until it has loaded the harness.
    pub fn start(built: &Built) -> Result<Self> {
        Self::until(built, Deadline::default())
    }

    /// As `start`, but every call fails with `Cancelled` soon after `deadline` has passed.
    pub fn until(built: &Built, deadline: Deadline) -> Result<Self> {
        let (child, info) = spawn(built, &deadline)?;
        Ok(Self {
            built: built.clone(),
            deadline,
            child,
            alive: true,
            last_words: String::new(),
            info,
            warnings: Vec::new(),
            has_warned: false,
            restarts: 0,
            logs_operands: false,
        })
    }

    pub fn locator(&self) -> Result<Locator> {
        Ok(Locator::new(Symbols::load(&self.built.library.held_path())?, self.info.scope.clone()))
    }

    /// Runs `input` once.
    pub fn run(&mut self, input: &[u8]) -> Result<Replayed> {
        self.replay(input, false, self.built.setup.limits)
    }

    /// Runs `input` twice, and traces the second run, which first-time initialisation stays out of.
    /// If the two verdicts differ, the label is `unknown`.
    pub fn trace(&mut self, input: &[u8]) -> Result<Traced> {
        let first = self.run(input)?;
        let allowance = if self.alive { TRACING_ALLOWANCE } else { 1 };
        let timeout = self.built.setup.limits.timeout.saturating_mul(allowance);
        let mut run = self.replay(input, true, Limits { timeout, ..self.built.setup.limits })?;
        if run.label != first.label {
            run.withdraw_verdict();
        }
        run.is_unstable |= first.is_unstable || first.outputs != run.outputs;
        Ok(Traced { run, recording: self.child.shared().tape.read() })
    }

    /// The input as the harness decodes it.
    pub fn describe(&mut self, input: &[u8]) -> Result<String> {
        Ok(match self.ask(&Order::Describe(input.to_vec()), self.built.setup.limits)? {
            Event::Report(Report::Described(text)) => text,
            _ => "(decoding or printing it kills the process)".to_owned(),
        })
    }

    /// The end of what the subject printed for the last input.
    pub fn printed(&mut self) -> String {
        std::mem::take(&mut self.last_words) + &self.child.printed.take()
    }

    fn replay(&mut self, input: &[u8], traced: bool, limits: Limits) -> Result<Replayed> {
        let operands = traced && self.logs_operands;
        match self.ask(&Order::Replay { input: input.to_vec(), traced, operands }, limits)? {
            Event::Report(Report::Replayed(run)) => Ok(run),
            Event::Report(other) => bail!("a worker answered a replay with {other:?}"),
            Event::Died(death) => Ok(Replayed {
                label: Label::Fail,
                failures: death.failures(),
                cut_short: true,
                ..Replayed::default()
            }),
        }
    }

    /// Traces `inputs` once each, for as long as the worker lasts, and at least the first.
    pub fn probe(
        &mut self,
        inputs: &[Vec<u8>],
        timeout: Duration,
        sanitized: bool,
    ) -> Result<Vec<Probed>> {
        self.prepare(Limits { timeout, ..self.built.setup.limits })?;
        for input in inputs {
            self.child.queue(&Order::Probe { input: input.clone(), sanitized })?;
        }
        let mut runs = Vec::new();
        while runs.len() < inputs.len() && self.alive {
            runs.push(match self.answer()? {
                Event::Report(Report::Probed(run)) => run,
                Event::Report(Report::Poisoned(_)) if runs.is_empty() => {
                    return self.probe(inputs, timeout, sanitized);
                }
                Event::Report(Report::Poisoned(_)) => break,
                Event::Report(other) => bail!("a worker answered a probe with {other:?}"),
                Event::Died(death) if death.cause != Cause::Subject || death.fault.is_leak() => {
                    Probed { label: Label::Unknown, ..Probed::default() }
                }
                Event::Died(death) => Probed {
                    label: Label::Fail,
                    failures: death.failures(),
                    inside: Taken::on(&self.child.shared().tape),
                    outside: Vec::new(),
                },
            });
        }
        Ok(runs)
    }

    /// The edge into each function of the library, and the function's offset.
    pub fn functions(&mut self) -> Result<Vec<(EdgeId, u32)>> {
        match self.ask(&Order::Functions, self.built.setup.limits)? {
            Event::Report(Report::Functions(functions)) => Ok(functions),
            other => bail!("a worker answered with {other:?}"),
        }
    }

    pub fn blocks(&mut self) -> Result<Blocks> {
        match self.ask(&Order::Blocks, self.built.setup.limits)? {
            Event::Report(Report::Blocks(blocks)) => Ok(blocks),
            other => bail!("a worker answered with {other:?}"),
        }
    }

    /// Has a new worker run the next input.
    pub fn forget(&mut self) {
        self.alive = false;
    }

    /// The bytes that each run of `input` leaves behind, unless it dies of something else.
    pub fn weigh(&mut self, input: &[u8]) -> Result<Option<u64>> {
        let limits = self.built.setup.limits;
        let before = if self.alive { self.child.shared().counts.beat() } else { 0 };
        Ok(match self.ask(&Order::Weigh(input.to_vec()), limits)? {
            Event::Report(Report::Weighed(bytes)) => Some(bytes),
            Event::Died(death) if death.fault.kind == Kind::Memory => {
                // If one run is enough, it is no leak.
                let runs = self.child.shared().counts.beat().saturating_sub(before).div_ceil(2);
                (runs > 1).then(|| limits.memory / runs)
            }
            _ => None,
        })
    }

    /// What `input` would be kept in a corpus for, or the fault that it dies of.
    pub fn cover(&mut self, input: &[u8]) -> Result<Result<Covered, Box<Death>>> {
        match self.ask(&Order::Cover(input.to_vec()), self.built.setup.limits)? {
            Event::Report(Report::Covered(covered)) => Ok(Ok(covered)),
            Event::Report(other) => bail!("a worker answered with {other:?}"),
            Event::Died(death) => Ok(Err(death)),
        }
    }

    /// A death that may not be the input's doing counts only if it happens in a new worker too.
    fn ask(&mut self, order: &Order, limits: Limits) -> Result<Event> {
        match self.ask_once(order, limits)? {
            Event::Died(death) if death.cause != Cause::Subject || death.fault.is_leak() => {
                self.ask_once(order, limits)
            }
            Event::Report(Report::Poisoned(_)) => self.ask_once(order, limits),
            event => Ok(event),
        }
    }

    fn ask_once(&mut self, order: &Order, limits: Limits) -> Result<Event> {
        self.prepare(limits)?;
        self.child.send(order)?;
        self.child.linger();
        self.answer()
    }

    fn prepare(&mut self, limits: Limits) -> Result<()> {
        if !self.alive {
            (self.child, _) = spawn(&self.built, &self.deadline)?;
            (self.alive, self.restarts) = (true, self.restarts + 1);
        }
        self.child.printed.take();
        self.child.watch.limits = limits;
        Ok(())
    }

    fn answer(&mut self) -> Result<Event> {
        loop {
            let warning = match next_event(&mut self.child, &self.deadline)? {
                Event::Report(Report::Warning(text)) => {
                    self.has_warned = true;
                    text
                }
                Event::Report(Report::Unstable(name)) => unstable(&name),
                event => {
                    self.alive =
                        !matches!(event, Event::Died(_) | Event::Report(Report::Poisoned(_)));
                    self.last_words = match &event {
                        Event::Died(death) => death.printed.clone(),
                        Event::Report(_) => String::new(),
                    };
                    return Ok(event);
                }
            };
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

/// The warning for an output that is not compared.
pub fn unstable(name: &str) -> String {
    format!(
        "the output {name:?} is unstable: it differs between two runs of one version, and is then not compared"
    )
}

impl Replayed {
    /// Whether it fails only by a sanitizer's report, which a campaign need not have asked for.
    pub fn is_sanitizers_alone(&self) -> bool {
        !self.failures.is_empty()
            && self.failures.iter().all(|failure| failure.kind == Kind::Sanitizer)
    }

    /// Tells whether the subject's answer has changed, if it has one that is stable.
    pub fn outputs_hash(&self) -> Option<String> {
        let text = String::from_iter(self.outputs.iter().flat_map(|it| [&it.text, "\0"]));
        (!self.outputs.is_empty() && !self.is_unstable).then(|| input_id(text.as_bytes()))
    }

    /// Makes the run `unknown`, because its verdict cannot be relied on.
    pub fn withdraw_verdict(&mut self) {
        self.label = Label::Unknown;
        self.failures.clear();
    }
}

fn spawn(built: &Built, deadline: &Deadline) -> Result<(Child, HarnessInfo)> {
    let mut kills = 0;
    loop {
        deadline.check()?;
        let mut child = Child::spawn(built)?;
        match next_event(&mut child, deadline)? {
            Event::Report(Report::Ready(info)) => return Ok((child, info)),
            Event::Report(other) => bail!("a worker introduced itself with {other:?}"),
            Event::Died(death) if kills == KILLS_AT_START => return Err(death.at_start()),
            Event::Died(_) => kills += 1,
        }
    }
}

fn next_event(child: &mut Child, deadline: &Deadline) -> Result<Event> {
    loop {
        deadline.check()?;
        if let Some(event) = child.next()? {
            return Ok(event);
        }
        child::wait([&*child], true);
    }
}
