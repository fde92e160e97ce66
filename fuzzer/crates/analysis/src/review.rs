//! Applies active learning to a campaign's inputs: chooses the runs that a person should label
//! next, and learns from the labels.

mod choice;
mod free_labels;
mod rarity;
mod showing;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashSet;
use anyhow::{Result, ensure};
use oraclefuzz_base::notices::progress;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_learned::{
    CodeMap, Example, Family, FeatureRule, Features, FreeLabels, Kind, Model, Names, Pedigree,
    Pool, Probes, Recipe, SavedModel, ShortRule, Strategy, Tutor,
};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::isolating_if_needed;
use oraclefuzz_runner::tracer::{Detail, Tracer};
use oraclefuzz_store::database::{Finding, Labelled, Store};
use oraclefuzz_store::{campaign_inputs, confirmed};
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::{Label, PerLabel};

pub use self::choice::Plateau;
pub use self::free_labels::Mutants;
pub use self::rarity::Oddity;
use self::rarity::Rarity;
pub use self::showing::Card;

/// The features of this many runs are learned by name, so that a run can be said to lack what others have.
const NAMED_RUNS: usize = 50;

/// One input of the pool, which is the set of inputs that a review chooses from.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The input's label record as it is stored, or a blank record if there is none yet.
    pub record: Labelled,
    /// Whether the input's outputs have changed since it was labelled.
    pub is_stale: bool,
    /// The hash of the input's present outputs, if it has stable ones.
    pub outputs: Option<String>,
    /// Whether a learned model suspected this run during a campaign.
    is_suspect: bool,
    /// The position of the entry that this one was shrunk from.
    pub shrunk_from: Option<usize>,
}

/// A review in progress. Its methods name a run by its position in `entries`.
pub struct Review<'a> {
    store: &'a Store,
    setup: Setup,
    tracer: Tracer,
    recipe: Recipe,
    /// Whether the user has named the kind of model.
    is_kind_named: bool,
    strategy: Strategy,
    /// The target and build that a saved model belongs to.
    pedigree: Pedigree,
    pub entries: Vec<Entry>,
    /// The learning features and label of each entry, in the same order.
    examples: Vec<Example>,
    /// The number of the first entries that are the tutor's pool.
    tutored: usize,
    tutor: Tutor,
    /// The distances between the entries, which only some strategies need.
    distances: OnceCell<Pool>,
    /// The runs that the person has skipped.
    skipped: AHashSet<usize>,
    rarity: Rarity,
    names: Names,
    probes: Probes,
    /// The names of all the outputs that were seen.
    outputs: BTreeSet<String>,
    /// The learned model. It is `None` until runs of both labels are known.
    model: Option<Model>,
    /// Which runs the model suspected after each of the latest answers, oldest first.
    verdicts: Vec<Vec<bool>>,
}

/// Says how a review chooses the runs that it asks a person about.
#[derive(Debug)]
pub struct Options {
    pub strategy: Strategy,
    /// Runs are chosen among this many of the campaign's inputs.
    pub pool: usize,
    /// The kind of model that learns from the labels, or `None` for the default.
    pub model: Option<Kind>,
    /// The learning features that the model sees, or `None` for the default.
    pub features: Option<Features>,
    pub mutants: Mutants,
    pub seed: u64,
    /// A longer trace is truncated to this many edges.
    pub max_edges: usize,
}

impl<'a> Review<'a> {
    /// Starts a review by tracing its pool: the labelled inputs, the runs that a learned model
    /// suspected, and a uniform sample of the rest.
    pub fn open(
        target: &Target,
        built: &Built,
        store: &'a Store,
        options: &Options,
    ) -> Result<Self> {
        let mut review = isolating_if_needed(|is_isolated| {
            Self::trace_pool(target, built, store, options, is_isolated)
        })?;
        review.tutored = review.entries.len().min(Tutor::MOST_RUNS);
        let examples = review.own_examples(target, built)?;
        let has_failure = review.examples.iter().any(|it| it.label == Label::Fail);
        let needs_mutants = !has_failure && options.strategy == Strategy::Confidence;
        let mutants = if needs_mutants {
            review.mutants_runs(target, built, &options.mutants)?
        } else {
            Vec::new()
        };
        let pool = Vec::from_iter(&review.examples[..review.tutored]);
        review.tutor = Tutor::new(
            &pool,
            review.tutors_recipe(),
            FreeLabels { examples: &examples, mutants: &mutants },
        );
        review.retrain()?;
        Ok(review)
    }

    fn trace_pool(
        target: &Target,
        built: &Built,
        store: &'a Store,
        options: &Options,
        is_isolated: bool,
    ) -> Result<Self> {
        let max_edges = options.max_edges;
        let kind = options.model.filter(|it| *it != Kind::Novelty);
        let recipe = Recipe { seed: options.seed, ..Recipe::new(kind, options.features)? };
        ensure!(
            recipe.kind.needs_labels(),
            "the model {} does not learn from labels; name another",
            recipe.kind
        );
        let mut review = Self {
            store,
            setup: built.setup.clone(),
            tracer: Tracer::start(
                built,
                Detail { max_edges, operands: true, outputs: true },
                is_isolated,
            )?,
            recipe,
            is_kind_named: kind.is_some() || recipe.kind != Kind::default(),
            strategy: options.strategy,
            pedigree: Pedigree {
                target: target.name.clone(),
                build_id: built.library.id.clone(),
                max_edges,
            },
            entries: Vec::new(),
            examples: Vec::new(),
            tutored: 0,
            tutor: Tutor::new(&[], recipe, FreeLabels::default()),
            distances: OnceCell::new(),
            skipped: AHashSet::new(),
            rarity: Rarity::default(),
            names: Names::default(),
            probes: Probes::default(),
            outputs: BTreeSet::new(),
            model: None,
            verdicts: Vec::new(),
        };
        let (mut stored, suspects) = (store.labels()?, store.suspects()?);
        let rank = |id: &String| suspects.iter().position(|it| it.input_id == *id);
        let (candidates, mut inputs) = (campaign_inputs::of(target, Some(store))?, BTreeMap::new());
        for candidate in &candidates {
            let Some(id) = candidate.read().map(|input| input_id(&input)) else { continue };
            let is_labelled = stored.get(&id).is_some_and(|it| it.label.is_some());
            inputs.entry((!is_labelled, rank(&id).unwrap_or(usize::MAX), id)).or_insert(candidate);
        }
        let (show, mut room) = (progress("Tracing input"), options.pool);
        let total = inputs.len().min(room + stored.len());
        for ((is_open, rank, id), candidate) in inputs {
            let Some(input) = candidate.read().filter(|_| room > 0) else { continue };
            show(review.entries.len(), total);
            let fresh = || Labelled::blank(&input, candidate.origin);
            let is_added =
                review.add(stored.remove(&id).unwrap_or_else(fresh), rank < usize::MAX)?;
            room -= usize::from(is_open && is_added);
        }
        let run = target.command("run", &[]);
        ensure!(
            !review.entries.is_empty(),
            "the campaign has no input that reaches the subject and returns; first do `{run}`"
        );
        review.tracer.replayer.end_audit();
        Ok(review)
    }

    /// Returns the recipe by which the tutor sees runs. It cannot use the sequence of edges.
    fn tutors_recipe(&self) -> Recipe {
        let features = if self.recipe.features.has(Family::Seq) {
            Features::ALL
        } else {
            self.recipe.features
        };
        Recipe { features, ..self.recipe }
    }

    /// Returns the features that the model and the tutor need together.
    fn features(&self) -> Features {
        self.recipe.features.with(self.tutors_recipe().features)
    }

    /// Traces an input and adds it to the pool. Returns whether it was added.
    ///
    /// An unlabelled run is left out if it needs no person, because it was cut short or never
    /// reached the subject.
    fn add(&mut self, record: Labelled, is_suspect: bool) -> Result<bool> {
        let (replayed, run) = self.tracer.observe(&record.input)?;
        // A label for other outputs says nothing about this run.
        let is_stale = record.is_stale(&replayed);
        let example = Example::new(
            &run,
            record.label.filter(|_| !is_stale).unwrap_or_default(),
            self.features(),
        );
        if record.label.is_none() && (replayed.cut_short || !example.has_run()) {
            return Ok(false);
        }
        if self.entries.len() < NAMED_RUNS {
            self.names.add(&run, self.features());
        }
        self.rarity.add(&run.trace);
        self.probes.add(&run);
        self.outputs.extend(run.outputs.iter().flatten().map(|(name, _)| name.clone()));
        self.examples.push(example);
        self.entries.push(Entry {
            is_stale,
            outputs: replayed.outputs_hash(),
            record,
            is_suspect,
            shrunk_from: None,
        });
        Ok(true)
    }

    /// Returns the entry at `at` as it would be with this label. Nothing is saved.
    pub fn labelled(&self, at: usize, label: Label, is_of_family: bool) -> Entry {
        let entry = self.entries[at].clone();
        let record = Labelled {
            is_of_family,
            ..entry.record.relabelled(Some(label), entry.outputs.clone())
        };
        Entry { record, is_stale: false, ..entry }
    }

    /// Saves the `changed` entries together, and retrains the model. Returns the entries that they replace.
    ///
    /// A run that the person has seen and labelled as failing joins the finding of the confirmed runs.
    pub fn replace(&mut self, mut changed: Vec<(usize, Entry)>) -> Result<Vec<(usize, Entry)>> {
        self.store.put_labels(changed.iter().map(|(_, entry)| &entry.record))?;
        let (fails, mut added, mut touches_finding) =
            (|it: &Entry| it.record.label == Some(Label::Fail), Vec::new(), false);
        for (at, entry) in &mut changed {
            let is_confirmed = fails(entry) && !entry.record.is_of_family && !entry.is_stale;
            added.extend(is_confirmed.then(|| input_id(&entry.record.input)));
            touches_finding |= [&*entry, &self.entries[*at]]
                .iter()
                .any(|it| fails(it) || !it.record.wrong_before.is_empty());
            self.examples[*at].label =
                entry.record.label.filter(|_| !entry.is_stale).unwrap_or_default();
            std::mem::swap(&mut self.entries[*at], entry);
        }
        if touches_finding {
            confirmed::update(self.store, &mut self.tracer.replayer, &self.setup, &added)?;
        }
        self.retrain()?;
        Ok(changed)
    }

    /// Sets whether the person has skipped a run.
    pub fn set_skipped(&mut self, at: usize, is_skipped: bool) {
        let _ = if is_skipped { self.skipped.insert(at) } else { self.skipped.remove(&at) };
        self.teach_tutor();
    }

    /// Returns the finding of the confirmed runs, if there is one.
    pub fn finding(&self) -> Result<Option<Finding>> {
        Ok(self.store.findings()?.into_iter().find(|it| confirmed::is_by_person(&it.failure)))
    }

    /// Returns the number of entries with each label. An entry with no label counts as `unknown`.
    pub fn counts(&self) -> PerLabel<u64> {
        PerLabel::from_fn(|label| {
            self.entries.iter().filter(|it| it.record.label.unwrap_or_default() == label).count()
                as u64
        })
    }

    /// Returns a short rule that comes near to the model, if there is a model and such a rule.
    pub fn rule(&mut self) -> Result<Option<ShortRule<String>>> {
        let (examples, features) = (Vec::from_iter(&self.examples), self.features());
        let Some(rule) = self.model.as_ref().and_then(|model| FeatureRule::of(model, &examples))
        else {
            return Ok(None);
        };
        for at in rule.unnamed(&self.names, &examples) {
            self.names.add(&self.tracer.observe(&self.entries[at].record.input)?.1, features);
        }
        Ok(rule.in_words(&self.names, &self.tracer.locator.places()))
    }

    /// Ends the review. Returns the model in the form in which it is saved, or `None` until runs of both labels are known.
    pub fn into_model(self) -> Option<SavedModel> {
        let places = self.tracer.locator.places();
        let mut saved = SavedModel::new(self.model?, self.pedigree, &places, &self.outputs);
        saved.remember(
            CodeMap::new(&places, &places.line_hashes()),
            self.probes,
            &Vec::from_iter(&self.examples),
        );
        Some(saved)
    }
}
