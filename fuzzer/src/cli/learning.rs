//! Defines the arguments of the commands for datasets and learned oracles.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use oraclefuzz_analysis::review::Mutants;
use oraclefuzz_base::formats::settings::is_program;
use oraclefuzz_base::formats::units::{parse_count, parse_duration, parse_rate};
use oraclefuzz_learned::{Features, Intake, Kind, Recipe, Strategy};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{Encoding, LabelSource, Matrix, Origin};

use super::{Target, TraceFlags};

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Export {
    #[command(flatten)]
    pub target: Target,
    /// The dataset's folder. A dataset that is there already is replaced
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// How rows are written [default: jsonl]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Write the traces as a folder of Parquet files with this many rows each, which reads as one table
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub part_rows: Option<u64>,
    /// Also write these matrices: seq, bc1 or bc2
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub matrix: Vec<Matrix>,
    /// Leave out the values that the subject compared
    #[arg(long)]
    pub no_operands: bool,
    /// Leave out the `output!` values
    #[arg(long)]
    pub no_outputs: bool,
    /// Trace this dataset's inputs again, with their labels, in place of the campaign's. Its format and
    /// contents are the defaults
    #[arg(long, value_name = "DATASET", conflicts_with = "Selection")]
    pub from: Option<PathBuf>,
    /// Add failing rows from mutants of this package, so that a model can be trained before any bug is known
    #[arg(long, value_name = "PACKAGE", conflicts_with = "from")]
    pub mutants: Option<String>,
    /// The number of those mutants. Each gives up to 25 rows
    #[arg(long, value_name = "N", value_parser = parse_count, default_value_t = 20, requires = "mutants")]
    pub mutant_count: u64,
    #[command(flatten)]
    pub tracing: TraceFlags,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    /// JSON Lines
    Jsonl,
    /// Parquet, compressed with zstd
    Parquet,
}

impl From<Format> for Encoding {
    fn from(format: Format) -> Self {
        match format {
            Format::Jsonl => Self::Jsonl,
            Format::Parquet => Self::Parquet,
        }
    }
}

/// A row is kept if it matches one value of every option that is given.
#[derive(Debug, Args)]
#[command(next_help_heading = "Selection (a filter may be repeated)", about = None, long_about = None)]
pub struct Selection {
    /// Only rows of this origin: sample, corpus, finding, neighbour, suspect or mutant
    #[arg(long, value_delimiter = ',')]
    pub origin: Vec<Origin>,
    /// Only rows with this label: pass, fail or unknown
    #[arg(long, value_delimiter = ',')]
    pub label: Vec<Label>,
    /// Only rows whose label is from this source: oracle, version or person
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    pub label_source: Vec<LabelSource>,
    /// Only rows in which this oracle failed
    #[arg(long, value_name = "NAME")]
    pub oracle: Vec<String>,
    /// Only rows that meet this finding
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub finding: Vec<String>,
    /// At most this many rows, drawn at random from those selected
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub size: Option<u64>,
    /// Draw rows so that this share fail and the rest pass, such as 2%
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    pub failing_rate: Option<f64>,
}

const MODELS: &str = "boost (the default), lr, svc, rf, gru, lstm or rules; or with no labels, novelty, cluster or approximator";

/// The value of one `--model` of `evaluate`.
#[derive(Clone, Debug)]
pub enum NamedModel {
    Kinds(Vec<Kind>),
    /// A command, with its prefix. It may have commas of its own.
    Program(PathBuf),
}

fn parse_model(text: &str) -> Result<NamedModel, String> {
    match is_program(text.as_ref()) {
        true => Ok(NamedModel::Program(text.into())),
        false => text.split(',').map(str::parse).collect::<Result<_, _>>().map(NamedModel::Kinds),
    }
}

#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct ProgramFlags {
    /// The time that a model which is a program has for one answer [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub model_timeout: Option<Duration>,
}

/// What is trained, beside the kind of model.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Training {
    /// What a model sees: all, seq, or some of bc1, bc2, ngrams, operands, inputs, outputs and numbers, joined by +
    /// [default: what suits the model]
    #[arg(long)]
    pub features: Option<Features>,
    /// Seeds every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How far an output may be from the approximator's guess [default: by its errors on runs held out]
    #[arg(long, value_name = "DISTANCE", value_parser = parse_threshold)]
    pub threshold: Option<f64>,
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it: &f64| *it > 0.0 && it.is_finite())
        .ok_or("it must be a number above 0")
}

impl Training {
    /// Returns the recipe for training a model of this `kind`, or of the default kind.
    pub fn recipe(&self, kind: Option<Kind>) -> anyhow::Result<Recipe> {
        let recipe = Recipe {
            seed: self.seed,
            threshold: self.threshold,
            ..Recipe::new(kind, self.features)?
        };
        let is_idle = self.threshold.is_some() && recipe.kind != Kind::Approximator;
        anyhow::ensure!(!is_idle, "--threshold is for `--model approximator` alone");
        Ok(recipe)
    }
}

/// Which of a dataset's rows are learned from.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct RowFlags {
    /// Keep the runs that a panic or a fault cut short, though their length gives their label away
    #[arg(long)]
    pub keep_cut_short: bool,
    /// Of a larger dataset, take a uniform sample of this many rows
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = parse_count)]
    pub max_rows: u64,
}

impl RowFlags {
    /// Returns which rows and learning features must be read to train all of `recipes`.
    pub fn intake(&self, recipes: &[Recipe]) -> Intake {
        Intake {
            features: recipes.iter().fold(Features::default(), |all, it| all.with(it.features)),
            unlabelled: !recipes.is_empty() && recipes.iter().all(|it| it.kind.takes_unlabelled()),
            cut_short: self.keep_cut_short,
            most: self.max_rows as usize,
        }
    }
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Train {
    /// A folder that `export` wrote. Several are trained on together, and may be of different builds: name the newest last
    #[arg(value_name = "DATASET", required = true)]
    pub datasets: Vec<PathBuf>,
    /// The model's file
    #[arg(long, value_name = "MODEL")]
    pub out: PathBuf,
    #[arg(long, help = MODELS)]
    pub model: Option<Kind>,
    /// The share of runs that really fail, which probabilities are calibrated to [default: the dataset's, or its campaign's]
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    pub failing_rate: Option<f64>,
    #[command(flatten)]
    pub training: Training,
    #[command(flatten)]
    pub rows: RowFlags,
}

#[derive(Debug, Args)]
pub struct Predict {
    /// A file that `train` or `review` wrote, or program:COMMAND
    pub model: PathBuf,
    /// A folder that `export` wrote
    pub dataset: PathBuf,
    /// The share of runs that really fail, which probabilities are calibrated to [default: as in training]
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    pub failing_rate: Option<f64>,
    #[command(flatten)]
    pub program: ProgramFlags,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Evaluate {
    /// A folder that `export` wrote
    pub dataset: PathBuf,
    /// Train on all of DATASET and test on this one, such as another campaign's
    #[arg(long, value_name = "DATASET")]
    pub test: Option<PathBuf>,
    /// Without --test, the parts that DATASET is split into, each tested once
    #[arg(long, value_name = "N", default_value_t = 3, conflicts_with = "test")]
    #[arg(value_parser = clap::value_parser!(u8).range(2..=100))]
    pub folds: u8,
    #[arg(long, value_parser = parse_model, help = format!("Only these models: {MODELS}; or program:COMMAND"))]
    pub model: Vec<NamedModel>,
    #[command(flatten)]
    pub program: ProgramFlags,
    /// Plot how fast the last model in the table learns under each strategy of active learning
    #[arg(long, value_name = "FILE.svg")]
    pub curves: Option<PathBuf>,
    #[command(flatten)]
    pub training: Training,
    #[command(flatten)]
    pub rows: RowFlags,
}

/// How runs are chosen for a person.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Choosing {
    #[command(flatten)]
    pub target: Target,
    /// How the next run is chosen: confidence+, cos-dist or random
    #[arg(long, default_value_t = Strategy::Confidence)]
    pub strategy: Strategy,
    /// Choose among this many of the campaign's inputs
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = parse_count)]
    pub pool: u64,
    /// What learns from the labels: rules, boost, lr, svc, rf, gru or lstm [default: rules, and boost past 128 answers]
    #[arg(long)]
    pub model: Option<Kind>,
    /// What it sees, as `train --features` names it
    #[arg(long, value_name = "FEATURES")]
    pub model_features: Option<Features>,
    /// Until a run has failed, learn what wrong answers look like from mutants of this package [default: the only dependency]
    #[arg(long, value_name = "PACKAGE")]
    pub mutants: Option<String>,
    /// Build no mutants, which saves some seconds
    #[arg(long, conflicts_with = "mutants")]
    pub no_mutants: bool,
    /// Seeds every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl Choosing {
    /// Returns what these flags and the flags of tracing ask of a review.
    pub fn options(&self, tracing: &TraceFlags) -> oraclefuzz_analysis::review::Options {
        oraclefuzz_analysis::review::Options {
            strategy: self.strategy,
            pool: self.pool as usize,
            model: self.model,
            features: self.model_features,
            mutants: match &self.mutants {
                Some(package) => Mutants::Of(package.clone()),
                None if self.no_mutants => Mutants::None,
                None => Mutants::IfPossible,
            },
            seed: self.seed,
            max_edges: tracing.max_edges,
        }
    }
}

#[derive(Debug, Args)]
pub struct Review {
    #[command(flatten)]
    pub choosing: Choosing,
    /// At the end, save the model that has learned from all labels so far
    #[arg(long, value_name = "MODEL")]
    pub out: Option<PathBuf>,
    /// Show each input as it is, and no shorter one that is like it
    #[arg(long)]
    pub no_shrinking: bool,
    #[command(flatten)]
    pub tracing: TraceFlags,
}

#[derive(Debug, Args)]
pub struct Rule {
    #[command(flatten)]
    pub target: Target,
    /// A file that `train` or `review` wrote [default: the model that the campaign's labels give]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Fit the rule to the model's verdicts on this many of the campaign's inputs
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = parse_count)]
    pub pool: u64,
    #[command(flatten)]
    pub tracing: TraceFlags,
}

#[derive(Debug, Args)]
pub struct Labels {
    #[command(flatten)]
    pub choosing: Choosing,
    /// Write the runs most worth labelling, and those that have labels, for a spreadsheet
    #[arg(long, value_name = "FILE.csv")]
    pub out: Option<PathBuf>,
    /// The runs without a label in that file
    #[arg(long, value_name = "N", default_value_t = 100, requires = "out")]
    pub size: usize,
    /// Take the labels in this file, which has the columns `id` and `label`
    #[arg(long, value_name = "FILE.csv")]
    pub from: Option<PathBuf>,
    /// Make a finding of every run that the file labels as failing, and not only of those that a model has suspected
    #[arg(long, requires = "from")]
    pub confirm: bool,
    #[command(flatten)]
    pub tracing: TraceFlags,
}
