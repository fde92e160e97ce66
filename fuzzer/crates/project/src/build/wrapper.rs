//! Makes this executable act as `RUSTC_WRAPPER`, which instruments crates and turns the harness
//! into a library.
//!
//! Unlike `RUSTFLAGS`, a wrapper leaves the user's own flags in force, and can tell crates apart.

mod call;
pub mod compiler;
mod frameworks;
pub(super) mod redirect;
mod stand_in;
mod support;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::exit::Exit;
use serde::{Deserialize, Serialize};

use self::call::Call;
use self::compiler::UsersWrapper;
use self::frameworks::Framework;
use self::redirect::Redirect;
use self::stand_in::OTHER_FUZZERS;
use self::support::{Driver, Support};
use super::constants::{self, Gathered, Record};
use super::shadow::Shadow;
use super::toolchain::Rustc;
use super::{Flavour, runtime};
use crate::fuzz_package::Project;

/// The environment variable that holds the wrapper's plan as JSON. While the variable is set, this
/// executable acts as the wrapper.
pub const PLAN_VARIABLE: &str = "ORACLEFUZZ_WRAPPER_PLAN";
/// Cargo sets these variables for a build script, and never for rustc.
const BUILD_SCRIPT_VARIABLES: [&str; 2] = ["CARGO_CFG_TARGET_ARCH", "NUM_JOBS"];

/// The flags for every crate of the harness. Debug information is at level 1, because line tables
/// alone would not give an inlined function its full name.
const EVERY_CRATE: &[&str] = &[
    "-Ccodegen-units=1",
    "-Cdebuginfo=1",
    "-Csplit-debuginfo=off",
    "-Cstrip=none",
    "-Cpanic=unwind",
    "-Clto=off",
];
/// The flags for the `oraclefuzz` library. They tell the library that cargo-fuzz is not building
/// it, and turn its contracts on.
const OUR_LIBRARY: &[&str] = &["--cfg=oraclefuzz", "--cfg=fuzzing"];
/// Makes the harness call its own function, as a program would, when the C library has a function
/// of the same name.
const OWN_SYMBOLS_FIRST: &str = "-Clink-arg=-Wl,-Bsymbolic";

/// What the command tells the wrapper to do in one build.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub flavour: Flavour,
    /// The flags for coverage or for a sanitizer. They follow cargo's and the user's, and so override them.
    pub flags: Vec<String>,
    /// Whether debug assertions and overflow checks are left to the release profile.
    pub is_release: bool,
    /// Whether crates are compiled with `--cfg fuzzing`.
    pub cfg_fuzzing: bool,
    /// Whether the compiler accepts `#![feature]` without `RUSTC_BOOTSTRAP`.
    pub is_nightly: bool,
    /// The folder of the [`runtime`] sources.
    pub runtime: PathBuf,
    /// The folder for the crates of our own that cargo does not know of.
    pub support: PathBuf,
    /// Whether the harness is a crate of tests.
    pub is_of_tests: bool,
    /// The shadow of the workspace, if cargo is working on one.
    pub shadow: Option<Shadow>,
    /// The wrapper that the user has set, such as sccache. [`install`] fills this field in.
    pub users_wrapper: Option<UsersWrapper>,
}

/// Makes the command `cargo` compile through this executable, according to `plan`.
pub(super) fn install(
    cargo: &mut Command,
    plan: Plan,
    rustc: &Rustc,
    project: &Project,
) -> Result<()> {
    let plan = Plan { users_wrapper: UsersWrapper::find(project, rustc)?, ..plan };
    cargo.env("RUSTC_WRAPPER", env::current_exe().context("cannot find this executable")?);
    cargo.env(PLAN_VARIABLE, serde_json::to_string(&plan)?);
    let misleading = ["CARGO_CRATE_NAME", "CARGO_INCREMENTAL", "CARGO_BUILD_INCREMENTAL"];
    for name in misleading.into_iter().chain(BUILD_SCRIPT_VARIABLES) {
        cargo.env_remove(name);
    }
    Ok(())
}

/// Returns whether a build script started this process, either directly or through a cargo of its
/// own.
pub(super) fn is_under_build_script() -> bool {
    // Neither variable is enough alone. Some build scripts remove every variable that starts with
    // CARGO, and a user's `[env]` may set NUM_JOBS.
    let [architecture, jobs] = BUILD_SCRIPT_VARIABLES.map(|name| env::var_os(name).is_some());
    architecture || jobs && env::var_os("OPT_LEVEL").is_some()
}

/// Acts as the wrapper for one call of rustc.
pub fn main() -> ExitCode {
    exit_with(wrap())
}

/// Returns the exit status for `outcome`, which says whether rustc succeeded. An error is printed
/// first.
#[expect(
    clippy::print_stderr,
    reason = "the wrapper is a process of its own, and reports its own failure"
)]
pub(super) fn exit_with(outcome: Result<bool>) -> ExitCode {
    match outcome {
        Ok(has_succeeded) => ExitCode::from(u8::from(!has_succeeded)),
        Err(error) => {
            eprintln!("error: {error:#}");
            Exit::Error.into()
        }
    }
}

/// Makes the call of rustc that cargo asks for, as the plan changes it. Returns whether rustc succeeded.
fn wrap() -> Result<bool> {
    let plan: Plan = serde_json::from_str(&env::var(PLAN_VARIABLE)?)?;
    let (mut call, users) = (Call::new(env::args_os().skip(1))?, plan.users_wrapper.as_ref());
    if is_under_build_script() {
        return compiler::run(&call, users);
    }
    // Build scripts and proc-macros are compiled without `--target`, and are not instrumented.
    if call.value_of("--target").is_none() {
        stand_in::replace_build_script(&mut call, &plan.runtime);
        return compiler::run(&call, users);
    }
    call.add(plan.cfg_fuzzing.then_some("--cfg=fuzzing"));
    // Cargo also calls rustc just to list the cfgs, and that call has no crate.
    let Ok(name) = env::var("CARGO_CRATE_NAME") else { return compiler::run(&call, users) };

    call.add(EVERY_CRATE);
    call.add([OsString::from_iter(["-Ldependency=".as_ref(), plan.support.as_os_str()])]);
    plan.shadow.iter().try_for_each(|shadow| leave_shadow(shadow, &mut call))?;
    // `trim-paths` would take the source files' paths out of the debug information.
    if call.remove("--remap-path-scope") {
        call.remove("--remap-path-prefix");
    }
    for mut earlier in stand_in::adapt(&mut call, &plan.runtime)? {
        plan.add_to_our_library(&mut earlier);
        ensure!(
            compiler::run(&earlier, users)?,
            "the oraclefuzz library does not compile; it needs Rust 1.85 or later, which a toolchain file may keep \
             from it, and `arbitrary` 1"
        );
        Record::new(&earlier.dependencies(), Some(Default::default())).write(&earlier.output()?)?;
    }
    if let Some(redirect) = Redirect::from_environment()? {
        redirect.apply(&mut call.words, plan.flavour == Flavour::Quick)?;
    }
    let is_tests = plan.is_of_tests && call.is_of_tests();
    let framework = Framework::named(&name).filter(|_| plan.is_of_tests && !is_tests);
    let is_other_fuzzer = OTHER_FUZZERS.contains(&&*name)
        && call.value_of("--crate-type").is_some_and(|it| it == "lib");
    if name == "oraclefuzz" || framework.is_some() || is_other_fuzzer {
        plan.add_to_our_library(&mut call);
        // The constants of a generator's own dependencies would only mislead the search.
        let dependencies = if framework.is_some() { Vec::new() } else { call.dependencies() };
        Record::new(&dependencies, Some(Default::default())).write(&call.output()?)?;
        if let Some(framework) = framework {
            call.remove_values("--cfg", "fuzzing");
            return framework.compile(call, &plan).map(|()| true);
        } else if is_other_fuzzer {
            stand_in::replace_other_fuzzer(&mut call, &name, &plan.runtime);
            Support::to(&mut call, &plan)?.add_cases()?;
        }
        return compiler::run(&call, users);
    }
    let users_checks = plan.users_checks(&call);
    plan.add_driver(&mut call, is_tests)?;
    plan.add_checks(&mut call);
    plan.add_flags(&mut call);
    if plan.is_sanitized() {
        compiler::run(&call, users)
    } else {
        plan.instrument(call, users_checks)
    }
}

/// Has rustc read the user's own files, where cargo names their shadows. The debug information then names those files.
fn leave_shadow(shadow: &Shadow, call: &mut Call) -> Result<()> {
    shadow.original(&env::current_dir()?).map(env::set_current_dir).transpose()?;
    if let Some(source) = call.source().and_then(|it| shadow.original(it.as_ref())) {
        call.set_source(&source);
    }
    for name in ["CARGO_MANIFEST_DIR", "CARGO_MANIFEST_PATH"] {
        if let Some(path) = env::var_os(name).and_then(|it| shadow.original(it.as_ref())) {
            // SAFETY: the wrapper has only one thread.
            unsafe { env::set_var(name, path) };
        }
    }
    Ok(())
}

impl Plan {
    /// Returns a hash of everything that the wrapper adds to a build.
    pub fn hash(&self) -> u32 {
        let switches = [self.is_release, self.cfg_fuzzing, self.is_of_tests];
        let fixed = [EVERY_CRATE, OUR_LIBRARY, &[OWN_SYMBOLS_FIRST, constants::FORMAT]];
        let all = format!("{} {:?} {switches:?} {fixed:?}", runtime::stamp(), self.flags);
        xxhash_rust::xxh3::xxh3_64(all.as_bytes()) as u32
    }

    fn is_sanitized(&self) -> bool {
        matches!(self.flavour, Flavour::Sanitized(_))
    }

    /// Adds the flags for the `oraclefuzz` library. The library gets no coverage, so that a check
    /// adds only its own branch to the coverage map.
    fn add_to_our_library(&self, call: &mut Call) {
        call.add(OUR_LIBRARY);
        if self.is_sanitized() {
            self.add_flags(call);
        }
    }

    /// Makes a harness of a crate of tests, or of a program that uses another fuzzer. Any other call stays as it is.
    fn add_driver(&self, call: &mut Call, is_tests: bool) -> Result<()> {
        let is_program = call.value_of("--crate-type").is_some_and(|kind| kind == "bin");
        if is_tests {
            let has_main = call.words.iter().all(|word| word != "--test");
            call.words.retain(|word| word != "--test");
            call.add(has_main.then_some("--cfg=oraclefuzz_main"));
            call.remove("--crate-type");
            call.remove("--cap-lints");
            // The references tell which tests have a property.
            call.add([
                "--crate-type",
                "bin",
                "--cfg=test",
                "--cap-lints=allow",
                "-Clink-arg=-Wl,--emit-relocs",
            ]);
            let mut support = Support::to(call, self)?;
            support.add_facades()?;
            support.add_driver(Driver::Tests)?;
        } else if is_program
            && OTHER_FUZZERS.iter().any(|name| call.files_of(name).next().is_some())
        {
            call.add(["--cfg=oraclefuzz_main"]);
            Support::to(call, self)?.add_driver(Driver::Program)?;
        }
        Ok(())
    }

    /// Adds the plan's flags for coverage or for a sanitizer, and lets a stable rustc accept the
    /// unstable ones.
    fn add_flags(&self, call: &mut Call) {
        call.add(&self.flags);
        let name = call.value_of("--crate-name").unwrap_or_default().to_string_lossy();
        let users_choice = env::var("RUSTC_BOOTSTRAP").unwrap_or_default();
        let has_features = users_choice.split(',').any(|it| it == "1" || it == name)
            || self.is_nightly && users_choice != "-1";
        // The unstable flags are allowed for this call alone, and the crate is still compiled as stable Rust.
        if !has_features && self.flags.iter().any(|flag| flag.starts_with("-Z")) {
            call.environment.push(("RUSTC_BOOTSTRAP", "1".into()));
            call.add(["-Zallow-features="]);
        }
    }

    /// Returns the user's `RUSTFLAGS` that change which code is compiled. Such a flag either sets
    /// debug assertions or overflow checks the opposite way from the plan, or is visible to `cfg`.
    fn users_checks(&self, call: &Call) -> Vec<String> {
        let is_turned = |name: &&str| call.users_choice(name) == Some(self.is_release);
        let flag = |name| format!("-C{name}={}", if self.is_release { "on" } else { "off" });
        let turned =
            ["debug-assertions", "overflow-checks"].into_iter().filter(is_turned).map(flag);
        turned.chain(call.users_conditions()).collect()
    }

    /// Turns debug assertions and overflow checks on, unless the plan or the user's `RUSTFLAGS` say otherwise.
    fn add_checks(&self, call: &mut Call) {
        if self.is_release {
            // An unoptimised build would have debug assertions by default.
            call.add((!call.sets("debug-assertions")).then_some("-Cdebug-assertions=off"));
        } else if call.users_choice("debug-assertions").is_none() {
            call.add(
                call.users_choice("overflow-checks").is_none().then_some("-Coverflow-checks=on"),
            );
            // A sanitizer build gets no debug assertions. They would stop some faults before the
            // sanitizer saw them, and the fuzzed build has them already.
            call.add((!self.is_sanitized()).then_some("-Cdebug-assertions=on"));
        }
    }

    /// Compiles a crate with coverage, and keeps its constants. Returns whether rustc succeeded.
    fn instrument(&self, mut call: Call, users_checks: Vec<String>) -> Result<bool> {
        let is_harness = call.value_of("--crate-type").is_some_and(|kind| kind == "bin");
        if is_harness {
            call.remove("--crate-type");
            call.add(["--crate-type=cdylib", OWN_SYMBOLS_FIRST]);
        }
        let (users, output) = (self.users_wrapper.as_ref(), call.output()?);
        // A quick build is compiled in many pieces, so it has no single IR file to read. It is
        // never fuzzed, so it needs no constants.
        let (has_succeeded, constants) = if self.flavour == Flavour::Quick {
            (compiler::run(&call, users)?, Some(Default::default()))
        } else {
            compiler::run_reading_constants(&call, users)?
        };
        let record = Record::new(&call.dependencies(), constants);
        if has_succeeded && is_harness {
            let library = output.file("lib", "so");
            Gathered { users_checks, ..record.gather(&output, &call.search_folders()) }
                .append_to(&library)?;
            // Cargo expects the file to be named as an executable.
            fs::rename(library, output.folder.join(&output.stem))
                .context("cannot rename the library")?;
        } else if has_succeeded {
            record.write(&output)?;
        }
        Ok(has_succeeded)
    }
}
