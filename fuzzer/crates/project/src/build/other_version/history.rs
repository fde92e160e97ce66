//! Lists the versions of a subject that came after a given one: its commits, or its releases.
//!
//! A version is named as for `--against`: by a commit's id, or as `CRATE@VERSION`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::semver::Version;
use cargo_metadata::{Metadata, PackageId};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::notices::{status, warn};
use toml_edit::{DocumentMut, value};

use super::{as_release, output_of};
use crate::fuzz_package::{Project, cargo, read_metadata};

/// The versions from a known one up to the one that the fuzz package uses.
#[derive(Debug)]
pub struct History {
    pub oldest: String,
    /// The latest commit or release. The user's files may have changed since.
    pub newest: String,
    order: Order,
}

#[derive(Debug)]
enum Order {
    /// The versions are commits of the repository around this folder.
    Commits(PathBuf),
    /// The versions are these releases, oldest first.
    Releases(Vec<String>),
}

impl History {
    /// Returns the history since `oldest`, which is a git revision or `CRATE@VERSION`.
    pub fn since(project: &Project, oldest: &str, deadline: &Deadline) -> Result<Self> {
        if let Some((name, version)) = as_release(oldest) {
            let mut releases = releases_after(project, name, &version, deadline)?;
            releases.push(version);
            let all = Vec::from_iter(releases.iter().rev().map(|it| format!("{name}@{it}")));
            let (oldest, newest) = (all[0].clone(), all[all.len() - 1].clone());
            return Ok(Self { oldest, newest, order: Order::Releases(all) });
        }
        let folder = &project.folder;
        let commit = |revision: &str| {
            git(
                folder,
                &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")],
            )
        };
        let first = commit(oldest).with_context(|| {
            format!("{oldest:?} is neither a git revision nor CRATE@VERSION with a full version, such as serde@1.0.0")
        })?;
        let newest = commit("HEAD")?;
        ensure!(
            git(folder, &["merge-base", "--is-ancestor", &first, &newest]).is_ok(),
            "{oldest:?} is not an ancestor of HEAD"
        );
        Ok(Self { oldest: first, newest, order: Order::Commits(folder.clone()) })
    }

    /// Returns `bad`, and the versions before it that come before none of the `good` ones. The
    /// version that splits them most evenly is first.
    pub fn between(&self, good: &[String], bad: &str) -> Result<Vec<String>> {
        match &self.order {
            Order::Commits(folder) => {
                let mut words = vec!["rev-list", "--bisect-all", bad, "--not"];
                words.extend(good.iter().map(String::as_str));
                words.push("--");
                let listed = git(folder, &words)?;
                Ok(listed.lines().filter_map(|it| it.split(' ').next()).map(Into::into).collect())
            }
            Order::Releases(all) => {
                let start = all.iter().rposition(|it| good.contains(it)).map_or(0, |at| at + 1);
                let end = all.iter().position(|it| it == bad).map_or(all.len(), |at| at + 1);
                let mut left = Vec::from_iter(start..end);
                left.sort_by_key(|&at| (2 * (at + 1)).abs_diff(start + end));
                Ok(left.into_iter().map(|at| all[at].clone()).collect())
            }
        }
    }

    /// Returns the version right before `version`. For a merge, that is its first parent.
    pub fn before(&self, version: &str) -> Result<String> {
        match &self.order {
            Order::Commits(folder) => {
                git(folder, &["rev-parse", "--verify", &format!("{version}^")])
            }
            Order::Releases(all) => {
                let earlier = all.iter().take_while(|it| *it != version).last();
                earlier.cloned().context("no release comes before it")
            }
        }
    }

    /// Returns a sentence on the versions that the history lacks, if it may lack any.
    pub fn gaps(&self) -> Option<&'static str> {
        matches!(self.order, Order::Releases(_))
            .then_some("Yanked releases and pre-releases were not tried.")
    }

    /// Returns a version's name for people. A commit is shown by a short id and its subject line.
    pub fn describe(&self, version: &str) -> String {
        match &self.order {
            Order::Commits(folder) => git(
                folder,
                &["log", "-1", "--no-show-signature", "--format=%h (%s)", version, "--"],
            )
            .unwrap_or_else(|_| version.to_owned()),
            Order::Releases(_) => version.to_owned(),
        }
    }
}

/// Runs git in `folder`, and returns what it prints.
pub fn git(folder: &Path, words: &[&str]) -> Result<String> {
    output_of(Command::new("git").current_dir(folder).args(words))
}

/// Returns the releases of `name` after `oldest` and up to the one in use, newest first.
///
/// Cargo has no command that lists releases. So it is asked again and again for the newest release
/// below the last one, which uses the user's own registries and mirrors. It offers no release that
/// is yanked or cannot be resolved.
fn releases_after(
    project: &Project,
    name: &str,
    oldest: &Version,
    deadline: &Deadline,
) -> Result<Vec<Version>> {
    let metadata = read_metadata(&project.folder, &["--all-features"])?;
    let is_it = |it: &str| it.replace('_', "-") == name.replace('_', "-");
    let direct = direct_dependencies(&metadata, &project.folder);
    let copies = metadata.packages.iter().filter(|it| is_it(&it.name));
    let Some(used) = copies.max_by_key(|it| (direct.contains(&&it.id), &it.version)) else {
        bail!("the fuzz package does not depend on {name:?}");
    };
    ensure!(
        *oldest < used.version || *oldest == used.version && used.source.is_none(),
        "{name}@{oldest} is not older than {}, which the fuzz package uses",
        used.version
    );
    if used.source.is_none() {
        warn(format_args!(
            "{name} is a local crate, so its releases are taken from the crate of that name in the registry; for your own history, give a git revision"
        ));
    }
    let folder = tempfile::tempdir()?;
    let mut manifest: DocumentMut =
        "[package]\nname = 'releases'\nversion = '0.0.0'\n[lib]\npath = 'lib.rs'\n[workspace]"
            .parse()?;
    let dependency = &mut manifest["dependencies"][&**used.name];
    dependency["default-features"] = value(false);
    if let Some(source) =
        used.source.as_ref().filter(|it| !it.is_crates_io() && !it.repr.starts_with("git+"))
    {
        dependency["registry-index"] = value(source.repr.trim_start_matches("registry+"));
    }
    // The release in use is listed even if it has been yanked since.
    let is_released = used.source.as_ref().is_some_and(|it| !it.repr.starts_with("git+"));
    let mut releases = Vec::from_iter(is_released.then(|| used.version.clone()));
    let mut limit = format!("{}{}", if is_released { "<" } else { "<=" }, used.version);
    loop {
        deadline.check()?;
        status(format_args!("Listing the releases of {}", used.name));
        // The oldest release is allowed too, so that an error never merely means the list's end.
        manifest["dependencies"][&**used.name]["version"] = value(format!(">={oldest}, {limit}"));
        fs::write(folder.path().join("Cargo.toml"), manifest.to_string())?;
        let (mut resolve, lock) = (cargo(&project.folder), folder.path().join("Cargo.lock"));
        resolve
            .args(["generate-lockfile", "--color=never", "--manifest-path"])
            .arg(folder.path().join("Cargo.toml"));
        resolve
            .env("CARGO_RESOLVER_LOCKFILE_PATH", &lock)
            .env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "allow");
        output_of(&mut resolve)
            .with_context(|| format!("cannot list the releases of {name} since {oldest}"))?;
        let lock: DocumentMut = fs::read_to_string(lock)?.parse()?;
        let packages =
            lock.get("package").and_then(|it| it.as_array_of_tables()).into_iter().flatten();
        let versions = packages
            .filter(|it| it.get("name").and_then(|it| it.as_str()).is_some_and(is_it))
            .filter_map(|it| Version::parse(it.get("version")?.as_str()?).ok());
        // An old release may depend on a later one of the same crate, so the least is the one meant.
        match versions
            .filter(|it| it >= oldest && releases.last().is_none_or(|last| it < last))
            .min()
        {
            Some(release) if release > *oldest => {
                limit = format!("<{release}");
                releases.push(release);
            }
            _ => return Ok(releases),
        }
    }
}

/// Returns the packages that the package in `folder` depends on directly.
fn direct_dependencies<'a>(metadata: &'a Metadata, folder: &Path) -> Vec<&'a PackageId> {
    let own = metadata.packages.iter().find(|it| it.manifest_path == folder.join("Cargo.toml"));
    let nodes = metadata.resolve.iter().flat_map(|it| &it.nodes);
    nodes
        .filter(|node| own.is_some_and(|it| it.id == node.id))
        .flat_map(|it| &it.dependencies)
        .collect()
}
