//! Laws that most types should obey, each as one line of a harness.
//!
//! ```
//! use oraclefuzz::{check, laws};
//!
//! let (a, b, c) = (3_u8, 250_u8, 7_u8);
//! check!("compares alike", laws::eq_hash_ord(&a, &b, &c));
//! check!("parses what it prints", laws::print_parse(&a));
//! check!("iterates", laws::double_ended(|| a..b, &[0_i8, -1, 5]));
//! check!("twins", laws::twins(a.checked_add(c), [a.wrapping_add(c), a.saturating_add(c)]));
//! check!("associates", laws::associative(&a, &b, &c, |x, y| x ^ y));
//! ```
//!
//! [`methods!`](crate::methods) compares a type with a model of it, from a list of their methods.

// Standalone programs get copies of these five modules' functions, so the modules use only std,
// each other, `Law` and `subject`.
mod arithmetic;
mod equality;
mod iterators;
mod numbers;
mod streams;

#[doc(hidden)]
pub mod methods;

pub use self::arithmetic::{
    agrees, associative, commutative, distributive, identity, involution, overflows, saturates,
    twins,
};
pub use self::equality::{eq_hash_ord, hash, order, partial_order, print_parse, same};
pub use self::iterators::{double_ended, iterator, walk};
pub use self::numbers::{Exact, exact, in_full, near, nearest, root, rounds};
pub use self::streams::{Chunks, parser, reader, writer};

/// What a law says: `Some(Ok(()))` if it holds, `Some(Err(why))` if it is broken, and `None` if it does not apply to the
/// values that it was given.
pub type Law = Option<Result<(), String>>;

#[cfg(test)]
mod tests;
