//! `cargo oraclefuzz`: a fuzzer for bugs that do not crash.
//!
//! One executable has three roles: the command, a wrapper around rustc while the command builds a
//! harness, and the worker that loads that harness.

#[cfg(not(target_os = "linux"))]
compile_error!(
    "the OracleFuzz engine runs on Linux only; the `oraclefuzz` library builds anywhere"
);

mod build;
mod campaign;
mod candidates;
mod cli;
mod commands;
mod corpus_folder;
#[cfg(test)]
mod damage;
mod deadline;
mod dictionary;
mod dossier;
mod evidence;
mod exit;
mod export;
mod files;
mod formats;
mod inputs;
mod invariant;
mod ipc;
mod keys;
mod learning;
mod library_copy;
mod limits;
mod merge;
mod mine;
mod minimise;
mod mutants;
mod output;
mod project;
mod regression;
mod replayer;
mod report;
mod review;
mod scaffold;
mod score;
mod scratch;
mod setup;
mod shared;
mod snapshot;
mod source;
mod steps;
mod store;
mod suppressions;
mod terminal;
mod tracer;
mod triage;
mod worker;

use std::env;
use std::process::ExitCode;

/// Leaves `malloc`'s heap to the subject alone. Its addresses, which its comparisons and even its
/// paths depend on, are then the same for the same seed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|role| role == worker::ROLE) {
        worker::main()
    } else if env::var_os(build::wrapper::FLAGS_VARIABLE).is_some() {
        build::wrapper::main()
    } else {
        commands::main(cli::parse()).into()
    }
}
