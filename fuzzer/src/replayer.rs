//! Runs single inputs in a worker, so that one that crashes or hangs costs only that worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail};
use oraclefuzz_trace::{Label, Locator, Recording, Symbols};

use crate::build::Library;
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
    library: Library,
    limits: Limits,
    cancel: Arc<AtomicBool>,
    /// The last worker, and whether it lives.
    child: Child,
    alive: bool,
    pub info: HarnessInfo,
}

impl Replayer {
    /// Starts a worker, and waits until it has loaded the harness.
    pub fn start(library: &Library, limits: Limits) -> Result<Self> {
        Self::cancellable(library, limits, Arc::default())
    }

    /// As `start`, but every call fails with [`Cancelled`] soon after `cancel` is set.
    pub fn cancellable(library: &Library, limits: Limits, cancel: Arc<AtomicBool>) -> Result<Self> {
        let mut child = Child::spawn(library, limits)?;
        let Event::Report(Report::Ready(info)) = next_event(&mut child, &cancel)? else {
            bail!("a worker did not introduce itself");
        };
        Ok(Self { library: library.clone(), limits, cancel, child, alive: true, info })
    }

    pub fn locator(&self) -> Result<Locator> {
        Ok(Locator::new(Symbols::load(&self.library.held_path())?, self.info.scope.clone()))
    }

    /// Runs `input` once.
    pub fn run(&mut self, input: &[u8]) -> Result<Replayed> {
        self.replay(input, false, self.limits)
    }

    /// Runs `input` twice, and traces the second run, which first-time initialisation stays out of.
    /// If the two verdicts differ, the label is `unknown`.
    pub fn trace(&mut self, input: &[u8]) -> Result<Traced> {
        let first = self.run(input)?;
        let allowance = if self.alive { TRACING_ALLOWANCE } else { 1 };
        let timeout = self.limits.timeout.saturating_mul(allowance);
        let mut run = self.replay(input, true, Limits { timeout, ..self.limits })?;
        if run.label != first.label {
            run.withdraw_verdict();
        }
        Ok(Traced { run, recording: self.child.shared().tape.read() })
    }

    /// The input as the harness decodes it.
    pub fn describe(&mut self, input: &[u8]) -> Result<String> {
        Ok(match self.ask(&Order::Describe(input.to_vec()), self.limits)? {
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
            *self = Self::cancellable(&self.library, self.limits, self.cancel.clone())?;
        }
        self.child.take_printed();
        self.child.limits = limits;
        self.child.send(order)?;
        let event = next_event(&mut self.child, &self.cancel)?;
        self.alive = !matches!(event, Event::Died(_));
        Ok(event)
    }
}

impl Replayed {
    /// Makes the run `unknown`, because its verdict cannot be relied on.
    pub fn withdraw_verdict(&mut self) {
        self.label = Label::Unknown;
        self.failures.clear();
    }
}

fn next_event(child: &mut Child, cancel: &AtomicBool) -> Result<Event> {
    loop {
        child::wait([&*child], true);
        if let Some(event) = child.next()? {
            return Ok(event);
        }
        if cancel.load(Relaxed) {
            bail!(Cancelled);
        }
    }
}
