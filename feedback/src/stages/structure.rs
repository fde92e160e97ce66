//! The stage that looks for the bugs which need several valid features of an input at once.

mod alphabet;
mod binary;
mod climb;
mod openings;
mod parts;
mod starts;
mod text;
mod trials;
mod typed;
mod walk;

use libafl::inputs::BytesInput;
use libafl::stages::Stage;
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, Evaluator, HasMetadata};
use libafl_bolts::rands::{Rand, StdRand};
use libafl_bolts::tuples::MatchName;

use self::binary::BinarySearch;
use self::starts::{Starts, donors};
use self::text::TextSearch;
use self::trials::{FuzzerTrials, Trials};
use self::typed::TypedSearch;
use super::restart::always_restarts;
use crate::executor::HarnessExecutor;
use crate::executor::supervisor::Supervisor;
use crate::mutators::fields::Layout;
use crate::technique::{Technique, Techniques};

/// For each 100 of time that the other stages spend, this stage spends so much at first.
const EARLY_PERCENT: u64 = 50;
/// It spends this much once the search has had [`LATE`] of time, which is a few seconds.
const LATE_PERCENT: u64 = 150;
const LATE: u64 = 2_000_000_000;
/// A phase counts as at least this much time, so that one which finds nothing to work on is not tried again at once.
const SHORTEST_PHASE: u64 = 200_000;

/// Spends a share of the search's time on *phases*. A phase takes an entry whose edges have had little time, draws a
/// small set of tokens and kinds of edit, and walks: it piles up edits, and undoes those that lose the entry's rare
/// edge or its verdict.
///
/// The stage needs no grammar. It learns which characters the subject treats alike and which parts an accepted input
/// can do without. It edits binary inputs below the byte, and typed inputs by whole items. [`Technique`] lists its parts.
///
/// The stage does not work on the current entry, so [end the entry's turn](crate::PowerScheduler::end_turn) before it.
/// It needs a [`HarnessExecutor`] with a [`CountersObserver`](crate::CountersObserver), and the metadata of
/// [`CoverageFeedback`](crate::CoverageFeedback), [`JudgedFeedback`](crate::JudgedFeedback) and
/// [`RarityFeedback`](crate::RarityFeedback). It also uses that of a [`CombinationFeedback`](crate::CombinationFeedback).
#[derive(Debug)]
pub struct StructureStage {
    techniques: Techniques,
    /// The time that the stage may still spend. It is negative after a long phase.
    credit: i64,
    /// The search's time when the stage last returned.
    last_time: Option<u64>,
    starts: Starts,
    text: TextSearch,
    binary: BinarySearch,
    typed: TypedSearch,
}

impl StructureStage {
    /// Creates a stage that runs no input longer than `max_len`, and leaves out the techniques in `without`.
    pub fn new(max_len: usize, without: &[Technique]) -> Self {
        let techniques = Techniques::default().without(without);
        Self {
            techniques,
            credit: 0,
            last_time: None,
            starts: Starts::new(techniques),
            text: TextSearch::new(max_len, techniques),
            binary: BinarySearch::new(max_len, techniques),
            typed: TypedSearch::new(max_len),
        }
    }

    /// Runs a phase if the stage has the credit for one.
    fn spend_credit(&mut self, trials: &mut dyn Trials) -> Result<(), Error> {
        let before = trials.rarity().total(false);
        let percent = if before < LATE { EARLY_PERCENT } else { LATE_PERCENT };
        self.credit += ((before - self.last_time.unwrap_or(before)) * percent / 100) as i64;
        if self.credit > 0 {
            let rand = &mut StdRand::with_seed(trials.draw_seed());
            self.run_phase(trials, rand)?;
            let spent = trials.rarity().total(false) - before;
            self.starts.charge(spent);
            self.credit -= spent.max(SHORTEST_PHASE) as i64;
        }
        self.last_time = Some(trials.rarity().total(false));
        Ok(())
    }

    /// Runs one phase, of the kind that suits the harness's inputs.
    fn run_phase(&mut self, trials: &mut dyn Trials, rand: &mut StdRand) -> Result<(), Error> {
        let Self { techniques, starts, .. } = self;
        let donors = donors(trials, rand);
        let texts = donors.iter().filter(|it| str::from_utf8(it).is_ok()).count();
        let printed = trials.describe(donors.first().map_or(&[], |it| it));
        let is_typed = !Layout::is_needless(&printed);
        let has_string = is_typed && printed.contains('"');
        if is_typed && techniques.has(Technique::Items) && (!has_string || rand.next() & 1 == 0) {
            return self.typed.run_phase(starts, trials, rand);
        }
        let is_text = has_string || printed.starts_with('"') || 4 * texts > 3 * donors.len();
        match (is_typed && !has_string, is_text || rand.below_or_zero(8) == 0) {
            (false, true) if techniques.has(Technique::Terms) => {
                self.text.run_phase(starts, &donors, trials, rand)
            }
            (false, false) if techniques.has(Technique::Bits) => {
                self.binary.run_phase(starts, &donors, trials, rand)
            }
            _ => Ok(()),
        }
    }
}

always_restarts!(StructureStage);

impl<EM, OT, S, V, Z> Stage<HarnessExecutor<OT, V>, EM, S, Z> for StructureStage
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
        self.spend_credit(&mut FuzzerTrials::new(fuzzer, executor, state, manager)?)
    }
}
