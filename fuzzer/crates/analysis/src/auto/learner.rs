//! Learns the lessons of a generated harness: which guesses are wrong, which panics are preconditions, and which arguments
//! make a call slow or huge.

mod limits;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz::calls::lessons::{Lesson, wording};
use oraclefuzz::calls::protocol::{self, function_of};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_project::build::Built;

use self::limits::is_of_size;
use super::cases::Cases;
use super::notebook::Notebook;
use super::transcript::{Entry, Transcriber, Transcript, message, with_variable};

/// While lessons are learned, a run is stopped after this long, or above this much memory.
const TIMEOUT: Duration = Duration::from_millis(200);
const HUGE: u64 = 256 << 20;
/// A call that is slow this many times, with no number to blame, is dropped. It may wait for something.
const MOST_HANGS: usize = 4;
/// At first, each entry is called this many times.
const FIRST_CALLS: usize = 24;
/// An entry that the corpus does not call gets this many more cases.
const LAST_CALLS: usize = 400;

pub struct Learner {
    /// The build, with the short limits.
    built: Built,
    pub signals: Deadline,
    pub entries: BTreeMap<String, Entry>,
    /// The inputs whose values later cases may start from.
    pub corpus: Vec<Vec<u8>>,
    /// The entries that have been called.
    pub called: BTreeSet<String>,
    /// The share of cases that fail, for each guess and panic that has been tried and stands.
    shares: BTreeMap<String, f64>,
    hangs: BTreeMap<String, usize>,
    cases: Cases,
    pub notebook: Notebook,
    /// The lessons of earlier calls that are yet to be checked.
    doubted: Vec<Lesson>,
    /// A worker, which knows all limits. It need not know the other lessons.
    worker: Option<Transcriber>,
}

impl Learner {
    pub fn start(
        built: &Built,
        path: &Path,
        examples: Vec<Vec<u8>>,
        seed: u64,
        signals: &Deadline,
    ) -> Result<Self> {
        let (notebook, doubted) = Notebook::open(path)?;
        let (entries, mut built) = (Transcriber::start(built, signals)?.entries()?, built.clone());
        let limits = &mut built.setup.limits;
        (limits.timeout, limits.memory) = (limits.timeout.min(TIMEOUT), limits.memory.min(HUGE));
        let (corpus, called, shares, hangs, worker) = Default::default();
        let (signals, cases) = (signals.clone(), Cases::new(examples, seed));
        Ok(Self {
            built,
            signals,
            entries,
            corpus,
            called,
            shares,
            hangs,
            cases,
            notebook,
            doubted,
            worker,
        })
    }

    /// Returns `built` with the lessons so far in place of those that it was built with.
    pub fn taught(&self, built: &Built) -> Built {
        with_variable(built, protocol::LESSONS, &self.notebook.working_copy().to_string_lossy())
    }

    /// Returns the build with its lessons, and with the short limits.
    pub fn hurried(&self) -> Built {
        self.taught(&self.built)
    }

    /// Tries the lessons of earlier calls again, and forgets those that the subject no longer bears out. Any that there is no
    /// time for stay in force.
    pub fn check_earlier_lessons(&mut self, deadline: &Deadline) -> Result<()> {
        for lesson in std::mem::take(&mut self.doubted) {
            match &lesson {
                _ if deadline.has_passed() => {
                    self.notebook.learn(lesson, "An earlier call found this.")?
                }
                Lesson::Drop { entry } if self.is_guess(entry) => {
                    _ = self.judge_guess(entry, true)?
                }
                Lesson::Expect { function, wording } => {
                    for name in Vec::from_iter(self.calls_of(function).map(|it| it.0.clone())) {
                        self.judge_panic(&name, wording)?;
                    }
                }
                // A call that still hangs or exits soon does so again.
                _ => {}
            }
        }
        self.notebook.forget_the_rest()
    }

    /// Returns the entries that call the function at `path`, and test no law.
    fn calls_of<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a String, &'a Entry)> {
        self.entries.iter().filter(move |(name, it)| function_of(name) == path && !it.role.is_law())
    }

    /// Returns each function of which a lesson hides something, with what is hidden.
    pub fn hidden(&self) -> BTreeSet<(String, String)> {
        let hidden = |lesson: &Lesson| match lesson {
            Lesson::Expect { function, wording } => Some((
                function.clone(),
                format!("its panic \"{wording}\" is taken for a precondition"),
            )),
            Lesson::Drop { entry } if self.calls_of(function_of(entry)).any(|it| it.0 == entry) => {
                Some((
                    function_of(entry).to_owned(),
                    "its call is dropped, as one is that hangs or exits".to_owned(),
                ))
            }
            _ => None,
        };
        self.notebook.lessons.iter().filter_map(hidden).collect()
    }

    fn worker(&mut self) -> Result<&mut Transcriber> {
        let worker = self
            .worker
            .take()
            .map_or_else(|| Transcriber::start(&self.hurried(), &self.signals), Ok)?;
        Ok(self.worker.insert(worker))
    }

    /// Has later runs stop at these `signals`, in place of those that have come.
    pub fn listen_to(&mut self, signals: Deadline) {
        (self.signals, self.worker) = (signals, None);
    }

    pub fn run(&mut self, input: &[u8]) -> Result<Transcript> {
        let run = self.worker()?.run(input)?;
        let observers =
            run.shown.iter().filter_map(|it| Some(it.name.split_once(protocol::SEEN_BY)?.1));
        for name in run.calls.iter().map(|it| it.0.as_str()).chain(observers) {
            if !self.called.contains(name)
                && self.entries.get(name).is_some_and(|it| !it.role.is_law())
            {
                self.called.insert(name.to_owned());
            }
        }
        Ok(run)
    }

    pub fn is_guess(&self, name: &str) -> bool {
        self.entries.get(name).is_some_and(|it| it.role.is_guess())
    }

    fn is_dropped(&self, name: &str) -> bool {
        self.notebook.lessons.iter().any(|it| matches!(it, Lesson::Drop { entry } if entry == name))
    }

    /// Returns whether a lesson may be why a `failure` is no longer met.
    pub fn has_lesson_for(&self, failure: &Failure) -> bool {
        let is_expected = |it: &Lesson| matches!(it, Lesson::Expect { wording: words, .. } if *words == wording(message(failure)));
        is_of_size(failure)
            || failure.kind == Kind::Exit
            || self.is_dropped(&failure.oracle)
            || self.notebook.lessons.iter().any(is_expected)
    }

    /// Returns the statements that an input stands for, without running it.
    pub fn describe(&mut self, input: &[u8]) -> Result<String> {
        self.worker()?.describe(input)
    }

    fn callable(&self) -> Vec<(String, [u8; 2])> {
        let open = self
            .entries
            .iter()
            .filter(|(name, entry)| entry.lacking.is_none() && !self.is_dropped(name));
        open.map(|(name, entry)| (name.clone(), entry.selector)).collect()
    }

    /// Calls each entry with random arguments, and learns from what fails. Returns the inputs that are worth fuzzing.
    pub fn call_each(&mut self, deadline: &Deadline) -> Result<Vec<Vec<u8>>> {
        let (mut seeds, mut successes) = (Vec::new(), BTreeMap::<String, usize>::new());
        for _ in 0..FIRST_CALLS {
            for (name, selector) in
                self.callable().into_iter().take_while(|_| !deadline.has_passed())
            {
                let input = self.cases.draw(selector, &self.corpus);
                let run = self.run(&input)?;
                let is_refusal = |text: &str| {
                    ["None", "Err(", protocol::PANICS].iter().any(|it| text.starts_with(it))
                };
                let has_succeeded = run.calls.last().is_some_and(|it| it.0 == name)
                    && !run.shown.last().is_some_and(|it| is_refusal(&it.text));
                if self.is_slow(&input, &run)? {
                    self.limit(&input, &run)?;
                } else if !run.failures.is_empty() {
                    let standing = self.learn_from(vec![input], deadline)?;
                    seeds.extend(
                        standing.into_iter().filter(|_| count_in(&mut successes, &name) <= 4),
                    );
                } else if has_succeeded
                    && run.calls.len() < 8
                    && count_in(&mut successes, &name) <= 2
                {
                    self.corpus.push(input);
                }
            }
        }
        Ok(seeds)
    }

    /// Notes what the corpus calls, and tries the entries that it does not call.
    pub fn call_the_rest(&mut self) -> Result<()> {
        let deadline = self.signals.within(Some(Duration::from_secs(3)));
        for input in self.corpus.clone().iter().take_while(|_| !deadline.has_passed()) {
            self.run(input)?;
        }
        let deadline = self.signals.within(Some(Duration::from_secs(2)));
        for _ in 0..LAST_CALLS {
            let is_call = |name: &String| !self.entries[name].role.is_law();
            let rest = Vec::from_iter(
                self.callable()
                    .into_iter()
                    .filter(|(name, _)| is_call(name) && !self.called.contains(name)),
            );
            for (_, selector) in rest.into_iter().take_while(|_| !deadline.has_passed()) {
                let input = self.cases.draw(selector, &self.corpus);
                self.run(&input)?;
            }
        }
        Ok(())
    }

    /// Learns what there is to learn from failing inputs, and returns those that have a failure which stands or has not been examined.
    pub fn learn_from(
        &mut self,
        failing: Vec<Vec<u8>>,
        deadline: &Deadline,
    ) -> Result<Vec<Vec<u8>>> {
        let mut standing = Vec::new();
        for input in failing {
            let run = if deadline.has_passed() { Transcript::default() } else { self.run(&input)? };
            let mut stands = run.failures.is_empty();
            for failure in &run.failures {
                stands |= self.examine(&input, &run, failure)?.is_some();
            }
            standing.extend(stands.then_some(input));
        }
        Ok(standing)
    }

    /// Returns `None` if a lesson explains the `failure` of a run, or if the run is only slow. Otherwise it returns the share of
    /// random cases that fail alike, which is 0 where that is not asked.
    pub fn examine(
        &mut self,
        input: &[u8],
        run: &Transcript,
        failure: &Failure,
    ) -> Result<Option<f64>> {
        let last = run.calls.last().map(|it| it.0.clone()).unwrap_or_default();
        match failure.kind {
            Kind::Oracle if self.is_guess(&failure.oracle) => {
                self.judge_guess(&failure.oracle, false)
            }
            Kind::Panic if !is_of_size(failure) => self.judge_panic(&last, message(failure)),
            Kind::Panic | Kind::Timeout | Kind::Memory => self.limit(input, run).map(|()| None),
            Kind::Exit => self
                .notebook
                .learn(Lesson::Drop { entry: last }, "It ends the process.")
                .map(|()| None),
            _ => Ok(Some(0.0)),
        }
    }

    /// Says why no entry of the function at `path` was called.
    pub fn why_uncalled(&self, path: &str) -> String {
        let calls = Vec::from_iter(self.calls_of(path));
        match calls.iter().map(|(_, it)| it.lacking.as_ref()).min() {
            None => "its line has been taken out of the harness".to_owned(),
            Some(Some(ty)) => format!("no call gives a `{ty}`"),
            Some(None) if calls.iter().all(|(name, _)| self.is_dropped(name)) => {
                "a lesson drops it".to_owned()
            }
            Some(None) => "no input has given all the values that it takes".to_owned(),
        }
    }

    /// Returns the number of promised laws, of guesses that stand, and of guesses that were dropped.
    pub fn count_laws(&self) -> [usize; 3] {
        let laws = self.entries.iter().filter(|(_, it)| it.role.is_law() && it.lacking.is_none());
        let count = |sort| {
            laws.clone()
                .filter(|(name, it)| (it.role.is_guess(), self.is_dropped(name)) == sort)
                .count()
        };
        [(false, false), (true, false), (true, true)].map(count)
    }
}

/// Counts one more for `name`, and returns its count.
fn count_in(counts: &mut BTreeMap<String, usize>, name: &str) -> usize {
    *counts.entry(name.to_owned()).and_modify(|it| *it += 1).or_insert(1)
}
