//! Runs a harness for LibAFL without a system call.

pub mod supervisor;

use libafl::Error;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::inputs::HasTargetBytes;
use libafl::state::HasExecutions;
use libafl_bolts::tuples::{MatchName, RefIndexable};

use self::supervisor::Supervisor;
use crate::harness::Harness;
use crate::observers::counters::CountersObserver;
use crate::observers::oracle::OracleObserver;

/// Runs a [`Harness`] in this process. Its observers must include an [`OracleObserver`](crate::OracleObserver).
///
/// Unlike LibAFL's `InProcessExecutor`, it sets no timer and handles no signal. A failed oracle or a panic is an
/// ordinary result, but a crash ends the process and a hang blocks it. A [`Supervisor`] lets another process
/// deal with crashes and hangs.
#[derive(Debug)]
pub struct HarnessExecutor<OT, V = ()> {
    harness: Harness,
    observers: OT,
    supervisor: V,
    is_counting: bool,
    max_runs: u64,
}

impl<OT, V: Supervisor> HarnessExecutor<OT, V> {
    /// Creates an executor with no limit on its runs. Pass `()` to have no supervisor.
    pub fn new(harness: Harness, observers: OT, supervisor: V) -> Self {
        Self { harness, observers, supervisor, is_counting: true, max_runs: u64::MAX }
    }

    /// Makes the executor return `Error::ShuttingDown` in place of a run that would take the state's executions
    /// past `max_runs`. The fuzzer then stops at exactly that run, in whichever stage it is.
    pub fn set_max_runs(&mut self, max_runs: u64) {
        self.max_runs = max_runs;
    }

    /// Sets whether runs add to the state's executions and to [`Harness::counts`]. At first they do.
    pub fn set_counting(&mut self, on: bool) {
        self.harness.set_counting(on);
        self.is_counting = on;
    }

    pub(crate) fn harness(&self) -> Harness {
        self.harness
    }
}

impl<OT: MatchName, V: Supervisor> HarnessExecutor<OT, V> {
    #[inline]
    pub(crate) fn counters(&self) -> Result<&CountersObserver, Error> {
        CountersObserver::among(&self.observers)
    }

    #[inline]
    pub(crate) fn oracles(&self) -> Result<&OracleObserver, Error> {
        crate::oracles(&self.observers)
    }

    /// Returns the `Debug` text of `input` as the harness decodes it. The text is empty for a fatal input. Decoding and
    /// printing are instrumented too, so this clears the coverage.
    pub(crate) fn describe(&mut self, input: &[u8]) -> String {
        if self.supervisor.is_fatal(input) {
            return String::new();
        }
        let text = self.supervisor.watch_decoding(input, |input| self.harness.describe(input));
        CountersObserver::clear_among(&mut self.observers);
        text
    }
}

impl<EM, I, OT, S, V, Z> Executor<EM, I, S, Z> for HarnessExecutor<OT, V>
where
    I: HasTargetBytes,
    OT: MatchName,
    S: HasExecutions,
    V: Supervisor,
{
    #[inline]
    fn run_target(
        &mut self,
        _: &mut Z,
        state: &mut S,
        _: &mut EM,
        input: &I,
    ) -> Result<ExitKind, Error> {
        let (input, executions) =
            (input.target_bytes(), *state.executions() + u64::from(self.is_counting));
        if self.supervisor.should_stop() || executions > self.max_runs {
            return Err(Error::shutting_down());
        }
        // A skipped input counts too, or a harness that dies of every input would never reach the limit.
        *state.executions_mut() = executions;
        if self.is_counting {
            self.supervisor.count_run(&input);
        }
        if self.supervisor.is_fatal(&input) {
            return Ok(ExitKind::Crash);
        }
        let previous = crate::oracles(&self.observers)?.outcome();
        Ok(self.supervisor.watch_run(&input, previous, |input| self.harness.run(input)))
    }
}

impl<OT, V> HasObservers for HarnessExecutor<OT, V> {
    type Observers = OT;

    #[inline]
    fn observers(&self) -> RefIndexable<&OT, OT> {
        RefIndexable::from(&self.observers)
    }

    #[inline]
    fn observers_mut(&mut self) -> RefIndexable<&mut OT, OT> {
        RefIndexable::from(&mut self.observers)
    }
}
