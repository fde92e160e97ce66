//! Supervises a campaign: runs workers, replaces those that die, and saves all that they report.

mod confirm;
mod corpus;
mod depth;
mod disk_budget;
mod ending;
mod fair_sample;
mod fatal_seeds;
mod finding_index;
mod findings;
mod hang_budget;
mod history;
mod leak;
mod node_exchange;
mod recheck;
mod sample_variety;
mod samples;
mod supervise;
mod suspects;
mod tally;
mod uncallable;
mod worker_reports;
mod worker_slot;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::input_files::read_file;
use oraclefuzz_feedback::{Grammar, Technique};
use oraclefuzz_project::build::{Built, Constants, Library};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::invariant::Watched;
use oraclefuzz_runner::worker_link::protocol::JobModel;
use oraclefuzz_runner::worker_link::protocol::input_hash;
use oraclefuzz_store::corpus_folder::CorpusFolder;
use oraclefuzz_store::database::{Finding, History, Point, Store, Summary, orphans};
use oraclefuzz_store::suppressions::Suppressions;
use oraclefuzz_trace::PerLabel;

use self::confirm::Confirmer;
use self::corpus::Corpus;
pub use self::depth::{Depths, Outlook};
use self::disk_budget::Budget;
pub use self::disk_budget::DiskUse;
pub use self::ending::Ending;
pub(crate) use self::fair_sample::FairSample;
use self::fatal_seeds::FatalSeeds;
use self::findings::Findings;
use self::hang_budget::HangBudget;
use self::suspects::Suspects;
pub use self::tally::Tally;
use crate::cluster::{Link, Sharing};

/// What the user asked of this call of `run`.
#[derive(Debug, Default)]
pub struct Settings {
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub stop_on_finding: bool,
    pub jobs: usize,
    pub seed: u64,
    pub max_len: Option<usize>,
    pub disk: Option<u64>,
    /// The words of the dictionaries.
    pub tokens: Vec<Vec<u8>>,
    pub grammar: Option<Grammar>,
    /// The inputs from the subject's tests and docs.
    pub examples: Vec<Vec<u8>>,
    /// The optional techniques that are put into the search.
    pub with: Vec<Technique>,
    /// The techniques that are left out of the search.
    pub without: Vec<Technique>,
    pub seed_files: Vec<PathBuf>,
    /// Seeds that are run whole, however long they are.
    pub seeds: Vec<Vec<u8>>,
    pub steering: bool,
    pub sanitize_all: bool,
    /// The most inputs of each label in the fair sample, if `--sample` is given.
    pub sample: Option<usize>,
    /// The file of a learned model, and how the model is to be used.
    pub model: Option<JobModel>,
    /// The invariants that `mine` proposed.
    pub invariants: Vec<Watched>,
    /// One run in this many is checked against the invariants.
    pub invariants_every: u64,
    pub sharing: Option<Sharing>,
    /// The edges whose inputs get most of the time.
    pub focus: Vec<u32>,
    /// The runs that the earlier turns of a suite have made.
    pub earlier_runs: u64,
    /// A failure that these may cover does not trigger `stop_on_finding`.
    pub suppressions: Suppressions,
}

impl Settings {
    /// Returns whether slow oracles see only the runs that a learned model picks.
    pub fn picks(&self) -> bool {
        self.model.as_ref().is_some_and(|it| it.watch.picks)
    }
}

/// Returns the part of a campaign's `time` that is kept for sorting sample inputs into causes. That
/// is a twentieth, up to ten seconds, or nothing if it would be too little to use.
pub fn time_for_sorting(time: Duration) -> Duration {
    let part = (time / 20).min(Duration::from_secs(10));
    if part < Duration::from_millis(500) { Duration::ZERO } else { part }
}

/// The campaign at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub seconds: f64,
    pub executions: u64,
    pub edges: u64,
    pub corpus: usize,
    pub findings: usize,
    /// The number of runs when the search last found a new edge.
    pub last_edge_run: u64,
    /// Whether every corpus file and every seed has been run.
    pub is_seeded: bool,
}

/// Shows the campaign to the user as it goes.
pub trait View {
    /// Called many times a second.
    fn status(&mut self, status: Status);
    /// Called once for each finding that is new, or that was fixed and is back.
    fn found(&mut self, finding: &Finding, store: &Store);
    /// Called once for each finding that is proven to be fixed.
    fn fixed(&mut self, finding: &Finding);
    /// Called once for each warning from the harness.
    fn warned(&mut self, warning: &str);
    /// Returns whether the campaign should end as soon as no long run is in progress.
    fn wants_stop(&self) -> bool {
        false
    }
}

/// The supervisor's state during one call of `run`.
struct Campaign<'a> {
    built: &'a Built,
    constants: Constants,
    /// See [`Target::padding`].
    padding: &'static [u8],
    settings: &'a Settings,
    store: &'a Store,
    /// The store's summary as it was before this call.
    earlier: Summary,
    history: History,
    corpus: Corpus,
    findings: Findings<'a>,
    sample: FairSample,
    /// The suspected runs, if a learned model is looking for any.
    suspects: Option<Suspects>,
    confirmer: Confirmer,
    tally: Tally,
    depths: Depths,
    /// The hashes of the inputs that have killed a worker, which later workers skip.
    fatal: Vec<u64>,
    hang_budget: HangBudget,
    fatal_seeds: FatalSeeds,
    deadline: Deadline,
    budget: Budget,
    /// When the first worker had loaded the harness.
    started: Option<Instant>,
    /// When the workers were asked to stop.
    stopping: Option<Instant>,
    spawned: u64,
    /// The number of runs that a worker did not survive.
    deaths: u64,
    /// The number of those deaths that came after the seeds.
    deaths_in_search: u64,
    /// The number of workers in a row that were killed from outside before their first input.
    kills_at_start: u32,
    /// A new worker gets one in this many of the corpus entries.
    corpus_step: usize,
    /// Whether every corpus file and every seed has been run.
    is_seeded: bool,
    unfinished: Vec<(PathBuf, Duration)>,
    warnings: Vec<String>,
    unstable: Vec<String>,
    broken: Vec<(String, PathBuf)>,
    link: Option<Link>,
    /// The other nodes' inputs that no worker has been given yet.
    foreign: Vec<Vec<u8>>,
    /// Whether the search is over, and only the other nodes' last inputs are still being run.
    is_closing: bool,
}

/// Fuzzes until a limit in `settings` is reached, or a signal asks for a stop.
pub fn run(
    target: &Target,
    built: &Built,
    store: &Store,
    settings: &Settings,
    view: &mut impl View,
) -> Result<Ending> {
    let mut campaign = Campaign::load(target, built, store, settings, view)?;
    if let Some(link) = &mut campaign.link {
        campaign.corpus.add_seeds(link.first_inputs(&campaign.deadline));
    }
    store.set_short_busy_timeout(true)?;
    let supervised = campaign.supervise(view).and_then(|()| campaign.import_last(view));
    store.set_short_busy_timeout(false)?;
    campaign.finish(supervised, target, view)
}

impl<'a> Campaign<'a> {
    /// Checks the store's findings against `built`, and loads what earlier calls of `run` have
    /// left.
    fn load(
        target: &Target,
        built: &'a Built,
        store: &'a Store,
        settings: &'a Settings,
        view: &mut impl View,
    ) -> Result<Self> {
        let deadline = Deadline::on_signals()?.within(settings.time);
        let mut folder = CorpusFolder::open(target.corpus_folder(), store)?;
        let mut warnings = Vec::new();
        let mut earlier =
            match recheck::bring_up_to_date(&mut folder, store, built, &deadline, view) {
                Err(error) if error.is::<Cancelled>() => {
                    warnings.push(
                        "it stopped before the findings were checked in this build".to_owned(),
                    );
                    store.summary()?
                }
                other => other?,
            };
        settings
            .sample
            .into_iter()
            .try_for_each(|size| FairSample::resize(store, &mut earlier, size))?;
        let model = settings.model.as_ref().filter(|_| !settings.picks());
        let budget = Budget::new(settings.disk, earlier.disk);
        let (findings, mut stored) = Findings::load(store, &built.setup, budget.for_findings())?;
        stored.safe.extend(
            orphans(store.folder(), &store.findings()?)
                .iter()
                .filter_map(|path| read_file(path).ok()),
        );
        stored.safe.extend(settings.seeds.iter().cloned());
        let corpus = Corpus::load(folder, settings, stored.safe, &deadline)?;
        let (shortest, max_len) =
            (settings.grammar.as_ref().map_or(0, Grammar::shortest_sentence), corpus.max_len);
        ensure!(
            shortest <= max_len,
            "the grammar's shortest sentence needs {shortest} bytes, and inputs are limited to {max_len}; raise --max-len"
        );
        Ok(Self {
            built,
            constants: built
                .other
                .iter()
                .map(Library::constants)
                .fold(built.library.constants(), Constants::merge),
            padding: target.padding(),
            settings,
            store,
            corpus,
            sample: FairSample::load(store, &earlier, budget.for_sample())?,
            suspects: model.map(|it| Suspects::load(store, &it.id, built)).transpose()?,
            confirmer: Confirmer::start(built),
            tally: Tally::default(),
            depths: Depths::new(settings.jobs, settings.runs != Some(0)),
            fatal: stored.fatal.iter().map(|input| input_hash(input)).collect(),
            hang_budget: HangBudget::default(),
            fatal_seeds: FatalSeeds::default(),
            deadline,
            budget,
            findings,
            history: earlier.history.clone(),
            earlier,
            started: None,
            stopping: None,
            spawned: 0,
            deaths: 0,
            deaths_in_search: 0,
            kills_at_start: 0,
            corpus_step: 1,
            is_seeded: false,
            unfinished: Vec::new(),
            warnings,
            unstable: Vec::new(),
            broken: Vec::new(),
            link: settings.sharing.as_ref().map(|it| Link::open(it, store, built)).transpose()?,
            foreign: Vec::new(),
            is_closing: false,
        })
    }

    /// Waits for the last replays, saves everything, and sends it to the other nodes. If
    /// `supervised` is an error, that error is returned afterwards.
    fn finish(
        mut self,
        supervised: Result<()>,
        target: &Target,
        view: &mut impl View,
    ) -> Result<Ending> {
        let status = self.status();
        // Whatever went wrong, what was found so far is saved and shown.
        for confirmation in self.confirmer.finish(self.built, self.deadline.left()) {
            self.findings.confirm(confirmation, view);
        }
        if supervised.is_ok() {
            self.findings.count_quiet_runs(status.executions, view);
        }
        let left = self.corpus.seeds.len() + self.corpus.screened.len();
        if let Some(test) = target.test() {
            self.tally.leave_out_other_tests(test);
        }
        let supervised = supervised.and_then(|()| {
            target.bin().map_or(Ok(()), |bin| {
                self.tally.leave_out_uncallable(&bin.file, &self.built.library)
            })
        });
        let saved = self.save(status.seconds);
        let traffic = self.finish_sharing(status.seconds);
        let traffic = supervised.and(saved).and(traffic)?;
        let (evicted, covering) = self.corpus.evicted;
        let used = self.corpus.bytes() + self.findings.bytes() + self.store.bytes();
        Ok(Ending {
            status,
            failing: self.findings.failing().cloned().collect(),
            hits: self.findings.hits(),
            deadline: self.deadline.clone(),
            findings: self.findings.open().cloned().collect(),
            max_len: self.corpus.max_len,
            tally: self.tally,
            depths: self.depths,
            disk: DiskUse { budget: self.budget.0, used, evicted },
            evicted_with_coverage: covering,
            is_ranked: self.corpus.is_ranked,
            unfinished: self.unfinished,
            unrun_inputs: if self.is_seeded { 0 } else { left },
            warnings: self.warnings,
            unstable: self.unstable,
            broken: self.broken,
            traffic,
        })
    }

    fn seconds(&self) -> f64 {
        self.started.map_or(0.0, |started| started.elapsed().as_secs_f64())
    }

    fn status(&self) -> Status {
        Status {
            seconds: self.seconds(),
            executions: self.tally.executions,
            edges: self.tally.edges,
            corpus: self.corpus.len(),
            findings: self.findings.open().count(),
            last_edge_run: self.depths.last_edge_run,
            is_seeded: self.is_seeded,
        }
    }

    /// Adds the present totals to the history.
    fn note_progress(&mut self, seconds: f64) {
        // Until the corpus has been run again, the edges would seem to fall.
        if self.is_seeded {
            let before = self.earlier.history.points().last().map_or(0, |point| point.runs);
            self.history.note(Point {
                seconds: self.earlier.seconds + seconds,
                runs: before + self.tally.executions,
                edges: self.tally.edges,
            });
        }
    }

    /// Saves the summary, the fair sample, the findings and the suspected runs. Then fits the
    /// corpus into the rest of the disk budget.
    fn save(&mut self, seconds: f64) -> Result<()> {
        self.note_progress(seconds);
        // These counts go with the fair sample. When a learned model picks the runs, slow oracles
        // may have missed any run, so none is drawn for the sample.
        let drawn_from = if self.settings.picks() { PerLabel::default() } else { self.tally.runs };
        let summary = Summary {
            seconds: self.earlier.seconds + seconds,
            runs: PerLabel::from_fn(|label| self.earlier.runs[label] + drawn_from[label]),
            sample_limits: self.sample.limits(),
            disk: self.budget.0,
            oracles: self.tally.oracles_since(&self.earlier.oracles),
            history: self.history.clone(),
            ..self.earlier.clone()
        };
        self.store.write(|store| {
            store.put_summary(&summary)?;
            self.sample.save(store)?;
            self.findings.save()
        })?;
        self.sample.saved();
        self.findings.saved();
        self.suspects.iter_mut().try_for_each(|it| it.save(self.store))?;
        let disk = self.budget;
        if self.store.bytes() > disk.for_sample() {
            self.store.compact()?;
        }
        let database = self.store.bytes() + self.sample.room_left();
        self.corpus.room = disk.for_corpus(self.findings.bytes(), database);
        self.corpus.is_ranked = self.is_seeded && self.has_finished_any();
        self.corpus.fit()
    }

    /// Returns whether the harness has survived any input that decodes.
    fn has_finished_any(&self) -> bool {
        self.tally.runs.total() > self.deaths + self.tally.undecodable
    }
}
