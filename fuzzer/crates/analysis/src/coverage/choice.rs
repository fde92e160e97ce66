//! Chooses the source files whose coverage is reported.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::{in_registry, package_of};

use super::uncompiled::root_of;

/// These packages serve a harness, and are not its subject.
const TOOLS: [&str; 5] = ["oraclefuzz", "arbitrary", "libfuzzer-sys", "afl", "honggfuzz"];

#[derive(Debug)]
pub struct Choice(BTreeSet<PathBuf>);

impl Choice {
    /// Chooses among `files` those of the package `named`. Without a name, it chooses the user's own code outside the
    /// harness. If there is none, it chooses the harness's direct dependencies, and if there are none, the harness.
    pub fn of(
        target: &Target,
        built: &Built,
        named: Option<&str>,
        files: BTreeSet<&Path>,
    ) -> Result<Self> {
        let own_package =
            target.test().map(|it| (it.binary.package.clone(), it.binary.folder.clone()));
        let packages = Vec::from_iter(built.library.folders.iter().cloned().chain(own_package));
        let package = |file: &Path| package_of(&file.to_string_lossy());
        let name = |file: &Path| {
            let folder = package(file);
            packages
                .iter()
                .find(|(_, own)| own.canonicalize().ok() == folder)
                .map(|(name, _)| name.replace('_', "-"))
        };
        let is_tool = |file: &Path| {
            file.starts_with(&target.project.target_folder)
                || file.starts_with("/usr")
                || file.ends_with("oraclefuzz.h")
                || name(file).is_some_and(|it| TOOLS.contains(&&*it))
        };
        let is_harness = |file: &Path| match target.native_harness() {
            Some(harness) => file == harness,
            None => package(file).as_ref() == Some(&target.project.folder),
        };
        let is_foreign = |file: &Path| {
            let text = file.to_string_lossy();
            target.native_harness().is_none()
                && (in_registry(&text).is_some() || text.contains("/git/checkouts/"))
        };
        let direct = Vec::from_iter(
            target.bin().iter().flat_map(|it| &it.dependencies).map(|it| it.replace('_', "-")),
        );
        let those = |rule: &dyn Fn(&Path) -> bool| {
            BTreeSet::from_iter(files.iter().filter(|it| rule(it)).map(PathBuf::from))
        };
        if let Some(named) = named {
            ensure!(
                target.native_harness().is_none(),
                "--package names a Rust package, and {} is C or C++",
                target.name
            );
            let chosen = those(&|file| name(file) == Some(named.replace('_', "-")));
            let known = Vec::from_iter(BTreeSet::from_iter(
                files.iter().filter(|it| !is_tool(it)).filter_map(|it| name(it)),
            ));
            ensure!(
                !chosen.is_empty(),
                "{} has no code of a package {named:?}; it has: {}",
                target.name,
                known.join(", ")
            );
            return Ok(Self(chosen));
        }
        let rules: [&dyn Fn(&Path) -> bool; 3] = [
            &|file| !is_tool(file) && !is_harness(file) && !is_foreign(file),
            &|file| !is_tool(file) && name(file).is_some_and(|it| direct.contains(&it)),
            &is_harness,
        ];
        Ok(Self(rules.into_iter().map(those).find(|it| !it.is_empty()).unwrap_or_default()))
    }

    pub fn has(&self, file: &Path) -> bool {
        self.0.contains(file)
    }

    /// Returns the root files of the Rust libraries that the chosen files belong to.
    pub fn roots(&self) -> BTreeSet<PathBuf> {
        self.0.iter().filter_map(|file| root_of(file)).collect()
    }
}
