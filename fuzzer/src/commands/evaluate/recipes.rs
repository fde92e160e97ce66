//! Chooses the models and the learning features that `evaluate` measures.

use anyhow::{Result, ensure};
use oraclefuzz_learned::{Kind, Recipe};
use oraclefuzz_runner::outside_model::Program;

use crate::cli::{self, NamedModel};

/// Returns the recipes that the flags name.
///
/// Without `--model`, they are those of [`Recipe::table_3`], then the baseline that needs no
/// labels, and last the default recipe.
pub fn from_flags(options: &cli::Evaluate) -> Result<Vec<Recipe>> {
    let (training, named) = (&options.training, &options.model);
    let mut standard = Recipe::table_3();
    standard.extend([Recipe::new(Some(Kind::Cluster), None)?, Recipe::default()]);
    standard.iter_mut().for_each(|it| it.seed = training.seed);
    let mut recipes = Vec::new();
    if named.is_empty() {
        // This call reports a mistake in the flags. `suited` would pass over such an error.
        let default = training.recipe(None)?;
        // With `--features`, a kind of model that cannot take those features is left out.
        let suited = |it: Recipe| {
            if training.features.is_some() { training.recipe(Some(it.kind)).ok() } else { Some(it) }
        };
        recipes.extend(standard.iter().copied().filter_map(suited));
        recipes.extend((!recipes.contains(&default)).then_some(default));
    }
    let kinds = named
        .iter()
        .filter_map(|it| if let NamedModel::Kinds(kinds) = it { Some(kinds) } else { None });
    for &kind in kinds.flatten() {
        recipes.extend(standard.iter().filter(|it| it.kind == kind && training.features.is_none()));
        recipes.push(training.recipe(Some(kind))?);
    }
    recipes.dedup();
    let last_needs_labels = recipes.last().is_some_and(|it| it.kind.needs_labels());
    ensure!(
        options.curves.is_none() || last_needs_labels,
        "--curves needs a model that learns from labels"
    );
    Ok(recipes)
}

/// Returns the outside programs that the flags name.
pub fn programs(options: &cli::Evaluate) -> Result<Vec<Program>> {
    let (mut programs, timeout) = (Vec::new(), options.program.model_timeout);
    for named in &options.model {
        if let NamedModel::Program(name) = named {
            programs.extend(Program::named(name, timeout)?);
        }
    }
    ensure!(
        timeout.is_none() || !programs.is_empty(),
        "--model-timeout needs a --model program:COMMAND"
    );
    Ok(programs)
}
