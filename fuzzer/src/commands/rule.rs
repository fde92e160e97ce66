//! `rule`: prints what a model has learned as a short rule, and as checks to paste.

use anyhow::{Context, Result};
use oraclefuzz_analysis::model_files::{carry_to_build, load_model};
use oraclefuzz_analysis::review::{self, Mutants, Review};
use oraclefuzz_analysis::rule;
use oraclefuzz_learned::Strategy;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::last_run::{build_as_last_run, open_store};

use super::Answer;
use crate::console::say;
use crate::json::rule::Learned;
use crate::{cli, views};

pub fn rule(target: &Target, options: &cli::Rule) -> Result<Answer> {
    let named = options
        .model
        .as_deref()
        .map(|path| load_model(path).map(|(saved, _)| (saved, path)))
        .transpose()?;
    let (store, built, pool) = (
        open_store(target)?,
        build_as_last_run(target, &options.tracing.setup)?,
        options.pool as usize,
    );
    let saved = match named {
        Some((mut saved, path)) => {
            carry_to_build(&mut saved, path, target, &built).map(|_| saved)?
        }
        None => {
            let (strategy, mutants, max_edges) =
                (Strategy::Confidence, Mutants::None, options.tracing.max_edges);
            let options = review::Options {
                strategy,
                pool,
                model: None,
                features: None,
                mutants,
                seed: 0,
                max_edges,
            };
            Review::open(target, &built, &store, &options)?.into_model().with_context(|| {
                format!("there is no model until one run is labelled pass and one fail, for the outputs that they give now; name one with --model, or first do: {}", target.command("review", &[]))
            })?
        }
    };
    let learned = rule::of(target, &built, &store, &saved, pool)?;
    say(views::rule::learned(&learned));
    Ok(Answer::clean(&Learned::new(&target.name, &learned)))
}
