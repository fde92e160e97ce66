//! Shows how well learned models did on runs that they were not trained on.

use std::path::Path;

use oraclefuzz_base::display::{count, seconds, shorten, show_path};
use oraclefuzz_learned::{Assessment, Evaluation};

use crate::console::table;
use crate::json::evaluate::{LearningCurves, StrategyCurves};

/// How one model did.
pub struct Measured {
    pub model: &'static str,
    pub features: String,
    pub evaluation: Evaluation,
    pub assessment: Assessment,
}

/// Returns a table with a row for each model, and explains it. `twin_share` is the share of failing
/// runs that have exactly the trace of a passing run.
pub fn results(results: &[Measured], twin_share: f64) -> String {
    let row = |Measured { model, features, evaluation, assessment }: &Measured| {
        let Evaluation { all, unseen, train_seconds } = evaluation;
        let worst =
            assessment.by_reason.values().map(|it| it.recall()).fold(all.recall(), f64::min);
        let figures = [all.recall(), worst, all.precision(), all.accuracy(), all.f1()]
            .map(|it| format!("{it:.2}"));
        let unseen =
            if unseen.failing() > 0 { format!("{:.2}", unseen.f1()) } else { "-".to_owned() };
        let names = [(*model).to_owned(), shorten(features, 40, "…")];
        names.into_iter().chain(figures).chain([unseen, seconds(*train_seconds)]).collect()
    };
    let header = [
        "Model",
        "Features",
        "Recall",
        "Lowest",
        "Precision",
        "Accuracy",
        "F1",
        "F1, new traces",
        "Training",
    ];
    format!(
        "\n{}\n\n\"Lowest\" is the least recall on any one oracle or cause. \"New traces\" are those that no training run had. {:.0}% of failing runs have a passing twin with the very \
         same trace, which caps what edges alone can do.",
        table(&header, &[2, 3, 4, 5, 6, 7, 8], &Vec::from_iter(results.iter().map(row))),
        100.0 * twin_share
    )
}

/// Returns a table of the labels that each strategy needs to reach the share `goal` of the full F1.
/// `plot` is the file that holds the curves.
pub fn curves(curves: &LearningCurves, goal: f64, plot: &Path) -> String {
    let row = |it: &StrategyCurves| {
        vec![it.strategy.to_owned(), it.labels.map_or("never".to_owned(), |it| count(it as u64))]
    };
    let header = format!("Labels for {:.0}% of an F1 of {:.2}", 100.0 * goal, curves.full_f1);
    format!(
        "\n{}\n\nThose are medians, out of {}. The curves are in {}.",
        table(&["Strategy", &header], &[1], &Vec::from_iter(curves.strategies.iter().map(row))),
        count(curves.pool as u64),
        show_path(plot)
    )
}
