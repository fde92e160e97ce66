//! Lays out a second fuzz package that has the same harnesses but another version of the subject.
//!
//! The second package lies in the target folder. The user's files and repository are only read.

mod checkout;
pub mod history;
mod manifest;
pub mod native;
pub mod plain_test;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Dependency;
use cargo_metadata::semver::Version;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use toml_edit::{DocumentMut, InlineTable};

use self::checkout::{Checkout, check_out};
use crate::fuzz_package::{Project, cargo, configured_path, read_package};

/// Where the second package lies, and how its dependencies differ from those of the user's package.
struct Plan {
    package: PathBuf,
    change: Change,
}

/// Where the other version of the subject comes from.
enum Change {
    /// The subject is the one that the user's package has.
    Nothing,
    /// The crate `name` comes from a registry, at exactly `version`.
    Release { name: String, version: Version },
    /// The path dependencies that lie in `repository` come from `checkout` instead.
    Revision { repository: PathBuf, checkout: PathBuf },
}

/// Lays out the second package, and returns its folder. `against` is a git revision or
/// `CRATE@VERSION`.
pub fn lay_out(project: &Project, against: &str) -> Result<PathBuf> {
    let parent_folder = parent_folder(project);
    let plan = match as_release(against) {
        Some((name, version)) => {
            let package =
                parent_folder.join(format!("{}@{version}", name.replace(['/', '.'], "_")));
            Plan { package, change: Change::Release { name: name.to_owned(), version } }
        }
        None => {
            let Checkout { repository, folder, package } =
                check_out(&project.folder, against, &parent_folder)?;
            Plan { package, change: Change::Revision { repository, checkout: folder } }
        }
    };
    link_sources(project, &plan.package)
        .with_context(|| format!("cannot lay out {}", plan.package.display()))?;

    let changed = plan.write_files(project, |_| {})?;
    match &plan.change {
        Change::Nothing => {}
        _ if changed => {}
        Change::Release { name, version } => {
            let mut update = cargo(&plan.package);
            update.env("CARGO_RESOLVER_LOCKFILE_PATH", plan.package.join("Cargo.lock"));
            update.args([
                "update",
                "--color=never",
                &format!("--package={name}"),
                &format!("--precise={version}"),
            ]);
            output_of(&mut update).with_context(|| {
                format!("the fuzz package does not depend on {name:?} directly, and cargo cannot change it further down")
            })?;
        }
        Change::Revision { repository, .. } => bail!(
            "no path dependency of the fuzz package lies in {}, so {against:?} would change nothing; \
             for a published crate, write CRATE@VERSION",
            repository.display()
        ),
    }
    Ok(plan.package)
}

/// Returns an entry for a manifest that asks for what `dependency` does.
pub fn manifest_entry(dependency: &Dependency) -> Result<InlineTable> {
    let plan = Plan { package: PathBuf::new(), change: Change::Nothing };
    let mut entry = plan.dependency(dependency, Path::new(""), &mut false)?;
    entry.retain(|key, _| !["package", "optional"].contains(&key));
    Ok(entry)
}

/// Returns the crate and the version in `CRATE@VERSION`, or `None` if `text` has another form.
fn as_release(text: &str) -> Option<(&str, Version)> {
    let (name, version) = text.split_once('@')?;
    Some((name, Version::parse(version).ok()?))
}

/// Returns the folder that holds the second packages of `project`.
fn parent_folder(project: &Project) -> PathBuf {
    // Several fuzz packages may share a target folder, so each gets its own folder there.
    let owner = xxhash_rust::xxh3::xxh3_64(project.folder.as_os_str().as_encoded_bytes()) as u32;
    project.target_folder.join(format!("oraclefuzz-against/{owner:08x}"))
}

impl Plan {
    /// Writes the second package's manifest, after `edit` has had its say, and its lock file.
    /// Returns whether the plan has changed any dependency.
    fn write_files(&self, project: &Project, edit: impl FnOnce(&mut DocumentMut)) -> Result<bool> {
        let (metadata, package) = read_package(&project.folder)?;
        let package = package.context("the fuzz folder has no package")?;
        let root = metadata.workspace_root.as_std_path();
        let (mut manifest, changed) = self.manifest(&package, root)?;
        edit(&mut manifest);
        write_if_changed(&self.package.join("Cargo.toml"), manifest.to_string().as_bytes())?;
        // A copy of the user's lock file keeps every other dependency at its version.
        let configured = configured_path(&project.folder, "resolver", "lockfile-path");
        let mut locks = configured.into_iter().chain([root.join("Cargo.lock")]);
        if let Some(lock) = locks.find_map(|path| fs::read(path).ok()) {
            write_whole(&self.package.join("Cargo.lock"), &lock, Durability::Kill)?;
        }
        Ok(changed)
    }
}

/// Runs `command`, and returns its standard output. If the command fails, the error is its standard
/// error.
fn output_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

/// Links each entry of the fuzz folder into `package`, except the manifest, the lock file and the
/// folder that holds `package` itself.
fn link_sources(project: &Project, package: &Path) -> std::io::Result<()> {
    fs::create_dir_all(package)?;
    for entry in fs::read_dir(&project.folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let is_linked = name != "Cargo.toml" && name != "Cargo.lock" && !package.starts_with(&path);
        if is_linked && !package.join(&name).is_symlink() {
            symlink(path, package.join(name))?;
        }
    }
    Ok(())
}

/// Writes a file only if its contents differ, because cargo rebuilds when a file's modification
/// time changes.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).ok().as_deref() != Some(bytes) {
        write_whole(path, bytes, Durability::Kill)?;
    }
    Ok(())
}
