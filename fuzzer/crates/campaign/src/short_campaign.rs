//! Runs a brief campaign on a build that the tool has made for its own use, and keeps only the
//! inputs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz_base::{dictionary, grammar};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Finding, Store};

use crate::supervisor::{self, Settings, Status, View};

/// How long a short campaign goes on. It ends at `time` or after `runs`, whichever comes first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub seed: u64,
}

impl Effort {
    /// Returns whether any time or number of runs is given.
    pub fn is_some(self) -> bool {
        self.time.is_some() || self.runs.is_some()
    }

    pub fn divided_by(self, parts: u32) -> Self {
        let (time, runs) =
            (self.time.map(|it| it / parts), self.runs.map(|it| it / u64::from(parts)));
        Self { time, runs, seed: self.seed }
    }
}

/// The inputs that a short campaign has produced.
#[derive(Debug)]
pub struct Harvest {
    pub runs: u64,
    /// The sample inputs of all findings.
    pub failing: Vec<Vec<u8>>,
    pub corpus: Vec<Vec<u8>>,
    /// The inputs of the fair sample that do not fail.
    pub ordinary: Vec<Vec<u8>>,
}

struct Silent;

impl View for Silent {
    fn status(&mut self, _: Status) {}
    fn found(&mut self, _: &Finding, _: &Store) {}
    fn fixed(&mut self, _: &Finding) {}
    fn warned(&mut self, _: &str) {}
}

/// The size of the fair sample.
const SAMPLE: usize = 1000;

/// Returns the settings for one job, with what `oraclefuzz.toml` says of the `target`'s inputs.
pub fn settings_of(target: &Target) -> Result<Settings> {
    let tokens = target.settings.dict.iter().map(|path| dictionary::load(path));
    Ok(Settings {
        jobs: 1,
        max_len: target.settings.max_len,
        tokens: tokens.collect::<Result<Vec<_>>>()?.concat(),
        grammar: target.settings.grammar.as_deref().map(grammar::load).transpose()?,
        steering: true,
        ..Settings::default()
    })
}

/// Fuzzes `built` from `seeds`, in `folder`, which is emptied before and after.
pub fn fuzz(
    target: &Target,
    built: &Built,
    folder: &Path,
    seeds: Vec<Vec<u8>>,
    effort: Effort,
) -> Result<Harvest> {
    let _ = fs::remove_dir_all(folder);
    let target = Target { work_folder: folder.to_owned(), ..target.clone() };
    let Effort { time, runs, seed } = effort;
    let settings =
        Settings { time, runs, seed, seeds, sample: Some(SAMPLE), ..settings_of(&target)? };
    let store = Store::open_to_write(&target.store_folder())?;
    let ending = supervisor::run(&target, built, &store, &settings, &mut Silent)?;
    let mut failing = Vec::new();
    for Finding { id, .. } in &ending.findings {
        let samples = store.finding_samples(id)?;
        failing.extend(samples.iter().filter_map(|it| store.read_sample(id, &it.input_id)));
    }
    let ordinary = [oraclefuzz_trace::Label::Pass, oraclefuzz_trace::Label::Unknown];
    let ordinary = [store.drawn(ordinary[0])?, store.drawn(ordinary[1])?].concat();
    let corpus = target.corpus()?;
    let _ = fs::remove_dir_all(folder);
    Ok(Harvest { runs: ending.status.executions, failing, corpus, ordinary })
}
