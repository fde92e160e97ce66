//! `evaluate`: measures models on runs that they were not trained on.

mod curves;
mod program;
mod recipes;
mod test_dataset;

use std::path::Path;

use anyhow::{Result, ensure};
use oraclefuzz_analysis::model_files::{Dataset, failing_rate};
use oraclefuzz_base::atomic_write::prepare_out;
use oraclefuzz_base::display::{count, counted};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::{note, status, warn};
use oraclefuzz_learned::{Error, Evaluation, Recipe, Split, distinct_failing, twin_share};
use oraclefuzz_trace::Label;

use super::{Answer, say_each};
use crate::console::say;
use crate::json::evaluate::{Evaluate, ModelResult};
use crate::views::evaluate::Measured;
use crate::{cli, views};

/// With fewer distinct failing inputs than this to test on, a figure is little more than chance.
const FEW_FAILING: usize = 30;

pub fn evaluate(options: &cli::Evaluate) -> Result<Answer> {
    let (recipes, programs) = (recipes::from_flags(options)?, recipes::programs(options)?);
    let is_svg = |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    ensure!(
        options.curves.as_deref().is_none_or(is_svg),
        "--curves writes SVG; name a file that ends in .svg"
    );
    options.curves.as_deref().map(prepare_out).transpose()?;
    let intake = options.rows.intake(&recipes);
    let mut dataset = Dataset::open(std::slice::from_ref(&options.dataset), intake)?;
    let test =
        options.test.as_ref().map(|folder| dataset.open_beside(folder, intake)).transpose()?;
    let is_labelled = |it: &Dataset| it.read.examples.iter().any(|it| it.label != Label::Unknown);
    ensure!(
        is_labelled(test.as_ref().unwrap_or(&dataset)),
        "a model is scored against labels, and every row to test on is labelled unknown; `train` and `predict` need none for this model"
    );
    let splits = match &test {
        Some(test) => {
            dataset.read.lacking = dataset.read.lacking.with(test.read.lacking);
            vec![test_dataset::split(&dataset, test)?]
        }
        None => Split::folds(&dataset.read.examples, options.folds.into(), options.training.seed)
            .map_err(|error| dataset.explain(error))?,
    };
    let tested = || splits.iter().flat_map(Split::test).copied();
    let failing = tested().filter(|it| it.label == Label::Fail).count();
    let how =
        if test.is_some() { "one split".to_owned() } else { counted(splits.len() as u64, "fold") };
    note(format_args!(
        "Testing on {}, of which {} fail, in {how}.",
        counted(tested().count() as u64, "run"),
        count(failing as u64)
    ));

    let (trained, mut results): (Vec<_>, Vec<_>) =
        measure(&recipes, &dataset, &splits)?.into_iter().unzip();
    for it in &programs {
        status(format_args!("Measuring {:?}", it.command));
        let (evaluation, assessment) =
            program::measure(it, [&dataset, test.as_ref().unwrap_or(&dataset)], &splits)?;
        if assessment.unknown > 0 {
            warn(format_args!(
                "{:?} gave no verdict on {}, which count as not suspected",
                it.command,
                counted(assessment.unknown, "run")
            ));
        }
        results.push(Measured {
            model: "program",
            features: it.command.clone(),
            evaluation,
            assessment,
        });
    }
    let (twin_share, distinct_failing) = (twin_share(tested()), distinct_failing(tested()));
    say(views::evaluate::results(&results, twin_share));
    let of_last = |last: &Measured| {
        Some(format!("\nFor the last model:{}", views::model::recalls(&last.assessment)?))
    };
    say_each(results.last().and_then(of_last));
    let rate = failing_rate(test.as_ref().unwrap_or(&dataset).manifest());
    let flattery =
        |last: &Measured| views::model::flattery("the last model", &last.assessment.all, rate);
    results.last().and_then(flattery).into_iter().for_each(warn);
    if distinct_failing < FEW_FAILING {
        warn(format_args!(
            "with only {}, these figures say little",
            counted(distinct_failing as u64, "distinct failing input")
        ));
    }
    let plot_curves = |path: &Path| {
        let last = trained.iter().rfind(|recipe| recipe.kind.needs_labels());
        let recipe = last.ok_or_else(|| dataset.explain(Error::TooManyForSvc))?;
        curves::measure_and_plot(*recipe, &splits[0], &dataset.manifest().provenance.target, path)
    };
    // A program that has judged nothing has not been measured.
    let is_silent = |it: &Measured| it.assessment.unknown == tested().count() as u64;
    let exit = if results.iter().any(is_silent) { Exit::Error } else { Exit::Clean };
    Ok(Answer::new(
        exit,
        &Evaluate {
            results: results
                .iter()
                .map(|it| {
                    ModelResult::new(it.model, it.features.clone(), &it.evaluation, &it.assessment)
                })
                .collect(),
            splits: splits.len(),
            tested: tested().count(),
            failing,
            failing_in_training: splits[0]
                .train()
                .iter()
                .filter(|it| it.label == Label::Fail)
                .count(),
            distinct_failing,
            twin_share,
            curves: options.curves.as_deref().map(plot_curves).transpose()?,
        },
    ))
}

/// Trains and tests a model for each recipe, on every split.
fn measure(
    recipes: &[Recipe],
    dataset: &Dataset,
    splits: &[Split<'_>],
) -> Result<Vec<(Recipe, Measured)>> {
    let mut results = Vec::new();
    for (nth, &recipe) in recipes.iter().enumerate() {
        status(format_args!("Training {} on {}", recipe.kind, recipe.features));
        let recipe = dataset.narrow(recipe)?;
        match Evaluation::in_detail(recipe, splits) {
            Ok((evaluation, assessment)) => {
                let (model, features) = (recipe.kind.name(), recipe.features.to_string());
                results.push((recipe, Measured { model, features, evaluation, assessment }));
            }
            // Too many runs for `svc` are an error only if no other model has a result or can get one.
            Err(error @ Error::TooManyForSvc) if !results.is_empty() || nth + 1 < recipes.len() => {
                warn(format_args!("skipped {} on {}: {error}", recipe.kind, recipe.features));
            }
            Err(error) => return Err(dataset.explain(error)),
        }
    }
    Ok(results)
}
