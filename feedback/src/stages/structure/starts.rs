//! Chooses the inputs from which walks start.

use ahash::AHashMap;
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::{Rand, StdRand};

use super::trials::Trials;
use super::walk::Walk;
use crate::feedbacks::coverage::CoverageMetadata;
use crate::feedbacks::judged::JudgedMetadata;
use crate::schedulers::energy::crowd;
use crate::technique::{Technique, Techniques};

/// A start is the best of this many entries.
const DRAWS: usize = 32;
/// This is added to each edge's time, because shorter times are not measured well.
const LEAST_TIME: u64 = 100_000;
/// A longer entry lends nothing to other inputs.
const LONGEST_DONOR: usize = 64;

/// Draws some short judged entries, which show what valid inputs are made of.
pub fn donors(trials: &dyn Trials, rand: &mut StdRand) -> Vec<Vec<u8>> {
    let mut donors = Vec::new();
    for _ in 0..DRAWS {
        trials.draw_entry(rand, &mut |entry, input| {
            if entry.has_metadata::<JudgedMetadata>() && (1..=LONGEST_DONOR).contains(&input.len())
            {
                donors.push(input.to_vec());
            }
        });
    }
    donors
}

/// Chooses starts so that every edge gets its share of time.
#[derive(Debug)]
pub struct Starts {
    techniques: Techniques,
    /// The time of the phases that were begun for each edge. It counts even if few of their runs took the edge.
    given: AHashMap<u32, u64>,
    /// The edge for which the present phase was begun.
    latest: Option<u32>,
}

impl Starts {
    pub fn new(techniques: Techniques) -> Self {
        Self { techniques, given: AHashMap::new(), latest: None }
    }

    /// Draws a short entry whose own edges have had little time, and returns it with the rarest of them. The entry is
    /// one that an oracle judged or one that none did, as `is_judged` asks. The input is empty if no such entry is drawn.
    pub fn rare_entry(
        &self,
        is_judged: bool,
        trials: &dyn Trials,
        rand: &mut StdRand,
    ) -> (Vec<u8>, Option<u32>) {
        let (rarity, mut best) = (trials.rarity(), (u128::MAX, Vec::new(), None));
        let time = |edge| rarity.time(edge, is_judged) + self.given.get(&edge).unwrap_or(&0);
        for _ in 0..DRAWS {
            trials.draw_entry(rand, &mut |entry, input| {
                let judged = entry.metadata_map().get::<JudgedMetadata>().map(|it| &it.features);
                if judged.is_some() != is_judged {
                    return;
                }
                let covering =
                    entry.metadata_map().get::<CoverageMetadata>().map(|it| &it.features);
                let edges = covering.into_iter().chain(judged).flatten().map(|it| it.edge());
                let rarest = edges.min_by_key(|&edge| time(edge));
                let score = u128::from(LEAST_TIME + rarest.map_or(rarity.total(false), time))
                    * (input.len() as u128 + 8).pow(2)
                    * u128::from(crowd(entry))
                    * u128::from(self.techniques.has(Technique::Rarity));
                if score < best.0 {
                    best = (score, input.to_vec(), rarest);
                }
            });
        }
        (best.1, best.2)
    }

    /// Begins a walk from a rare entry or, one time in four, from a new combination of edges.
    pub fn begin(
        &mut self,
        is_judged: bool,
        trials: &mut dyn Trials,
        rand: &mut StdRand,
    ) -> Result<Walk, Error> {
        let combines =
            is_judged && self.techniques.has(Technique::Combinations) && rand.next() & 3 == 0;
        let (input, edges) = match combines.then(|| trials.take_combination()).flatten() {
            Some(combination) => (combination.input, combination.edges.to_vec()),
            None => {
                let (input, edge) = self.rare_entry(is_judged, trials, rand);
                (input, Vec::from_iter(edge))
            }
        };
        self.latest = edges.first().copied();
        Walk::new(input, edges, trials)
    }

    /// Adds the `time` of the phase that has just ended to the edge for which the phase was begun.
    pub fn charge(&mut self, time: u64) {
        if let Some(edge) = self.latest.take() {
            *self.given.entry(edge).or_default() += time.max(LEAST_TIME);
        }
    }
}
