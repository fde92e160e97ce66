//! `train`: trains a model on one or more datasets, and saves it.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use oraclefuzz_analysis::model_files::{
    self, Dataset, Trained, check_model_path, failing_rate, save_model,
};
use oraclefuzz_base::display::{count, counted, escape, seconds, show_path};
use oraclefuzz_learned::Kind;
use oraclefuzz_trace::PerLabel;

use super::{Answer, say_each};
use crate::console::say;
use crate::json::rule::Rule;
use crate::{cli, json, views};

pub fn train(options: &cli::Train) -> Result<Answer> {
    let recipe = options.training.recipe(options.model)?;
    ensure!(
        options.failing_rate.is_none() || recipe.kind.needs_labels(),
        "--failing-rate calibrates a model on labels, and {} takes none",
        recipe.kind
    );
    check_model_path(&options.out)?;
    let mut dataset = Dataset::open(&options.datasets, options.rows.intake(&[recipe]))?;
    let (recipe, rate) =
        (dataset.narrow(recipe)?, options.failing_rate.or(failing_rate(dataset.manifest())));
    let Trained { saved, seconds: train_seconds, rule } =
        model_files::train(&mut dataset, recipe, rate)?;
    save_model(&saved, &options.out)?;

    let examples = &dataset.read.examples;
    let counts =
        PerLabel::from_fn(|label| examples.iter().filter(|it| it.label == label).count() as u64);
    let labels = match recipe.kind {
        Kind::Novelty => "without their labels".to_owned(),
        _ => format!("of which {} fail", count(counts.fail)),
    };
    say(format_args!(
        "Trained {} (features: {}) on {}, {labels}, in {}, and saved it as {}.\n{}",
        recipe.kind,
        recipe.features,
        counted(counts.total(), "run"),
        seconds(train_seconds),
        show_path(&options.out),
        views::model::meaning(saved.model.failing_rate())
    ));
    let exported = |folder: &std::path::PathBuf| {
        folder.join("manifest.json").metadata().and_then(|it| it.modified())
    };
    let oldest =
        options.datasets.iter().map(|it| exported(it).unwrap_or(SystemTime::UNIX_EPOCH)).min();
    say_each(views::model::weights(&saved, oldest.unwrap_or(SystemTime::UNIX_EPOCH)));
    say_each(rule.as_ref().map(views::rule::in_words));
    let thresholds = saved.model.thresholds(&dataset.read.outputs);
    say_each(thresholds.iter().map(|it| format!("It suspects a run whose {}.", escape(it))));
    Ok(Answer::clean(&json::model::Train {
        model: json::model::Model::new(&saved),
        out: json::path_text(&options.out),
        counts,
        train_seconds,
        thresholds: &thresholds,
        rule: rule.as_ref().map(Rule::new),
    }))
}
