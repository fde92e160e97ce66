//! Gives an existing fuzz package the dependencies that a generated harness needs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::display::show_path;
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::{depends_on, write};

/// Adds those of these dependencies that the fuzz package in `folder` lacks. Each has its name and its manifest's entry.
pub(crate) fn add_dependencies<'n>(
    folder: &Path,
    wanted: impl IntoIterator<Item = (&'n str, InlineTable)>,
) -> Result<()> {
    let path = folder.join("Cargo.toml");
    let _lock = EditLock::on_file(&path)?;
    let mut manifest: DocumentMut = fs::read_to_string(&path)?.parse()?;
    let lacking =
        Vec::from_iter(wanted.into_iter().filter(|(name, _)| !depends_on(&manifest, name)));
    if lacking.is_empty() {
        return Ok(());
    }
    for (name, entry) in lacking {
        manifest.entry("dependencies").or_insert(Item::Table(Table::new()))[name] = value(entry);
    }
    write(&path, &manifest.to_string())
}

/// Turns on a `feature` of the `oraclefuzz` library in the fuzz package in `folder`.
pub(crate) fn enable(folder: &Path, feature: &str) -> Result<()> {
    let path = folder.join("Cargo.toml");
    let _lock = EditLock::on_file(&path)?;
    let mut manifest: DocumentMut = fs::read_to_string(&path)?.parse()?;
    let library = manifest
        .get_mut("dependencies")
        .and_then(|it| it.get_mut("oraclefuzz")?.as_table_like_mut());
    let features = library.and_then(|it| {
        it.entry("features").or_insert(value(toml_edit::Array::new())).as_array_mut()
    });
    let features = features.with_context(|| {
        format!(
            "give `oraclefuzz` in [dependencies] of {} the feature {feature:?}",
            show_path(&path)
        )
    })?;
    if features.iter().any(|it| it.as_str() == Some(feature)) {
        return Ok(());
    }
    features.push(feature);
    write(&path, &manifest.to_string())
}
