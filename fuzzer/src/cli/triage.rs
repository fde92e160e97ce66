//! Defines the arguments of the commands that work on findings and causes.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::formats::units::parse_duration;

use super::{Target, Targets};

#[derive(Debug, Args)]
pub struct Triage {
    #[command(flatten)]
    pub target: Targets,
    /// Only these findings [default: all that are open]
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Stop after this long, building apart. The next call goes on from there
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub time: Option<Duration>,
    /// The most time for trying small changes to the source, building included
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true, default_value = "30s")]
    pub experiments: Duration,
    /// Stop after the first answer, and run no changed code
    #[arg(long, conflicts_with = "experiments")]
    pub no_experiments: bool,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
#[command(allow_missing_positional = true)]
pub struct Show {
    /// A target, as `list` names it [default: the one that has the id]
    pub target: Option<String>,
    /// A finding or a cause. The start of its id is enough
    pub id: String,
    /// Where the corpus and the store are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    #[command(flatten)]
    pub setup: SetupSettings,
}

/// A finding or a cause.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Item {
    #[command(flatten)]
    pub target: Target,
    /// A finding or a cause. The start of its id is enough
    pub id: String,
}

#[derive(Debug, Args)]
pub struct Mark {
    #[command(flatten)]
    pub item: Item,
    #[arg(value_enum, value_name = "MARK")]
    pub marking: Marking,
    /// The finding or cause that a duplicate repeats
    #[arg(long, value_name = "ID")]
    pub of: Option<String>,
    /// Why, or where it is tracked
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Marking {
    /// It is a bug
    Confirmed,
    /// It is no bug. This also suppresses it
    Expected,
    /// It repeats another
    Duplicate,
    /// It is gone, though that cannot be proven: for a finding that is flaky, stale or not checked
    Fixed,
    /// Remove its mark
    None,
}

#[derive(Debug, Args)]
pub struct Suppress {
    #[command(flatten)]
    pub item: Item,
    /// Why, or where it is tracked
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
    /// Let it fail runs again
    #[arg(long, conflicts_with = "note")]
    pub remove: bool,
    /// Leave the other causes with the same root as they are
    #[arg(long)]
    pub alone: bool,
}

#[derive(Debug, Args)]
pub struct Regress {
    #[command(flatten)]
    pub item: Item,
    /// The test's name, and its file's [default: TARGET_ID]
    #[arg(long = "name", value_name = "NAME")]
    pub test_name: Option<String>,
    /// Write a readable test with the input as Rust source, which needs no fuzzer's library
    #[arg(long)]
    pub standalone: bool,
    /// The standalone test's file [default: tests/NAME.rs in the fuzz package]
    #[arg(long, value_name = "FILE", requires = "standalone")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct Bisect {
    #[command(flatten)]
    pub item: Item,
    /// A git revision or a release in which the cause does not fail
    #[arg(long, value_name = "GIT_REV|CRATE@VERSION")]
    pub good: String,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct Report {
    #[command(flatten)]
    pub target: Targets,
    /// Only this finding or cause. Markdown needs one, unless the campaign has just one
    pub id: Option<String>,
    /// The file to write
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// [default: html, unless --out ends in .sarif, .xml or .md]
    #[arg(long, value_enum)]
    pub format: Option<crate::report::Format>,
    /// The most time for triaging the findings that `triage` has not seen
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "15s")]
    pub time: Duration,
    #[command(flatten)]
    pub setup: SetupSettings,
}
