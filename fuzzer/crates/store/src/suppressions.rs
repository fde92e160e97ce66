//! Applies and edits a target's suppressions. A suppressed failure is one that a team has accepted:
//! it is counted, but does not fail a run.

use std::path::PathBuf;

use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::{Durability, EditLock, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::suppressions::{self as format, Entry};
use oraclefuzz_base::input_files::read_up_to;
use oraclefuzz_base::notices::warn;
use oraclefuzz_feedback::{Failure, Kind, Place};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::function_ends_with;

use crate::database::{Cause, CauseId, Finding, Store};

const MAX_FILE: usize = 16 << 20;

/// One entry of the suppressions file.
#[derive(Clone, Debug)]
struct Rule {
    entry: Entry,
    /// The failures that the entry's inputs meet in this build. It is `None` until the inputs have
    /// been checked, and for an entry that has none.
    met: Option<Vec<Failure>>,
}

impl Rule {
    /// Returns whether the entry names no cause, and relies on its inputs to say which finding it
    /// covers.
    fn is_narrowed(&self) -> bool {
        self.entry.cause.is_none() && !self.entry.inputs.is_empty()
    }

    /// Returns whether the entry's oracle, key and function fit `failure`.
    fn names(&self, failure: &Failure) -> bool {
        let Entry { oracle, key, function, inputs, .. } = &self.entry;
        let is_in = |at: &Place, name: &str| {
            // An entry's inputs tell apart the functions that a name cannot.
            function_ends_with(&at.function, name)
                || at.is_in(name)
                || !inputs.is_empty() && at.may_be_in(name)
        };
        *oracle == failure.oracle
            && key.as_ref().is_none_or(|key| failure.has_key(key))
            && function
                .as_ref()
                .is_none_or(|name| failure.place.as_ref().is_some_and(|at| is_in(at, name)))
    }

    /// Returns whether the entry names `failure`, and its inputs do not rule that failure out.
    fn matches(&self, failure: &Failure) -> bool {
        self.names(failure)
            && self.met.as_ref().is_none_or(|met| met.iter().any(|it| failure.is(it)))
    }
}

/// The entries of a target's suppressions file.
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    pub path: PathBuf,
    /// The file's bytes, which `set` edits.
    file: Vec<u8>,
    rules: Vec<Rule>,
}

fn path_of(target: &Target) -> PathBuf {
    target.project.folder.join("suppressions").join(format!("{}.toml", target.file_name()))
}

impl Suppressions {
    /// Keeps other commands from changing a target's file. Take this lock before
    /// [`load`](Self::load) if [`set`](Self::set) may follow. If there is no file, only a command
    /// that `may_add` an entry gets a lock.
    pub fn lock(target: &Target, may_add: bool) -> Result<Option<EditLock>> {
        let path = path_of(target);
        (may_add || path.exists()).then(|| EditLock::on_file(&path)).transpose()
    }

    /// Reads a target's file, if it has one. The entries' `inputs` narrow nothing until
    /// [`check`](Self::check) has run them.
    pub fn load(target: &Target) -> Result<Self> {
        let path = path_of(target);
        let exists = path.symlink_metadata().is_ok();
        let file = if exists { read_up_to(&path, MAX_FILE)? } else { Vec::new() };
        let entries =
            format::parse(&file).with_context(|| format!("cannot use {}", show_path(&path)))?;
        let rules = entries.into_iter().map(|entry| Rule { entry, met: None }).collect();
        Ok(Self { path, file, rules })
    }

    /// Runs the entries' inputs, and warns of each entry that can cover nothing.
    pub fn check(&mut self, built: &Built) -> Result<()> {
        if self.rules.is_empty() {
            return Ok(());
        }
        let mut replayer = Replayer::isolated(built, Default::default())?;
        for rule in &mut self.rules {
            if rule.entry.oracle == crate::confirmed::ORACLE {
                rule.met = Some(vec![crate::confirmed::failure()]);
                continue;
            }
            let mut met = Vec::new();
            for input in &rule.entry.inputs {
                met.extend(replayer.run(input)?.failures.into_iter().filter(|it| rule.names(it)));
                // The other inputs would tell no more, and each may hang.
                if !met.is_empty() {
                    break;
                }
            }
            let Entry { oracle, cause, inputs, .. } = &rule.entry;
            let is_known = replayer.info.sites.iter().any(|site| site.name == *oracle)
                || oracle.parse::<Kind>().is_ok()
                || oracle.starts_with("same as ");
            let (path, name) = (show_path(&self.path), cause.as_ref().unwrap_or(oracle));
            if !is_known {
                warn(format_args!(
                    "{path} names the oracle {oracle:?}, which the harness does not have"
                ));
            } else if met.is_empty() && !inputs.is_empty() {
                warn(format_args!(
                    "{path} suppresses {name:?}, which does not fail here; if it is fixed, remove that entry"
                ));
            }
            rule.met = (!inputs.is_empty()).then_some(met);
        }
        Ok(())
    }

    /// Stands in for [`check`](Self::check) in a command that builds nothing. An entry's input is
    /// taken to meet the finding whose main input it is, and no other.
    pub fn check_against(&mut self, findings: &[Finding]) {
        for rule in self.rules.iter_mut().filter(|rule| rule.is_narrowed()) {
            let ids = Vec::from_iter(rule.entry.inputs.iter().map(|input| input_id(input)));
            let own = findings.iter().filter(|it| ids.contains(&it.input_id));
            rule.met = Some(own.map(|it| it.failure.clone()).collect());
        }
    }

    /// Returns whether only a build can tell if some entry covers `failure`, or only a similar
    /// failure.
    pub fn needs_check_for(&self, failure: &Failure) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.is_narrowed() && rule.names(failure) && !rule.matches(failure))
    }

    /// Returns whether `failure` is suppressed, or at least one of its causes is.
    pub fn may_cover(&self, failure: &Failure) -> bool {
        self.rules.iter().any(|rule| rule.matches(failure))
    }

    /// Returns whether every failure of the oracle `name` is suppressed.
    pub fn cover_oracle(&self, name: &str) -> bool {
        self.rules.iter().any(|Rule { entry, .. }| {
            entry.oracle == name
                && entry.key.is_none()
                && entry.cause.is_none()
                && entry.inputs.is_empty()
        })
    }

    /// Returns the entry that covers `failure` whatever its cause.
    pub fn of_failure(&self, failure: &Failure) -> Option<&Entry> {
        let mut whole = self.rules.iter().filter(|rule| rule.entry.cause.is_none());
        whole.find(|rule| rule.matches(failure)).map(|rule| &rule.entry)
    }

    /// Returns the entry for `cause` itself, or else the entry that covers its whole finding.
    pub fn of_cause(&self, cause: &Cause) -> Option<&Entry> {
        let mut matching = self.rules.iter().filter(|rule| rule.matches(&cause.failure));
        let own = matching.find(|rule| rule.entry.cause == Some(cause.id.to_string()));
        own.map(|rule| &rule.entry).or_else(|| self.of_failure(&cause.failure))
    }

    /// Returns the suppressed causes of `failure`, each with its inputs.
    pub fn causes(&self, failure: &Failure) -> impl Iterator<Item = (CauseId, &[Vec<u8>])> {
        let matching = self.rules.iter().filter(|rule| rule.matches(failure));
        matching.filter_map(|Rule { entry, .. }| {
            Some((CauseId::parse(entry.cause.as_ref()?)?, &entry.inputs[..]))
        })
    }

    /// Writes `entry` to the file in place of any entries like it. If `is_on` is false, those
    /// entries are only removed. Returns whether the file has changed.
    pub fn set(&mut self, entry: &Entry, failure: &Failure, is_on: bool) -> Result<bool> {
        // A broader entry was written by a person, and is left for that person to remove.
        let is_like = |rule: &Rule| match &entry.cause {
            Some(_) => rule.entry.cause == entry.cause,
            None => {
                let Entry { key, function, cause, .. } = &rule.entry;
                let is_whole =
                    |name: &String| failure.place.as_ref().is_some_and(|at| at.may_be_in(name));
                (key.is_some(), cause) == (entry.key.is_some(), &None)
                    && (*function == entry.function || function.as_ref().is_some_and(is_whole))
                    && rule.matches(failure)
            }
        };
        let like = Vec::from_iter((0..self.rules.len()).filter(|&at| is_like(&self.rules[at])));
        if like.is_empty() && !is_on {
            return Ok(false);
        }
        let note = entry.note.clone().or_else(|| self.rules[*like.first()?].entry.note.clone());
        let entry = is_on.then(|| Entry { note, ..entry.clone() });
        self.file = format::edit(&self.file, &like, entry.as_ref())?.into_bytes();
        write_whole(&self.path, &self.file, Durability::PowerCut)?;
        like.iter().rev().for_each(|&at| _ = self.rules.remove(at));
        self.rules.extend(entry.map(|entry| Rule { entry, met: Some(vec![failure.clone()]) }));
        Ok(true)
    }
}

/// Returns the entry that would suppress a finding, or one of its causes.
pub fn entry(store: &Store, finding: &Finding, cause: Option<&Cause>) -> Entry {
    let Failure { kind, oracle, key, place, .. } = &finding.failure;
    let place = place.as_ref().filter(|_| kind.is_known_by_place());
    // A finding that does not fail alone has no input that identifies it, so it counts as one
    // cause.
    let cause = cause.filter(|_| finding.fails_alone());
    let inputs = match cause {
        Some(cause) => store.witnesses(cause),
        // Only an input tells the panics of one function apart, once their lines have moved.
        None if place.is_some() && finding.fails_alone() => {
            Vec::from_iter(store.read_sample(&finding.id, &finding.input_id))
        }
        None => Vec::new(),
    };
    Entry {
        oracle: oracle.clone(),
        key: Some(key.clone()),
        function: place.map(|at| at.function.clone()).filter(|function| !function.is_empty()),
        cause: cause.map(|cause| cause.id.to_string()),
        inputs,
        note: None,
    }
}
