//! Finds a fuzz package, and lists its targets.

pub mod bundle_manifest;
mod cargo;
mod cargo_config;
mod native;
pub(crate) mod own_build;
mod target;
pub mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, iter};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::DependencyKind;
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::settings::{RunSettings, SettingsFile};
use oraclefuzz_base::input_files::read_up_to;

use self::bundle_manifest::is_bundle;
pub use self::cargo::{cargo, read_metadata, read_package, rustc, workspace_of};
pub(crate) use self::cargo_config::{configured_path, configured_program};
pub(crate) use self::native::{is_cpp, is_harness, is_source};
pub use self::target::Target;
use self::tests::Test;
use crate::library_copy;

/// The name of the settings file in the fuzz folder.
pub const SETTINGS: &str = "oraclefuzz.toml";
/// The size of the largest settings file that is read, in bytes.
const MAX_SETTINGS: usize = 1 << 20;

/// The folder inside the fuzz folder where harnesses are kept.
pub(crate) const HARNESSES: &str = "fuzz_targets";

/// The source that a target is built from.
#[derive(Clone, Debug)]
enum Source {
    Bin(Bin),
    /// A C or C++ file, or else the script that makes the harness.
    Native(PathBuf),
    Test(Arc<Test>),
}

/// A `[[bin]]` of the fuzz package.
#[derive(Clone, Debug)]
pub struct Bin {
    pub file: PathBuf,
    /// The cargo features without which the binary cannot be built.
    required_features: Vec<String>,
    /// The names of the packages that the fuzz package depends on directly.
    pub dependencies: Vec<String>,
}

/// A fuzz package, or a folder of C and C++ harnesses, or both.
#[derive(Clone, Debug)]
pub struct Project {
    /// The fuzz folder, as a canonical path.
    pub folder: PathBuf,
    /// The folder in which cargo would build the package.
    pub target_folder: PathBuf,
    /// The folder in which cargo would keep its intermediate files. A cargo before 1.91 has no such
    /// folder.
    build_folder: Option<PathBuf>,
    /// Both of those folders for the workspace of the property tests, if there are any.
    folders_of_tests: Option<(PathBuf, Option<PathBuf>)>,
    /// The script that makes C and C++ harnesses, whose names are known only once it has run.
    pub script: Option<PathBuf>,
    /// The names of the targets, sorted.
    pub targets: Vec<String>,
    /// The source of each target, by the target's name. A bundle has no sources.
    sources: BTreeMap<String, Source>,
    /// Whether the folder is a bundle, whose one target is built already.
    pub is_bundle: bool,
}

impl Project {
    /// Opens the package in `folder`, or in the nearest `fuzz/` if no folder is given.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder.map(Path::to_owned).or_else(nearest_fuzz_folder) else {
            bail!(
                "there is no fuzz/Cargo.toml, and no fuzz/ with a C harness, here or in a folder above; \
                 run `cargo oraclefuzz init`, or name the package with --fuzz-dir"
            );
        };
        ensure!(
            is_fuzz_folder(&folder),
            "{} is not a fuzz package: it has no Cargo.toml, and no C or C++ file with LLVMFuzzerTestOneInput; \
             if a macro defines that, name the file NAME.c as [targets.NAME] in {SETTINGS}",
            folder.display()
        );
        // A project whose script lies at its top may have no fuzz folder yet.
        let _ = std::fs::create_dir(&folder);
        let (folder, mut sources) = (folder.canonicalize()?, BTreeMap::new());
        let mut target_folder = env::var_os("CARGO_TARGET_DIR")
            .map_or(Ok(folder.join("target")), std::path::absolute)?;
        let mut build_folder = None;
        if is_bundle(&folder) {
            let targets = vec![bundle_manifest::target_name(&folder)?];
            return Ok(Self {
                folder,
                target_folder,
                build_folder,
                folders_of_tests: None,
                script: None,
                targets,
                sources,
                is_bundle: true,
            });
        } else if folder.join("Cargo.toml").is_file() {
            library_copy::refresh(&folder)?;
            let (metadata, package) = read_package(&folder)?;
            let package = package.with_context(|| {
                format!(
                    "{}/Cargo.toml has no [package]; name one of its members with --fuzz-dir",
                    folder.display()
                )
            })?;
            let normal = package.dependencies.iter().filter(|it| it.kind == DependencyKind::Normal);
            let dependencies = Vec::from_iter(normal.map(|it| it.name.clone()));
            for bin in package.targets.into_iter().filter(cargo_metadata::Target::is_bin) {
                let (file, required_features) = (bin.src_path.into(), bin.required_features);
                let dependencies = dependencies.clone();
                sources
                    .insert(bin.name, Source::Bin(Bin { file, required_features, dependencies }));
            }
            target_folder = metadata.target_directory.into();
            build_folder = metadata.build_directory.map(Into::into);
        }
        for file in native::harnesses(&folder) {
            let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let is_new =
                sources.insert(name.clone(), Source::Native(file.canonicalize()?)).is_none();
            ensure!(is_new, "two targets are named {name:?}; rename {}", show_path(&file));
        }
        for (name, file) in native::named_in_settings(&folder) {
            sources.entry(name).or_insert(Source::Native(file));
        }
        let script = native::script_in_settings(&folder).or_else(|| own_build::script(&folder));
        for (script, name) in
            script.iter().flat_map(|it| iter::repeat(it).zip(own_build::made_by_script(&folder)))
        {
            sources.entry(name).or_insert(Source::Native(script.clone()));
        }
        let tests = tests::read(&folder);
        let folders_of_tests = tests.first().and_then(|it| build_folders(&it.binary.folder).ok());
        for test in tests {
            sources.entry(test.name.clone()).or_insert(Source::Test(test.into()));
        }
        Ok(Self {
            folder,
            target_folder,
            build_folder,
            folders_of_tests,
            script,
            targets: sources.keys().cloned().collect(),
            sources,
            is_bundle: false,
        })
    }

    /// Returns whether the folder has a `Cargo.toml`. A folder of C and C++ harnesses needs none.
    pub fn has_manifest(&self) -> bool {
        self.folder.join("Cargo.toml").is_file()
    }

    /// Returns the folder for cargo's intermediate files that goes with `target_folder`, which lies
    /// under the project's own target folder. Returns `None` if cargo should not be given such a
    /// folder.
    pub(crate) fn build_folder_for(&self, target_folder: &Path) -> Option<PathBuf> {
        let inside = target_folder.strip_prefix(&self.target_folder).ok()?;
        let folder = self.build_folder.as_ref()?.join(inside);
        // Cargo would read braces as a template.
        Some(folder).filter(|it| !it.to_string_lossy().contains(['{', '}']))
    }

    /// Returns whether `file` is the harness of one of the project's C or C++ targets.
    pub(crate) fn has_harness(&self, file: &Path) -> bool {
        self.sources.values().any(|source| matches!(source, Source::Native(own) if own == file))
    }

    /// Returns the target `name`, with its settings. Its campaign is kept in `work_folder`, or else
    /// in the fuzz folder.
    pub fn target(mut self, name: &str, work_folder: Option<&Path>) -> Result<Target> {
        // The script may make a harness of this name.
        if let Some(script) =
            self.script.clone().filter(|_| Path::new(name).file_name() == Some(name.as_ref()))
        {
            self.add(name, Source::Native(script));
        }
        if !self.targets.iter().any(|target| target == name) {
            // An error in the settings hides the targets that only the settings name, so that error
            // is reported first.
            self.settings()?;
            let known = match self.targets.join(", ") {
                none if none.is_empty() => {
                    "it has none: add one with `cargo oraclefuzz add`".to_owned()
                }
                names => format!("its targets are: {names}"),
            };
            let advice = native::file_named(&self.folder, name).map(|file| {
                let file = show_path(file);
                format!(". If a macro defines the entry point in {file}, add [targets.{name}] to {SETTINGS}")
            });
            let (folder, advice) = (show_path(&self.folder), advice.unwrap_or_default());
            bail!("{folder} has no target {name:?}; {known}{advice}");
        }
        let work_folder = std::path::absolute(work_folder.unwrap_or(&self.folder))?;
        let mut settings = self.settings()?.of(name, &self.folder);
        if matches!(self.sources.get(name), Some(Source::Test(_))) && self.has_manifest() {
            // These are about the fuzz package, which a test is no part of.
            (settings.setup.features, settings.setup.against) = Default::default();
        }
        if let (Some(Source::Test(_)), Some(folders)) =
            (self.sources.get(name), &self.folders_of_tests)
        {
            (self.target_folder, self.build_folder) = folders.clone();
        }
        Ok(Target { project: self, name: name.to_owned(), work_folder, settings })
    }

    /// Returns a target for `test`, which the list of tests need not have.
    pub fn target_for(mut self, test: Test) -> Result<Target> {
        let name = test.name.clone();
        self.folders_of_tests = Some(build_folders(&test.binary.folder)?);
        self.sources.remove(&name);
        self.add(&name, Source::Test(test.into()));
        self.target(&name, None)
    }

    /// Returns every target, each with its campaign in `work_folder` or else in the fuzz folder.
    pub fn all_targets(&self, work_folder: Option<&Path>) -> Result<Vec<Target>> {
        self.targets.iter().map(|name| self.clone().target(name, work_folder)).collect()
    }

    /// Returns the settings that `oraclefuzz.toml` has for no target in particular.
    pub fn common_settings(&self) -> Result<RunSettings> {
        Ok(self.settings()?.of("", &self.folder))
    }

    /// Adds a target, unless there is one of that name.
    fn add(&mut self, name: &str, source: Source) {
        self.sources.entry(name.to_owned()).or_insert(source);
        self.targets = self.sources.keys().cloned().collect();
    }

    /// Reads `oraclefuzz.toml`. A missing file gives the default settings.
    fn settings(&self) -> Result<SettingsFile> {
        let path = self.folder.join(SETTINGS);
        if path.symlink_metadata().is_err() {
            return Ok(SettingsFile::default());
        }
        let (file, mut known) = (read_up_to(&path, MAX_SETTINGS)?, self.targets.clone());
        // A fresh checkout has no list of its tests, or of what its script makes.
        let named = SettingsFile::sources_of_targets(&file).into_iter().map(|(name, _)| name);
        known.extend(named.filter(|name| self.script.is_some() || name.contains("::")));
        SettingsFile::parse(&file, &known)
            .with_context(|| format!("cannot use {}", show_path(&path)))
    }
}

/// Returns the nearest folder `fuzz/` that holds a fuzz package, in the current folder or above it.
pub(crate) fn nearest_fuzz_folder() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    here.ancestors().map(|folder| folder.join("fuzz")).find(|fuzz| is_fuzz_folder(fuzz))
}

fn is_fuzz_folder(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file()
        || is_bundle(folder)
        || native::harnesses(folder).next().is_some()
        || folder.join(SETTINGS).is_file()
        || tests::are_listed(folder)
        || own_build::script(folder).is_some()
}

/// Returns the target folder and the build folder of the package in `folder`.
fn build_folders(folder: &Path) -> Result<(PathBuf, Option<PathBuf>)> {
    let metadata = read_metadata(folder, &["--no-deps"])?;
    Ok((metadata.target_directory.into(), metadata.build_directory.map(Into::into)))
}

/// Returns the relative path from `start` to `goal`. Both must be absolute and hold no `..`.
pub(crate) fn relative(goal: &Path, start: &Path) -> PathBuf {
    let shared = goal.iter().zip(start).take_while(|(a, b)| a == b).count();
    start.iter().skip(shared).map(|_| "..".as_ref()).chain(goal.iter().skip(shared)).collect()
}
