//! Lays out a C or C++ project as it was at a git revision, with today's fuzz folder in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::checkout::check_out;
use super::{as_release, parent_folder};
use crate::build::clang::own_build::campaign_folders;
use crate::build::clang::tree::Tree;
use crate::fuzz_package::Target;

/// Returns `target` and its `harness` as they lie in a checkout of `revision`.
pub fn lay_out(target: &Target, harness: &Path, revision: &str) -> Result<(Target, PathBuf)> {
    ensure!(as_release(revision).is_none(), "for C and C++, --against takes a git revision");
    let (mut other, folder) = (target.clone(), &target.project.folder);
    let checkout = check_out(folder, revision, &parent_folder(&target.project))?;
    // Links would lead an `#include "../a.h"` back to today's files, so the folder is copied.
    let _ = fs::remove_dir_all(&checkout.package);
    Tree::read(folder, &campaign_folders(target))?.copy_to(&checkout.package, &BTreeMap::new())?;
    other.project.folder = checkout.package;
    let harness = harness
        .strip_prefix(&checkout.repository)
        .map_or(harness.into(), |it| checkout.folder.join(it));
    Ok((other, harness))
}
