//! Reads a run's coverage from a harness's counters, with one pass over the map.

mod scan;

use std::borrow::Cow;

use libafl::Error;
use libafl::executors::ExitKind;
use libafl::observers::Observer;
use libafl_bolts::tuples::{Handle, MatchName, MatchNameRef};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::scan::{LINE, Line, Pattern, Scanner, bucket, taken};
use crate::harness::Harness;
use crate::observers::footprint::Footprint;

/// A coverage feature: an edge, and roughly how often a run took it. The ranges are 1, 2, 3, 4–7,
/// 8–15, 16–31, 32–127, and more times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Feature(pub u32);

impl Feature {
    /// Returns the feature of an `edge` that was taken `count` times. `count` must not be zero.
    pub(crate) fn new(edge: u32, count: u8) -> Self {
        Self::of_bucket(edge, bucket(count))
    }

    fn of_bucket(edge: u32, bucket: u8) -> Self {
        Self(edge << 3 | bucket.trailing_zeros())
    }

    /// Returns the edge without its count.
    pub fn edge(self) -> u32 {
        self.0 >> 3
    }
}

/// Collects and clears the counters after each run. The observer keeps only the *lines*, or blocks
/// of 64 counters, that are not empty. Feedbacks then read those few lines instead of the whole
/// map.
#[derive(Debug, Serialize, Deserialize)]
pub struct CountersObserver {
    /// The harness's maps of counters, and then the other version's if there is one.
    #[serde(skip)]
    maps: Vec<Map>,
}

#[derive(Debug)]
struct Map {
    scanner: Scanner,
    pattern: Pattern,
    /// The number of lines in all the earlier maps.
    offset: usize,
}

impl CountersObserver {
    /// Creates an observer of `harness`, which uses the fastest pass that this processor supports.
    pub fn new(harness: Harness) -> Self {
        let mut observer = Self { maps: Vec::new() };
        for map in [harness].into_iter().chain(harness.other_version()).flat_map(Harness::counters)
        {
            // SAFETY: the counters are writable, and the library stays loaded.
            let scanner = unsafe { Scanner::new(map) };
            observer.maps.push(Map {
                scanner,
                pattern: Pattern::default(),
                offset: observer.lines(),
            });
        }
        // Loading a library ran some of its code, so those counts are cleared.
        observer.take();
        observer
    }

    fn lines(&self) -> usize {
        self.maps.last().map_or(0, |last| last.offset + last.scanner.lines())
    }

    #[inline]
    fn take(&mut self) {
        self.maps.iter_mut().for_each(|map| map.scanner.take(&mut map.pattern));
    }

    /// Forgets what the harness has counted outside a run, as when it describes an input.
    pub fn clear(&mut self) {
        self.take();
    }

    /// Returns the observer from among an executor's observers. The name is a constant, so the look-up compiles to nothing.
    #[inline(always)]
    pub(crate) fn among(observers: &impl MatchName) -> Result<&Self, Error> {
        crate::observer(observers, &Handle::new(Cow::Borrowed("counters")))
    }

    /// [Clears](Self::clear) the observer if an executor has one. LibAFL's map observers clear their maps before each run.
    pub(crate) fn clear_among(observers: &mut impl MatchName) {
        if let Some(counters) = observers.get_mut(&Handle::<Self>::new(Cow::Borrowed("counters"))) {
            counters.clear();
        }
    }

    /// Returns the coverage features of the last run, in order.
    pub fn features(&self) -> Vec<Feature> {
        SeenCounters(vec![[0; LINE]; self.lines()]).add(self).features
    }

    /// Returns whether the last run had every one of `features`.
    pub fn covers(&self, features: &[Feature]) -> bool {
        features.iter().all(|&feature| self.bucket(feature) == 1 << (feature.0 & 7))
    }

    /// Returns whether the last run took the edge of `feature`, however often.
    #[inline]
    pub fn took(&self, feature: Feature) -> bool {
        self.bucket(feature) != 0
    }

    pub(crate) fn took_edge(&self, edge: u32) -> bool {
        self.took(Feature::new(edge, 1))
    }

    /// Returns a number above that of every edge.
    pub(crate) fn edges(&self) -> u32 {
        (self.lines() * LINE) as u32
    }

    /// Returns the lines that the last run touched, each with its index among the lines of all maps.
    #[inline]
    fn touched(&self) -> impl Iterator<Item = (usize, &Line)> {
        let maps = self.maps.iter();
        maps.flat_map(|map| map.pattern.lines().map(|(at, line)| (map.offset + at, line)))
    }

    /// Returns the sum of the last run's buckets, which stands in for the run's time.
    pub(crate) fn work(&self) -> u64 {
        let sum = |line: &Line| line.iter().map(|&bucket| u16::from(bucket)).sum::<u16>();
        self.touched().map(|(_, line)| u64::from(sum(line))).sum()
    }

    /// Returns the number of distinct edges that the last run took.
    pub(crate) fn edges_taken(&self) -> usize {
        self.touched().map(|(_, line)| taken(line).count_ones() as usize).sum()
    }

    /// Calls `visit` with each edge of the last run.
    pub(crate) fn for_each_edge(&self, mut visit: impl FnMut(u32)) {
        self.touched().for_each(|(index, line)| {
            for_each_bit(taken(line), |at| visit((index * LINE + at) as u32));
        });
    }

    /// Calls `visit` with each edge of the last run that is in `set`.
    pub(crate) fn for_each_edge_in(&self, set: &EdgeSet, mut visit: impl FnMut(u32)) {
        self.touched().for_each(|(index, line)| {
            if let Some(&wanted) = set.0.get(index).filter(|&&it| it != 0) {
                for_each_bit(taken(line) & wanted, |at| visit((index * LINE + at) as u32));
            }
        });
    }

    /// Returns how many edges of `set` the last run took.
    pub(crate) fn taken_in(&self, set: &EdgeSet) -> usize {
        let count =
            |(index, line)| (taken(line) & set.0.get::<usize>(index).unwrap_or(&0)).count_ones();
        self.touched().map(count).sum::<u32>() as usize
    }

    /// Returns a hash of the last run's coverage features.
    pub(crate) fn features_hash(&self) -> u64 {
        self.touched().fold(0, |hash, (index, line)| xxh3_64_with_seed(line, hash ^ index as u64))
    }

    /// Returns a hash of the last run's *path*, which is the set of its edges, however often it took each.
    #[inline]
    pub(crate) fn path(&self) -> u64 {
        let mix = |hash: u64, (index, line): (usize, &Line)| {
            let product = u128::from(hash ^ taken(line))
                * u128::from(0x9e37_79b9_7f4a_7c15 + 2 * index as u64);
            product as u64 ^ (product >> 64) as u64
        };
        xxh3_64_with_seed(&self.touched().fold(0x2545_f491_4f6c_dd1d, mix).to_le_bytes(), 0)
    }

    #[inline]
    fn bucket(&self, feature: Feature) -> u8 {
        let edge = feature.edge() as usize;
        let line = self
            .maps
            .iter()
            .find_map(|map| map.pattern.line((edge / LINE).checked_sub(map.offset)?));
        line.map_or(0, |line| line[edge % LINE])
    }
}

crate::named!(CountersObserver, "counters");

impl<I, S> Observer<I, S> for CountersObserver {
    #[inline]
    fn post_exec(&mut self, _: &mut S, _: &I, _: &ExitKind) -> Result<(), Error> {
        self.take();
        Ok(())
    }
}

/// Calls `visit` with the position of each bit that is set.
#[inline]
fn for_each_bit(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

/// A set of edges, with one word for each line. It is collected from one flag for each edge.
#[derive(Debug, Default)]
pub(crate) struct EdgeSet(Vec<u64>);

impl FromIterator<bool> for EdgeSet {
    fn from_iter<T: IntoIterator<Item = bool>>(flags: T) -> Self {
        let word =
            |line: &[bool]| line.iter().rfold(0, |word, &is_in| word << 1 | u64::from(is_in));
        Self(Vec::from_iter(flags).chunks(LINE).map(word).collect())
    }
}

/// The features that one run added to a [`SeenCounters`].
#[derive(Debug, Default)]
pub(crate) struct NewFeatures {
    pub features: Vec<Feature>,
    /// How many of the features are on edges that no earlier run had taken.
    pub new_edges: usize,
}

/// The coverage features of all the runs so far.
#[derive(Debug, Default)]
pub struct SeenCounters(Vec<Line>);

impl SeenCounters {
    /// Returns whether the last run had a feature that is not in this set.
    #[inline]
    pub(crate) fn lacks_any(&mut self, observer: &CountersObserver) -> bool {
        if self.0.is_empty() {
            self.0 = vec![[0; LINE]; observer.lines()];
        }
        observer.maps.iter().any(|map| map.scanner.any_new(&map.pattern, &self.0[map.offset..]))
    }

    /// Adds the features of the last run, and returns the new ones. Call `lacks_any` first, which
    /// sizes an empty set.
    #[cold]
    pub(crate) fn add(&mut self, observer: &CountersObserver) -> NewFeatures {
        let mut added = NewFeatures::default();
        for (index, line) in observer.touched() {
            for (offset, (&bucket, seen)) in line.iter().zip(&mut self.0[index]).enumerate() {
                if bucket & !*seen != 0 {
                    added.features.push(Feature::of_bucket((index * LINE + offset) as u32, bucket));
                    added.new_edges += usize::from(*seen == 0);
                    *seen |= bucket;
                }
            }
        }
        added
    }
}

impl Footprint for CountersObserver {
    type Seen = SeenCounters;

    #[inline]
    fn mark(&self, seen: &mut Self::Seen) -> bool {
        seen.lacks_any(self) && !seen.add(self).features.is_empty()
    }
}
