//! Runs the phases that edit an input as a stream of bits.
//!
//! In a binary format, a whole feature may have to be right before any input with it is accepted. Its edges are then
//! *hard*: many runs take them, and few of those reach an oracle. Most phases push an input through such edges.

use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::climb::Climber;
use super::starts::Starts;
use super::trials::Trials;
use super::walk::Edit;
use crate::mutators::bits::BitMutator;
use crate::observers::counters::EdgeSet;
use crate::technique::{Technique, Techniques};

/// An edge is hard if its runs are judged this many times more rarely than runs in general.
const HARD: u128 = 8;
/// A push ends after this many steps that reach no higher level.
const PATIENCE: usize = 1500;
/// A phase makes at most this many pushes, with a climb after each.
const ROUNDS: usize = 4;
/// A verdict raises an input's level as much as this many edges do.
const VERDICT: usize = 20;
/// A longer input is not edited by bits, because each edit handles all of them.
const LONGEST: usize = 256;

/// What the phases have learned about the subject's binary format.
#[derive(Debug)]
pub struct BinarySearch {
    max_len: usize,
    techniques: Techniques,
    climber: Climber,
}

impl BinarySearch {
    pub fn new(max_len: usize, techniques: Techniques) -> Self {
        Self { max_len: max_len.min(LONGEST), techniques, climber: Climber::default() }
    }

    /// Runs one phase. `donors` are some judged entries.
    pub fn run_phase(
        &mut self,
        starts: &mut Starts,
        donors: &[Vec<u8>],
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        let (mut bits, growth) = (BitMutator::draw(rand), [8, 16, 32][rand.below_or_zero(3)]);
        let hard = hard_edges(trials);
        let pushed =
            if rand.next() & 1 == 0 { deep_reject(&hard, starts, trials, rand)? } else { None };
        let Some(mut input) = pushed.filter(|it| it.len() <= self.max_len) else {
            let mut walk = starts.begin(true, trials, rand)?;
            let steps = if walk.input.len() <= self.max_len { walk.steps() } else { 0 };
            let longest = self.max_len.min(walk.input.len() + growth);
            return walk.wander(
                steps,
                longest,
                &mut |bytes, rand| bits.edit(bytes, rand),
                trials,
                rand,
            );
        };
        let longest = self.max_len.min(input.len() + growth);
        let edit = &mut |bytes: &mut Vec<u8>, rand: &mut StdRand| {
            bits.edit(bytes, rand);
            bytes.truncate(longest);
        };
        if let Some(donor) = donors.first() {
            self.climber.study(donor, trials)?;
        }
        for round in 0..ROUNDS {
            let is_judged = push(&mut input, &hard, round > 0, edit, trials, rand)?;
            if is_judged
                || !self.techniques.has(Technique::Climbs)
                || !self.climber.climb(&mut input, &hard, edit, trials, rand)?
            {
                break;
            }
        }
        Ok(())
    }
}

fn hard_edges(trials: &dyn Trials) -> EdgeSet {
    let rarity = trials.rarity();
    let [all, judged] = [false, true].map(|it| u128::from(rarity.total(it)));
    let is_hard = |edge| {
        let [own, own_judged] = [false, true].map(|it| u128::from(rarity.time(edge, it)));
        HARD * own_judged * all <= own * judged
    };
    (0..trials.coverage().edges()).map(is_hard).collect()
}

/// Draws some rejected entries, and returns one whose run has many hard edges and few others.
fn deep_reject(
    hard: &EdgeSet,
    starts: &Starts,
    trials: &mut dyn Trials,
    rand: &mut StdRand,
) -> Result<Option<Vec<u8>>, Error> {
    let mut best = (0, None);
    for _ in 0..rand.between(2, 12) {
        let (input, _) = starts.rare_entry(false, trials, rand);
        trials.run(&input)?;
        let (depth, all) = (trials.coverage().taken_in(hard), trials.coverage().edges_taken());
        let score = depth * rand.between(800, 2400) / (all + 60);
        if score > best.0 {
            best = (score, Some(input));
        }
    }
    Ok(best.1)
}

/// Walks towards inputs of a higher *level*, which take more hard edges. Returns whether an oracle judges the last one.
///
/// Once a climb has got the input past a comparison, all edges and a verdict count too. Before that they would only
/// lead the walk to the features that are easy.
fn push(
    input: &mut Vec<u8>,
    hard: &EdgeSet,
    has_climbed: bool,
    edit: &mut Edit<'_>,
    trials: &mut dyn Trials,
    rand: &mut StdRand,
) -> Result<bool, Error> {
    let level_of = |trials: &dyn Trials, is_judged: bool| {
        let rest = trials.coverage().edges_taken() + VERDICT * usize::from(is_judged);
        2 * trials.coverage().taken_in(hard) + if has_climbed { rest } else { 0 }
    };
    let mut is_judged = trials.run(input)?;
    let least_depth = trials.coverage().taken_in(hard) * if has_climbed { 3 } else { 2 } / 4;
    let mut level = level_of(trials, is_judged);
    // A step down is taken now and then, or the walk would stay on the first peak.
    let reluctance = [16, 128, 1024][rand.below_or_zero(3)];
    let (mut highest, mut patience, mut edited) = (level, PATIENCE, Vec::new());
    while patience > 0 {
        patience -= 1;
        edited.clone_from(input);
        edit(&mut edited, rand);
        if edited == *input {
            continue;
        }
        let is_now_judged = trials.run(&edited)?;
        let now = level_of(trials, is_now_judged);
        let is_welcome = now >= level
            || 4 * now > 3 * level && rand.below_or_zero(reluctance * (level - now)) == 0;
        if is_welcome && trials.coverage().taken_in(hard) > least_depth {
            (level, is_judged) = (now, is_now_judged);
            input.clone_from(&edited);
        }
        if level > highest {
            (highest, patience) = (level, PATIENCE);
        }
    }
    Ok(is_judged)
}
