//! Gives the parts of the structure stage a fuzzer to work with, without its type parameters.

use libafl::corpus::{Corpus, Testcase};
use libafl::inputs::BytesInput;
use libafl::mutators::Tokens;
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, Evaluator, HasMetadata};
use libafl_bolts::rands::{Rand, StdRand};
use libafl_bolts::tuples::MatchName;
use oraclefuzz_trace::recorder;

use crate::executor::HarnessExecutor;
use crate::executor::supervisor::Supervisor;
use crate::feedbacks::combinations::{Combination, CombinationMetadata};
use crate::feedbacks::rarity::{OVERHEAD, RarityMetadata};
use crate::harness::comparisons::sequence::{self, Compared, Visit};
use crate::observers::counters::CountersObserver;
use crate::schedulers::jobs::job_of;

/// Runs inputs, tells what the last run did, and draws from what the search has kept.
pub trait Trials {
    /// Runs `input`, and returns whether an oracle judged it.
    fn run(&mut self, input: &[u8]) -> Result<bool, Error>;
    /// Runs `input` with the callbacks for edges and comparisons on.
    fn run_with_callbacks(&mut self, input: &[u8]) -> Result<(), Error>;
    /// Returns the coverage of the last run.
    fn coverage(&self) -> &CountersObserver;
    /// Returns the `Debug` text of `input`, without running it.
    fn describe(&mut self, input: &[u8]) -> String;
    fn rarity(&self) -> &RarityMetadata;
    /// Draws a corpus entry, and calls `read` with it if it has the job of the latest turn.
    fn draw_entry(&self, rand: &mut StdRand, read: &mut dyn FnMut(&Testcase<BytesInput>, &[u8]));
    /// Draws a token of the dictionary.
    fn draw_token(&self, rand: &mut StdRand) -> Option<Vec<u8>>;
    fn draw_seed(&mut self) -> u64;
    /// Takes the newest input that had a new pair of rare edges.
    fn take_combination(&mut self) -> Option<Combination>;

    /// Runs `input`, and returns its exact cost in edges.
    fn cost(&mut self, input: &[u8]) -> Result<u64, Error> {
        let before = recorder::edges_taken();
        self.run_with_callbacks(input)?;
        Ok(OVERHEAD + recorder::edges_taken() - before)
    }

    /// Runs `input`, and returns its integer comparisons in order: all of them, or those at the place `only`.
    fn comparisons(
        &mut self,
        input: &[u8],
        only: Option<usize>,
    ) -> Result<Vec<(Visit, Compared)>, Error> {
        sequence::start(only);
        let ran = self.run_with_callbacks(input);
        let comparisons = sequence::finish();
        ran.map(|()| comparisons)
    }
}

/// Runs inputs through a fuzzer, which keeps those that are new.
pub struct FuzzerTrials<'a, E, EM, S, Z> {
    fuzzer: &'a mut Z,
    executor: &'a mut E,
    state: &'a mut S,
    manager: &'a mut EM,
    /// The buffer for the input of a run.
    input: BytesInput,
    job: Option<usize>,
}

impl<'a, EM, OT, S, V, Z> FuzzerTrials<'a, HarnessExecutor<OT, V>, EM, S, Z>
where
    OT: MatchName,
    S: HasCorpus<BytesInput> + HasMetadata,
    V: Supervisor,
{
    /// Fails if the fuzzer lacks the observer or the metadata that the stage needs.
    pub fn new(
        fuzzer: &'a mut Z,
        executor: &'a mut HarnessExecutor<OT, V>,
        state: &'a mut S,
        manager: &'a mut EM,
    ) -> Result<Self, Error> {
        executor.counters()?;
        state.metadata::<RarityMetadata>()?;
        let latest = state.corpus().current().and_then(|id| state.corpus().get(id).ok());
        let job = latest.and_then(|entry| job_of(&entry.borrow()));
        Ok(Self { fuzzer, executor, state, manager, input: BytesInput::default(), job })
    }
}

impl<EM, OT, S, V, Z> Trials for FuzzerTrials<'_, HarnessExecutor<OT, V>, EM, S, Z>
where
    OT: MatchName,
    S: HasCorpus<BytesInput> + HasMetadata + HasRand,
    V: Supervisor,
    Z: Evaluator<HarnessExecutor<OT, V>, EM, BytesInput, S>,
{
    fn run(&mut self, input: &[u8]) -> Result<bool, Error> {
        input.clone_into(self.input.as_mut());
        self.fuzzer.evaluate_input(self.state, self.executor, self.manager, &self.input)?;
        Ok(self.executor.oracles()?.is_judged())
    }

    fn run_with_callbacks(&mut self, input: &[u8]) -> Result<(), Error> {
        self.executor.harness().set_comparing(true);
        let ran = self.run(input);
        self.executor.harness().set_comparing(false);
        ran.map(drop)
    }

    fn coverage(&self) -> &CountersObserver {
        self.executor.counters().expect("`new` has found the observer")
    }

    fn describe(&mut self, input: &[u8]) -> String {
        self.executor.describe(input)
    }

    fn rarity(&self) -> &RarityMetadata {
        self.state.metadata().expect("`new` has found the metadata")
    }

    fn draw_entry(&self, rand: &mut StdRand, read: &mut dyn FnMut(&Testcase<BytesInput>, &[u8])) {
        let corpus = self.state.corpus();
        let Ok(entry) = corpus.get(corpus.nth(rand.below_or_zero(corpus.count()))) else { return };
        let mut entry = entry.borrow_mut();
        if job_of(&entry).is_none_or(|job| self.job.is_none_or(|latest| job == latest))
            && entry.load_input(corpus).is_ok()
            && let Some(input) = entry.input()
        {
            read(&entry, input.as_ref());
        }
    }

    fn draw_token(&self, rand: &mut StdRand) -> Option<Vec<u8>> {
        rand.choose(self.state.metadata_map().get::<Tokens>()?.tokens()).cloned()
    }

    fn draw_seed(&mut self) -> u64 {
        self.state.rand_mut().next()
    }

    fn take_combination(&mut self) -> Option<Combination> {
        self.state.metadata_map_mut().get_mut::<CombinationMetadata>()?.0.pop_front()
    }
}
