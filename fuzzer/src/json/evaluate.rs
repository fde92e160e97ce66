//! The JSON of `evaluate`.

use oraclefuzz_learned::{Assessment, Evaluation, Point, Scores};
use serde::Serialize;

use super::assessment::Recall;

/// What `evaluate` prints.
#[derive(Serialize)]
pub struct Evaluate {
    /// The figures of each model that was measured.
    pub results: Vec<ModelResult>,
    /// The number of ways in which the runs were split into a training side and a test side.
    pub splits: usize,
    /// The number of runs that were tested, over all splits.
    pub tested: usize,
    /// The number of tested runs that fail.
    pub failing: usize,
    /// The number of failing runs on the training side of the first split.
    pub failing_in_training: usize,
    /// The number of failing tested inputs that differ as the harness decodes them.
    pub distinct_failing: usize,
    /// The share of failing tested runs that have exactly the trace of a passing run.
    pub twin_share: f64,
    /// The learning curves. The field is absent without `--curves`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curves: Option<LearningCurves>,
}

/// How well one model did. Failing is the positive class, and each figure is from 0 to 1.
#[derive(Serialize)]
pub struct ModelResult {
    /// The kind of model, as `--model` names it, or `program`.
    model: &'static str,
    /// What the model sees of a run, as `--features` names it, or a program's command.
    features: String,
    /// The share of suspected runs that do fail.
    precision: f64,
    /// The share of failing runs that the model suspected.
    recall: f64,
    /// The share of all runs that the model judged rightly.
    accuracy: f64,
    /// The harmonic mean of precision and recall.
    f1: f64,
    /// The F1 on the runs whose trace no training run had. It is null if none of those fails.
    f1_new_traces: Option<f64>,
    /// The numbers of true and false positives and negatives.
    verdicts: Scores,
    /// The mean time of one training.
    train_seconds: f64,
    #[serde(flatten)]
    by_reason: Recall,
}

/// How quickly a model learns as runs are labelled, under each strategy for choosing the runs.
#[derive(Serialize)]
pub struct LearningCurves {
    /// The F1 that the model reaches with all the labels.
    pub full_f1: f64,
    /// The number of runs that a strategy can choose from.
    pub pool: usize,
    /// The curves of each strategy.
    pub strategies: Vec<StrategyCurves>,
}

/// The learning curves of one strategy.
#[derive(Serialize)]
pub struct StrategyCurves {
    /// The strategy's name.
    pub strategy: &'static str,
    /// The median number of labels that reach 95% of `full_f1`. It is null unless most trials do.
    pub labels: Option<usize>,
    /// One curve for each seed. A point has a number of `labels` and the `f1` that they give.
    pub trials: Vec<Vec<Point>>,
}

impl ModelResult {
    pub fn new(
        model: &'static str,
        features: String,
        evaluation: &Evaluation,
        assessment: &Assessment,
    ) -> Self {
        let Evaluation { all, unseen, train_seconds } = evaluation;
        Self {
            model,
            features,
            by_reason: Recall::new(assessment),
            precision: all.precision(),
            recall: all.recall(),
            accuracy: all.accuracy(),
            f1: all.f1(),
            f1_new_traces: (unseen.failing() > 0).then(|| unseen.f1()),
            verdicts: *all,
            train_seconds: *train_seconds,
        }
    }
}
