//! Collects the settings of a search, and assembles its parts.

use libafl::feedbacks::StateInitializer;
use libafl::mutators::Tokens;
use libafl::{Error, StdFuzzer, feedback_and_fast, feedback_or};
use libafl_bolts::Named;
use libafl_bolts::tuples::tuple_list;

use super::bounds::SearchState;
use super::{FIRST_LEN, Phase, SHALLOW_RUNS, Search};
use crate::technique::Techniques;
use crate::{
    AdmittedFeedback, BoundaryStage, ByteMutator, CombinationFeedback, ComparisonStage,
    ConstantStage, Constants, CountersObserver, CoverageFeedback, CustomMutatorStage, FieldStage,
    Grammar, GrammarStage, GrowthStage, Harness, HarnessExecutor, HavocStage, InvariantFeedback,
    JobStage, JudgedFeedback, OracleObjective, OracleObserver, OutputFeedback, PickStage,
    PowerScheduler, ProgressFeedback, RarityFeedback, RevisitStage, SteeringFeedback,
    StructureStage, SuggestionStage, Supervisor, Technique, TraceObserver, TrimStage, ValueMutator,
};

const DEFAULT_MAX_LEN: usize = 4096;

/// Builds a [`Search`], which is every part of the plugin put together as `cargo oraclefuzz run` has it.
///
/// ```no_run
/// use libafl::{corpus::InMemoryCorpus, events::NopEventManager, state::StdState};
/// use libafl_bolts::rands::StdRand;
/// use oraclefuzz_feedback::{Harness, SearchBuilder};
///
/// # fn fuzz(harness: Harness) -> Result<(), libafl::Error> {
/// let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
/// let mut state = StdState::new(StdRand::with_seed(1), corpus, solutions, &mut (), &mut ())?;
/// let mut search = SearchBuilder::new(harness).max_runs(1_000_000).build(&mut state)?;
/// search.run(&mut state, &mut NopEventManager::new())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct SearchBuilder<F = (), O = (), V = ()> {
    parts: Parts,
    feedback: F,
    objective: O,
    supervisor: V,
}

/// The parts and settings whose types the user does not choose.
#[derive(Debug)]
struct Parts {
    harness: Harness,
    oracles: OracleObserver,
    counters: CountersObserver,
    invariants: InvariantFeedback,
    trim: TrimStage,
    constants: Option<Constants>,
    solution_cap: Option<usize>,
    min_len: usize,
    max_len: usize,
    max_runs: u64,
    hurries: bool,
    without: Vec<Technique>,
    examples: Vec<Vec<u8>>,
    grammar: Option<Grammar>,
    earlier_runs: u64,
    focus: Vec<u32>,
    padding: Vec<u8>,
}

impl SearchBuilder {
    /// Starts a search of `harness`. Add [another version](Harness::compare_with) to the harness before this call.
    pub fn new(harness: Harness) -> Self {
        // Asking for the length runs instrumented code. Making the `CountersObserver` afterwards clears those counts.
        let min_len = harness.min_len();
        let parts = Parts {
            harness,
            oracles: OracleObserver::new(harness),
            counters: CountersObserver::new(harness),
            invariants: InvariantFeedback::new(harness, None, u64::MAX),
            trim: TrimStage::new(),
            constants: None,
            solution_cap: None,
            min_len,
            max_len: DEFAULT_MAX_LEN,
            max_runs: u64::MAX,
            hurries: false,
            without: Technique::OPTIONAL.to_vec(),
            examples: Vec::new(),
            grammar: None,
            earlier_runs: 0,
            focus: Vec::new(),
            padding: Vec::new(),
        };
        Self { parts, feedback: (), objective: (), supervisor: () }
    }
}

impl<F, O, V> SearchBuilder<F, O, V> {
    /// Sets the length of the longest input, which is 4096 by default. Inputs start short and grow towards it.
    pub fn max_len(mut self, max_len: usize) -> Self {
        self.parts.max_len = max_len;
        self
    }

    /// Ends the search when the state's executions reach `max_runs`. By default there is no limit.
    pub fn max_runs(mut self, max_runs: u64) -> Self {
        self.parts.max_runs = max_runs;
        self
    }

    /// Uses `constants` in place of the [harness's own](Harness::constants).
    pub fn constants(mut self, constants: Constants) -> Self {
        self.parts.constants = Some(constants);
        self
    }

    /// Keeps up to `cap` solutions for each failure. The default is 32.
    pub fn solution_cap(mut self, cap: usize) -> Self {
        self.parts.solution_cap = Some(cap);
        self
    }

    /// Sets whether the search [leaves out the slow oracles](Harness::set_hurry) after its starting inputs. Those oracles then
    /// see only the runs that a [`ModelObjective`](crate::ModelObjective) picks.
    pub fn hurry(mut self, on: bool) -> Self {
        self.parts.hurries = on;
        self
    }

    /// Puts these techniques into the search, although they are [optional](Technique::OPTIONAL) or have been left out.
    pub fn with(mut self, techniques: &[Technique]) -> Self {
        self.parts.without.retain(|it| !techniques.contains(it));
        self
    }

    /// Leaves these techniques out of the search.
    pub fn without(mut self, techniques: &[Technique]) -> Self {
        self.parts.without.extend(techniques);
        self
    }

    /// Gives inputs that may or may not suit the harness, such as the literals in the subject's tests. Unlike seeds, they
    /// are run by degrees once the search is under way, and are trimmed. The short ones also become tokens.
    pub fn examples(mut self, examples: Vec<Vec<u8>>) -> Self {
        self.parts.examples = examples;
        self
    }

    /// Says how many runs were made by the process that this one replaces. Examples, outputs and walks wait for the first
    /// 50,000 runs, which a subject that often crashes would otherwise never reach.
    pub fn earlier_runs(mut self, runs: u64) -> Self {
        self.parts.earlier_runs = runs;
        self
    }

    /// Gives most of the time to the corpus entries that take any of these [edges](crate::Feature::edge).
    pub fn focus(mut self, edges: Vec<u32>) -> Self {
        self.parts.focus = edges;
        self
    }

    /// Sets the [padding](ComparisonStage::with_padding) with which comparisons are solved too.
    pub fn padding(mut self, bytes: Vec<u8>) -> Self {
        self.parts.padding = bytes;
        self
    }

    /// Also makes and mutates inputs by `grammar`.
    pub fn grammar(mut self, grammar: Option<Grammar>) -> Self {
        self.parts.grammar = grammar;
        self
    }

    /// Also keeps the inputs that `invariants` finds interesting.
    pub fn invariants(mut self, invariants: InvariantFeedback) -> Self {
        self.parts.invariants = invariants;
        self
    }

    /// Calls `callback` with the old and the new bytes of each corpus entry that is trimmed.
    pub fn on_trimmed(
        mut self,
        callback: impl FnMut(&[u8], &[u8]) -> Result<(), Error> + 'static,
    ) -> Self {
        self.parts.trim = self.parts.trim.on_trimmed(callback);
        self
    }

    /// Sets a feedback of your own, such as a [`SampleFeedback`](crate::SampleFeedback). It is joined to the search's
    /// feedbacks with an eager `or`.
    pub fn feedback<T>(self, feedback: T) -> SearchBuilder<T, O, V> {
        let Self { parts, objective, supervisor, .. } = self;
        SearchBuilder { parts, feedback, objective, supervisor }
    }

    /// Sets an objective of your own, such as a [`ModelObjective`](crate::ModelObjective). It is joined to the search's
    /// objective with an eager `or`.
    pub fn objective<T>(self, objective: T) -> SearchBuilder<F, T, V> {
        let Self { parts, feedback, supervisor, .. } = self;
        SearchBuilder { parts, feedback, objective, supervisor }
    }

    /// Sets the executor's [`Supervisor`].
    pub fn supervisor<T: Supervisor>(self, supervisor: T) -> SearchBuilder<F, O, T> {
        let Self { parts, feedback, objective, .. } = self;
        SearchBuilder { parts, feedback, objective, supervisor }
    }

    /// Returns the search's observer of verdicts, with which you can make a feedback or an objective.
    pub fn oracles(&self) -> &OracleObserver {
        &self.parts.oracles
    }

    /// Returns the search's observer of coverage, with which you can make a feedback or an objective.
    pub fn counters(&self) -> &CountersObserver {
        &self.parts.counters
    }

    /// Assembles the search, and prepares `state` for it.
    ///
    /// This initialises the feedbacks, sets the state's `max_size`, and adds the [unseen constants](Constants::unseen) to the
    /// state's `Tokens`. It also turns [steering](Harness::set_steering) on.
    pub fn build<S: SearchState>(self, state: &mut S) -> Result<Search<F, O, V>, Error>
    where
        F: Named + StateInitializer<S>,
        O: Named + StateInitializer<S>,
        V: Supervisor,
    {
        let Parts {
            harness,
            oracles,
            counters,
            invariants,
            trim,
            max_len,
            max_runs,
            hurries,
            without,
            mut examples,
            grammar,
            ..
        } = self.parts;
        let techniques = Techniques::default().without(&without);
        examples.retain(|_| techniques.has(Technique::Examples));
        let constants = self.parts.constants.map_or_else(|| harness.constants(), Ok)?;
        let min_len = self.parts.min_len.min(max_len);
        state.set_max_size((min_len + FIRST_LEN).min(max_len));
        state.metadata_or_insert_with(Tokens::new).add_tokens(&constants.unseen);

        let scheduler = PowerScheduler::new().with_focus(!self.parts.focus.is_empty());
        let keeping = feedback_or!(
            CoverageFeedback::new(&counters).with_focus(self.parts.focus),
            JudgedFeedback::new(&counters),
            SteeringFeedback::new(&oracles),
            invariants,
            OutputFeedback::new(harness)
        );
        let mut feedback = feedback_or!(
            feedback_and_fast!(AdmittedFeedback, keeping),
            ProgressFeedback,
            RarityFeedback::new(),
            CombinationFeedback::new().on(techniques.has(Technique::Combinations)),
            self.feedback
        );
        let mut failures = OracleObjective::new(&oracles, &counters);
        if let Some(cap) = self.parts.solution_cap {
            failures = failures.with_cap(cap);
        }
        let mut objective = feedback_or!(failures, ProgressFeedback, self.objective);
        feedback.init_state(state)?;
        objective.init_state(state)?;

        let custom =
            || CustomMutatorStage::new(harness.custom_mutator(), ByteMutator::new(), max_len);
        let stages = tuple_list!(
            GrowthStage::new(max_len),
            JobStage::new().on(techniques.has(Technique::Jobs)),
            trim,
            ComparisonStage::new(harness).with_max_len(max_len).with_padding(self.parts.padding),
            BoundaryStage::new(harness),
            ConstantStage::new(&constants, max_len),
            FieldStage::new(),
            HavocStage::new(ByteMutator::new(), ValueMutator::new(&constants), max_len),
            GrammarStage::new(grammar.clone(), max_len),
            custom(),
            PickStage::new(harness),
        );
        let custom_stages = tuple_list!(
            GrowthStage::new(max_len),
            ComparisonStage::new(harness).only_learning(),
            GrammarStage::new(grammar, max_len),
            custom(),
            PickStage::new(harness),
        );
        let mut suggestions = SuggestionStage::new(examples, max_len)
            .with_outputs(techniques.has(Technique::Outputs));
        if self.parts.earlier_runs > SHALLOW_RUNS {
            suggestions.start_anywhere(state.rand_mut());
        }
        let traces = TraceObserver::on_request(harness);
        let revisit = RevisitStage::tracing(&traces);
        let mut executor =
            HarnessExecutor::new(harness, tuple_list!(oracles, counters, traces), self.supervisor);
        executor.set_max_runs(max_runs);
        Ok(Search {
            harness,
            fuzzer: StdFuzzer::new(scheduler, feedback, objective),
            executor,
            stages,
            custom_stages,
            between_turns: tuple_list!(suggestions, StructureStage::new(max_len, &without)),
            deep_from: SHALLOW_RUNS.saturating_sub(self.parts.earlier_runs),
            revisit,
            min_len,
            max_len,
            max_runs,
            hurries,
            phase: Phase::Zeros,
            retired: Vec::new(),
        })
    }
}
