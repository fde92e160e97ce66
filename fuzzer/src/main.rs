//! `cargo oraclefuzz`: a fuzzer for bugs that do not crash.
//!
//! One executable has several roles: the command, and the worker that loads a harness. While the command builds
//! a harness, the executable is also cargo's wrapper around rustc, the compiler behind a cache, cargo's runner, and the
//! `CC` of a project's own build.

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!(
    "the OracleFuzz engine needs Linux with glibc, on x86-64 or AArch64; the `oraclefuzz` library builds anywhere"
);

mod cli;
mod commands;
mod console;
mod exports;
mod json;
mod outcome;
mod report;
mod views;

use std::env;
use std::process::ExitCode;

use oraclefuzz_base::notices;
use oraclefuzz_project::build;
use oraclefuzz_runner::{orphans, worker, worker_link};

fn main() -> ExitCode {
    notices::install(&console::Console);
    let has_role = |role: &str| env::args_os().nth(1).is_some_and(|first| first == role);
    if has_role(worker_link::protocol::ROLE) {
        worker::main()
    } else if has_role(build::environment::ROLE) {
        build::environment::main()
    } else if has_role(build::compiler_driver::ROLE) {
        build::compiler_driver::main()
    } else if build::wrapper::compiler::is_called() {
        build::wrapper::compiler::main()
    } else if env::var_os(build::wrapper::PLAN_VARIABLE).is_some() {
        build::wrapper::main()
    } else {
        orphans::reap_if_inherited();
        commands::main(cli::parse()).into()
    }
}
