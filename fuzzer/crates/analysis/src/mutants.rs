//! Makes code mutants: small bugs that are put into a copy of the subject, to see what notices
//! them.

mod baseline;
mod changes;
mod choice;
mod inputs;
mod listing;
mod outline;
mod reach;
mod subject;

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use oraclefuzz_project::build::{Built, Overlay, Speed};

pub(crate) use self::baseline::{Baseline, Case, Effect};
pub use self::choice::Choice;
pub(crate) use self::inputs::inputs;
pub use self::listing::Listing;
pub(crate) use self::listing::normal;
pub(crate) use self::reach::Reach;
pub use self::subject::Subject;

/// A mutant's diff shows at most this many removed lines, and this many added lines.
const DIFF_LINES: usize = 8;

/// One of the subject's files, as it was when the mutants were listed.
#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The file's path, relative to the package's folder.
    pub name: String,
    /// The text as cargo-mutants reads it: with no byte order mark, and with each CRLF as one
    /// newline.
    pub text: String,
}

/// One small change to one of the subject's files.
#[derive(Clone, Debug)]
pub struct Mutant {
    pub file: Arc<SourceFile>,
    /// The bytes of the file's text that are replaced.
    span: Range<usize>,
    /// The lines that hold the replaced bytes.
    pub lines: RangeInclusive<u32>,
    column: u32,
    replacement: String,
    pub description: String,
    /// The line ranges of the expressions and statements around the change, innermost first and
    /// ending with its function. The list is empty if the changed code may run while the subject is
    /// compiled.
    scopes: Vec<RangeInclusive<u32>>,
}

impl Mutant {
    /// Returns an id for the mutant, which changes with any edit of its file.
    pub fn id(&self) -> String {
        let all = format!("{} {:?} {}\0", self.file.name, self.span, self.replacement);
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64((all + &self.file.text).as_bytes()))
    }

    /// Returns the mutant's name, in the form that cargo-mutants uses.
    pub fn name(&self) -> String {
        format!("{}:{}:{}: {}", self.file.name, self.lines.start(), self.column, self.description)
    }

    /// Returns whether the compiler may evaluate the changed code. Coverage cannot show whether
    /// such code matters.
    pub fn may_run_early(&self) -> bool {
        self.scopes.is_empty()
    }

    /// Returns the file's text with the change made. Every other line keeps its number.
    fn text(&self) -> String {
        let (text, Range { start, end }) = (&self.file.text, self.span.clone());
        let replacement = self.replacement.replace('\n', " ");
        let breaks = "\n".repeat(text[start..end].matches('\n').count());
        // Without a space, the replacement could fuse with the next operator: `a*-b` might become
        // `a--b`, and a `/` before `*b` would start a comment.
        let is_tight = text[end..].starts_with(|it: char| "!&*-<|".contains(it));
        let space = if is_tight && !replacement.is_empty() { " " } else { "" };
        [&text[..start], &replacement, space, &breaks, &text[end..]].concat()
    }

    /// Returns the removed lines, each after a `-`, and then the added lines, each after a `+`.
    pub fn diff(&self) -> String {
        let part = |text: &str, sign: char| {
            let lines = (1..).zip(text.lines()).filter(|(number, _)| self.lines.contains(number));
            let lines = lines.filter(|(_, line)| !line.trim().is_empty());
            let mut lines = Vec::from_iter(lines.map(|(_, line)| format!("{sign}{line}\n")));
            if lines.len() > DIFF_LINES {
                lines.splice(DIFF_LINES.., [format!("{sign}…\n")]);
            }
            lines.concat()
        };
        part(&self.file.text, '-') + &part(&self.text(), '+')
    }

    /// Builds the harness in `copy` with this one change, and otherwise like the build `like`.
    /// Returns `None` if the mutant does not compile. The change is undone afterwards.
    pub fn build(
        &self,
        copy: &mut Overlay<'_>,
        like: &Built,
        speed: Speed,
    ) -> Result<Option<Built>> {
        copy.write(&self.file.path, &self.text())?;
        let attempt = copy.build(like, speed);
        copy.write(&self.file.path, &self.file.text)?;
        Ok(attempt?.built)
    }
}
