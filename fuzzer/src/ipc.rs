//! How a supervisor starts a worker, talks to it, and learns how it died.

pub mod child;
mod fault;
pub mod printed;
pub mod process;
pub mod protocol;
pub mod shared;
mod watch;
