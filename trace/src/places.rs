//! The tables that give the source location of each edge and each comparison.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use crate::{EdgeId, Location, SiteId};

/// The source locations of a dataset's edges and comparisons.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is its table")]
pub struct Places {
    pub edges: BTreeMap<EdgeId, Location>,
    pub sites: BTreeMap<SiteId, Location>,
}

/// A hash of the text of each source line, which stays the same when the line moves or is indented anew.
pub type LineHashes = HashMap<Location, u32>;

/// A larger source file is not read.
const MAX_SOURCE: u64 = 32 << 20;

impl Places {
    /// Reads the lines of these places from their files. A line that cannot be read has no hash.
    pub fn line_hashes(&self) -> LineHashes {
        let hash = |line: &[u8]| {
            let letters =
                Vec::from_iter(line.iter().copied().filter(|it| !it.is_ascii_whitespace()));
            xxhash_rust::xxh3::xxh3_64(&letters) as u32
        };
        let read = |file: &str| {
            let is_source =
                fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() <= MAX_SOURCE);
            let text = is_source.then(|| fs::read(file).ok()).flatten();
            Vec::from_iter(text.iter().flat_map(|text| text.split(|it| *it == b'\n')).map(hash))
        };
        let mut files = HashMap::new();
        let hashed = self.edges.values().chain(self.sites.values()).filter_map(|at| {
            let lines = files.entry(&at.file).or_insert_with(|| read(&at.file));
            Some((at.clone(), *lines.get((at.line as usize).checked_sub(1)?)?))
        });
        hashed.collect()
    }
}
