//! This executable as `RUSTC_WRAPPER`: it instruments crates, and turns the harness into a library.
//!
//! Unlike `RUSTFLAGS`, a wrapper leaves the user's own flags in force, and can tell crates apart.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};

use super::constants;
use crate::exit::Exit;

/// Holds the instrumentation's flags. While it is set, this executable is a wrapper.
pub const FLAGS_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_FLAGS";
/// Holds the wrapper that the user had set, such as sccache.
const INNER_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_INNER";

/// For every crate. Line tables alone would not give an inlined function its full name.
const EVERY_CRATE: &[&str] =
    &["-Ccodegen-units=1", "-Cdebuginfo=1", "-Csplit-debuginfo=off", "-Cstrip=none"];
/// For the harness, so that the engine sees what strings are compared with, and what is allocated.
const HARNESS: &[&str] = &[
    "-Clink-arg=-Wl,--wrap=memcmp,--wrap=bcmp",
    "-Clink-arg=-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign",
];
const EMIT: &str = "--emit=llvm-ir";
/// Flags that start with this are for a sanitizer build, in which the harness stays a program.
pub const SANITIZER: &str = "-Zsanitizer=";

/// What the wrapper adds to a build of its own accord.
pub fn fixed_flags() -> String {
    [EVERY_CRATE, HARNESS, &[EMIT, constants::EXTENSION]].concat().join(" ")
}

/// Makes `cargo` compile through this executable.
pub fn install(cargo: &mut Command, flags: &str) -> Result<()> {
    if let Some(inner) = env::var_os("RUSTC_WRAPPER").filter(|inner| !inner.is_empty()) {
        cargo.env(INNER_VARIABLE, inner);
    }
    cargo.env("RUSTC_WRAPPER", env::current_exe().context("cannot find this executable")?);
    cargo.env(FLAGS_VARIABLE, flags).env_remove("CARGO_CRATE_NAME").env_remove("CARGO_INCREMENTAL");
    Ok(())
}

pub fn main() -> ExitCode {
    wrap(env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::Error.into()
    })
}

/// `arguments` starts with rustc's path.
fn wrap(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    // Build scripts and proc-macros are compiled without `--target`, and stay plain.
    let for_target = value_of(&arguments, "--target").is_some();
    // Cargo's probe for cfgs, and a build script's probes, are compiled without this variable.
    let name = env::var("CARGO_CRATE_NAME").ok().filter(|_| for_target);
    let flags = env::var(FLAGS_VARIABLE)?;
    if for_target {
        arguments.push("--cfg=fuzzing".into());
    }
    let Some(name) = name else {
        return Err(rustc(&arguments)?.exec()).context("cannot run rustc");
    };
    arguments.extend(EVERY_CRATE.iter().map(Into::into));
    if flags.starts_with(SANITIZER) {
        // Only here, so that no build script takes the compiler for a nightly one.
        let mut rustc = rustc(&arguments)?;
        return Err(rustc.args(flags.split(' ')).env("RUSTC_BOOTSTRAP", "1").exec())
            .context("cannot run rustc");
    }
    if name == "oraclefuzz" {
        return Err(rustc(&arguments)?.exec()).context("cannot run rustc");
    }

    let deps =
        PathBuf::from(value_of(&arguments, "--out-dir").context("rustc was given no --out-dir")?);
    let suffix = arguments.iter().find_map(|word| word.to_str()?.strip_prefix("extra-filename="));
    let stem = format!("{name}{}", suffix.unwrap_or_default());
    let bin = arguments.windows(2).position(|pair| pair == ["--crate-type", "bin"]);
    if let Some(at) = bin {
        arguments[at + 1] = "cdylib".into();
        arguments.extend(HARNESS.iter().map(Into::into));
    }
    if !rustc(&arguments)?
        .args(flags.split(' '))
        .arg(EMIT)
        .status()
        .context("cannot run rustc")?
        .success()
    {
        return Ok(ExitCode::FAILURE);
    }
    constants::extract(&constants::ir_path(&deps, &stem))
        .context("cannot read the crate's LLVM IR")?;
    if bin.is_some() {
        // Cargo expects an executable's name.
        fs::rename(deps.join(format!("lib{stem}.so")), deps.join(&stem))
            .context("cannot rename the library")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn rustc(arguments: &[OsString]) -> Result<Command> {
    let mut words = env::var_os(INNER_VARIABLE).into_iter().chain(arguments.iter().cloned());
    let mut rustc = Command::new(words.next().context("a wrapper needs rustc's path")?);
    rustc.args(words);
    Ok(rustc)
}

fn value_of<'a>(arguments: &'a [OsString], flag: &str) -> Option<&'a OsString> {
    arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| &pair[1])
}
