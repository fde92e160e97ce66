//! Defines and parses the command line.
//!
//! The doc comments on the types that derive clap's traits are the text of `--help`.

mod groups;
mod judging;
mod learning;
mod triage;

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgGroup, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use oraclefuzz_base::formats::settings::{RunSettings, SetupSettings};
use oraclefuzz_base::formats::units::{parse_duration, parse_jobs};
use oraclefuzz_trace::{DEFAULT_MAX_EDGES, Tape};

pub use self::judging::{Mine, Score};
pub use self::learning::{Evaluate, Export, Labels, NamedModel, Predict, Review, Rule, Train};
pub use self::triage::{Bisect, Mark, Marking, Regress, Report, Show, Suppress, Triage};

/// A fuzzer for bugs that do not crash.
#[derive(Debug, Parser)]
#[command(name = "cargo-oraclefuzz", bin_name = "cargo oraclefuzz", version)]
#[command(
    after_help = "Exit status: 0 nothing found, 1 a failure, a changed snapshot or too low a score, 2 an error."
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
    /// Let the calls of `auto`'s targets write anywhere, use the network and start programs
    #[arg(long, global = true, help_heading = "Global options")]
    pub unconfined: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Find bugs or changed behaviour in a crate, with a harness that is written from its public API
    Auto(Auto),
    /// Fuzz the proptest, quickcheck, bolero and arbtest tests of a crate or a workspace, unedited
    Test(Test),
    /// Create a fuzz package with a first target, or let a cargo-fuzz package use named checks
    Init {
        /// The first target's name
        #[arg(long, short, default_value = "fuzz_target_1")]
        target: String,
        /// Its language
        #[arg(long, value_enum, default_value_t = Language::Rust)]
        lang: Language,
        /// Fuzz this published crate, which needs no crate of yours around it
        #[arg(long = "crate", value_name = "NAME@VERSION", conflicts_with = "lang")]
        release: Option<String>,
    },
    /// Add a target to the fuzz package
    #[command(mut_arg("name", |it| it.help("The name of the new target")))]
    Add {
        #[command(flatten)]
        target: Target,
        /// Its language [default: rust, or c in a folder with no Cargo.toml]
        #[arg(long, value_enum)]
        lang: Option<Language>,
    },
    /// List the targets
    List,
    /// Build a target without running it, or all targets
    Build(Build),
    /// Fuzz a target or all of them, going on from where its last run stopped
    Run(Run),
    /// Bring the work of every node of `run --shared` into the work folder
    Merge(Merge),
    /// List what a target's campaign has found, or those of all targets
    Findings(Targets),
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
    /// Find the first commit or release in which a cause fails
    Bisect(Bisect),
    /// Write a report: HTML, SARIF, JUnit, or Markdown for one cause
    Report(Report),
    /// Write which source lines have run, and which were checked: LCOV or HTML
    Coverage(Coverage),
    /// Run inputs once each, and show their verdicts
    Replay(Replay),
    /// Show the source steps that the subject takes for one input, or compare those of two
    Trace(Trace),
    /// Write a campaign's inputs as a dataset of labelled traces
    Export(Export),
    /// Train a model that tells failing runs from passing ones, on a dataset
    Train(Train),
    /// Have a model judge each run of a dataset
    Predict(Predict),
    /// Measure models on a dataset's runs that they were not trained on
    Evaluate(Evaluate),
    /// Find bugs with no oracle: label the oddest runs, one key each, while a model learns from you
    Review(Review),
    /// Count a person's labels, or send runs to a spreadsheet and take their labels back
    Labels(Labels),
    /// Print what a model has learned as a short rule, and as a `check!`
    Rule(Rule),
    /// Put small bugs into a copy of the subject, and count those that the oracles notice
    Score(Score),
    /// Propose checks: the invariants and state machines of the `output!` values that survive fuzzing
    Mine(Mine),
    /// Make the corpus smaller, keeping all that it covers
    #[command(visible_aliases = ["minimize", "minimise"])]
    Cmin(Cmin),
    /// Record the corpus's `output!` values in a file, or report how they have changed
    Snapshot(Snapshot),
    /// Print a script that has a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    C,
    #[value(name = "c++", alias = "cpp")]
    Cpp,
}

#[derive(Debug, Args)]
pub struct Target {
    /// A target, as `list` names it
    #[arg(value_name = "TARGET")]
    pub name: String,
    /// Where the corpus and the store are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
}

/// One target, or all of them.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Targets {
    /// A harness or a test, as `list` names it
    #[arg(value_name = "TARGET")]
    pub name: Option<String>,
    /// Every target. Only `run` needs this flag when no target is named
    #[arg(long, conflicts_with = "name")]
    pub all: bool,
    /// Where the corpus and the store are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true, mut_arg("time", |it| it.help("Fuzz for this long in all, such as 30s or 2h. Builds and shrinking come on top [default: 60s]")))]
#[command(mut_arg("against", |it| it.hide(true)), after_help = "Here, the flags for cargo features are about the tests' own package.")]
pub struct Test {
    /// Only the tests whose names hold this text
    pub filter: Option<String>,
    /// A member of the workspace. Give it again for more [default: the one around the current folder, or all at the top]
    #[arg(long, short, value_name = "NAME")]
    pub package: Vec<String>,
    /// List the tests, and fuzz none
    #[arg(long)]
    pub list: bool,
    /// Spend the time on the lines that have changed since this revision, and list those that no input ran
    #[arg(long, value_name = "GIT_REV", conflicts_with = "list")]
    pub in_diff: Option<String>,
    /// Where the corpora and the stores are kept [default: the fuzz folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    #[command(flatten)]
    pub settings: RunSettings,
}

#[derive(Debug, Args)]
pub struct Coverage {
    #[command(flatten)]
    pub target: Targets,
    /// The file to write
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// [default: lcov, unless --out ends in .html]
    #[arg(long, value_enum)]
    pub format: Option<crate::report::coverage::Format>,
    /// The package whose lines are counted, such as a dependency [default: your own code outside the harness]
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
    /// In LCOV, count only the inputs on which an oracle gave a verdict
    #[arg(long)]
    pub checked: bool,
    #[command(flatten)]
    pub setup: SetupSettings,
}

#[derive(Debug, Args)]
pub struct Auto {
    /// A member of the workspace, or a dependency. Give it again for more [default: the crate that the current folder is in, or else all members]
    #[arg(long, short, value_name = "NAME")]
    pub package: Vec<String>,
    /// Report the functions that behave differently in this version, and test no laws
    #[arg(long, value_name = "GIT_REV|CRATE@VERSION")]
    pub against: Option<String>,
    /// Search for this long, such as 30s or 2h. Builds and shrinking come on top [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub time: Option<Duration>,
    /// Search for this many runs
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// Write the harness, and neither build nor run it
    #[arg(long, conflicts_with_all = ["time", "runs"])]
    pub no_run: bool,
    /// The number of workers
    #[arg(long, short, value_name = "N", value_parser = parse_jobs, default_value_t = 1)]
    pub jobs: usize,
    /// Seeds every random choice [default: a new one each time]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Where the corpus, the store and the programs are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Build {
    /// A harness of the fuzz package, as `list` names it [default: every one]
    #[arg(value_name = "TARGET")]
    pub name: Option<String>,
    /// Where the corpus and the store are kept [default: the fuzz package]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// Also write a bundle here: a fuzz folder with the build and this tool, for machines with no toolchain
    #[arg(long, value_name = "DIR", requires = "name")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub setup: SetupSettings,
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
#[command(allow_negative_numbers = true, group = ArgGroup::new("targets").args(["name", "all", "in_diff"]).required(true).multiple(true))]
pub struct Run {
    #[command(flatten)]
    pub target: Targets,
    /// Folders of inputs to start from, which are only read; or files alone, which are replayed
    #[arg(value_name = "DIR|FILE")]
    pub inputs: Vec<PathBuf>,
    /// Spend the time on the lines that have changed since this revision, and list those that no input ran
    #[arg(long, value_name = "GIT_REV", conflicts_with = "inputs")]
    pub in_diff: Option<String>,
    #[command(flatten)]
    pub settings: RunSettings,
}

impl Run {
    /// Returns whether only files follow the target, which asks for a replay as it would under
    /// cargo-fuzz.
    pub fn has_only_files(&self) -> bool {
        !self.inputs.is_empty() && !self.inputs.iter().any(|path| path.is_dir())
    }
}

#[derive(Debug, Args)]
pub struct Merge {
    #[command(flatten)]
    pub target: Target,
    /// The folder or bucket that the nodes share, which is only read [default: `shared` in oraclefuzz.toml]
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX")]
    pub shared: Option<String>,
}

#[derive(Debug, Args)]
pub struct Replay {
    #[command(flatten)]
    pub target: Target,
    /// Inputs, or folders of them
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Run this input first, in the same process. Give it again for further ones, in their order
    #[arg(long, value_name = "FILE")]
    pub after: Vec<PathBuf>,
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

/// The commands and flags that a user of cargo-fuzz may type, each with what to do here instead.
const CARGO_FUZZ_HINTS: [(&str, &str); 15] = [
    ("tmin", "`triage TARGET` minimises every finding"),
    ("fmt", "`replay TARGET FILE` shows an input as it is decoded"),
    ("-max_total_time", "use --time, with no `--` before it"),
    ("-max_len", "use --max-len, with no `--` before it"),
    ("-runs", "use --runs, with no `--` before it"),
    ("-dict", "use --dict, with no `--` before it"),
    ("-fork", "a campaign always goes on after a failure, and --jobs adds workers"),
    ("-seed", "use --seed, with no `--` before it"),
    ("-timeout", "use --timeout, with no `--` before it"),
    ("-rss_limit_mb", "use --memory, with no `--` before it"),
    ("-s", "use --sanitizer"),
    ("--dev", "every build is optimised, and has debug assertions unless you give -O"),
    ("-D", "every build is optimised, and has debug assertions unless you give -O"),
    ("--target-dir", "set CARGO_TARGET_DIR"),
    (
        "--target",
        "a harness is always built for this machine, and its name needs no flag, as in `add NAME`",
    ),
];

/// Parses the arguments, with or without the `oraclefuzz` that cargo puts first.
pub fn parse() -> Cli {
    let mut arguments: Vec<_> = env::args_os().collect();
    if arguments.get(1).is_some_and(|first| first == "oraclefuzz") {
        arguments.remove(1);
    }
    let matches = groups::grouped(Cli::command()).try_get_matches_from(&arguments);
    matches
        .and_then(|it| Cli::from_arg_matches(&it))
        .and_then(refuse_flags_as_inputs)
        .unwrap_or_else(|error| {
            if error.use_stderr() && arguments.iter().any(|argument| argument == "--json") {
                crate::console::print_json(&crate::json::error(&error.to_string()));
            }
            let refused = [ContextKind::InvalidArg, ContextKind::InvalidSubcommand]
                .into_iter()
                .find_map(|kind| error.get(kind));
            let refused = refused.map(ToString::to_string).unwrap_or_default();
            let hint =
                CARGO_FUZZ_HINTS.iter().find(|(word, _)| refused.split('=').next() == Some(word));
            if let Some((word, instead)) = hint.filter(|_| error.use_stderr()) {
                oraclefuzz_base::notices::note(format_args!(
                    "error: `{word}` is cargo-fuzz's or libFuzzer's; here, {instead}"
                ));
                std::process::exit(error.exit_code());
            }
            error.exit()
        })
}

/// Refuses an input of `run` that looks like a flag. After `--`, a flag of libFuzzer's would
/// otherwise be taken for the name of a file.
fn refuse_flags_as_inputs(cli: Cli) -> Result<Cli, clap::Error> {
    let Command::Run(Run { inputs, .. }) = &cli.command else { return Ok(cli) };
    let is_flag = |path: &&PathBuf| path.to_string_lossy().starts_with('-') && !path.exists();
    let Some(flag) = inputs.iter().find(is_flag) else { return Ok(cli) };
    let mut error = clap::Error::new(ErrorKind::UnknownArgument).with_cmd(&Cli::command());
    error.insert(ContextKind::InvalidArg, ContextValue::String(flag.display().to_string()));
    Err(error)
}
