//! Keeps the lessons of a generated harness: in the user's file, and in a working copy that workers read.
//!
//! The user may edit the file at any time, so each change to it starts from what it then says.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use oraclefuzz::calls::lessons::{self, Lesson};
use oraclefuzz_base::atomic_write::{Durability, EditLock, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::text::decode_lossy;
use oraclefuzz_base::input_files::read_file;
use tempfile::TempDir;

/// The comment of a lesson that the tool has written starts so. Any other lesson is the user's own.
const LEARNED: &str = "# Learned:";

pub struct Notebook {
    path: PathBuf,
    folder: TempDir,
    /// The lessons that are in force.
    pub lessons: Vec<Lesson>,
}

fn read(path: &Path) -> Result<String> {
    Ok(decode_lossy(&read_file(path)?))
}

/// Returns the lesson on a line, if the tool has written it.
fn learned(line: &str) -> Option<Lesson> {
    lessons::parse(line).ok().filter(|_| line.contains(LEARNED))?.pop()
}

impl Notebook {
    /// Opens the file at `path`. Returns also the learned lessons that could hide a bug, which are not in force until they are
    /// learned again, because the subject may have changed.
    pub fn open(path: &Path) -> Result<(Self, Vec<Lesson>)> {
        let text = read(path)?;
        let mut lessons = lessons::parse(&text)
            .map_err(|fault| anyhow!("cannot use {}: {fault}", show_path(path)))?;
        let doubted = Vec::from_iter(
            text.lines().filter_map(learned).filter(|it| !matches!(it, Lesson::Limit { .. })),
        );
        lessons.retain(|it| !doubted.contains(it));
        let notebook = Self { path: path.to_owned(), folder: tempfile::tempdir()?, lessons };
        notebook.try_out(None)?;
        Ok((notebook, doubted))
    }

    pub fn working_copy(&self) -> PathBuf {
        self.folder.path().join("lessons")
    }

    /// Has new workers follow the lessons that are in force, and one more on `trial`.
    pub fn try_out(&self, trial: Option<&Lesson>) -> Result<()> {
        let text = String::from_iter(self.lessons.iter().chain(trial).map(|it| format!("{it}\n")));
        write_whole(&self.working_copy(), text.as_bytes(), Durability::Kill)
    }

    pub fn learn(&mut self, lesson: Lesson, why: &str) -> Result<()> {
        if self.lessons.contains(&lesson) {
            return Ok(());
        }
        self.edit(|text| {
            let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let is_there = text.lines().any(|line| learned(line).as_ref() == Some(&lesson));
            if is_there {
                text.to_owned()
            } else {
                format!("{}{ending}{lesson}  {LEARNED} {why}{ending}", text.trim_end())
            }
        })?;
        self.lessons.push(lesson);
        self.try_out(None)
    }

    /// Takes the learned lessons that are not in force out of the file.
    pub fn forget_the_rest(&self) -> Result<()> {
        self.edit(|text| {
            text.split_inclusive('\n')
                .filter(|line| learned(line).is_none_or(|it| self.lessons.contains(&it)))
                .collect()
        })
    }

    fn edit(&self, change: impl FnOnce(&str) -> String) -> Result<()> {
        let _lock = EditLock::on_file(&self.path)?;
        let before = read(&self.path)?;
        let after = change(&before);
        if after == before {
            Ok(())
        } else {
            write_whole(&self.path, after.as_bytes(), Durability::Kill)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_learned_lessons_are_doubted_and_an_edit_meanwhile_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (path, drop) =
            (folder.path().join("a.lessons"), |name: &str| Lesson::Drop { entry: name.into() });
        let start = "drop \"mine\"\r\ndrop \"still\"  # Learned: a.\r\n";
        fs::write(&path, format!("{start}drop \"past\"  # Learned: b.\r\n")).unwrap();
        let (mut notebook, doubted) = Notebook::open(&path).unwrap();
        assert_eq!(
            (&notebook.lessons[..], &doubted[..]),
            (&[drop("mine")][..], &[drop("still"), drop("past")][..])
        );
        fs::write(&path, fs::read_to_string(&path).unwrap() + "drop \"meanwhile\"\r\n").unwrap();
        notebook.learn(drop("still"), "c.").unwrap();
        notebook.learn(drop("new"), "d.").unwrap();
        notebook.forget_the_rest().unwrap();
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            format!("{start}drop \"meanwhile\"\r\ndrop \"new\"  # Learned: d.\r\n")
        );
    }
}
