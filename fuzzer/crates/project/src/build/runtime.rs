//! Embeds the source files that the command adds to a user's build, and writes them out.
//!
//! Each file is given as a pair of its name and its text.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::notices::note;
use xxhash_rust::xxh3::Xxh3;

/// The header that a C or C++ harness includes.
pub const HEADER: (&str, &str) = ("oraclefuzz.h", include_str!("../../runtime/oraclefuzz.h"));
/// The code that every C or C++ harness is linked with.
pub const C_RUNTIME: (&str, &str) = ("runtime.c", include_str!("../../runtime/runtime.c"));
/// The crate that is compiled in place of libfuzzer-sys.
pub const STAND_IN: (&str, &str) =
    ("libfuzzer_sys.rs", include_str!("../../runtime/libfuzzer_sys.rs"));
/// The part of `arbitrary` 1 that the `oraclefuzz` library needs, for packages that have an older
/// version.
pub const SMALL_ARBITRARY: (&str, &str) =
    ("small_arbitrary.rs", include_str!("../../runtime/small_arbitrary.rs"));
/// The program that is compiled in place of the build script of libfuzzer-sys.
pub const EMPTY_PROGRAM: (&str, &str) = ("empty.rs", "fn main() {}\n");
/// The path of the `oraclefuzz` library's root file, inside the runtime folder.
pub const LIBRARY: &str = "src/lib.rs";

/// The crate that is compiled in place of afl and honggfuzz.
pub const OTHER_FUZZER: &str = "other_fuzzer.rs";
/// The code that the programs of a C project's own build are linked with.
pub const IDLE_CALLBACKS: &str = "idle_callbacks.c";

macro_rules! embedded {
    ($($path:literal,)+) => { &[$(($path, include_str!(concat!("../../runtime/", $path))),)+] };
}

/// The files for other frameworks and other builds.
const FOR_OTHERS: &[(&str, &str)] = embedded![
    "cases/choices.rs",
    "cases/choices/reader.rs",
    "cases/coroutine.rs",
    "cases/lib.rs",
    "driver/catalogue.rs",
    "driver/failure.rs",
    "driver/program.rs",
    "driver/tests.rs",
    "facade.rs",
    "idle_callbacks.c",
    "other_fuzzer.rs",
    "test_attribute.rs",
];

fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    [HEADER, C_RUNTIME, STAND_IN, SMALL_ARBITRARY, EMPTY_PROGRAM]
        .into_iter()
        .chain(FOR_OTHERS.iter().chain(oraclefuzz::source::FILES).copied())
}

/// Returns a text that changes with any of the embedded files, and with the tool's version.
pub fn stamp() -> String {
    let mut hash = Xxh3::new();
    files().for_each(|(_, text)| hash.update(text.as_bytes()));
    format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), hash.digest() as u32)
}

/// Returns the folder under `target_folder` that holds the embedded files, and writes it if it is
/// missing. The folder appears whole or not at all, and never changes.
pub fn folder(target_folder: &Path) -> Result<PathBuf> {
    let folder = target_folder.join(format!("oraclefuzz-runtime-{}", stamp()));
    let write = || {
        fs::create_dir_all(target_folder)?;
        let partial = tempfile::tempdir_in(target_folder)?;
        for (name, text) in files().filter(|(name, _)| *name != "Cargo.toml") {
            let path = partial.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(partial.path()))
                .and_then(|()| fs::write(path, text))?;
        }
        // Another command may have written the folder first.
        fs::rename(&partial, &folder)
            .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })
    };
    if !folder.exists() {
        write().with_context(|| format!("cannot write {}", folder.display()))?;
    }
    Ok(folder)
}

/// Updates the copy of the header beside `harness`, if there is an outdated one. The compiler finds
/// that copy before the one in the runtime folder. A copy is recognised by its first line.
pub fn refresh_header(harness: &Path) -> Result<()> {
    let (path, title) =
        (harness.with_file_name(HEADER.0), HEADER.1.lines().next().unwrap_or_default());
    let is_outdated = |text: String| text.starts_with(title) && !text.lines().eq(HEADER.1.lines());
    if fs::read_to_string(&path).is_ok_and(is_outdated) {
        write_whole(&path, HEADER.1.as_bytes(), Durability::Kill)?;
        note(format_args!("Updated {} to match this tool.", show_path(path)));
    }
    Ok(())
}
