//! The JSON of `train` and `predict`, which both describe a learned model.

use oraclefuzz_learned::{self as learned, Applicability, SavedModel, Source};
use oraclefuzz_trace::{BuildId, Label, Location, PerLabel};
use serde::Serialize;

use super::assessment::Recall;
use super::rule::Rule;

/// What `train` prints.
#[derive(Serialize)]
pub struct Train<'a> {
    #[serde(flatten)]
    pub model: Model<'a>,
    /// The file in which the model was saved.
    pub out: String,
    /// The number of training runs with each label.
    pub counts: PerLabel<u64>,
    /// The time that training took.
    pub train_seconds: f64,
    /// The limits past which the model suspects a run, in words. Most kinds of model have none.
    pub thresholds: &'a [String],
    /// A short rule that comes near to the model. It is null if there is none.
    pub rule: Option<Rule<'a>>,
}

/// What `predict` prints.
#[derive(Serialize)]
pub struct Predict<'a> {
    #[serde(flatten)]
    pub model: Judge<'a>,
    /// One prediction for each row of the dataset, in the order of the rows.
    pub predictions: Vec<Prediction>,
    #[serde(flatten)]
    pub recall: Recall,
}

/// What has judged a dataset.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Judge<'a> {
    Saved {
        #[serde(flatten)]
        model: Model<'a>,
        /// How much of the model applies. It is null if the dataset is of the model's own build.
        applies: Option<Applicability>,
    },
    Program {
        /// Always `program`.
        model: &'static str,
        command: &'a str,
    },
}

/// A model's judgement of one run. Its numbers are null if an outside program gave no verdict.
#[derive(Serialize)]
pub struct Prediction {
    /// The row's id in the dataset.
    id: String,
    /// The chance that the run fails, if the model is calibrated. Otherwise it is the score.
    probability: Option<f64>,
    /// The model's own number, from 0 to 1. The model suspects the run if it is above 0.5.
    score: Option<f64>,
    /// `fail` if the model suspects the run, `pass` if it does not, and `unknown` if it gave no verdict.
    label: Label,
}

/// A learned model, and what weighs most in it.
#[derive(Serialize)]
pub struct Model<'a> {
    /// The kind of model, as `--model` names it.
    model: &'static str,
    /// What the model sees of a run, as `--features` names it.
    features: String,
    /// The seed of the random choices in training.
    seed: u64,
    /// The harness whose runs the model was trained on.
    target: &'a str,
    /// The build that the model's edges belong to.
    build_id: &'a BuildId,
    /// The share of failing runs that the model's probabilities suppose. It is null if the model is not calibrated.
    failing_rate: Option<f64>,
    /// The source lines that weigh most, heaviest first.
    lines: Vec<LineWeight<'a>>,
    /// The other things that weigh most, heaviest first.
    other_weights: Vec<OtherWeight<'a>>,
}

/// The weight of one source line.
#[derive(Serialize)]
struct LineWeight<'a> {
    /// The `file`, the `line` and the `function`.
    #[serde(flatten)]
    location: &'a Location,
    /// The line's share of all the weight towards failing.
    weight: f64,
}

/// A share of all the weight towards failing that belongs to no source line.
#[derive(Serialize)]
#[serde(tag = "what", rename_all = "lowercase")]
enum OtherWeight<'a> {
    /// The weight of the lengths of the trace and of its calls.
    Length { weight: f64 },
    /// The weight of the input.
    Input { weight: f64 },
    /// The weight of the `output!` that has this name.
    Output { name: &'a str, weight: f64 },
}

impl Prediction {
    /// `verdict` holds the score and the probability.
    pub fn new(id: String, verdict: Option<[f64; 2]>) -> Self {
        let [score, probability] = [0, 1].map(|at| verdict.map(|it| it[at]));
        let label = score.map_or(Label::Unknown, |it| {
            if learned::Model::suspects(it) { Label::Fail } else { Label::Pass }
        });
        Self { id, probability, score, label }
    }
}

impl<'a> Model<'a> {
    pub fn new(saved: &'a SavedModel) -> Self {
        let (mut lines, mut other_weights) = (Vec::new(), Vec::new());
        for weighted in &saved.weights {
            let weight = weighted.share;
            match &weighted.source {
                Source::Line(location) => lines.push(LineWeight { location, weight }),
                Source::Length => other_weights.push(OtherWeight::Length { weight }),
                Source::Input => other_weights.push(OtherWeight::Input { weight }),
                Source::Output(name) => other_weights.push(OtherWeight::Output { name, weight }),
            }
        }
        let recipe = saved.model.recipe();
        Self {
            model: recipe.kind.name(),
            features: recipe.features.to_string(),
            seed: recipe.seed,
            target: &saved.pedigree.target,
            build_id: &saved.pedigree.build_id,
            failing_rate: saved.model.failing_rate(),
            lines,
            other_weights,
        }
    }
}
