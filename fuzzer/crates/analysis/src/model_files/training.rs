//! Trains a model on a dataset, with all that its file holds.

use std::time::Instant;

use anyhow::Result;
use oraclefuzz_learned::{
    CodeMap, FeatureRule, Model, Names, Recipe, SavedModel, ShortRule, Split,
};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::Manifest;

use super::dataset::{Dataset, pedigree};

/// A model is calibrated on the scores that this many others give the runs which they were not trained on.
const FOLDS: usize = 3;

pub struct Trained {
    pub saved: SavedModel,
    /// The time that fitting the model itself took.
    pub seconds: f64,
    /// A short rule that comes near to the model, if there is one.
    pub rule: Option<ShortRule<String>>,
}

/// Returns the share of runs that fail where a dataset comes from, if its manifest tells that.
///
/// The rows themselves do not, since the fair sample holds as many of each label.
pub fn failing_rate(Manifest { provenance, .. }: &Manifest) -> Option<f64> {
    let (selection, runs) = (&provenance.selection, provenance.sampling.runs);
    let of_campaign = runs.fail as f64 / (runs.fail + runs.pass) as f64;
    let rate = selection["failing_rate"].as_f64().unwrap_or(of_campaign);
    // Failures that mutants made are no sample of the real ones.
    let is_fair = selection.get("mutants").is_none();
    (is_fair && rate > 0.0 && rate < 1.0).then_some(rate)
}

/// Trains a model, and calibrates it to the failing `rate` if there is one.
pub fn train(dataset: &mut Dataset, recipe: Recipe, rate: Option<f64>) -> Result<Trained> {
    let probes = std::mem::take(&mut dataset.probes);
    let (examples, start) = (Vec::from_iter(&dataset.read.examples), Instant::now());
    let mut model = Model::fit(recipe, &examples).map_err(|error| dataset.explain(error))?;
    let seconds = start.elapsed().as_secs_f64();
    let splits = Split::folds(&dataset.read.examples, FOLDS, recipe.seed);
    if let (Some(rate), Ok(splits), true) = (rate, splits, recipe.kind.needs_labels()) {
        let mut scores = Vec::new();
        for split in &splits {
            let other =
                Model::fit(recipe, split.train()).map_err(|error| dataset.explain(error))?;
            scores.extend(
                split.test().iter().map(|it| (other.probability(it), it.label == Label::Fail)),
            );
        }
        model.calibrate(&scores, rate);
    }
    let rule = match FeatureRule::of(&model, &examples) {
        Some(rule) => {
            let mut names = Names::default();
            let having =
                Vec::from_iter(rule.unnamed(&names, &examples).into_iter().map(|at| examples[at]));
            dataset.each_run_of(&having, |_, run| {
                names.add(run, recipe.features);
                Ok(())
            })?;
            rule.in_words(&names, &dataset.places)
        }
        None => None,
    };
    let mut saved = SavedModel::new(
        model,
        pedigree(dataset.manifest()),
        &dataset.places,
        &dataset.read.outputs,
    );
    saved.remember(CodeMap::new(&dataset.places, &dataset.lines), probes, &examples);
    Ok(Trained { saved, seconds, rule })
}
