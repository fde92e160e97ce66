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

#[derive(Debug)]
struct Edge {
    location: Location,
    in_subject: bool,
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
    /// An edge of std with no frame of the subject around it is left out. A `subject` call that
    /// took no other edges keeps them, so that every call has a trace.
    pub fn trace(&mut self, recording: &Recording, max_edges: usize) -> Trace {
        let mut trace = Trace::default();
        for (index, steps) in recording.steps.split(|step| *step == Step::Call).enumerate() {
            let start = trace.edges.len();
            let edges = steps.iter().filter_map(|step| match *step {
                Step::Edge { id, address } => Some((id, address)),
                Step::Call => None,
            });
            let own = edges.clone().filter(|&(id, address)| self.in_subject(id, address));
            trace.edges.extend(own.map(|(id, _)| id));
            if index > 0 {
                trace.calls.push(start);
                if trace.edges.len() == start {
                    trace.edges.extend(edges.map(|(id, _)| id));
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

    fn in_subject(&mut self, id: EdgeId, address: u32) -> bool {
        let edge = self.edges.entry(id).or_insert_with(|| match self.symbols.blame(address) {
            None => Edge { location: self.symbols.describe(address), in_subject: false },
            Some(location) => {
                let in_subject = match &self.scope {
                    Scope::Window => true,
                    Scope::Dependencies { package } => !in_package(&location.file, package),
                };
                Edge { location, in_subject }
            }
        });
        edge.in_subject
    }
}

/// Whether `file` lies in the package's folder, and not in another package nested there.
fn in_package(file: &str, package: &Path) -> bool {
    let mut folders = Path::new(file).ancestors().skip(1);
    folders.find(|folder| *folder == package || folder.join("Cargo.toml").exists()) == Some(package)
}
