//! Draws the rules of a committee by Gibbs sampling: it changes one fact of a rule at a time.
//!
//! A *literal* is a fact or its negation. A *mask* has one bit for each labelled run.

use ahash::AHashMap;
use fastrand::Rng;

use super::{Answer, MOST_ANSWERS, Rule};
use crate::bits::Bits;
use crate::facts::Facts;
use crate::jumps::Jumps;

/// The most clauses of a rule, and the most literals of a clause.
const MOST: usize = 3;
/// Each chain starts from an empty rule, and takes this many steps. Every third rule of its second half joins the committee.
const CHAINS: usize = 12;
const STEPS: usize = 60;
/// The number of literals that one step chooses among.
const TRIES: usize = 48;
/// Each label that a rule contradicts makes it this much less likely.
const MISTAKE: f64 = 0.006;
/// The chains do not meet, so each such label also multiplies a rule's votes by this.
const VOTES_OF_MISTAKE: f32 = 0.3;
/// The prior odds of one more literal in a clause, and of one more clause.
const LITERAL_ODDS: f64 = 5.0;
const CLAUSE_ODDS: f64 = 0.5;
/// The share of runs that is most likely to fail, and the width of that belief.
const USUAL_SHARE: (f32, f32) = (0.02, 0.9);
/// Even a share far from the usual one keeps this much belief, so that labels can overrule it.
const LEAST_BELIEF: f64 = 1e-4;

/// The position of a fact's entry, and whether the fact must be true.
type Literal = (usize, bool);
type Clause = [Option<Literal>; MOST];

/// A rule in the making. A clause with no literal calls no run failing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draft([Clause; MOST]);

/// Returns the runs that meet all the literals of `clause`.
fn meeting(clause: &Clause, facts: &Facts) -> Bits {
    let mut runs = Bits::all(facts.runs);
    clause
        .iter()
        .flatten()
        .for_each(|&(entry, is_true)| runs.keep(&facts.entries[entry].runs, is_true));
    runs
}

fn is_empty(clause: &Clause) -> bool {
    clause.iter().all(Option::is_none)
}

impl Draft {
    fn filled(&self) -> impl Iterator<Item = &Clause> {
        self.0.iter().filter(|it| !is_empty(it))
    }

    /// Returns the runs of the pool that the rule calls failing.
    pub fn runs(&self, facts: &Facts) -> Bits {
        let mut runs = Bits::none(facts.runs);
        self.filled().for_each(|clause| runs.add(&meeting(clause, facts)));
        runs
    }

    pub fn clauses(&self, facts: &Facts) -> Rule {
        let fact = |&(entry, is_true): &Literal| {
            let fact = facts.entries[entry].fact;
            if is_true { fact } else { fact.negated() }
        };
        self.filled().map(|clause| clause.iter().flatten().map(fact).collect()).collect()
    }

    /// Returns the places that a step may change: each literal, one free place of each clause, and one new clause.
    fn places(&self) -> Vec<(usize, usize)> {
        let new = self.0.iter().position(is_empty);
        let all = (0..MOST).flat_map(|clause| (0..MOST).map(move |at| (clause, at)));
        let is_open = |&(clause, at): &(usize, usize)| {
            let own = &self.0[clause];
            let is_first_free = own.iter().position(Option::is_none) == Some(at);
            own[at].is_some() || is_first_free && (!is_empty(own) || new == Some(clause))
        };
        all.filter(is_open).collect()
    }
}

/// The literals that have one mask, which the labels cannot tell apart.
struct Group {
    mask: u128,
    /// Each literal, after the sum of the priors up to and including its own.
    literals: Vec<(f32, Literal)>,
    prior: f32,
}

pub struct Sampler<'a> {
    facts: &'a Facts,
    /// For each entry, the labelled runs that its fact is true of.
    masks: Vec<u128>,
    /// The mask of all labelled runs, and that of the failing ones.
    all: u128,
    failing: u128,
    /// The groups of the literals that are true of some failing run.
    groups: Vec<Group>,
    /// The likelihood of a rule, by the number of labels that it contradicts.
    likelihoods: Vec<f64>,
}

impl<'a> Sampler<'a> {
    pub fn new(facts: &'a Facts, answers: &[Answer<'_>]) -> Self {
        let (mut masks, mut all, mut failing) = (vec![0; facts.entries.len()], 0, 0);
        for (nth, answer) in answers.iter().take(MOST_ANSWERS).enumerate() {
            answer.entries.members().for_each(|entry| masks[entry] |= 1 << nth);
            (all, failing) = (all | 1 << nth, failing | u128::from(answer.fails) << nth);
        }
        let likelihoods =
            (0..=MOST_ANSWERS as i32).map(|mistakes| MISTAKE.powi(mistakes)).collect();
        let mut sampler = Self { facts, masks, all, failing, groups: Vec::new(), likelihoods };
        // A clause joins common facts as well as rare ones, so the priors are flattened in favour of those.
        let priors = Vec::from_iter(
            facts.entries.iter().map(|it| it.prior.powf(0.8) * (it.size as f32).powf(0.25)),
        );
        let (total, mut positions) = (priors.iter().sum::<f32>(), AHashMap::new());
        let entries = (0..priors.len()).filter(|&at| facts.entries[at].fact.key != Jumps::KEY);
        for literal in entries.flat_map(|entry| [(entry, true), (entry, false)]) {
            let mask = sampler.mask_of(literal);
            if mask & failing != 0 {
                let at = *positions.entry(mask).or_insert_with(|| {
                    sampler.groups.push(Group { mask, literals: Vec::new(), prior: 0.0 });
                    sampler.groups.len() - 1
                });
                let group = &mut sampler.groups[at];
                group.prior += priors[literal.0] / total;
                group.literals.push((group.prior, literal));
            }
        }
        sampler
    }

    /// Returns the rules of a committee, each with its share of the votes.
    pub fn draw(&self, rng: &mut Rng) -> Vec<(Draft, f32)> {
        let mut drawn = Vec::new();
        for _ in (0..CHAINS).filter(|_| !self.groups.is_empty()) {
            let mut draft = Draft::default();
            for step in 0..STEPS {
                self.step(&mut draft, rng);
                if step >= STEPS / 2 && step % 3 == 2 {
                    drawn.push((draft, (self.mask_of_rule(&draft) ^ self.failing).count_ones()));
                }
            }
        }
        let fewest = drawn.iter().map(|it| it.1).min().unwrap_or_default();
        let votes = |mistakes: u32| VOTES_OF_MISTAKE.powi((mistakes - fewest) as i32);
        let total: f32 = drawn.iter().map(|it| votes(it.1)).sum();
        drawn.into_iter().map(|(draft, mistakes)| (draft, votes(mistakes) / total)).collect()
    }

    fn mask_of(&self, (entry, is_true): Literal) -> u128 {
        if is_true { self.masks[entry] } else { !self.masks[entry] & self.all }
    }

    fn mask_of_clause(&self, clause: &Clause) -> u128 {
        clause.iter().flatten().fold(self.all, |mask, literal| mask & self.mask_of(*literal))
    }

    fn mask_of_rule(&self, draft: &Draft) -> u128 {
        draft.filled().fold(0, |mask, clause| mask | self.mask_of_clause(clause))
    }

    /// Fills one place of `draft` anew, or leaves it free. Literals are tried by their priors and by the labels, which is cheap.
    /// Only those that are tried are then weighed by the share of the pool that the rule would call failing.
    fn step(&self, draft: &mut Draft, rng: &mut Rng) {
        let (facts, places) = (self.facts, draft.places());
        let (clause, at) = places[rng.usize(..places.len())];
        let old = draft.0[clause][at].take();
        let (own, mut others) = (draft.0[clause], *draft);
        others.0[clause] = Clause::default();
        let (failing_anyway, mask_anyway) = (others.runs(facts), self.mask_of_rule(&others));
        let (mut at_stake, mask_at_stake) = (meeting(&own, facts), self.mask_of_clause(&own));
        at_stake.keep(&failing_anyway, false);
        let (anyway, most) = (failing_anyway.count(), at_stake.count());

        let likelihood = |mask: u128| {
            self.likelihoods
                [((mask_anyway | mask_at_stake & mask) ^ self.failing).count_ones() as usize]
        };
        let belief = |more: usize| {
            f64::from(facts.belief_in(anyway + more, USUAL_SHARE.0, USUAL_SHARE.1)) + LEAST_BELIEF
        };
        let mut total = 0.0;
        let sums = Vec::from_iter(self.groups.iter().map(|group| {
            total += f64::from(group.prior) * likelihood(group.mask);
            total
        }));
        let (mut sum, odds) = match is_empty(&own) {
            true => (likelihood(0) * belief(0), CLAUSE_ODDS),
            false => (likelihood(self.all) * belief(most), LITERAL_ODDS),
        };
        for nth in 0..TRIES {
            let literal = old.filter(|_| nth == 0).unwrap_or_else(|| {
                let drawn = rng.f64() * total;
                let Group { literals, prior, .. } =
                    &self.groups[sums.partition_point(|it| *it < drawn).min(sums.len() - 1)];
                let drawn = rng.f32() * prior;
                literals[literals.partition_point(|it| it.0 < drawn).min(literals.len() - 1)].1
            });
            let shared = at_stake.shared(&facts.entries[literal.0].runs);
            let weight = odds * total / TRIES as f64
                * belief(if literal.1 { shared } else { most - shared });
            sum += weight;
            if rng.f64() * sum < weight {
                draft.0[clause][at] = Some(literal);
            }
        }
    }
}
