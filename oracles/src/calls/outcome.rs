//! Shows the result of a call, and keeps a part of it for later calls.

use std::borrow::Cow;
use std::fmt::{self, Debug, Formatter};
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeInclusive};

use super::kind::{Kind, Part, TEXT};
use super::pool::Held;
use crate::evidence::bounded;

/// A type that a call can return. The harness's marker `M` lets the harness implement this trait for the subject's types.
#[diagnostic::on_unimplemented(message = "`{Self}` is not declared with `open!` or `opaque!`")]
pub trait Outcome<'a, M> {
    /// Prints the value as `Debug` does, but with a hole for each value whose fields are private.
    fn show(&self, f: &mut Formatter<'_>) -> fmt::Result;

    /// Returns the type's kind, if its values are kept whole.
    fn kind() -> Option<&'static Kind> {
        None
    }

    /// Adds the value's parts to the list. `path` is the code that leads to the value.
    fn parts(path: &str, parts: &mut Vec<Part>) {
        let whole = |kind: &'static Kind| Part {
            kind,
            path: path.into(),
            lent: None,
            borrows: Kind::has_lifetime(kind.name),
        };
        parts.extend(Self::kind().map(whole));
    }

    /// Returns the number of the value's parts.
    fn count() -> usize {
        Self::kind().is_some().into()
    }

    /// Returns the part with this number, from the `nth` item of any list.
    fn keep(self, _part: usize, _nth: usize) -> Option<Held>
    where
        Self: Sized,
    {
        Self::kind().map(|_| Held::owned(self))
    }

    /// If the type is a list of values that are kept whole, returns their kind.
    fn item_kind() -> Option<&'static Kind> {
        None
    }

    /// Returns the address of the `nth` item of such a list.
    fn item(&self, _nth: usize) -> Option<*const ()> {
        None
    }

    /// Returns the value's own `Debug` text, if it has one.
    fn inside(&self) -> Option<String> {
        None
    }
}

/// Prints a value by [`Outcome::show`].
struct Shown<'r, 'a, M, T: ?Sized>(&'r T, PhantomData<(&'a (), M)>);

impl<'a, M, T: Outcome<'a, M> + ?Sized> Debug for Shown<'_, 'a, M, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.show(f)
    }
}

fn shown<'r, 'a, M, T: Outcome<'a, M> + ?Sized>(value: &'r T) -> Shown<'r, 'a, M, T> {
    Shown(value, PhantomData)
}

pub(super) fn text_of<'a, M, T: Outcome<'a, M> + ?Sized>(value: &T) -> String {
    bounded(format_args!("{:?}", shown::<M, T>(value)))
}

/// With [`Prints`] and [`Silent`], lets a harness use a type's `Debug` only if it has one.
pub struct Hidden<'r, T>(pub &'r T);

/// Is chosen for a type with `Debug`.
pub trait Prints {
    /// Returns the `Debug` text.
    fn text(&self) -> Option<String>;
}

impl<T: Debug> Prints for Hidden<'_, T> {
    fn text(&self) -> Option<String> {
        Some(bounded(format_args!("{:?}", self.0)))
    }
}

/// Is chosen for any other type.
pub trait Silent {
    /// Returns nothing.
    fn text(&self) -> Option<String> {
        None
    }
}

impl<T> Silent for &Hidden<'_, T> {}

macro_rules! plain {
    ($($type:ty),+) => {$(
        impl<'a, M> Outcome<'a, M> for $type {
            fn show(&self, f: &mut Formatter<'_>) -> fmt::Result {
                Debug::fmt(self, f)
            }
        }
    )+};
}
plain!(
    (),
    bool,
    char,
    str,
    f32,
    f64,
    u8,
    u16,
    u32,
    u64,
    u128,
    usize,
    i8,
    i16,
    i32,
    i64,
    i128,
    isize
);

impl<M> Outcome<'_, M> for String {
    fn show(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(self, f)
    }

    fn kind() -> Option<&'static Kind> {
        Some(&TEXT)
    }
}

impl<'a, M, T: Outcome<'a, M>> Outcome<'a, M> for [T] {
    fn show(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(shown)).finish()
    }

    fn item_kind() -> Option<&'static Kind> {
        T::kind()
    }

    fn item(&self, nth: usize) -> Option<*const ()> {
        self.get(nth).map(|item| std::ptr::from_ref(item).cast())
    }
}

/// Implements the trait for a type that is only shown.
macro_rules! only_shown {
    ($([$($generics:tt)*] $type:ty, |$this:ident, $f:ident| $show:expr;)+) => {$(
        impl<'a, M, $($generics)*> Outcome<'a, M> for $type {
            fn show(&self, $f: &mut Formatter<'_>) -> fmt::Result {
                let $this = self;
                $show
            }
        }
    )+};
}
only_shown! {
    [T: Outcome<'a, M>, const N: usize] [T; N], |this, f| Outcome::<M>::show(&this[..], f);
    [T: Outcome<'a, M> + ?Sized] Box<T>, |this, f| T::show(this, f);
    [T: Outcome<'a, M> + ToOwned + ?Sized] Cow<'a, T>, |this, f| T::show(this, f);
    [T: Outcome<'a, M>] Range<T>, |this, f| (shown(&this.start)..shown(&this.end)).fmt(f);
    [T: Outcome<'a, M>] RangeInclusive<T>, |this, f| (shown(this.start())..=shown(this.end())).fmt(f);
    [T: Outcome<'a, M>] Bound<T>, |this, f| this.as_ref().map(shown).fmt(f);
}

macro_rules! reference {
    ($type:ty, $is_mutable:literal, |$this:ident| $pointer:expr) => {
        impl<'a, M, T: Outcome<'a, M> + ?Sized> Outcome<'a, M> for $type {
            fn show(&self, f: &mut Formatter<'_>) -> fmt::Result {
                T::show(self, f)
            }

            fn parts(path: &str, parts: &mut Vec<Part>) {
                parts.extend(T::kind().map(|kind| Part {
                    kind,
                    path: path.into(),
                    lent: Some($is_mutable),
                    borrows: true,
                }));
                parts.extend(T::item_kind().map(|kind| Part {
                    kind,
                    path: format!("{path}.get(#)?"),
                    lent: Some(false),
                    borrows: true,
                }));
            }

            fn count() -> usize {
                T::kind().or(T::item_kind()).is_some().into()
            }

            fn keep(self, _: usize, nth: usize) -> Option<Held> {
                if T::item_kind().is_some() {
                    return T::item(self, nth).map(|item| Held::lent(item.cast_mut()));
                }
                let $this = self;
                Some(Held::lent($pointer.cast()))
            }
        }
    };
}
reference!(&'a T, false, |this| std::ptr::from_ref(this).cast_mut());
reference!(&'a mut T, true, |this| std::ptr::from_mut(this));

/// Implements the trait for a type whose parts are those of its members. Each member has the code that leads to it, and an
/// expression that takes it out of `this`.
macro_rules! composite {
    ($type:ty, |$this:ident, $f:ident, $nth:pat_param| $show:expr, $($member:ident $path:literal $take:expr),+) => {
        impl<'a, M, $($member: Outcome<'a, M>),+> Outcome<'a, M> for $type {
            fn show(&self, $f: &mut Formatter<'_>) -> fmt::Result {
                let $this = self;
                $show
            }

            fn parts(path: &str, parts: &mut Vec<Part>) {
                $($member::parts(&[path, $path].concat(), parts);)+
            }

            fn count() -> usize {
                0 $(+ $member::count())+
            }

            fn keep(self, part: usize, nth: usize) -> Option<Held> {
                let ($this, $nth) = (self, nth);
                $(
                    let Some(part) = part.checked_sub($member::count()) else { return $member::keep($take?, part, nth) };
                )+
                let _ = part;
                None
            }
        }
    };
}
composite!(Option<T>, |this, f, _| this.as_ref().map(shown).fmt(f), T "?" this);
composite!(Result<T, E>, |this, f, _| this.as_ref().map(shown).map_err(shown).fmt(f), T ".ok()?" this.ok(), E ".err()?" this.err());
composite!(Vec<T>, |this, f, nth| Outcome::<M>::show(&this[..], f), T ".into_iter().nth(#)?" this.into_iter().nth(nth));
composite!((A,), |this, f, _| (shown(&this.0),).fmt(f), A ".0" Some(this.0));
composite!((A, B), |this, f, _| (shown(&this.0), shown(&this.1)).fmt(f), A ".0" Some(this.0), B ".1" Some(this.1));
composite!(
    (A, B, C), |this, f, _| (shown(&this.0), shown(&this.1), shown(&this.2)).fmt(f),
    A ".0" Some(this.0), B ".1" Some(this.1), C ".2" Some(this.2)
);
composite!(
    (A, B, C, D), |this, f, _| (shown(&this.0), shown(&this.1), shown(&this.2), shown(&this.3)).fmt(f),
    A ".0" Some(this.0), B ".1" Some(this.1), C ".2" Some(this.2), D ".3" Some(this.3)
);
