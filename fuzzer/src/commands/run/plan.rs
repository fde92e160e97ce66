//! Works out the settings of a campaign from `run`'s flags, `oraclefuzz.toml` and the defaults.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use oraclefuzz_analysis::examples;
use oraclefuzz_analysis::model_files::{carry_to_build, load_model};
use oraclefuzz_base::formats::settings::RunSettings;
use oraclefuzz_base::input_files::{files_in, read_file};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_base::{dictionary, grammar};
use oraclefuzz_campaign::cluster::{Node, Place, Sharing};
use oraclefuzz_campaign::supervisor::Settings;
use oraclefuzz_feedback::{Technique, Watch};
use oraclefuzz_learned::SavedModel;
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::outside_model::{OutsideModel, Program};
use oraclefuzz_runner::worker_link::protocol::{JobModel, ModelSource};
use oraclefuzz_store::mined_invariants;
use oraclefuzz_store::suppressions::Suppressions;
use oraclefuzz_trace::DEFAULT_MAX_EDGES;
use oraclefuzz_trace::dataset::input_id;

/// The default of `--model-every`. With it, a learned model takes about half of the time.
const MODEL_EVERY: u64 = 64;
/// The default of `--mined-every`.
const MINED_EVERY: u64 = 64;
/// By default, `--sync-every` is a tenth of `--time`, kept between these two bounds.
const SHORTEST_SYNC: Duration = Duration::from_millis(500);
const LONGEST_SYNC: Duration = Duration::from_secs(30);

/// The user is told of a program that takes longer to start.
const SLOW_START: Duration = Duration::from_secs(1);

enum NamedModel {
    /// A saved model, its path, and the hash of its file.
    File(Box<SavedModel>, PathBuf, String),
    Program(Program),
}

impl NamedModel {
    fn open(name: &Path, timeout: Option<Duration>) -> Result<Self> {
        if let Some(program) = Program::named(name, timeout)? {
            return Ok(Self::Program(program));
        }
        let (saved, file) = load_model(name)?;
        Ok(Self::File(saved.into(), name.to_owned(), input_id(&file)))
    }

    /// Returns the model as the workers of this build get it. A program is started once, so that a mistake shows at once.
    fn for_build(
        self,
        target: &Target,
        built: &Built,
        every: u64,
        picks: bool,
    ) -> Result<JobModel> {
        let (id, max_edges, source) = match self {
            Self::File(mut saved, path, id) => {
                carry_to_build(&mut saved, &path, target, built)?;
                (id, saved.pedigree.max_edges, ModelSource::File(saved.encode()))
            }
            Self::Program(program) => {
                let (target, build) = (target.name.clone(), built.library.id.clone());
                let start = Instant::now();
                OutsideModel::new(&program, &target, &build).start()?;
                if start.elapsed() > SLOW_START {
                    note(format_args!(
                        "The model takes {:.0} s to start. Each worker starts it again, and waits for each answer, within --time.",
                        start.elapsed().as_secs_f64()
                    ));
                }
                (
                    input_id(program.command.as_bytes()),
                    DEFAULT_MAX_EDGES,
                    ModelSource::Program { program, target, build },
                )
            }
        };
        Ok(JobModel { id, source, watch: Watch { every, max_edges, picks, cap: usize::MAX } })
    }
}

/// All that the user asks of one call of `run`.
pub struct Plan {
    /// How the harness is built, and the limits under which it runs.
    pub setup: Setup,
    /// The settings that the supervisor takes.
    pub settings: Settings,
    /// The model that `--model` names, until the build has made it a part of the settings.
    model: Option<NamedModel>,
    model_every: u64,
    /// Whether the model picks runs for the slow oracles, and does not report them as suspected.
    pub model_picks: bool,
    /// Whether the command exits with 0 even if something has failed.
    pub exit_zero: bool,
}

impl Plan {
    /// Checks the flags, and reads the files that they name. A flag overrides `oraclefuzz.toml`.
    pub fn new(target: &Target, flags: &RunSettings, inputs: &[PathBuf]) -> Result<Self> {
        let (folders, files): (Vec<_>, Vec<_>) = inputs.iter().partition(|it| it.is_dir());
        let options = flags.clone().or(target.settings.clone());
        ensure!(
            options.sanitize_all != Some(true) || options.setup.sanitizer.is_some(),
            "--sanitize-all needs a --sanitizer"
        );
        let picks = options.model_picks.unwrap_or(false);
        ensure!(
            options.model.is_some()
                || !picks && options.model_every.is_none() && options.model_timeout.is_none(),
            "--model-picks, --model-every and --model-timeout need a --model"
        );
        let model = options
            .model
            .as_deref()
            .map(|it| NamedModel::open(it, options.model_timeout))
            .transpose()?;
        let is_node = options.shared.is_some() || options.node.is_some();
        let node = is_node.then(|| Node::find(options.node.as_deref())).transpose()?;
        let seed = node.as_ref().map_or(options.seed, |node| node.seed(options.seed));
        let dictionaries = options.dict.iter().map(|path| dictionary::load(path));
        let seed_folders = options.seeds.iter().chain(folders).map(|folder| files_in(folder));
        let settings = Settings {
            sharing: sharing(target, &options, node)?,
            time: options.time,
            runs: options.runs,
            stop_on_finding: options.stop_on_finding.unwrap_or(false),
            jobs: options.jobs.unwrap_or(1),
            seed: seed.unwrap_or_else(random_seed),
            max_len: options.max_len,
            disk: options.disk,
            tokens: dictionaries.collect::<Result<Vec<_>>>()?.concat(),
            grammar: options.grammar.as_deref().map(grammar::load).transpose()?,
            // The examples are gathered once the build has shown where the subject is.
            examples: Vec::new(),
            with: techniques("--with", &options.with)?,
            // `--no-steering` goes by coverage alone, so it leaves out outputs.
            without: (techniques("--without", &options.without)?.into_iter())
                .chain((options.no_steering == Some(true)).then_some(Technique::Outputs))
                .collect(),
            seed_files: seed_folders.collect::<Result<Vec<_>>>()?.concat(),
            seeds: whole_inputs(target, &files)?,
            steering: !options.no_steering.unwrap_or(false),
            sanitize_all: options.sanitize_all.unwrap_or(false),
            sample: options.sample,
            model: None,
            invariants: mined_invariants::load(target)
                .inspect_err(|error| warn(format_args!("{error:#}; `mine` writes it afresh")))
                .unwrap_or_default(),
            invariants_every: options.mined_every.unwrap_or(MINED_EVERY),
            suppressions: Suppressions::load(target)?,
            focus: Vec::new(),
            earlier_runs: 0,
        };
        Ok(Self {
            setup: Setup::default().with(&options.setup),
            settings,
            model,
            model_every: options.model_every.unwrap_or(MODEL_EVERY),
            model_picks: picks,
            exit_zero: options.exit_zero.unwrap_or(false),
        })
    }

    /// Builds `target`, and completes the settings with what only its build can tell.
    pub fn build(&mut self, target: &Target) -> Result<Built> {
        let built = build::build(target, self.setup.clone())?;
        self.settings.suppressions.check(&built)?;
        if let Some(model) = self.model.take() {
            self.settings.model =
                Some(model.for_build(target, &built, self.model_every, self.model_picks)?);
        }
        if !self.settings.without.contains(&Technique::Examples) {
            self.settings.examples = examples::gather(target, &built);
        }
        Ok(built)
    }
}

/// Returns a new seed. It has 32 bits, so that it is short enough to type again and every reader of JSON holds it exactly.
pub fn random_seed() -> u64 {
    RandomState::new().hash_one(0) >> 32
}

/// Returns the techniques in the `lists` that a `flag` was given.
fn techniques(flag: &str, lists: &[String]) -> Result<Vec<Technique>> {
    let names =
        lists.iter().flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty());
    let parse = |name: &str| {
        name.parse().map_err(|known| {
            anyhow!(
                "{flag}, or its key in oraclefuzz.toml: there is no technique {name:?}; {known}"
            )
        })
    };
    names.map(parse).collect()
}

/// Reads the files that the user has named, and cargo-fuzz's artifacts. These inputs are never cut
/// to `--max-len`, because any of their bytes may be what makes them fail.
fn whole_inputs(target: &Target, named: &[&PathBuf]) -> Result<Vec<Vec<u8>>> {
    let read = |path: PathBuf| {
        read_file(&path)
            .inspect_err(|error| warn(format_args!("skipped an artifact: {error:#}")))
            .ok()
    };
    let artifacts = target.artifacts()?.into_iter().filter_map(read).map(Ok);
    named.iter().map(|path| read_file(path)).chain(artifacts).collect()
}

/// Returns where and how often this node shares its work, or `None` without `--shared`.
fn sharing(target: &Target, options: &RunSettings, node: Option<Node>) -> Result<Option<Sharing>> {
    let Some((place, node)) = options.shared.as_ref().zip(node) else {
        ensure!(options.sync_every.is_none(), "--sync-every needs --shared");
        if options.node.is_some() {
            warn("without --shared, --node only sets the seed");
        }
        return Ok(None);
    };
    let place = Place::parse(place, &target.file_name())?;
    if place.holds(&target.work_folder) {
        warn(
            "the work folder lies in the shared place, and SQLite is not safe on a network; give a local --work-dir",
        );
    }
    let usual =
        options.time.map_or(LONGEST_SYNC, |time| (time / 10).clamp(SHORTEST_SYNC, LONGEST_SYNC));
    Ok(Some(Sharing { place, node, every: options.sync_every.unwrap_or(usual) }))
}
