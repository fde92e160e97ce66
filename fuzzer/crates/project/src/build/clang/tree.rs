//! Lists and copies the sources of a project, so that its own build writes nothing into the user's folders.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::display::show_path;
use xxhash_rust::xxh3::xxh3_64;

/// A folder with more files than this is surely not one project.
const MOST_FILES: usize = 200_000;
/// What an earlier build has left. With these in the copy, its build would take objects without coverage for up to date.
const LEFT_OVER: [&str; 6] =
    [".git", ".deps", ".libs", "config.status", "CMakeCache.txt", "CMakeFiles"];
const COMPILED: [&str; 5] = ["o", "lo", "a", "la", "so"];
/// A folder with one of these is where a build puts its files.
const BUILD_MARKS: [&str; 4] = ["CMakeCache.txt", "meson-private", "config.status", "CACHEDIR.TAG"];

/// The sources under one folder.
#[derive(Debug)]
pub struct Tree {
    root: PathBuf,
    /// A hash of each file's contents, by its path from the root.
    pub files: BTreeMap<PathBuf, u64>,
}

impl Tree {
    /// Lists the files under `root`, without those in the folders `left_out`.
    pub fn read(root: &Path, left_out: &[PathBuf]) -> Result<Self> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(&folder)
                .with_context(|| format!("cannot read {}", show_path(&folder)))?;
            for entry in entries.flatten() {
                let (path, kind, name) = (entry.path(), entry.file_type()?, entry.file_name());
                let is_compiled = COMPILED.iter().any(|it| path.extension() == Some(it.as_ref()))
                    || name.to_string_lossy().contains(".so.");
                if left_out.contains(&path)
                    || LEFT_OVER.iter().any(|it| name == *it)
                    || is_compiled && !kind.is_dir()
                {
                    continue;
                } else if kind.is_dir() {
                    let is_build = BUILD_MARKS.iter().any(|it| path.join(it).exists())
                        && !path.join("configure").exists();
                    folders.extend((!is_build).then_some(path));
                } else if kind.is_file() || kind.is_symlink() {
                    let hash = xxh3_64(&fs::read(&path).unwrap_or_default());
                    files.insert(path.strip_prefix(root)?.to_owned(), hash);
                }
            }
            ensure!(
                files.len() <= MOST_FILES,
                "{} has over {MOST_FILES} files; name the project's own folder with `project` in oraclefuzz.toml",
                show_path(root)
            );
        }
        Ok(Self { root: root.to_owned(), files })
    }

    /// Copies the files to `copy`, except those that it got with the hashes `earlier`.
    pub fn copy_to(&self, copy: &Path, earlier: &BTreeMap<PathBuf, u64>) -> Result<()> {
        fs::create_dir_all(copy)?;
        for (path, _) in self.files.iter().filter(|(path, hash)| earlier.get(*path) != Some(hash)) {
            let (from, to) = (self.root.join(path), copy.join(path));
            copy_file(&from, &to, earlier.is_empty())
                .with_context(|| format!("cannot copy {}", show_path(&from)))?;
        }
        Ok(())
    }
}

/// Copies a file or a link. A first copy keeps its time, since autotools would otherwise make their own files again.
fn copy_file(from: &Path, to: &Path, keeps_time: bool) -> io::Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    let _ = fs::remove_file(to);
    if let Ok(goal) = fs::read_link(from) {
        return symlink(goal, to);
    }
    let metadata = from.metadata()?;
    fs::copy(from, to)?;
    fs::set_permissions(to, fs::Permissions::from_mode(metadata.permissions().mode() | 0o200))?;
    if keeps_time { File::open(to)?.set_modified(metadata.modified()?) } else { Ok(()) }
}
