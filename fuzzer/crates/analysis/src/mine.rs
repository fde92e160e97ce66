//! Proposes invariants for a harness. They are inferred from passing runs, pasted into a copy of
//! the harness as checks, and then fuzzed to see which of them break.
//!
//! A *claim* is a statement about a run's input and outputs. An *invariant* is a claim that holds
//! right after one named `output!`.

mod extreme_inputs;
mod flow;
mod harness_source;
mod implied;
mod infer;
mod linear;
mod machines;
mod paste;
mod rule_checks;
mod trial_builds;

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashSet;
use anyhow::{Result, ensure};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::counted;
use oraclefuzz_base::notices::note;
use oraclefuzz_campaign::short_campaign::{self, Effort, Harvest};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::invariant::{Invariant, Run};
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::protocol::input_hash;
use oraclefuzz_trace::Label;
use serde::Serialize;

pub use self::harness_source::HarnessSource;
pub use self::paste::{Line, Pasted};
pub use self::rule_checks::{RuleChecks, checks_for};
use self::trial_builds::TrialBuilder;

/// This many passing and this many `unknown` inputs are taken from the campaign's fair sample.
const FAIR_SAMPLE_INPUTS: usize = 2000;
/// Up to this many short rounds of fuzzing come first, for as long as each round changes the
/// invariants.
const SHORT_ROUNDS: usize = 4;
/// A short round gets the effort divided by this number.
const SHORT_DIVISOR: u32 = 16;
/// The effort is divided by these numbers for the long rounds. The first long round always runs,
/// and each further one only if the previous round changed the invariants.
const LONG_DIVISORS: [u32; 3] = [2, 8, 8];
/// Extreme inputs up to this length become seeds too, so that fuzzing does not keep to short
/// inputs.
const LONGEST_SEED: usize = 256;
/// The most invariants that are fuzzed at once.
const MAX_INVARIANTS: usize = 200;

/// Why a claim that held in the runs seen is not proposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// A later run broke the claim.
    Fell,
    /// The runs support the claim too weakly to rule out chance.
    Chance,
    /// The claim follows from other claims.
    Implied,
    /// The value's type allows nothing else.
    Type,
    /// No form of the claim compiles at the place of its output.
    Unwritable,
    /// The harness already has an oracle with the claim's name.
    Adopted,
    /// The claim came up too late, or among too many others, to be fuzzed.
    Untested,
}

/// The result of mining.
#[derive(Debug)]
pub struct Mined {
    /// The invariants that survived fuzzing, each in a form that compiles.
    pub lines: Vec<Line>,
    pub dropped: BTreeMap<Invariant, Reason>,
    /// The names of the outputs that were seen.
    pub outputs: BTreeSet<String>,
    /// The number of distinct passing runs that the invariants were inferred from.
    pub observed: usize,
    /// The number of runs that tried to break the invariants.
    pub attacks: u64,
}

/// Collects the runs of the unchanged harness that have outputs and do not fail.
struct PassingRuns {
    replayer: Replayer,
    /// The hashes of the inputs that have been run.
    tried: AHashSet<u64>,
    /// For each kept run, a hash of its decoded input and its outputs.
    distinct: AHashSet<u64>,
    /// The input of each of `runs`.
    inputs: Vec<Vec<u8>>,
    runs: Vec<Run>,
}

impl PassingRuns {
    /// Runs `input`, and keeps the run if it does not fail and shows something new.
    fn add(&mut self, input: Vec<u8>) -> Result<()> {
        if !self.tried.insert(input_hash(&input)) {
            return Ok(());
        }
        let run = self.replayer.run(&input)?;
        if run.label == Label::Fail || run.outputs.is_empty() {
            return Ok(());
        }
        let decoded = self.replayer.describe(&input)?;
        // Inputs that differ only in unused bytes are no further evidence.
        if self.distinct.insert(input_hash(format!("{decoded}{:?}", run.outputs).as_bytes())) {
            self.runs.push(Run::new(&decoded, run.outputs.iter().map(|it| (&*it.name, &*it.text))));
            self.inputs.push(input);
        }
        Ok(())
    }

    /// Adds the inputs that a round of fuzzing found. Returns the seeds for the next round.
    fn add_harvest(&mut self, harvest: Harvest) -> Result<Vec<Vec<u8>>> {
        let seeds = [harvest.corpus, harvest.failing].concat();
        seeds.iter().cloned().chain(harvest.ordinary).try_for_each(|input| self.add(input))?;
        Ok(seeds)
    }
}

/// Infers invariants of the harness, and fuzzes them in rounds that share `effort`.
pub fn mine(
    target: &Target,
    built: &Built,
    source: &HarnessSource,
    effort: Effort,
    deadline: &Deadline,
) -> Result<Mined> {
    let mut builder = TrialBuilder::open(target, built, source, deadline)?;
    let (folder, mut attacks) = (builder.scratch(), 0);
    let mut fuzz = |built: &Built, seeds, round: usize, divisor: u32| {
        let effort =
            Effort { seed: effort.seed.wrapping_add(round as u64), ..effort.divided_by(divisor) };
        let harvest = short_campaign::fuzz(target, built, &folder, seeds, effort)?;
        deadline.check()?;
        attacks += if round > 0 { harvest.runs } else { 0 };
        anyhow::Ok(harvest)
    };
    let replayer = Replayer::until(built, deadline.clone())?;
    let oracles = BTreeSet::from_iter(replayer.info.sites.iter().map(|site| site.name.clone()));
    let (tried, distinct, inputs, runs) = Default::default();
    let mut passing = PassingRuns { replayer, tried, distinct, inputs, runs };
    note("Gathering passing runs.");
    crate::mutants::inputs(target, FAIR_SAMPLE_INPUTS)?
        .into_iter()
        .try_for_each(|input| passing.add(input))?;
    let mut seeds =
        passing.add_harvest(fuzz(built, crate::mutants::inputs(target, 0)?, 0, SHORT_DIVISOR)?)?;
    extreme_inputs::each(&seeds.clone(), target.settings.max_len, effort.seed, |input| {
        seeds.extend((input.len() <= LONGEST_SEED).then(|| input.clone()));
        passing.add(input)
    })?;
    ensure!(
        !passing.runs.is_empty(),
        "no run that passes has an `output!`, so there is nothing to learn from; `run` tells what fails, and \
         what is never reached"
    );

    let (mut dropped, mut tested) = (BTreeMap::new(), Vec::<Line>::new());
    let mut divisors =
        Vec::from_iter([SHORT_DIVISOR; SHORT_ROUNDS].into_iter().chain(LONG_DIVISORS).rev());
    for round in 1.. {
        let broken = tested
            .iter()
            .filter(|it| passing.runs.iter().any(|run| it.invariant.is_broken_by(run)));
        dropped.extend(broken.map(|it| (it.invariant.clone(), Reason::Fell)));
        let lines = loop {
            let mut proposed = propose(&passing.runs, source, &oracles, &tested, &mut dropped);
            dropped.extend(
                proposed
                    .drain(MAX_INVARIANTS.min(proposed.len())..)
                    .map(|it| (it, Reason::Untested)),
            );
            if divisors.is_empty() {
                let (old, new): (Vec<_>, _) = proposed
                    .into_iter()
                    .partition(|it| tested.iter().any(|line| line.invariant == *it));
                dropped.extend(new.into_iter().map(|it| (it, Reason::Untested)));
                proposed = old;
            }
            // An invariant that cannot be written implies nothing. So the invariants that it
            // implied may come back on the next turn.
            let (lines, refused) = builder.fit(proposed, &passing.inputs)?;
            if refused.is_empty() {
                break lines;
            }
            dropped.extend(refused);
        };
        let is_settled = round > 1 && lines.iter().all(|it| tested.contains(it));
        if is_settled && divisors.len() >= LONG_DIVISORS.len() {
            divisors.truncate(LONG_DIVISORS.len());
        } else if is_settled || lines.is_empty() {
            divisors.clear();
        }
        tested = lines;
        let Some(divisor) = divisors.pop().filter(|_| !tested.is_empty()) else { break };
        note(format_args!("Fuzzing to break {}.", counted(tested.len() as u64, "invariant")));
        let pasted = builder.build(&tested)?;
        let known = if round == 1 { 0 } else { passing.inputs.len() };
        seeds = passing.add_harvest(fuzz(&pasted, seeds, round, divisor)?)?;
        // A pasted check can fail although its claim seems to hold: its arithmetic may overflow, or
        // a value may have been too long to be read.
        let failing = builder.failing(&tested, &pasted, passing.inputs[known..].iter())?;
        dropped.extend(failing.into_iter().map(|at| (tested[at].invariant.clone(), Reason::Fell)));
    }
    // A machine that fell and was learned anew has not been dropped.
    dropped.retain(|old, _| {
        old.claim.machine().is_none()
            || tested.iter().all(|it| source.name_of(&it.invariant) != source.name_of(old))
    });
    let outputs = passing.runs.iter().flat_map(Run::output_names).cloned().collect();
    Ok(Mined { lines: tested, dropped, outputs, observed: passing.runs.len(), attacks })
}

/// Returns the invariants that hold in `runs` and are worth proposing. The others that hold are
/// added to `dropped`. `tested` are the lines of the last round.
fn propose(
    runs: &[Run],
    source: &HarnessSource,
    oracles: &BTreeSet<String>,
    tested: &[Line],
    dropped: &mut BTreeMap<Invariant, Reason>,
) -> Vec<Invariant> {
    // These reasons can change with more runs, so they are decided afresh.
    dropped.retain(|_, reason| {
        !matches!(reason, Reason::Chance | Reason::Implied | Reason::Untested | Reason::Adopted)
    });
    let fallen =
        Vec::from_iter(dropped.iter().filter(|it| *it.1 == Reason::Fell).map(|it| it.0.clone()));
    let mut holding = Vec::new();
    for after in source.output_names() {
        // Further runs would give a slightly different machine in each round, so one stays until it falls.
        let is_standing = |it: &&Invariant| {
            it.after == after && it.claim.machine().is_some() && !dropped.contains_key(*it)
        };
        let standing = tested
            .iter()
            .map(|it| &it.invariant)
            .find(is_standing)
            .map(|it| (it.claim.clone(), None));
        let machine = standing.or_else(|| {
            machines::at(runs, after, &|var| source.can_name(var))
                .filter(|_| source.start.is_some())
        });
        for (claim, reason) in
            infer::at(runs, after, &|var| source.can_name(var), &fallen).into_iter().chain(machine)
        {
            let invariant = Invariant { after: after.to_owned(), claim };
            match reason {
                _ if dropped.contains_key(&invariant) => {}
                None if source.is_array_length(&invariant) => {
                    _ = dropped.insert(invariant, Reason::Type)
                }
                Some(reason) => _ = dropped.insert(invariant, reason),
                None => holding.push(invariant),
            }
        }
    }
    dropped.extend(implied::take(&mut holding).into_iter().map(|it| (it, Reason::Implied)));
    let adopted = holding.extract_if(.., |it| oracles.contains(&source.name_of(it)));
    dropped.extend(adopted.map(|it| (it, Reason::Adopted)));
    holding
}
