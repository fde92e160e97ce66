//! Makes rustc compile a *stand-in* of ours wherever cargo asks for the crate libfuzzer-sys, afl or honggfuzz.
//!
//! A real crate aborts at the first panic. A `[patch]` could replace it too, but would change the
//! user's lock file.

use std::env;
use std::path::Path;

use anyhow::{Result, bail};

use super::call::Call;
use crate::build::runtime::{EMPTY_PROGRAM, LIBRARY, OTHER_FUZZER, SMALL_ARBITRARY, STAND_IN};

const CRATE: &str = "libfuzzer_sys";

/// The crates of the fuzzers whose targets are programs.
pub const OTHER_FUZZERS: [&str; 2] = ["afl", "honggfuzz"];

/// Makes `call` compile the stand-in for `name`, which is one of [`OTHER_FUZZERS`].
pub fn replace_other_fuzzer(call: &mut Call, name: &str, runtime: &Path) {
    set_source(call, &runtime.join(OTHER_FUZZER));
    let has_arbitrary = call.files_of("arbitrary").next().is_some();
    call.add(
        [format!("--cfg={name}")]
            .into_iter()
            .chain(has_arbitrary.then(|| "--cfg=has_arbitrary".into())),
    );
}

/// Keeps the build script of a fuzzer's crate from compiling that fuzzer.
pub fn replace_build_script(call: &mut Call, runtime: &Path) {
    if env::var("CARGO_PKG_NAME")
        .is_ok_and(|package| package == "libfuzzer-sys" || OTHER_FUZZERS.contains(&&*package))
    {
        set_source(call, &runtime.join(EMPTY_PROGRAM.0));
    }
}

/// Adapts the call if it compiles libfuzzer-sys, or a crate that uses libfuzzer-sys.
///
/// Returns the calls that must be made first. They compile an `oraclefuzz` library, for a package
/// that does not depend on one.
pub fn adapt(call: &mut Call, runtime: &Path) -> Result<Vec<Call>> {
    let name = env::var("CARGO_CRATE_NAME").unwrap_or_default();
    if name == CRATE {
        return replace_library(call, runtime);
    }
    let file_of = |name| call.files_of(name).next();
    if let (Some(stand_in), None) = (file_of(CRATE), file_of("oraclefuzz"))
        && name != "oraclefuzz"
    {
        let file = stand_in.file_stem().unwrap_or_default().to_string_lossy();
        let library = stand_in.with_file_name(file.replace(CRATE, "oraclefuzz") + ".rlib");
        call.add_dependency("oraclefuzz", &library);
    }
    Ok(Vec::new())
}

/// Makes `call` compile the stand-in. Returns the calls that compile the `oraclefuzz` library for
/// it.
fn replace_library(call: &mut Call, runtime: &Path) -> Result<Vec<Call>> {
    let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
    let mut library = another_crate(call, "oraclefuzz", &runtime.join(LIBRARY));
    let mut earlier = Vec::new();
    match version.split('.').take(2).collect::<Vec<_>>()[..] {
        ["0", "4"] => {}
        // These versions have an `arbitrary` from before version 1, which the library cannot be
        // compiled with.
        ["0", minor @ ("1" | "2" | "3")] => {
            let mut small = another_crate(call, "arbitrary", &runtime.join(SMALL_ARBITRARY.0));
            small.remove("--extern");
            library.remove("--extern");
            library.add_dependency("arbitrary", &small.output()?.file("lib", "rlib"));
            earlier.push(small);
            call.add(["--cfg=old_arbitrary"]);
            call.add((minor == "1").then_some("--cfg=oldest_arbitrary"));
        }
        _ => bail!(
            "this tool stands in for libfuzzer-sys up to 0.4, and the package has {version}; change that to \"0.4\""
        ),
    }
    earlier.push(library);
    set_source(call, &runtime.join(STAND_IN.0));
    Ok(earlier)
}

/// Returns a call like `call` that compiles a crate that cargo does not know of. The compiled crate
/// lies beside the output of `call`.
fn another_crate(call: &Call, name: &str, source: &Path) -> Call {
    let mut other = call.clone();
    // Cargo would take this crate's messages for the stand-in's.
    for flag in ["--crate-name", "--emit", "--json", "--error-format", "--force-warn"] {
        other.remove(flag);
    }
    other.remove_values("-Z", "embed-metadata");
    other.add(["--crate-name", name, "--emit=dep-info,link"]);
    set_source(&mut other, source);
    other
}

/// Makes `call` compile `source`, which is written in Rust 2024, in place of its own root file.
fn set_source(call: &mut Call, source: &Path) {
    call.set_source(source);
    call.remove("--edition");
    call.add(["--edition=2024"]);
}
