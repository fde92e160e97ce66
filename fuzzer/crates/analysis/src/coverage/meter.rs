//! Runs inputs on the unoptimised build, and counts the source lines that each runs.
//!
//! That build has an edge for every block and keeps each block in one piece, so the line table gives a block's lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::slice;
use std::time::Duration;

use ahash::AHashMap;
use anyhow::Result;
use fixedbitset::FixedBitSet;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::counted;
use oraclefuzz_base::notices::{progress, warn};
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::Blocks;
use oraclefuzz_store::campaign_inputs;
use oraclefuzz_store::database::Store;
use oraclefuzz_trace::{Label, Symbols, is_std};

use super::Line;
use super::blockers::Graph;

/// An unoptimised, traced run may take this many times the timeout.
const SLOWDOWN: u32 = 4;

/// One unoptimised build, and the lines that have run in it.
pub struct Meter {
    replayer: Replayer,
    timeout: Duration,
    graph: Graph,
    /// The counts of each of the graph's places.
    counts: Vec<Line>,
    /// Whether each place is counted.
    is_kept: Vec<bool>,
    /// The blocks that ran as the harness was loaded.
    at_start: Vec<u32>,
    /// The number of inputs that have been run.
    pub inputs: u64,
}

impl Meter {
    /// Makes the unoptimised build of `target`, and reads its lines.
    pub fn start(target: &Target, built: &Built, deadline: &Deadline) -> Result<Self> {
        let mut plain =
            Built { other: None, sanitized: None, ..build::unoptimised(target, built)? };
        let timeout = plain.setup.limits.timeout.saturating_mul(SLOWDOWN);
        plain.setup.limits.timeout = timeout;
        let mut replayer = Replayer::until(&plain, deadline.clone())?;
        let blocks = replayer.blocks()?;
        let graph = plain.library.with_symbols(|symbols| graph(symbols, &blocks))?;
        let (counts, is_kept) =
            (vec![Line::default(); graph.places.len()], vec![true; graph.places.len()]);
        Ok(Self { replayer, timeout, graph, counts, is_kept, at_start: blocks.counted, inputs: 0 })
    }

    /// Returns the source files that have code in the build.
    pub fn files(&self) -> BTreeSet<&Path> {
        self.graph.places.iter().map(|(file, _)| file.as_path()).collect()
    }

    pub fn keep_files(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        let wanted = BTreeSet::from_iter(
            self.files().into_iter().filter(|it| is_wanted(it)).map(Path::to_owned),
        );
        self.keep_lines(|file, _| wanted.contains(file));
    }

    /// Leaves all other lines out of the counts.
    pub fn keep_lines(&mut self, is_wanted: impl Fn(&Path, u32) -> bool) {
        self.is_kept =
            self.graph.places.iter().map(|(file, line)| is_wanted(file, *line)).collect();
        self.graph.lines.iter_mut().for_each(|lines| lines.retain(|&at| self.is_kept[at as usize]));
    }

    /// Runs each input of the campaign of `target` once. `visit` is told whether the input has run any line that is kept.
    pub fn run_campaign(
        &mut self,
        target: &Target,
        mut visit: impl FnMut(&[u8], bool),
    ) -> Result<()> {
        let store = Store::open_to_read(&target.store_folder())?;
        let all = campaign_inputs::of(target, store.as_ref())?;
        let (candidates, show, mut lost) =
            (campaign_inputs::shuffled(all.iter()), progress("Running input"), 0);
        let at_start = std::mem::take(&mut self.at_start);
        self.count(&at_start, false);
        for (done, candidate) in candidates.iter().enumerate() {
            show(done, candidates.len());
            let Some(input) = candidate.read() else { continue };
            let (blocks, label) = self.run(&input)?;
            lost += u64::from(blocks.is_empty() && label == Label::Fail);
            self.inputs += 1;
            visit(&input, self.count(&blocks, label != Label::Unknown));
        }
        if lost > 0 {
            warn(format_args!(
                "{} of {} ended the process and left no trace, so no line counts for them",
                counted(lost, "input"),
                target.name
            ));
        }
        Ok(())
    }

    /// Returns the blocks that `input` runs, and its label.
    ///
    /// A trace may overflow, and lacks other threads. A counter wraps to zero after 256 turns, and is lost in a crash. So
    /// the input runs once for each, the traced run first, since only that one fills the subject's lazy tables.
    fn run(&mut self, input: &[u8]) -> Result<(Vec<u32>, Label)> {
        let traced =
            self.replayer.probe(slice::from_ref(&input.to_vec()), self.timeout, false)?.remove(0);
        let mut blocks =
            Vec::from_iter(traced.inside.iter().chain(&traced.outside).map(|it| it.edge.0));
        if traced.failures.iter().all(|it| !it.kind.is_fault()) {
            blocks.extend(
                self.replayer.cover(input)?.iter().flat_map(|it| &it.features).map(|it| it.edge()),
            );
        }
        Ok((blocks, traced.label))
    }

    /// Counts one run of `blocks`, and returns whether they have any line that is kept.
    fn count(&mut self, blocks: &[u32], is_judged: bool) -> bool {
        let mut places = FixedBitSet::with_capacity(self.counts.len());
        for block in blocks.iter().map(|&it| it as usize).filter(|&it| it < self.graph.lines.len())
        {
            self.graph.has_run.insert(block);
            places.extend(self.graph.lines[block].iter().map(|&at| at as usize));
        }
        for at in places.ones() {
            self.counts[at].inputs += 1;
            self.counts[at].judged += u64::from(is_judged);
        }
        !places.is_clear()
    }

    /// Returns each line that is kept, with its counts.
    pub fn lines(&self) -> impl Iterator<Item = (&Path, u32, Line)> {
        let all = self.graph.places.iter().zip(&self.counts).zip(&self.is_kept);
        all.filter(|(_, is_kept)| **is_kept)
            .map(|(((file, number), line), _)| (file.as_path(), *number, *line))
    }

    pub(super) fn into_graph(self) -> Graph {
        self.graph
    }
}

/// Matches each row of the line table with the blocks that its addresses overlap. The lines of std and of tests are left out.
fn graph(symbols: &Symbols, blocks: &Blocks) -> Graph {
    let mut starts = Vec::from_iter(blocks.starts.iter().map(|&(edge, start)| (start, edge.0)));
    starts.sort_unstable();
    let count = starts.iter().map(|&(_, edge)| edge as usize + 1).max().unwrap_or(0);
    let count_before = |end: u64| starts.partition_point(|&(start, _)| u64::from(start) < end);
    let (lines, next) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let mut graph =
        Graph { places: Vec::new(), lines, next, has_run: FixedBitSet::with_capacity(count) };
    let (mut files, mut positions) = (AHashMap::new(), AHashMap::new());
    for (addresses, name, line) in
        symbols.lines().filter(|(_, name, line)| *line > 0 && !is_std(name))
    {
        let file = files
            .entry(name)
            .or_insert_with(|| Path::new(name).canonicalize().ok().map(Rc::<PathBuf>::new));
        let (Some(file), Some(first)) = (file, count_before(addresses.start + 1).checked_sub(1))
        else {
            continue;
        };
        let position = *positions.entry((file.clone(), line)).or_insert_with(|| {
            let innermost = symbols.callers(addresses.start as u32 + 1).into_iter().next();
            innermost.filter(|at| !symbols.is_test_code(at))?;
            graph.places.push((file.clone(), line));
            Some(graph.places.len() as u32 - 1)
        });
        for &(_, edge) in starts.get(first..count_before(addresses.end)).unwrap_or_default() {
            let lines = &mut graph.lines[edge as usize];
            lines.extend(position.filter(|it| lines.last() != Some(it)));
        }
    }
    let edge_at = |start: &u32| Some(starts[starts.binary_search_by_key(start, |it| it.0).ok()?].1);
    for (block, next) in &blocks.flow {
        if let Some(edge) = edge_at(block) {
            graph.next[edge as usize].extend(next.iter().filter_map(edge_at));
        }
    }
    graph
}
