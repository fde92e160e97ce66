//! The power schedule, which chooses the corpus entry that is fuzzed next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::{AHashMap, AHashSet};
use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::inputs::BytesInput;
use libafl::schedulers::Scheduler;
use libafl::state::{HasCorpus, HasExecutions, HasRand};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::Rand;

use super::energy::{cost, crowd};
use super::jobs::job_of;
use crate::feedbacks::coverage::{CoverageMetadata, FocusMetadata};
use crate::feedbacks::judged::JudgedMetadata;
use crate::feedbacks::progress::is_flat;
use crate::feedbacks::steering::{Goal, SteeringMetadata};

/// An entry that is added outside a turn gets a random one of this many places in the queue.
const FIRST_PLACES: u64 = 100;
/// The share of time for an entry with a new edge. An entry that only changed how often an edge is taken has 1.
const NEW_EDGE_SHARE: u64 = 4;
/// The share of time for an entry that is the nearest to breaking some check.
const NEAREST_SHARE: u64 = 8;
/// An entry whose last turn found something gets this many further shares. They fade with each turn that finds nothing.
const FRUITFUL_SHARES: u64 = 16;
/// Once coverage is flat, the shares of an entry that an oracle judges are multiplied by this.
const JUDGED_SHARES: u64 = 8;

/// The shares of an entry that takes an edge of the focus are multiplied by this.
const FOCUS_SHARES: u64 = 64;
/// If there is a focus, a new entry outside it waits as if it had had about one turn.
const UNFOCUSED_DELAY: u64 = 100_000;
/// The most time that a new job is owed, which is about a hundred turns.
const LARGEST_DEBT: u64 = 10_000_000;

/// An entry's place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct QueueEntry {
    /// The time that the entry has had, divided by its share. The entry with the lowest value goes next.
    due: u64,
    /// Orders the entries that are equally due. An entry ranks by its place among the finds of one turn, earlier if it took
    /// several new edges, and last if it took none. Otherwise the hundreds of finds of a turn that sweeps a table would keep
    /// every rarer find waiting.
    sibling: u64,
    id: CorpusId,
    /// The number of turns in a row in which the entry has led to no new entry.
    turns_without_finds: u64,
}

/// The entries of one job.
#[derive(Debug, Default)]
struct Queue {
    entries: BinaryHeap<Reverse<QueueEntry>>,
    /// When the job's latest turn was due. An entry that joins the queue is due then.
    now: u64,
    /// The time that the job has had. The job with the least goes next.
    time: u64,
}

/// The turn that is in progress.
#[derive(Debug)]
struct Turn {
    ticket: QueueEntry,
    executions_before: u64,
    children: u64,
}

/// Shares time among the corpus entries, so that a slow entry cannot drag the campaign down.
///
/// An entry gets a larger share if it took a new edge, if it is the nearest to some failure, and
/// while mutating it keeps finding more. Time is counted in edges taken and is never read from a
/// clock, so a random seed gives the same campaign on every machine.
///
/// Entries with a [`JobMetadata`](crate::JobMetadata) share only their job's time, and all jobs get equal time.
///
/// The scheduler *retires* an entry that was kept only for being the nearest to a failure, once another entry is nearer.
/// A retired entry is removed from the corpus.
#[derive(Debug, Default)]
pub struct PowerScheduler {
    /// One queue for each job. A harness without jobs has one queue.
    queues: Vec<Queue>,
    /// The job of the latest turn. A new entry waits in that job's queue until its own job is known.
    job: usize,
    turn: Option<Turn>,
    nearest: AHashMap<Goal, CorpusId>,
    retired: Vec<BytesInput>,
    has_focus: bool,
}

impl PowerScheduler {
    /// Creates a scheduler with an empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the search has a [focus](crate::CoverageFeedback::with_focus). The entries outside it then wait.
    #[must_use]
    pub fn with_focus(self, has_focus: bool) -> Self {
        Self { has_focus, ..self }
    }

    /// Returns the inputs that were retired when the latest entry was chosen.
    pub fn retired(&self) -> &[BytesInput] {
        &self.retired
    }

    /// Ends the turn in progress, so that the runs until the next turn are charged to no entry. Call this before a stage
    /// that does not work on the current entry, such as a [`StructureStage`](crate::StructureStage).
    pub fn end_turn<S>(&mut self, state: &S) -> Result<(), Error>
    where
        S: HasCorpus<BytesInput> + HasExecutions + HasMetadata,
    {
        let Some(Turn { mut ticket, executions_before, children }) = self.turn.take() else {
            return Ok(());
        };
        let entry = state.corpus().get(ticket.id)?.borrow();
        ticket.turns_without_finds = if children > 0 { 0 } else { ticket.turns_without_finds + 1 };
        let is_favoured = is_flat(state) && entry.has_metadata::<JudgedMetadata>();
        let share = self.share(ticket.id, &entry).max(1)
            * if is_favoured { JUDGED_SHARES } else { 1 }
            * if entry.has_metadata::<FocusMetadata>() { FOCUS_SHARES } else { 1 }
            * (1 + FRUITFUL_SHARES / (1 + ticket.turns_without_finds / 4));
        let time = (state.executions() - executions_before) * cost(&entry);
        let job = job_of(&entry).unwrap_or(self.job);
        let has_moved = job != std::mem::replace(&mut self.job, job);
        let queue = self.queue();
        ticket.due =
            if has_moved { queue.now } else { ticket.due } + 1 + time * crowd(&entry) / share;
        queue.time += 1 + time;
        queue.entries.push(Reverse(ticket));
        Ok(())
    }

    /// Returns the queue of the latest turn's job. A job that has no entry waiting starts level with the others, so that
    /// it does not make up for all the time before it was known.
    fn queue(&mut self) -> &mut Queue {
        self.queues.resize_with(self.queues.len().max(self.job + 1), Queue::default);
        let least = self.neediest_job().map_or(0, |job| self.queues[job].time);
        let queue = &mut self.queues[self.job];
        if queue.entries.is_empty() {
            queue.time = queue.time.max(least.saturating_sub(LARGEST_DEBT));
        }
        queue
    }

    /// Returns the job that has had the least time, among those with an entry waiting.
    fn neediest_job(&self) -> Option<usize> {
        let waiting = self.queues.iter().enumerate().filter(|(_, queue)| !queue.entries.is_empty());
        waiting.min_by_key(|(_, queue)| queue.time).map(|(job, _)| job)
    }

    /// Queues the entries that the scheduler was not told of, as when a state is restored after a restart.
    #[cold]
    fn add_missing<S>(&mut self, state: &mut S) -> Result<(), Error>
    where
        S: HasCorpus<BytesInput> + HasExecutions + HasMetadata + HasRand,
    {
        let tickets = self.queues.iter().flat_map(|queue| &queue.entries);
        let queued = AHashSet::from_iter(tickets.map(|Reverse(ticket)| ticket.id));
        let missing = Vec::from_iter(state.corpus().ids().filter(|id| !queued.contains(id)));
        missing.into_iter().try_for_each(|id| self.on_add(state, id))
    }

    /// Returns the entry's share of time. It is 0 if the entry's only merit was to be the nearest to a failure, and
    /// another entry is nearer now.
    fn share(&self, id: CorpusId, entry: &Testcase<BytesInput>) -> u64 {
        let coverage = entry.metadata_map().get::<CoverageMetadata>();
        let steering = entry.metadata_map().get::<SteeringMetadata>();
        let judged = entry.metadata_map().get::<JudgedMetadata>();
        match (coverage, steering) {
            (_, Some(it)) if it.nearest.iter().any(|goal| self.nearest.get(goal) == Some(&id)) => {
                NEAREST_SHARE
            }
            _ if judged.is_some_and(|it| !it.features.is_empty()) => NEW_EDGE_SHARE,
            (Some(it), _) if it.new_edges > 0 => NEW_EDGE_SHARE,
            (_, Some(it)) if it.new_outcome => NEW_EDGE_SHARE,
            (Some(it), _) if it.features.is_empty() => 0,
            _ => 1,
        }
    }
}

impl<S> Scheduler<BytesInput, S> for PowerScheduler
where
    S: HasCorpus<BytesInput> + HasExecutions + HasMetadata + HasRand,
{
    fn on_add(&mut self, state: &mut S, id: CorpusId) -> Result<(), Error> {
        let (due, sibling) = match &mut self.turn {
            Some(turn) => {
                turn.children += 1;
                let entry = state.corpus().get(id)?.borrow();
                let coverage = entry.metadata_map().get::<CoverageMetadata>();
                let judged = entry.metadata_map().get::<JudgedMetadata>();
                let new_edges = coverage.map_or(0, |it| it.new_edges as u64);
                let new_edges =
                    new_edges.max(judged.is_some_and(|it| !it.features.is_empty()).into());
                (turn.ticket.due, turn.children.checked_div(new_edges.pow(2)).unwrap_or(u64::MAX))
            }
            None if state.corpus().get(id)?.borrow().has_metadata::<FocusMetadata>() => {
                (self.queue().now, 0)
            }
            // Each seed starts in another order. Otherwise an entry that kills the process would starve all behind it.
            None => (self.queue().now, state.rand_mut().next() % FIRST_PLACES),
        };
        if let Some(steering) =
            state.corpus().get(id)?.borrow().metadata_map().get::<SteeringMetadata>()
        {
            self.nearest.extend(steering.nearest.iter().map(|&goal| (goal, id)));
        }
        let is_focused = state.corpus().get(id)?.borrow().has_metadata::<FocusMetadata>();
        let due = due + if self.has_focus && !is_focused { UNFOCUSED_DELAY } else { 0 };
        self.queue().entries.push(Reverse(QueueEntry { due, sibling, id, turns_without_finds: 0 }));
        Ok(())
    }

    fn next(&mut self, state: &mut S) -> Result<CorpusId, Error> {
        self.end_turn(state)?;
        if self.queues.iter().map(|queue| queue.entries.len()).sum::<usize>()
            < state.corpus().count()
        {
            self.add_missing(state)?;
        }
        self.retired.clear();
        let ticket = loop {
            self.job = self.neediest_job().unwrap_or(0);
            let Reverse(ticket) =
                self.queue().entries.pop().ok_or_else(|| Error::empty("the corpus is empty"))?;
            if self.share(ticket.id, &state.corpus().get(ticket.id)?.borrow()) > 0 {
                break ticket;
            }
            self.retired.extend(state.corpus_mut().remove(ticket.id)?.input_mut().take());
        };
        self.queues[self.job].now = ticket.due;
        self.turn = Some(Turn { ticket, executions_before: *state.executions(), children: 0 });
        self.set_current_scheduled(state, Some(ticket.id))?;
        Ok(ticket.id)
    }

    fn set_current_scheduled(&mut self, state: &mut S, id: Option<CorpusId>) -> Result<(), Error> {
        *state.corpus_mut().current_mut() = id;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feedbacks::progress::ProgressMetadata;
    use crate::observers::counters::Feature;
    use crate::schedulers::energy::{CostMetadata, LookalikeMetadata, energy};
    use crate::schedulers::jobs::JobMetadata;
    use crate::test_state::{self, State};

    fn entry(new_edges: usize) -> Testcase<BytesInput> {
        let mut entry = Testcase::new(vec![0].into());
        entry.add_metadata(CoverageMetadata { features: vec![Feature(8)], new_edges });
        entry
    }

    fn with(
        mut entry: Testcase<BytesInput>,
        metadata: impl libafl_bolts::serdeany::SerdeAny,
    ) -> Testcase<BytesInput> {
        entry.add_metadata(metadata);
        entry
    }

    fn add(
        scheduler: &mut PowerScheduler,
        state: &mut State,
        entry: Testcase<BytesInput>,
    ) -> CorpusId {
        let id = state.corpus_mut().add(entry).unwrap();
        scheduler.on_add(state, id).unwrap();
        id
    }

    /// Plays many turns that find nothing, and returns the first entry's runs divided by the second's.
    fn ratio_of_runs(mut state: State, entries: [Testcase<BytesInput>; 2]) -> f64 {
        let (mut scheduler, mut runs) = (PowerScheduler::new(), [0.0; 2]);
        entries.into_iter().for_each(|entry| _ = add(&mut scheduler, &mut state, entry));
        for _ in 0..50_000 {
            let id = scheduler.next(&mut state).unwrap();
            let energy = energy(&state.corpus().get(id).unwrap().borrow());
            *state.executions_mut() += energy;
            runs[id.0] += energy as f64;
        }
        (runs[0] / runs[1]).round()
    }

    #[test]
    fn a_new_edge_earns_more_runs_and_a_slow_entry_or_a_lookalike_gets_fewer() {
        let ratio = |first, second| ratio_of_runs(test_state::seeded(1), [first, second]);
        assert_eq!(ratio(entry(1), entry(0)), NEW_EDGE_SHARE as f64);
        assert_eq!(ratio(entry(1), with(entry(1), CostMetadata { edges: 950 })), 10.0);
        assert_eq!(ratio(entry(1), with(entry(1), LookalikeMetadata { earlier: 10 })), 5.0);
    }

    #[test]
    fn a_job_with_one_entry_gets_as_many_runs_as_a_job_with_many() {
        let (mut scheduler, mut state) = (PowerScheduler::new(), test_state::seeded(1));
        add(&mut scheduler, &mut state, with(entry(0), JobMetadata(1)));
        (0..50).for_each(|_| _ = add(&mut scheduler, &mut state, with(entry(1), JobMetadata(0))));
        let mut turns_of_lone_entry = 0;
        for _ in 0..10_000 {
            turns_of_lone_entry += usize::from(scheduler.next(&mut state).unwrap().0 == 0);
            *state.executions_mut() += 1000;
        }
        assert!((4900..5100).contains(&turns_of_lone_entry), "{turns_of_lone_entry}");
    }

    #[test]
    fn a_judged_entry_is_favoured_only_once_coverage_is_flat() {
        let entries = || [with(entry(1), JudgedMetadata::default()), entry(1)];
        let mut state = test_state::seeded(1);
        state.add_metadata(ProgressMetadata { last_edge_at: 1 << 40, ..Default::default() });
        assert_eq!(ratio_of_runs(state, entries()), 1.0);
        let mut state = test_state::seeded(1);
        state.add_metadata(ProgressMetadata::default());
        assert_eq!(ratio_of_runs(state, entries()), JUDGED_SHARES as f64);
    }

    #[test]
    fn an_entry_is_retired_when_another_comes_nearer_to_its_failure() {
        let (scheduler, state) = (&mut PowerScheduler::new(), &mut test_state::seeded(1));
        let [_, nearer] = [b"far", b"hit"].map(|input| {
            let entry = with(Testcase::new(input.to_vec().into()), CoverageMetadata::default());
            add(
                scheduler,
                state,
                with(entry, SteeringMetadata { nearest: vec![Goal(0)], new_outcome: false }),
            )
        });
        let mut retired = Vec::new();
        for _ in 0..4 {
            assert_eq!(scheduler.next(state).unwrap(), nearer);
            retired.extend_from_slice(scheduler.retired());
        }
        assert_eq!((retired, state.corpus().count()), (vec![b"far".to_vec().into()], 1));
    }

    #[test]
    fn a_restored_corpus_is_queued_in_an_order_that_depends_only_on_the_seed() {
        let order = |seed| {
            let (mut scheduler, mut state) = (PowerScheduler::new(), test_state::seeded(seed));
            (0..20).for_each(|_| _ = state.corpus_mut().add(entry(1)).unwrap());
            Vec::from_iter((0..20).map(|_| scheduler.next(&mut state).unwrap()))
        };
        assert_eq!(AHashSet::from_iter(order(1)).len(), 20);
        assert_eq!(order(1), order(1));
        assert_ne!(order(1), order(2));
    }
}
