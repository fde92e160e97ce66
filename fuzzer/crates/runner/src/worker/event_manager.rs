//! Implements LibAFL's event manager for a worker. It sends new entries and solutions to the
//! supervisor, and receives imported inputs from the supervisor.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus};
use libafl::events::{
    Event, EventConfig, EventFirer, EventReceiver, EventWithStats, ProgressReporter, SendExiting,
};
use libafl::executors::ExitKind;
use libafl::inputs::BytesInput;
use libafl::state::{HasCorpus, HasSolutions, StdState};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::StdRand;
use oraclefuzz::abi::bump;
use oraclefuzz_feedback::{
    CoverageMetadata, FindingMetadata, NoTrimMetadata, SuspectMetadata, TraceMetadata,
};

use super::Link;
use crate::worker_link::printed_tail::MARK;
use crate::worker_link::protocol::{Order, Report};

pub type State =
    StdState<InMemoryCorpus<BytesInput>, BytesInput, StdRand, InMemoryCorpus<BytesInput>>;

/// The worker sends its recent inputs with only this many first hits of failures, so that a flood
/// of findings does not fill the pipe.
const HITS_WITH_HISTORY: u32 = 64;

/// The worker's event manager.
pub struct WorkerEventManager {
    link: &'static Link,
    /// Whether new entries are reported. They are not while the worker runs the corpus that the supervisor already has.
    pub reports_entries: bool,
    /// Whether the supervisor lacks the input that was imported last.
    is_adopting: bool,
    solutions_at_import: Option<CorpusId>,
    first_hits: u32,
}

impl WorkerEventManager {
    pub fn new(link: &'static Link) -> Self {
        Self {
            link,
            reports_entries: true,
            is_adopting: false,
            solutions_at_import: None,
            first_hits: 0,
        }
    }

    /// Sends the traces of the solutions that have been revisited, and removes those solutions from the state.
    pub fn send_traces(&self, state: &mut State) -> Result<(), Error> {
        while let Some(id) = state.solutions().first()
            && state.solutions().get(id)?.borrow().has_metadata::<TraceMetadata>()
        {
            let solution = state.solutions_mut().remove(id)?;
            if let (Some(input), Ok(FindingMetadata { hits })) =
                (solution.input(), solution.metadata())
            {
                self.link.send(&Report::Traced {
                    input: input.as_ref().clone(),
                    failed: hits.iter().map(|hit| hit.id).collect(),
                    features: solution.metadata::<TraceMetadata>()?.features.clone(),
                })?;
            }
        }
        Ok(())
    }

    fn send_newest_solution(&mut self, state: &State) -> Result<(), Error> {
        let id = state.solutions().last().ok_or_else(|| Error::empty("no solution was added"))?;
        let input = state.solutions().cloned_input_for_id(id)?.into_inner();
        let solution = state.solutions().get(id)?.borrow();
        if let Ok(suspect) = solution.metadata::<SuspectMetadata>() {
            return Ok(self.link.send(&Report::Suspect(input, suspect.clone()))?);
        }
        let (hits, mut recent) = (solution.metadata::<FindingMetadata>()?.hits.clone(), Vec::new());
        if hits.iter().any(|hit| hit.first) {
            (&*self.link.output).write_all(MARK)?;
            self.first_hits += 1;
            if self.first_hits <= HITS_WITH_HISTORY {
                recent = self.link.shared.journal.earlier();
            }
        }
        Ok(self.link.send(&Report::Solution { input, hits, recent })?)
    }

    /// Counts the edges of the entry that was just added, and sends the entry to the supervisor if `is_news` is set.
    fn count_newest(&self, state: &State, is_news: bool) -> Result<CorpusId, Error> {
        let id = state.corpus().last().ok_or_else(|| Error::empty("no entry was added"))?;
        let new_edges = state.corpus().get(id)?.borrow().metadata::<CoverageMetadata>()?.new_edges;
        bump(&self.link.shared.edges, new_edges as u64);
        if is_news {
            let input = state.corpus().cloned_input_for_id(id)?.into_inner();
            let run = self.link.shared.executions.load(Relaxed);
            self.link.send(&Report::Entry { input, has_new_edge: new_edges > 0, run })?;
        }
        Ok(id)
    }
}

impl EventFirer<BytesInput, State> for WorkerEventManager {
    fn fire(&mut self, state: &mut State, event: EventWithStats<BytesInput>) -> Result<(), Error> {
        match event.into_parts().0 {
            Event::NewTestcase { .. } => _ = self.count_newest(state, self.reports_entries)?,
            Event::Objective { .. } => self.send_newest_solution(state)?,
            _ => {}
        }
        Ok(())
    }

    fn should_send(&self) -> bool {
        true
    }
}

impl EventReceiver<BytesInput, State> for WorkerEventManager {
    fn try_receive(
        &mut self,
        state: &mut State,
    ) -> Result<Option<(EventWithStats<BytesInput>, bool)>, Error> {
        // LibAFL fires no event when an imported input becomes a solution, so this checks whether
        // the last import did.
        let solutions = state.solutions().peek_free_id();
        if self.solutions_at_import.take().is_some_and(|before| before != solutions) {
            self.send_newest_solution(state)?;
        }
        if self.link.shared.imports_begun.load(Relaxed) == self.link.shared.imports.load(Relaxed) {
            return Ok(None);
        }
        bump(&self.link.shared.imports_begun, 1);
        self.solutions_at_import = Some(solutions);
        let order = self.link.receive()?;
        self.is_adopting = matches!(order, Order::Adopt(_));
        let (Order::Import(input) | Order::Adopt(input)) = order else {
            return Err(Error::illegal_state("an order came in the middle of a job"));
        };
        let event = Event::NewTestcase {
            input: input.into(),
            observers_buf: None,
            exit_kind: ExitKind::Ok,
            corpus_size: 0,
            client_config: EventConfig::AlwaysUnique,
            forward_id: None,
        };
        Ok(Some((EventWithStats::with_current_time(event, 0), false)))
    }

    fn on_interesting(
        &mut self,
        state: &mut State,
        _: EventWithStats<BytesInput>,
    ) -> Result<(), Error> {
        let id = self.count_newest(state, self.is_adopting)?;
        // The worker that found an imported entry is the one that trims it.
        state.corpus().get(id)?.borrow_mut().add_metadata(NoTrimMetadata);
        Ok(())
    }
}

/// Reports nothing, because the supervisor reads progress from shared memory.
impl ProgressReporter<State> for WorkerEventManager {
    fn maybe_report_progress(&mut self, _: &mut State, _: Duration) -> Result<(), Error> {
        Ok(())
    }

    fn report_progress(&mut self, _: &mut State) -> Result<(), Error> {
        Ok(())
    }
}

/// Sends nothing, because the worker's `main` reports the worker's end.
impl SendExiting for WorkerEventManager {
    fn send_exiting(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn on_shutdown(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
