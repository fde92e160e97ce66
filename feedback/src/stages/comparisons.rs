//! The stage that solves magic numbers and keywords.

mod solve;

use std::collections::VecDeque;
use std::marker::PhantomData;

use libafl::inputs::HasTargetBytes;
use libafl::mutators::Tokens;
use libafl::stages::{Restartable, Stage};
use libafl::state::{HasCurrentTestcase, HasMaxSize, HasRand};
use libafl::{Error, Evaluator, HasMetadata};
use libafl_bolts::rands::Rand;
use oraclefuzz_trace::recorder;

use super::lookalikes::{Routes, opens_new_code};
use super::restart::InStage;
use crate::harness::Harness;
use crate::harness::comparisons::log::{self, Comparison, PlacePair};
use crate::schedulers::energy::{CostMetadata, LookalikeMetadata};

/// At most this many edits are tried for an entry that took a new edge.
const TRIES: usize = 512;
/// At most this many edits are tried for any other entry. An entry that only changed a count mostly
/// repeats its parent's comparisons.
const FEW_TRIES: usize = 48;
/// At most this many runs are spent on *colouring* an entry, which gives random values to the bytes
/// that its path does not depend on.
const RANDOMISING_RUNS: usize = 48;
/// An entry that is a lookalike of more entries than this gets no edits on its first turn.
const CROWD: u32 = 32;
/// The stage adds at most this many tokens to the state's dictionary.
const MAX_TOKENS: usize = 2048;

/// Runs an entry with its comparisons logged. Wherever one operand appears in the input, the stage
/// writes the other operand there and runs the result.
///
/// The stage works on an entry's first turn, and ever more rarely after that. It attaches
/// [`CostMetadata`] and [`LookalikeMetadata`], and adds the constants that it meets to the state's
/// [`Tokens`].
#[derive(Debug)]
pub struct ComparisonStage<I> {
    harness: Harness,
    max_len: Option<usize>,
    only_learns: bool,
    padding: Vec<u8>,
    learned: usize,
    routes: Routes,
    input: PhantomData<I>,
}

impl<I> ComparisonStage<I> {
    /// Creates a stage whose inputs keep within the state's `max_size`.
    pub fn new(harness: Harness) -> Self {
        Self {
            harness,
            max_len: None,
            only_learns: false,
            padding: Vec::new(),
            learned: 0,
            routes: Routes::default(),
            input: PhantomData,
        }
    }

    /// Lets inputs grow to `max_len` instead, for a fuzzer that raises `max_size` by degrees.
    #[must_use]
    pub fn with_max_len(self, max_len: usize) -> Self {
        Self { max_len: Some(max_len), ..self }
    }

    /// Makes the stage also work on each entry with `padding` after it. This suits a harness that reads zeros once its
    /// input has ended, since an operand that it has read there appears nowhere in the input. Where an operand is still not found, the stage
    /// then tries its constant at every place.
    #[must_use]
    pub fn with_padding(self, padding: Vec<u8>) -> Self {
        Self { padding, ..self }
    }

    /// Makes the stage try no edits, and add every constant as a token. This suits a harness whose
    /// [own mutator](crate::CustomMutator) must make every input, and whose inputs may be encoded.
    #[must_use]
    pub fn only_learning(self) -> Self {
        Self { only_learns: true, ..self }
    }

    /// Calls `run`, and returns the comparisons that it made, their route, and the number of edges that it took.
    fn observe(
        &self,
        run: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(Vec<Comparison>, Vec<PlacePair>, u64), Error> {
        let before = recorder::edges_taken();
        log::start(self.harness.image());
        self.harness.set_comparing(true);
        let ran = run();
        self.harness.set_comparing(false);
        let (comparisons, route) = log::finish();
        ran.map(|()| (comparisons, route, recorder::edges_taken() - before))
    }
}

impl<E, EM, I, S, Z> Stage<E, EM, S, Z> for ComparisonStage<I>
where
    I: HasTargetBytes + From<Vec<u8>> + Clone,
    S: HasCurrentTestcase<I> + HasMaxSize + HasMetadata + HasRand,
    Z: Evaluator<E, EM, I, S>,
{
    fn perform(
        &mut self,
        fuzzer: &mut Z,
        executor: &mut E,
        state: &mut S,
        manager: &mut EM,
    ) -> Result<(), Error> {
        let turns = state.current_testcase()?.scheduled_count();
        if state.rand_mut().below_or_zero(1 + 4 * turns) != 0 {
            return Ok(());
        }
        let mut run = |state: &mut S, bytes: Vec<u8>| {
            fuzzer.evaluate_input(state, executor, manager, &I::from(bytes)).map(drop)
        };
        let mut input = state.current_input_cloned()?.target_bytes().to_vec();
        let (mut comparisons, mut route, mut edges) = self.observe(|| run(state, input.clone()))?;
        let took_new_edge = {
            let mut entry = state.current_testcase_mut()?;
            if !entry.has_metadata::<CostMetadata>() {
                self.routes.add(&mut entry, &route);
            }
            entry.add_metadata(CostMetadata { edges });
            let crowd = entry.metadata_map().get::<LookalikeMetadata>().map_or(0, |it| it.earlier);
            if turns == 0 && crowd > CROWD {
                return Ok(());
            }
            opens_new_code(&entry)
        };

        let padded = [&input[..], &self.padding].concat();
        let has_room = padded.len() + size_of::<u64>() <= self.max_len.unwrap_or(state.max_size());
        if padded.len() > input.len() && has_room && (took_new_edge || turns > 0) {
            let (logged, legs, taken) = self.observe(|| run(state, padded.clone()))?;
            if logged != comparisons {
                // The padding may lead elsewhere, so the entry's own comparisons still get some tries.
                for edit in
                    solve::edits(&input, &comparisons, TRIES / 2, padded.len(), state.rand_mut())
                {
                    run(state, edit.apply(&input))?;
                }
                (input, comparisons, route, edges) = (padded, logged, legs, taken);
            }
            for edit in solve::blind_edits(&input, &comparisons, TRIES / 2, state.rand_mut()) {
                run(state, edit.apply(&input))?;
            }
        }

        // An operand of zero appears everywhere in an input of zeros. Once all the bytes that the
        // path does not depend on are random, the operand appears in only one place.
        if took_new_edge && !self.only_learns && solve::is_ambiguous(&input, &comparisons) {
            let mut ranges = VecDeque::from_iter(Some(0..input.len()));
            for _ in 0..RANDOMISING_RUNS {
                let Some(range) = ranges.pop_front() else { break };
                let mut coloured = input.clone();
                // Each byte keeps its top bit, so that ASCII stays valid text.
                for byte in &mut coloured[range.clone()] {
                    *byte ^= state.rand_mut().next() as u8 & 0x7f;
                }
                let (logged, legs, taken) = self.observe(|| run(state, coloured.clone()))?;
                // The route is compared too, because another path may have as many edges and lack
                // the comparison.
                if taken == edges && legs == route {
                    (input, comparisons) = (coloured, logged);
                } else if range.len() > 1 {
                    let middle = range.start + range.len() / 2;
                    ranges.extend([range.start..middle, middle..range.end]);
                }
            }
        }

        let tokens = state.metadata_or_insert_with(Tokens::new);
        for token in solve::tokens((!self.only_learns).then_some(&input), &comparisons) {
            self.learned += usize::from(self.learned < MAX_TOKENS && tokens.add_token(&token));
        }
        if self.only_learns {
            return Ok(());
        }
        // On a first turn, an input may grow a little past the present limit, which leaves room for
        // a keyword. With more room, every comparison with a buffer's size would add a long input
        // to the corpus before the short inputs are tried.
        let max_len = self.max_len.unwrap_or(state.max_size());
        let max_len =
            if turns == 0 { max_len.min(input.len().max(state.max_size()) + 16) } else { max_len };
        let tries = if took_new_edge { TRIES } else { FEW_TRIES };
        for edit in solve::edits(&input, &comparisons, tries, max_len, state.rand_mut()) {
            run(state, edit.apply(&input))?;
        }
        Ok(())
    }
}

impl<I, S: HasMetadata> Restartable<S> for ComparisonStage<I> {
    /// An edit that crashed the fuzzer would do so again, so the stage is skipped after a restart.
    fn should_restart(&mut self, state: &mut S) -> Result<bool, Error> {
        Ok(InStage::enter(state))
    }

    fn clear_progress(&mut self, state: &mut S) -> Result<(), Error> {
        InStage::leave(state);
        Ok(())
    }
}
