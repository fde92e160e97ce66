//! Replays each new finding in fresh processes, beside the campaign and without holding it up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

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
/// How long the end of a campaign waits for all the replays that are left, and for one that is
/// bound to be slow. The next `run` makes up for those that are cut short.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_IF_SLOW: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct Request {
    pub finding: Index,
    pub failure: Failure,
    pub input: Vec<u8>,
}

impl Request {
    fn is_slow(&self) -> bool {
        matches!(self.failure.kind, Kind::Timeout | Kind::Memory)
    }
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
    /// For each request that is not yet answered, whether it is slow.
    pending: VecDeque<bool>,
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
            queue.iter().all(|request| {
                cancelled.store(false, Relaxed);
                done.send(confirm(request, start)).is_ok()
            })
        });
        Self { requests, confirmations, pending: VecDeque::new(), cancel }
    }

    pub fn request(&mut self, request: Request) {
        let is_slow = request.is_slow();
        self.pending.extend(self.requests.send(request).ok().map(|()| is_slow));
    }

    /// A confirmation, if one is ready.
    pub fn next(&mut self) -> Option<Confirmation> {
        self.confirmations.try_recv().ok().inspect(|_| _ = self.pending.pop_front())
    }

    /// Answers every request that is left, cutting the replays short if they are slow.
    pub fn finish(&mut self) -> Vec<Confirmation> {
        let deadline = Instant::now() + PATIENCE;
        let wait = |is_slow| {
            let left = deadline.saturating_duration_since(Instant::now());
            let mut patience = if is_slow { left.min(PATIENCE_IF_SLOW) } else { left };
            loop {
                match self.confirmations.recv_timeout(patience) {
                    Err(RecvTimeoutError::Timeout) => self.cancel.store(true, Relaxed),
                    answer => return answer.ok(),
                }
                patience = Duration::from_millis(10);
            }
        };
        std::mem::take(&mut self.pending).into_iter().filter_map(wait).collect()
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
        for _ in 0..if result.request.is_slow() { 1 } else { REPLAYS } {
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
