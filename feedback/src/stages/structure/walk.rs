//! Piles up edits on an input, and undoes each one that loses what the walk is to keep.

use libafl::Error;
use libafl_bolts::rands::{Rand, StdRand};

use super::trials::Trials;

/// A phase is meant to cost this many edges.
const PHASE: u64 = 1_000_000;
/// A step may be this many times as slow as the walk's start. A walk would otherwise drift into the slowest code.
const SLOWDOWN: u64 = 4;
/// The work that any step may take.
const FREE_WORK: u64 = 2_000;

/// Changes an input at random.
pub type Edit<'a> = dyn FnMut(&mut Vec<u8>, &mut StdRand) + 'a;

/// An input, and what every input that replaces it must do too.
#[derive(Clone, Debug)]
pub struct Walk {
    pub input: Vec<u8>,
    /// Whether an oracle must judge the run.
    pub is_judged: bool,
    /// The exact cost of the walk's first input, in edges.
    pub cost: u64,
    /// The edges that a run must take.
    edges: Vec<u32>,
    most_work: u64,
}

impl Walk {
    /// Runs `input`, and begins a walk that keeps its verdict and those of `edges` that it took.
    pub fn new(
        input: Vec<u8>,
        mut edges: Vec<u32>,
        trials: &mut dyn Trials,
    ) -> Result<Self, Error> {
        let (cost, is_judged) = (trials.cost(&input)?, trials.run(&input)?);
        edges.retain(|&edge| trials.coverage().took_edge(edge));
        let most_work = FREE_WORK + SLOWDOWN * trials.coverage().work();
        Ok(Self { input, is_judged, cost, edges, most_work })
    }

    /// Returns the number of steps that fill a phase.
    pub fn steps(&self) -> usize {
        (PHASE / self.cost).clamp(16, 512) as usize
    }

    /// Runs `edited`, and returns whether the run does all that it must.
    pub fn allows(&self, edited: &[u8], trials: &mut dyn Trials) -> Result<bool, Error> {
        Ok((trials.run(edited)? || !self.is_judged)
            && self.edges.iter().all(|&edge| trials.coverage().took_edge(edge))
            && trials.coverage().work() <= self.most_work)
    }

    /// Runs `edited`, and moves to it if that is allowed. Returns whether the walk moved.
    pub fn try_step(&mut self, edited: &[u8], trials: &mut dyn Trials) -> Result<bool, Error> {
        let is_allowed = self.allows(edited, trials)?;
        if is_allowed {
            edited.clone_into(&mut self.input);
        }
        Ok(is_allowed)
    }

    /// Tries `steps` edits, and takes each one that is allowed and leaves at most `longest` bytes. The walk returns to
    /// its start now and then, before junk has piled up around what makes the input rare.
    pub fn wander(
        &mut self,
        steps: usize,
        longest: usize,
        edit: &mut Edit<'_>,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        let (start, stretch) = (self.input.clone(), [8, 32, 128][rand.below_or_zero(3)]);
        let mut edited = Vec::new();
        for step in 0..steps {
            if step % stretch == 0 {
                self.input.clone_from(&start);
            }
            edited.clone_from(&self.input);
            edit(&mut edited, rand);
            if edited.len() <= longest && edited != self.input {
                self.try_step(&edited, trials)?;
            }
        }
        Ok(())
    }

    /// Works like [`Self::wander`], but prefers the steps that gain edges and lose bytes. Such an input holds many
    /// features of its format, close together.
    pub fn condense(
        &mut self,
        steps: usize,
        longest: usize,
        edit: &mut Edit<'_>,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<(), Error> {
        let edges_a_byte = [0.5, 2.0, 4.0][rand.below_or_zero(3)];
        let tolerance = [2.0, 4.0, 12.0][rand.below_or_zero(3)];
        let worth = |input: &[u8], trials: &dyn Trials| {
            trials.coverage().edges_taken() as f64 - edges_a_byte * input.len() as f64
        };
        trials.run(&self.input)?;
        let (mut level, mut edited) = (worth(&self.input, trials), Vec::new());
        for _ in 0..steps {
            edited.clone_from(&self.input);
            edit(&mut edited, rand);
            if edited.len() <= longest && edited != self.input && self.allows(&edited, trials)? {
                let now = worth(&edited, trials);
                if rand.next_float() < ((now - level) / tolerance).exp() {
                    level = now;
                    self.input.clone_from(&edited);
                }
            }
        }
        Ok(())
    }
}
