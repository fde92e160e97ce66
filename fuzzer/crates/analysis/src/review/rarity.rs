//! Finds what is unusual about one trace, compared with many others.

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use oraclefuzz_trace::{EdgeId, Location, Locator, Trace};

/// A run's count of an edge is unusual if at most this share of runs are like it.
const RARE: f64 = 0.25;
const MOST_ODDITIES: usize = 3;

/// A line that one run takes unusually often, or that it skips while most runs take it.
#[derive(Debug)]
pub struct Oddity {
    pub line: Location,
    /// How often this run took the line.
    pub times: u32,
    /// The share of runs that took the line at least as often. If this run never took the line, it
    /// is the share of runs that never did.
    pub share: f64,
}

/// Counts how often the runs of a pool take each edge.
#[derive(Debug, Default)]
pub struct Rarity {
    runs: u32,
    /// For each edge, maps a number of times to the number of runs that took the edge that often.
    edges: AHashMap<EdgeId, BTreeMap<u32, u32>>,
}

impl Rarity {
    pub fn add(&mut self, trace: &Trace) {
        self.runs += 1;
        for (edge, times) in trace.counts() {
            *self.edges.entry(edge).or_default().entry(times).or_default() += 1;
        }
    }

    /// Returns the most unusual lines of `trace`, rarest first and each line once.
    pub fn oddities(&self, trace: &Trace, locator: &Locator) -> Vec<Oddity> {
        let counts = AHashMap::from_iter(trace.counts());
        let rate = |(edge, runs): (&EdgeId, &BTreeMap<u32, u32>)| {
            let times = counts.get(edge).copied().unwrap_or(0);
            let as_often: u32 = runs.range(times..).map(|(_, runs)| runs).sum();
            let alike = if times == 0 { self.runs - as_often } else { as_often };
            (alike, *edge, times)
        };
        let (mut rated, mut seen) = (Vec::from_iter(self.edges.iter().map(rate)), AHashSet::new());
        // Of two equally rare things, what a run did says more than what it left out.
        rated.sort_unstable_by_key(|&(alike, edge, times)| (alike, times == 0, edge));
        let oddity = |(alike, edge, times): (u32, EdgeId, u32)| {
            let (line, share) = (locator.location(edge)?, f64::from(alike) / f64::from(self.runs));
            (share <= RARE && seen.insert(line)).then(|| Oddity {
                line: line.clone(),
                times,
                share,
            })
        };
        rated.into_iter().filter_map(oddity).take(MOST_ODDITIES).collect()
    }
}
