//! Names the parts of the search that can be left out.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A part of the search for structured inputs. All but the [optional](Self::OPTIONAL) ones are on, unless they are given to
/// [`SearchBuilder::without`](crate::SearchBuilder::without).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Technique {
    /// Walks start from the entries whose edges have had the least time.
    Rarity,
    /// Walks edit text by a few tokens, and reuse the input's own terms.
    Terms,
    /// Walks put in the parts that accepted inputs can do without, and nest terms in them.
    Parts,
    /// Walks fold the characters that the subject treats alike onto a few, so that names collide.
    Folding,
    /// Walks first double, extend or stretch their input, and some start from a very short one.
    Openings,
    /// Walks edit binary inputs below the byte.
    Bits,
    /// Walks in a binary input climb towards the constant of a comparison that rejects it.
    Climbs,
    /// Walks edit typed inputs by whole fields and items.
    Items,
    /// Walks also start from runs that had a new pair of rare edges.
    Combinations,
    /// Outputs are run as inputs, and a run with a new kind of output is kept.
    Outputs,
    /// The [examples](crate::SearchBuilder::examples) from the subject's own files are run.
    Examples,
    /// The variants of an enum get equal time.
    Jobs,
}

impl Technique {
    /// The techniques that have not paid in the benchmarks. They are off, unless they are given to
    /// [`SearchBuilder::with`](crate::SearchBuilder::with).
    pub const OPTIONAL: &[Self] = &[Self::Combinations];

    /// Every technique.
    pub const ALL: &[Self] = &[
        Self::Rarity,
        Self::Terms,
        Self::Parts,
        Self::Folding,
        Self::Openings,
        Self::Bits,
        Self::Climbs,
        Self::Items,
        Self::Combinations,
        Self::Outputs,
        Self::Examples,
        Self::Jobs,
    ];
}

/// The techniques of a search, which are all but those that are left out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Techniques {
    left_out: u32,
}

impl Techniques {
    pub fn without(self, techniques: &[Technique]) -> Self {
        Self { left_out: techniques.iter().fold(self.left_out, |bits, &it| bits | 1 << it as u32) }
    }

    pub fn has(self, technique: Technique) -> bool {
        self.left_out >> technique as u32 & 1 == 0
    }
}

/// Writes the name in lower case, which [`FromStr`] reads.
impl fmt::Display for Technique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Technique {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|it| it.to_string() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(Self::to_string));
            format!("the techniques are {}", names.join(", "))
        })
    }
}
