//! Holds what a model knows of its own build, and measures how much of it still applies in another.

use ahash::AHashSet;
use oraclefuzz_trace::Observation;
use serde::{Deserialize, Serialize};

use crate::code_map::{CodeMap, Translation};
use crate::example::Example;
use crate::features::{Family, Features, Key};
use crate::jumps::Jumps;

/// The most features by which a model's applicability is measured.
const MOST_FEATURES: usize = 2000;
/// The most runs that are looked at to see how common those are.
const MOST_RUNS: usize = 1000;
/// A feature is gone if no run has it, although this many would have in the model's own build.
const EXPECTED: f32 = 5.0;
/// The bounds on the number of probes, and on the length of one.
const MOST_PROBES: usize = 512;
const LONGEST_PROBE: usize = 4096;

/// One of a model's weighty features.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Weighty {
    pub key: Key,
    weight: f32,
    /// The share of the training runs, apart from the failing ones, that have the feature.
    share: f32,
}

/// What a model knows of the build that it was trained in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Home {
    pub code: CodeMap,
    pub probes: Vec<Vec<u8>>,
    /// The weightiest features come first.
    pub features: Vec<Weighty>,
}

fn has(example: &Example, key: Key) -> bool {
    example.vector.get(key).is_some()
        || key.family() == Family::Seq && example.sequence.contains(&key.anchor())
}

impl Home {
    pub fn new(
        weights: &[(Key, f64)],
        code: CodeMap,
        probes: Probes,
        examples: &[&Example],
    ) -> Self {
        let mut weights = Vec::from_iter(weights.iter().filter(|it| it.0 != Jumps::KEY));
        weights.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let usual = Vec::from_iter(examples.iter().filter(|it| !it.fails()).take(MOST_RUNS));
        let weighty = |&(key, weight): &(Key, f64)| Weighty {
            key,
            weight: weight.abs() as f32,
            share: usual.iter().filter(|it| has(it, key)).count() as f32
                / usual.len().max(1) as f32,
        };
        Self {
            code,
            probes: probes.inputs,
            features: weights.into_iter().take(MOST_FEATURES).map(weighty).collect(),
        }
    }
}

/// Collects *probes*: a few inputs that together take every edge and make every comparison of some runs. Tracing them in
/// another build shows where that code has gone.
#[derive(Debug, Default)]
pub struct Probes {
    inputs: Vec<Vec<u8>>,
    met: AHashSet<(bool, u32)>,
}

impl Probes {
    /// Keeps the input of `run` if it adds something.
    pub fn add(&mut self, run: &Observation) {
        if run.input.len() <= LONGEST_PROBE && self.inputs.len() < MOST_PROBES {
            let before = self.met.len();
            self.met.extend(run.trace.edges.iter().map(|it| (true, it.0)));
            self.met.extend(run.operands.iter().flatten().map(|it| (false, it.site.0)));
            self.inputs.extend((self.met.len() > before).then(|| run.input.clone()));
        }
    }
}

/// How much of a model applies in another build. Each figure is a share of the model's weight, and they add up to 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Applicability {
    /// The weight on code and outputs that were found again.
    pub found: f64,
    /// The weight on code and outputs that are gone, or that now behave quite differently.
    pub lost: f64,
    /// The weight on rarely taken code that was not found. It may be gone, or the runs may not have come to it.
    pub unseen: f64,
}

/// Measures a model's [`Applicability`] on runs of another build.
#[derive(Debug)]
pub struct Survey<'a> {
    /// The weighty features that no run has had yet.
    missing: Vec<Weighty>,
    total: f32,
    /// The roots of the features that the runs have.
    roots: AHashSet<Key>,
    /// The code of the model's own build.
    code: &'a CodeMap,
    translation: &'a Translation,
    runs: usize,
    /// The sum over the runs of the share of their edges that have a counterpart.
    known: f32,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(home: &'a Home, translation: &'a Translation) -> Self {
        let (missing, total) =
            (home.features.clone(), home.features.iter().map(|it| it.weight).sum());
        Self {
            missing,
            total,
            roots: AHashSet::new(),
            code: &home.code,
            translation,
            runs: 0,
            known: 0.0,
        }
    }

    /// Counts a run of the other build. `example` is what the model made of it.
    pub fn add(&mut self, run: &Observation, example: &Example) {
        if example.has_run() || !run.trace.edges.is_empty() {
            self.missing.retain(|it| !has(example, it.key));
            self.roots.extend(
                example
                    .vector
                    .select(Features::of(&[Family::Outputs, Family::Numbers]))
                    .map(|it| it.0.root()),
            );
            self.runs += 1;
            self.known += (example.trace_len + 1) as f32 / (run.trace.edges.len() + 1) as f32;
        }
    }

    /// Returns what the runs so far have shown.
    pub fn result(&self) -> Applicability {
        let edges = AHashSet::from_iter(self.translation.edges.values().map(|it| it.0));
        let sites = AHashSet::from_iter(self.translation.sites.values().map(|it| it.0));
        // If most of what the runs do is new code, the code that they did not come to is unlikely to be there.
        let is_rewritten = 2.0 * self.known < self.runs as f32;
        let is_there = |key: Key| match key.family() {
            Family::Outputs | Family::Numbers => self.roots.contains(&key.root()),
            _ if key.anchor() == Key::NOWHERE => true,
            Family::Operands => sites.contains(&key.anchor()),
            _ => edges.contains(&key.anchor()),
        };
        let is_expected = |it: &Weighty| {
            it.share * self.runs as f32 >= EXPECTED && it.key.family() != Family::Inputs
        };
        // If the usual code of a function is gone, then so is its rare code, unless that has been found.
        let gone = self.missing.iter().filter(|it| is_expected(it) && !is_there(it.key));
        let changed = AHashSet::from_iter(gone.filter_map(|it| self.code.function_of(it.key)));
        let (mut lost, mut unseen) = (0.0, 0.0);
        for feature @ &Weighty { key, weight, .. } in &self.missing {
            let (is_there, is_output) =
                (is_there(key), matches!(key.family(), Family::Outputs | Family::Numbers));
            let is_gone = is_rewritten
                || is_output && !self.roots.is_empty()
                || self.code.function_of(key).is_some_and(|it| changed.contains(&it));
            if is_expected(feature) && !(is_output && is_there) || !is_there && is_gone {
                lost += weight;
            } else if !is_there {
                unseen += weight;
            }
        }
        let [lost, unseen] =
            [lost, unseen].map(|it| f64::from(it / self.total.max(f32::MIN_POSITIVE)).min(1.0));
        Applicability { found: (1.0 - lost - unseen).max(0.0), lost, unseen }
    }
}
