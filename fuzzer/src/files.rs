//! Writes files so that none is ever seen in part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

const PARTIAL: &str = ".oraclefuzz-partial";

/// What a file must outlast, once it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Kill,
    /// This waits for the disk.
    PowerCut,
}

/// Whether `path` is what a killed [`write_whole`] left.
pub fn is_partial(path: &Path) -> bool {
    path.ends_with(PARTIAL)
}

/// Writes all of a file or none of it, and makes its folder if need be.
pub fn write_whole(path: &Path, bytes: &[u8], durability: Durability) -> Result<()> {
    let (partial, folder) = (path.with_file_name(PARTIAL), path.parent().unwrap_or(path));
    let write = || -> io::Result<()> {
        let mut file = File::create(&partial)
            .or_else(|_| fs::create_dir_all(folder).and_then(|()| File::create(&partial)))?;
        file.write_all(bytes)?;
        if durability == Durability::Kill {
            return fs::rename(&partial, path);
        }
        file.sync_data()?;
        fs::rename(&partial, path)?;
        // Some file systems cannot sync a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write()
        .inspect_err(|_| _ = fs::remove_file(&partial))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// What a file of `len` bytes takes on most disks.
pub fn blocks(len: u64) -> u64 {
    len.max(1).next_multiple_of(4096)
}

/// Whether `error` comes of a full disk or quota.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    error.chain().any(|cause| {
        let of_dataset = match cause.downcast_ref() {
            Some(oraclefuzz_trace::Error::Io { cause, .. }) => Some(cause),
            _ => None,
        };
        let kind = cause.downcast_ref().or(of_dataset).map(io::Error::kind);
        let code = cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        matches!(kind, Some(StorageFull | QuotaExceeded))
            || code == Some(rusqlite::ErrorCode::DiskFull)
    })
}
