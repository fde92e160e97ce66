//! Describes one target of a fuzz package: its source, its folders, and the commands that name it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use oraclefuzz_base::display::{quote, short_path, show_path};
use oraclefuzz_base::formats::settings::{CrateFeatures, RunSettings};
use oraclefuzz_base::input_files::{files_in, read_file};

use super::bundle_manifest::TOOL;
use super::tests::Test;
use super::{Bin, Project, Source, nearest_fuzz_folder};

/// One harness, with its settings and the place where its campaign is kept.
#[derive(Clone, Debug)]
pub struct Target {
    pub project: Project,
    pub name: String,
    /// The folder that holds `corpus/` and `store/`. It is the fuzz folder unless `--work-dir` is
    /// given.
    pub work_folder: PathBuf,
    /// The target's settings from `oraclefuzz.toml`.
    pub settings: RunSettings,
}

impl Target {
    /// Fails if the target is in a bundle, which has no sources.
    pub fn needs_sources(&self) -> Result<()> {
        let folder = show_path(&self.project.folder);
        ensure!(
            !self.project.is_bundle,
            "{folder} is a bundle, and this needs the fuzz package that it was built from"
        );
        Ok(())
    }

    /// Returns the harness's file, if the target is written in C or C++.
    pub fn native_harness(&self) -> Option<&Path> {
        match self.project.sources.get(&self.name) {
            Some(Source::Native(file)) => Some(file),
            _ => None,
        }
    }

    /// Returns the target's `[[bin]]`, if the target is written in Rust.
    pub fn bin(&self) -> Option<&Bin> {
        match self.project.sources.get(&self.name) {
            Some(Source::Bin(bin)) => Some(bin),
            _ => None,
        }
    }

    /// Returns the property test that the target is, if it is one.
    pub fn test(&self) -> Option<&Test> {
        match self.project.sources.get(&self.name) {
            Some(Source::Test(test)) => Some(test),
            _ => None,
        }
    }

    /// Returns bytes that end each list and text of a property test, and give its numbers something to be read from.
    pub fn padding(&self) -> &'static [u8] {
        if self.test().is_some() { &[0xf8; 64] } else { &[] }
    }

    /// Returns the folder of the package that holds the harness.
    pub fn package_folder(&self) -> &Path {
        self.test().map_or(&self.project.folder, |test| &test.binary.folder)
    }

    /// Returns the name of the target's files and folders. It has no colon, which some systems and services refuse.
    pub fn file_name(&self) -> String {
        self.name.replace("::", ".")
    }

    /// Returns cargo's flags for `features` and for the cargo features that the target requires.
    pub fn feature_flags(&self, features: &CrateFeatures) -> Vec<String> {
        let of_test = self.test().map(|test| &test.binary.required_features);
        let required =
            self.bin().map(|bin| &bin.required_features).or(of_test).map_or(&[][..], |it| it);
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

    /// Returns the files of the failing inputs that cargo-fuzz has saved.
    pub fn artifacts(&self) -> Result<Vec<PathBuf>> {
        let folder = self.project.folder.join("artifacts").join(self.file_name());
        if folder.is_dir() { files_in(&folder) } else { Ok(Vec::new()) }
    }

    pub fn corpus_folder(&self) -> PathBuf {
        self.work_folder.join("corpus").join(self.file_name())
    }

    /// Returns the files of the corpus, which are none if its folder is missing.
    pub fn corpus_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.corpus_folder();
        if folder.exists() { files_in(&folder) } else { Ok(Vec::new()) }
    }

    /// Returns the inputs of the corpus. A file that cannot be read is left out.
    pub fn corpus(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.corpus_files()?.iter().flat_map(|it| read_file(it)).collect())
    }

    pub fn store_folder(&self) -> PathBuf {
        self.work_folder.join("store").join(self.file_name())
    }

    /// Returns a command line as [`Self::command`] does, for the finding or the cause with this
    /// `id`.
    pub fn command_on(&self, verb: &str, id: &impl std::fmt::Display) -> String {
        self.command(verb, &[id.to_string().as_ref()])
    }

    /// Returns the command line that applies `verb` to this target and to `files`. The user can
    /// paste the line into a shell in the current folder.
    pub fn command(&self, verb: &str, files: &[&Path]) -> String {
        self.command_line(&format!("{verb} {}", quote(&self.name)), files)
    }

    /// Returns the command line that applies `verb` to all targets in this one's folders.
    pub fn command_for_all(&self, verb: &str) -> String {
        self.command_line(verb, &[])
    }

    fn command_line(&self, verb: &str, files: &[&Path]) -> String {
        let word = |path: &Path| match short_path(path).to_string_lossy() {
            flag_like if flag_like.starts_with('-') => quote(&format!("./{flag_like}")),
            path => quote(&path),
        };
        // A machine that has a bundle may have no cargo, so the line names the bundle's copy of
        // this tool.
        let tool = self
            .project
            .is_bundle
            .then(|| quote(&self.project.folder.join(TOOL).to_string_lossy()));
        let mut words = vec![format!("{} {verb}", tool.as_deref().unwrap_or("cargo oraclefuzz"))];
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
