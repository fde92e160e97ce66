//! The laws of algebra, and of the checked, wrapping and saturating forms of one operation.

use std::fmt::Debug;

use super::Law;
use super::equality::{all_of, same};
use crate::subject;

/// Judges that the `others` forms of an operation all give what its `checked` form gives. The law does not apply if the
/// checked form gives `None`.
pub fn twins<T: PartialEq + Debug>(checked: Option<T>, others: impl IntoIterator<Item = T>) -> Law {
    let checked = checked?;
    Some(others.into_iter().filter_map(|other| same(&other, &checked)).collect())
}

/// Judges that the `saturated` result is the `checked` one, or else one of the type's `limits`.
pub fn saturates<T: PartialEq + Debug>(checked: Option<T>, saturated: T, limits: [T; 2]) -> Law {
    match checked {
        Some(checked) => same(&saturated, &checked),
        None => all_of(&[(limits.contains(&saturated), "an overflow gives no limit")], &saturated),
    }
}

/// Judges that the `overflowing` form gives the `wrapped` value, and sets its flag exactly if `checked` is `None`.
pub fn overflows<T: PartialEq + Debug>(
    checked: Option<T>,
    wrapped: T,
    overflowing: (T, bool),
) -> Law {
    let has_overflowed = checked.is_none();
    let is_wrapped_right = checked.and_then(|checked| same(&wrapped, &checked)).unwrap_or(Ok(()));
    Some(is_wrapped_right.and(same(&overflowing, &(wrapped, has_overflowed))?))
}

/// Judges that `run` gives the `reference` result of a primitive or of std, after `convert`. If there is no reference
/// result, as after an overflow, then `run` is not called.
pub fn agrees<R, T: PartialEq + Debug>(
    reference: Option<R>,
    convert: impl FnOnce(R) -> T,
    run: impl FnOnce() -> T,
) -> Law {
    let expected = convert(reference?);
    same(&subject(run), &expected)
}

/// Judges that swapping the operands changes nothing.
pub fn commutative<T: ?Sized, R: PartialEq + Debug>(a: &T, b: &T, op: impl Fn(&T, &T) -> R) -> Law {
    same(&subject(|| op(a, b)), &subject(|| op(b, a)))
}

/// Judges that `(a op b) op c` equals `a op (b op c)`.
pub fn associative<T: PartialEq + Debug>(a: &T, b: &T, c: &T, op: impl Fn(&T, &T) -> T) -> Law {
    same(&subject(|| op(&op(a, b), c)), &subject(|| op(a, &op(b, c))))
}

/// Judges that `a times (b plus c)` equals `(a times b) plus (a times c)`.
pub fn distributive<T: PartialEq + Debug>(
    [a, b, c]: [&T; 3],
    times: impl Fn(&T, &T) -> T,
    plus: impl Fn(&T, &T) -> T,
) -> Law {
    same(&subject(|| times(a, &plus(b, c))), &subject(|| plus(&times(a, b), &times(a, c))))
}

/// Judges that the `neutral` value leaves `a` as it is, from either side.
pub fn identity<T: PartialEq + Debug>(a: &T, neutral: &T, op: impl Fn(&T, &T) -> T) -> Law {
    let (left, right) = subject(|| (op(neutral, a), op(a, neutral)));
    same(&(&left, &right), &(a, a))
}

/// Judges that applying `op` twice gives `a` back.
pub fn involution<T: PartialEq + Debug>(a: &T, op: impl Fn(&T) -> T) -> Law {
    same(&subject(|| op(&op(a))), a)
}
