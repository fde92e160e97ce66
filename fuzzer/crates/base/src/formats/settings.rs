//! Defines the settings that a user can give by a flag or in `oraclefuzz.toml`.

mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde::{Deserialize, Serialize};

pub use self::file::SettingsFile;
use super::units::{
    parse_count, parse_disk, parse_duration, parse_jobs, parse_max_len, parse_memory, parse_node,
    parse_sample,
};

/// A model whose name starts with this is a command that judges runs, and no file.
pub const PROGRAM_PREFIX: &str = "program:";

/// Tells whether `model` names a command, and no file.
pub fn is_program(model: &Path) -> bool {
    model.to_string_lossy().starts_with(PROGRAM_PREFIX)
}

/// The sanitizer of the second build, which checks inputs for faults that the fuzzed build misses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sanitizer {
    #[default]
    None,
    Address,
    Leak,
    Undefined,
    /// The address and undefined-behaviour sanitizers together.
    #[serde(rename = "address,undefined")]
    Both,
}

impl Sanitizer {
    /// Returns the name by which flags and settings choose this sanitizer.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Address => "address",
            Self::Leak => "leak",
            Self::Undefined => "undefined",
            Self::Both => "address,undefined",
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let name = text.replace(' ', "").replace("undefined,address", Self::Both.name());
        let all = [Self::None, Self::Address, Self::Leak, Self::Undefined, Self::Both];
        match all.into_iter().find(|it| it.name() == name) {
            Some(sanitizer) => Ok(sanitizer),
            None if ["thread", "memory"].contains(&text) => Err(format!(
                "the {text} sanitizer needs a rebuilt std, which stable Rust cannot make, and without \
                 one it reports faults in correct code; use address or leak"
            )),
            None => Err("the sanitizers are address, leak and none, and for C also undefined and address,undefined".to_owned()),
        }
    }
}

/// What counts as a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Args)]
#[command(about = None, long_about = None)]
#[command(
    next_help_heading = "What fails (except in `run`, `test` and `build`, the default is what the last `run` used)"
)]
pub struct SetupSettings {
    /// A run that takes longer than this [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub timeout: Option<Duration>,
    /// A run that takes more memory than this [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, allow_hyphen_values = true)]
    pub memory: Option<u64>,
    /// An `output!` that differs in this other version of the subject, or `none`
    #[arg(long, value_name = "GIT_REV|CRATE@VERSION")]
    pub against: Option<String>,
    /// A report from a second build with this sanitizer: address, leak or none; for C and C++ also undefined or
    /// address,undefined
    #[arg(long, value_name = "NAME", value_parser = Sanitizer::parse)]
    pub sanitizer: Option<Sanitizer>,
    #[command(flatten)]
    pub features: CrateFeatures,
    /// Build as for shipping: debug assertions and overflow checks are left to the release profile
    #[arg(long, short = 'O', value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub release: Option<bool>,
    /// Build with debug assertions and overflow checks, even with --release [default: true]
    #[arg(long, short = 'a', value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub debug_assertions: Option<bool>,
    /// Build without `--cfg fuzzing`, or in C without FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub no_cfg_fuzzing: Option<bool>,
}

impl SetupSettings {
    /// Returns whether debug assertions are left to the release profile, or `None` if neither
    /// switch is given. `--debug-assertions` overrides `--release`.
    pub fn is_release(&self) -> Option<bool> {
        self.debug_assertions.map(|on| !on).or(self.release)
    }

    /// Returns these settings, with the value from `defaults` for each one that is not set.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            release: self.is_release().or(defaults.is_release()),
            debug_assertions: None,
            no_cfg_fuzzing: self.no_cfg_fuzzing.or(defaults.no_cfg_fuzzing),
            timeout: self.timeout.or(defaults.timeout),
            memory: self.memory.or(defaults.memory),
            against: self.against.or(defaults.against),
            sanitizer: self.sanitizer.or(defaults.sanitizer),
            features: self.features.or(defaults.features),
        }
    }
}

/// The features that the fuzz package is built with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Args, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct CrateFeatures {
    /// Features of the fuzz package, parted by commas, as cargo takes them
    #[arg(long, short = 'F', value_name = "FEATURES")]
    pub features: Vec<String>,
    /// Build the fuzz package without its default features
    #[arg(long)]
    pub no_default_features: bool,
    /// Build the fuzz package with all of its features
    #[arg(long)]
    pub all_features: bool,
}

impl CrateFeatures {
    /// Returns these features if any of their flags is given, and otherwise `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        if self == Self::default() { defaults } else { self }
    }
}

/// How a C or C++ harness is built. Paths are relative to the fuzz folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NativeSettings {
    /// Glob patterns for the source files. A pattern that starts with `!` removes files that
    /// earlier patterns matched.
    pub sources: Vec<String>,
    pub cflags: Vec<String>,
    pub ldflags: Vec<String>,
    /// The name of the project's build system, `none`, or the path of its script.
    pub build: Option<String>,
    /// The arguments for that system's first step, or for the script.
    pub build_flags: Vec<String>,
    /// The project's top folder.
    pub project: Option<String>,
}

/// The heading in `--help` of the flags for a campaign on many machines.
const CLUSTER_HEADING: &str = "Many machines";

/// How a campaign runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Args)]
#[command(about = None, long_about = None)]
pub struct RunSettings {
    /// Stop after this long, such as 30s or 2h [default: until Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub time: Option<Duration>,
    /// Stop after this many runs. The corpus and the seeds are always run in full
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// Stop at the first failure
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub stop_on_finding: Option<bool>,
    /// The number of workers [default: 1]
    #[arg(long, short, value_name = "N", value_parser = parse_jobs)]
    pub jobs: Option<usize>,
    /// Seeds every random choice [default: a new one each time]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The longest input, in bytes [default: 4096, or the longest seed up to 1MiB]
    #[arg(long, value_name = "N", value_parser = parse_max_len)]
    pub max_len: Option<usize>,
    /// The most that the campaign's own files may take [default: 1GiB, or the last run's if more]
    #[arg(long, value_name = "SIZE", value_parser = parse_disk, allow_hyphen_values = true)]
    pub disk: Option<u64>,
    /// A dictionary of tokens, in the format of AFL and libFuzzer. May be repeated
    #[arg(long, value_name = "FILE")]
    pub dict: Vec<PathBuf>,
    /// A folder of inputs to start from, which is only read. May be repeated
    #[arg(long, value_name = "DIR")]
    pub seeds: Vec<PathBuf>,
    /// A grammar of the inputs, in ABNF or in Nautilus's JSON. Its first rule is the start
    #[arg(long, value_name = "FILE")]
    pub grammar: Option<PathBuf>,
    /// Put these techniques into the search, which are off by default: combinations
    #[arg(long, value_name = "NAMES")]
    pub with: Vec<String>,
    /// Leave these techniques out of the search, parted by commas: rarity, terms, parts, folding, openings, bits,
    /// climbs, items, combinations, outputs, examples or jobs
    #[arg(long, value_name = "NAMES")]
    pub without: Vec<String>,
    /// Do not let oracles steer the search: go by coverage alone
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub no_steering: Option<bool>,
    /// Send every run to the sanitizer, and not only those with a new execution pattern
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub sanitize_all: Option<bool>,
    /// The inputs of each label that are kept for datasets [default: 4096, or the last run's]
    #[arg(long, value_name = "N", value_parser = parse_sample)]
    pub sample: Option<usize>,
    /// Also keep the runs that this model suspects. They do not fail the run
    #[arg(long, value_name = "FILE|program:COMMAND")]
    pub model: Option<PathBuf>,
    /// The model sees runs with new coverage, and one in this many of the others [default: 64]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub model_every: Option<u64>,
    /// The time that a model which is a program has for one answer [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub model_timeout: Option<Duration>,
    /// Ask slow oracles only about the runs that the model suspects: `slow` checks, outside programs,
    /// --against and --sanitizer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub model_picks: Option<bool>,
    /// Hold the corpus, the seeds and one in this many other runs against the invariants from `mine` [default: 64]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub mined_every: Option<u64>,
    /// Be one node of a campaign on many machines, which share this folder or bucket
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", help_heading = CLUSTER_HEADING)]
    pub shared: Option<String>,
    /// This node's name, which also sets its seed [default: SLURM_ARRAY_TASK_ID, JOB_COMPLETION_INDEX or the host's]
    #[arg(long, value_name = "NAME", value_parser = parse_node, help_heading = CLUSTER_HEADING)]
    pub node: Option<String>,
    /// How often it sends and fetches [default: 30s, or a tenth of --time if that is less]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true, help_heading = CLUSTER_HEADING)]
    pub sync_every: Option<Duration>,
    /// Exit with status 0 even if something fails, so that a scheduler does not retry the job
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, help_heading = CLUSTER_HEADING)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub exit_zero: Option<bool>,
    #[command(flatten)]
    pub setup: SetupSettings,
    #[arg(skip)]
    pub native: NativeSettings,
}

impl RunSettings {
    /// Returns these settings, with the value from `defaults` for each one that is not set. Lists
    /// are joined, with the defaults first.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            time: self.time.or(defaults.time),
            runs: self.runs.or(defaults.runs),
            stop_on_finding: self.stop_on_finding.or(defaults.stop_on_finding),
            jobs: self.jobs.or(defaults.jobs),
            seed: self.seed.or(defaults.seed),
            max_len: self.max_len.or(defaults.max_len),
            disk: self.disk.or(defaults.disk),
            dict: [defaults.dict, self.dict].concat(),
            seeds: [defaults.seeds, self.seeds].concat(),
            grammar: self.grammar.or(defaults.grammar),
            with: [defaults.with, self.with].concat(),
            without: [defaults.without, self.without].concat(),
            no_steering: self.no_steering.or(defaults.no_steering),
            sanitize_all: self.sanitize_all.or(defaults.sanitize_all),
            sample: self.sample.or(defaults.sample),
            model: self.model.or(defaults.model),
            model_every: self.model_every.or(defaults.model_every),
            model_timeout: self.model_timeout.or(defaults.model_timeout),
            model_picks: self.model_picks.or(defaults.model_picks),
            mined_every: self.mined_every.or(defaults.mined_every),
            shared: self.shared.or(defaults.shared),
            node: self.node.or(defaults.node),
            sync_every: self.sync_every.or(defaults.sync_every),
            exit_zero: self.exit_zero.or(defaults.exit_zero),
            setup: self.setup.or(defaults.setup),
            native: NativeSettings {
                sources: [defaults.native.sources, self.native.sources].concat(),
                cflags: [defaults.native.cflags, self.native.cflags].concat(),
                ldflags: [defaults.native.ldflags, self.native.ldflags].concat(),
                build: self.native.build.or(defaults.native.build),
                build_flags: [defaults.native.build_flags, self.native.build_flags].concat(),
                project: self.native.project.or(defaults.native.project),
            },
        }
    }
}
