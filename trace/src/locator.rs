//! From a recording to a trace of the subject's own edges, each with its place in the source.

use std::fmt;
use std::path::{Path, PathBuf};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use crate::dataset::Places;
use crate::observation::{Comparison, SiteId};
use crate::symbols::{Location, Symbols};
use crate::tape::{Recording, Step};

/// The edges kept of a trace unless the user asks otherwise: about half a megabyte of JSON.
pub const DEFAULT_MAX_EDGES: usize = 100_000;

/// Names an edge within one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EdgeId(pub u32);

impl fmt::Display for EdgeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The edges that the subject took in one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// In the order in which they were taken.
    pub edges: Vec<EdgeId>,
    /// For each `subject` call, the index in `edges` where it starts.
    pub calls: Vec<usize>,
    /// Whether the run took more edges than these.
    pub truncated: bool,
}

impl Trace {
    /// Each edge that was taken, in the order of their ids, and how often.
    pub fn counts(&self) -> Vec<(EdgeId, u32)> {
        let mut counts = AHashMap::<EdgeId, u32>::new();
        self.edges.iter().for_each(|&edge| *counts.entry(edge).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        counts
    }

    /// The edges of each `subject` call, or all edges as one if there is none.
    pub fn each_call(&self) -> impl Iterator<Item = &[EdgeId]> {
        let ends = self.calls.iter().copied().skip(1).chain([self.edges.len()]);
        let starts = [0].into_iter().chain(ends.clone());
        starts.zip(ends).filter_map(|(start, end)| self.edges.get(start..end))
    }

    /// A hash of the edges in their order, which is the same on every machine.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(
            self.edges.iter().flat_map(|it| it.0.to_le_bytes()),
        ))
    }
}

/// How a harness's subject is told from the rest of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// By its `subject` calls.
    Window,
    /// It has none, so all that lies outside its own package counts, a reference included.
    Dependencies {
        /// The folder of the harness's package, or a C harness's own file.
        package: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Subject,
    /// The entry to a `subject` call, or std alone.
    Filler,
    Other,
}

#[derive(Debug)]
struct Edge {
    location: Location,
    part: Part,
}

/// Makes traces, and remembers where their edges are.
#[derive(Debug)]
pub struct Locator {
    symbols: Symbols,
    scope: Scope,
    edges: AHashMap<EdgeId, Edge>,
    sites: AHashMap<SiteId, Edge>,
}

impl Locator {
    /// A locator for the library that `symbols` came from.
    pub fn new(symbols: Symbols, scope: Scope) -> Self {
        Self { symbols, scope, edges: AHashMap::new(), sites: AHashMap::new() }
    }

    /// How the subject is told from the rest.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The trace of a recording, cut at `max_edges`.
    ///
    /// The edge into a `subject` call's closure is left out, and so is an edge of std with no frame
    /// of the subject around it. A call that took no others keeps them, so that each has a trace.
    pub fn trace(&mut self, recording: &Recording, max_edges: usize) -> Trace {
        let mut trace = Trace::default();
        for (index, steps) in recording.steps.split(|step| *step == Step::Call).enumerate() {
            let start = trace.edges.len();
            let edges = steps.iter().filter_map(|step| match *step {
                Step::Edge { id, address } => Some((id, address)),
                Step::Call => None,
            });
            let entry = edges.clone().find(|&(_, address)| self.symbols.is_subject_call(address));
            if let Some((id, address)) = entry {
                let locate = || Edge { location: self.symbols.entry(address), part: Part::Filler };
                self.edges.entry(id).or_insert_with(locate);
            }
            trace.calls.extend((index > 0).then_some(start));
            for wanted in [Part::Subject, Part::Filler] {
                if trace.edges.len() == start && (wanted == Part::Subject || index > 0) {
                    let kept = edges.clone().filter(|&(id, at)| self.part(id, at) == wanted);
                    trace.edges.extend(kept.map(|(id, _)| id));
                }
            }
        }
        trace.truncated = recording.overflowed || trace.edges.len() > max_edges;
        trace.edges.truncate(max_edges);
        trace.calls.retain(|&start| start < max_edges);
        trace
    }

    /// Where an edge of an earlier trace is.
    pub fn location(&self, edge: EdgeId) -> Option<&Location> {
        self.edges.get(&edge).map(|edge| &edge.location)
    }

    /// The subject's among the comparisons that were [logged](crate::operands).
    pub fn operands(&mut self, mut logged: Vec<Comparison>) -> Vec<Comparison> {
        logged.retain(|Comparison { site, .. }| {
            let locate = || Edge::at(site.0, &self.symbols, &self.scope);
            self.sites.entry(*site).or_insert_with(locate).part == Part::Subject
        });
        logged
    }

    /// Where one of those is.
    pub fn site(&self, site: SiteId) -> Option<&Location> {
        self.sites.get(&site).map(|site| &site.location)
    }

    /// Where all the edges and comparisons are that it has met.
    pub fn places(&self) -> Places {
        Places {
            edges: self.edges.iter().map(|(id, it)| (*id, it.location.clone())).collect(),
            sites: self.sites.iter().map(|(id, it)| (*id, it.location.clone())).collect(),
        }
    }

    fn part(&mut self, id: EdgeId, address: u32) -> Part {
        self.edges.entry(id).or_insert_with(|| Edge::at(address, &self.symbols, &self.scope)).part
    }
}

impl Edge {
    fn at(address: u32, symbols: &Symbols, scope: &Scope) -> Self {
        match (symbols.blame(address), scope) {
            (Some(location), Scope::Dependencies { package })
                if in_package(&location.file, package) =>
            {
                Self { location, part: Part::Other }
            }
            (Some(location), _) => Self { location, part: Part::Subject },
            (None, _) => match symbols.in_std_alone(address) {
                Some(location) => Self { location, part: Part::Filler },
                None => Self { location: Location::default(), part: Part::Other },
            },
        }
    }
}

/// Whether `file` lies in the package's folder, and not in another package nested there.
fn in_package(file: &str, package: &Path) -> bool {
    let mut folders = Path::new(file).ancestors();
    folders.find(|folder| {
        *folder == package && package.is_absolute() || folder.join("Cargo.toml").exists()
    }) == Some(package)
}
