//! Passes notes, warnings and progress to the console, which prints them.
//!
//! No library crate prints. The executable installs one [`Receiver`] as it starts. Without a receiver, as in a unit
//! test, notices are dropped.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::display::count;

/// Shows notices to the user.
pub trait Receiver: Sync {
    /// Shows a line of progress.
    fn note(&self, text: &str);
    /// Shows a warning. The text may hold control characters that came from a user's files.
    fn warn(&self, text: &str);
    /// Returns whether there is a status line that can be redrawn in place.
    fn is_live(&self) -> bool;
    /// Replaces the status line. This method is called only if [`Self::is_live`] is true.
    fn show_status(&self, text: &str);
    /// Sends all later messages to standard error, because a file is about to be written to standard output.
    fn keep_stdout_for_file(&self);
}

static RECEIVER: OnceLock<&dyn Receiver> = OnceLock::new();

/// Sends all later notices to `receiver`. Only the first call has an effect.
pub fn install(receiver: &'static dyn Receiver) {
    RECEIVER.get_or_init(|| receiver);
}

/// Tells the user what the command is doing.
pub fn note(text: impl Display) {
    RECEIVER.get().inspect(|it| it.note(&text.to_string()));
}

/// Warns the user. A command's JSON lists the warning too.
pub fn warn(text: impl Display) {
    RECEIVER.get().inspect(|it| it.warn(&text.to_string()));
}

/// Returns a function that warns of an error, unless it has warned of the same one before.
pub fn each_error_once() -> impl FnMut(&anyhow::Error) {
    let mut told = BTreeSet::new();
    move |error| {
        if told.insert(format!("{error:#}")) {
            warn(format_args!("{error:#}"));
        }
    }
}

/// Replaces the status line, if the console has one.
pub fn status(text: impl Display) {
    RECEIVER.get().filter(|it| it.is_live()).inspect(|it| it.show_status(&text.to_string()));
}

/// Returns whether [`status`] shows anything.
pub fn has_status_line() -> bool {
    RECEIVER.get().is_some_and(|it| it.is_live())
}

/// Keeps messages off standard output from here on, because a file is about to be written there.
pub(crate) fn keep_stdout_for_file() {
    RECEIVER.get().inspect(|it| it.keep_stdout_for_file());
}

/// Returns a function that reports progress, given how many items are done and how many there are.
///
/// The function updates the status line at every 64th item. Without a status line, it gives a note
/// every 30 seconds.
pub fn progress(doing: &str) -> impl Fn(usize, usize) {
    const NOTE_INTERVAL: Duration = Duration::from_secs(30);
    let (is_live, last_note) = (has_status_line(), Cell::new(Instant::now()));
    move |done, total| {
        let line = || format!("{doing} {} of {}", count(done as u64 + 1), count(total as u64));
        if is_live && done.is_multiple_of(64) {
            status(line());
        } else if !is_live && last_note.get().elapsed() > NOTE_INTERVAL {
            last_note.set(Instant::now());
            note(line());
        }
    }
}
