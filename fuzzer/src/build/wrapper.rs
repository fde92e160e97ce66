//! This executable as `RUSTC_WRAPPER`: it instruments crates, and turns the harness into a library.
//!
//! Unlike `RUSTFLAGS`, a wrapper leaves the user's own flags in force, and can tell crates apart.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use super::overlay::Swap;
use super::{constants, stand_in};
use crate::exit::Exit;

/// Holds the instrumentation's flags. While it is set, this executable is a wrapper.
pub const FLAGS_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_FLAGS";
/// Holds the wrapper that the user had set, such as sccache.
const INNER_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_INNER";
/// Holds the folder of the [`runtime`](super::runtime) sources.
const RUNTIME_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_RUNTIME";

/// For every crate. Line tables alone would not give an inlined function its full name.
const EVERY_CRATE: &[&str] = &[
    "-Ccodegen-units=1",
    "-Cdebuginfo=1",
    "-Csplit-debuginfo=off",
    "-Cstrip=none",
    "-Cpanic=unwind",
    "-Clto=off",
];
/// Tells the `oraclefuzz` library that this is no build of cargo-fuzz's.
const OURS: &str = "--cfg=oraclefuzz";
/// For the harness, so that the engine sees what strings are compared with, and what is allocated.
const HARNESS: &[&str] = &[
    "-Clink-arg=-Wl,--wrap=memcmp,--wrap=bcmp",
    "-Clink-arg=-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign",
];
const EMIT: &str = "--emit=llvm-ir";
/// Flags that hold this are for a build that is compiled in many pieces, and so has no one IR to read.
pub const IN_PIECES: &str = "-Ccodegen-units=256";
/// Flags that start with this are for a sanitizer build, in which the harness stays a program.
pub const SANITIZER: &str = "-Zsanitizer=";

/// What the wrapper adds to a build of its own accord.
pub fn fixed_flags() -> String {
    [EVERY_CRATE, HARNESS, &[EMIT, OURS, constants::EXTENSION]].concat().join(" ")
}

/// Makes `cargo` compile through this executable.
pub fn install(cargo: &mut Command, flags: &str, runtime: &Path) -> Result<()> {
    match users_wrapper(cargo.get_current_dir().unwrap_or(".".as_ref()))
        .filter(|inner| !inner.is_empty())
    {
        Some(inner) => cargo.env(INNER_VARIABLE, inner),
        None => cargo.env_remove(INNER_VARIABLE),
    };
    cargo.env(RUNTIME_VARIABLE, runtime);
    cargo.env("RUSTC_WRAPPER", env::current_exe().context("cannot find this executable")?);
    cargo.env(FLAGS_VARIABLE, flags).env_remove("CARGO_CRATE_NAME").env_remove("CARGO_INCREMENTAL");
    Ok(())
}

/// The wrapper that cargo would use in `folder`.
fn users_wrapper(folder: &Path) -> Option<OsString> {
    let configured = |home: PathBuf| {
        let text = ["config", "config.toml"]
            .iter()
            .find_map(|name| fs::read_to_string(home.join(name)).ok())?;
        let config: DocumentMut = text.parse().ok()?;
        let wrapper = config.get("build")?.get("rustc-wrapper")?.as_str()?;
        // A path starts from the folder that holds `.cargo`, and a bare name is looked for in PATH.
        Some(if wrapper.contains('/') {
            home.parent()?.join(wrapper).into()
        } else {
            wrapper.into()
        })
    };
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut homes = folder.ancestors().map(|folder| folder.join(".cargo")).chain(home);
    ["RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER"]
        .into_iter()
        .find_map(env::var_os)
        .or_else(|| homes.find_map(configured))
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
    if name.is_some() {
        arguments.extend(EVERY_CRATE.iter().map(Into::into));
    }
    let runtime = PathBuf::from(env::var_os(RUNTIME_VARIABLE).unwrap_or_default());
    if let Some(library) = stand_in::adapt(&mut arguments, &runtime)? {
        let status =
            uninstrumented(&library, &flags)?.arg(OURS).status().context("cannot run rustc")?;
        ensure!(
            status.success(),
            "the oraclefuzz library does not compile; it needs Rust 1.85 or later, which a toolchain file may keep \
             from it, and `arbitrary` 1"
        );
    }
    let Some(name) = name else {
        return Err(rustc(&arguments)?.exec()).context("cannot run rustc");
    };
    if let Some(swap) = Swap::from_environment()? {
        swap.apply(&mut arguments, flags.contains(IN_PIECES))?;
    }
    if name == "oraclefuzz" {
        return Err(uninstrumented(&arguments, &flags)?.arg(OURS).exec())
            .context("cannot run rustc");
    } else if flags.starts_with(SANITIZER) {
        return Err(uninstrumented(&arguments, &flags)?.exec()).context("cannot run rustc");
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
    let emit = (!flags.contains(IN_PIECES)).then_some(EMIT);
    let status = rustc(&arguments)?.args(flags.split(' ')).args(emit).status();
    if !status.context("cannot run rustc")?.success() {
        return Ok(ExitCode::FAILURE);
    }
    if emit.is_some() {
        constants::extract(&constants::ir_path(&deps, &stem))
            .context("cannot read the crate's LLVM IR")?;
    }
    if bin.is_some() {
        // Cargo expects an executable's name.
        fs::rename(deps.join(format!("lib{stem}.so")), deps.join(&stem))
            .context("cannot rename the library")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// With no coverage, and with the sanitizer if `flags` name one.
fn uninstrumented(arguments: &[OsString], flags: &str) -> Result<Command> {
    let mut rustc = rustc(arguments)?;
    if flags.starts_with(SANITIZER) {
        // Only here, so that no build script takes the compiler for a nightly one.
        rustc.args(flags.split(' ')).env("RUSTC_BOOTSTRAP", "1");
    }
    Ok(rustc)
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
