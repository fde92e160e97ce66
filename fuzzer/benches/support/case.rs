//! Reads the cases of `harnesses/bugs/` from their manifests. A *case* is a harness for one known
//! bug.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use toml_edit::Item;

use super::harnesses;
use super::variants::Variant;

#[derive(Debug)]
pub struct Case {
    pub id: String,
    /// Whether libFuzzer needs over 5 s to find the bug.
    pub is_hard: bool,
    /// Whether the case was kept out of all tuning.
    pub is_held_out: bool,
    /// Whether the bug is a change that we made to a real crate.
    pub is_planted: bool,
    /// Whether the bug needs structure, or has a harness with many checks.
    pub is_imported: bool,
    /// Whether the case was kept out of all tuning of triage.
    pub is_unseen: bool,
    /// Whether the bug needs several valid features of a format at once.
    pub is_structured: bool,
    variant: Variant,
}

/// A place that a fix changed.
#[derive(Debug)]
pub struct Fault {
    pub file: String,
    pub function: String,
    /// The lines that the fix changed, if they are known.
    lines: Option<RangeInclusive<i64>>,
}

impl Fault {
    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// Returns the number of lines from `line` to the lines that the fix changed, if those are
    /// known and in `file`.
    pub fn distance(&self, file: &str, line: i64) -> Option<i64> {
        let lines = self.lines.as_ref().filter(|_| file.ends_with(&format!("/{}", self.file)))?;
        Some((lines.start() - line).max(line - lines.end()).max(0))
    }
}

impl Case {
    /// Returns the cases that `names` selects, by id or by set. With no names, returns the sets `easy`, `hard`
    /// and `held-out`.
    pub fn select(names: &[String]) -> Result<Vec<Self>> {
        let mut cases = Self::select_for_triage(names)?;
        cases.retain(|case| !names.is_empty() || !case.is_imported && !case.is_unseen);
        Ok(cases)
    }

    /// Works like [`Self::select`], but with every set if there are no names.
    pub fn select_for_triage(names: &[String]) -> Result<Vec<Self>> {
        let mut cases = Vec::new();
        for folder in fs::read_dir(harnesses().join("bugs"))? {
            let folder = folder?;
            if folder.path().join("Cargo.toml").exists() {
                let variant = Variant::of(&folder.path())?;
                let has = |key| bug(&variant, key).is_some_and(|it| it.as_bool() != Some(false));
                let (is_hard, is_held_out, is_planted) =
                    (has("hard"), has("held-out"), has("change"));
                let id = folder.file_name().to_string_lossy().into_owned();
                let (is_imported, is_unseen) = (has("imported"), has("unseen"));
                cases.push(Self {
                    id,
                    is_hard,
                    is_held_out,
                    is_planted,
                    is_imported,
                    is_unseen,
                    is_structured: has("structured"),
                    variant,
                });
            }
        }
        let is_named = |case: &Self, name: &String| *name == case.id || name == case.set();
        if let Some(name) = names.iter().find(|name| !cases.iter().any(|case| is_named(case, name)))
        {
            bail!("there is no case {name:?} in harnesses/bugs");
        }
        cases.retain(|case| names.is_empty() || names.iter().any(|name| is_named(case, name)));
        cases.sort_by_key(|case| (case.set(), case.id.clone()));
        Ok(cases)
    }

    pub fn set(&self) -> &'static str {
        match (self.is_hard, self.is_held_out) {
            (_, true) if self.is_structured => "structured-held-out",
            _ if self.is_structured => "structured",
            _ if self.is_unseen => "unseen",
            _ if self.is_imported => "imported",
            (_, true) => "held-out",
            (true, false) => "hard",
            (false, false) => "easy",
        }
    }

    fn text<'a>(&self, item: Option<&'a Item>, key: &str) -> Result<&'a str> {
        item.and_then(Item::as_str).with_context(|| format!("the bug of {} lacks `{key}`", self.id))
    }

    /// Returns the name of the check that shows the bug, if the harness has others that fail.
    pub fn oracle(&self) -> Option<&str> {
        bug(&self.variant, "oracle")?.as_str()
    }

    /// Returns the file of an input that shows the bug, if the case has one.
    pub fn witness(&self) -> Option<PathBuf> {
        Some(harnesses().join("bugs").join(&self.id).join("witness")).filter(|it| it.exists())
    }

    /// Returns whether a release is known to fix the bug.
    pub fn has_fix(&self) -> bool {
        bug(&self.variant, "fixed").is_some()
    }

    pub fn faults(&self) -> Result<Vec<Fault>> {
        let faults = bug(&self.variant, "faults").and_then(Item::as_array).into_iter().flatten();
        let fault = |fault: &toml_edit::Value| {
            let fault = fault.as_inline_table()?;
            let text = |key| Some(fault.get(key)?.as_str()?.to_owned());
            let line = |at| fault.get("lines")?.as_array()?.get(at)?.as_integer();
            let lines = line(0).zip(line(1)).map(|(first, last)| first..=last);
            Some(Fault {
                file: text("file")?,
                function: text("function").unwrap_or_default(),
                lines,
            })
        };
        faults
            .map(fault)
            .collect::<Option<_>>()
            .with_context(|| format!("a fault of {} is garbled", self.id))
    }

    /// Returns the name of the crate that has the bug.
    pub fn subject(&self) -> Result<&str> {
        self.text(bug(&self.variant, "crate"), "crate")
    }

    /// Returns the version that has a real bug, and the one that fixes it.
    pub fn releases(&self) -> Result<[&str; 2]> {
        Ok([self.pinned()?, self.text(bug(&self.variant, "fixed"), "fixed")?])
    }

    /// Returns the version of the crate that the manifest names.
    pub fn pinned(&self) -> Result<&str> {
        let version = self.dependency().map(|it| it.get("version").unwrap_or(it));
        Ok(self.text(version, "version")?.trim_start_matches('='))
    }

    /// Returns whether the models of `review` were tuned on this case.
    pub fn has_tuned_review(&self) -> bool {
        !self.is_unseen && !self.is_structured
    }

    /// Returns the case's dependency on the crate, with its version and its features.
    pub fn dependency(&self) -> Option<&Item> {
        self.variant.manifest().get("dependencies")?.get(self.subject().ok()?)
    }

    /// Returns the ends of the paths of the public functions in which the bug shows.
    pub fn shown_by(&self) -> Vec<&str> {
        let ends = bug(&self.variant, "shown-by").and_then(Item::as_array);
        ends.into_iter().flatten().filter_map(|it| it.as_str()).collect()
    }

    pub fn buggy(&self) -> Result<Variant> {
        let Some(change) = bug(&self.variant, "change") else { return Ok(self.variant.clone()) };
        let [file, from, to] = ["file", "from", "to"].map(|key| self.text(change.get(key), key));
        self.variant.with_change(
            self.text(bug(&self.variant, "crate"), "crate")?,
            file?,
            [from?, to?],
        )
    }

    pub fn fixed(&self) -> Result<Variant> {
        if self.is_planted {
            return Ok(self.variant.clone());
        }
        let [name, version] = ["crate", "fixed"].map(|key| self.text(bug(&self.variant, key), key));
        Ok(self.variant.with_version(name?, version?))
    }
}

fn bug<'a>(variant: &'a Variant, key: &str) -> Option<&'a Item> {
    variant.manifest().get("package")?.get("metadata")?.get("bug")?.get(key)
}
