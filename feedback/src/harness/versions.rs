//! Compares the `output!`s of one harness built on two versions of its subject.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use oraclefuzz::abi::{IN_SEQUENCE, bump, mode, status};
use oraclefuzz::{Evidence, Value};

use super::locked_reports::Outputs;
use super::{Harness, Notice, Outcome};
use crate::harness::bounded_text::bounded;
use crate::harness::failure::{Failure, FailureId, Kind};

/// Before a difference is believed, each version must repeat its output in this many further runs.
/// An output with two equally likely values passes that test once in 2^40 tries.
const REPEATS: usize = 20;
/// The key of the difference in which only the other version panics.
const PANIC: &str = "panic";

/// How a run's outputs compared with those of another version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Agreement {
    /// There is no other version, or there was nothing to compare.
    #[default]
    Untold,
    /// The outputs were equal.
    Same,
    /// The outputs differ, which is a failure.
    Different,
    /// Some output differs between two runs of one version.
    Unstable,
}

/// What earlier runs have shown about an output of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OutputStability {
    /// The output has shown a true difference and has never been unstable, so one further run is
    /// enough to confirm a difference.
    Steady,
    Unstable,
}

#[derive(Debug)]
pub(super) struct Versions {
    other: Harness,
    name: String,
    by_output: AHashMap<Vec<u8>, OutputStability>,
}

impl Versions {
    pub fn new(other: Harness, name: &str) -> Self {
        Self { other, name: name.to_owned(), by_output: AHashMap::new() }
    }

    pub fn run_other(&self, ours: Harness, input: &[u8]) {
        // After a panic in this version nothing is compared, and a fault in the other version would
        // lose that panic.
        if ours.0.status.load(Relaxed) & status::PANICKED != 0 {
            return;
        }
        let counts = ours.counts();
        counts.in_other_version.store(true, Relaxed);
        counts.with_call_counter(|| self.other.run_alone(input, self.other.0.mode.load(Relaxed)));
        counts.in_other_version.store(false, Relaxed);
    }

    /// Compares the outputs of the last run in both versions, and adds each difference to `failed`.
    pub fn judge(
        &mut self,
        ours: Harness,
        status: u32,
        input: &[u8],
        failed: &mut Vec<FailureId>,
    ) -> Agreement {
        let (run_recorder, their_status) = (ours.0.run_recorder, self.other.0.status.load(Relaxed));
        let (tally, by) = (&ours.counts().sites[ours.0.sites.len()], run_recorder.increment());
        // A panic in this version is a finding of its own.
        if status & status::PANICKED != 0
            || (status | their_status) & (status::REJECTED | status::UNDECODABLE) != 0
        {
            return Agreement::Untold;
        }
        if their_status & status::PANICKED != 0 {
            failed.push(
                run_recorder
                    .raise(Failure::difference(&self.name, PANIC), |it| self.explain_panic(it)),
            );
            bump(&tally.failed, by);
            return Agreement::Different;
        }
        let first = {
            let (this, that) =
                (&run_recorder.book().outputs, &self.other.0.run_recorder.book().outputs);
            if this == that {
                bump(&tally.passed, by * u64::from(!this.is_empty()));
                return if this.is_empty() { Agreement::Untold } else { Agreement::Same };
            }
            [this.clone(), that.clone()]
        };
        let names: BTreeSet<&[u8]> =
            first.iter().flat_map(Outputs::iter).map(|(name, _)| name).collect();
        let mut differing: Vec<&[u8]> = names
            .into_iter()
            .filter(|name| !first[0].named(name).eq(first[1].named(name)))
            .collect();
        if first[0].iter().next().is_some_and(|(name, _)| name == IN_SEQUENCE.as_bytes()) {
            let earliest =
                first[0].iter().zip(first[1].iter()).find(|(ours, theirs)| ours != theirs);
            differing.retain(|name| earliest.is_none_or(|(ours, _)| ours.0 == *name));
        }
        // If no name's values differ, the outputs differed only in their order.
        let (agrees, at_first) = (differing.is_empty(), differing.len());
        self.drop_unstable(ours, input, &first, &mut differing);
        for name in &differing {
            self.by_output.entry(name.to_vec()).or_insert(OutputStability::Steady);
            let failure = Failure::difference(&self.name, &String::from_utf8_lossy(name));
            failed.push(run_recorder.raise(failure, |failure| {
                let [this, that] = first
                    .each_ref()
                    .map(|outputs| Shown(outputs.named(name).filter_map(Value::decode).collect()));
                failure.evidence = Evidence::default()
                    .compare(("this build", &this), (&self.name, &that))
                    .fields()
                    .to_vec();
            }));
        }
        bump(
            if agrees {
                &tally.passed
            } else if differing.is_empty() {
                &tally.unknown
            } else {
                &tally.failed
            },
            by,
        );
        match differing.len() {
            _ if agrees => Agreement::Same,
            stable if stable < at_first => Agreement::Unstable,
            _ => Agreement::Different,
        }
    }

    fn explain_panic(&self, failure: &mut Failure) {
        let mut outcome = Outcome::default();
        self.other.outcome(&mut outcome);
        failure.evidence.push(("this build".to_owned(), "does not panic".to_owned()));
        for panic in outcome
            .failed
            .iter()
            .map(|&id| self.other.failure(id))
            .filter(|it| it.kind == Kind::Panic)
        {
            let at = panic.place.map(|place| format!(" at {place}")).unwrap_or_default();
            let message: String = panic.evidence.into_iter().map(|(_, text)| text).collect();
            failure.evidence.push((self.name.clone(), format!("panics{at}: {message}")));
        }
    }

    /// Runs both versions again, and removes from `differing` each output that does not repeat.
    fn drop_unstable(
        &mut self,
        ours: Harness,
        input: &[u8],
        first: &[Outputs; 2],
        differing: &mut Vec<&[u8]>,
    ) {
        let (both, mode) = ([ours, self.other], ours.0.mode.load(Relaxed));
        let counters = both.map(|harness| harness.image().copy_counters());
        for repeat in 0..REPEATS {
            let is_settled = |name: &&[u8]| {
                repeat > 0 && self.by_output.get(*name) == Some(&OutputStability::Steady)
            };
            if differing.iter().all(is_settled) {
                break;
            }
            ours.run_alone(input, mode::OUTPUTS);
            self.run_other(ours, input);
            differing.retain(|name| {
                let repeats = |(harness, first): (&Harness, &Outputs)| {
                    harness.0.run_recorder.book().outputs.named(name).eq(first.named(name))
                };
                let is_stable = both.iter().zip(first).all(repeats);
                if !is_stable
                    && self.by_output.insert(name.to_vec(), OutputStability::Unstable)
                        != Some(OutputStability::Unstable)
                {
                    let name = bounded(String::from_utf8_lossy(name));
                    ours.0.run_recorder.notify(Notice::Unstable(&name));
                }
                is_stable
            });
        }
        // Restore the state that the first run left, so that observers see no sign of the repeats.
        for (harness, counters) in both.iter().zip(counters) {
            harness.image().restore_counters(&counters);
        }
        ours.0.run_recorder.book().outputs.clone_from(&first[0]);
        ours.0.run_recorder.restore_mode(mode);
    }
}

/// The values that a run gave under one name, formatted as evidence.
struct Shown(Vec<Value>);

impl fmt::Debug for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => f.write_str("(no such output)"),
            [value] => fmt::Display::fmt(value, f),
            values => fmt::Display::fmt(&Value::List(values.to_vec()), f),
        }
    }
}
