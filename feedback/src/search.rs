//! Puts all the parts together into the search that `cargo oraclefuzz run` makes.

pub mod bounds;
pub mod builder;

use std::fmt;
use std::time::Duration;

use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::feedbacks::{EagerOrFeedback as Or, FastAndFeedback, Feedback};
use libafl::fuzzer::NopInputFilter;
use libafl::inputs::{BytesInput, BytesInputConverter};
use libafl::schedulers::Scheduler;
use libafl::stages::Stage;
use libafl::{Error, Evaluator, Fuzzer, HasMetadata, HasScheduler, StdFuzzer};
use libafl_bolts::rands::Rand;
use libafl_bolts::tuples::tuple_list_type;

use self::bounds::{SearchManager, SearchState};
use crate::{
    AdmittedFeedback, BoundaryStage, ByteMutator, CombinationFeedback, ComparisonStage,
    ConstantStage, CountersObserver, CoverageFeedback, CustomMutatorStage, FieldStage,
    GrammarStage, GrowthStage, Harness, HarnessExecutor, HavocStage, InvariantFeedback, JobStage,
    JudgedFeedback, NoTrimMetadata, OracleObjective, OracleObserver, OutputFeedback, PickStage,
    PowerScheduler, ProgressFeedback, RarityFeedback, RevisitStage, SteeringFeedback,
    StructureStage, SuggestionStage, Supervisor, TraceObserver, TrimStage,
};

/// At first an input may have this many bytes more than the shortest input that the harness can decode.
const FIRST_LEN: usize = 8;
/// The stages between turns wait for this many runs, in which the others find the shallow bugs and the first valid inputs.
const SHALLOW_RUNS: u64 = 50_000;
/// [`Search::run`] has the event manager report progress this often, as LibAFL's own loop does.
const REPORT_EVERY: Duration = Duration::from_secs(15);

type Observers = tuple_list_type!(OracleObserver, CountersObserver, TraceObserver);
type Keeping = Or<
    CoverageFeedback,
    Or<JudgedFeedback, Or<SteeringFeedback, Or<InvariantFeedback, OutputFeedback>>>,
>;
type Noting<F> = Or<ProgressFeedback, Or<RarityFeedback, Or<CombinationFeedback, F>>>;
type Feedbacks<F> = Or<FastAndFeedback<AdmittedFeedback, Keeping>, Noting<F>>;
type Objectives<O> = Or<OracleObjective<CountersObserver>, Or<ProgressFeedback, O>>;

type Stages = tuple_list_type!(
    GrowthStage,
    JobStage,
    TrimStage,
    ComparisonStage<BytesInput>,
    BoundaryStage<BytesInput>,
    ConstantStage,
    FieldStage,
    HavocStage<ByteMutator>,
    GrammarStage,
    CustomMutatorStage<ByteMutator>,
    PickStage<BytesInput>
);
/// These stages run between turns, and their time is charged to no entry.
type StagesBetweenTurns = tuple_list_type!(SuggestionStage, StructureStage);
/// A harness with its own mutator may rely on getting no other inputs, so it has only these stages. A grammar is the
/// user's own wish.
type CustomStages = tuple_list_type!(
    GrowthStage,
    ComparisonStage<BytesInput>,
    GrammarStage,
    CustomMutatorStage<ByteMutator>,
    PickStage<BytesInput>
);

/// The whole search: a LibAFL fuzzer, its executor and its stages. A [`SearchBuilder`](crate::SearchBuilder) makes one.
///
/// The state and the event manager are yours, and are passed to each call. Solutions gather in the state, with
/// [`FindingMetadata`](crate::FindingMetadata) and [`TraceMetadata`](crate::TraceMetadata).
pub struct Search<F = (), O = (), V = ()> {
    harness: Harness,
    fuzzer:
        StdFuzzer<PowerScheduler, Feedbacks<F>, BytesInputConverter, NopInputFilter, Objectives<O>>,
    executor: HarnessExecutor<Observers, V>,
    stages: Stages,
    custom_stages: CustomStages,
    between_turns: StagesBetweenTurns,
    /// The state's executions from which the stages between turns run.
    deep_from: u64,
    revisit: RevisitStage<BytesInput>,
    min_len: usize,
    max_len: usize,
    max_runs: u64,
    hurries: bool,
    phase: Phase,
    retired: Vec<BytesInput>,
}

/// Says what the next step of a search does.
#[derive(Debug)]
enum Phase {
    /// The step runs the shortest input of zeros that the harness can decode.
    Zeros,
    /// The step runs this random input.
    Random(Vec<u8>),
    /// The step gives a corpus entry a turn.
    Turns,
}

impl<F, O, V> fmt::Debug for Search<F, O, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search").field("phase", &self.phase).finish_non_exhaustive()
    }
}

impl<F, O, V: Supervisor> Search<F, O, V> {
    /// Runs a seed input, which enters the corpus if it does something new.
    ///
    /// A seed is never trimmed or cut, is always shown to the sanitizer, and runs even when the limit on runs has been reached.
    pub fn add_seed<S, EM>(
        &mut self,
        state: &mut S,
        manager: &mut EM,
        input: Vec<u8>,
    ) -> Result<(), Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        let was_sanitizing_all = self.harness.is_sanitizing_all();
        self.harness.set_sanitizing_all(true);
        let added = self.add(state, manager, input);
        self.harness.set_sanitizing_all(was_sanitizing_all);
        added.map(drop)
    }

    /// Runs an input that an earlier or another process has already counted, so this run is not counted. The input is never
    /// trimmed. Returns the id of the input's corpus entry, if it got one.
    pub fn add_known<S, EM>(
        &mut self,
        state: &mut S,
        manager: &mut EM,
        input: Vec<u8>,
    ) -> Result<Option<CorpusId>, Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        self.executor.set_counting(false);
        let added = self.add(state, manager, input);
        self.executor.set_counting(true);
        added
    }

    /// Takes steps until the limit on runs is reached, or until the supervisor or the state asks for a stop.
    pub fn run<S, EM>(&mut self, state: &mut S, manager: &mut EM) -> Result<(), Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        loop {
            manager.maybe_report_progress(state, REPORT_EVERY)?;
            match self.step(state, manager) {
                Ok(_) => {}
                Err(Error::ShuttingDown) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives one corpus entry a turn in every stage, and returns the entry's id.
    ///
    /// The first two steps each run one starting input instead, and return `None`. The error is `Error::ShuttingDown`
    /// when the search is over. A step that ends so may still have added solutions.
    pub fn step<S, EM>(
        &mut self,
        state: &mut S,
        manager: &mut EM,
    ) -> Result<Option<CorpusId>, Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        match std::mem::replace(&mut self.phase, Phase::Turns) {
            Phase::Zeros => {
                let [zeros, random] = self.starting_inputs(state);
                self.phase = Phase::Random(random);
                self.evaluate(state, manager, zeros)?;
            }
            Phase::Random(random) => {
                self.evaluate(state, manager, random.clone())?;
                if state.corpus().is_empty() {
                    // Every input so far was fatal or discarded, but mutating one may give an input
                    // that is not.
                    let id = state.corpus_mut().add(Testcase::new(random.into()))?;
                    HasScheduler::<_, S>::scheduler_mut(&mut self.fuzzer).on_add(state, id)?;
                }
                self.harness.set_hurry(self.hurries);
            }
            Phase::Turns => {
                let Self { fuzzer, executor, .. } = self;
                let turn = if self.harness.custom_mutator().can_mutate() {
                    fuzzer.fuzz_one(&mut self.custom_stages, executor, state, manager)
                } else {
                    fuzzer.fuzz_one(&mut self.stages, executor, state, manager).and_then(|id| {
                        if *state.executions() < self.deep_from {
                            return Ok(id);
                        }
                        HasScheduler::<_, S>::scheduler_mut(fuzzer).end_turn(state)?;
                        let (suggestions, (structure, ())) = &mut self.between_turns;
                        suggestions.perform(fuzzer, executor, state, manager)?;
                        structure.perform(fuzzer, executor, state, manager).map(|()| id)
                    })
                };
                self.retired = HasScheduler::<_, S>::scheduler(fuzzer).retired().to_vec();
                return self.revisit(state, manager).and(turn).map(Some);
            }
        }
        Ok(None)
    }

    /// Returns the inputs that the [`PowerScheduler`] removed from the corpus at the start of the latest turn.
    pub fn retired(&self) -> &[BytesInput] {
        &self.retired
    }

    /// Returns the `Debug` text of `input` as the harness decodes it, without running it.
    pub fn describe(&mut self, input: &[u8]) -> String {
        self.executor.describe(input)
    }

    /// Returns the two inputs with which the search starts, whether or not there are seeds.
    fn starting_inputs(&self, state: &mut impl SearchState) -> [Vec<u8>; 2] {
        let len = state.max_size().min(self.min_len + FIRST_LEN);
        let random = (0..len).map(|_| state.rand_mut().next() as u8).collect();
        if self.harness.custom_mutator().can_mutate() {
            // A harness with its own mutator gets the first inputs that libFuzzer would give it.
            [Vec::new(), b"\n".to_vec()]
        } else {
            [vec![0; self.min_len], random]
        }
    }

    /// Runs an input from outside the search, and returns the id of the entry that it becomes.
    fn add<S, EM>(
        &mut self,
        state: &mut S,
        manager: &mut EM,
        input: Vec<u8>,
    ) -> Result<Option<CorpusId>, Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        state.set_max_size(state.max_size().max(input.len().min(self.max_len)));
        let first = state.corpus().peek_free_id();
        self.executor.set_max_runs(u64::MAX);
        let evaluated = self.evaluate(state, manager, input);
        self.executor.set_max_runs(self.max_runs);
        for id in first.0..state.corpus().peek_free_id().0 {
            state.corpus().get(CorpusId(id))?.borrow_mut().add_metadata(NoTrimMetadata);
        }
        evaluated.map(|()| state.corpus().get(first).is_ok().then_some(first))
    }

    fn evaluate<S, EM>(
        &mut self,
        state: &mut S,
        manager: &mut EM,
        input: Vec<u8>,
    ) -> Result<(), Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        self.fuzzer.evaluate_input(state, &mut self.executor, manager, &input.into())?;
        self.revisit(state, manager)
    }

    /// Runs the new solutions again, so that they can enter the corpus. Those runs repeat earlier ones, and are not counted.
    fn revisit<S, EM>(&mut self, state: &mut S, manager: &mut EM) -> Result<(), Error>
    where
        S: SearchState,
        EM: SearchManager<S>,
        F: Feedback<EM, BytesInput, Observers, S>,
        O: Feedback<EM, BytesInput, Observers, S>,
    {
        self.executor.set_counting(false);
        let revisited = self.revisit.perform(&mut self.fuzzer, &mut self.executor, state, manager);
        self.executor.set_counting(true);
        revisited
    }
}
