//! The laws of `Eq`, `Hash` and `Ord`, and of printing and parsing.

use std::cmp::Ordering;
use std::fmt::{Debug, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use super::Law;
use crate::subject;

/// Judges that two values are equal. Two values that both hold a NaN are compared by their `Debug` text.
pub fn same<T: PartialEq + Debug + ?Sized>(left: &T, right: &T) -> Law {
    let has_nan = |value: &T| !value.eq(value);
    let is_same = left == right
        || has_nan(left) && has_nan(right) && format!("{left:?}") == format!("{right:?}");
    Some(if is_same { Ok(()) } else { Err(format!("{left:?} is not {right:?}")) })
}

/// Judges that every rule holds. Each rule comes with the words that say how it is broken.
pub(super) fn all_of(rules: &[(bool, &str)], values: &dyn Debug) -> Law {
    let broken = rules.iter().find(|(holds, _)| !holds);
    Some(broken.map_or(Ok(()), |(_, how)| Err(format!("{how}, for {values:?}"))))
}

/// Judges that equal values have equal hashes, and that `==` is reflexive, symmetric and the opposite of `!=`.
pub fn hash<T: Eq + Hash + Debug + ?Sized>(a: &T, b: &T) -> Law {
    let hash_of = |value: &T| {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        hasher.finish()
    };
    let (aa, ab, ba, differ, hashes) =
        subject(|| (a.eq(a), a.eq(b), b.eq(a), a.ne(b), [hash_of(a), hash_of(b)]));
    let rules = [
        (aa, "a is not equal to itself"),
        (ab == ba, "a == b differs from b == a"),
        (ab != differ, "a != b is not the opposite of a == b"),
        (!ab || hashes[0] == hashes[1], "a == b, but their hashes differ"),
    ];
    all_of(&rules, &(a, b))
}

/// Judges that `partial_cmp` agrees with `==` and the operators, and is antisymmetric and transitive.
pub fn partial_order<T: PartialOrd + Debug + ?Sized>(a: &T, b: &T, c: &T) -> Law {
    let [ab, ba, bc, ac] =
        subject(|| [(a, b), (b, a), (b, c), (a, c)].map(|(x, y)| x.partial_cmp(y)));
    let (is_equal, operators) = subject(|| (a == b, [a < b, a <= b, a > b, a >= b]));
    let expected = [Ordering::is_lt, Ordering::is_le, Ordering::is_gt, Ordering::is_ge];
    let implied = match (ab, bc) {
        (Some(Ordering::Equal), Some(other)) | (Some(other), Some(Ordering::Equal)) => Some(other),
        _ => ab.filter(|_| ab == bc),
    };
    let rules = [
        (is_equal == (ab == Some(Ordering::Equal)), "a == b disagrees with partial_cmp"),
        (
            operators == expected.map(|is| ab.is_some_and(is)),
            "<, <=, > or >= disagrees with partial_cmp",
        ),
        (
            ab == ba.map(Ordering::reverse),
            "comparing b with a is not the reverse of comparing a with b",
        ),
        (
            implied.is_none() || ac == implied,
            "the order of a and c does not follow from that of a, b and c",
        ),
    ];
    all_of(&rules, &(a, b, c))
}

/// Judges as [`partial_order`] does, and that `cmp` agrees with `partial_cmp`.
pub fn order<T: Ord + Debug + ?Sized>(a: &T, b: &T, c: &T) -> Law {
    let agrees = subject(|| a.partial_cmp(b) == Some(a.cmp(b)));
    let total = all_of(&[(agrees, "cmp disagrees with partial_cmp")], &(a, b))?;
    Some(total.and(partial_order(a, b, c)?))
}

/// Judges by both [`hash`] and [`order`].
pub fn eq_hash_ord<T: Hash + Ord + Debug + ?Sized>(a: &T, b: &T, c: &T) -> Law {
    Some(hash(a, b)?.and(order(a, b, c)?))
}

/// Judges that the text which `Display` prints parses to the same value.
pub fn print_parse<T: Display + FromStr + PartialEq + Debug>(value: &T) -> Law {
    let text = subject(|| value.to_string());
    let parsed = subject(|| text.parse::<T>().ok());
    Some(
        same(&parsed.as_ref(), &Some(value))?.map_err(|why| format!("parsed from {text:?}, {why}")),
    )
}
