//! Climbs towards the equality that a comparison demands of every accepted input.
//!
//! A total or a checksum depends on many bits at once, so no single edit can be worked out for it.

use ahash::AHashMap;
use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::trials::Trials;
use super::walk::Edit;
use crate::harness::comparisons::sequence::{Compared, Visit};
use crate::observers::counters::EdgeSet;

/// The comparison that rejected an input is looked for among this many last ones of the run.
const LAST: usize = 8;
/// A climb ends if this many steps have not moved the operands at all.
const FIRST_PATIENCE: usize = 128;
/// A climb ends after this many steps that bring the operands no nearer.
const PATIENCE: usize = 1000;
/// A climb ends after this many steps in all.
const MOST_STEPS: usize = 20_000;

/// What earlier runs and climbs have shown about the subject's comparisons.
#[derive(Debug, Default)]
pub struct Climber {
    /// For each place that a judged run has reached, whether the operands were equal every time.
    must_be_equal: AHashMap<usize, bool>,
    /// For each comparison, the recent climbs in which its operands hardly moved.
    idle: AHashMap<Visit, usize>,
}

fn distance(compared: &Compared) -> u64 {
    compared.left.abs_diff(compared.right)
}

impl Climber {
    /// Notes which comparisons of the judged `input` had equal operands.
    pub fn study(&mut self, input: &[u8], trials: &mut dyn Trials) -> Result<(), Error> {
        for ((place, _), compared) in trials.comparisons(input, None)? {
            *self.must_be_equal.entry(place).or_insert(true) &= distance(&compared) == 0;
        }
        Ok(())
    }

    /// Finds the comparison that rejects `input`, and takes each edit that brings its operands no further apart. An edit
    /// must keep most of the input's `hard` edges. Returns whether the operands became equal.
    pub fn climb(
        &mut self,
        input: &mut Vec<u8>,
        hard: &EdgeSet,
        edit: &mut Edit<'_>,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<bool, Error> {
        let log = trials.comparisons(input, None)?;
        let depth = trials.coverage().taken_in(hard);
        let idle = |visit: &Visit| self.idle.get(visit).copied().unwrap_or(0);
        let is_unmet = |((place, _), compared): &&(Visit, Compared)| {
            distance(compared) > 0 && self.must_be_equal.get(place) == Some(&true)
        };
        let unmet =
            log.iter().rev().take(LAST).filter(is_unmet).min_by_key(|(visit, _)| idle(visit));
        let Some(&(visit, compared)) =
            unmet.filter(|(visit, _)| rand.below_or_zero(1 + idle(visit)) == 0)
        else {
            return Ok(false);
        };
        let (mut least, mut deadline, mut moves, mut edited) =
            (distance(&compared), FIRST_PATIENCE, 0, Vec::new());
        for step in 0..MOST_STEPS {
            if step == deadline || least == 0 {
                break;
            }
            edited.clone_from(input);
            edit(&mut edited, rand);
            // A run with its comparisons logged is slow, so a plain run comes first.
            trials.run(&edited)?;
            if 4 * trials.coverage().taken_in(hard) < 3 * depth {
                continue;
            }
            let log = trials.comparisons(&edited, Some(visit.0))?;
            let Some(now) = log.get(visit.1 as usize).map(|(_, it)| distance(it)) else { continue };
            moves += usize::from(now != least);
            if now < least || now > least && moves == 1 {
                deadline = step + PATIENCE;
            }
            if now <= least {
                least = now;
                input.clone_from(&edited);
            }
        }
        let idle = self.idle.entry(visit).or_default();
        *idle = if moves < 3 { *idle + 1 } else { *idle / 2 };
        Ok(least == 0)
    }
}
