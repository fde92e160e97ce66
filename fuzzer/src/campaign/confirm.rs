//! Replays each new finding in fresh processes, beside the campaign and without holding it up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz_feedback::{Failure, Kind};

use super::findings::Index;
use crate::build::Built;
use crate::output::Output;
use crate::replayer::{Cancelled, Replayer};
use crate::store::Finding;
use crate::terminal::warn;

/// Catches a finding that fails half of the time 31 times in 32. Each replay costs a process.
const REPLAYS: u32 = 5;
/// How long the end of a campaign waits for one finding's replays. The next `run` makes them up.
const PATIENCE: Duration = Duration::from_millis(700);

#[derive(Clone, Debug)]
pub struct Request {
    pub finding: Index,
    pub failure: Failure,
    pub input: Vec<u8>,
}

#[derive(Debug)]
pub struct Confirmation {
    pub request: Request,
    /// As the last replay that failed met it.
    failure: Option<Failure>,
    decoded: Option<String>,
    outputs: Vec<Output>,
    printed: String,
    replays: u32,
    reproduced: u32,
}

impl Confirmation {
    /// The failure, if every replay met it.
    pub fn reliable(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|_| self.reproduced == self.replays)
    }

    pub fn apply(self, finding: &mut Finding) {
        (finding.decoded, finding.outputs, finding.printed) =
            (self.decoded, self.outputs, self.printed);
        (finding.replays, finding.reproduced) = (self.replays, self.reproduced);
    }
}

pub struct Confirmer {
    requests: Sender<Request>,
    confirmations: Receiver<Confirmation>,
    pending: usize,
    cancel: Arc<AtomicBool>,
}

impl Confirmer {
    pub fn start(built: &Built) -> Self {
        let ((requests, queue), (done, confirmations)) =
            (mpsc::channel::<Request>(), mpsc::channel());
        let cancel = Arc::new(AtomicBool::new(false));
        let (built, cancelled) = (built.clone(), cancel.clone());
        thread::spawn(move || {
            let start = || Replayer::cancellable(&built, cancelled.clone());
            queue.iter().all(|request| done.send(confirm(request, start)).is_ok())
        });
        Self { requests, confirmations, pending: 0, cancel }
    }

    pub fn request(&mut self, request: Request) {
        self.pending += usize::from(self.requests.send(request).is_ok());
    }

    /// A confirmation, if one is ready.
    pub fn next(&mut self) -> Option<Confirmation> {
        self.confirmations.try_recv().ok().inspect(|_| self.pending -= 1)
    }

    /// Answers every request that is left, cutting the replays short if they are slow.
    pub fn finish(&mut self) -> Vec<Confirmation> {
        let wait = |_| {
            self.confirmations.recv_timeout(PATIENCE).ok().or_else(|| {
                self.cancel.store(true, Relaxed);
                self.confirmations.recv().ok()
            })
        };
        (0..std::mem::take(&mut self.pending)).filter_map(wait).collect()
    }
}

fn confirm(request: Request, start: impl Fn() -> Result<Replayer>) -> Confirmation {
    let Request { failure, input, .. } = &request.clone();
    let mut result = Confirmation {
        request,
        failure: None,
        decoded: None,
        outputs: Vec::new(),
        printed: String::new(),
        replays: 0,
        reproduced: 0,
    };
    let mut replay_all = || {
        result.decoded = Some(start()?.describe(input)?);
        let is_slow = matches!(failure.kind, Kind::Timeout | Kind::Memory);
        for _ in 0..if is_slow { 1 } else { REPLAYS } {
            let mut replayer = start()?;
            let run = replayer.run(input)?;
            result.replays += 1;
            // Outputs from a run that passed would contradict the evidence.
            if let Some(again) = run.failures.into_iter().find(|again| failure.is(again)) {
                result.failure = Some(again);
                result.reproduced += 1;
                (result.outputs, result.printed) = (run.outputs, replayer.printed());
            }
        }
        anyhow::Ok(())
    };
    if let Err(error) = replay_all()
        && !error.is::<Cancelled>()
    {
        warn(format_args!("cannot replay a finding: {error:#}"));
    }
    result
}
