//! `predict`: has a trained model, or an outside program, judge each run of a dataset.

use anyhow::{Result, ensure};
use oraclefuzz_analysis::model_files::{
    carry_to_dataset, check_applies, failing_rate, lacks, load_model, reasons,
};
use oraclefuzz_base::display::{count, show_path};
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::{each_error_once, progress, warn};
use oraclefuzz_learned::{Assessment, Family, Features, Model};
use oraclefuzz_runner::outside_model::{OutsideModel, Program};
use oraclefuzz_trace::Observation;
use oraclefuzz_trace::dataset::Reader;

use super::{Answer, say_each};
use crate::console::{say, wants_json};
use crate::json::assessment::Recall;
use crate::json::model::{Judge, Predict, Prediction};
use crate::views::model::LikeliestRuns;
use crate::{cli, json, views};

/// The families of learning features that draw on a run's decoded input.
const NEED_DECODED: [Family; 3] = [Family::Inputs, Family::Outputs, Family::Numbers];

/// A model's verdicts on all the rows of a dataset.
#[derive(Default)]
struct Verdicts {
    /// They are kept only for `--json`.
    predictions: Vec<Prediction>,
    assessment: Assessment,
    likeliest: LikeliestRuns,
    runs: u64,
    suspected: u64,
    /// The rate at which the runs of the dataset's campaign fail, if that is known.
    real_rate: Option<f64>,
}

impl Verdicts {
    /// `judge` returns a run's score and its probability, or `None` if it has no verdict.
    fn on(
        dataset: &Reader,
        name: &str,
        mut judge: impl FnMut(&Observation) -> Result<Option<[f64; 2]>>,
    ) -> Result<Self> {
        let mut all = Self { real_rate: failing_rate(&dataset.manifest), ..Self::default() };
        let (causes, mut rows) = (dataset.causes()?, dataset.rows()?);
        let show = progress("Judging run");
        for row in rows.by_ref() {
            let row = row?;
            show(all.runs as usize, dataset.manifest.rows.max(all.runs + 1) as usize);
            let verdict = judge(&row.run)?;
            all.assessment.add(row.label, &reasons(&row, &causes), verdict.map(|[score, _]| score));
            all.runs += 1;
            if let Some([_, probability]) = verdict.filter(|[score, _]| Model::suspects(*score)) {
                all.suspected += 1;
                all.likeliest.add(&row, probability);
            }
            all.predictions.extend(wants_json().then(|| Prediction::new(row.id, verdict)));
        }
        rows.warning().into_iter().for_each(warn);
        ensure!(all.runs > 0, "{name} is empty: it has no rows");
        Ok(all)
    }

    /// `rate` is the failing rate that the model is calibrated to, if it is.
    fn answer(self, model: Judge<'_>, rate: Option<f64>) -> Answer {
        let Self { predictions, assessment, likeliest, runs, suspected, real_rate } = self;
        if !wants_json() {
            say_each(likeliest.into_table(rate.is_some()));
        }
        say(views::model::predictions(suspected, runs, &assessment));
        say_each(views::model::recalls(&assessment).filter(|_| assessment.unknown < runs));
        say_each(matches!(model, Judge::Saved { .. }).then(|| views::model::meaning(rate)));
        views::model::flattery("the model", &assessment.all, real_rate).into_iter().for_each(warn);
        // A program that has judged nothing has not done the job.
        let exit = if assessment.unknown == runs { Exit::Error } else { Exit::Clean };
        Answer::new(exit, &Predict { model, predictions, recall: Recall::new(&assessment) })
    }
}

pub fn predict(options: &cli::Predict) -> Result<Answer> {
    let name = &show_path(&options.dataset);
    match Program::named(&options.model, options.program.model_timeout)? {
        Some(program) => {
            ensure!(
                options.failing_rate.is_none(),
                "--failing-rate is for a model that `train` has calibrated"
            );
            by_program(&program, &Reader::open(&options.dataset)?, name)
        }
        None => by_file(options, name),
    }
}

fn by_program(program: &Program, dataset: &Reader, name: &str) -> Result<Answer> {
    let provenance = &dataset.manifest.provenance;
    let mut model = OutsideModel::new(program, &provenance.target, &provenance.build_id);
    let mut warn_once = each_error_once();
    let verdicts = Verdicts::on(dataset, name, |run| {
        let verdict = (!model.is_given_up()).then(|| model.judge(run).inspect_err(&mut warn_once));
        Ok(verdict.and_then(|it| it.ok()?.probability).map(|it| [it; 2]))
    })?;
    Ok(verdicts.answer(Judge::Program { model: "program", command: &program.command }, None))
}

fn by_file(options: &cli::Predict, name: &str) -> Result<Answer> {
    let ((mut saved, _), dataset) = (load_model(&options.model)?, Reader::open(&options.dataset)?);
    carry_to_dataset(&mut saved, &options.model, &dataset)?;
    if let Some(rate) = options.failing_rate {
        ensure!(
            saved.model.failing_rate().is_some(),
            "{} is not calibrated, so it can suppose no failing rate; `train --failing-rate` calibrates a model of a kind that takes labels",
            show_path(&options.model)
        );
        saved.model.set_failing_rate(rate);
    }
    let (features, mut survey, mut lacks_decoded) =
        (saved.model.recipe().features, saved.survey(), false);
    let verdicts = Verdicts::on(&dataset, name, |run| {
        lacks_decoded |= run.decoded.is_none();
        // These are the model's features that the row has no data for.
        let lacking = features.without(features.without(Features::lacked_by(run)));
        ensure!(lacking == Features::default(), lacks(name, lacking));
        let example = saved.example(run);
        survey.iter_mut().for_each(|it| it.add(run, &example));
        let score = saved.model.probability(&example);
        Ok(Some([score, saved.model.chance(score).unwrap_or(score)]))
    })?;
    let applies =
        survey.map(|it| check_applies(&saved, &options.model, it.result())).transpose()?;
    if lacks_decoded && NEED_DECODED.iter().any(|&family| features.has(family)) {
        warn(format_args!(
            "{name} has rows without `decoded`; a model that was trained with it does worse on those"
        ));
    }
    let cuts = [dataset.manifest.provenance.max_edges, saved.pedigree.max_edges];
    if cuts[0] != cuts[1] {
        let [theirs, own] = cuts.map(|it| count(it as u64));
        warn(format_args!(
            "{name} cuts traces at {theirs} edges, and the model's dataset at {own}"
        ));
    }
    let model = Judge::Saved { model: json::model::Model::new(&saved), applies };
    Ok(verdicts.answer(model, saved.model.failing_rate()))
}
