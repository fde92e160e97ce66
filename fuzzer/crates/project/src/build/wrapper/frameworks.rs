//! Compiles a framework of property tests from a changed copy, whose loop and generators the engine can drive.
//!
//! An edit adds a statement at the start of a function, and is found by words that versions share. The statement
//! does nothing outside a case, so the framework is otherwise as it was. `runtime/cases/` holds what the edits call.

mod proptest;
mod quickcheck;
mod with_bytes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::Plan;
use super::call::Call;
use super::support::Support;
use crate::build::mirror::mirror;

/// A change to one file of a framework. No change moves a line.
#[derive(Clone, Copy, Debug)]
struct Edit {
    /// The file's path from the folder of the crate's root.
    file: &'static str,
    change: Change,
    /// Whether the framework cannot be driven without the edit. The others make the search better.
    is_needed: bool,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    /// Of these alternatives, the first is taken whose texts stand in the file in their order. Its code goes after the
    /// next opening brace. `CASES` in the code stands for our crate.
    Begin(&'static [(&'static [&'static str], &'static str)]),
    /// Each occurrence of the first text is replaced with the second.
    Replace(&'static str, &'static str),
    Append(&'static str),
}

const fn needed(file: &'static str, change: Change) -> Edit {
    Edit { file, change, is_needed: true }
}

const fn helpful(file: &'static str, change: Change) -> Edit {
    Edit { file, change, is_needed: false }
}

impl Change {
    /// Returns `text` with the change, or `None` if the change has no place in it.
    fn apply(self, text: &str) -> Option<String> {
        let spelled = |code: &str| code.replace("CASES", "oraclefuzz_cases");
        match self {
            Self::Append(code) => Some(format!("{text}\n{}", spelled(code))),
            Self::Replace(from, to) => {
                text.contains(from).then(|| text.replace(from, &spelled(to)))
            }
            Self::Begin(alternatives) => alternatives.iter().find_map(|(landmarks, code)| {
                let after = |at: usize, mark: &&str| Some(at + text[at..].find(mark)? + mark.len());
                let at = landmarks.iter().chain(&["{"]).try_fold(0, after)?;
                Some([&text[..at], &spelled(code).replace('\n', " "), &text[at..]].concat())
            }),
        }
    }
}

/// A version of a framework that cargo is compiling.
pub struct Framework {
    /// The name and the version of its package.
    title: String,
    edits: &'static [Edit],
    versions: &'static str,
}

impl Framework {
    /// Returns the framework whose crate is called `name`, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
        let (edits, versions) = match name {
            "proptest" => (proptest::EDITS, "0.9 to 1.12"),
            "quickcheck" if version.starts_with("0.") => (quickcheck::OLD_EDITS, "0.6 to 1.1"),
            "quickcheck" => (quickcheck::EDITS, "0.6 to 1.1"),
            "bolero" => (with_bytes::BOLERO, "0.11 to 0.13"),
            "arbtest" => (with_bytes::ARBTEST, "0.3"),
            _ => return None,
        };
        let is_it = env::var("CARGO_PKG_NAME").is_ok_and(|package| package == name);
        is_it.then(|| Self { title: format!("{name} {version}"), edits, versions })
    }

    /// Makes `call` on a copy with all edits. If rustc refuses that copy, the edits that are needed are tried alone.
    pub fn compile(&self, mut call: Call, plan: &Plan) -> Result<()> {
        Support::to(&mut call, plan)?.add_cases()?;
        call.remove("--cap-lints");
        call.add(["--cap-lints=allow"]);
        let root = env::current_dir()?.join(call.source().context("rustc was given no source")?);
        for takes_all in [true, false] {
            let Some(files) = self.edited(&root, takes_all) else { continue };
            call.set_source(&write_copy(&root, &files, &plan.support.join(call.output()?.stem))?);
            let output = call.command(None)?.output().context("cannot run rustc")?;
            if output.status.success() {
                // Cargo reads there that the crate is ready.
                return Ok(std::io::Write::write_all(&mut std::io::stderr(), &output.stderr)?);
            }
        }
        bail!("this tool cannot drive {}; it knows the versions {}", self.title, self.versions)
    }

    /// Returns the new text of each changed file, or `None` if an edit that is needed has no place.
    fn edited(&self, root: &Path, takes_all: bool) -> Option<BTreeMap<PathBuf, String>> {
        let mut files = BTreeMap::new();
        for edit in self.edits.iter().filter(|edit| takes_all || edit.is_needed) {
            let path = root.with_file_name(edit.file);
            let text = files.get(&path).cloned().or_else(|| fs::read_to_string(&path).ok());
            match text.and_then(|text| edit.change.apply(&text)) {
                Some(changed) => _ = files.insert(path, changed),
                None if edit.is_needed => return None,
                None => {}
            }
        }
        Some(files)
    }
}

/// Mirrors the package of the crate `root` at `copy`, with `files` changed. Returns the copy of `root`.
fn write_copy(root: &Path, files: &BTreeMap<PathBuf, String>, copy: &Path) -> Result<PathBuf> {
    let package = root
        .ancestors()
        .find(|it| it.join("Cargo.toml").exists())
        .context("a crate has a package")?;
    // The name that a build has for the crate is not unique among builds, so the copy is written under a lock.
    let _lock = oraclefuzz_base::atomic_write::EditLock::on_folder(copy)?;
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{files:?}").as_bytes());
    let (copy, done) = (copy.join(format!("{hash:016x}")), copy.join(format!("{hash:016x}.done")));
    if !done.exists() {
        mirror(package, &copy, &BTreeSet::from_iter(files.keys().cloned()))?;
        for (path, text) in files {
            fs::write(copy.join(path.strip_prefix(package)?), text)?;
        }
        fs::write(done, "")?;
    }
    Ok(copy.join(root.strip_prefix(package)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_alternative_that_has_a_place_is_taken_and_no_line_moves() {
        let change = Change::Begin(&[
            (&["impl C", "fn f"], "c();"),
            (&["impl B", "fn f"], "CASES::b();\nb();"),
        ]);
        let text = "impl A { fn f() {} }\nimpl B { fn f() {} }";
        let changed = "impl A { fn f() {} }\nimpl B { fn f() {oraclefuzz_cases::b(); b();} }";
        assert_eq!(change.apply(text).as_deref(), Some(changed));
        assert_eq!(change.apply("impl B { fn g() {} }"), None);
    }
}
