//! Saves a model as a file: a magic string, a version, a checksum, and then the model in postcard's
//! encoding.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;
use oraclefuzz_trace::dataset::Places;
use oraclefuzz_trace::{BuildId, EdgeId, Label, Location, Observation, SiteId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::code_map::{CodeMap, Translation};
use crate::example::Example;
use crate::features::{Family, Features, Key, name_anchor};
use crate::home::{Home, Probes, Survey};
use crate::models::Model;

const MAGIC: &[u8] = b"oraclefuzz-model\n";
/// The version of the layout, and of the meaning of every feature.
pub const FORMAT_VERSION: u32 = 2;
/// The most sources that a saved model lists as weighing most.
const NAMED: usize = 20;

/// What a group of features is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// The edges and comparisons on a line.
    Line(Location),
    /// The lengths of the trace and of its calls.
    Length,
    /// The input.
    Input,
    /// The `output!` that has this name.
    Output(String),
}

/// One of the sources that weigh most in a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weight {
    /// What the weighted features are about.
    pub source: Source,
    /// The source's share of all the weight towards failing.
    pub share: f64,
    /// The weighted edges on the source's line, by which a run is known to have taken the line.
    edges: BTreeSet<EdgeId>,
    /// The weighted comparisons on the source's line, which serve the same purpose.
    sites: BTreeSet<SiteId>,
}

/// What a model was trained on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pedigree {
    /// The name of the harness.
    pub target: String,
    /// The build that the model's edges and comparisons belong to.
    pub build_id: BuildId,
    /// The cap on a trace's length.
    pub max_edges: usize,
}

/// A model with all that is needed to use it elsewhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedModel {
    /// What the model was trained on.
    pub pedigree: Pedigree,
    /// The sources that weigh most in the model, heaviest first.
    pub weights: Vec<Weight>,
    /// The model.
    pub model: Model,
}

impl SavedModel {
    /// Prepares a model for saving, and sums its features' weights by source. `model` must be
    /// freshly trained, and `places` and the names in `outputs` must come from its training runs.
    pub fn new(
        model: Model,
        pedigree: Pedigree,
        places: &Places,
        outputs: &BTreeSet<String>,
    ) -> Self {
        let names = BTreeMap::from_iter(outputs.iter().map(|name| (name_anchor(name), name)));
        let positive = || model.weights.iter().filter(|(_, weight)| *weight > 0.0);
        let (total, mut weights) = (positive().map(|it| it.1).sum::<f64>(), Vec::<Weight>::new());
        let mut positions = AHashMap::new();
        for &(key, weight) in positive() {
            let (anchor, mut edge, mut site) = (key.anchor(), None, None);
            let source = match key.family() {
                Family::Inputs => Some(Source::Input),
                Family::Outputs | Family::Numbers => {
                    names.get(&anchor).map(|&it| Source::Output(it.clone()))
                }
                _ if anchor == Key::NOWHERE => Some(Source::Length),
                Family::Operands => {
                    places.sites.get(site.insert(SiteId(anchor))).cloned().map(Source::Line)
                }
                _ => places.edges.get(edge.insert(EdgeId(anchor))).cloned().map(Source::Line),
            };
            let Some(source) = source else { continue };
            let at = *positions.entry(source.clone()).or_insert_with(|| {
                weights.push(Weight {
                    source,
                    share: 0.0,
                    edges: BTreeSet::new(),
                    sites: BTreeSet::new(),
                });
                weights.len() - 1
            });
            weights[at].share += weight / total;
            weights[at].edges.extend(edge);
            weights[at].sites.extend(site);
        }
        weights.sort_by(|a, b| b.share.total_cmp(&a.share));
        weights.truncate(NAMED);
        Self { pedigree, weights, model }
    }

    /// Has the model remember the `code` of its build, so that it can be [carried](Self::carry_to) to another. The model must
    /// be freshly trained on `examples`.
    pub fn remember(&mut self, code: CodeMap, probes: Probes, examples: &[&Example]) {
        self.model.extras.home = Some(Home::new(&self.model.weights, code, probes, examples));
    }

    /// Returns a few inputs that take all the code that the model knows.
    pub fn probes(&self) -> &[Vec<u8>] {
        self.model.extras.home.as_ref().map_or(&[], |home| &home.probes)
    }

    /// Prepares the model for judging runs of the build that has these `places`, and moves its weighted lines there. Returns
    /// false if the model does not remember its own build, as no model of the first format does.
    pub fn carry_to(&mut self, places: &Places, code: &CodeMap) -> bool {
        let Some(home) = &self.model.extras.home else { return false };
        let translation = Translation::between(code, &home.code);
        let edges = AHashMap::from_iter(translation.edges.iter().map(|(new, old)| (*old, *new)));
        let sites = AHashMap::from_iter(translation.sites.iter().map(|(new, old)| (*old, *new)));
        self.weights.retain_mut(|weight| {
            let Source::Line(line) = &mut weight.source else { return true };
            weight.edges = weight.edges.iter().filter_map(|it| edges.get(it)).copied().collect();
            weight.sites = weight.sites.iter().filter_map(|it| sites.get(it)).copied().collect();
            let by_edge = weight.edges.iter().find_map(|it| places.edges.get(it));
            let now = by_edge.or_else(|| weight.sites.iter().find_map(|it| places.sites.get(it)));
            now.map(|now| line.clone_from(now)).is_some()
        });
        self.model.extras.translation = Some(translation);
        true
    }

    /// Returns the way from the build that the model has been carried to, back to its own.
    pub fn translation(&self) -> Option<&Translation> {
        self.model.extras.translation.as_ref()
    }

    /// Starts to measure how much of the model applies, if it has been carried to another build.
    pub fn survey(&self) -> Option<Survey<'_>> {
        Some(Survey::new(self.model.extras.home.as_ref()?, self.translation()?))
    }

    /// Returns `run` as the model sees it, with no label.
    pub fn example(&self, run: &Observation) -> Example {
        let features = self.model.recipe().features;
        let Some(translation) = self.translation() else {
            return Example::new(run, Label::Unknown, features);
        };
        let mut run = run.clone();
        translation.apply(&mut run);
        Example::new(&run, Label::Unknown, features)
    }

    /// Returns the heaviest of the weighted source lines that `run` took.
    pub fn line_of(&self, run: &Observation) -> Option<&Location> {
        self.weights.iter().find_map(|Weight { source, edges, sites, .. }| match source {
            Source::Line(line)
                if run.trace.edges.iter().any(|edge| edges.contains(edge))
                    || run.operands.iter().flatten().any(|it| sites.contains(&it.site)) =>
            {
                Some(line)
            }
            _ => None,
        })
    }

    /// Returns whether the model's features name edges or comparisons, and so must be
    /// [carried](Self::carry_to) to another build.
    pub fn is_tied_to_its_build(&self) -> bool {
        let features = self.model.recipe().features;
        features.without(Features::OF_A_BUILD) != features
    }

    /// Returns the bytes of the model's file.
    pub fn encode(&self) -> Vec<u8> {
        // Encoding fails only for a sequence of unknown length, and a model holds none.
        let body = postcard::to_stdvec(&(self, &self.model.extras)).unwrap_or_default();
        [MAGIC, &FORMAT_VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
    }

    /// Reads what [`encode`](Self::encode) wrote, in this release or an earlier one.
    pub fn decode(file: &[u8]) -> Result<Self, Error> {
        let rest = file.strip_prefix(MAGIC).ok_or(Error::NotAModel)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Error::DamagedModel)?;
        let version = u32::from_le_bytes(*version);
        if version > FORMAT_VERSION {
            return Err(Error::ModelTooNew(version));
        }
        let (checksum, body) = rest.split_first_chunk().ok_or(Error::DamagedModel)?;
        let read = || {
            let (mut saved, extras) = postcard::take_from_bytes::<Self>(body).ok()?;
            if version > 1 {
                saved.model.extras = postcard::from_bytes(extras).ok()?;
            }
            Some(saved)
        };
        let is_whole = u64::from_le_bytes(*checksum) == xxh3_64(body);
        is_whole.then(read).flatten().ok_or(Error::DamagedModel)
    }
}
