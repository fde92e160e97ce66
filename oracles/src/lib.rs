//! Named oracles for fuzz harnesses: find wrong answers, not only crashes.
//!
//! A harness states what must hold of the code under test, its *subject*. Each such named statement
//! is an *oracle*. `cargo oraclefuzz run` hunts for inputs that break each oracle, and goes on
//! after every hit.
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
//!
//! [`check!`] takes a `bool` or any other [`Judgement`]. These modules make the usual judgements:
//!
//! | Module | Judges by |
//! |---|---|
//! | [`diff`](mod@diff), [`vote`](mod@vote), [`program`] | another implementation |
//! | [`relation`] | another run of the subject |
//! | [`model`](mod@model), [`log`] | a simple model of its state or its events |
//! | [`bound`], [`budget`] | limits on its results and its costs |
//! | [`contract`] | promises in its own code |
//! | [`heuristic`] | weighted signs of a good result |
//! | [`laws`] | what traits and algebra promise |

pub mod abi;
mod as_test;
#[cfg(feature = "calls")]
pub mod calls;
mod changes;
mod engine;
mod evidence;
mod judgement;
pub mod laws;
#[cfg(all(feature = "libfuzzer", fuzzing, not(oraclefuzz)))]
mod libfuzzer;
mod macros;
mod server;
mod site;
#[cfg(feature = "source")]
pub mod source;
mod standalone;
mod steering;
mod target;
mod value;
mod verdict;
mod window;

mod kinds {
    pub mod bound;
    pub mod budget;
    pub mod contract;
    pub mod diff;
    pub mod heuristic;
    pub mod log;
    pub mod model;
    pub mod program;
    pub mod relation;
    pub mod tolerance;
    pub mod vote;
}

pub use arbitrary;

pub use crate::engine::{slow, warn};
pub use crate::evidence::Evidence;
pub use crate::judgement::{Judgement, Keyed, With};
pub use crate::kinds::diff::diff;
pub use crate::kinds::model::model;
pub use crate::kinds::vote::vote;
pub use crate::kinds::*;
pub use crate::steering::Steering;
pub use crate::value::Value;
pub use crate::verdict::Verdict;
pub use crate::window::subject;

/// The items that the macros expand to. They may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::as_test::{SAVED_INPUTS, run_as_test};
    pub use crate::engine::{
        contracts_bind, discard, record_output, void_contracts, wants_outputs,
    };
    pub use crate::judgement::Equal;
    pub use crate::kinds::contract::Precondition;
    #[cfg(all(feature = "libfuzzer", fuzzing, not(oraclefuzz)))]
    pub use crate::libfuzzer::run as run_for_libfuzzer;
    pub use crate::site::Failure;
    pub use crate::standalone::main;
    pub use crate::target::{Request, Target, descriptor, serve};
    pub use crate::value::capture;
    pub use crate::window::Pause;
}
