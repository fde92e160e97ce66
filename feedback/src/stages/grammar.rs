//! The stage that makes and mutates inputs by a grammar.

use ahash::AHashMap;
use libafl::corpus::{CorpusId, HasCurrentCorpusId};
use libafl::inputs::BytesInput;
use libafl::stages::Stage;
use libafl::state::{HasCurrentTestcase, HasRand};
use libafl::{Error, Evaluator};
use libafl_bolts::rands::Rand;
use oraclefuzz_trace::grammar::Grammar;

use super::restart::always_restarts;
use crate::mutators::derivation::Derivation;
use crate::schedulers::energy::energy;

/// A series of mutations has this many steps.
const DEPTH: u64 = 4;
/// A derivation with more steps is neither mutated further nor kept.
const LARGEST: usize = 20_000;
/// All the derivations that are kept have at most this many steps.
const ALL_STEPS: usize = 4 << 20;

/// Runs sentences of a [`Grammar`]: new ones, and mutations of those in the corpus. It gives them about as many runs as a
/// [`HavocStage`](crate::HavocStage) makes.
///
/// The corpus holds plain bytes. The stage parses an entry to mutate it, so seeds and the entries of an earlier
/// campaign are mutated by the grammar too. For an entry that is no sentence, it takes another.
#[derive(Debug)]
pub struct GrammarStage {
    grammar: Option<Grammar>,
    max_len: usize,
    derivations: Vec<Derivation>,
    steps: usize,
    /// For each entry that has been seen, the index of its derivation, if it has one.
    entries: AHashMap<CorpusId, Option<usize>>,
}

impl GrammarStage {
    /// Creates a stage that runs no input longer than `max_len`. Without a grammar, the stage does nothing.
    pub fn new(grammar: Option<Grammar>, max_len: usize) -> Self {
        Self { grammar, max_len, derivations: Vec::new(), steps: 0, entries: AHashMap::new() }
    }

    fn keep(&mut self, id: CorpusId, derivation: Option<Derivation>) {
        let kept = derivation.filter(|it| it.size() <= LARGEST && self.steps < ALL_STEPS);
        self.steps += kept.as_ref().map_or(0, Derivation::size);
        self.entries.insert(id, kept.is_some().then_some(self.derivations.len()));
        self.derivations.extend(kept);
    }

    /// Takes the next step of a series from the derivation at `own`, or begins a series if `derivation` is `None`.
    fn step(
        &self,
        derivation: Option<Derivation>,
        own: Option<usize>,
        rand: &mut impl Rand,
    ) -> Option<Derivation> {
        let grammar = self.grammar.as_ref()?;
        let start =
            own.map(|nth| &self.derivations[nth]).or_else(|| rand.choose(&self.derivations));
        let start = start.filter(|_| rand.below_or_zero(8) != 0);
        let Some(mut derivation) =
            derivation.filter(|it| it.size() <= LARGEST).or_else(|| start.cloned())
        else {
            return Some(Derivation::generate(grammar, 0, rand));
        };
        derivation.mutate(
            grammar,
            rand.choose(&self.derivations).unwrap_or(&Derivation::default()),
            rand,
        );
        Some(derivation)
    }
}

always_restarts!(GrammarStage);

impl<E, EM, S, Z> Stage<E, EM, S, Z> for GrammarStage
where
    S: HasCurrentCorpusId + HasCurrentTestcase<BytesInput> + HasRand,
    Z: Evaluator<E, EM, BytesInput, S>,
{
    fn perform(
        &mut self,
        fuzzer: &mut Z,
        executor: &mut E,
        state: &mut S,
        manager: &mut EM,
    ) -> Result<(), Error> {
        let (Some(grammar), Some(id)) = (&self.grammar, state.current_corpus_id()?) else {
            return Ok(());
        };
        if !self.entries.contains_key(&id) {
            self.keep(id, Derivation::parse(grammar, state.current_input_cloned()?.as_ref()));
        }
        let (own, runs, mut derivation) =
            (self.entries[&id], energy(&*state.current_testcase()?), None);
        for run in 0..runs {
            derivation = self.step(derivation.filter(|_| run % DEPTH != 0), own, state.rand_mut());
            let input =
                derivation.as_ref().map(Derivation::to_bytes).filter(|it| it.len() <= self.max_len);
            if let Some(input) = input
                && let (_, Some(added)) =
                    fuzzer.evaluate_input(state, executor, manager, &input.into())?
            {
                self.keep(added, derivation.clone());
            }
        }
        Ok(())
    }
}
