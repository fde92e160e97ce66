//! The fuzz package, and its targets.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, Package};

use crate::formats::settings::{RunSettings, SettingsFile};
use crate::inputs::{files_in, read_up_to};
use crate::library_copy;
use crate::terminal::{quote, short_path, show_path};

const SETTINGS: &str = "oraclefuzz.toml";
const MAX_SETTINGS: usize = 1 << 20;

/// A fuzz package.
#[derive(Clone, Debug)]
pub struct Project {
    pub folder: PathBuf,
    /// Where cargo would build it.
    pub target_folder: PathBuf,
    /// The names of its `[[bin]]`s, sorted.
    pub targets: Vec<String>,
}

/// One harness, and where its campaign is kept.
#[derive(Debug)]
pub struct Target {
    pub project: Project,
    pub name: String,
    pub work_folder: PathBuf,
    /// From `oraclefuzz.toml`.
    pub settings: RunSettings,
}

impl Project {
    /// Opens the package in `folder`, or else the nearest `fuzz/`.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder.map(Path::to_owned).or_else(nearest_fuzz_folder) else {
            bail!(
                "there is no fuzz/Cargo.toml here or in a folder above; \
                 run `cargo oraclefuzz init`, or name the package with --fuzz-dir"
            );
        };
        if !folder.join("Cargo.toml").is_file() {
            bail!("{} is not a fuzz package: it has no Cargo.toml", folder.display());
        }
        let folder = folder.canonicalize()?;
        library_copy::refresh(&folder)?;
        let (metadata, package) = read_package(&folder)?;
        let package =
            package.with_context(|| format!("{}/Cargo.toml has no [package]", folder.display()))?;
        let bins = package.targets.into_iter().filter(cargo_metadata::Target::is_bin);
        let mut targets: Vec<String> = bins.map(|bin| bin.name).collect();
        targets.sort();
        Ok(Self { folder, target_folder: metadata.target_directory.into(), targets })
    }

    pub fn target(self, name: &str, work_folder: Option<&Path>) -> Result<Target> {
        if !self.targets.iter().any(|target| target == name) {
            let known = match self.targets.join(", ") {
                none if none.is_empty() => {
                    "it has none: add one with `cargo oraclefuzz add`".to_owned()
                }
                names => format!("its targets are: {names}"),
            };
            bail!("{} has no target {name:?}; {known}", show_path(&self.folder));
        }
        let work_folder = std::path::absolute(work_folder.unwrap_or(&self.folder))?;
        let settings = self.settings()?.of(name, &self.folder);
        Ok(Target { project: self, name: name.to_owned(), work_folder, settings })
    }

    fn settings(&self) -> Result<SettingsFile> {
        let path = self.folder.join(SETTINGS);
        if path.symlink_metadata().is_err() {
            return Ok(SettingsFile::default());
        }
        SettingsFile::parse(&read_up_to(&path, MAX_SETTINGS)?, &self.targets)
            .with_context(|| format!("cannot use {}", show_path(&path)))
    }
}

impl Target {
    pub fn corpus_folder(&self) -> PathBuf {
        self.work_folder.join("corpus").join(&self.name)
    }

    /// The files of the corpus, if there is one.
    pub fn corpus_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.corpus_folder();
        if folder.exists() { files_in(&folder) } else { Ok(Vec::new()) }
    }

    pub fn store_folder(&self) -> PathBuf {
        self.work_folder.join("store").join(&self.name)
    }

    /// As `command`, about a finding or a cause.
    pub fn command_on(&self, verb: &str, id: &impl std::fmt::Display) -> String {
        self.command(verb, &[id.to_string().as_ref()])
    }

    /// A command about this target that can be pasted into a shell in the current folder.
    pub fn command(&self, verb: &str, files: &[&Path]) -> String {
        let word = |path: &Path| match short_path(path).to_string_lossy() {
            flag_like if flag_like.starts_with('-') => quote(&format!("./{flag_like}")),
            path => quote(&path),
        };
        let mut words = vec![format!("cargo oraclefuzz {verb}"), quote(&self.name)];
        words.extend(files.iter().map(|file| word(file)));
        if nearest_fuzz_folder().and_then(|it| it.canonicalize().ok()).as_ref()
            != Some(&self.project.folder)
        {
            words.push(format!("--fuzz-dir {}", word(&self.project.folder)));
        }
        if self.work_folder != self.project.folder {
            words.push(format!("--work-dir {}", word(&self.work_folder)));
        }
        words.join(" ")
    }
}

fn nearest_fuzz_folder() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    here.ancestors()
        .map(|folder| folder.join("fuzz"))
        .find(|fuzz| fuzz.join("Cargo.toml").is_file())
}

/// Cargo, run in `folder` so that the configuration and the toolchain file there apply.
pub fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(folder);
    if let Some(Ok(target)) = env::var_os("CARGO_TARGET_DIR").map(std::path::absolute) {
        cargo.env("CARGO_TARGET_DIR", target);
    }
    cargo
}

/// The workspace of the manifest in `folder`, and its package unless it is a virtual one.
pub fn read_package(folder: &Path) -> Result<(Metadata, Option<Package>)> {
    let manifest = folder.join("Cargo.toml");
    let output = cargo(folder)
        .args(["metadata", "--no-deps", "--format-version=1", "--color=never"])
        .output()
        .context("cannot run cargo")?;
    if !output.status.success() {
        bail!(
            "cargo cannot read {}:\n{}",
            manifest.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    let metadata: Metadata =
        serde_json::from_slice(&output.stdout).context("cannot read cargo's metadata")?;
    let package =
        metadata.packages.iter().find(|package| package.manifest_path == manifest).cloned();
    Ok((metadata, package))
}
