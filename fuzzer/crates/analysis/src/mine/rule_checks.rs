//! Writes checks that fail for nearly the runs that a model suspects. They are made of the claims that `mine` knows.

use std::collections::BTreeSet;

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_learned::{Bits, ShortRule};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::invariant::{
    Claim, Datum, Frame, Invariant, Op, Part, Run, Shape, Term, Var,
};

use super::trial_builds::TrialBuilder;
use super::{HarnessSource, Pasted};

/// The most variables that claims are made about.
const MOST_VARS: usize = 12;
/// The values of this many suspected runs serve as limits.
const SAMPLED: usize = 16;
/// A longer constant is not compared with.
const LONGEST_CONSTANT: usize = 40;

/// Checks that compile in the harness, and that say nearly what a model says.
pub struct RuleChecks {
    pub source: HarnessSource,
    pub pasted: Pasted,
    /// The share of the runs that the model suspects which fail a check.
    pub recall: f64,
    /// The share of the runs that fail a check which the model suspects.
    pub precision: f64,
    /// The number of runs that fail a check, although a person or the harness's oracles have passed them.
    pub passing_rejected: usize,
}

/// A claim, and whether it must be true.
type Literal = (Claim, bool);

/// Returns the checks for a model that suspects these of the `runs`, or the reason why there are none. A person or the harness's
/// oracles have `passed` some of the runs.
pub fn checks_for(
    target: &Target,
    built: &Built,
    source: HarnessSource,
    (inputs, runs): (&[Vec<u8>], &[Run]),
    suspected: &Bits,
    passed: &Bits,
) -> Result<Result<RuleChecks, String>> {
    let rules = source
        .output_names()
        .into_iter()
        .filter_map(|after| Some((after, fit(runs, suspected, after, &source)?)));
    let worth = |rule: &ShortRule<Literal>| rule.recall * rule.precision;
    let Some((after, rule)) = rules.max_by(|a, b| worth(&a.1).total_cmp(&worth(&b.1))) else {
        return Ok(Err(
            "no short rule about the outputs and the input gives nearly the model's verdicts"
                .to_owned(),
        ));
    };
    let invariant = |clause| Invariant { after: after.to_owned(), claim: Claim::NotAll(clause) };
    let invariants = Vec::from_iter(rule.clauses.into_iter().map(invariant));
    let is_broken = |run: &Run| invariants.iter().any(|it| it.is_broken_by(run));
    let broken = Bits::of(runs.iter().map(is_broken));
    let unbroken = Vec::from_iter(
        inputs.iter().zip(runs).filter(|it| !is_broken(it.1)).map(|it| it.0.clone()),
    );
    let deadline = Deadline::on_signals()?;
    let (lines, refused) = TrialBuilder::open(target, built, &source, &deadline)?
        .fit(invariants.clone(), &unbroken)?;
    if let Some(invariant) = refused.keys().next() {
        return Ok(Err(format!(
            "no form of {:?} compiles in the harness",
            source.name_of(invariant)
        )));
    }
    let [recall, precision] =
        [suspected, &broken].map(|it| broken.shared(suspected) as f64 / it.count().max(1) as f64);
    let (pasted, passing_rejected) = (Pasted::new(&source, &lines), broken.shared(passed));
    Ok(Ok(RuleChecks { source, pasted, recall, precision, passing_rejected }))
}

/// Returns the best rule about the values that runs have right after the last output with the name `after`.
fn fit(
    runs: &[Run],
    suspected: &Bits,
    after: &str,
    source: &HarnessSource,
) -> Option<ShortRule<Literal>> {
    let frames = Vec::from_iter(runs.iter().map(|run| run.frames(after).last()));
    let own = Vec::from_iter(suspected.members().filter_map(|run| frames[run]));
    let sample = Vec::from_iter(own.iter().copied().step_by(own.len().div_ceil(SAMPLED).max(1)));
    let mut statements = Vec::new();
    for claim in claims(&sample, source) {
        let truths = Vec::from_iter(
            frames.iter().map(|frame| frame.and_then(|frame| claim.holds(&|var| frame.get(var)))),
        );
        let literal = |is_true| {
            ((claim.clone(), is_true), Bits::of(truths.iter().map(|it| *it == Some(is_true))))
        };
        statements.extend(
            [false, true].map(literal).into_iter().filter(|(_, runs)| runs.shared(suspected) > 0),
        );
    }
    // A check on the input alone would go on failing once the bug is fixed.
    let is_of_output = |(claim, _): &Literal| claim.vars().iter().any(|var| var.output.is_some());
    let whole = ShortRule::fit(suspected, &statements)
        .filter(|rule| rule.clauses.iter().all(|it| it.iter().any(is_of_output)));
    statements.retain(|(literal, _)| is_of_output(literal));
    whole.or_else(|| ShortRule::fit(suspected, &statements))
}

/// Returns the claims to try about the variables of `frames`. Those with no constant come first, and so win a tie.
fn claims(frames: &[Frame<'_>], source: &HarnessSource) -> Vec<Claim> {
    let vars = BTreeSet::from_iter(
        frames.iter().flat_map(|it| it.vars()).filter(|var| source.can_name(var)),
    );
    let value_of = |var: &Var| frames.iter().find_map(|it| it.get(var));
    // The outputs sort after the input.
    let vars = Vec::from_iter(vars.into_iter().rev().take(MOST_VARS));
    let numbers = Vec::from_iter(vars.iter().filter_map(|var| match value_of(var)? {
        Datum::Int(_) | Datum::Float(_) => Some(Term::Value(var.clone())),
        Datum::Text(_) | Datum::List(_) => Some(Term::Len(var.clone())),
        _ => None,
    }));
    let lists = vars.iter().filter(|var| matches!(value_of(var), Some(Datum::List(_))));
    let mut claims = Vec::new();
    for (nth, one) in vars.iter().enumerate() {
        claims.extend(
            [Shape::Some, Shape::Ok, Shape::Finite, Shape::Ascii]
                .map(|it| Claim::Is(one.clone(), it)),
        );
        claims.extend(
            [Op::Equal, Op::AtMost, Op::Less, Op::AtLeast].map(|op| Claim::Sorted(one.clone(), op)),
        );
        for other in &vars[nth + 1..] {
            claims.push(Claim::Compare(
                Term::Value(one.clone()),
                Op::Equal,
                Term::Value(other.clone()),
            ));
            for how in [
                Part::Permutation,
                Part::Prefix,
                Part::Suffix,
                Part::Within,
                Part::Subset,
                Part::Member,
            ] {
                claims.extend(
                    [(one, other), (other, one)]
                        .map(|(part, whole)| Claim::Part(how, part.clone(), whole.clone())),
                );
            }
        }
    }
    let terms =
        Vec::from_iter(numbers.iter().cloned().chain(lists.map(|it| Term::Each(it.clone()))));
    for (left, right) in terms
        .iter()
        .flat_map(|left| numbers.iter().map(move |right| (left, right)))
        .filter(|it| it.0 != it.1)
    {
        claims.extend(
            [Op::Equal, Op::AtMost, Op::AtLeast]
                .map(|op| Claim::Compare(left.clone(), op, right.clone())),
        );
    }
    for term in &terms {
        let mut limits = BTreeSet::new();
        for frame in frames {
            term.all(&|var| frame.get(var), |value| {
                limits.insert(value.clone());
                (limits.len() < 2 * SAMPLED).then_some(true)
            });
        }
        limits.retain(|it| {
            matches!(it, Datum::Int(_))
                || matches!(it, Datum::Float(bits) if f64::from_bits(*bits).is_finite())
        });
        let zero = limits
            .first()
            .map(|it| if matches!(it, Datum::Int(_)) { Datum::Int(0) } else { Datum::Float(0) });
        let bounds = zero
            .into_iter()
            .chain(limits)
            .flat_map(|it| [Op::AtLeast, Op::AtMost, Op::Equal].map(|op| (op, it.clone())));
        claims.extend(bounds.map(|(op, limit)| Claim::Bound(term.clone(), op, limit)));
    }
    for var in &vars {
        let constants = BTreeSet::from_iter(frames.iter().filter_map(|it| it.get(var)));
        let is_plain = |it: &&Datum| {
            matches!(it, Datum::Bool(_))
                || matches!(it, Datum::Text(it) | Datum::Other(it) if it.len() <= LONGEST_CONSTANT)
        };
        claims.extend(
            constants
                .into_iter()
                .filter(is_plain)
                .map(|it| Claim::Bound(Term::Value(var.clone()), Op::Equal, it.clone())),
        );
    }
    claims
}
