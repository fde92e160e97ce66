//! Makes the manifest of the second fuzz package, which depends on the other version of the subject.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use cargo_metadata::{Dependency, DependencyKind, Package};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value, value};

use super::{Change, Plan};

impl Plan {
    /// Returns the second package's manifest, and whether any dependency in it was changed.
    ///
    /// The manifest is made from cargo's metadata, which spells out everything that the package
    /// inherits from its workspace.
    pub(super) fn manifest(
        &self,
        package: &Package,
        workspace: &Path,
    ) -> Result<(DocumentMut, bool)> {
        let folder =
            package.manifest_path.parent().context("a manifest has a folder")?.as_std_path();
        let read = |folder: &Path| {
            anyhow::Ok(fs::read_to_string(folder.join("Cargo.toml"))?.parse::<DocumentMut>()?)
        };
        let (mut manifest, root) = (read(folder)?, read(workspace)?);
        manifest.retain(|key, _| ["package", "lib", "bin", "features"].contains(&key));
        let table =
            manifest["package"].as_table_like_mut().context("the manifest has no [package]")?;
        let unwanted = table
            .iter()
            .filter(|(key, item)| *key == "workspace" || item.get("workspace").is_some());
        unwanted
            .map(|(key, _)| key.to_owned())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| _ = table.remove(key));
        table.insert("edition", value(package.edition.as_str()));
        table.insert("version", value(package.version.to_string()));
        // The linked folders are excluded, because they may be packages that belong to the user's
        // workspace.
        let linked = fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir());
        manifest["workspace"] = Item::Table(Table::new());
        manifest["workspace"]["exclude"] =
            value(Array::from_iter(linked.map(|it| it.file_name().to_string_lossy().into_owned())));
        manifest.extend(
            root.iter()
                .filter(|(key, _)| ["profile", "patch"].contains(key))
                .map(|(key, item)| (key, item.clone())),
        );

        let mut changed = false;
        for (_, patches) in manifest
            .get_mut("patch")
            .and_then(Item::as_table_like_mut)
            .into_iter()
            .flat_map(|it| it.iter_mut())
        {
            let Some(patches) = patches.as_table_like_mut() else { continue };
            if let Change::Release { name, .. } = &self.change {
                patches.remove(name);
            }
            for (name, patch) in patches.iter_mut() {
                if let Some(path) = patch.get("path").and_then(Item::as_str) {
                    let path = workspace.join(path);
                    patch["path"] = value(self.dependency_path(
                        &name,
                        &path.canonicalize().unwrap_or(path),
                        folder,
                        &mut changed,
                    ));
                }
            }
        }
        for dependency in &package.dependencies {
            let kind = match dependency.kind {
                DependencyKind::Normal => "dependencies",
                DependencyKind::Build => "build-dependencies",
                _ => continue,
            };
            let name = dependency.rename.as_ref().unwrap_or(&dependency.name);
            let section = match &dependency.target {
                Some(platform) => &mut manifest["target"][platform.to_string()][kind],
                None => &mut manifest[kind],
            };
            section[name] = value(self.dependency(dependency, folder, &mut changed)?);
        }
        Ok((manifest, changed))
    }

    /// Returns the manifest's entry for `dependency`. Sets `changed` if the entry names the other
    /// version.
    pub(super) fn dependency(
        &self,
        dependency: &Dependency,
        fuzz: &Path,
        changed: &mut bool,
    ) -> Result<InlineTable> {
        let mut table = InlineTable::from_iter([
            ("optional", Value::from(dependency.optional)),
            ("default-features", dependency.uses_default_features.into()),
            ("features", Array::from_iter(&dependency.features).into()),
        ]);
        let mut set = |key: &str, text: &str| _ = table.insert(key, text.into());
        // With this key, code knows a library by the dependency's name, and not by its own.
        if dependency.rename.is_some() {
            set("package", &dependency.name);
        }
        let git = dependency.source.as_ref().and_then(|source| source.repr.strip_prefix("git+"));
        match (&self.change, &dependency.path, git) {
            (Change::Release { name, version }, ..)
                if name.replace('_', "-") == dependency.name.replace('_', "-") =>
            {
                *changed = true;
                set("version", &format!("={version}"));
            }
            (_, Some(path), _) => set(
                "path",
                &self.dependency_path(&dependency.name, path.as_std_path(), fuzz, changed),
            ),
            (_, None, Some(git)) => {
                let (url, reference) =
                    git.split_once('?').map_or((git, None), |(url, query)| (url, Some(query)));
                set("git", url);
                if let Some(reference) = reference {
                    let (key, name) = reference
                        .split_once('=')
                        .ok_or_else(|| anyhow!("cannot read the source {git}"))?;
                    set(key, &name.replace("%2F", "/"));
                }
            }
            (_, None, None) => set("version", &dependency.req.to_string()),
        }
        table.extend(dependency.registry.as_ref().map(|index| ("registry-index", index)));
        Ok(table)
    }

    /// Returns the path at which the second package finds the path dependency `name`. Sets
    /// `changed` if that path lies in the checkout.
    fn dependency_path(&self, name: &str, path: &Path, fuzz: &Path, changed: &mut bool) -> String {
        let moved = match &self.change {
            // An old subject with contracts reaches the `oraclefuzz` library through the link in
            // the second package, and cargo must see only one path to that library.
            Change::Revision { .. } if path.starts_with(fuzz) => {
                path.strip_prefix(fuzz).ok().map(|it| self.package.join(it))
            }
            Change::Revision { repository, checkout } if name != "oraclefuzz" => path
                .strip_prefix(repository)
                .ok()
                .map(|it| checkout.join(it))
                .inspect(|_| *changed = true),
            _ => None,
        };
        moved.as_deref().unwrap_or(path).to_string_lossy().into_owned()
    }
}
