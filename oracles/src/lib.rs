//! Named oracles for fuzz harnesses: find wrong answers, not only crashes.
//!
//! A harness states what must hold of the code under test, its *subject*. `cargo oraclefuzz run`
//! then hunts for inputs that break each oracle, and goes on after every hit.
//!
//! ```no_run
//! use oraclefuzz::{assume, check, check_eq, output, subject, target};
//!
//! target!(|text: String| {
//!     assume!(!text.is_empty());
//!     let upper = subject(|| text.to_uppercase());
//!     output!("upper", upper);
//!     check!("never shrinks", upper.len() >= text.len(), "{text:?} became {upper:?}");
//!     check_eq!("idempotent", subject(|| upper.to_uppercase()), upper);
//! });
//! ```
//!
//! Under plain cargo the same file is a program that replays the inputs named on its command line.
//! Outside any harness, in a unit test for instance, a failed check panics as an assertion does.

pub mod abi;
mod engine;
mod evidence;
mod judgement;
mod macros;
mod site;
#[cfg(feature = "source")]
pub mod source;
mod standalone;
mod target;
mod value;
mod window;

pub use arbitrary;

pub use crate::evidence::Evidence;
pub use crate::judgement::{Judgement, Verdict};
pub use crate::value::Value;
pub use crate::window::subject;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::engine::{record_output, wants_outputs};
    pub use crate::judgement::Equal;
    pub use crate::site::Failure;
    pub use crate::standalone::main;
    pub use crate::target::{Request, Target, descriptor, serve};
    pub use crate::value::capture;
    pub use crate::window::Pause;
}
