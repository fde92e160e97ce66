//! Keeps cargo from writing the user's lock file, when tests are built.
//!
//! If that file is there and up to date, cargo is told to leave it alone. Otherwise cargo works on a *shadow*: a mirror of
//! the workspace with a lock file of its own. The mirror starts at the root folder, so that every relative path holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::display::show_path;
use toml_edit::DocumentMut;

use super::mirror::mirror;
use crate::fuzz_package::{cargo, workspace_of};

/// The shadow of each package that this process has asked about, by the package's folder.
static KNOWN: Mutex<BTreeMap<PathBuf, Option<Shadow>>> = Mutex::new(BTreeMap::new());

/// Returns the user's own path for one that cargo has named, which may lie in a shadow.
pub fn users_path(path: &Path) -> PathBuf {
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.values().flatten().find_map(|shadow| shadow.original(path)).unwrap_or(path.to_owned())
}

/// A folder that mirrors the root folder.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Shadow(PathBuf);

impl Shadow {
    /// Returns a shadow under `target_folder` for the package in `folder`, unless its lock file is up to date.
    pub fn if_needed(folder: &Path, target_folder: &Path) -> Result<Option<Self>> {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(folder) {
            let listed = cargo(folder).args(["tree", "--locked", "--depth=0"]).output();
            let is_needed = !listed.context("cannot run cargo")?.status.success();
            let shadow = is_needed
                .then(|| Self::lay_out(folder, &target_folder.join("oraclefuzz-shadow"), &[]));
            known.insert(folder.to_owned(), shadow.transpose()?);
        }
        Ok(known[folder].clone())
    }

    /// Mirrors the workspace of the package in `folder` under `parent`, with copies of the `edited` files too.
    pub fn lay_out(folder: &Path, parent: &Path, edited: &[&Path]) -> Result<Self> {
        let root = workspace_of(folder).unwrap_or(folder.to_owned());
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{root:?} {edited:?}").as_bytes());
        let shadow = Self(parent.join(format!("{:08x}", hash as u32)));
        let _lock = EditLock::on_folder(&shadow.0)?;
        let (manifest, lock) = (root.join("Cargo.toml"), root.join("Cargo.lock"));
        let files = BTreeSet::from_iter(
            [manifest.clone(), lock].into_iter().chain(edited.iter().map(Into::into)),
        );
        mirror("/".as_ref(), &shadow.0, &files)
            .with_context(|| format!("cannot mirror {}", show_path(&root)))?;
        // Cargo would take a workspace around the target folder for that of a package which has none.
        let mut text: DocumentMut = fs::read_to_string(&manifest)?.parse()?;
        if parent.ancestors().any(|it| it != root && it.join("Cargo.toml").exists()) {
            text.entry("workspace").or_insert(toml_edit::table());
            fs::write(shadow.path_of(&manifest), text.to_string())?;
        }
        Ok(shadow)
    }

    /// Returns the place of the user's `path` in the shadow.
    pub fn path_of(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns the user's path that `path` mirrors, if it lies in the shadow.
    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(path.strip_prefix(&self.0).ok()?))
    }
}
