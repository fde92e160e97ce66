//! Records the edges that a run takes, finds their source lines, and stores them as datasets.
//!
//! An *edge* is a branch of the compiled code that has a coverage callback. The *subject* is the
//! code under test, and the *window* is the part of a run that the harness spends inside its
//! `subject` calls.
//!
//! The [`recorder`] writes each edge that a run takes inside the window to a [`Tape`]. A
//! [`Locator`] turns the tape into a [`Trace`], which holds only the subject's own edges. A
//! [`dataset::Writer`] stores traces with their [`Label`]s, and a [`dataset::Reader`] reads them
//! back.
//!
//! [`lines`] maps edges to source lines and back, and [`values`] parses `Debug` text.

pub mod constants;
pub mod dataset;
pub mod grammar;
mod image;
mod label;
pub mod lines;
mod locator;
mod names;
mod observation;
pub mod operands;
mod places;
pub mod recorder;
mod sanitizer_names;
mod statics;
mod symbols;
mod tape;
mod test_code;
mod trace;
pub mod values;

use std::io;
use std::path::PathBuf;

pub use crate::image::{BuildId, Image, defines_allocator, exports_any};
pub use crate::label::{Label, PerLabel};
pub use crate::locator::{DEFAULT_MAX_EDGES, Locator, Scope};
pub use crate::names::{function_ends_with, may_be_same_function, same_function};
pub use crate::observation::{Comparison, MAX_DECODED, Observation, SiteId, distinct_names};
pub use crate::places::LineHashes;
pub use crate::statics::Statics;
pub use crate::symbols::{Location, SUBJECT_SECTION, Symbols, is_std};
pub use crate::tape::{Recording, Step, Tape};
pub use crate::trace::{EdgeId, Trace};

/// An error in reading a harness library, or in reading or writing a dataset.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// The action that failed, such as "read".
        action: &'static str,
        /// The file or folder that the action was tried on.
        path: PathBuf,
        /// The reason for the failure.
        cause: io::Error,
    },
    /// A harness library cannot be parsed, or was built without coverage.
    #[error("cannot use the harness library {}: {cause}", path.display())]
    Library {
        /// The path of the library.
        path: PathBuf,
        /// What is wrong with the library.
        cause: String,
    },
    /// A folder that should hold a dataset has no dataset's manifest.
    #[error(
        "{} is not a dataset's folder: it has no manifest.json whose `format` is {:?}",
        .0.display(),
        dataset::FORMAT
    )]
    NotADataset(PathBuf),
    /// A new dataset would overwrite a file that belongs to the user.
    #[error("{} is not part of the dataset there, and would be lost; move it away", .0.display())]
    InTheWay(PathBuf),
    /// Another writer has locked the dataset's folder.
    #[error("another export is writing to {}; wait for it, or name another folder", .0.display())]
    Busy(PathBuf),
    /// A writer has replaced the dataset since the reader opened it.
    #[error("the dataset in {} was replaced while it was being read; try again", .0.display())]
    Replaced(PathBuf),
    /// The path that was given for a dataset names a file, and not a folder.
    #[error("{} is a file, and a dataset is the whole folder that `export` wrote", .0.display())]
    NotAFolder(PathBuf),
    /// A dataset has a newer format than this release can read.
    #[error(
        "{} has format {version}, and this tool reads up to {}; update cargo-oraclefuzz",
        path.display(),
        dataset::FORMAT_VERSION
    )]
    TooNew {
        /// The path of the dataset's manifest.
        path: PathBuf,
        /// The `format_version` that the manifest states.
        version: u64,
    },
    /// A line of a dataset's JSON file is invalid.
    #[error("{}, line {line}: {cause}", path.display())]
    Malformed {
        /// The path of the file.
        path: PathBuf,
        /// The number of the line, counted from 1.
        line: usize,
        /// What is wrong with the line.
        cause: String,
    },
    /// A row of a Parquet file is invalid.
    #[error("{}, row {row}: {cause}", path.display())]
    BrokenRow {
        /// The path of the file.
        path: PathBuf,
        /// The number of the row, counted from 1.
        row: usize,
        /// What is wrong with the row.
        cause: String,
    },
}

impl Error {
    fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    fn library(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Library { path: path.into(), cause: cause.to_string() }
    }
}
