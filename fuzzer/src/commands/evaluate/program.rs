//! Measures a model that is an outside program.

use std::time::Instant;

use anyhow::Result;
use oraclefuzz_analysis::model_files::Dataset;
use oraclefuzz_base::notices::{each_error_once, note};
use oraclefuzz_learned::{Assessment, Evaluation, Split};
use oraclefuzz_runner::outside_model::{OutsideModel, Program};

/// Starts the program anew for each split, teaches it the training side if it learns, and asks it about the test side.
pub fn measure(
    program: &Program,
    [training, test]: [&Dataset; 2],
    splits: &[Split<'_>],
) -> Result<(Evaluation, Assessment)> {
    let provenance = &training.manifest().provenance;
    let (mut warn_once, mut has_noted) = (each_error_once(), false);
    Evaluation::by(splits, |split| {
        let (mut model, start) =
            (OutsideModel::new(program, &provenance.target, &provenance.build_id), Instant::now());
        let mut scores = vec![None; split.test().len()];
        let mut teach = || {
            model.start()?;
            if !model.learns {
                if !std::mem::replace(&mut has_noted, true) {
                    note(
                        "The program does not learn here. If it was trained on any of these runs, they flatter it.",
                    );
                }
                return Ok(());
            }
            training
                .each_run_of(split.train(), |at, run| model.learn(run, split.train()[at].label))?;
            model.train()
        };
        let taught = teach().inspect_err(&mut warn_once);
        let seconds = start.elapsed().as_secs_f64();
        test.each_run_of(if taught.is_ok() { split.test() } else { &[] }, |at, run| {
            if !model.is_given_up() {
                scores[at] =
                    model.judge(run).inspect_err(&mut warn_once).ok().and_then(|it| it.probability);
            }
            Ok(())
        })?;
        Ok((scores, seconds))
    })
}
