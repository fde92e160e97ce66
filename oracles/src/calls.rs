//! Runs sequences of calls into a crate, in which results feed later calls. `cargo oraclefuzz auto` writes such harnesses.
//!
//! ```no_run
//! use oraclefuzz::calls::{Entry, Sequence, api, call, guess, observer, opaque, same};
//!
//! api!(CALLS, checks, lessons: "");
//! oraclefuzz::target!(|calls: Sequence<'_, Api>| calls.run());
//!
//! opaque! { std::collections::BTreeSet<u8> }
//!
//! static CALLS: &[Entry] = &[
//!     call!("BTreeSet::new", || std::collections::BTreeSet::<u8>::new()),
//!     call!("BTreeSet::insert", |this: &mut std::collections::BTreeSet<u8>, key: u8| this.insert(key)),
//!     observer!("BTreeSet::len", |this: &std::collections::BTreeSet<u8>| this.len()),
//!     guess!("BTreeSet::len counts", |this: &std::collections::BTreeSet<u8>| same!(this.len(), this.iter().count())),
//! ];
//! ```
//!
//! An input chooses entries of the table, and the arguments of each. An argument of an [`open!`] or [`opaque!`] type is an earlier
//! result, or is made by a further call. Write `'a` for any lifetime in a type, and use `?` to give up a call. The input
//! prints as the Rust statements that it stands for.
//!
//! A law that takes one value by reference is also tested at the end of an input, on the value that was last made or changed.
//!
//! The first word of an entry's name is the path of the function that it is about.

mod argument;
mod invocation;
mod kind;
#[doc(hidden)]
pub mod lessons;
mod macros;
mod outcome;
mod pool;
#[doc(hidden)]
pub mod protocol;
mod source;
mod statement;
mod step;
mod table;

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use arbitrary::{Arbitrary, Unstructured};

pub use self::step::Entry;
use self::step::{Api, Step};
#[doc(inline)]
pub use crate::{
    __api as api, __call as call, __fallible as fallible, __guess as guess, __huge as huge,
    __law as law, __likely as likely, __may_panic as may_panic, __observer as observer,
    __opaque as opaque, __open as open, __same as same,
};

/// An input of a harness that [`api!`] has defined `A` for.
pub struct Sequence<'a, A> {
    bytes: &'a [u8],
    api: PhantomData<A>,
}

impl<A: Api> Sequence<'_, A> {
    /// Makes the calls, and tests the laws among them.
    pub fn run(self) {
        if cfg!(all(fuzzing, not(oraclefuzz))) {
            panic!(
                "only `cargo oraclefuzz` may fuzz this target, because it keeps the calls from harming the machine"
            );
        }
        Step::run(A::definition(), self.bytes);
    }
}

impl<'a, A> Arbitrary<'a> for Sequence<'a, A> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(Self { bytes: bytes.bytes(bytes.len())?, api: PhantomData })
    }
}

/// Prints the calls as statements, without making any.
impl<A: Api> Debug for Sequence<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Step::statements(A::definition(), self.bytes).join(" "))
    }
}

/// The items that the macros expand to. They may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use super::argument::{Argument, Cloner, Clones, Moves, lend_kept, take_kept};
    pub use super::invocation::{call, compare, guard, test};
    pub use super::kind::{Kind, Part};
    pub use super::outcome::{Hidden, Outcome, Prints, Silent};
    pub use super::pool::{Access, Held};
    pub use super::protocol::Role;
    pub use super::step::{Api, Definition, Step};
}

#[cfg(test)]
mod tests;
