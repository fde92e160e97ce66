//! A case of `harnesses/bugs/`, as its manifest describes it.

use std::fs;

use anyhow::{Context, Result, bail};
use toml_edit::Item;

use crate::support::harnesses;
use crate::support::variants::Variant;

#[derive(Debug)]
pub struct Case {
    pub id: String,
    /// libFuzzer needs over 5 s for it.
    pub is_hard: bool,
    /// It was kept out of the tuning.
    pub is_held_out: bool,
    /// Its bug is a change that we made to a real crate.
    pub is_planted: bool,
    variant: Variant,
}

impl Case {
    /// The cases with these ids, or of the sets `easy`, `hard` and `held-out`; with none, all.
    pub fn select(names: &[String]) -> Result<Vec<Self>> {
        let mut cases = Vec::new();
        for folder in fs::read_dir(harnesses().join("bugs"))? {
            let folder = folder?;
            if folder.path().join("Cargo.toml").exists() {
                let variant = Variant::of(&folder.path())?;
                let has = |key| bug(&variant, key).is_some_and(|it| it.as_bool() != Some(false));
                let (is_hard, is_held_out, is_planted) =
                    (has("hard"), has("held-out"), has("change"));
                let id = folder.file_name().to_string_lossy().into_owned();
                cases.push(Self { id, is_hard, is_held_out, is_planted, variant });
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
            (_, true) => "held-out",
            (true, false) => "hard",
            (false, false) => "easy",
        }
    }

    fn text<'a>(&self, item: Option<&'a Item>, key: &str) -> Result<&'a str> {
        item.and_then(Item::as_str).with_context(|| format!("the bug of {} lacks `{key}`", self.id))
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
