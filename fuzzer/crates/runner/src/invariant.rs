//! Defines invariants over a run's input and its `output!` values, and checks whether they hold.

mod datum;
mod machine;
mod wording;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

pub use self::datum::{Datum, Frame, Run};
pub use self::machine::{Event, Events, Machine, Transition};
pub use self::wording::Cast;

/// An invariant that `mine` proposed, and that campaigns watch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watched {
    /// The name of the invariant's `check!`. A harness that has an oracle of this name has adopted
    /// the invariant.
    pub name: String,
    pub invariant: Invariant,
}

/// Names one value in a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Var {
    /// The name of the output that holds the value, or `None` if the input holds it.
    pub output: Option<String>,
    /// The fields that lead to the value, such as `.0.size`. The steps into an Option or a Result are written as the calls
    /// [`UNWRAP`] and [`UNWRAP_ERR`].
    pub path: String,
}

const UNWRAP: &str = ".unwrap()";
const UNWRAP_ERR: &str = ".unwrap_err()";

impl Var {
    fn up_to(&self, end: usize) -> Self {
        Self { output: self.output.clone(), path: self.path[..end].to_owned() }
    }

    /// Returns whether the value lies inside an Option or a Result, so that a run may lack it.
    pub fn is_inside(&self) -> bool {
        self.path.contains(')')
    }

    /// Returns the variable for the content of each Option or Result on the way to the value, the outermost first.
    pub fn wrappers(&self) -> Vec<Self> {
        self.path.match_indices(')').map(|(at, _)| self.up_to(at + 1)).collect()
    }

    /// For one of the [wrappers](Self::wrappers), returns whether it is a Result's error.
    pub fn is_error(&self) -> bool {
        self.path.ends_with(UNWRAP_ERR)
    }

    /// For one of the wrappers, returns the Option or the Result itself.
    pub fn outside(&self) -> Self {
        self.up_to(self.path.rfind('.').unwrap_or_default())
    }

    /// Returns the outermost Option or Result on the way to the value, or else the variable itself.
    pub fn outermost(&self) -> Self {
        self.wrappers().first().map_or_else(|| self.clone(), Self::outside)
    }
}

/// One side of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Term {
    Value(Var),
    /// The length of a list, or of a text in bytes.
    Len(Var),
    /// Every item of a list.
    Each(Var),
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Op {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

/// A property of one value, which `Claim::Is` tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shape {
    Some,
    Ok,
    Ascii,
    Finite,
}

/// How one value, the part, relates to another, the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Prefix,
    Suffix,
    /// The part occurs in the whole in one piece.
    Within,
    /// The part has the same items as the whole, and each as often.
    Permutation,
    /// Each item of the part is in the whole.
    Subset,
    /// The part is an item of the whole.
    Member,
    MemberUnlessEmpty,
}

/// A statement about the values of a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Claim {
    /// Compares a term with a constant.
    Bound(Term, Op, Datum),
    Is(Var, Shape),
    /// Compares each item of a list with the next item.
    Sorted(Var, Op),
    /// Compares two terms. Only the first may be `Each`.
    Compare(Term, Op, Term),
    /// An equation of terms with their factors. The first product equals the sum of the other
    /// products and the constant.
    Linear(Vec<(i64, Term)>, i64),
    /// Relates the first value, as the part, to the second, as the whole.
    Part(Part, Var, Var),
    /// Says that these claims are never all as true or as false as is given beside them.
    NotAll(Vec<(Claim, bool)>),
    /// Says that the events of a whole run follow a state machine.
    Follows(Machine),
}

/// A claim, and the point of a run at which it holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Invariant {
    /// The claim holds right after each `output!` of this name.
    pub after: String,
    pub claim: Claim,
}

impl Invariant {
    /// Returns the claim's variables that come from the input, or from any output but `after`.
    pub fn earlier_vars(&self) -> impl Iterator<Item = &Var> {
        self.claim.vars().into_iter().filter(|var| var.output.as_ref() != Some(&self.after))
    }

    /// Returns whether the claim is false at any `output!` in `run` that it follows.
    pub fn is_broken_by(&self, run: &Run) -> bool {
        match self.claim.machine() {
            Some(machine) => machine.is_broken_by(run),
            None => run
                .frames(&self.after)
                .any(|frame| self.claim.holds(&|var| frame.get(var)) == Some(false)),
        }
    }
}

/// Gives the value of each variable that a run has.
pub type Lookup<'a> = dyn Fn(&Var) -> Option<&'a Datum> + 'a;

impl Term {
    pub fn var(&self) -> &Var {
        let (Self::Value(var) | Self::Len(var) | Self::Each(var)) = self;
        var
    }

    /// Returns whether `test` is true of the term's value, or of every item for `Each`. Returns
    /// `None` if the value is missing or has the wrong type.
    pub fn all(
        &self,
        get: &Lookup<'_>,
        mut test: impl FnMut(&Datum) -> Option<bool>,
    ) -> Option<bool> {
        match (self, get(self.var())?) {
            (Self::Value(_), value) => test(value),
            (Self::Len(_), Datum::Text(text)) => test(&Datum::Int(text.len() as i128)),
            (Self::Len(_), Datum::List(items)) => test(&Datum::Int(items.len() as i128)),
            (Self::Each(_), Datum::List(items)) => {
                items.iter().try_fold(true, |all, item| Some(all && test(item)?))
            }
            _ => None,
        }
    }

    /// Returns the term's value, if that is an integer.
    pub fn integer(&self, get: &Lookup<'_>) -> Option<i128> {
        let mut found = None;
        self.all(get, |value| {
            found = if let Datum::Int(value) = value { Some(*value) } else { None };
            Some(true)
        });
        found
    }
}

impl Op {
    fn test(self, left: &Datum, right: &Datum) -> Option<bool> {
        let order = match (left, right) {
            (Datum::Float(a), Datum::Float(b)) => {
                f64::from_bits(*a).partial_cmp(&f64::from_bits(*b))
            }
            (Datum::Int(_), Datum::Int(_)) | (Datum::Text(_), Datum::Text(_)) => {
                Some(left.cmp(right))
            }
            _ => return (self == Self::Equal && left.is_like(right)).then(|| left == right),
        };
        Some(order.is_some_and(match self {
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Equal => Ordering::is_eq,
            Self::AtLeast => Ordering::is_ge,
            Self::Greater => Ordering::is_gt,
        }))
    }
}

impl Part {
    fn test(self, part: &Datum, whole: &Datum) -> Option<bool> {
        fn sorted(items: &[Datum]) -> Vec<&Datum> {
            let mut items = Vec::from_iter(items);
            items.sort_unstable();
            items
        }
        use Datum::{List, Text};
        Some(match (self, part, whole) {
            (Self::Prefix, Text(part), Text(whole)) => whole.starts_with(part),
            (Self::Suffix, Text(part), Text(whole)) => whole.ends_with(part),
            (Self::Within, Text(part), Text(whole)) => whole.contains(part),
            (Self::Prefix, List(part), List(whole)) => whole.starts_with(part),
            (Self::Suffix, List(part), List(whole)) => whole.ends_with(part),
            (Self::Within, List(part), List(whole)) => {
                part.is_empty() || whole.windows(part.len()).any(|it| it == part)
            }
            (Self::Permutation, List(part), List(whole)) => {
                part.len() == whole.len() && sorted(part) == sorted(whole)
            }
            (Self::Subset, List(part), List(whole)) => {
                let whole = sorted(whole);
                part.iter().all(|item| whole.binary_search(&item).is_ok())
            }
            (Self::Member, part, List(whole)) => whole.contains(part),
            (Self::MemberUnlessEmpty, part, List(whole)) => {
                whole.is_empty() || whole.contains(part)
            }
            _ => return None,
        })
    }
}

impl Claim {
    /// Returns whether the claim holds, or `None` if a value is missing or has the wrong type.
    pub fn holds(&self, get: &Lookup<'_>) -> Option<bool> {
        match self {
            Self::Bound(term, op, limit) => term.all(get, |value| op.test(value, limit)),
            Self::Is(var, shape) => match (shape, get(var)?) {
                (Shape::Some, Datum::Other(text)) => Some(text.starts_with("Some(")),
                (Shape::Ok, Datum::Other(text)) => Some(text.starts_with("Ok(")),
                (Shape::Ascii, Datum::Text(text)) => Some(text.is_ascii()),
                (Shape::Finite, Datum::Float(bits)) => Some(f64::from_bits(*bits).is_finite()),
                _ => None,
            },
            Self::Sorted(var, op) => {
                let Datum::List(items) = get(var)? else { return None };
                items
                    .windows(2)
                    .try_fold(true, |all, pair| Some(all && op.test(&pair[0], &pair[1])?))
            }
            Self::Compare(left, op, right) => {
                right.all(get, |right| left.all(get, |left| op.test(left, right)))
            }
            Self::Linear(terms, constant) => {
                let mut sum = Some(i128::from(*constant));
                for (nth, (times, term)) in terms.iter().enumerate() {
                    let times = i128::from(*times) * if nth == 0 { -1 } else { 1 };
                    let product = term.integer(get)?.checked_mul(times);
                    sum = sum.zip(product).and_then(|(sum, product)| sum.checked_add(product));
                }
                Some(sum == Some(0))
            }
            Self::Part(how, part, whole) => how.test(get(part)?, get(whole)?),
            Self::NotAll(claims) => claims.iter().try_fold(false, |holds, (claim, is_true)| {
                Some(holds | (claim.holds(get)? != *is_true))
            }),
            Self::Follows(_) => None,
        }
    }

    pub fn machine(&self) -> Option<&Machine> {
        if let Self::Follows(machine) = self { Some(machine) } else { None }
    }

    /// Returns the [wrappers](Var::wrappers) of all the claim's variables, each once and after those around it.
    pub fn wrappers(&self) -> Vec<Var> {
        std::collections::BTreeSet::from_iter(self.vars().into_iter().flat_map(Var::wrappers))
            .into_iter()
            .collect()
    }

    pub fn vars(&self) -> Vec<&Var> {
        match self {
            Self::Bound(term, ..) => vec![term.var()],
            Self::Is(var, _) | Self::Sorted(var, _) => vec![var],
            Self::Compare(left, _, right) => vec![left.var(), right.var()],
            Self::Linear(terms, _) => terms.iter().map(|(_, term)| term.var()).collect(),
            Self::Part(_, part, whole) => vec![part, whole],
            Self::NotAll(claims) => claims.iter().flat_map(|(claim, _)| claim.vars()).collect(),
            Self::Follows(Machine { events, .. }) => {
                events.call.iter().chain([&events.value]).collect()
            }
        }
    }
}
