//! Finds the crates of a workspace that may hold property tests, and gives them a fuzz folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{DependencyKind, Package, TargetKind};
use oraclefuzz_base::atomic_write::{Durability, write_whole};

use crate::fuzz_package::tests::{self, TestBinary, TestedCrate};
use crate::fuzz_package::{Project, nearest_fuzz_folder, read_package};

/// The packages whose tests can be fuzzed.
pub const FRAMEWORKS: [&str; 5] = ["proptest", "quickcheck", "bolero", "arbtest", "oraclefuzz"];

/// The packages that `test` looks at.
#[derive(Debug)]
pub struct Workspace {
    pub root: PathBuf,
    /// The names of the chosen packages.
    pub packages: Vec<String>,
    /// Their test binaries whose sources name a framework.
    pub binaries: Vec<TestBinary>,
    /// The binaries that name one but cannot be fuzzed, each with the reason.
    pub refused: Vec<(TestBinary, &'static str)>,
}

impl Workspace {
    /// Chooses the packages that are `named`, or else the member around the current folder. At the top of a workspace,
    /// it chooses all members.
    pub fn find(named: &[String]) -> Result<Self> {
        let here = env::current_dir()?;
        let folder = here.ancestors().find(|it| it.join("Cargo.toml").is_file()).context(
            "there is no Cargo.toml here or in a folder above; run `test` in the crate or the workspace that has the tests",
        )?;
        let (metadata, own) = read_package(folder)?;
        let (root, all) = (PathBuf::from(&metadata.workspace_root), &metadata.packages);
        let is_named =
            |it: &Package, name: &str| it.name.replace('_', "-") == name.replace('_', "-");
        for name in named {
            let names = Vec::from_iter(all.iter().map(|it| it.name.as_str())).join(", ");
            ensure!(
                all.iter().any(|it| is_named(it, name)),
                "the workspace has no package {name:?}; its packages are: {names}"
            );
        }
        let chosen = all.iter().filter(|package| match (named, &own) {
            ([], Some(own)) if folder != root => own.id == package.id,
            ([], _) => true,
            _ => named.iter().any(|name| is_named(package, name)),
        });
        let mut found = Self {
            root: root.clone(),
            packages: Vec::new(),
            binaries: Vec::new(),
            refused: Vec::new(),
        };
        for package in chosen {
            found.add(package, all);
        }
        Ok(found)
    }

    fn add(&mut self, package: &Package, members: &[Package]) {
        self.packages.push(package.name.to_string());
        let words = words_for_frameworks(package, members);
        let folder = package.manifest_path.parent().map(PathBuf::from).unwrap_or_default();
        for target in package.targets.iter().filter(|it| it.test && !words.is_empty()) {
            let which = match target.kind.first() {
                Some(TargetKind::Bin) => TestedCrate::Program(target.name.clone()),
                Some(TargetKind::Test) => TestedCrate::Integration(target.name.clone()),
                Some(TargetKind::Example | TargetKind::Bench | TargetKind::CustomBuild) => continue,
                _ => TestedCrate::Library,
            };
            let binary = TestBinary {
                package: package.name.to_string(),
                folder: folder.clone(),
                which,
                required_features: target.required_features.clone(),
            };
            if !mentions(target.src_path.as_ref(), &words, &mut BTreeSet::new()) {
                continue;
            } else if target.is_proc_macro() {
                self.refused.push((
                    binary,
                    "the unit tests of a procedural macro need the compiler's library",
                ));
            } else {
                self.binaries.push(binary);
            }
        }
    }

    /// Opens the fuzz folder for the tests' campaigns. It is the `named` one, the nearest one, or a new one at the top of
    /// the workspace. Git ignores all that a new one holds.
    pub fn open_project(&self, named: Option<&Path>) -> Result<Project> {
        let nearest = || nearest_fuzz_folder().filter(|it| it.starts_with(&self.root));
        let folder = named.map(Path::to_owned).or_else(nearest).unwrap_or(self.root.join("fuzz"));
        for name in ["corpus", "store"].into_iter().filter(|name| !folder.join(name).exists()) {
            write_whole(&folder.join(name).join(".gitignore"), b"*\n", Durability::Kill)?;
        }
        if !tests::are_listed(&folder) {
            tests::write(&folder, &[])?;
        }
        Project::open(Some(&folder))
    }
}

/// Returns the words by which the sources of `package` would name a framework, or a member that wraps one.
fn words_for_frameworks(package: &Package, members: &[Package]) -> Vec<String> {
    let wraps_one = |name: &str| {
        let dependencies =
            members.iter().filter(|it| it.name == name).flat_map(|it| &it.dependencies);
        let mut normal = dependencies.filter(|it| it.kind == DependencyKind::Normal);
        normal.any(|it| FRAMEWORKS.contains(&&*it.name))
    };
    let used = package
        .dependencies
        .iter()
        .filter(|it| FRAMEWORKS.contains(&&*it.name) || wraps_one(&it.name));
    used.map(|it| it.rename.as_ref().unwrap_or(&it.name).replace('-', "_")).collect()
}

/// Returns whether `file` or any of its modules holds one of `words`. In doubt, the answer is yes.
///
/// Optimising a crate of tests takes a while, so one that cannot hold a property is not built.
fn mentions(file: &Path, words: &[String], seen: &mut BTreeSet<PathBuf>) -> bool {
    if !seen.insert(file.to_owned()) {
        return false;
    }
    let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    if words
        .iter()
        .map(String::as_str)
        .chain(["#[path", "include!", "automod"])
        .any(|it| text.contains(it))
    {
        return true;
    }
    let mut modules = text.split("mod ").skip(1).filter_map(|rest| {
        let name = rest.split_once(';')?.0.trim_start_matches("r#");
        name.chars().all(|it| it.is_alphanumeric() || it == '_').then_some(name)
    });
    modules.any(|name| {
        let folders = [file.with_extension(""), file.with_file_name("")];
        let files = folders
            .iter()
            .flat_map(|it| [it.join(format!("{name}.rs")), it.join(name).join("mod.rs")]);
        let files = Vec::from_iter(files.filter(|it| it.is_file()));
        files.is_empty() || files.iter().any(|module| mentions(module, words, seen))
    })
}
