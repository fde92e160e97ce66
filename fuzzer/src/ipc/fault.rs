//! Makes a failure of a worker's death.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use bytesize::ByteSize;
use oraclefuzz_feedback::{Failure, Kind, Place};
use oraclefuzz_trace::{Location, Symbols};

use super::shared::STACK_DEPTH;
use crate::limits::Limits;

/// The frames shown as evidence.
const SHOWN_FRAMES: usize = 8;

/// A limit for which the supervisor ended a worker.
#[derive(Clone, Copy, Debug)]
pub enum Breach {
    Time,
    Memory,
}

/// What a dead worker left behind.
#[derive(Debug)]
pub struct Remains<'a> {
    pub status: ExitStatus,
    /// As its own handler saw it.
    pub signal: Option<i32>,
    pub breach: Option<Breach>,
    pub stack: Vec<u32>,
    pub printed: &'a str,
}

impl Remains<'_> {
    pub fn failure(&self, symbols: &Symbols, limits: Limits) -> Failure {
        let frames: Vec<Location> = self.stack.iter().filter_map(|&at| symbols.blame(at)).collect();
        let at =
            |kind, key: &str| Failure::unnamed(kind, key, frames.first().cloned().map(Place::from));
        let (refusal, cycle) = (self.refused_allocation(), self.recursion(symbols));
        let failure = match (self.breach, self.signal.or(self.status.signal())) {
            (Some(Breach::Time), _) => at(Kind::Timeout, "").with(
                "cause",
                format!("a run took over {}", humantime::format_duration(limits.timeout)),
            ),
            (Some(Breach::Memory), _) => at(Kind::Memory, "")
                .with("cause", format!("the process took over {}", ByteSize(limits.memory))),
            (None, None) => {
                at(Kind::Exit, "").with("cause", format!("the process ended with {}", self.status))
            }
            (None, Some(libc::SIGABRT)) if refusal.is_some() => {
                at(Kind::Memory, "").with("cause", refusal.unwrap_or_default())
            }
            (None, Some(libc::SIGSEGV)) if cycle.is_some() => {
                Failure::unnamed(Kind::Crash, "stack overflow", cycle.map(Place::from))
                    .with("cause", "the stack overflowed")
            }
            (None, Some(signal)) => {
                let name = signal_hook::low_level::signal_name(signal)
                    .map_or(format!("signal {signal}"), Into::into);
                at(Kind::Crash, &name).with("cause", format!("the process was killed by {name}"))
            }
        };
        let shown = frames.iter().take(SHOWN_FRAMES).map(|at| format!("{} at {at}", at.function));
        match shown.collect::<Vec<_>>().join("\n") {
            none if none.is_empty() => failure,
            stack => failure.with("stack", stack),
        }
    }

    /// What std prints before it aborts for want of memory.
    fn refused_allocation(&self) -> Option<&str> {
        self.printed.lines().rev().take(100).find(|line| line.starts_with("memory allocation of "))
    }

    /// A call of the recursion that fills the stack, if one does. It is the same call wherever in
    /// the cycle the stack ran out.
    fn recursion(&self, symbols: &Symbols) -> Option<Location> {
        let repeats = |call: &&u32| self.stack.iter().filter(|other| other == call).count() > 2;
        let cycle = self.stack.iter().filter(repeats).filter_map(|&call| symbols.blame(call));
        cycle
            .min_by_key(|at| (at.function.clone(), at.line))
            .filter(|_| self.stack.len() == STACK_DEPTH)
    }
}
