//! The fuzz package, and its targets.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Metadata, Package};

use crate::build::bundle::{Bundle, TOOL, is_bundle};
use crate::formats::settings::{CrateFeatures, RunSettings, SettingsFile};
use crate::inputs::{files_in, read_start, read_up_to};
use crate::library_copy;
use crate::terminal::{quote, short_path, show_path};

pub const SETTINGS: &str = "oraclefuzz.toml";
const MAX_SETTINGS: usize = 1 << 20;

/// Where harnesses are kept, in the fuzz folder.
pub const HARNESSES: &str = "fuzz_targets";
/// The bytes of a C file in which its entry point is looked for.
const SEARCHED: usize = 4 << 20;

/// What a target is made from.
#[derive(Clone, Debug)]
enum Source {
    /// A `[[bin]]`, with the features that it requires.
    Bin(Vec<String>),
    /// A C or C++ file.
    Native(PathBuf),
}

/// A fuzz package, or a folder of C and C++ harnesses, or both.
#[derive(Clone, Debug)]
pub struct Project {
    pub folder: PathBuf,
    /// Where cargo would build it.
    pub target_folder: PathBuf,
    /// Their names, sorted.
    pub targets: Vec<String>,
    sources: BTreeMap<String, Source>,
    /// If its one target is built already.
    pub bundle: Option<Bundle>,
}

/// One harness, and where its campaign is kept.
#[derive(Clone, Debug)]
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
                "there is no fuzz/Cargo.toml, and no fuzz/ with a C harness, here or in a folder above; \
                 run `cargo oraclefuzz init`, or name the package with --fuzz-dir"
            );
        };
        ensure!(
            is_fuzz_folder(&folder),
            "{} is not a fuzz package: it has no Cargo.toml, and no C or C++ file with LLVMFuzzerTestOneInput",
            folder.display()
        );
        let (folder, mut sources) = (folder.canonicalize()?, BTreeMap::new());
        let mut target_folder = env::var_os("CARGO_TARGET_DIR")
            .map_or(Ok(folder.join("target")), std::path::absolute)?;
        if is_bundle(&folder) {
            let bundle = Bundle::read(&folder)?;
            let targets = vec![bundle.target.clone()];
            return Ok(Self { folder, target_folder, targets, sources, bundle: Some(bundle) });
        } else if folder.join("Cargo.toml").is_file() {
            library_copy::refresh(&folder)?;
            let (metadata, package) = read_package(&folder)?;
            let package = package.with_context(|| {
                format!(
                    "{}/Cargo.toml has no [package]; name one of its members with --fuzz-dir",
                    folder.display()
                )
            })?;
            let bins = package.targets.into_iter().filter(cargo_metadata::Target::is_bin);
            sources.extend(bins.map(|bin| (bin.name, Source::Bin(bin.required_features))));
            target_folder = metadata.target_directory.into();
        }
        for file in native_harnesses(&folder) {
            let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let is_new =
                sources.insert(name.clone(), Source::Native(file.canonicalize()?)).is_none();
            ensure!(is_new, "two targets are named {name:?}; rename {}", show_path(&file));
        }
        Ok(Self {
            folder,
            target_folder,
            targets: sources.keys().cloned().collect(),
            sources,
            bundle: None,
        })
    }

    pub fn has_manifest(&self) -> bool {
        self.folder.join("Cargo.toml").is_file()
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
    pub fn needs_sources(&self) -> Result<()> {
        let folder = show_path(&self.project.folder);
        ensure!(
            self.project.bundle.is_none(),
            "{folder} is a bundle, and this needs the fuzz package that it was built from"
        );
        Ok(())
    }

    /// Its file, if it is written in C or C++.
    pub fn native_harness(&self) -> Option<&Path> {
        match self.project.sources.get(&self.name) {
            Some(Source::Native(file)) => Some(file),
            _ => None,
        }
    }

    /// For cargo: `features`, and those that the target requires.
    pub fn feature_flags(&self, features: &CrateFeatures) -> Vec<String> {
        let required = match self.project.sources.get(&self.name) {
            Some(Source::Bin(required)) => &required[..],
            _ => &[],
        };
        let switches = [
            ("--no-default-features", features.no_default_features),
            ("--all-features", features.all_features),
        ];
        let named =
            required.iter().chain(&features.features).map(|name| format!("--features={name}"));
        named
            .chain(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()))
            .collect()
    }

    /// The failing inputs that cargo-fuzz has saved.
    pub fn artifacts(&self) -> Result<Vec<PathBuf>> {
        let folder = self.project.folder.join("artifacts").join(&self.name);
        if folder.is_dir() { files_in(&folder) } else { Ok(Vec::new()) }
    }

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
        // Where there is a bundle, there may be no cargo.
        let tool = self
            .project
            .bundle
            .as_ref()
            .map(|_| quote(&self.project.folder.join(TOOL).to_string_lossy()));
        let mut words = vec![
            format!("{} {verb}", tool.as_deref().unwrap_or("cargo oraclefuzz")),
            quote(&self.name),
        ];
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

pub fn nearest_fuzz_folder() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    here.ancestors().map(|folder| folder.join("fuzz")).find(|fuzz| is_fuzz_folder(fuzz))
}

fn is_fuzz_folder(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file()
        || is_bundle(folder)
        || native_harnesses(folder).next().is_some()
}

fn native_harnesses(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = [folder.to_owned(), folder.join(HARNESSES)]
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten();
    entries.flatten().map(|entry| entry.path()).filter(|file| is_harness(file))
}

pub fn is_cpp(file: &Path) -> bool {
    file.extension().is_some_and(|own| ["cc", "cpp", "cxx", "c++", "C"].iter().any(|it| own == *it))
}

/// Whether `file` is C or C++ that defines libFuzzer's entry point. A driver only declares and calls it.
pub fn is_harness(file: &Path) -> bool {
    let is_native = is_cpp(file) || file.extension().is_some_and(|it| it == "c");
    is_native
        && file.is_file()
        && read_start(file, SEARCHED)
            .is_ok_and(|(text, _)| defines_entry(&String::from_utf8_lossy(&text)))
}

fn defines_entry(source: &str) -> bool {
    let is_definition = |after_name: &str| {
        let (parameters, mut depth) = (after_name.trim_start().strip_prefix('(')?, 1);
        let end = parameters.find(|it| {
            depth += i32::from(it == '(') - i32::from(it == ')');
            depth == 0
        })?;
        // `noexcept` or a comment may stand before the body, and the rest of a condition may not.
        parameters[end + 1..].chars().find(|it| "{;)".contains(*it)).filter(|it| *it == '{')
    };
    let is_comment = |line: &str| line.contains("//") || line.trim_start().starts_with(['*', '/']);
    let mut names = source.match_indices("LLVMFuzzerTestOneInput");
    names.any(|(at, name)| {
        !is_comment(source[..at].rsplit('\n').next().unwrap_or_default())
            && is_definition(&source[at + name.len()..]).is_some()
    })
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
    let (manifest, metadata) = (folder.join("Cargo.toml"), read_metadata(folder, &["--no-deps"])?);
    let package =
        metadata.packages.iter().find(|package| package.manifest_path == manifest).cloned();
    Ok((metadata, package))
}

pub fn read_metadata(folder: &Path, flags: &[&str]) -> Result<Metadata> {
    let mut command = cargo(folder);
    command.args(["metadata", "--format-version=1", "--color=never"]).args(flags);
    let output = command.output().context("cannot run cargo")?;
    if !output.status.success() {
        bail!(
            "cargo cannot read {}/Cargo.toml:\n{}",
            folder.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    serde_json::from_slice(&output.stdout).context("cannot read cargo's metadata")
}

#[cfg(test)]
mod tests {
    use super::defines_entry;

    #[test]
    fn only_a_definition_makes_a_harness() {
        let is = |text: &str| defines_entry(&text.replace("ENTRY", "LLVMFuzzerTestOneInput"));
        assert!(is(
            "extern \"C\" int\r\nENTRY (const char *d __attribute__((unused)), size_t n) noexcept\r\n{"
        ));
        assert!(!is(
            "int ENTRY(const char *, size_t);\nint main() { if (ENTRY(f(b), n) != 0) { } }"
        ));
        assert!(!is("/* Calls ENTRY(). */\nint main() {"));
    }
}
