//! Has rustc compile our own source where cargo asks for libfuzzer-sys, which aborts at the first panic.
//!
//! A `[patch]` would do that too, but would change the user's lock file.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};

use super::runtime::{EMPTY_PROGRAM, LIBRARY, STAND_IN};

const CRATE: &str = "libfuzzer_sys";

/// Changes one call of rustc as that needs. Returns the call that must be made before it, if any: one for an
/// `oraclefuzz` library, which a package gets that does not depend on one.
pub fn adapt(arguments: &mut Vec<OsString>, runtime: &Path) -> Result<Option<Vec<OsString>>> {
    let name = env::var("CARGO_CRATE_NAME").unwrap_or_default();
    if env::var("CARGO_PKG_NAME").is_ok_and(|package| package == "libfuzzer-sys")
        && name.starts_with("build_script")
    {
        set_source(arguments, &runtime.join(EMPTY_PROGRAM.0));
    } else if name == CRATE {
        let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
        ensure!(
            version.starts_with("0.4."),
            "this tool stands in for libfuzzer-sys 0.4, and the package has {version}; change that to \"0.4\""
        );
        // Cargo would take the library's messages for the stand-in's.
        let is_for_cargo = |word: &OsString| {
            ["--emit=", "--json=", "--error-format="].iter().any(|it| starts_with(word, it))
        };
        let renamed =
            |word: &OsString| if word == CRATE { "oraclefuzz".into() } else { word.clone() };
        let mut library =
            Vec::from_iter(arguments.iter().filter(|word| !is_for_cargo(word)).map(renamed));
        set_source(&mut library, &runtime.join(LIBRARY));
        set_source(arguments, &runtime.join(STAND_IN.0));
        return Ok(Some(library));
    } else if let (Some(stand_in), None) =
        (dependency(arguments, CRATE), dependency(arguments, "oraclefuzz"))
        && name != "oraclefuzz"
    {
        let file =
            stand_in.file_stem().unwrap_or_default().to_string_lossy().replace(CRATE, "oraclefuzz");
        let mut added = OsString::from("--extern=oraclefuzz=");
        added.push(stand_in.with_file_name(file + ".rlib"));
        arguments.push(added);
    }
    Ok(None)
}

fn starts_with(word: &OsString, start: &str) -> bool {
    word.as_encoded_bytes().starts_with(start.as_bytes())
}

/// The file of the dependency whose crate has this name, whatever the package calls it.
fn dependency<'a>(arguments: &'a [OsString], name: &str) -> Option<&'a Path> {
    let given = arguments
        .windows(2)
        .filter(|pair| pair[0] == "--extern")
        .filter_map(|pair| pair[1].to_str()?.split_once('='));
    let is_it = |file: &&Path| {
        file.file_name().is_some_and(|it| starts_with(&it.into(), &format!("lib{name}-")))
    };
    given.map(|(_, file)| Path::new(file)).find(is_it)
}

fn set_source(arguments: &mut Vec<OsString>, source: &Path) {
    if let Some(own) =
        arguments.iter_mut().skip(1).find(|word| word.as_encoded_bytes().ends_with(b".rs"))
    {
        *own = source.into();
    }
    arguments.retain(|word| !starts_with(word, "--edition="));
    arguments.push("--edition=2024".into());
}
