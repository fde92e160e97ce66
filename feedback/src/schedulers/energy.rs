//! Works out what a corpus entry costs to run, and so how many runs it gets in a turn.

use libafl::HasMetadata;
use libafl::corpus::Testcase;
use libafl::inputs::BytesInput;
use serde::{Deserialize, Serialize};

use crate::feedbacks::rarity::OVERHEAD;

/// One turn is meant to cost this many edges.
const TURN: u64 = 100_000;

/// What one run of a corpus entry costs. Unlike a time, it is the same in every campaign.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CostMetadata {
    /// The edges that the run took.
    pub edges: u64,
}

libafl_bolts::impl_serdeany!(CostMetadata);

/// Marks a *lookalike*, which is an entry whose new edge leads to no new comparison, as with
/// several entries before it. The arms of a large `match` give thousands of lookalikes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LookalikeMetadata {
    /// The number of similar entries that came before this one.
    pub earlier: u32,
}

libafl_bolts::impl_serdeany!(LookalikeMetadata);
/// Returns the cost of one run of `entry`, in edges. Until the edges are measured, the entry's length stands in for them.
pub fn cost(entry: &Testcase<BytesInput>) -> u64 {
    let len = entry.input().as_ref().map_or(0, |input| input.as_ref().len()) as u64;
    OVERHEAD + len + entry.metadata_map().get::<CostMetadata>().map_or(4 * len, |cost| cost.edges)
}

/// Returns the number of mutated inputs that are run for `entry` in one turn.
pub fn energy(entry: &Testcase<BytesInput>) -> u64 {
    (TURN / cost(entry) / crowd(entry)).clamp(8, 1024)
}

/// Returns the number by which the entry's share of time is divided, so that thousands of lookalikes count as a few.
pub fn crowd(entry: &Testcase<BytesInput>) -> u64 {
    entry.metadata_map().get::<LookalikeMetadata>().map_or(1, |it| u64::from(it.earlier).max(2) / 2)
}
