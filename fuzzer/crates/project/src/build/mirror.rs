//! Recreates a folder out of links, with copies of the few files that are to be changed.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Recreates `folder` at `copy`, with a copy of each of `files` and a link to everything else. An earlier mirror of the
/// same files is brought up to date.
pub fn mirror(folder: &Path, copy: &Path, files: &BTreeSet<PathBuf>) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    let earlier = fs::read_dir(copy)?.flatten().map(|entry| entry.path());
    earlier.filter(|it| !it.exists()).for_each(|dangling| _ = fs::remove_file(dangling));
    for entry in fs::read_dir(folder)? {
        let (from, to) = entry.map(|it| (it.path(), copy.join(it.file_name())))?;
        match files.range(from.clone()..).next() {
            // `fs::copy` is not used, because it would keep a read-only mode.
            Some(file) if *file == from => fs::write(to, fs::read(from)?)?,
            Some(file) if file.starts_with(&from) => mirror(&from, &to, files)?,
            _ if copy.starts_with(&from) => {}
            _ => symlink(from, &to)
                .or_else(|error| if to.is_symlink() { Ok(()) } else { Err(error) })?,
        }
    }
    Ok(())
}
