//! Describes the types whose values are kept for later calls.

/// A type whose values are kept. Each such type has one static `Kind`, whose address tells it from the others.
#[derive(Debug)]
pub struct Kind {
    /// The type as the harness spells it.
    pub name: &'static str,
}

impl Kind {
    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Returns whether the type `name` has a lifetime, so that its values may borrow from others.
    pub const fn has_lifetime(name: &str) -> bool {
        let mut rest = name.as_bytes();
        while let [first, later @ ..] = rest {
            if matches!(first, b'\'' | b'&') {
                return true;
            }
            rest = later;
        }
        false
    }
}

/// The kind of `String`, so that printed text can be parsed by a later call.
pub(super) static TEXT: Kind = Kind { name: "String" };

/// A value inside a call's result that can be kept, such as the `T` in `Option<T>`.
#[derive(Clone, Debug)]
pub struct Part {
    /// The value's type.
    pub kind: &'static Kind,
    /// The code that leads from the result to the value, such as `.ok()?.0`. A `#` stands for an item's position.
    pub path: String,
    /// If the result only lends the value, this says whether the reference is mutable.
    pub lent: Option<bool>,
    /// Whether the value may borrow from the call's arguments.
    pub borrows: bool,
}
