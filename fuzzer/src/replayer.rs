//! Runs single inputs in a worker, so that one that crashes or hangs costs only that worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail};
use oraclefuzz_feedback::Kind;
use oraclefuzz_trace::{Label, Locator, Recording, Symbols};

use crate::build::Built;
use crate::ipc::child::{self, Child, Event};
use crate::ipc::protocol::{HarnessInfo, Order, Replayed, Report};
use crate::limits::Limits;

/// How many times the timeout a traced run gets, if the input is known to finish untraced.
const TRACING_ALLOWANCE: u32 = 20;

/// The error of a replayer that was told to give up.
#[derive(Debug)]
pub struct Cancelled;

impl std::fmt::Display for Cancelled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the replay was cancelled")
    }
}

impl std::error::Error for Cancelled {}

/// A replayed input with its steps.
#[derive(Debug)]
pub struct Traced {
    pub run: Replayed,
    pub recording: Recording,
}

#[derive(Debug)]
pub struct Replayer {
    built: Built,
    cancel: Arc<AtomicBool>,
    /// The last worker, and whether it lives.
    child: Child,
    alive: bool,
    pub info: HarnessInfo,
    /// What the harness has warned of, each once.
    pub warnings: Vec<String>,
    /// Whether one of those was that an oracle could not do its job.
    pub has_warned: bool,
}

impl Replayer {
    /// Starts a worker, and waits until it has loaded the harness.
    pub fn start(built: &Built) -> Result<Self> {
        Self::cancellable(built, Arc::default())
    }

    /// As `start`, but every call fails with [`Cancelled`] soon after `cancel` is set.
    pub fn cancellable(built: &Built, cancel: Arc<AtomicBool>) -> Result<Self> {
        let mut child = Child::spawn(built)?;
        let Event::Report(Report::Ready(info)) = next_event(&mut child, &cancel)? else {
            bail!("a worker did not introduce itself");
        };
        Ok(Self {
            built: built.clone(),
            cancel,
            child,
            alive: true,
            info,
            warnings: Vec::new(),
            has_warned: false,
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
        self.child.take_printed()
    }

    fn replay(&mut self, input: &[u8], traced: bool, limits: Limits) -> Result<Replayed> {
        match self.ask(&Order::Replay { input: input.to_vec(), traced }, limits)? {
            Event::Report(Report::Replayed(run)) => Ok(run),
            Event::Report(other) => bail!("a worker answered a replay with {other:?}"),
            Event::Died(death) => {
                let failures =
                    death.witnessed.into_iter().map(|(_, failure)| failure).chain([death.fault]);
                Ok(Replayed {
                    label: Label::Fail,
                    failures: failures.collect(),
                    outputs: Vec::new(),
                    cut_short: true,
                })
            }
        }
    }

    fn ask(&mut self, order: &Order, limits: Limits) -> Result<Event> {
        if !self.alive {
            self.child = Self::cancellable(&self.built, self.cancel.clone())?.child;
        }
        self.child.take_printed();
        self.child.limits = limits;
        self.child.send(order)?;
        loop {
            let warning = match next_event(&mut self.child, &self.cancel)? {
                Event::Report(Report::Warning(text)) => {
                    self.has_warned = true;
                    text
                }
                Event::Report(Report::Unstable(name)) => unstable(&name),
                event => {
                    self.alive = !matches!(event, Event::Died(_));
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

    /// Makes the run `unknown`, because its verdict cannot be relied on.
    pub fn withdraw_verdict(&mut self) {
        self.label = Label::Unknown;
        self.failures.clear();
    }
}

fn next_event(child: &mut Child, cancel: &AtomicBool) -> Result<Event> {
    loop {
        if let Some(event) = child.next()? {
            return Ok(event);
        }
        child::wait([&*child], true);
        if cancel.load(Relaxed) {
            bail!(Cancelled);
        }
    }
}
