//! Finds the package that is to be mutated among the harness's dependencies.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Package, TargetKind};
use oraclefuzz_project::build::{self, Built};
use oraclefuzz_project::fuzz_package::Target;

/// The package whose code is mutated.
#[derive(Debug)]
pub struct Subject {
    pub name: String,
    pub version: String,
    pub folder: PathBuf,
    /// The root source file of the package's library.
    pub root: PathBuf,
    /// The root source files of the package's programs, tests and build script, which no harness
    /// runs.
    pub other_roots: Vec<PathBuf>,
}

/// Returns the package's library target, if it has one that a harness can link.
fn library(package: &Package) -> Option<&cargo_metadata::Target> {
    let is_linked =
        |kind| matches!(kind, &TargetKind::Lib | &TargetKind::RLib | &TargetKind::DyLib);
    package.targets.iter().find(|target| target.kind.iter().any(is_linked))
}

impl Subject {
    /// Finds the package that `wanted` names, as `NAME` or `NAME@VERSION`. Without `wanted`, the
    /// harness must depend directly on just one library.
    pub fn find(target: &Target, built: &Built, wanted: Option<&str>) -> Result<Self> {
        ensure!(
            target.native_harness().is_none(),
            "mutants are made of Rust crates, and {} is a C or C++ harness",
            target.name
        );
        target.needs_sources()?;
        let (metadata, manifest) = build::metadata(target, &built.setup)?;
        let own = metadata.packages.iter().find(|it| it.manifest_path == manifest);
        let own = own.context("the fuzz folder has no package")?;
        let is_ours = |it: &Package| ["oraclefuzz", "libfuzzer-sys"].contains(&it.name.as_str());
        let is_built =
            |it: &Package| it.id == own.id || built.library.dependencies.contains(&it.id.repr);
        let all = metadata.packages.iter();
        let all =
            Vec::from_iter(all.filter(|it| is_built(it) && !is_ours(it) && library(it).is_some()));
        let is_direct = |it: &&Package| {
            // A test is about its own package, if that has a library.
            (target.test().is_none() || it.id == own.id || library(own).is_none())
                && it.name != "arbitrary"
                && (it.id == own.id || own.dependencies.iter().any(|on| it.name == on.name))
        };
        let direct = Vec::from_iter(all.iter().copied().filter(is_direct));
        let names = |packages: &[&Package]| {
            let names = BTreeSet::from_iter(
                packages.iter().map(|it| format!("{}@{}", it.name, it.version)),
            );
            Vec::from_iter(names).join(", ")
        };
        let is_named = |it: &&Package, wanted: &str| {
            let (name, version) =
                wanted.split_once('@').map_or((wanted, None), |it| (it.0, Some(it.1)));
            it.name.replace('_', "-") == name.replace('_', "-")
                && version.is_none_or(|version| version == it.version.to_string())
        };
        let found = match wanted {
            Some(wanted) => all.iter().copied().filter(|it| is_named(it, wanted)).collect(),
            None => direct.clone(),
        };
        let package = match (&found[..], wanted) {
            ([one], _) => *one,
            _ if direct.is_empty() => bail!(
                "{} links no library to mutate; put the subject in one, apart from the harness's file",
                target.name
            ),
            ([], Some(wanted)) => {
                bail!(
                    "{} links no library {wanted:?}; it depends on {}",
                    target.name,
                    names(&direct)
                )
            }
            _ => bail!("name the package to mutate, as in --package NAME: {}", names(&found)),
        };
        let root =
            build::users_path(library(package).context("it has no library")?.src_path.as_ref());
        let roots = package.targets.iter().map(|it| build::users_path(it.src_path.as_ref()));
        Ok(Self {
            name: package.name.to_string(),
            version: package.version.to_string(),
            folder: build::users_path(
                package.manifest_path.parent().context("a manifest has a folder")?.as_ref(),
            ),
            other_roots: roots.filter(|it| *it != root).collect(),
            root,
        })
    }
}
