//! Learned oracles: models that tell failing runs from passing ones by what the subject did.
//!
//! An [`Example`] holds the learning [`Features`] of one run. [`Model::fit`] trains on examples by
//! a [`Recipe`], and an [`Evaluation`] measures a recipe on a [`Split`]. A [`Tutor`] or a [`Pool`]
//! chooses what a person should label next. A [`SavedModel`] is a model as a file, and a
//! [`Translation`] lets it judge the runs of another build.
//!
//! A model *suspects* a run that it takes to fail. In this crate, *model* always means a learned
//! model, and *feature* a number that such a model sees.
//!
//! The pipeline is that of Harry Lee, "Evaluating Machine Learning Approach in the Context of
//! Automatic Test Oracle Generation" (NYU Shanghai, 2022), called "Lee's paper" in this crate.

#![forbid(unsafe_code)]

mod active;
mod arithmetic;
mod assessment;
mod bits;
mod calibration;
mod code_map;
mod evaluation;
mod example;
mod facts;
mod features;
mod home;
mod jumps;
mod models;
mod oddness;
mod plot;
mod saved;
mod scores;
mod short_rule;
#[cfg(test)]
mod toys;
mod tutor;

use oraclefuzz_trace::Label;

pub use crate::active::{Choice, Point, Pool, Strategy, learning_curve};
pub use crate::assessment::Assessment;
pub use crate::bits::Bits;
pub use crate::code_map::{CodeMap, Translation};
pub use crate::evaluation::{Evaluation, Split, distinct_failing, twin_share};
pub use crate::example::{Example, Examples, Intake, LONGEST_SEQUENCE, Reason};
pub use crate::features::{Family, Features, Names};
pub use crate::home::{Applicability, Probes, Survey};
pub use crate::models::{Kind, MOST_SVC_RUNS, Model, Recipe};
pub use crate::plot::{Curves, plot};
pub use crate::saved::{FORMAT_VERSION, Pedigree, SavedModel, Source, Weight};
pub use crate::scores::Scores;
pub use crate::short_rule::{FeatureRule, ShortRule};
pub use crate::tutor::{FreeLabels, OddFact, Traits, Tutor};

/// What can go wrong in this crate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A dataset could not be read.
    #[error(transparent)]
    Dataset(#[from] oraclefuzz_trace::Error),
    /// There is no run to learn from.
    #[error("there is no labelled run to learn from")]
    Empty,
    /// All runs have the same label.
    #[error(
        "there is only one label: all {rows} labelled runs {label}, and a model needs runs of both kinds"
    )]
    OneLabel {
        /// The label that every run has.
        label: Label,
        /// The number of labelled runs.
        rows: usize,
    },
    /// Only one input has this label.
    #[error("only one input is labelled {0}, and it cannot be both trained on and tested on")]
    TooFew(Label),
    /// There are more runs than `svc` can be trained on in a reasonable time.
    #[error(
        "the model svc takes at most {MOST_SVC_RUNS} runs that differ in their features, because its time \
         grows with the square of their number; give --max-rows {MOST_SVC_RUNS}, or choose another --model"
    )]
    TooManyForSvc,
    /// This kind of model cannot take these features.
    #[error(
        "the model {0} cannot take the features {1}: `seq` goes alone with gru and lstm, and `numbers` alone \
         with the approximator"
    )]
    Unsuited(Kind, Features),
    /// The approximator has no numeric output to learn, or no numeric input to learn from.
    #[error(
        "the approximator needs a numeric {0} in at least 10 runs that do not fail, and there is none"
    )]
    NoNumbers(&'static str),
    /// The file is not a model.
    #[error("it is not a model that `train` or `review` wrote")]
    NotAModel,
    /// A model's file is cut short, or has changed since it was written.
    #[error("it is cut short or damaged; train it again")]
    DamagedModel,
    /// A model is of a later format than this release knows.
    #[error(
        "it has format {0}, and this tool reads up to {FORMAT_VERSION}; update cargo-oraclefuzz"
    )]
    ModelTooNew(u32),
}
