//! Writes and opens *bundles*, which let a machine with no toolchain fuzz.
//!
//! A bundle is a fuzz folder that holds one harness, already built, and a copy of this tool.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::atomic_write::{Durability, EditLock, is_partial, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::settings::{Sanitizer, is_program};
use oraclefuzz_base::formats::text;
use oraclefuzz_base::input_files::{files_in, read_file};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_trace::dataset::input_id;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, value};

use super::constants::Gathered;
use super::environment::{self, Environment};
use super::{Built, Constants, Library};
use crate::fuzz_package::bundle_manifest::{FORMAT, MANIFEST, TOOL, VERSION, is_bundle};
use crate::fuzz_package::{SETTINGS, Target};

/// The file names of the fuzzed build, the other version's build and the sanitizer build.
const FILES: [&str; 3] = ["harness.so", "other.so", "sanitized"];

/// The manifest of a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bundle {
    format: String,
    version: i64,
    target: String,
    /// The setup that the bundle was built with.
    setup: Setup,
    /// One entry for each of [`FILES`], which is `None` if the bundle lacks that build.
    parts: [Option<Part>; 3],
    /// The environment variables that cargo gave the harness.
    #[serde(default)]
    environment: Environment,
}

/// What the manifest records of one build.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Part {
    id: oraclefuzz_trace::BuildId,
    constants: Constants,
    dependencies: BTreeSet<String>,
}

impl Bundle {
    /// Opens the builds in `folder`. Fails if `setup` needs a build that the bundle lacks.
    pub(super) fn built(&self, folder: &Path, setup: Setup) -> Result<Built> {
        let (compares, sanitizes) = (setup.against.is_some(), setup.sanitizer != Sanitizer::None);
        let has_builds = (!compares || setup.against == self.setup.against)
            && (!sanitizes || setup.sanitizer == self.setup.sanitizer)
            && (setup.features == self.setup.features || setup.features == Default::default())
            && setup.build_flags().iter().all(|flag| self.setup.build_flags().contains(flag));
        ensure!(
            has_builds,
            "{} is a bundle, and was not built with that version, sanitizer, features or switch; give those flags to `build --out`",
            show_path(folder)
        );
        let open = |nth: usize| {
            let Part { id, constants, dependencies } =
                self.parts[nth].clone().context("the bundle lacks a build")?;
            let library = Library::open(folder.join(FILES[nth]))?;
            ensure!(
                library.id == id,
                "{} is not the file that was bundled; copy or build the bundle again",
                show_path(&library.path)
            );
            anyhow::Ok(Library {
                gathered: Gathered { constants, ..Gathered::default() }.into(),
                dependencies: dependencies.into(),
                ..library
            })
        };
        let (other, sanitized) =
            (compares.then(|| open(1)).transpose()?, sanitizes.then(|| open(2)).transpose()?);
        let mut environment = self.environment.clone();
        environment.retain(|name, _| env::var_os(name).is_none());
        let Setup { features, release, no_cfg_fuzzing, users_checks, .. } = self.setup.clone();
        Ok(Built {
            environment: environment.into(),
            library: open(0)?,
            other,
            sanitized,
            setup: Setup { features, release, no_cfg_fuzzing, users_checks, ..setup },
        })
    }
}

/// Writes `built` to `folder` as a bundle. The folder must be empty or hold another bundle.
///
/// The bundle also gets the target's settings, dictionaries, learned model, suppressions and
/// artifacts. The target's corpus and seeds both become the bundle's seeds.
pub fn write(target: &Target, built: &Built, folder: &Path) -> Result<()> {
    let _lock = EditLock::on_folder(folder)?;
    let is_free = fs::read_dir(folder)?.flatten().all(|entry| is_partial(&entry.path()));
    ensure!(
        is_free || is_bundle(folder),
        "{} holds files that are not a bundle's; name a new or empty folder",
        show_path(folder)
    );
    ensure!(
        folder.canonicalize().ok().as_ref() != Some(&target.project.folder),
        "a bundle cannot replace itself"
    );
    let put = |name: &str, bytes: &[u8]| write_whole(&folder.join(name), bytes, Durability::Kill);
    let copy = |from: &Path, name: &str| {
        put(name, &fs::read(from).with_context(|| format!("cannot read {}", from.display()))?)
    };
    let libraries = [Some(&built.library), built.other.as_ref(), built.sanitized.as_ref()];
    let part = |it: &Library| Part {
        id: it.id.clone(),
        constants: it.constants(),
        dependencies: (*it.dependencies).clone(),
    };
    let (parts, setup) = (libraries.map(|it| it.map(part)), built.setup.clone());
    let bundle = Bundle {
        format: FORMAT.into(),
        version: VERSION,
        target: target.name.clone(),
        setup,
        parts,
        environment: environment::portable(&built.environment),
    };
    // The manifest is written first. A bundle that was interrupted is then still recognised as a
    // bundle, and can be replaced.
    put(MANIFEST, &serde_json::to_vec(&bundle)?)?;
    let programs =
        libraries.into_iter().zip(FILES).filter_map(|(it, name)| Some((it?.held_path(), name)));
    for (from, name) in programs.chain([(PathBuf::from("/proc/self/exe"), TOOL)]) {
        copy(&from, name)?;
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
    }

    let own = &target.settings;
    let mut settings = flat_settings(target, &built.setup)?;
    let seeds = own.seeds.iter().map(|it| files_in(it)).chain([target.corpus_files()]);
    let (seeds, artifacts) = (seeds.collect::<Result<Vec<_>>>()?.concat(), target.artifacts()?);
    for (name, files) in
        [("seeds".to_owned(), seeds), (format!("artifacts/{}", target.file_name()), artifacts)]
    {
        let _ = fs::remove_dir_all(folder.join(&name));
        fs::create_dir_all(folder.join(&name))?;
        for input in files.iter().flat_map(|it| read_file(it)) {
            put(&format!("{name}/{}", input_id(&input)), &input)?;
        }
    }
    settings["seeds"] = value("seeds");
    let dictionaries = Vec::from_iter((1..=own.dict.len()).map(|nth| format!("{nth}.dict")));
    own.dict.iter().zip(&dictionaries).try_for_each(|(from, name)| copy(from, name))?;
    settings["dict"] = value(toml_edit::Array::from_iter(dictionaries));
    // A model that is a program keeps its command, and must be installed where the bundle runs.
    if let Some(model) = own.model.as_ref().filter(|it| !is_program(it)) {
        copy(model, "model")?;
        settings["model"] = value("model");
    }
    let suppressions = format!("suppressions/{}.toml", target.file_name());
    match target.project.folder.join(&suppressions) {
        path if path.exists() => copy(&path, &suppressions)?,
        _ => _ = fs::remove_file(folder.join(suppressions)),
    }
    put(SETTINGS, settings.to_string().as_bytes())
}

/// Returns the settings of `target` as one table, with the values from `setup` in place of the
/// file's. Keys that only affect the build are left out.
fn flat_settings(target: &Target, setup: &Setup) -> Result<DocumentMut> {
    let file = fs::read(target.project.folder.join(SETTINGS)).unwrap_or_default();
    let (all, mut flat) = (text::decode(&file)?.parse::<DocumentMut>()?, DocumentMut::new());
    let own = all.get("targets").and_then(|it| it.get(&target.name)?.as_table_like());
    for (key, item) in all.iter().chain(own.into_iter().flat_map(|it| it.iter())) {
        flat[&key.replace('_', "-")] = item.clone();
    }
    let build_only_keys = [
        "targets",
        "sources",
        "build",
        "build-flags",
        "project",
        "cflags",
        "ldflags",
        "features",
        "no-default-features",
        "all-features",
        "release",
        "debug-assertions",
        "no-cfg-fuzzing",
    ];
    flat.retain(|key, _| !build_only_keys.contains(&key));
    flat["timeout"] = value(humantime::format_duration(setup.limits.timeout).to_string());
    flat["memory"] = value(setup.limits.memory.to_string());
    flat["against"] = value(setup.against.as_deref().unwrap_or("none"));
    flat["sanitizer"] = value(setup.sanitizer.name());
    if let Some(place) = &target.settings.shared {
        flat["shared"] = value(place);
    }
    Ok(flat)
}
