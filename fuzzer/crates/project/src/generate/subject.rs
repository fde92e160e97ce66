//! Finds the crate that `auto` is to test, and gives it a fuzz package and a target.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use oraclefuzz_base::display::show_path;
use toml_edit::{InlineTable, Value};

use super::harness_file::skeleton;
use crate::build::{host, manifest_entry};
use crate::fuzz_package::{Project, nearest_fuzz_folder, read_metadata, read_package};
use crate::scaffold::{self, library_of};

/// The dependencies of a fuzz package that are never its subject.
const FUZZERS: [&str; 3] = ["oraclefuzz", "libfuzzer-sys", "arbitrary"];

#[derive(Debug)]
pub struct Subject {
    /// The package's name and version.
    pub title: String,
    /// Cargo's id of the package.
    pub id: String,
    /// The name of the package's library.
    pub library: String,
    /// The name by which a harness knows that library.
    pub name: String,
    /// The subject's own dependencies, by the names of their libraries. A harness needs one to name its traits.
    pub dependencies: BTreeMap<String, Package>,
}

/// A package that the fuzz package can depend on.
enum Source {
    /// The fuzz package depends on it already.
    Present,
    Folder(PathBuf),
    /// A crate of the user's depends on it in this way.
    Like(Box<Dependency>),
}

impl Subject {
    /// Returns the fuzz package, the name of the target for the subject, and the subject. The package, its dependency on the
    /// subject and the target are created if they are missing.
    pub fn find(
        folder: Option<&Path>,
        wanted: Option<&str>,
        compares: bool,
    ) -> Result<(Project, String, Self)> {
        let existing = existing_package(folder)?;
        let (package, source) = choose(existing.as_ref(), wanted, folder.is_some())?;
        let target = target_name(&package, compares);
        let harness = skeleton(&target, &package, compares);
        let entry = |fuzz: &Path| match &source {
            Source::Present => Ok(None),
            Source::Folder(path) => anyhow::Ok(Some(scaffold::path_dependency(path, fuzz))),
            Source::Like(dependency) => Ok(Some(match &dependency.path {
                Some(path) => scaffold::path_dependency(path.as_std_path(), fuzz),
                None => manifest_entry(dependency)?,
            })),
        };
        let folder = match existing {
            Some(project) => {
                scaffold::add_dependencies(
                    &project.folder,
                    entry(&project.folder)?.map(|it| (package.as_str(), it)),
                )?;
                if !project.targets.contains(&target) {
                    scaffold::add_with(&project, &target, &harness)?;
                }
                project.folder
            }
            None => scaffold::init_for(folder, &target, &harness, &package, &|fuzz| {
                entry(fuzz)?.context("no dependency was found")
            })?,
        };
        scaffold::enable(&folder, "calls")?;
        let project = Project::open(Some(&folder))?;
        let subject = Self::resolve(
            &read_metadata(&folder, &["--filter-platform", &host(&folder)?])?,
            &package,
        )?;
        Ok((project, target, subject))
    }

    /// Looks up the fuzz package's dependency `package` in its `metadata`.
    fn resolve(metadata: &Metadata, package: &str) -> Result<Self> {
        let resolve = metadata.resolve.as_ref().context("cargo has resolved no dependency")?;
        let direct = |id| {
            let all =
                resolve.nodes.iter().filter(move |it| Some(&it.id) == id).flat_map(|it| &it.deps);
            all.filter(|it| it.dep_kinds.iter().any(|it| it.kind == DependencyKind::Normal))
                .map(|it| (&it.name, &metadata[&it.pkg]))
        };
        let (name, subject) = direct(resolve.root.as_ref()).find(|it| it.1.name == package).with_context(|| {
            format!("the fuzz package's dependency on {package} is off by default, or is for another platform")
        })?;
        let library = library_of(subject)
            .with_context(|| format!("{package} has no library whose functions could be called"))?;
        let dependencies = direct(Some(&subject.id))
            .filter(|it| it.1.source.as_ref().is_none_or(|it| it.is_crates_io()));
        Ok(Self {
            title: format!("{} {}", subject.name, subject.version),
            id: subject.id.repr.clone(),
            library: library.to_owned(),
            name: name.clone(),
            dependencies: dependencies
                .filter_map(|(_, it)| Some((library_of(it)?.to_owned(), it.clone())))
                .collect(),
        })
    }

    /// Has the fuzz package depend on those of the subject's dependencies that `lines` name.
    pub fn add_dependencies<'l>(
        &self,
        project: &Project,
        lines: impl Iterator<Item = &'l str> + Clone,
    ) -> Result<()> {
        let is_named = |library: &str| {
            let paths = lines
                .clone()
                .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)));
            paths.filter_map(|path| path.split_once("::")).any(|(first, _)| first == library)
        };
        let entry = |package: &Package| match package
            .manifest_path
            .parent()
            .filter(|_| package.source.is_none())
        {
            Some(folder) => scaffold::path_dependency(folder.as_std_path(), &project.folder),
            None => InlineTable::from_iter([
                (
                    "version",
                    Value::from(package.version.to_string().split('+').next().unwrap_or_default()),
                ),
                ("default-features", false.into()),
            ]),
        };
        let named = self
            .dependencies
            .iter()
            .filter(|(library, _)| **library != self.name && is_named(library));
        scaffold::add_dependencies(
            &project.folder,
            named.map(|(_, package)| (package.name.as_str(), entry(package))),
        )
    }
}

pub fn target_name(package: &str, compares: bool) -> String {
    format!("auto_{}{}", package.replace('-', "_"), if compares { "_against" } else { "" })
}

/// Opens the fuzz package in `folder`, or else the nearest one, if there is one.
fn existing_package(folder: Option<&Path>) -> Result<Option<Project>> {
    let folder = folder.map_or_else(nearest_fuzz_folder, |it| Some(it.to_owned()));
    folder
        .filter(|it| it.join("Cargo.toml").is_file())
        .map(|it| Project::open(Some(&it)))
        .transpose()
}

/// Returns whether it is clear without `--package` which one crate is meant.
pub fn is_implied(folder: Option<&Path>) -> bool {
    existing_package(folder).is_ok_and(|it| choose(it.as_ref(), None, folder.is_some()).is_ok())
}

/// Returns the name of the subject's package, and where it comes from. `is_named` says whether the user has named the fuzz folder.
fn choose(
    project: Option<&Project>,
    wanted: Option<&str>,
    is_named: bool,
) -> Result<(String, Source)> {
    let is_same = |name: &str, wanted: &str| name.replace('-', "_") == wanted.replace('-', "_");
    let fuzz_package = project.map(|it| read_package(&it.folder)).transpose()?.and_then(|it| it.1);
    let is_candidate = |it: &&Dependency| it.kind == DependencyKind::Normal;
    let present = Vec::from_iter(
        fuzz_package
            .iter()
            .flat_map(|it| &it.dependencies)
            .filter(is_candidate)
            .map(|it| it.name.as_str()),
    );
    let here = env::current_dir()?;
    let is_users = |folder: &&Path| {
        folder.join("Cargo.toml").is_file() && project.is_none_or(|it| it.folder != **folder)
    };
    let root = here.ancestors().find(is_users).filter(|_| {
        !is_named || project.is_none() || wanted.is_some_and(|it| !present.contains(&it))
    });
    let (workspace, own) = root.map(read_package).transpose()?.unzip();
    let members =
        workspace.iter().flat_map(|it| &it.packages).filter(|it| library_of(it).is_some());
    let own = own.flatten().filter(|it| library_of(it).is_some()).map(|it| it.name.to_string());

    let mut subjects = Vec::from_iter(present.iter().copied().filter(|it| !FUZZERS.contains(it)));
    let has_target = |name: &&str| {
        project.is_some_and(|it| {
            it.targets
                .iter()
                .any(|it| is_same(it.trim_end_matches("_against"), &format!("auto_{name}")))
        })
    };
    if subjects.iter().any(has_target) {
        subjects.retain(has_target);
    }
    let wanted = match (wanted.or(own.as_deref()), &subjects[..]) {
        (Some(wanted), _) | (None, &[wanted]) => wanted,
        (None, []) if workspace.is_none() => {
            bail!(
                "there is no Cargo.toml here or in a folder above; run `auto` in a crate, or first `cargo oraclefuzz init --crate NAME@VERSION`"
            )
        }
        (None, _) => {
            subjects.extend(members.map(|it| it.name.as_str()).filter(|it| !present.contains(it)));
            match &subjects[..] {
                [] => bail!(
                    "{} has no library; name a dependency with --package",
                    show_path(root.unwrap_or(&here))
                ),
                names => bail!(
                    "name the crate to test with --package, such as one of: {}",
                    names.join(", ")
                ),
            }
        }
    };
    let mut declared = workspace.iter().flat_map(|it| &it.packages).flat_map(|it| &it.dependencies);
    if let Some(name) = present.iter().find(|it| is_same(it, wanted)) {
        Ok(((*name).to_owned(), Source::Present))
    } else if let Some(member) = members.into_iter().find(|it| is_same(&it.name, wanted)) {
        Ok((
            member.name.to_string(),
            Source::Folder(
                member.manifest_path.parent().context("a manifest has a folder")?.into(),
            ),
        ))
    } else if let Some(dependency) = declared.find(|it| is_same(&it.name, wanted)) {
        Ok((dependency.name.clone(), Source::Like(dependency.clone().into())))
    } else {
        bail!(
            "{wanted:?} is no library of this workspace, and no direct dependency; for any published crate, start with `cargo oraclefuzz init --crate NAME@VERSION`"
        )
    }
}
