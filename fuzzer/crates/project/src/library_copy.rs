//! Writes and updates the copy of the `oraclefuzz` library that a fuzz package carries, because the
//! library is on no registry.
//!
//! The copy's manifest holds a *stamp*, a hash that tells which version of the sources was written.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use cargo_metadata::semver::Version;
use oraclefuzz::source::FILES;
use oraclefuzz_base::atomic_write::{Durability, is_partial, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::notices::note;
use toml_edit::{DocumentMut, Item, Table, value};
use xxhash_rust::xxh3::Xxh3;

/// The copy's folder in the fuzz package.
pub const FOLDER: &str = "oraclefuzz";

const NOTICE: &str = "\
# A copy of the oraclefuzz library, written by cargo-oraclefuzz and replaced when that is updated.
# Commit it, so that plain cargo can build the fuzz package too. Do not edit it.
";

/// Updates the copy to match this tool, if the package in the folder `fuzz` depends on a copy. A
/// copy from a newer tool is left alone.
pub fn refresh(fuzz: &Path) -> Result<()> {
    // Cargo will explain a manifest that cannot be read.
    let read = |folder: &Path| {
        fs::read_to_string(folder.join("Cargo.toml")).ok()?.parse::<DocumentMut>().ok()
    };
    if read(fuzz)
        .is_none_or(|it| string_at(&it, &["dependencies", "oraclefuzz", "path"]) != Some(FOLDER))
    {
        return Ok(());
    }
    let folder = fuzz.join(FOLDER);
    if folder.join("Cargo.toml").exists() {
        let Some(copy) = read(&folder) else { return Ok(()) };
        let version =
            string_at(&copy, &["package", "version"]).and_then(|it| Version::parse(it).ok());
        let is_newer = version > Version::parse(env!("CARGO_PKG_VERSION")).ok();
        // A folder without a stamp is the user's own checkout of the library.
        let stamped = string_at(&copy, &["package", "metadata", "oraclefuzz", "copy"]);
        if is_newer || stamped.is_none_or(|stamped| stamped == stamp()) {
            return Ok(());
        }
    }
    write(fuzz)?;
    note(format_args!("Updated the library in {} to match this tool.", show_path(folder)));
    Ok(())
}

/// Returns whether `folder` is a copy that this tool wrote.
pub fn is_copy(folder: &Path) -> bool {
    fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|text| text.starts_with(NOTICE))
}

/// Returns whether a copy can be written to `folder` without overwriting a file of the user's.
pub fn is_free(folder: &Path) -> bool {
    let is_empty = |entries: fs::ReadDir| entries.flatten().all(|it| is_partial(&it.path()));
    !folder.exists() || is_copy(folder) || fs::read_dir(folder).is_ok_and(is_empty)
}

/// Writes the copy into the package in `fuzz`.
pub fn write(fuzz: &Path) -> Result<()> {
    let (manifest, own) = (manifest()?, fuzz.join(FOLDER).join("Cargo.toml"));
    // A manifest with no true stamp comes first, so that an interrupted copy is known as the tool's own.
    if !own.exists() {
        write_whole(&own, manifest.replace(&stamp(), "unfinished").as_bytes(), Durability::Kill)?;
    }
    // The manifest holds the stamp, so it is written last. An interrupted update is then repeated.
    let sources = FILES.iter().copied().filter(|(path, _)| *path != "Cargo.toml");
    for (path, text) in sources.chain([("Cargo.toml", manifest.as_str())]) {
        write_whole(&fuzz.join(FOLDER).join(path), text.as_bytes(), Durability::Kill)?;
    }
    Ok(())
}

/// Returns the string in `manifest` at the end of the path `keys`.
fn string_at<'a>(manifest: &'a DocumentMut, keys: &[&str]) -> Option<&'a str> {
    keys.iter().try_fold(manifest.as_item(), |item, key| item.get(key))?.as_str()
}

/// Returns the hash of the tool's version and the library's sources. The manifest is left out,
/// because `cargo package` rewrites it although the library stays the same.
fn stamp() -> String {
    let mut hash = Xxh3::new();
    hash.update(env!("CARGO_PKG_VERSION").as_bytes());
    FILES
        .iter()
        .filter(|(path, _)| *path != "Cargo.toml")
        .for_each(|(_, text)| hash.update(text.as_bytes()));
    format!("{:016x}", hash.digest())
}

/// Returns the copy's manifest: the library's own, with the stamp, and without the parts that refer
/// to files that are not copied.
fn manifest() -> Result<String> {
    let (_, original) =
        FILES.iter().find(|(path, _)| *path == "Cargo.toml").context("no manifest is embedded")?;
    let mut manifest: DocumentMut = original.parse()?;
    manifest.retain(|key, _| {
        ["package", "lib", "features", "dependencies", "target", "lints"].contains(&key)
    });
    let package =
        manifest["package"].as_table_mut().context("the embedded manifest has no package")?;
    package.decor_mut().set_prefix(NOTICE);
    package.remove("readme");
    package["metadata"] = Item::Table(Table::new());
    package["metadata"]["oraclefuzz"]["copy"] = value(stamp());
    // Inside a user's workspace the copy is a member, and `cargo test --workspace` should not run
    // our tests.
    manifest["lib"] = Item::Table(Table::from_iter([("test", false), ("doctest", false)]));
    Ok(manifest.to_string())
}
