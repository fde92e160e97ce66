//! Puts every kind of learned model behind one interface.

mod adam;
mod approximator;
mod clusters;
mod ensemble;
mod grid;
mod logistic;
mod matrix;
mod novelty;
mod recurrent;
pub(crate) mod rules;
mod svc;
mod tree;

use std::fmt;
use std::str::FromStr;

use fastrand::Rng;
use oraclefuzz_trace::{Label, Observation};
use serde::{Deserialize, Serialize};

use self::approximator::{Approximator, brief};
use self::clusters::Clusters;
use self::ensemble::Ensemble;
use self::logistic::Logistic;
use self::novelty::Novelty;
use self::recurrent::{Cell, Recurrent};
use self::rules::Committee;
pub use self::svc::MOST_SVC_RUNS;
use self::svc::Svc;
use crate::Error;
use crate::calibration::Calibration;
use crate::code_map::Translation;
use crate::example::Example;
use crate::features::{Family, Features, Key, name_anchor};
use crate::home::Home;

/// How much each feature counts towards a verdict of failing, in any unit.
pub(crate) type Weights = Vec<(Key, f64)>;

/// A kind of model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Logistic regression.
    Logistic,
    /// A support vector classifier.
    Svc,
    /// A random forest.
    Forest,
    /// Gated recurrent units.
    Gru,
    /// Long short-term memory.
    Lstm,
    /// Gradient-boosted trees.
    #[default]
    Boost,
    /// Clusters of runs, in which the runs of the small clusters are suspected. This kind needs no
    /// labels.
    Cluster,
    /// A network that learns numeric outputs from inputs. This kind needs no failing run.
    Approximator,
    /// A ranking of runs by how odd they are. This kind needs no labels, and looks at none.
    Novelty,
    /// A committee of short rules, for a few dozen labels among many unlabelled runs.
    Rules,
}

impl Kind {
    /// Each kind, with its main name first and then its aliases. The kinds are in the order in
    /// which they are declared.
    const NAMES: [(Self, &[&str]); 10] = [
        (Self::Logistic, &["lr", "logistic", "logistic-regression"]),
        (Self::Svc, &["svc", "svm"]),
        (Self::Forest, &["rf", "forest", "random-forest"]),
        (Self::Gru, &["gru"]),
        (Self::Lstm, &["lstm"]),
        (Self::Boost, &["boost"]),
        (Self::Cluster, &["cluster"]),
        (Self::Approximator, &["approximator"]),
        (Self::Novelty, &["novelty"]),
        (Self::Rules, &["rules"]),
    ];

    /// Returns the main name, as it is typed on the command line.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1[0]
    }

    /// Returns whether this kind needs both passing and failing runs to learn from.
    pub fn needs_labels(self) -> bool {
        !matches!(self, Self::Cluster | Self::Approximator | Self::Novelty)
    }

    /// Returns whether this kind learns from runs that are labelled `unknown` too.
    pub fn takes_unlabelled(self) -> bool {
        !self.needs_labels() || self == Self::Rules
    }

    /// Returns the only features that this kind takes, or `None` if it takes any feature vector.
    fn own_features(self) -> Option<Features> {
        match self {
            Self::Gru | Self::Lstm => Some(Features::of(&[Family::Seq])),
            Self::Approximator => Some(Features::of(&[Family::Numbers])),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.to_lowercase().replace('_', "-");
        let found = Self::NAMES.iter().find(|(_, names)| names.contains(&name.as_str()));
        let all = || Self::NAMES.map(|(kind, _)| kind.name()).join(", ");
        found.map(|(kind, _)| *kind).ok_or_else(|| format!("the models are: {}", all()))
    }
}

/// All the settings that decide how a model is trained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The kind of model.
    pub kind: Kind,
    /// What the model sees of a run.
    pub features: Features,
    /// The seed of every random choice.
    pub seed: u64,
    /// How far an output may be from the approximator's guess, in the output's own units. Other
    /// kinds ignore it.
    pub threshold: Option<f64>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { kind: Kind::default(), features: Features::ALL, seed: 0, threshold: None }
    }
}

impl Recipe {
    /// Makes a recipe. If the kind or the features are not given, they are chosen to suit the
    /// other. Fails if the kind cannot take the features.
    pub fn new(kind: Option<Kind>, features: Option<Features>) -> Result<Self, Error> {
        let takes = |kind: Kind, features: Features| match kind.own_features() {
            Some(own) => own == features,
            None => !features.has(Family::Seq) && !features.has(Family::Numbers),
        };
        let fitting =
            [Kind::Gru, Kind::Approximator].into_iter().find(|it| it.own_features() == features);
        let kind = kind.or(fitting).unwrap_or_default();
        let usual =
            if kind == Kind::Cluster { Features::of(&[Family::Bc2]) } else { Features::ALL };
        let features = features.or(kind.own_features()).unwrap_or(usual);
        if takes(kind, features) {
            Ok(Self { kind, features, ..Self::default() })
        } else {
            Err(Error::Unsuited(kind, features))
        }
    }

    /// Returns a recipe for each of the eight learned models that Lee's paper compares. They are
    /// `lr`, `svc` and `rf`, each on `bc1` and on `bc2`, and then `gru` and `lstm` on `seq`.
    pub fn table_3() -> Vec<Self> {
        let vectors = [Kind::Logistic, Kind::Svc, Kind::Forest]
            .map(|it| [(it, Family::Bc1), (it, Family::Bc2)]);
        let rows = vectors
            .into_iter()
            .flatten()
            .chain([Kind::Gru, Kind::Lstm].map(|it| (it, Family::Seq)));
        rows.map(|(kind, family)| Self {
            kind,
            features: Features::of(&[family]),
            ..Self::default()
        })
        .collect()
    }
}

/// The trained parameters of each kind of model. A new variant goes last, since a saved model
/// stores the variant's position.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Fitted {
    Logistic(Logistic),
    Svc(Svc),
    Ensemble(Ensemble),
    Recurrent(Recurrent),
    Clusters(Clusters),
    Approximator(Approximator),
    Novelty(Novelty),
    Rules(Committee),
}

/// A trained model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    recipe: Recipe,
    fitted: Fitted,
    /// The weight of each feature. It is not saved, and is needed only until `SavedModel::new` has
    /// found the features' source lines.
    #[serde(skip)]
    pub(crate) weights: Weights,
    #[serde(skip)]
    pub(crate) extras: Extras,
}

/// What a model's file has held since its second format. It follows the rest, so the first format is a prefix of the second.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extras {
    pub calibration: Option<Calibration>,
    /// The model's own build.
    pub home: Option<Home>,
    /// The way from the build that the model has been carried to, back to its own.
    pub translation: Option<Translation>,
}

impl Model {
    /// The probability at which a model is least sure.
    pub const BOUNDARY: f64 = 0.5;

    /// Returns whether a run with this probability is taken to fail. The boundary itself is not, so
    /// a model that has learned nothing suspects no run.
    pub fn suspects(probability: f64) -> bool {
        probability > Self::BOUNDARY
    }

    /// Trains a model on `examples`. A kind that needs labels leaves out the unlabelled examples,
    /// and the approximator leaves out the failing ones.
    pub fn fit(recipe: Recipe, examples: &[&Example]) -> Result<Self, Error> {
        let Recipe { kind, features, seed, threshold } = recipe;
        let wanted = |example: &&Example| match kind {
            Kind::Cluster | Kind::Novelty | Kind::Rules => true,
            Kind::Approximator => !example.fails(),
            _ => example.label != Label::Unknown,
        };
        let (examples, rng) =
            (&Vec::from_iter(examples.iter().copied().filter(wanted)), &mut Rng::with_seed(seed));
        let judged = Vec::from_iter(
            examples.iter().filter(|it| it.label != Label::Unknown || !kind.needs_labels()),
        );
        let first = judged.first().ok_or(Error::Empty)?;
        if kind.needs_labels() && judged.iter().all(|it| it.label == first.label) {
            return Err(Error::OneLabel { label: first.label, rows: judged.len() });
        }
        fn wrap<T>((model, weights): (T, Weights), variant: fn(T) -> Fitted) -> (Fitted, Weights) {
            (variant(model), weights)
        }
        let (fitted, weights) = match kind {
            Kind::Logistic => wrap(Logistic::fit(examples, features), Fitted::Logistic),
            Kind::Svc => wrap(Svc::fit(examples, features)?, Fitted::Svc),
            Kind::Forest => wrap(Ensemble::forest(examples, features, rng), Fitted::Ensemble),
            Kind::Boost => wrap(Ensemble::boosted(examples, features, rng), Fitted::Ensemble),
            Kind::Gru => wrap(Recurrent::fit(Cell::Gru, examples, rng), Fitted::Recurrent),
            Kind::Lstm => wrap(Recurrent::fit(Cell::Lstm, examples, rng), Fitted::Recurrent),
            Kind::Cluster => wrap(Clusters::fit(examples, features, rng), Fitted::Clusters),
            Kind::Approximator => {
                wrap(Approximator::fit(examples, threshold, rng)?, Fitted::Approximator)
            }
            Kind::Novelty => wrap(Novelty::fit(examples, features), Fitted::Novelty),
            Kind::Rules => wrap(Committee::fit(examples, features, rng), Fitted::Rules),
        };
        Ok(Self { recipe, fitted, weights, extras: Extras::default() })
    }

    pub(crate) fn of_committee(recipe: Recipe, committee: Committee) -> Self {
        let (recipe, weights) = (Recipe { kind: Kind::Rules, ..recipe }, committee.weights());
        Self { recipe, fitted: Fitted::Rules(committee), weights, extras: Extras::default() }
    }

    /// Returns the keys of the features that the model uses, the weightiest first.
    pub(crate) fn weightiest_keys(&self) -> Vec<Key> {
        let mut weights = self.weights.clone();
        weights.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let saved =
            self.extras.home.iter().filter(|_| weights.is_empty()).flat_map(|it| &it.features);
        weights.iter().map(|it| it.0).chain(saved.map(|it| it.key)).collect()
    }

    /// Lets the model give [chances](Self::chance), supposing that this `rate` of all runs fail. `scores` holds what its
    /// recipe gave runs that it was not trained on, each with whether the run fails. Both labels must occur.
    pub fn calibrate(&mut self, scores: &[(f64, bool)], rate: f64) {
        self.extras.calibration = Some(Calibration::fit(scores, rate));
    }

    /// Returns the failing rate that the model's chances suppose, if it is calibrated.
    pub fn failing_rate(&self) -> Option<f64> {
        self.extras.calibration.map(|it| it.rate)
    }

    /// Has a calibrated model suppose another failing rate.
    pub fn set_failing_rate(&mut self, rate: f64) {
        self.extras.calibration.iter_mut().for_each(|it| it.rate = rate);
    }

    /// Returns the chance that a run fails, given its [`probability`](Self::probability) as `score`. It is `None` unless the
    /// model is calibrated.
    pub fn chance(&self, score: f64) -> Option<f64> {
        self.extras.calibration.map(|it| it.chance(score))
    }

    /// Returns the recipe that the model was trained by.
    pub fn recipe(&self) -> Recipe {
        self.recipe
    }

    /// Says in words how far each of `outputs` may be from an approximator's guess. The list is
    /// empty for any other kind of model.
    pub fn thresholds<'a>(
        &self,
        outputs: impl IntoIterator<Item = &'a String> + Copy,
    ) -> Vec<String> {
        let Fitted::Approximator(model) = &self.fitted else { return Vec::new() };
        let words =
            |(key, by)| Some(format!("{} is off by more than {by}", number_name(key, outputs)?));
        model.thresholds().filter_map(words).collect()
    }

    /// Says in words what an approximator expected of the output that is furthest off. `example`
    /// must have been made from `run`. Returns `None` for any other kind of model.
    pub fn expectation(&self, example: &Example, run: &Observation) -> Option<String> {
        let Fitted::Approximator(model) = &self.fitted else { return None };
        let (_, key, guess, value) = model.worst(example)?;
        let name = number_name(key, run.outputs.iter().flatten().map(|(name, _)| name))?;
        Some(format!("{name} is {value}, and about {} was expected", brief(guess)))
    }

    /// Returns the run's *score*, from 0 to 1. For most kinds it is the probability that the run
    /// fails, supposing that failing were as common as passing.
    pub fn probability(&self, example: &Example) -> f64 {
        match &self.fitted {
            Fitted::Logistic(model) => model.probability(example),
            Fitted::Svc(model) => model.probability(example, self.recipe.features),
            Fitted::Ensemble(model) => model.probability(example),
            Fitted::Recurrent(model) => model.probability(example),
            Fitted::Clusters(model) => model.probability(example),
            Fitted::Approximator(model) => model.probability(example),
            Fitted::Novelty(model) => model.probability(example),
            Fitted::Rules(model) => model.probability(example),
        }
    }
}

/// Names the number that `key` stands for, such as `number 2 in output "size"`. Returns `None` if
/// it belongs to none of `outputs`.
fn number_name<'a>(key: Key, outputs: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let name = outputs.into_iter().find(|name| name_anchor(name) == key.anchor())?;
    let nth = (0..).find(|&nth| Key::new(Family::Numbers, key.anchor(), nth) == key)?;
    Some(if nth == 0 {
        format!("output {name:?}")
    } else {
        format!("number {} in output {name:?}", nth + 1)
    })
}
