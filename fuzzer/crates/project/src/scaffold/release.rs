//! Creates a fuzz package for a published crate.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::InlineTable;

use super::{HARNESS, MANIFEST, check_name, init_for, write};
use crate::fuzz_package::{cargo, read_metadata};

/// Creates a fuzz package for the published crate `release`, which is `NAME@VERSION`, or a name alone for the newest version.
/// Returns the package's folder.
pub fn init_for_release(folder: Option<&Path>, target: &str, release: &str) -> Result<PathBuf> {
    // Cargo looks the release up for a throwaway package, so that a wrong name leaves nothing behind.
    let (trial, (name, version)) =
        (tempfile::tempdir()?, release.split_once('@').unwrap_or((release, "")));
    ensure!(
        check_name(name).is_ok(),
        "--crate takes NAME@VERSION or a name alone, and {name:?} cannot name a crate"
    );
    write(&trial.path().join("Cargo.toml"), MANIFEST)?;
    write(&trial.path().join("src/lib.rs"), "")?;
    let wanted = if version.is_empty() {
        name.to_owned()
    } else {
        format!("{name}@={}", version.trim_start_matches(['=', 'v']))
    };
    let mut add = cargo(&env::current_dir()?);
    let output = add
        .args(["add", "--color=never", &wanted, "--manifest-path"])
        .arg(trial.path().join("Cargo.toml"))
        .output()
        .context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cargo cannot find {release}:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    let metadata = read_metadata(
        &env::current_dir()?,
        &["--manifest-path", &trial.path().join("Cargo.toml").to_string_lossy()],
    )
    .with_context(|| format!("cargo cannot find {release}"))?;
    let dependency = metadata
        .resolve
        .iter()
        .flat_map(|it| &it.nodes)
        .find(|it| metadata.workspace_members.contains(&it.id))
        .and_then(|it| it.dependencies.first());
    let package = &metadata[dependency.with_context(|| format!("{release} has no library"))?];
    let entry = InlineTable::from_iter([(
        "version",
        format!("={}", package.version).split('+').next().unwrap_or_default(),
    )]);
    init_for(folder, target, HARNESS, &package.name, &|_| Ok(entry.clone()))
}
