//! Copies a fuzz package with other dependencies: another version of its subject, or another engine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::{harnesses, scratch};

/// The macros that stand for a harness's checks. One leaves a check out, and the other evaluates it and drops its verdict.
const NO_CHECKS: &str = "#![allow(unused)]
macro_rules! skipped { ($check:ident $arguments:tt) => { if false { oraclefuzz::$check! $arguments; } }; }
macro_rules! unjudged {
    (check($name:expr, $condition:expr $(, $($rest:tt)*)?)) => { let _ = &$condition; };
    (check_eq($name:expr, $left:expr, $right:expr $(, $($rest:tt)*)?)) => { let _ = $left == $right; };
}
";

/// Returns `source` with each check in one of the macros of [`NO_CHECKS`]. A check is evaluated only if it runs the subject.
fn without_checks(source: &str) -> String {
    let mut source = source.replace("//!", "//");
    for name in ["check", "check_eq", "sometimes"] {
        while let Some(start) = source.find(&format!("{name}!(")) {
            let (open, mut depth) = (start + name.len() + 1, 0);
            let is_last = |letter| {
                depth += i32::from(letter == '(') - i32::from(letter == ')');
                depth == 0
            };
            let end = source[open..].find(is_last).map_or(source.len(), |len| open + len + 1);
            let runs = name != "sometimes"
                && ["subject(", "model(", "round_trip("]
                    .iter()
                    .any(|it| source[open..end].contains(it));
            let call = format!(
                "{}!({name}{})",
                if runs { "unjudged" } else { "skipped" },
                &source[open..end]
            );
            source.replace_range(start..end, &call);
        }
    }
    source
}

/// A copy of a fuzz package, which is written when it is built.
#[derive(Clone, Debug)]
pub struct Variant {
    source: PathBuf,
    /// The name that tells this copy from the package's other copies.
    name: String,
    manifest: DocumentMut,
    /// The text that is put at the top of each harness.
    attribute: &'static str,
    /// Whether the harnesses keep their checks.
    has_checks: bool,
}

impl Variant {
    pub fn of(package: &Path) -> Result<Self> {
        let path = package.join("Cargo.toml");
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut manifest: DocumentMut = text.parse()?;
        let library = harnesses().with_file_name("oracles");
        manifest["dependencies"]["oraclefuzz"]["path"] = value(&*library.to_string_lossy());
        let name = package.file_name().context("a package has no name")?.to_string_lossy().into();
        Ok(Self { source: package.to_owned(), name, manifest, attribute: "", has_checks: true })
    }

    pub fn manifest(&self) -> &DocumentMut {
        &self.manifest
    }

    fn named(&self, suffix: &str) -> Self {
        Self { name: format!("{}+{suffix}", self.name), ..self.clone() }
    }

    pub fn with_version(&self, dependency: &str, version: &str) -> Self {
        self.named(version).requiring(dependency, format!("={version}"))
    }

    /// Returns a variant with the last release of `dependency` before `version`.
    pub fn before_version(&self, dependency: &str, version: &str) -> Self {
        self.named(&format!("before-{version}"))
            .requiring(dependency, format!("<{version}"))
            .renamed("earlier")
    }

    fn requiring(mut self, dependency: &str, requirement: String) -> Self {
        let entry = &mut self.manifest["dependencies"][dependency];
        *(if entry.is_str() { entry } else { &mut entry["version"] }) = value(requirement);
        self
    }

    /// Gives the package another name. Cargo would otherwise take one variant's build for another's, in a folder that they share.
    fn renamed(mut self, prefix: &str) -> Self {
        let name =
            format!("{prefix}_{}", self.manifest["package"]["name"].as_str().unwrap_or_default());
        self.manifest["package"]["name"] = value(name);
        self
    }

    /// Returns a variant whose harnesses give no verdict.
    pub fn without_checks(&self) -> Self {
        Self {
            has_checks: false,
            attribute: NO_CHECKS,
            ..self.named("unjudged").renamed("unjudged")
        }
    }

    /// Returns a variant in which the one place in a dependency's `file` that reads `from` is
    /// changed to `to`.
    pub fn with_change(&self, dependency: &str, file: &str, [from, to]: [&str; 2]) -> Result<Self> {
        let metadata = cargo_metadata::MetadataCommand::new().current_dir(&self.source).exec()?;
        let package = metadata.packages.iter().find(|package| package.name == dependency);
        let original =
            package.and_then(|it| it.manifest_path.parent()).context("no such dependency")?;
        let text = fs::read_to_string(original.join(file))?;
        ensure!(text.matches(from).count() == 1, "{file} must hold {from:?} exactly once");
        let mut variant = self.named("changed");
        let copy = scratch().join("crates").join(&self.name);
        if !copy.join("Cargo.toml").exists() {
            fs::create_dir_all(&copy)?;
            let copied =
                Command::new("cp").arg("-R").arg(original.join(".")).arg(&copy).status()?;
            ensure!(copied.success(), "cannot copy {original}");
        }
        write_if_changed(&copy.join(file), &text.replace(from, to))?;
        variant.manifest["patch"]["crates-io"][dependency]["path"] =
            value(&*copy.to_string_lossy());
        Ok(variant)
    }

    /// Returns a variant that depends on `harnesses/peers`, with this cargo `feature`, in place of
    /// `oraclefuzz`.
    pub fn for_peer(&self, feature: &str) -> Self {
        let (mut variant, mut peers) = (self.named(feature), InlineTable::new());
        peers.insert("package", "peers".into());
        peers.insert("path", (*harnesses().join("peers").to_string_lossy()).into());
        peers.insert("features", Array::from_iter([feature]).into());
        variant.manifest["dependencies"]["oraclefuzz"] = value(peers);
        if feature == "libfuzzer" {
            variant.manifest["package"]["metadata"]["cargo-fuzz"] = value(true);
            variant.manifest["dependencies"]["libfuzzer-sys"] = value("0.4");
            variant.attribute = "#![no_main]\n";
        } else if feature == "property" {
            let proptest = r#"{ version = "1", default-features = false, features = ["std"] }"#;
            variant.manifest["dependencies"]["proptest"] = proptest.parse().unwrap_or_default();
            variant.manifest["bin"][0]["test"] = value(true);
            variant.attribute = "// The macro `target!` makes this harness a test of proptest's.\n";
        }
        variant
    }

    /// Writes the copy to disk, and returns its folder.
    pub fn lay_out(&self) -> Result<PathBuf> {
        let (folder, mut manifest) =
            (scratch().join("packages").join(&self.name), self.manifest.clone());
        // cargo-fuzz reads targets only in this form.
        let bins = manifest.remove("bin").and_then(|bins| bins.into_array_of_tables().ok());
        let bins = bins.context("the package lists no bin")?;
        for path in bins.iter().filter_map(|bin| bin.get("path")?.as_str()) {
            let source = fs::read_to_string(self.source.join(path))?;
            let source = if self.has_checks { source } else { without_checks(&source) };
            write_if_changed(&folder.join(path), &(self.attribute.to_owned() + &source))?;
        }
        manifest["bin"] = Item::ArrayOfTables(bins);
        write_if_changed(&folder.join("Cargo.toml"), &manifest.to_string())?;
        // Cargo changes the lock file, so a copy of the original is kept beside it to compare with.
        let lock = fs::read_to_string(self.source.join("Cargo.lock")).unwrap_or_default();
        if write_if_changed(&folder.join("Cargo.lock.origin"), &lock)? && !lock.is_empty() {
            fs::write(folder.join("Cargo.lock"), lock)?;
        }
        Ok(folder)
    }
}

/// Writes `text` only if the file differs, because cargo rebuilds whatever has been touched.
/// Returns whether the file was written.
fn write_if_changed(path: &Path, text: &str) -> Result<bool> {
    let differs = !fs::read_to_string(path).is_ok_and(|old| old == text);
    if differs {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)?;
    }
    Ok(differs)
}
