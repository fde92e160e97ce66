//! The stage that runs random mutants of an entry: the hot loop.

use libafl::inputs::BytesInput;
use libafl::mutators::{MutationResult, Mutator};
use libafl::stages::Stage;
use libafl::state::{HasCurrentTestcase, HasRand};
use libafl::{Error, Evaluator};
use libafl_bolts::rands::Rand;

use super::fuzz::{State, never_resumes};
use super::scheduler::energy;

/// The most mutations that are piled on an entry before starting from it again.
const DEPTH: usize = 6;

/// Runs the mutant after each mutation, and then mutates that further. LibAFL's stages clone the
/// entry and stack up to 128 mutations for every run, which costs more than a small subject does.
pub struct HavocStage<M> {
    mutator: M,
    max_len: usize,
    entry: Vec<u8>,
    mutant: BytesInput,
}

impl<M> HavocStage<M> {
    pub fn new(mutator: M, max_len: usize) -> Self {
        Self { mutator, max_len, entry: Vec::new(), mutant: BytesInput::default() }
    }
}

never_resumes!(HavocStage<M>);

impl<E, EM, M, Z> Stage<E, EM, State, Z> for HavocStage<M>
where
    M: Mutator<BytesInput, State>,
    Z: Evaluator<E, EM, BytesInput, State>,
{
    fn perform(
        &mut self,
        fuzzer: &mut Z,
        executor: &mut E,
        state: &mut State,
        manager: &mut EM,
    ) -> Result<(), Error> {
        let mut runs_left = {
            let entry = state.current_testcase()?;
            self.entry.clear();
            self.entry.extend(entry.input().iter().flat_map(AsRef::as_ref));
            energy(&entry)
        };
        while runs_left > 0 {
            self.mutant.as_mut().clone_from(&self.entry);
            // Now and then two mutations go into each run, to reach further from the entry.
            let stride = 1 + usize::from(state.rand_mut().below_or_zero(8) == 0);
            for _ in 0..DEPTH {
                let mut mutated = false;
                for _ in 0..stride {
                    mutated |=
                        self.mutator.mutate(state, &mut self.mutant)? == MutationResult::Mutated;
                }
                if mutated {
                    self.mutant.as_mut().truncate(self.max_len);
                    fuzzer.evaluate_input(state, executor, manager, &self.mutant)?;
                    runs_left = runs_left.saturating_sub(1);
                }
            }
        }
        Ok(())
    }
}
