//! Resolves the paths in the settings of a C or C++ target.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use oraclefuzz_base::display::show_path;

use crate::fuzz_package::{Project, read_metadata};

/// The prefix of a path that lies in a dependency of the fuzz package, as in
/// `crate:libz-sys/src/zlib`.
const IN_CRATE: &str = "crate:";

/// Resolves the paths in a target's settings.
pub struct Paths<'a> {
    project: &'a Project,
    /// Cargo's metadata, which is read only if a path starts with [`IN_CRATE`].
    metadata: OnceCell<Metadata>,
}

impl<'a> Paths<'a> {
    pub fn of(project: &'a Project) -> Self {
        Self { project, metadata: OnceCell::new() }
    }

    /// Splits `path` into the folder that it starts from and the rest.
    pub fn split<'p>(&self, path: &'p str) -> Result<(PathBuf, &'p str)> {
        let Some(path) = path.strip_prefix(IN_CRATE) else {
            return Ok((self.project.folder.clone(), path));
        };
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let missing =
            || format!("{}/Cargo.toml has no dependency {name:?}", show_path(&self.project.folder));
        ensure!(self.project.has_manifest(), missing());
        if self.metadata.get().is_none() {
            let _ = self.metadata.set(read_metadata(&self.project.folder, &[])?);
        }
        let packages = self.metadata.get().into_iter().flat_map(|it| &it.packages);
        let newest = packages.filter(|it| it.name == name).max_by_key(|it| &it.version);
        Ok((newest.and_then(|it| it.manifest_path.parent()).with_context(missing)?.into(), rest))
    }

    /// Returns the files that the glob `pattern` matches. Fails if it matches nothing, or a folder.
    pub fn expand(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let (base, rest) = self.split(pattern)?;
        let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(rest);
        let files = glob::glob(&pattern.to_string_lossy())?.map(|path| Ok(path?.canonicalize()?));
        let files: Vec<PathBuf> = files.collect::<Result<_>>()?;
        ensure!(!files.is_empty(), "no file matches it, from {}", show_path(&base));
        ensure!(files.iter().all(|it| it.is_file()), "it names a folder; add /*.c to it");
        Ok(files)
    }
}
