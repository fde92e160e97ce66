//! Lets a learned model, or an outside program, judge a campaign's runs.

use std::sync::atomic::Ordering::Relaxed;

use libafl::Error;
use oraclefuzz_feedback::{Judge, Suspicion};
use oraclefuzz_learned::{Model, SavedModel};
use oraclefuzz_trace::Observation;

use super::Link;
use crate::outside_model::{OutsideModel, Verdict};
use crate::worker_link::protocol::{JobModel, ModelSource, Report};

/// A model as a [`Judge`], which is all that the plugin knows of models.
pub(super) enum ModelJudge {
    Saved(Box<SavedModel>),
    Outside {
        model: Box<OutsideModel>,
        link: &'static Link,
        /// Whether suspected runs go to the slow oracles. A run with no verdict then goes there too.
        picks: bool,
    },
}

impl ModelJudge {
    pub fn new(job: &JobModel, link: &'static Link) -> Result<Self, Error> {
        Ok(match &job.source {
            ModelSource::File(file) => Self::Saved(
                SavedModel::decode(file)
                    .map_err(|it| Error::illegal_argument(it.to_string()))?
                    .into(),
            ),
            ModelSource::Program { program, target, build } => Self::Outside {
                model: OutsideModel::new(program, target, build).into(),
                link,
                picks: job.watch.picks,
            },
        })
    }
}

impl Judge for ModelJudge {
    fn suspect(&mut self, run: &Observation) -> Option<Suspicion> {
        match self {
            Self::Saved(saved) => {
                let (model, example) = (&saved.model, saved.example(run));
                let score = model.probability(&example);
                Model::suspects(score).then(|| Suspicion {
                    probability: model.chance(score).unwrap_or(score),
                    line: saved.line_of(run).cloned(),
                    note: model.expectation(&example, run),
                })
            }
            Self::Outside { model, link, picks } => {
                let warn = |error: &anyhow::Error| {
                    let _ = link.send(&Report::Warning(format!(
                        "{error:#}, so the verdict on some runs is unknown"
                    )));
                };
                let verdict =
                    (!model.is_given_up()).then(|| model.judge(run).inspect_err(warn).ok());
                if verdict.is_some() && model.is_given_up() {
                    let _ = link.send(&Report::Warning(
                        "the model has failed too often, and judges no further run".to_owned(),
                    ));
                }
                match verdict.flatten() {
                    Some(Verdict { probability: Some(probability), note }) => {
                        Model::suspects(probability).then_some(Suspicion {
                            probability,
                            line: None,
                            note,
                        })
                    }
                    _ => {
                        link.shared.unanswered.fetch_add(1, Relaxed);
                        picks.then_some(Suspicion {
                            probability: Model::BOUNDARY,
                            line: None,
                            note: None,
                        })
                    }
                }
            }
        }
    }
}
