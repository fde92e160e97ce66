//! Defines the arguments of the commands that judge a harness's oracles, and that propose more.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use oraclefuzz_base::formats::settings::{CrateFeatures, SetupSettings};
use oraclefuzz_base::formats::units::{parse_count, parse_duration, parse_jobs, parse_share};

use super::Target;

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Score {
    #[command(flatten)]
    pub target: Target,
    /// The library to mutate: any that the harness links, as NAME or NAME@VERSION [default: its only dependency]
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
    /// Only mutants in the files that match, such as src/parse.rs or 'src/de/*'. May be repeated
    #[arg(long, value_name = "GLOB")]
    pub file: Vec<String>,
    /// Only mutants whose name holds this text, such as a function's name. May be repeated
    #[arg(long, value_name = "TEXT")]
    pub only: Vec<String>,
    /// Only mutants in the lines that differ from this git revision, or that this unified diff changes
    #[arg(long, value_name = "GIT_REV|FILE")]
    pub in_diff: Option<String>,
    /// Only the mutants that cargo-mutants lists, and no deleted statements
    #[arg(long)]
    pub no_deletions: bool,
    /// Exit with status 1 if the score is under this, such as 80%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub threshold: Option<f64>,
    /// Fuzz each survivor that an input reaches for this long, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub fuzz: Option<Duration>,
    /// Fuzz each such survivor for this many runs
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub fuzz_runs: Option<u64>,
    /// Seeds that fuzzing
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Stop after this long. The next call goes on from there [default: until all are done]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub time: Option<Duration>,
    /// The mutants at a time, each in a copy of its own
    #[arg(long, short, value_name = "N", value_parser = parse_jobs, default_value_t = 1)]
    pub jobs: usize,
    /// Build mutants as a campaign's build is made: for a slow subject, or for checks on time or steps
    #[arg(long, alias = "optimized")]
    pub optimised: bool,
    /// Try again the mutants that an earlier call has tried
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Mine {
    #[command(flatten)]
    pub target: Target,
    /// Fuzz for up to this long in all, to break the invariants. Builds come on top [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub time: Option<Duration>,
    /// Fuzz for up to this many runs in all
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub runs: Option<u64>,
    /// Seeds every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Write the harness with all the lines pasted in to this file, which may be the harness's own
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Draw the state machines in this file, which ends in .svg or .dot
    #[arg(long, value_name = "FILE")]
    pub draw: Option<PathBuf>,
    /// Mine nothing, and have campaigns stop watching what was mined
    #[arg(long, conflicts_with_all = ["time", "runs", "out", "draw"])]
    pub forget: bool,
    #[command(flatten)]
    pub features: CrateFeatures,
}
