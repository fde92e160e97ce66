//! Finds the claims that hold right after one output in every run, and judges whether chance
//! explains them.
//!
//! A *frame* is the state of a run right after that output. A run that repeats the output has
//! several frames.

use std::collections::{BTreeMap, BTreeSet};

use oraclefuzz_runner::invariant::{
    Claim, Datum, Frame, Invariant, Op, Part, Run, Shape, Term, Var,
};

use super::{Reason, linear};

/// A claim is put down to chance unless at least this many frames could have broken it.
const SUPPORT: usize = 20;
/// A relation is put down to chance unless it breaks this often when its values are taken from
/// different runs. The probability that it held in all runs by luck is then under one in a million.
const SHUFFLED_BREAKS: usize = 14;
/// An ordering whose two sides seldom meet must also break in one of this many shuffled frames. The
/// bar is higher because a large value is above most others anyway.
const LOOSE_ONE_IN: usize = 8;
/// An extreme value is a bound only if at least this many frames reach it.
const MIN_HITS: usize = 5;
/// One frame in this many must also reach the extreme, unless its neighbouring values all occur or
/// it is a round number.
const EXTREME_ONE_IN: usize = 50;
/// The number of neighbouring whole values that must all occur.
const NEIGHBOURS: i128 = 8;
/// Once fuzzing has broken this many bounds on one side of a term, no further extreme is taken for
/// a bound there.
const MAX_BROKEN_BOUNDS: usize = 3;
/// The most frames that one run contributes.
const FRAMES_PER_RUN: usize = 16;
/// Variables are looked for in this many frames.
const SAMPLED: usize = 200;
/// The most variables that claims are made about.
const MAX_VARS: usize = 32;
/// A constant is not proposed if its `Debug` form is longer than this.
const LONGEST_CONSTANT: usize = 80;

/// Collects the claims about one output.
struct Inference<'a> {
    /// The output's name.
    after: &'a str,
    frames: Vec<Frame<'a>>,
    /// Each claim that holds, with the reason to drop it if there is one.
    found: Vec<(Claim, Option<Reason>)>,
}

/// Returns the claims that hold right after the output `after` in all `runs`. Each comes with the
/// reason to drop it, if there is one.
///
/// Only variables that `is_usable` accepts are considered. `fallen` holds the invariants that
/// fuzzing has broken.
pub fn at(
    runs: &[Run],
    after: &str,
    is_usable: &dyn Fn(&Var) -> bool,
    fallen: &[Invariant],
) -> Vec<(Claim, Option<Reason>)> {
    let frames = runs.iter().flat_map(|run| run.frames(after).take(FRAMES_PER_RUN)).collect();
    let mut inference = Inference { after, frames, found: Vec::new() };
    let mut vars = inference.vars(is_usable);
    let mut constants = Vec::new();
    vars.retain(|(var, value)| {
        let is_in_constant = var.wrappers().iter().any(|it| constants.contains(&it.outside()));
        let is_constant = is_in_constant || inference.is_constant(var, value);
        constants.extend(is_constant.then(|| var.clone()));
        !is_constant
    });
    let integers = vars.iter().filter_map(|(var, value)| match value {
        Datum::Int(_) => Some(Term::Value(var.clone())),
        Datum::Text(_) | Datum::List(_) => Some(Term::Len(var.clone())),
        _ => None,
    });
    // An equation is found on the frames that have all its terms, so the values inside each Option or Result are taken apart.
    let mut groups = BTreeMap::<Option<Var>, Vec<Term>>::new();
    integers.for_each(|term| groups.entry(term.var().wrappers().pop()).or_default().push(term));
    let mut numbers = groups.remove(&None).unwrap_or_default();
    let (mut equations, plain) = (inference.equations(&mut numbers, 0), numbers.clone());
    for group in groups.into_values() {
        let mut terms = [plain.clone(), group].concat();
        equations.extend(inference.equations(&mut terms, plain.len()));
        numbers.extend(terms.drain(plain.len()..));
    }
    let floats = vars.iter().filter(|it| matches!(it.1, Datum::Float(_)));
    numbers.extend(floats.map(|it| Term::Value(it.0.clone())));
    let lists = Vec::from_iter(
        vars.iter().filter(|it| matches!(it.1, Datum::List(_))).map(|it| Term::Each(it.0.clone())),
    );

    for term in numbers.iter().chain(&lists).filter(|it| it.var().output.as_deref() == Some(after))
    {
        inference.bounds(term, fallen);
    }
    for (var, value) in vars.iter().filter(|it| it.0.output.as_deref() == Some(after)) {
        inference.shapes(var, value);
    }
    for (left, right) in
        numbers.iter().flat_map(|left| numbers.iter().map(move |right| (left, right)))
    {
        // If the difference of the two is a third term, a bound on that term's sign says the same
        // as their order.
        let is_pair = equations.iter().any(|it| {
            let times = |term| it.iter().find(|(_, known)| known == term).map(|(times, _)| *times);
            it.len() == 3 && times(left).zip(times(right)).is_some_and(|(a, b)| a == -b)
        });
        if left != right && !is_pair {
            inference.first_of(
                [Op::Less, Op::AtMost].map(|op| Claim::Compare(left.clone(), op, right.clone())),
            );
        }
    }
    for (list, number) in
        lists.iter().flat_map(|list| numbers.iter().map(move |number| (list, number)))
    {
        for ops in [[Op::Less, Op::AtMost], [Op::Greater, Op::AtLeast]] {
            inference.first_of(ops.map(|op| Claim::Compare(list.clone(), op, number.clone())));
        }
    }
    for (nth, (later, value)) in vars.iter().enumerate() {
        for (earlier, _) in &vars[..nth] {
            let (one, other) = (Term::Value(later.clone()), Term::Value(earlier.clone()));
            if !matches!(value, Datum::Int(_))
                && inference.offer(Claim::Compare(one, Op::Equal, other))
            {
                continue;
            }
            let is_permutation =
                inference.offer(Claim::Part(Part::Permutation, later.clone(), earlier.clone()));
            for (part, whole) in
                [(later, earlier), (earlier, later)].into_iter().filter(|_| !is_permutation)
            {
                let claim = |how| Claim::Part(how, part.clone(), whole.clone());
                if !(inference.offer(claim(Part::Prefix)) | inference.offer(claim(Part::Suffix))) {
                    inference.first_of(
                        [Part::Within, Part::Subset, Part::Member, Part::MemberUnlessEmpty]
                            .map(claim),
                    );
                }
            }
        }
    }
    inference.found
}

impl<'a> Inference<'a> {
    /// Returns the variables that most frames have, or that lie inside an Option or a Result, and that always have the same
    /// type. Each comes with one of its values.
    fn vars(&self, is_usable: &dyn Fn(&Var) -> bool) -> Vec<(Var, &'a Datum)> {
        let spread = self.frames.iter().step_by(self.frames.len().div_ceil(SAMPLED).max(1));
        let mut seen = BTreeSet::new();
        let mut vars = Vec::from_iter(
            spread.flat_map(|it| it.vars()).filter(|it| is_usable(it) && seen.insert(it.clone())),
        );
        vars.sort_by_key(|var| (var.output.is_some(), var.output.as_deref() == Some(self.after)));
        let typed = |var: Var| {
            let values = Vec::from_iter(self.frames.iter().filter_map(|frame| frame.get(&var)));
            let is_common =
                2 * values.len() > self.frames.len() || var.is_inside() && values.len() >= SUPPORT;
            let is_sound = is_common && values.iter().all(|it| it.is_like(values[0]));
            is_sound.then(|| (var, values[0]))
        };
        let mut vars = Vec::from_iter(vars.into_iter().filter_map(typed));
        vars.split_off(vars.len().saturating_sub(MAX_VARS))
    }

    /// Returns the number of frames in which `var` has a value that the predicate accepts.
    fn count(&self, var: &Var, is_it: impl Fn(&Datum) -> bool) -> usize {
        self.frames.iter().filter_map(|frame| frame.get(var)).filter(|it| is_it(it)).count()
    }

    /// Returns whether `var` always has this `value`, and offers that as a claim if the value is
    /// short.
    fn is_constant(&mut self, var: &Var, value: &Datum) -> bool {
        let is_constant = self.count(var, |it| it != value) == 0;
        if is_constant && format!("{value:?}").len() <= LONGEST_CONSTANT {
            self.offer(Claim::Bound(Term::Value(var.clone()), Op::Equal, value.clone()));
        }
        is_constant
    }

    /// Offers an equation for each term that earlier terms determine. Returns each significant
    /// equation as a list of multiples whose sum is constant.
    ///
    /// A term that is constant, or only restates one other term, is removed from `terms`. The first `settled` terms have been
    /// through this already.
    fn equations(&mut self, terms: &mut Vec<Term>, settled: usize) -> Vec<Vec<(i64, Term)>> {
        let row = |frame: &Frame<'a>| {
            terms.iter().map(|it| it.integer(&|var| frame.get(var))).collect::<Option<Vec<_>>>()
        };
        let rows = Vec::from_iter(self.frames.iter().filter_map(row));
        let columns =
            Vec::from_iter((0..terms.len()).map(|at| rows.iter().map(|row| row[at]).collect()));
        let (mut all, mut restating) = (Vec::new(), Vec::new());
        for found in linear::equations(&columns).into_iter().filter(|it| it.column >= settled) {
            let defined = terms[found.column].clone();
            let others = found.others.iter().map(|&(times, at)| (times, terms[at].clone()));
            let multiples =
                Vec::from_iter([(found.times, defined.clone())].into_iter().chain(others));
            let claim = match (&multiples[..], found.constant) {
                ([_], constant) => {
                    Claim::Bound(defined.clone(), Op::Equal, Datum::Int(constant.into()))
                }
                ([(1, _), (1, other)], 0) => {
                    Claim::Compare(defined.clone(), Op::Equal, other.clone())
                }
                _ => Claim::Linear(multiples.clone(), found.constant),
            };
            if self.assess(&claim) == Some(None) {
                restating.extend((multiples.len() <= 2).then_some(defined));
                let signed = |(nth, (times, term)): (usize, (i64, Term))| {
                    (if nth == 0 { -times } else { times }, term)
                };
                all.push(multiples.into_iter().enumerate().map(signed).collect());
            }
            self.offer(claim);
        }
        terms.retain(|term| !restating.contains(term));
        all
    }

    /// Offers a lower and an upper bound on `term`. Where the extreme value is no firm bound, the
    /// term's sign is offered instead.
    fn bounds(&mut self, term: &Term, fallen: &[Invariant]) {
        // Maps each value to the last frame that had it, and the number of frames that had it.
        let mut counts = BTreeMap::<Datum, (usize, usize)>::new();
        for (nth, frame) in (1..).zip(&self.frames) {
            term.all(&|var| frame.get(var), |value| {
                let (last, runs) =
                    counts.entry(number(value).and(Some(value.clone()))?).or_default();
                (*last, *runs) = (nth, *runs + usize::from(*last != nth));
                Some(true)
            });
        }
        let is_len = matches!(term, Term::Len(_));
        for (op, sign) in [(Op::AtLeast, -1), (Op::AtMost, 1)] {
            let size = |value: &Datum| sign as f64 * number(value).unwrap_or_default();
            let Some((limit, &(_, hits))) =
                counts.iter().max_by(|a, b| size(a.0).total_cmp(&size(b.0)))
            else {
                continue;
            };
            let has_moved = |it: &&Invariant| matches!(&it.claim, Claim::Bound(known, side, _) if known == term && *side == op);
            // Values that thin out towards their extreme are likely to pass it some day. A real
            // limit is reached often, or has no gaps before it.
            let is_limit = hits * EXTREME_ONE_IN >= self.frames.len()
                || matches!(*limit, Datum::Int(limit)
                if limit != -sign && (1..=NEIGHBOURS).all(|by| counts.contains_key(&Datum::Int(limit.saturating_sub(sign * by)))));
            // An extreme that is a whole number, among values that are mostly fractions, is no
            // accident.
            let fractions = counts.keys().filter(|it| size(it).fract() != 0.0).count();
            let is_round = size(limit).fract() == 0.0 && 2 * fractions > counts.len();
            // An extreme beyond 2⁵³ is taken to be a limit of the value's type.
            let is_firm = hits >= MIN_HITS
                && (is_limit || is_round)
                && size(limit).abs() < 2_f64.powi(53)
                && fallen.iter().filter(has_moved).count() < MAX_BROKEN_BOUNDS;
            let zero = if matches!(limit, Datum::Int(_)) { Datum::Int(0) } else { Datum::Float(0) };
            if size(limit) != 0.0 {
                let claim = Claim::Bound(term.clone(), op, limit.clone());
                if !is_firm {
                    self.found.push((claim, Some(Reason::Chance)));
                } else if self.offer(claim) {
                    continue;
                }
            }
            // A proportion may come close to 1 and never reach it.
            if (0.9..1.0).contains(&size(limit)) && fractions >= SUPPORT {
                self.offer(Claim::Bound(term.clone(), op, Datum::Float((sign as f64).to_bits())));
            }
            if size(limit) <= 0.0 && (is_firm || counts.len() >= SUPPORT) && !is_len {
                self.offer(Claim::Bound(term.clone(), op, zero));
            }
        }
    }

    /// Offers claims about the form of one value, such as that it is `Some` or is sorted.
    fn shapes(&mut self, var: &Var, value: &Datum) {
        self.first_of(
            [Shape::Some, Shape::Ok, Shape::Ascii, Shape::Finite]
                .map(|it| Claim::Is(var.clone(), it)),
        );
        if matches!(value, Datum::List(_)) {
            let ops = [Op::Less, Op::Greater, Op::Equal, Op::AtMost, Op::AtLeast];
            self.first_of(ops.map(|op| Claim::Sorted(var.clone(), op)));
        }
    }

    /// Offers `claims` in order, until one of them holds and is more than chance.
    fn first_of(&mut self, claims: impl IntoIterator<Item = Claim>) {
        let _ = claims.into_iter().any(|claim| self.offer(claim));
    }

    /// Records `claim` if it is about this output and holds. Returns whether it was recorded and is
    /// more than chance.
    fn offer(&mut self, claim: Claim) -> bool {
        let is_own = claim.vars().iter().any(|var| var.output.as_deref() == Some(self.after));
        let Some(reason) = is_own.then(|| self.assess(&claim)).flatten() else { return false };
        self.found.push((claim, reason));
        reason.is_none()
    }

    /// Returns whether `claim` is an ordering whose two sides are hardly ever equal or adjacent.
    fn is_loose(&self, claim: &Claim) -> bool {
        let Claim::Compare(left, Op::Less | Op::AtMost | Op::AtLeast | Op::Greater, right) = claim
        else {
            return false;
        };
        let mut meetings = BTreeSet::new();
        for frame in &self.frames {
            let get = &|var: &Var| frame.get(var);
            right.all(get, |right| left.all(get, |left| {
                let is_next = matches!((left, right), (Datum::Int(a), Datum::Int(b)) if a.abs_diff(*b) == 1);
                meetings.extend((left == right || is_next).then(|| right.clone()));
                Some(true)
            }));
        }
        meetings.len() < MIN_HITS
    }

    /// Returns `None` if `claim` does not hold. Otherwise it returns the reason to drop the claim,
    /// if there is one.
    fn assess(&self, claim: &Claim) -> Option<Option<Reason>> {
        let mut held = 0;
        for frame in &self.frames {
            match claim.holds(&|var| frame.get(var)) {
                Some(false) => return None,
                Some(true) => held += 1,
                // The claim does not fit the type of these values. It may still have held in other
                // frames, since an empty list is sorted whatever its type.
                None if claim.vars().iter().all(|var| frame.get(var).is_some()) => return None,
                None => {}
            }
        }
        let vars = claim.vars();
        let is_significant = match claim {
            Claim::Sorted(var, _) => {
                self.count(var, |it| matches!(it, Datum::List(items) if items.len() > 1)) >= SUPPORT
            }
            Claim::Is(var, Shape::Ascii) => {
                self.count(var, |it| *it != Datum::Text(String::new())) >= SUPPORT
            }
            _ if vars.iter().all(|var| *var == vars[0]) => true,
            _ if self.is_loose(claim) => {
                let mut seen = BTreeSet::new();
                let is_new = |frame: &Frame<'a>| {
                    seen.insert(Vec::from_iter(vars.iter().map(|var| frame.get(var))))
                };
                let distinct = Vec::from_iter(self.frames.iter().copied().filter(is_new));
                shuffled_breaks(claim, &distinct)
                    >= SHUFFLED_BREAKS.max(distinct.len() / LOOSE_ONE_IN)
            }
            _ => shuffled_breaks(claim, &self.frames) >= SHUFFLED_BREAKS,
        };
        (held > 0).then(|| (held < SUPPORT || !is_significant).then_some(Reason::Chance))
    }
}

fn number(value: &Datum) -> Option<f64> {
    match *value {
        Datum::Int(value) => Some(value as f64),
        Datum::Float(bits) => Some(f64::from_bits(bits)),
        _ => None,
    }
}

/// Counts how often `claim` breaks when its first variable comes from one of `frames`, and the
/// other variables from a frame that is picked at random.
fn shuffled_breaks(claim: &Claim, frames: &[Frame<'_>]) -> usize {
    let first = claim.vars()[0];
    let breaks = |(nth, frame): &(u64, &Frame<'_>)| {
        let other = frames[xxhash_rust::xxh3::xxh3_64(&nth.to_le_bytes()) as usize % frames.len()];
        claim.holds(&|var| if var == first { frame.get(var) } else { other.get(var) })
            == Some(false)
    };
    (0..).zip(frames).filter(breaks).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is proposed for the output `y`, given its text for each input.
    fn proposed(
        inputs: impl Iterator<Item = (i64, i64)>,
        y: impl Fn(i64, i64) -> String,
    ) -> Vec<String> {
        let runs = Vec::from_iter(
            inputs.map(|(a, b)| Run::new(&format!("({a}, {b})"), [("y", &*y(a, b))].into_iter())),
        );
        let name = |var: &Var| format!("{}{}", var.output.as_deref().unwrap_or("x"), var.path);
        let kept = at(&runs, "y", &|_| true, &[]).into_iter().filter(|it| it.1.is_none());
        kept.map(|(claim, _)| claim.in_words(&name)).collect()
    }

    fn grid() -> impl Iterator<Item = (i64, i64)> {
        (-10..10).flat_map(|a| (100..120).map(move |b| (a, b)))
    }

    #[test]
    fn a_bound_that_one_run_reaches_is_only_a_sign() {
        assert_eq!(
            proposed(grid(), |a, b| (b - 2 * a + 1).to_string()),
            ["y = x.1 + 1 - 2 * x.0", "y >= 0"]
        );
    }

    #[test]
    fn an_order_that_the_ranges_explain_is_chance() {
        assert_eq!(proposed(grid(), |a, _| a.clamp(-3, 4).to_string()), ["y >= -3", "y <= 4"]);
    }

    #[test]
    fn the_values_inside_a_result_have_invariants_of_their_own() {
        let y = |a: i64, b: i64| {
            if a < 5 { format!("Ok(Some({}))", b - 2 * a) } else { format!("Err({})", a.min(7)) }
        };
        assert_eq!(
            proposed(grid(), y),
            [
                "y.unwrap().unwrap() = x.1 - 2 * x.0",
                "y.unwrap().unwrap() >= 0",
                "y.unwrap_err() >= 5",
                "y.unwrap_err() <= 7",
                "y.unwrap() is Some"
            ]
        );
    }

    #[test]
    fn a_few_runs_show_nothing() {
        assert_eq!(proposed(grid().take(5), |_, _| "7".into()), [""; 0]);
        assert_eq!(proposed(grid(), |_, _| "7".into()), ["y = 7"]);
    }
}
