//! Creates a fuzz package, and adds targets to one.

mod dependencies;
pub mod native;
mod release;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Package, TargetKind};
use oraclefuzz_base::atomic_write::{Durability, EditLock, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::notices::warn;
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, value};

pub(crate) use self::dependencies::{add_dependencies, enable};
pub use self::release::init_for_release;
use crate::fuzz_package::{Project, nearest_fuzz_folder, read_package, relative};
use crate::library_copy;

/// The manifest of a new fuzz package, before its name, dependencies and targets are filled in.
const MANIFEST: &str = r#"[package]
name = "fuzz"
version = "0.0.0"
edition = "2024"
publish = false

[package.metadata]
cargo-fuzz = true

# A workspace of its own, so that fuzzing changes nothing in the one around it.
[workspace]

[dependencies]
"#;

/// The `.gitignore` of a new fuzz folder.
const IGNORED: &str = "/target\n/corpus\n/store\n";

/// The harness that a new Rust target starts with.
const HARNESS: &str = r#"use oraclefuzz::{check_eq, output, subject, target};

// The input may be `&[u8]` or any `Arbitrary + Debug` type.
target!(|text: String| {
    // In place of this example, call your crate inside `subject`, as in `my_crate::parse(&text)`...
    let reversed: String = subject(|| text.chars().rev().collect());
    // ...name what it returned, for findings, `score` and `mine`...
    output!("reversed", reversed);
    // ...and name each thing that must hold of it.
    check_eq!("keeps its length", reversed.len(), text.len());
});
"#;

/// Adds the `oraclefuzz` library to the cargo-fuzz package in `folder`, or in the nearest `fuzz/`.
/// Returns the package's folder, or `None` if there is no such package or it has the library
/// already.
pub fn adopt(folder: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(folder) = folder.map(Path::to_owned).or_else(nearest_fuzz_folder) else {
        return Ok(None);
    };
    let path = folder.join("Cargo.toml");
    let _lock = path.exists().then(|| EditLock::on_file(&path)).transpose()?;
    let Ok(text) = fs::read_to_string(&path) else { return Ok(None) };
    let mut manifest: DocumentMut =
        text.parse().with_context(|| format!("cannot read {}/Cargo.toml", show_path(&folder)))?;
    if !depends_on(&manifest, "libfuzzer-sys") || depends_on(&manifest, "oraclefuzz") {
        return Ok(None);
    }
    add_library(&mut manifest, &folder)?;
    write(&path, &manifest.to_string())?;
    Ok(Some(folder.canonicalize()?))
}

fn depends_on(manifest: &DocumentMut, name: &str) -> bool {
    dependency(manifest, name).is_some()
}

/// Returns the manifest's entry for the dependency `name`, which may be one for a single platform.
fn dependency<'a>(manifest: &'a DocumentMut, name: &str) -> Option<&'a Item> {
    let platforms = manifest
        .get("target")
        .and_then(Item::as_table_like)
        .into_iter()
        .flat_map(|all| all.iter().map(|it| it.1));
    platforms.chain([manifest.as_item()]).find_map(|it| it.get("dependencies")?.get(name))
}

/// Returns whether the manifest asks for a libfuzzer-sys from before 0.4.
fn has_old_libfuzzer(manifest: &DocumentMut) -> bool {
    let version = dependency(manifest, "libfuzzer-sys")
        .and_then(|it| it.get("version").unwrap_or(it).as_str())
        .map(|it| it.trim_start_matches(['=', '^', '~', ' ']));
    version.is_some_and(|version| ["0.1", "0.2", "0.3"].iter().any(|old| version.starts_with(old)))
}

/// Writes a copy of the `oraclefuzz` library into `folder`, and makes `manifest` depend on the
/// copy.
fn add_library(manifest: &mut DocumentMut, folder: &Path) -> Result<()> {
    let copy = folder.join(library_copy::FOLDER);
    ensure!(
        library_copy::is_free(&copy),
        "{} exists already, and the library would overwrite it",
        show_path(copy)
    );
    let mut dependency = value(path_dependency(&copy, folder));
    // With this cargo feature, `cargo fuzz` and OSS-Fuzz build every target as a libFuzzer program.
    // The feature needs libfuzzer-sys 0.4, and a program cannot have two versions of that crate.
    if !has_old_libfuzzer(manifest) {
        dependency["features"] = value(toml_edit::Array::from_iter(["libfuzzer"]));
        dependency.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
    }
    manifest.entry("dependencies").or_insert(Item::Table(Table::new()))["oraclefuzz"] = dependency;
    library_copy::write(folder)
}

/// Creates a fuzz package in `folder`, or in `fuzz/` of the crate around the current folder.
/// Returns the package's folder.
pub fn init(folder: Option<&Path>, target: &str) -> Result<PathBuf> {
    check_name(target)?;
    let root = crate_around()?.context(
        "there is no Cargo.toml here or in a folder above; run `init` in the crate to fuzz, name a published one with --crate, \
         or for C or C++ add --lang",
    )?;
    let folder = new_folder(folder, &root)?;
    // Locking creates the folder, and none should be created for a crate that cannot be read. So
    // only a folder that exists already is locked and checked before the crate is read.
    let early_lock = folder.exists().then(|| lock_if_free(&folder, target)).transpose()?;
    let (metadata, package) = read_package(&root)?;
    let _lock = early_lock.map_or_else(|| lock_if_free(&folder, target), Ok)?;
    let folder = folder.canonicalize()?;

    let subject = package.filter(|it| library_of(it).is_some());
    if subject.is_none() {
        let libraries = metadata.packages.iter().filter(|it| library_of(it).is_some());
        let lines = libraries.filter_map(|it| {
            let entry = path_dependency(it.manifest_path.parent()?.as_std_path(), &folder);
            Some(format!("\n{} = {entry}", it.name))
        });
        warn(format_args!(
            "this folder has no library crate; add the one to fuzz to the new package's [dependencies]{}",
            lines.collect::<String>()
        ));
    }
    create(
        &folder,
        target,
        HARNESS,
        subject.as_ref().map(|it| (it.name.as_str(), path_dependency(&root, &folder))),
    )?;
    Ok(folder)
}

/// Creates a fuzz package whose first target has this `harness`, and returns its folder. `entry` is given that folder, and
/// returns the manifest's entry for the `subject`.
pub(crate) fn init_for(
    folder: Option<&Path>,
    target: &str,
    harness: &str,
    subject: &str,
    entry: &dyn Fn(&Path) -> Result<InlineTable>,
) -> Result<PathBuf> {
    check_name(target)?;
    let around = crate_around()?;
    let folder = new_folder(folder, around.as_deref().unwrap_or(&env::current_dir()?))?;
    let _lock = lock_if_free(&folder, target)?;
    let folder = folder.canonicalize()?;
    create(&folder, target, harness, Some((subject, entry(&folder)?)))?;
    // The fuzz package starts from the versions that the user's crate has.
    if let Some(lock) = around
        .iter()
        .flat_map(|it| it.ancestors())
        .find_map(|it| fs::read_to_string(it.join("Cargo.lock")).ok())
    {
        write(&folder.join("Cargo.lock"), &lock)?;
    }
    Ok(folder)
}

/// Returns the folder of the nearest `Cargo.toml`, in the current folder or above it.
pub(crate) fn crate_around() -> Result<Option<PathBuf>> {
    Ok(env::current_dir()?
        .ancestors()
        .find(|folder| folder.join("Cargo.toml").is_file())
        .map(Into::into))
}

/// Returns the folder for a new package, which is the `named` one or else `fuzz/` in `root`.
fn new_folder(named: Option<&Path>, root: &Path) -> Result<PathBuf> {
    Ok(named.map_or(Ok(root.join("fuzz")), std::path::absolute)?)
}

/// Writes the files of a new package. `subject` has the name and the manifest's entry of the crate to fuzz.
fn create(
    folder: &Path,
    target: &str,
    harness: &str,
    subject: Option<(&str, InlineTable)>,
) -> Result<()> {
    let mut manifest: DocumentMut = MANIFEST.parse()?;
    if let Some((name, entry)) = subject {
        manifest["package"]["name"] = value(format!("{name}-fuzz"));
        manifest["dependencies"][name] = value(entry);
    }
    if !folder.join(".gitignore").exists() {
        write(&folder.join(".gitignore"), IGNORED)?;
    }
    add_to(manifest, folder, target, harness)
}

/// Returns the name of the package's library, if it has one that a harness can call.
pub(crate) fn library_of(package: &Package) -> Option<&str> {
    let is_library = |kind: &TargetKind| matches!(kind, TargetKind::Lib | TargetKind::RLib);
    package.targets.iter().find(|it| it.kind.iter().any(is_library)).map(|it| it.name.as_str())
}

/// Locks `folder` for a new package. Fails if `init` would overwrite something there.
fn lock_if_free(folder: &Path, target: &str) -> Result<EditLock> {
    let lock = EditLock::on_folder(folder)?;
    ensure!(
        !folder.join("Cargo.toml").exists(),
        "{} is a package already; add a target to it with `cargo oraclefuzz add {}`",
        show_path(folder),
        oraclefuzz_base::display::quote(target)
    );
    // A copy of the library with no package around it is what a killed `init` leaves. Its harness is then kept.
    let (harness, copy) = (harness_path(folder, target), folder.join(library_copy::FOLDER));
    for (is_free, path) in [
        (!harness.exists() || library_copy::is_copy(&copy), &harness),
        (library_copy::is_free(&copy), &copy),
    ] {
        ensure!(is_free, "{} exists already, and `init` would overwrite it", show_path(path));
    }
    Ok(lock)
}

/// Adds a target to the manifest, with a harness to start from.
pub fn add(project: &Project, target: &str) -> Result<()> {
    add_with(project, target, HARNESS)
}

/// Adds a target to the manifest, with this `harness`.
pub(crate) fn add_with(project: &Project, target: &str, harness: &str) -> Result<()> {
    let path = project.folder.join("Cargo.toml");
    let _lock = EditLock::on_file(&path)?;
    // Another command may have added a target since the project was read.
    check_new(&Project::open(Some(&project.folder))?, target)?;
    ensure!(
        project.has_manifest(),
        "{} has no Cargo.toml for a Rust target; add --lang c or c++",
        show_path(&project.folder)
    );
    let manifest =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    add_to(manifest.parse()?, &project.folder, target, harness)
}

/// Returns the keys of the dependencies of the package in `folder`.
pub(crate) fn dependencies(folder: &Path) -> Vec<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml"))
        .ok()
        .and_then(|it| it.parse::<DocumentMut>().ok());
    let table = manifest.as_ref().and_then(|it| it.get("dependencies")?.as_table_like());
    table.iter().flat_map(|it| it.iter()).map(|(name, _)| name.to_owned()).collect()
}

/// Takes out the dependencies that are not among the `earlier` ones. If there are any, `target` is no longer listed either.
pub(crate) fn withdraw(folder: &Path, earlier: &[String], target: &str) -> Result<()> {
    let (path, mut new) = (folder.join("Cargo.toml"), dependencies(folder));
    new.retain(|name| name != "oraclefuzz" && !earlier.contains(name));
    if new.is_empty() {
        return Ok(());
    }
    let _lock = EditLock::on_file(&path)?;
    let mut manifest: DocumentMut = fs::read_to_string(&path)?.parse()?;
    if let Some(table) = manifest["dependencies"].as_table_like_mut() {
        new.iter().for_each(|name| _ = table.remove(name));
    }
    if let Some(bins) = manifest.get_mut("bin").and_then(Item::as_array_of_tables_mut) {
        bins.retain(|bin| bin.get("name").and_then(Item::as_str) != Some(target));
        // Cargo refuses a package that has no target.
        if bins.is_empty() && !folder.join("src/lib.rs").exists() {
            write(&folder.join("src/lib.rs"), "")?;
        }
    }
    write(&path, &manifest.to_string())
}

/// Fails unless `target` is a valid name that the project does not use yet.
fn check_new(project: &Project, target: &str) -> Result<()> {
    ensure!(
        !project.targets.iter().any(|name| name == target),
        "there is a target {target:?} already"
    );
    check_name(target)
}

/// Returns the path of the Rust harness for `target` in the fuzz folder `folder`.
pub fn harness_path(folder: &Path, target: &str) -> PathBuf {
    folder.join(format!("fuzz_targets/{target}.rs"))
}

/// Adds a `[[bin]]` for `target` to `manifest`, and writes the manifest into `folder`. The library
/// and the harness are added if they are missing.
fn add_to(mut manifest: DocumentMut, folder: &Path, target: &str, harness: &str) -> Result<()> {
    let mut bin = Table::new();
    bin["name"] = value(target);
    bin["path"] = value(format!("fuzz_targets/{target}.rs"));
    for key in ["test", "doc", "bench"] {
        bin[key] = value(false);
    }
    match manifest.entry("bin").or_insert(Item::ArrayOfTables(ArrayOfTables::new())) {
        Item::ArrayOfTables(bins) => bins.push(bin),
        inline => {
            inline.as_array_mut().context("`bin` is not a list")?.push(bin.into_inline_table())
        }
    }
    if !depends_on(&manifest, "oraclefuzz") {
        add_library(&mut manifest, folder)?;
    }
    // A harness that the user has already written is kept as it is.
    let path = harness_path(folder, target);
    if !path.exists() {
        write(&path, harness)?;
    }
    write(&folder.join("Cargo.toml"), &manifest.to_string())
}

/// Fails unless `name` can name a target. The name must also suit a file, a folder and a crate.
fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    ensure!(
        name.chars().all(allowed)
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'),
        "{name:?} cannot name a target: use letters, digits, `_` and `-`, and start with a letter"
    );
    let reserved = ["build", "deps", "examples", "incremental"];
    ensure!(
        !reserved.contains(&name),
        "{name:?} cannot name a target: cargo keeps it for a folder"
    );
    Ok(())
}

/// Returns the entry by which the package in the folder `fuzz` depends on the one in `folder`.
pub(crate) fn path_dependency(folder: &Path, fuzz: &Path) -> InlineTable {
    InlineTable::from_iter([("path", &*relative(folder, fuzz).to_string_lossy())])
}

fn write(path: &Path, text: &str) -> Result<()> {
    write_whole(path, text.as_bytes(), Durability::PowerCut)
}
