//! Makes the arguments of a call, and writes the code of each.
//!
//! A value's parts are all decoded even if one is missing, so that an input means the same whatever the subject answers.

use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeInclusive};

use super::kind::{Kind, TEXT};
use super::outcome::{Outcome, text_of};
use super::pool::{Access, Held};
use super::protocol;
use super::step::{Show, Step, output};

/// A text that starts with this byte is the result of another call.
const EARLIER_TEXT: u8 = 0xFE;
/// The most items of a list that is not of bytes.
const MOST_ITEMS: usize = 64;

/// A type that a call can take. The harness's marker `M` lets the harness implement this trait for the subject's types.
#[diagnostic::on_unimplemented(message = "`{Self}` is not declared with `open!` or `opaque!`")]
pub trait Argument<'a, M>: Outcome<'a, M> + Sized + 'a {
    /// Decodes a value. Returns `None` if it needs the result of a call that has given none.
    fn make(step: &mut Step<'a>) -> Option<Self>;

    /// Decodes a value that stays in the pool, and returns its address.
    fn lend(step: &mut Step<'a>, access: Access) -> Option<*mut Self> {
        step.write(if access == Access::Mutable { "&mut " } else { "&" });
        lend_new(step, access, Self::make)
    }

    /// Decodes the items of a list, which has `count` of them if that is given.
    fn make_all(step: &mut Step<'a>, count: Option<usize>) -> Option<Vec<Self>> {
        let mut items = Vec::new();
        step.write("[");
        while count.map_or_else(
            || items.len() < MOST_ITEMS && step.source.byte() % 4 != 0,
            |count| items.len() < count,
        ) {
            step.write(if items.is_empty() { "" } else { ", " });
            items.push(Self::make(step));
        }
        step.write("]");
        items.into_iter().collect()
    }
}

/// Makes a value that is lent to one call.
fn lend_new<'a, M, T: Outcome<'a, M>>(
    step: &mut Step<'a>,
    access: Access,
    make: impl FnOnce(&mut Step<'a>) -> Option<T>,
) -> Option<*mut T> {
    // SAFETY: a step calls this function only with the address of the value that is made here.
    let show: Show = |pointer| text_of::<M, T>(unsafe { &*pointer.cast() });
    let first_loan = step.pool.loans.len();
    let held = make(step).map(Held::owned);
    Some(step.lend_once(held, first_loan, (access == Access::Mutable).then_some(show))?.cast())
}

/// Lends a kept value of one of the harness's types.
pub fn lend_kept<'a, M, T: Outcome<'a, M>>(
    step: &mut Step<'a>,
    kind: &'static Kind,
    access: Access,
) -> Option<*mut T> {
    let pointer = step.obtain(kind, access)?.cast::<T>();
    if step.transcribes_observer() {
        // SAFETY: the pool holds only a `T` under this kind, and has lent it.
        output(protocol::INSIDE, unsafe { &*pointer }.inside().unwrap_or_default());
    }
    Some(pointer)
}

/// Gives a clone of a kept value, or the value itself if there is no `clone`.
pub fn take_kept<T>(
    step: &mut Step<'_>,
    kind: &'static Kind,
    clone: Option<fn(&T) -> T>,
) -> Option<T> {
    let pointer = step.obtain(kind, clone.map_or(Access::Moved, |_| Access::Cloned))?.cast::<T>();
    // SAFETY: the pool holds only a `T` under this kind. It has lent the value, or has given up the box that holds it.
    Some(unsafe { clone.map_or_else(|| *Box::from_raw(pointer), |clone| clone(&*pointer)) })
}

/// With [`Clones`] and [`Moves`], lets a harness use a type's `Clone` only if it has one.
pub struct Cloner<T>(pub PhantomData<T>);

/// Is chosen for a type with `Clone`.
pub trait Clones<T> {
    /// Returns the type's `clone`.
    fn function(&self) -> Option<fn(&T) -> T>;
}

impl<T: Clone> Clones<T> for Cloner<T> {
    fn function(&self) -> Option<fn(&T) -> T> {
        Some(T::clone)
    }
}

/// Is chosen for any other type.
pub trait Moves<T> {
    /// Returns nothing.
    fn function(&self) -> Option<fn(&T) -> T> {
        None
    }
}

impl<T> Moves<T> for &Cloner<T> {}

/// Implements the trait from an expression that decodes a value and writes its code.
macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty, |$step:ident| $make:expr;)+) => {$(
        impl<'a, M, $($generics)*> Argument<'a, M> for $type {
            fn make($step: &mut Step<'a>) -> Option<Self> {
                $make
            }
        }
    )+};
}

/// Writes a number, with its type if nothing around it gives that.
fn write_number(step: &mut Step<'_>, number: &dyn std::fmt::Debug, type_name: &str) {
    let (mark, type_name) = if step.written().is_empty() { ("_", type_name) } else { ("", "") };
    step.write(format_args!("{number:?}{mark}{type_name}"));
}

fn integer(step: &mut Step<'_>, width: usize, type_name: &str) -> i128 {
    let is_signed = type_name.starts_with('i');
    let value = step.source.integer(width, is_signed);
    let bits = value as u128;
    write_number(step, if is_signed { &value } else { &bits }, type_name);
    value
}

macro_rules! integers {
    ($($type:ident),+) => {
        arguments!($([] $type, |step| Some(integer(step, size_of::<$type>(), stringify!($type)) as $type);)+);
    };
}
integers!(u16, u32, u64, u128, usize, i8, i16, i32, i64, isize);

impl<'a, M> Argument<'a, M> for u8 {
    fn make(step: &mut Step<'a>) -> Option<Self> {
        Some(integer(step, 1, "u8") as u8)
    }

    fn make_all(step: &mut Step<'a>, count: Option<usize>) -> Option<Vec<Self>> {
        let bytes = step.source.bytes(count);
        step.write(format_args!("{bytes:?}"));
        Some(bytes)
    }
}

fn float(step: &mut Step<'_>, width: usize) -> f64 {
    let (value, name) = (step.source.float(width), if width == 4 { "f32" } else { "f64" });
    step.source.has_non_finite |= !value.is_finite();
    match value {
        // A NaN's other bits would not be in its code.
        _ if value.is_nan() => step.write(format_args!("{name}::NAN")),
        _ if value.is_infinite() => {
            step.write(format_args!("{name}::{}INFINITY", if value < 0.0 { "NEG_" } else { "" }))
        }
        _ if width == 4 => write_number(step, &(value as f32), name),
        _ => write_number(step, &value, name),
    }
    if value.is_nan() { f64::NAN } else { value }
}

fn literal<T: std::fmt::Debug>(step: &mut Step<'_>, value: T) -> Option<T> {
    step.write(format_args!("{value:?}"));
    Some(value)
}

/// Makes a value with code before and after it.
fn within<'a, T>(
    step: &mut Step<'a>,
    [before, after]: [&str; 2],
    make: impl FnOnce(&mut Step<'a>) -> T,
) -> T {
    step.write(before);
    let value = make(step);
    step.write(after);
    value
}

/// Makes the two ends of a range, with its operator between them.
fn pair<'a, M, A: Argument<'a, M>, B: Argument<'a, M>>(
    step: &mut Step<'a>,
    between: &str,
) -> Option<(A, B)> {
    let brackets = if step.written().ends_with('&') || step.written().ends_with("&mut ") {
        ["(", ")"]
    } else {
        ["", ""]
    };
    within(step, brackets, |step| within(step, ["", between], A::make).zip(B::make(step)))
}

fn slice<'a, M, T: Argument<'a, M>>(step: &mut Step<'a>, access: Access) -> Option<*mut Vec<T>> {
    step.write(if access == Access::Mutable { "&mut " } else { "&" });
    lend_new::<M, _>(step, access, |step| T::make_all(step, None))
}

fn text<'a, M>(step: &mut Step<'a>) -> Option<&'a str> {
    let pointer = match step.source.skips(EARLIER_TEXT) {
        true => {
            within(step, ["(", ").as_str()"], |step| step.obtain(&TEXT, Access::Shared))?.cast()
        }
        false => lend_new::<M, String>(step, Access::Shared, |step| {
            let text = step.source.text();
            literal(step, text)
        })?,
    };
    // SAFETY: the pool has lent a `String`, and keeps it for as long as anything may borrow from it.
    Some(unsafe { &*pointer })
}

arguments! {
    [] (), |step| literal(step, ());
    [] bool, |step| { let value = step.source.byte() % 2 == 1; literal(step, value) };
    [] char, |step| { let value = step.source.character(); literal(step, value) };
    [] i128, |step| Some(integer(step, 16, "i128"));
    [] f32, |step| Some(float(step, 4) as f32);
    [] f64, |step| Some(float(step, 8));
    [] &'a str, |step| text::<M>(step);
    [] String, |step| within(step, ["", ".to_owned()"], text::<M>).map(str::to_owned);
    // SAFETY: the pool has lent the value in this way, and keeps it for as long as anything may borrow from it.
    [T: Argument<'a, M>] &'a T, |step| T::lend(step, Access::Shared).map(|it| unsafe { &*it });
    // SAFETY: as above.
    [T: Argument<'a, M>] &'a mut T, |step| T::lend(step, Access::Mutable).map(|it| unsafe { &mut *it });
    // SAFETY: as above.
    [T: Argument<'a, M>] &'a [T], |step| slice::<M, T>(step, Access::Shared).map(|it| unsafe { (*it).as_slice() });
    // SAFETY: as above.
    [T: Argument<'a, M>] &'a mut [T], |step| slice::<M, T>(step, Access::Mutable).map(|it| unsafe { (*it).as_mut_slice() });
    [T: Argument<'a, M>] Vec<T>, |step| within(step, ["vec!", ""], |step| T::make_all(step, None));
    [T: Argument<'a, M>, const N: usize] [T; N], |step| T::make_all(step, Some(N))?.try_into().ok();
    [T: Argument<'a, M>] Box<T>, |step| within(step, ["Box::new(", ")"], T::make).map(Box::new);
    [T: Argument<'a, M>] Range<T>, |step| pair(step, "..").map(|(start, end)| start..end);
    [T: Argument<'a, M>] RangeInclusive<T>, |step| pair(step, "..=").map(|(start, end)| start..=end);
    [T: Argument<'a, M>] Option<T>, |step| match step.source.byte() % 4 {
        0 => within(step, ["None", ""], |_| Some(None)),
        _ => within(step, ["Some(", ")"], T::make).map(Some),
    };
    [T: Argument<'a, M>] Bound<T>, |step| match step.source.byte() % 5 {
        // An open end counts as the largest number, so a limit rules it out.
        0 if step.source.limit.is_none() => {
            step.source.largest = u128::MAX;
            within(step, ["std::ops::Bound::Unbounded", ""], |_| Some(Bound::Unbounded))
        }
        1 | 2 => within(step, ["std::ops::Bound::Included(", ")"], T::make).map(Bound::Included),
        _ => within(step, ["std::ops::Bound::Excluded(", ")"], T::make).map(Bound::Excluded),
    };
}

macro_rules! tuples {
    ($($first:ident $first_value:ident $(, $member:ident $value:ident)*;)+) => {
        arguments!($([$first: Argument<'a, M> $(, $member: Argument<'a, M>)*] ($first, $($member),*), |step| {
            let $first_value = within(step, ["(", ""], $first::make);
            $(let $value = within(step, [", ", ""], $member::make);)*
            step.write(if stringify!($($value)*).is_empty() { ",)" } else { ")" });
            Some(($first_value?, $($value?),*))
        };)+);
    };
}
tuples!(A a; A a, B b; A a, B b, C c; A a, B b, C c, D d;);
