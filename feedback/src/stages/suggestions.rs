//! The stage that runs the inputs which the subject itself suggests: its examples and its outputs.

use libafl::corpus::{Corpus, CorpusId};
use libafl::inputs::BytesInput;
use libafl::mutators::Tokens;
use libafl::stages::Stage;
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, Evaluator, HasMetadata};
use libafl_bolts::rands::Rand;
use libafl_bolts::tuples::MatchName;
use oraclefuzz_trace::Label;

use super::restart::always_restarts;
use crate::executor::HarnessExecutor;
use crate::executor::supervisor::Supervisor;
use crate::feedbacks::judged::JudgedMetadata;
use crate::feedbacks::outputs::OutputMetadata;
use crate::mutators::fields::Layout;

/// One call of the stage takes at most this many examples, as many outputs and as many entries.
const BATCH: usize = 8;
/// An example of such a length also becomes a token.
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 2..=16;
/// At most this many examples become tokens. More would crowd out those that the subject compares with.
const MOST_TOKENS: usize = 128;

/// Runs examples, such as the literals in the subject's tests, and the texts and bytes of the subject's `output!`. An
/// encoder or a printer thus supplies valid inputs for the decoder or the parser beside it.
///
/// If the harness takes a typed input, each suggestion is also run behind the first bytes of some entries, since
/// `Arbitrary` gives the rest of an input to its last string or slice.
///
/// The stage does not work on the current entry, and needs a [`HarnessExecutor`]. It reads
/// the outputs of each entry with [`JudgedMetadata`], and gets more from an [`OutputFeedback`](crate::OutputFeedback).
#[derive(Debug)]
pub struct SuggestionStage {
    /// The examples that have not been run. The shortest is last.
    examples: Vec<Vec<u8>>,
    max_len: usize,
    reads_outputs: bool,
    /// The first entry whose outputs have not been read.
    unread: CorpusId,
    tokens: usize,
    is_typed: Option<bool>,
}

impl SuggestionStage {
    /// Creates a stage that runs no input longer than `max_len`.
    pub fn new(mut examples: Vec<Vec<u8>>, max_len: usize) -> Self {
        examples.sort_by_key(|example| std::cmp::Reverse(example.len()));
        Self {
            examples,
            max_len,
            reads_outputs: true,
            unread: CorpusId(0),
            tokens: 0,
            is_typed: None,
        }
    }

    /// Sets whether the stage runs outputs. By default it does.
    #[must_use]
    pub fn with_outputs(self, reads_outputs: bool) -> Self {
        Self { reads_outputs, ..self }
    }

    /// Starts at a random example, so that a fuzzer which often restarts gets to all of them.
    pub(crate) fn start_anywhere(&mut self, rand: &mut impl Rand) {
        let start = rand.below_or_zero(self.examples.len());
        self.examples.rotate_right(start);
    }

    /// Takes the next examples and outputs, and adds the examples that look like words to the dictionary.
    fn next_batch(&mut self, state: &mut impl HasMetadata) -> Vec<Vec<u8>> {
        let mut batch = self.examples.split_off(self.examples.len().saturating_sub(BATCH));
        let is_word = |it: &&Vec<u8>| {
            TOKEN_LENGTHS.contains(&it.len()) && it.iter().all(u8::is_ascii_graphic)
        };
        // Of many examples, an even sample is taken.
        let stride = 1 + self.examples.len() / (4 * MOST_TOKENS);
        for word in batch.iter().filter(is_word).step_by(stride).take(MOST_TOKENS - self.tokens) {
            self.tokens += usize::from(state.metadata_or_insert_with(Tokens::new).add_token(word));
        }
        if let Some(OutputMetadata { waiting, .. }) = state.metadata_map_mut().get_mut() {
            batch.extend(waiting.drain(..BATCH.min(waiting.len())));
        }
        batch
    }

    /// Returns the next judged entries whose outputs have not been read.
    fn unread_entries(
        &mut self,
        corpus: &impl Corpus<BytesInput>,
    ) -> Result<Vec<BytesInput>, Error> {
        let mut inputs = Vec::new();
        while self.reads_outputs && self.unread < corpus.peek_free_id() && inputs.len() < BATCH {
            if corpus.get(self.unread).is_ok_and(|it| it.borrow().has_metadata::<JudgedMetadata>())
            {
                inputs.push(corpus.cloned_input_for_id(self.unread)?);
            }
            self.unread.0 += 1;
        }
        Ok(inputs)
    }
}

always_restarts!(SuggestionStage);

impl<EM, OT, S, V, Z> Stage<HarnessExecutor<OT, V>, EM, S, Z> for SuggestionStage
where
    OT: MatchName,
    S: HasCorpus<BytesInput> + HasMetadata + HasRand,
    V: Supervisor,
    Z: Evaluator<HarnessExecutor<OT, V>, EM, BytesInput, S>,
{
    fn perform(
        &mut self,
        fuzzer: &mut Z,
        executor: &mut HarnessExecutor<OT, V>,
        state: &mut S,
        manager: &mut EM,
    ) -> Result<(), Error> {
        for input in self.unread_entries(state.corpus())? {
            // The outputs come from an uncounted second run, which is safe only after a first that has passed.
            fuzzer.evaluate_input(state, executor, manager, &input)?;
            if executor.oracles()?.outcome().label == Label::Pass
                && executor.harness().is_worth_watching()
            {
                let outputs = executor.harness().outputs_of(input.as_ref());
                state
                    .metadata_or_insert_with(OutputMetadata::default)
                    .add(input.as_ref(), &outputs);
            }
        }
        for suggestion in self.next_batch(state) {
            let is_typed =
                *self.is_typed.get_or_insert_with(|| !Layout::is_needless(&executor.describe(&[])));
            for head in if is_typed { &[0, 1, 2, 4, 4, 8][..] } else { &[0] } {
                let count = state.corpus().count();
                let nth = state.rand_mut().below_or_zero(count);
                let mut input = state.corpus().cloned_input_for_id(state.corpus().nth(nth))?;
                input.as_mut().resize(*head, 0);
                input.as_mut().extend_from_slice(&suggestion);
                if input.as_ref().len() <= self.max_len {
                    fuzzer.evaluate_input(state, executor, manager, &input)?;
                }
            }
        }
        Ok(())
    }
}
