//! Gathers the labels that cost a person nothing: the subject's own examples pass, and its mutants fail.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::{counted, escape};
use oraclefuzz_base::notices::note;
use oraclefuzz_learned::{Example, Family, Features};
use oraclefuzz_project::build::{Built, Speed};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::child::DeadAtStart;
use oraclefuzz_trace::dataset::tracing_rank;
use oraclefuzz_trace::values::{Shape, Value};
use oraclefuzz_trace::{Label, Observation};

use super::Review;
use crate::examples;
use crate::mutants::{Baseline, Listing, Mutant, SourceFile, Subject, normal};

/// The most of the subject's examples that are tried, and the most that are kept.
const EXAMPLES: [usize; 2] = [512, 64];
/// The mutants are run on this many of the pool's inputs.
const INPUTS: usize = 100;
/// The most mutants that are built, and the most time for that.
const MUTANTS: usize = 24;
const TIME: Duration = Duration::from_secs(15);
/// The most wrong answers that one mutant gives.
const RUNS_PER_MUTANT: usize = 8;
/// A mutant is tried if it lies within this many lines of an edge that the pool takes.
const NEAR: u32 = 3;
/// A larger file is mostly tables, whose mutants take minutes to list.
const LARGEST_FILE: usize = 200 << 10;

/// Which package's mutants show what wrong answers look like.
#[derive(Clone, Debug)]
pub enum Mutants {
    None,
    /// The harness's only dependency, if there is one and its mutants can be made.
    IfPossible,
    Of(String),
}

/// Returns whether a harness takes `input` as the text or the bytes that it is. Other harnesses make some other value of it, of
/// which the subject's tests say nothing.
fn is_taken_whole(input: &[u8], decoded: &str) -> bool {
    match Value::new(decoded).shape() {
        Shape::Text(text) => text.as_bytes() == input,
        Shape::ByteString(bytes) => bytes.chars().map(|it| it as u8).eq(input.iter().copied()),
        _ => false,
    }
}

impl Review<'_> {
    /// Returns the runs of the examples in the subject's tests and docs.
    pub(super) fn own_examples(&mut self, target: &Target, built: &Built) -> Result<Vec<Example>> {
        let (mut inputs, mut runs) = (examples::gather(target, built), Vec::new());
        inputs.truncate(EXAMPLES[0]);
        let decoded = self.tracer.replayer.describe_all(&inputs)?;
        let whole = inputs.iter().zip(decoded).filter(|(input, decoded)| {
            decoded.as_ref().is_some_and(|it| is_taken_whole(input, it))
        });
        for (input, _) in whole {
            let (replayed, run) = self.tracer.observe(input)?;
            if replayed.label != Label::Fail
                && !replayed.outputs.is_empty()
                && runs.len() < EXAMPLES[1]
            {
                runs.push(Example::new(&run, Label::Pass, self.features()));
            }
        }
        if !runs.is_empty() {
            note(format_args!(
                "Runs like {} from the subject's tests and docs count as less odd.",
                counted(runs.len() as u64, "example")
            ));
        }
        Ok(runs)
    }

    /// Returns runs in which a mutant changed an output. They have only the features of their outputs.
    pub(super) fn mutants_runs(
        &mut self,
        target: &Target,
        built: &Built,
        mutants: &Mutants,
    ) -> Result<Vec<Example>> {
        match mutants {
            Mutants::Of(package) => self.run_mutants(target, built, Some(package)),
            Mutants::IfPossible if !self.outputs.is_empty() => {
                Ok(self.run_mutants(target, built, None).unwrap_or_else(|error| {
                    let cause = format!("{error:#}");
                    note(format_args!(
                        "No mutants help to rank the runs: {}",
                        escape(cause.lines().next().unwrap_or_default())
                    ));
                    Vec::new()
                }))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn run_mutants(
        &mut self,
        target: &Target,
        built: &Built,
        package: Option<&str>,
    ) -> Result<Vec<Example>> {
        let taken = self.tracer.locator.places().edges.into_values();
        let taken = BTreeSet::from_iter(taken.map(|at| (normal(Path::new(&at.file)), at.line)));
        let takes = |file: &SourceFile, from: u32, to: u32| {
            taken.range((file.path.clone(), from)..=(file.path.clone(), to)).next().is_some()
        };
        let is_wanted =
            |file: &SourceFile| file.text.len() <= LARGEST_FILE && takes(file, 0, u32::MAX);
        let listing = Listing::of(Subject::find(target, built, package)?, false, is_wanted)?;
        let is_near = |it: &&Mutant| {
            !it.may_run_early()
                && takes(&it.file, it.lines.start().saturating_sub(NEAR), it.lines.end() + NEAR)
        };
        let mut mutants = Vec::from_iter(listing.mutants.iter().filter(is_near));
        mutants.sort_by_cached_key(|it| tracing_rank(it.name().as_bytes()));

        let built = &Built { other: None, sanitized: None, ..built.clone() };
        let spread = self.entries.iter().step_by(self.entries.len().div_ceil(INPUTS));
        let baseline = Baseline::of(
            built,
            spread.map(|it| it.record.input.clone()).collect(),
            &Deadline::default(),
        )?;
        let mut copy = listing.copy(target)?;
        copy.build(built, Speed::QuickToBuild)?.expect_built()?;
        let (mut runs, mut wrong, time) = (Vec::new(), 0, Deadline::default().within(Some(TIME)));
        for mutant in mutants.into_iter().take(MUTANTS).take_while(|_| !time.has_passed()) {
            let Some(faulty) = mutant.build(&mut copy, built, Speed::QuickToBuild)? else {
                continue;
            };
            let mut replayer = match Replayer::start(&baseline.with_short_timeout(faulty)) {
                Err(error) if error.is::<DeadAtStart>() => continue,
                replayer => replayer?,
            };
            let before = runs.len();
            for case in &baseline.cases {
                let effect = baseline.effect(case, replayer.run(&case.input)?);
                if runs.len() == before + RUNS_PER_MUTANT
                    || effect.crash.is_some_and(|kind| kind.is_fault())
                {
                    break;
                } else if effect.crash.is_none() && !effect.changed.is_empty() {
                    let mut run =
                        Observation { input: case.input.clone(), ..Observation::default() };
                    run.set_decoded(replayer.describe(&case.input)?);
                    run.set_outputs(
                        effect.outputs.iter().map(|it| (it.name.clone(), it.json())).collect(),
                    );
                    runs.push(Example::new(&run, Label::Fail, Features::of(&[Family::Outputs])));
                }
            }
            wrong += u64::from(runs.len() > before);
        }
        note(format_args!(
            "The relations between values that {} from {} break count as more odd.",
            counted(runs.len() as u64, "wrong answer"),
            counted(wrong, "mutant")
        ));
        Ok(runs)
    }
}
