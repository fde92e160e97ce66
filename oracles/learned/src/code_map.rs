//! Describes the edges and comparisons of a build by what stays the same in an edit, and translates runs from one build to
//! another.

mod matching;

use std::collections::BTreeMap;

use oraclefuzz_trace::dataset::Places;
use oraclefuzz_trace::{EdgeId, LineHashes, Location, Observation, SiteId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::features::{Family, Key};

/// One edge or comparison. Its texts are hashes, so a model's file quotes no source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Spot {
    id: u32,
    /// The function's full path, and the last name in that path.
    function: u32,
    name: u32,
    /// The file's name, without its folders.
    file: u32,
    line: u32,
    /// The line's text, if it could be read.
    text: Option<u32>,
}

impl Spot {
    fn new(id: u32, at: &Location, lines: &LineHashes) -> Self {
        let hash = |text: &str| xxh3_64(text.as_bytes()) as u32;
        let name = at.function.rsplit("::").find(|it| !it.starts_with(['{', '<']));
        Self {
            id,
            function: hash(&at.function),
            name: hash(name.unwrap_or_default()),
            file: hash(at.file.rsplit('/').next().unwrap_or_default()),
            line: at.line,
            text: lines.get(at).copied(),
        }
    }
}

/// The edges and comparisons that some runs of one build took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CodeMap {
    /// Both lists are in the order of their ids.
    edges: Vec<Spot>,
    sites: Vec<Spot>,
}

impl CodeMap {
    /// Describes `places`. Without the hashes of their `lines`, they can be matched only by function and by position.
    pub fn new(places: &Places, lines: &LineHashes) -> Self {
        Self {
            edges: places.edges.iter().map(|(id, at)| Spot::new(id.0, at, lines)).collect(),
            sites: places.sites.iter().map(|(id, at)| Spot::new(id.0, at, lines)).collect(),
        }
    }

    /// Returns the hash of the function in which the edge or comparison lies that the feature `key` is about.
    pub(crate) fn function_of(&self, key: Key) -> Option<u32> {
        let spots = match key.family() {
            Family::Inputs | Family::Outputs | Family::Numbers => return None,
            Family::Operands => &self.sites,
            _ => &self.edges,
        };
        Some(spots[spots.binary_search_by_key(&key.anchor(), |it| it.id).ok()?].function)
    }
}

/// Gives edges and comparisons of one build the ids that they have in another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Translation {
    /// The other build's id for each edge that has one.
    pub edges: BTreeMap<EdgeId, EdgeId>,
    /// The other build's id for each comparison that has one.
    pub sites: BTreeMap<SiteId, SiteId>,
}

impl Translation {
    /// Matches the code of the build `from` with that of the build `to`.
    pub fn between(from: &CodeMap, to: &CodeMap) -> Self {
        Self {
            edges: matching::pairs(&from.edges, &to.edges)
                .map(|(a, b)| (EdgeId(a), EdgeId(b)))
                .collect(),
            sites: matching::pairs(&from.sites, &to.sites)
                .map(|(a, b)| (SiteId(a), SiteId(b)))
                .collect(),
        }
    }

    /// Adds the places of `from` that have no counterpart to `to`, under ids that are free there. Afterwards nothing is
    /// dropped in translating.
    pub fn adopt_the_rest(&mut self, from: &Places, to: &mut Places) {
        let first_edge = to.edges.last_key_value().map_or(0, |(id, _)| id.0.saturating_add(1));
        for (id, at) in &from.edges {
            let new = *self.edges.entry(*id).or_insert(EdgeId(first_edge.saturating_add(id.0)));
            to.edges.entry(new).or_insert_with(|| at.clone());
        }
        let first_site = to.sites.last_key_value().map_or(0, |(id, _)| id.0.saturating_add(1));
        for (id, at) in &from.sites {
            let new = *self.sites.entry(*id).or_insert(SiteId(first_site.saturating_add(id.0)));
            to.sites.entry(new).or_insert_with(|| at.clone());
        }
    }

    /// Replaces the ids in `run`. Whatever has no counterpart is dropped.
    pub fn apply(&self, run: &mut Observation) {
        let (trace, mut kept, mut counted) = (&mut run.trace, 0, 0);
        for start in &mut trace.calls {
            kept += trace.edges[counted..*start]
                .iter()
                .filter(|it| self.edges.contains_key(it))
                .count();
            (counted, *start) = (*start, kept);
        }
        trace.edges.retain_mut(|edge| self.edges.get(edge).map(|new| *edge = *new).is_some());
        for operands in &mut run.operands.iter_mut() {
            operands.retain_mut(|it| self.sites.get(&it.site).map(|new| it.site = *new).is_some());
        }
    }
}
