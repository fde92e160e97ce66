//! From a recording to a trace of the subject's own edges, each with its place in the source.

use std::fmt;
use std::path::{Path, PathBuf};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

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

/// How a harness's subject is told from the rest of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// By its `subject` calls.
    Window,
    /// It has none, so all that lies outside its own package counts, a reference included.
    Dependencies {
        /// The folder of the harness's package.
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
}

impl Locator {
    /// A locator for the library that `symbols` came from.
    pub fn new(symbols: Symbols, scope: Scope) -> Self {
        Self { symbols, scope, edges: AHashMap::new() }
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

    fn part(&mut self, id: EdgeId, address: u32) -> Part {
        let locate = || match (self.symbols.blame(address), &self.scope) {
            (Some(location), Scope::Dependencies { package })
                if in_package(&location.file, package) =>
            {
                Edge { location, part: Part::Other }
            }
            (Some(location), _) => Edge { location, part: Part::Subject },
            (None, _) => match self.symbols.in_std_alone(address) {
                Some(location) => Edge { location, part: Part::Filler },
                None => Edge { location: Location::default(), part: Part::Other },
            },
        };
        self.edges.entry(id).or_insert_with(locate).part
    }
}

/// Whether `file` lies in the package's folder, and not in another package nested there.
fn in_package(file: &str, package: &Path) -> bool {
    let mut folders = Path::new(file).ancestors().skip(1);
    folders.find(|folder| *folder == package || folder.join("Cargo.toml").exists()) == Some(package)
}
