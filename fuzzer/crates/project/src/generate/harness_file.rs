//! Keeps the generated lines of a harness up to date, and leaves the user's own lines alone.
//!
//! A *record* beside the harness holds a hash of each line that was generated. A line with such a hash is the tool's to replace.
//! If a recorded line is missing, the user has edited or deleted it, and it is not written again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use oraclefuzz::calls::lessons;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::{shorten, show_path};
use oraclefuzz_base::formats::text::decode_lossy;
use oraclefuzz_base::input_files::read_file;
use serde::{Deserialize, Serialize};

use super::offers::{Offer, Offers};
use crate::fuzz_package::Target;

const FORMAT: &str = "oraclefuzz generated lines 1";
/// The start of an error that only the other version gives.
pub const IN_OTHER_VERSION: &str = "in the other version, ";
/// The line that ends the table of entries.
const END_OF_TABLE: &str = "];";
/// The most characters that are kept of the compiler's error for a line.
const LONGEST_ERROR: usize = 160;

/// Returns a harness with no entry yet, for the target `name`.
pub fn skeleton(name: &str, package: &str, compares: bool) -> String {
    let (purpose, mode) = if compares {
        ("to compare two of its versions", "compares")
    } else {
        ("and tests its laws", "checks")
    };
    format!(
        "//! Calls the public functions of `{package}` in sequences, {purpose}.\n\
         //!\n\
         //! `cargo oraclefuzz auto` wrote this file, and keeps it up to date. A line that you add, change or delete stays so.\n\
         \n\
         #![allow(warnings, clippy::all)]\n\
         \n\
         use oraclefuzz::calls::*;\n\
         use oraclefuzz::laws;\n\
         \n\
         api!(CALLS, {mode}, lessons: include_str!(\"{name}.lessons\"));\n\
         oraclefuzz::target!(|calls: Sequence<'_, Api>| calls.run());\n\
         \n\
         #[rustfmt::skip]\n\
         static CALLS: &[Entry] = &[\n\
         {END_OF_TABLE}\n\
         \n\
         // The values of these types are kept for later calls. An opaque type is shown only by its observers.\n"
    )
}

pub fn lessons_of(harness: &Path) -> PathBuf {
    harness.with_extension("lessons")
}

/// Checks the file of lessons before any time goes into a build. The harness includes it, so it must exist and be UTF-8.
fn prepare_lessons(path: &Path) -> Result<()> {
    let saved = path.exists().then(|| read_file(path)).transpose()?;
    let text = saved.as_deref().map_or(format!("{}\n", lessons::HEADING), decode_lossy);
    lessons::parse(&text).map_err(|fault| anyhow!("cannot use {}: {fault}", show_path(path)))?;
    if saved.is_some_and(|it| str::from_utf8(&it).is_ok()) {
        return Ok(());
    }
    write_whole(path, text.as_bytes(), Durability::Kill)
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    format: String,
    /// Names the tool and the API for which `refused` holds.
    stamp: String,
    /// The hash of each generated line, by the line's key.
    written: BTreeMap<String, String>,
    /// The compiler's error for each refused line, by the hash of the line's code.
    refused: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct HarnessFile {
    path: PathBuf,
    /// The file's lines, with their endings.
    lines: Vec<String>,
    record: Record,
}

fn hash(line: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(line.trim().as_bytes()))
}

/// Returns the part of a line that the compiler judges, which is all that follows an entry's name.
fn code_of(line: &str) -> &str {
    line.trim()
        .split_once("\", |")
        .map_or(line, |(_, code)| code.strip_suffix("),").unwrap_or(code))
}

impl HarnessFile {
    /// Reads the harness and its record. What was refused under another `stamp` is forgotten.
    pub fn open(target: &Target, stamp: String) -> Result<Self> {
        let path =
            target.bin().context("the generated target must be a Rust harness")?.file.clone();
        let text = decode_lossy(
            &fs::read(&path).with_context(|| format!("cannot read {}", show_path(&path)))?,
        );
        let record_path = path.with_extension("json");
        let mut record = match fs::read(&record_path) {
            Ok(json) => serde_json::from_str(&decode_lossy(&json)).with_context(|| {
                format!(
                    "cannot read {}; delete it, and the harness's lines all count as your own",
                    show_path(&record_path)
                )
            })?,
            Err(_) => Record { format: FORMAT.into(), ..Record::default() },
        };
        ensure!(
            record.format == FORMAT,
            "{} is of a newer format than this tool reads",
            show_path(&record_path)
        );
        if std::mem::replace(&mut record.stamp, stamp) != record.stamp {
            record.refused.clear();
        }
        // The other version may have moved on under the same name.
        record.refused.retain(|_, error| !error.starts_with(IN_OTHER_VERSION));
        prepare_lessons(&lessons_of(&path))?;
        Ok(Self { path, lines: text.split_inclusive('\n').map(str::to_owned).collect(), record })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the compiler's error for a line with this `code`, if such a line has been refused.
    pub fn refusal(&self, code: &str) -> Option<&str> {
        self.record.refused.get(&hash(code)).map(String::as_str)
    }

    /// Returns the errors which say that a crate's root lacks an item.
    pub fn misplaced_items(&self) -> BTreeSet<String> {
        self.record
            .refused
            .values()
            .filter(|it| it.starts_with("cannot find") && it.contains("` in crate `"))
            .cloned()
            .collect()
    }

    /// Notes that the line with this `number` does not compile. Returns whether it is a generated line.
    pub fn refuse(&mut self, number: usize, error: &str) -> bool {
        let is_generated = |line: &&String| {
            let hash = hash(line);
            self.record.written.values().any(|it| *it == hash)
        };
        let Some(line) = self.lines.get(number.wrapping_sub(1)).filter(is_generated) else {
            return false;
        };
        self.record
            .refused
            .entry(hash(code_of(line)))
            .or_insert_with(|| shorten(error, LONGEST_ERROR, "…"));
        true
    }

    /// Puts `offers` in place of the generated lines, and saves the file if that changes it.
    pub fn write(&mut self, offers: &Offers) -> Result<()> {
        let before = self.lines.concat();
        let (present, written) =
            (BTreeSet::from_iter(self.lines.iter().map(|it| hash(it))), &mut self.record.written);
        let generated = BTreeSet::from_iter(written.values().cloned());
        self.lines.retain(|line| !generated.contains(&hash(line)));
        written.retain(|_, hash| !present.contains(hash));

        let (users, ending) =
            (self.lines.concat(), if before.contains("\r\n") { "\r\n" } else { "\n" });
        let mut new_lines = |offers: &[Offer], indent: &str| {
            let new = Vec::from_iter(
                offers
                    .iter()
                    .filter(|it| !written.contains_key(&it.key) && !users.contains(&it.key)),
            );
            written.extend(new.iter().map(|it| (it.key.clone(), hash(&it.text))));
            Vec::from_iter(new.iter().map(|it| format!("{indent}{}{ending}", it.text)))
        };
        let start = self.lines.iter().position(|it| it.contains("static CALLS"));
        let end = start.and_then(|start| {
            Some(start + self.lines[start..].iter().position(|it| it.trim_end() == END_OF_TABLE)?)
        });
        let end = end.with_context(|| {
            format!("{} has no `static CALLS` that ends in a line `{END_OF_TABLE}`; put that back, or rename the target", show_path(&self.path))
        })?;
        self.lines.splice(end..end, new_lines(&offers.entries, "    "));
        self.lines
            .last_mut()
            .filter(|it| !it.ends_with('\n'))
            .into_iter()
            .for_each(|last| last.push_str(ending));
        self.lines.extend(new_lines(&offers.types, ""));

        // After a kill between these two writes, the new lines count as the user's own, which loses nothing.
        if self.lines.concat() != before {
            write_whole(&self.path, self.lines.concat().as_bytes(), Durability::PowerCut)?;
        }
        write_whole(
            &self.path.with_extension("json"),
            (serde_json::to_string_pretty(&self.record)? + "\n").as_bytes(),
            Durability::Kill,
        )
    }
}
