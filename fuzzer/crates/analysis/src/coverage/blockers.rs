//! Finds the branches behind which the most lines lie that no input ran.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

/// A file and the number of a line in it.
pub type Place = (Rc<PathBuf>, u32);

/// A branch that runs, and has a side that no input has taken.
#[derive(Clone, Debug)]
pub struct Blocker {
    pub branch: Place,
    /// The nearest line behind that side that no input ran.
    pub first_unrun: Place,
    /// The number of such lines, with those of the functions that are called by name.
    pub lines: usize,
}

/// The blocks of one build.
#[derive(Debug, Default)]
pub struct Graph {
    pub places: Vec<Place>,
    /// For each block, the positions in `places` of its lines, in the order of its instructions.
    pub lines: Vec<Vec<u32>>,
    /// For each block, the blocks that follow it and the first blocks of the functions that it calls.
    pub next: Vec<Vec<u32>>,
    /// The blocks that have run.
    pub has_run: FixedBitSet,
}

impl Graph {
    /// Returns a blocker for each step from a block that has run to one that has not.
    pub fn blockers(&self, is_unrun: impl Fn(&Path, u32) -> bool) -> Vec<Blocker> {
        let is_unrun = Vec::from_iter(self.places.iter().map(|(file, line)| is_unrun(file, *line)));
        let mut all = Vec::new();
        for block in self.has_run.ones() {
            let Some(&branch) = self.lines.get(block).and_then(|lines| lines.last()) else {
                continue;
            };
            for &start in self.next[block].iter().filter(|it| !self.has_run.contains(**it as usize))
            {
                let behind = self.unrun_lines_from(start, &is_unrun);
                let place = |at: u32| self.places[at as usize].clone();
                all.extend(behind.first().map(|&first| Blocker {
                    branch: place(branch),
                    first_unrun: place(first),
                    lines: behind.len(),
                }));
            }
        }
        all
    }

    /// Returns the unrun lines of all blocks that `start` leads to without passing one that has run, the nearest first.
    fn unrun_lines_from(&self, start: u32, is_unrun: &[bool]) -> Vec<u32> {
        let (mut seen, mut counted) =
            (self.has_run.clone(), FixedBitSet::with_capacity(is_unrun.len()));
        let (mut waiting, mut found) = (VecDeque::from([start]), Vec::new());
        while let Some(block) = waiting.pop_front().map(|it| it as usize) {
            if !seen.put(block) {
                found.extend(
                    self.lines[block]
                        .iter()
                        .filter(|&&at| is_unrun[at as usize] && !counted.put(at as usize)),
                );
                waiting.extend(&self.next[block]);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_is_charged_with_each_unrun_line_behind_it_once() {
        // Block 0 branches to 1, which has run, and to 2. That calls 3, which loops and returns to 1.
        let graph = Graph {
            places: (1..=5).map(|line| (Rc::new("a.rs".into()), line)).collect(),
            lines: vec![vec![0], vec![1], vec![0, 2], vec![3, 4, 3]],
            next: vec![vec![1, 2], vec![], vec![3, 1], vec![3]],
            has_run: FixedBitSet::with_capacity_and_blocks(4, [0b11]),
        };
        let [blocker] = &graph.blockers(|_, line| line > 2)[..] else {
            panic!("one side is untaken")
        };
        assert_eq!((blocker.branch.1, blocker.first_unrun.1, blocker.lines), (1, 3, 3));
    }
}
