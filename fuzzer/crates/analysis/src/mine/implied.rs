//! Finds the claims that follow from other claims.

use oraclefuzz_runner::invariant::{Claim, Invariant, Op, Part, Shape, Term, Var};

/// Removes from `all` each invariant that the rest imply, and returns the removed ones. They are
/// removed one at a time, so that one of two equivalent invariants stays.
pub fn take(all: &mut Vec<Invariant>) -> Vec<Invariant> {
    let mut implied = Vec::new();
    for at in (0..all.len()).rev() {
        let others = all.iter().enumerate().filter(|it| it.0 != at).map(|it| &it.1.claim);
        // A claim about the value inside an Option or a Result says nothing of the runs that lack that value.
        let own = all[at].claim.wrappers();
        let others = others.filter(|it| it.wrappers().iter().all(|wrapper| own.contains(wrapper)));
        if Known(others.collect()).imply(&all[at].claim) {
            implied.push(all.remove(at));
        }
    }
    implied
}

/// The claims that are taken as true.
struct Known<'a>(Vec<&'a Claim>);

impl Known<'_> {
    /// Returns whether `claim` follows from the known claims.
    fn imply(&self, claim: &Claim) -> bool {
        self.holds_for_a_twin(claim) || self.holds_outside(claim) || match claim {
            Claim::Compare(left, Op::Equal, right) => self.twins().any(|(a, b, _)| {
                let lens = [a, b].map(|var| Term::Len(var.clone()));
                lens.contains(left) && lens.contains(right)
            }),
            Claim::Compare(low, op @ (Op::Less | Op::AtMost), high)
            | Claim::Compare(high, op @ (Op::Greater | Op::AtLeast), low) => {
                let is_strict = matches!(op, Op::Less | Op::Greater);
                let orders = self.orders();
                let from = |low: &Term| Vec::from_iter(orders.iter().filter(|it| it.0 == *low));
                from(low).into_iter().any(|(_, middle, first)| {
                    // An ordering cannot be chained through the items of a list, because the list
                    // may be empty and its items are not one value.
                    let can_chain = !matches!(middle, Term::Each(_));
                    middle == high && (*first || !is_strict)
                        || can_chain && from(middle).iter().any(|it| it.1 == *high && (*first || it.2 || !is_strict))
                }) || self.members().any(|(item, list)| {
                    let swap = |term: &Term| if *term == item { list.clone() } else { term.clone() };
                    orders.iter().any(|it| (&it.0, &it.1) == (&swap(low), &swap(high)) && (it.2 || !is_strict))
                })
            }
            Claim::Bound(term, op @ (Op::AtMost | Op::AtLeast), limit) => {
                let beyond = self.orders().into_iter().filter_map(|(low, high, _)| {
                    let (near, far) = if *op == Op::AtMost { (low, high) } else { (high, low) };
                    (near == *term && !matches!(far, Term::Each(_))).then_some(far)
                });
                let lists = self.members().filter(|it| it.0 == *term).map(|it| it.1);
                beyond.chain(lists).any(|other| self.has(&Claim::Bound(other, *op, limit.clone())))
            }
            Claim::Is(var, Shape::Finite) => [Op::AtMost, Op::AtLeast].iter().all(|side| {
                self.0.iter().any(|it| matches!(it, Claim::Bound(Term::Value(known), op, _) if known == var && op == side))
            }),
            Claim::Part(how @ (Part::Subset | Part::Member), part, whole) => self.0.iter().any(|it| {
                matches!(it, Claim::Part(Part::Subset | Part::Prefix | Part::Suffix, middle, end)
                    if end == whole && self.has(&Claim::Part(*how, part.clone(), middle.clone())))
            }),
            _ => false,
        }
    }

    /// Returns whether `claim` says of the values inside two Options or Results that they are equal, as those are known to be.
    fn holds_outside(&self, claim: &Claim) -> bool {
        let Claim::Compare(left, Op::Equal, right) = claim else { return false };
        let inside = |term: &Term, whole: &Var| {
            let var = term.var();
            var.path
                .strip_prefix(&whole.path)
                .filter(|_| var.is_inside() && var.output == whole.output)
                .map(str::to_owned)
        };
        self.twins().any(|(a, b, is_equal)| {
            is_equal
                && inside(left, a).is_some_and(|it| !it.is_empty() && Some(it) == inside(right, b))
        })
    }

    fn has(&self, claim: &Claim) -> bool {
        self.0.contains(&claim)
    }

    /// Returns each known ordering as its lower term, its higher term, and whether it is strict.
    fn orders(&self) -> Vec<(Term, Term, bool)> {
        let order = |claim: &&Claim| match (*claim).clone() {
            Claim::Compare(low, op @ (Op::Less | Op::AtMost), high)
            | Claim::Compare(high, op @ (Op::Greater | Op::AtLeast), low) => {
                Some((low, high, matches!(op, Op::Less | Op::Greater)))
            }
            Claim::Part(Part::Prefix | Part::Suffix | Part::Within, part, whole) => {
                Some((Term::Len(part), Term::Len(whole), false))
            }
            _ => None,
        };
        self.0.iter().filter_map(order).collect()
    }

    /// Returns pairs of a term whose values are among the items of a list, and the term for that
    /// list's items.
    fn members(&self) -> impl Iterator<Item = (Term, Term)> {
        self.0.iter().filter_map(|claim| match (*claim).clone() {
            Claim::Part(Part::Member, item, list) => Some((Term::Value(item), Term::Each(list))),
            Claim::Part(Part::Subset | Part::Prefix | Part::Suffix, items, list) => {
                Some((Term::Each(items), Term::Each(list)))
            }
            _ => None,
        })
    }

    /// Returns each pair of *twins*: a variable, and an earlier one that it equals or is a
    /// permutation of. The flag says whether the two are equal, and so have the same order too.
    fn twins(&self) -> impl Iterator<Item = (&Var, &Var, bool)> {
        self.0.iter().filter_map(|claim| match claim {
            Claim::Compare(Term::Value(later), Op::Equal, Term::Value(earlier)) => {
                Some((later, earlier, true))
            }
            Claim::Part(Part::Permutation, later, earlier) => Some((later, earlier, false)),
            _ => None,
        })
    }

    /// Returns whether `claim` adds nothing once a variable is replaced by its earlier twin. That
    /// is so if the resulting claim is known, or mentions no output.
    fn holds_for_a_twin(&self, claim: &Claim) -> bool {
        if claim.machine().is_some() {
            return false;
        }
        let needs_order = matches!(
            claim,
            Claim::Sorted(..)
                | Claim::Part(Part::Prefix | Part::Suffix, ..)
                | Claim::Compare(Term::Value(_), Op::Equal, Term::Value(_))
        );
        let twins =
            self.twins().filter(|it| claim.vars().contains(&it.0) && (it.2 || !needs_order));
        twins
            .map(|(later, earlier, _)| renamed(claim, later, earlier))
            .any(|other| self.has(&other) || other.vars().iter().all(|var| var.output.is_none()))
    }
}

/// Returns `claim` with the variable `from` replaced by `to`.
fn renamed(claim: &Claim, from: &Var, to: &Var) -> Claim {
    let var = |var: &Var| if var == from { to } else { var }.clone();
    let term = |term: &Term| match term {
        Term::Value(it) => Term::Value(var(it)),
        Term::Len(it) => Term::Len(var(it)),
        Term::Each(it) => Term::Each(var(it)),
    };
    match claim {
        Claim::Bound(it, op, limit) => Claim::Bound(term(it), *op, limit.clone()),
        Claim::Is(it, shape) => Claim::Is(var(it), *shape),
        Claim::Sorted(it, op) => Claim::Sorted(var(it), *op),
        Claim::Compare(left, op, right) => Claim::Compare(term(left), *op, term(right)),
        Claim::Linear(terms, constant) => {
            Claim::Linear(terms.iter().map(|it| (it.0, term(&it.1))).collect(), *constant)
        }
        Claim::Part(how, part, whole) => Claim::Part(*how, var(part), var(whole)),
        Claim::NotAll(_) | Claim::Follows(_) => claim.clone(),
    }
}

#[cfg(test)]
mod tests {
    use oraclefuzz_runner::invariant::Datum;

    use super::*;

    #[test]
    fn what_follows_from_others_is_taken_and_no_more() {
        let var = |name: &str| Var { output: Some(name.into()), path: String::new() };
        let [a, b, c] = ["a", "b", "c"].map(|name| Term::Value(var(name)));
        let order = |low: &Term, op, high: &Term| Claim::Compare(low.clone(), op, high.clone());
        let claims = [
            order(&a, Op::AtMost, &b),
            order(&b, Op::AtMost, &c),
            order(&a, Op::AtMost, &c),
            Claim::Bound(a.clone(), Op::AtMost, Datum::Int(9)),
            Claim::Bound(b.clone(), Op::AtMost, Datum::Int(9)),
            Claim::Bound(b, Op::AtLeast, Datum::Int(0)),
            Claim::Part(Part::Permutation, var("y"), var("x")),
            order(&Term::Len(var("y")), Op::Equal, &Term::Len(var("x"))),
            Claim::Sorted(var("y"), Op::AtMost),
        ];
        let mut all = Vec::from(claims.map(|claim| Invariant { after: String::new(), claim }));
        let words = |it: Invariant| it.claim.in_words(&|var| var.output.clone().unwrap());
        let taken = Vec::from_iter(take(&mut all).into_iter().map(words));
        assert_eq!(taken, ["length of y = length of x", "a <= 9", "a <= c"]);
    }
}
