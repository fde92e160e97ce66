//! Counts distinct paths in little memory, and estimates how many are still unseen.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

/// A longer input is not kept as an example.
const LONGEST_EXAMPLE: usize = 256;

/// The runs that took one path.
#[derive(Clone, Debug)]
struct Path {
    runs: u64,
    /// The shortest of their inputs, unless all are too long.
    input: Option<Vec<u8>>,
}

/// A uniform sample of the distinct *paths* of many runs. A path is the set of edges that a run took.
///
/// The sketch keeps the paths whose hashes are under a limit, and counts the runs of each exactly. It halves the limit
/// whenever it is full. Sketches of several workers therefore merge in any order. A sketch is serialised without its
/// inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct PathSketch {
    capacity: usize,
    /// A path is kept if its hash has at least this many leading zeros.
    level: u32,
    runs: u64,
    paths: AHashMap<u64, Path>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    capacity: usize,
    level: u32,
    runs: u64,
    paths: BTreeMap<u64, u64>,
}

impl From<PathSketch> for Saved {
    fn from(PathSketch { capacity, level, runs, paths }: PathSketch) -> Self {
        Self {
            capacity,
            level,
            runs,
            paths: paths.into_iter().map(|(hash, it)| (hash, it.runs)).collect(),
        }
    }
}

impl From<Saved> for PathSketch {
    fn from(Saved { capacity, level, runs, paths }: Saved) -> Self {
        let paths = paths.into_iter().map(|(hash, runs)| (hash, Path { runs, input: None }));
        Self { capacity, level, runs, paths: paths.collect() }
    }
}

impl PathSketch {
    /// Creates a sketch that is exact for up to `capacity` paths.
    pub fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), level: 0, runs: 0, paths: AHashMap::new() }
    }

    /// Adds a run of `input`, whose path has this `hash`.
    #[inline]
    pub fn add(&mut self, hash: u64, input: &[u8]) {
        self.runs += 1;
        if hash.leading_zeros() >= self.level {
            let path = self.paths.entry(hash).or_insert(Path { runs: 0, input: None });
            path.runs += 1;
            if input.len() < path.input.as_ref().map_or(LONGEST_EXAMPLE + 1, Vec::len) {
                path.input = Some(input.to_vec());
            }
            if self.paths.len() > self.capacity {
                self.thin_to(self.level + 1);
            }
        }
    }

    /// Adds the runs of `other`, without their inputs.
    pub fn merge(&mut self, other: &Self) {
        self.runs += other.runs;
        for (&hash, path) in &other.paths {
            self.paths.entry(hash).or_insert(Path { runs: 0, input: None }).runs += path.runs;
        }
        self.thin_to(self.level.max(other.level));
    }

    /// Raises the level to `level`, and further until the paths fit.
    #[cold]
    fn thin_to(&mut self, level: u32) {
        for level in level.. {
            self.level = level;
            self.paths.retain(|hash, _| hash.leading_zeros() >= level);
            if self.paths.len() <= self.capacity {
                return;
            }
        }
    }

    /// Returns the number of runs that were added.
    pub fn runs(&self) -> u64 {
        self.runs
    }

    /// Returns whether [`paths`](Self::paths) is a count, and not an estimate.
    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

    /// Returns the number of distinct paths.
    pub fn paths(&self) -> u64 {
        (self.scaled(self.paths.len()) as u64).min(self.runs)
    }

    /// Estimates the chance that one more run like these takes a new path.
    ///
    /// This is Good and Turing's estimate, the share of runs whose path no other run took. One such run is added, so that
    /// the chance is never said to be zero.
    pub fn chance_of_new_path(&self) -> f64 {
        let lone = self.paths.values().filter(|path| path.runs == 1).count();
        (self.scaled(lone + 1) / (self.runs + 1) as f64).min(1.0)
    }

    fn scaled(&self, count: usize) -> f64 {
        count as f64 * f64::from(self.level).exp2()
    }

    /// Returns an input for each path of the sample, with the shortest first.
    pub fn inputs(&self) -> Vec<&[u8]> {
        let mut inputs =
            Vec::from_iter(self.paths.values().filter_map(|path| path.input.as_deref()));
        inputs.sort_unstable_by_key(|input| (input.len(), *input));
        inputs
    }
}

/// Chooses up to `count` of `all` that are unlike each other and short. Each choice brings the most characters that no
/// earlier one has, for its length. All digits count as one character, and so do all letters.
pub fn unlike<T: AsRef<[u8]> + Clone>(all: &[T], count: usize) -> Vec<T> {
    let class = |byte: &u8| match byte {
        b'0'..=b'9' => b'0',
        b'a'..=b'z' | b'A'..=b'Z' => b'a',
        b'\n' | b' '..=b'~' => *byte,
        _ => 0,
    };
    let (mut chosen, mut shown) = (Vec::<T>::new(), BTreeSet::new());
    while chosen.len() < count {
        let worth = |it: &&T| {
            let classes = BTreeSet::from_iter(it.as_ref().iter().map(class));
            1000 * (1 + classes.difference(&shown).count()) / (it.as_ref().len() + 16)
        };
        let left =
            all.iter().rev().filter(|it| chosen.iter().all(|old| old.as_ref() != it.as_ref()));
        let Some(best) = left.max_by_key(worth) else { break };
        shown.extend(best.as_ref().iter().map(class));
        chosen.push(best.clone());
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch(paths: impl Iterator<Item = u64>) -> PathSketch {
        let mut sketch = PathSketch::new(512);
        paths
            .for_each(|path| sketch.add(xxhash_rust::xxh3::xxh3_64(&path.to_le_bytes()), b"input"));
        sketch
    }

    #[test]
    fn few_paths_are_counted_exactly_and_leave_little_chance() {
        let sketch = sketch((0..99_999).map(|run| run % 12));
        assert_eq!(
            (sketch.paths(), sketch.is_exact(), sketch.chance_of_new_path()),
            (12, true, 1e-5)
        );
    }

    #[test]
    fn many_paths_and_the_chance_of_another_are_estimated() {
        // One run in ten takes a path of its own.
        let sketch = sketch((0..1_000_000).map(|run| if run % 10 == 0 { run } else { run % 10 }));
        assert!(
            !sketch.is_exact() && (85_000..115_000).contains(&sketch.paths()),
            "{}",
            sketch.paths()
        );
        assert!((0.085..0.115).contains(&sketch.chance_of_new_path()));
    }

    #[test]
    fn merged_sketches_equal_the_sketch_of_all_runs() {
        let (mut merged, whole) = (sketch(0..300), sketch((0..300).chain(200..9000)));
        merged.merge(&serde_json::from_value(serde_json::json!(sketch(200..9000))).unwrap());
        assert_eq!(serde_json::json!(merged), serde_json::json!(whole));
    }

    #[test]
    fn unlike_inputs_differ_in_more_than_their_digits() {
        let chosen = unlike(&["1", "22", "333", "1-2", "3-4", "5:6"], 2);
        assert_eq!(chosen, ["1-2", "5:6"]);
        assert_eq!(unlike(&["1", "1"], 3), ["1"]);
    }
}
