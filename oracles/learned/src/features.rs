//! Turns a run into *features*, the numbers that a model sees. Nothing here sees a label, a failed
//! oracle or where a dataset's row came from.
//!
//! A saved model names its features by their [`Key`]s, so a change to what a key means needs a new
//! model format.

mod names;
mod number;
mod operands;
mod order;
mod sink;
mod values;

use std::fmt;
use std::str::FromStr;

use oraclefuzz_trace::Observation;
use serde::{Deserialize, Serialize};

pub use self::names::Names;
pub(crate) use self::operands::outcome_keys;
pub(crate) use self::order::change_keys;
use self::sink::{Path, Sink};
pub(crate) use self::values::{name_anchor, relation_keys};

/// A family of features: one way of looking at a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The edges in order, for a sequence model.
    Seq,
    /// Whether each edge was taken.
    Bc1,
    /// How often each edge was taken.
    Bc2,
    /// Pairs and triples of edges, and how `subject` calls differ.
    Ngrams,
    /// The values that each comparison compared.
    Operands,
    /// The input's bytes and its decoded values.
    Inputs,
    /// The `output!` values, and how they relate to each other and to the input.
    Outputs,
    /// The numbers in the input and in the outputs, unchanged, for the approximator.
    Numbers,
}

impl Family {
    const ALL: [Self; 8] = [
        Self::Seq,
        Self::Bc1,
        Self::Bc2,
        Self::Ngrams,
        Self::Operands,
        Self::Inputs,
        Self::Outputs,
        Self::Numbers,
    ];

    /// Returns the name that is typed on the command line.
    pub fn name(self) -> &'static str {
        ["seq", "bc1", "bc2", "ngrams", "operands", "inputs", "outputs", "numbers"][self as usize]
    }
}

/// A set of [`Family`] values, which says what a model sees of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features(u8);

impl Features {
    /// The families that `all` stands for: every family that helps a classifier of feature vectors.
    pub const ALL: Self =
        Self::of(&[Family::Bc2, Family::Ngrams, Family::Operands, Family::Inputs, Family::Outputs]);
    /// The families whose keys name edges or comparisons, and so belong to one build.
    pub(crate) const OF_A_BUILD: Self =
        Self::of(&[Family::Seq, Family::Bc1, Family::Bc2, Family::Ngrams, Family::Operands]);

    /// Returns the set of these families.
    pub const fn of(families: &[Family]) -> Self {
        match families {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    /// Returns the families that cannot be worked out for `run`, because a part of the run was not
    /// recorded.
    pub fn lacked_by(run: &Observation) -> Self {
        let operands = run.operands.is_none().then_some(Self::of(&[Family::Operands]));
        let outputs =
            run.outputs.is_none().then_some(Self::of(&[Family::Outputs, Family::Numbers]));
        operands.unwrap_or_default().with(outputs.unwrap_or_default())
    }

    /// Returns whether `family` is in the set.
    pub fn has(self, family: Family) -> bool {
        self.0 & 1 << family as u8 != 0
    }

    /// Returns the families that are in either set.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Returns the families of this set that are not in `other`.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Returns the set's families, in the order in which they are declared.
    pub fn families(self) -> impl Iterator<Item = Family> {
        Family::ALL.into_iter().filter(move |&family| self.has(family))
    }

    /// Returns whether the set holds only plain edge coverage (`bc1` and `bc2`). Models take such
    /// features unscaled and unfiltered, as in Lee's paper. Any other set is called *mixed*.
    pub(crate) fn are_coverage(self) -> bool {
        self.without(Self::of(&[Family::Bc1, Family::Bc2])) == Self::default()
    }
}

impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.families().map(Family::name));
        f.pad(&if *self == Self::ALL { "all".to_owned() } else { names.join("+") })
    }
}

impl FromStr for Features {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(['+', ',']).try_fold(Self::default(), |set, name| {
            let name = name.trim().to_lowercase();
            match Family::ALL.into_iter().find(|family| family.name() == name) {
                Some(family) => Ok(set.with(Self::of(&[family]))),
                None if name == "all" => Ok(set.with(Self::ALL)),
                None => Err(format!(
                    "there are no features {name:?}; name `all`, or join some of these with +: {}",
                    Family::ALL.map(Family::name).join(", ")
                )),
            }
        })
    }
}

/// Names a feature by its family, its anchor, and a hash of the rest. The *anchor* is the edge,
/// comparison or output that the feature is about. Keys sort by family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Key(u64);

impl Key {
    /// The anchor of a feature that is about the whole run.
    pub const NOWHERE: u32 = (1 << 29) - 1;

    pub const fn new(family: Family, anchor: u32, detail: u32) -> Self {
        Self((family as u64) << 61 | ((anchor & Self::NOWHERE) as u64) << 32 | detail as u64)
    }

    pub fn family(self) -> Family {
        Family::ALL[(self.0 >> 61) as usize]
    }

    pub fn anchor(self) -> u32 {
        (self.0 >> 32) as u32 & Self::NOWHERE
    }

    /// Returns the key that all features of this family and anchor are parts of.
    pub fn root(self) -> Self {
        Self(self.0 >> 32 << 32)
    }

    /// Returns a hash that is evenly spread, and the same on every machine.
    pub fn hash(self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes())
    }

    /// Returns the key of a numbered part of this feature. The part keeps the family and the
    /// anchor.
    fn part(self, part: u64) -> Self {
        // This is SplitMix64's finaliser, which is the same on every machine.
        let mut mixed = (self.0 << 32).wrapping_add(part.wrapping_mul(0x9e37_79b9_7f4a_7c15)) ^ 1;
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(self.0 >> 32 << 32 | mixed >> 32)
    }

    /// Returns the key of the part of this feature that has this name.
    #[inline]
    fn named(self, name: &str) -> Self {
        self.part(name.bytes().fold(1, |hash: u64, byte| hash.wrapping_mul(257) ^ u64::from(byte)))
    }
}

/// A run's features, sorted by key. A feature that is absent counts as zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Vector {
    keys: Vec<Key>,
    values: Vec<f32>,
}

impl Vector {
    /// Works out the run's features in each of the given families.
    pub fn of(run: &Observation, features: Features) -> Self {
        Self::gathered(run, features, Sink::default())
    }

    fn gathered(run: &Observation, features: Features, mut sink: Sink<'_>) -> Self {
        let names = sink.names;
        let counts = run.trace.counts();
        for family in features.families() {
            let key = |edge| Path::root(family, edge, names);
            match family {
                Family::Seq => {}
                Family::Bc1 => counts.iter().for_each(|(edge, _)| sink.put(key(edge.0), 1.0)),
                Family::Bc2 => counts.iter().for_each(|(edge, n)| sink.put(key(edge.0), *n as f32)),
                Family::Ngrams => order::put(&run.trace, &mut sink),
                Family::Operands => run.operands.iter().for_each(|it| operands::put(it, &mut sink)),
                Family::Inputs => values::put_input(run, &mut sink),
                Family::Outputs => values::put_outputs(run, &mut sink),
                Family::Numbers => values::put_numbers(run, &mut sink),
            }
        }
        sink.values.sort_unstable_by_key(|(key, _)| *key);
        let sum = |same: &[(Key, f32)]| (same[0].0, same.iter().map(|it| it.1).sum::<f32>());
        let (mut keys, mut values): (Vec<_>, Vec<_>) =
            sink.values.chunk_by(|a, b| a.0 == b.0).map(sum).unzip();
        keys.shrink_to_fit();
        values.shrink_to_fit();
        Self { keys, values }
    }

    /// Returns the keys and values in the given families, in the order of the keys.
    pub fn select(&self, features: Features) -> impl Iterator<Item = (Key, f32)> {
        features.families().flat_map(|family| {
            let start = self.keys.partition_point(|key| (key.family() as u8) < family as u8);
            let end = self.keys.partition_point(|key| key.family() as u8 <= family as u8);
            self.keys[start..end].iter().copied().zip(self.values[start..end].iter().copied())
        })
    }

    pub fn get(&self, key: Key) -> Option<f32> {
        self.keys.binary_search(&key).ok().map(|at| self.values[at])
    }

    /// Returns the value for each of `keys`, or zero where the run has none. `keys` must be sorted.
    pub fn project(&self, keys: &[Key]) -> Vec<f32> {
        let mut at = 0;
        let value = |key: &Key| {
            // Skip ahead in long strides first, since a model may use few of a run's features.
            while self.keys.get(at + 16).is_some_and(|own| own <= key) {
                at += 16;
            }
            while self.keys.get(at).is_some_and(|own| own < key) {
                at += 1;
            }
            if self.keys.get(at) == Some(key) { self.values[at] } else { 0.0 }
        };
        keys.iter().map(value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toys::run;

    #[test]
    fn the_papers_figure_2_has_its_vectors() {
        // Figure 2 of Lee's paper has the trace A, B, C, B, E.
        let vector = Vector::of(&run(&[0, 1, 2, 1, 4]), "bc1+bc2".parse().unwrap());
        let of = |family| vector.project(&[0, 1, 2, 3, 4].map(|edge| Key::new(family, edge, 0)));
        assert_eq!(of(Family::Bc1), [1.0, 1.0, 1.0, 0.0, 1.0]);
        assert_eq!(of(Family::Bc2), [1.0, 2.0, 1.0, 0.0, 1.0]);
    }

    #[test]
    fn only_ngrams_tell_two_orders_apart() {
        let differ = |features: &str| {
            let [a, b] =
                [[1, 2, 3], [1, 3, 2]].map(|it| Vector::of(&run(&it), features.parse().unwrap()));
            a != b
        };
        assert!(differ("ngrams") && !differ("bc1+bc2+operands+outputs"));
    }

    #[test]
    fn features_read_back_as_they_print() {
        for text in ["all", "seq", "bc2+operands"] {
            assert_eq!(text.parse::<Features>().unwrap().to_string(), text);
        }
        assert!("bc3".parse::<Features>().unwrap_err().contains("bc1, bc2"));
    }
}
