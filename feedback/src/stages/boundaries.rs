//! The stage that moves an input's values to the boundaries of its comparisons.

mod shift;

use std::marker::PhantomData;

use ahash::{AHashMap, AHashSet};
use libafl::inputs::HasTargetBytes;
use libafl::stages::{Restartable, Stage};
use libafl::state::{HasCurrentTestcase, HasExecutions, HasMaxSize, HasRand};
use libafl::{Error, Evaluator, HasMetadata};
use libafl_bolts::rands::Rand;
use serde::{Deserialize, Serialize};

use super::lookalikes::opens_new_code;
use super::restart::InStage;
use crate::harness::Harness;
use crate::harness::comparisons::sequence::{self, Compared, Visit};
use crate::schedulers::energy::LookalikeMetadata;

/// At most this many bytes of one entry are *nudged*, which means that their lowest bit is flipped.
const NUDGES: usize = 32;
/// At most this many aims are tried in one turn.
const AIMS: usize = 128;
/// An aim is also tried together with up to this many other aims.
const PARTNERS: usize = 8;
/// Two aims are combined only if their comparisons are at most this far apart in the run.
const NEAR: usize = 2;
/// A run with its comparisons logged costs as much as this many plain runs.
const LOGGED_COST: u64 = 8;
/// The stage's budget is one in this many runs. Beyond the budget, the stage works only on entries
/// that open new code.
const PART: u64 = 12;
/// Beyond one in this many runs, the stage aims only at boundaries that it has seldom tried.
const PART_IF_NEW: u64 = 3;
/// A boundary counts as seldom tried while it has had fewer tries than this.
const TRIES_IF_OVER: u32 = 4;
/// The stage may spend this many runs on top of either budget.
const CREDIT: u64 = 2000;

/// Moves an entry's numbers and characters to the *boundaries* where the results of comparisons
/// change.
///
/// The stage changes each byte slightly, to find which comparisons depend on the byte and how
/// steeply. It then moves the number or the character that holds the byte to the boundary of each
/// such comparison.
///
/// A [`ComparisonStage`](crate::ComparisonStage) needs an operand to appear unchanged in the input.
/// This stage also solves `c - 0x3000 < 500` or `3 * x + y == 1000`. It tries both sides of each
/// boundary, because wrong answers gather there even though coverage does not change.
#[derive(Debug)]
pub struct BoundaryStage<I> {
    harness: Harness,
    /// How often the stage has aimed at each side of a boundary.
    tried: AHashMap<Side, u32>,
    spent: u64,
    input: PhantomData<I>,
}

/// Marks an entry whose unchanged bytes the stage has already worked on.
#[derive(Debug, Serialize, Deserialize)]
struct Bounded;

libafl_bolts::impl_serdeany!(Bounded);

/// An edit that should reach a boundary. It adds `by` to the value whose lowest byte is at the
/// offset `at`.
#[derive(Clone, Copy, Debug)]
struct EditToBoundary {
    at: usize,
    by: i128,
    /// How much the operands' difference changes when the byte changes by 1. With a slope of 1, the
    /// edit is exact.
    slope: u128,
    /// The index of the comparison in the run's log.
    position: usize,
    side: Side,
}

/// Identifies one side of a boundary. It holds the comparison's place in the code, the place of the
/// next comparison, and the side's number. The second place tells from where the comparison was
/// reached.
type Side = [usize; 3];

impl<I> BoundaryStage<I> {
    /// Creates a stage whose inputs keep within the state's `max_size`.
    pub fn new(harness: Harness) -> Self {
        Self { harness, tried: AHashMap::new(), spent: 0, input: PhantomData }
    }

    /// Returns the aims at the sides that have been tried least. Among the aims at one side, the
    /// most exact comes first.
    fn choose(
        &mut self,
        aims: &mut [EditToBoundary],
        is_over: bool,
        rand: &mut impl Rand,
    ) -> Vec<EditToBoundary> {
        aims.sort_by_cached_key(|aim| (aim.slope, rand.next()));
        let (mut seen, mut tries) = (AHashSet::new(), AHashMap::new());
        let mut ranked = Vec::new();
        for &aim in aims.iter().filter(|aim| seen.insert((aim.at, aim.by))) {
            let before = self.tried.get(&aim.side).copied().unwrap_or(0);
            let tried = *tries.entry(aim.side).and_modify(|tried| *tried += 1).or_insert(before);
            ranked.extend((!is_over || tried < TRIES_IF_OVER).then_some((tried, aim)));
        }
        ranked.sort_by_key(|(tried, _)| *tried);
        ranked.truncate(AIMS);
        ranked.iter().for_each(|(_, aim)| *self.tried.entry(aim.side).or_default() += 1);
        ranked.into_iter().map(|(_, aim)| aim).collect()
    }

    /// Calls `run`, and returns the integer comparisons that the run made, in order.
    fn observe(
        &mut self,
        run: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Vec<(Visit, Compared)>, Error> {
        self.spent += LOGGED_COST;
        sequence::start(None);
        self.harness.set_comparing(true);
        let ran = run();
        self.harness.set_comparing(false);
        let comparisons = sequence::finish();
        ran.map(|()| comparisons)
    }
}

/// Returns the slope, and the changes to a byte's value that bring the comparison `before` to each
/// of its boundaries. `after` is the same comparison once the byte has changed by `nudge`.
fn steps(before: Compared, after: Compared, nudge: i128) -> Option<(u128, Vec<i128>)> {
    let spare = 64 - 8 * before.width;
    let signed = |value: u64| i128::from((value << spare) as i64 >> spare);
    let gap = |it: Compared| it.right.wrapping_sub(it.left);
    let slope = signed(gap(after).wrapping_sub(gap(before))) * nudge;
    if slope == 0 || before.left_is_constant && before.left != after.left {
        return None;
    }
    // The callback does not say whether the operator is `==`, `<` or `<=`, or whether the operands
    // are signed.
    let mut needed = [0, -1, 1].map(|side| side - signed(gap(before))).to_vec();
    // Compiled code checks a range by subtracting the range's start, so the start is where the
    // operand is zero.
    if before.left_is_constant && before.left > 1 {
        needed.extend([0, -1].map(|side| side - signed(before.right)));
    }
    // Each step is rounded away from the other side of the boundary.
    let step = |(nth, needed): (usize, i128)| match (nth == 2) == (slope > 0) {
        true => -(-needed * slope.signum()).div_euclid(slope.abs()),
        false => (needed * slope.signum()).div_euclid(slope.abs()),
    };
    Some((slope.unsigned_abs(), needed.into_iter().enumerate().map(step).collect()))
}

impl<E, EM, I, S, Z> Stage<E, EM, S, Z> for BoundaryStage<I>
where
    I: HasTargetBytes + From<Vec<u8>> + Clone,
    S: HasCurrentTestcase<I> + HasExecutions + HasMaxSize + HasRand,
    Z: Evaluator<E, EM, I, S>,
{
    fn perform(
        &mut self,
        fuzzer: &mut Z,
        executor: &mut E,
        state: &mut S,
        manager: &mut EM,
    ) -> Result<(), Error> {
        let (is_done, took_new_edge) = {
            let entry = state.current_testcase()?;
            if entry.has_metadata::<LookalikeMetadata>() {
                return Ok(());
            }
            (entry.has_metadata::<Bounded>(), opens_new_code(&entry))
        };
        let [is_past_part, is_over] =
            [PART, PART_IF_NEW].map(|part| self.spent > CREDIT + state.executions() / part);
        if is_past_part && (is_done || !took_new_edge) {
            return Ok(());
        }
        state.current_testcase_mut()?.add_metadata(Bounded);
        let mut run = |state: &mut S, bytes: Vec<u8>| {
            fuzzer.evaluate_input(state, executor, manager, &I::from(bytes)).map(drop)
        };
        let mut input = state.current_input_cloned()?.target_bytes().to_vec();
        if is_done && !input.is_empty() {
            // The same bytes would only give the same aims again, so one byte is changed at random.
            let (at, bits) =
                (state.rand_mut().below_or_zero(input.len()), state.rand_mut().next() as u8);
            input[at] ^= bits >> state.rand_mut().below_or_zero(8);
        }
        let logged = self.observe(|| run(state, input.clone()))?;
        let positions: AHashMap<Visit, usize> =
            logged.iter().map(|(visit, _)| *visit).zip(0..).collect();

        let mut aims = Vec::new();
        let first = state.rand_mut().below_or_zero(input.len().saturating_sub(NUDGES) + 1);
        for at in (first..input.len()).take(NUDGES) {
            // Flipping the lowest bit keeps a digit a digit, and keeps UTF-8 valid.
            let mut nudged = input.clone();
            nudged[at] ^= 1;
            let nudge = i128::from(nudged[at]) - i128::from(input[at]);
            for (visit, after) in self.observe(|| run(state, nudged))? {
                let Some(&position) = positions.get(&visit) else { continue };
                let Some((slope, steps)) = steps(logged[position].1, after, nudge) else {
                    continue;
                };
                let next = logged.get(position + 1).map_or(0, |((place, _), _)| *place);
                for (side, by) in steps.into_iter().enumerate().filter(|(_, by)| *by != 0) {
                    aims.push(EditToBoundary {
                        at,
                        by,
                        slope,
                        position,
                        side: [visit.0, next, side],
                    });
                }
            }
        }
        let chosen = self.choose(&mut aims, is_over, state.rand_mut());
        aims.sort_by_key(|aim| aim.position);
        for aim in chosen {
            let mut shifted = shift::readings(&input, aim.at, aim.by);
            // The parts of one `&&` may have to hold together, with no edge for either alone. So
            // nearby aims are also tried in pairs.
            let [start, end] = [aim.position.saturating_sub(NEAR), aim.position + NEAR + 1]
                .map(|position| aims.partition_point(|it| it.position < position));
            let is_partner =
                |it: &&EditToBoundary| it.at != aim.at && it.slope == 1 && aim.slope == 1;
            let mut partners = Vec::from_iter(aims[start..end].iter().filter(is_partner));
            for _ in 0..PARTNERS.min(partners.len()) {
                let other = partners.swap_remove(state.rand_mut().below_or_zero(partners.len()));
                // The later value is changed first, since its length may change.
                let (late, early) = if aim.at > other.at { (&aim, other) } else { (other, &aim) };
                let one = state.rand_mut().choose(shift::readings(&input, late.at, late.by));
                let both = one.map(|one| shift::readings(&one, early.at, early.by));
                shifted.extend(both.and_then(|both| state.rand_mut().choose(both)));
            }
            for bytes in shifted {
                if bytes.len() <= state.max_size().max(input.len()) {
                    self.spent += 1;
                    run(state, bytes)?;
                }
            }
        }
        Ok(())
    }
}

impl<I, S: HasMetadata> Restartable<S> for BoundaryStage<I> {
    /// An edit that crashed the fuzzer would do so again, so the stage is skipped after a restart.
    fn should_restart(&mut self, state: &mut S) -> Result<bool, Error> {
        Ok(InStage::enter(state))
    }

    fn clear_progress(&mut self, state: &mut S) -> Result<(), Error> {
        InStage::leave(state);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn against(constant: u64, value: i64) -> Compared {
        Compared {
            width: 4,
            left: constant,
            right: u64::from(value as u32),
            left_is_constant: true,
        }
    }

    #[test]
    fn both_ends_of_a_range_are_reached_from_far_below() {
        // 'a' - 1000 < 28
        let steps = steps(against(28, 97 - 1000), against(28, 96 - 1000), -1).unwrap().1;
        assert_eq!(Vec::from_iter(steps.iter().map(|by| 97 + by)), [1028, 1027, 1029, 1000, 999]);
    }

    #[test]
    fn a_steep_or_falling_operand_lands_on_each_side() {
        for slope in [7, -7] {
            let steps = steps(against(100, 0), against(100, slope), 1).unwrap().1;
            assert_eq!([steps[1], steps[2]].map(|by| by * i128::from(slope)), [98, 105]);
        }
    }
}
