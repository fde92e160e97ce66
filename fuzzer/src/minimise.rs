//! Chooses the inputs of a corpus that are needed to keep all that it covers.

use std::path::PathBuf;

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use oraclefuzz_feedback::Feature;

use crate::inputs::read_file;
use crate::replayer::Replayer;
use crate::terminal::warn;

#[derive(Debug)]
pub struct Minimised {
    /// Shortest first.
    pub needed: Vec<PathBuf>,
    pub redundant: Vec<PathBuf>,
    /// Those of all the files, and so those of the needed ones.
    pub features: usize,
    pub edges: usize,
}

/// A file is needed for a feature, a failure or an outcome that the others lack, or for being the
/// nearest to breaking a check. One that cannot be read is neither needed nor redundant.
pub fn minimise(
    mut files: Vec<PathBuf>,
    replayer: &mut Replayer,
    mut progress: impl FnMut(usize, usize),
) -> Result<Minimised> {
    files.sort_by_cached_key(|path| path.metadata().map_or(0, |file| file.len()));
    // Each file's features are kept only if some are new, so memory does not grow with the corpus.
    let (mut holders, mut candidates) = (AHashMap::<Feature, u32>::new(), Vec::new());
    let (mut failures, mut nearest) = (AHashSet::new(), AHashMap::new());
    let (mut read, mut needed) = (Vec::new(), AHashSet::new());
    let total = files.len();
    for (done, path) in files.into_iter().enumerate() {
        progress(done, total);
        let input = match read_file(&path) {
            Ok(input) => input,
            Err(error) => {
                warn(format_args!("left alone: {error:#}"));
                continue;
            }
        };
        let (index, covered) = (read.len(), replayer.cover(&input)?);
        read.push(path);
        let known = failures.len();
        failures.extend(covered.failures);
        needed.extend((failures.len() > known || covered.steering.new_outcome).then_some(index));
        nearest.extend(covered.steering.nearest.into_iter().map(|goal| (goal, index)));
        if covered.features.iter().any(|feature| !holders.contains_key(feature)) {
            covered.features.iter().for_each(|&it| *holders.entry(it).or_default() += 1);
            candidates.push((index, covered.features));
        }
    }
    needed.extend(nearest.into_values());
    // Longer inputs may since have covered all that a shorter one was first to.
    for (index, features) in candidates.into_iter().rev() {
        if needed.contains(&index) || features.iter().any(|feature| holders[feature] == 1) {
            needed.insert(index);
        } else {
            features
                .into_iter()
                .for_each(|it| _ = holders.entry(it).and_modify(|count| *count -= 1));
        }
    }
    let edges = holders.keys().map(|feature| feature.edge()).collect::<AHashSet<_>>().len();
    let mut minimised =
        Minimised { needed: Vec::new(), redundant: Vec::new(), features: holders.len(), edges };
    for (index, path) in read.into_iter().enumerate() {
        if needed.contains(&index) { &mut minimised.needed } else { &mut minimised.redundant }
            .push(path);
    }
    Ok(minimised)
}
