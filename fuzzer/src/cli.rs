//! The command line.

mod triage;

use std::env;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use oraclefuzz_trace::dataset::Origin;
use oraclefuzz_trace::{DEFAULT_MAX_EDGES, Label, Tape};
use serde::Serialize;

pub use self::triage::{Mark, Marking, Regress, Report, Show, Suppress, Triage};
use crate::formats::settings::{RunSettings, SetupSettings};

/// A fuzzer for bugs that do not crash.
#[derive(Debug, Parser)]
#[command(name = "cargo-oraclefuzz", bin_name = "cargo oraclefuzz", version)]
#[command(
    after_help = "Exit status: 0 nothing found, 1 a failure or a changed snapshot, 2 an error."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object on stdout, and all else on stderr
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// The fuzz package [default: fuzz/, here or in a folder above]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub fuzz_dir: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a fuzz package, with a first target, for the crate in this folder
    Init {
        /// The first target's name
        #[arg(long, short, default_value = "fuzz_target_1")]
        target: String,
    },
    /// Add a target to the fuzz package
    Add(Target),
    /// List the targets
    List,
    /// Build a target without running it
    Build(Target),
    /// Fuzz a target, going on from where its last run stopped
    Run(Run),
    /// List what a target's campaign has found
    Findings(Target),
    /// Minimise the findings' samples, group them into causes, and rank the suspect lines of each
    Triage(Triage),
    /// Tell the whole story of a finding or a cause
    Show(Show),
    /// Mark a finding or a cause as confirmed, expected or a duplicate
    Mark(Mark),
    /// Keep a finding or a cause from failing a run, in a file that can be committed
    Suppress(Suppress),
    /// Turn a cause into a regression test for plain `cargo test`
    Regress(Regress),
    /// Write a report: HTML, SARIF, JUnit, or Markdown for one cause
    Report(Report),
    /// Run inputs once each, and show their verdicts
    Replay(Replay),
    /// Show the source steps that the subject takes for one input, or compare those of two
    Trace(Trace),
    /// Write a campaign's inputs as a dataset of labelled traces
    Export(Export),
    /// Make the corpus smaller, keeping all that it covers
    #[command(visible_aliases = ["minimize", "minimise"])]
    Cmin(Cmin),
    /// Record the corpus's `output!` values in a file, or report how they have changed
    Snapshot(Snapshot),
}

#[derive(Debug, Args)]
pub struct Target {
    /// A [[bin]] of the fuzz package
    #[arg(value_name = "TARGET")]
    pub name: String,
    /// Where the corpus and the store are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Cmin {
    #[command(flatten)]
    pub target: Target,
    /// Also remove files that this campaign did not write, such as your own
    #[arg(long, conflicts_with = "out")]
    pub all: bool,
    /// Copy the inputs that are needed to this folder, and leave the corpus as it is
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct Snapshot {
    #[command(flatten)]
    pub target: Target,
    /// Take the changes, and the corpus's new inputs, into the snapshot
    #[arg(long)]
    pub accept: bool,
    /// The snapshot [default: snapshots/TARGET.toml in the fuzz package]
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub settings: RunSettings,
}

#[derive(Debug, Args)]
pub struct Replay {
    #[command(flatten)]
    pub target: Target,
    /// Inputs, or folders of them
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct TraceFlags {
    /// Cut a trace at this many edges, and mark it as truncated
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_EDGES)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::from(1..=Tape::CAPACITY as u64))]
    pub max_edges: usize,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct Trace {
    #[command(flatten)]
    pub target: Target,
    /// The input
    pub file: PathBuf,
    /// A second input, to show where the two runs part
    pub other: Option<PathBuf>,
    /// Trace an unoptimised build, which has every branch of the source, and edge ids of its own
    #[arg(long)]
    pub every_line: bool,
    #[command(flatten)]
    pub tracing: TraceFlags,
}

#[derive(Debug, Args)]
pub struct Export {
    #[command(flatten)]
    pub target: Target,
    /// The dataset's folder. A dataset that is there already is replaced
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// How rows are written
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    pub format: Format,
    #[command(flatten)]
    pub tracing: TraceFlags,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    /// JSON Lines
    Jsonl,
}

/// A row is kept if it matches one value of every option that is given.
#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Selection (each may be repeated)", about = None, long_about = None)]
pub struct Selection {
    /// Only rows of this origin: sample, corpus, finding or neighbour
    #[arg(long, value_delimiter = ',')]
    pub origin: Vec<Origin>,
    /// Only rows with this label: pass, fail or unknown
    #[arg(long, value_delimiter = ',')]
    pub label: Vec<Label>,
    /// Only rows in which this oracle failed
    #[arg(long, value_name = "NAME")]
    pub oracle: Vec<String>,
    /// Only rows that meet this finding
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub finding: Vec<String>,
}

/// Parses the arguments, with or without the `oraclefuzz` that cargo puts first.
pub fn parse() -> Cli {
    let mut arguments: Vec<_> = env::args_os().collect();
    if arguments.get(1).is_some_and(|first| first == "oraclefuzz") {
        arguments.remove(1);
    }
    Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        if error.use_stderr() && arguments.iter().any(|argument| argument == "--json") {
            crate::terminal::print_json(&serde_json::json!({ "error": error.to_string() }));
        }
        error.exit()
    })
}
