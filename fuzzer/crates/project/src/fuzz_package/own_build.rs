//! Finds out whether and how a C or C++ project is built by its own build system or script.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};

/// The file in the fuzz folder that names the harnesses which the script made when it last ran.
const MADE: &str = "store/scripted.json";

/// What builds a project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum System {
    Cmake,
    Meson,
    Autotools,
    Make,
    /// A script in the style of OSS-Fuzz.
    Script(PathBuf),
}

impl System {
    /// Returns the system that the key `build` names. Any other word is a script's path from `fuzz_folder`.
    pub fn named(name: &str, fuzz_folder: &Path) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "cmake" => Self::Cmake,
            "meson" => Self::Meson,
            "autotools" => Self::Autotools,
            "make" => Self::Make,
            _ => Self::Script(fuzz_folder.join(name)),
        }
    }

    /// Returns the system of the project whose top folder is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let is_top = |name: &str| {
            let text = text_of(&root.join(name)).to_ascii_lowercase();
            text.lines().any(|line| line.replace(' ', "").trim_start().starts_with("project("))
        };
        let has = |name: &str| root.join(name).is_file();
        let all = [
            (is_top("CMakeLists.txt"), Self::Cmake),
            (is_top("meson.build"), Self::Meson),
            (has("configure") || has("configure.ac"), Self::Autotools),
        ];
        all.into_iter().find(|(is_there, _)| *is_there).map(|(_, system)| system)
    }
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// Returns the top folder of the project that `fuzz_folder` belongs to.
pub fn root_around(fuzz_folder: &Path) -> &Path {
    let is_named = |folder: &Path, words: &[&str]| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        words.iter().any(|word| name.contains(word))
    };
    let Some(parent) = fuzz_folder.parent() else { return fuzz_folder };
    match parent.parent() {
        _ if System::at(parent).is_some() => parent,
        Some(above) if is_named(parent, &["test", "contrib"]) && System::at(above).is_some() => {
            above
        }
        _ if is_named(fuzz_folder, &["fuzz"]) => parent,
        _ => fuzz_folder,
    }
}

/// Returns the OSS-Fuzz script of the project around `fuzz_folder`. A Rust project's script is not for us.
pub fn script(fuzz_folder: &Path) -> Option<PathBuf> {
    let root = root_around(fuzz_folder);
    let folders = [fuzz_folder, root, &root.join(".clusterfuzzlite")].map(Path::to_owned);
    let is_script = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let links_engine = |text: String| {
            ["LIB_FUZZING_ENGINE", "-lFuzzingEngine"].iter().any(|it| text.contains(it))
                || text.contains("$OUT") && !text.contains("cargo")
        };
        (name.contains("build") || name.contains("fuzz"))
            && name.ends_with(".sh")
            && links_engine(text_of(file))
    };
    let in_folder = |folder: PathBuf| {
        let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
        files.filter(is_script).min_by_key(|file| (!file.ends_with("build.sh"), file.clone()))
    };
    folders.into_iter().find_map(in_folder).filter(|_| !fuzz_folder.join("Cargo.toml").exists())
}

/// Returns the names of the harnesses that the script made when it last ran.
pub fn made_by_script(fuzz_folder: &Path) -> Vec<String> {
    let file = fs::read(fuzz_folder.join(MADE)).unwrap_or_default();
    let mut names: Vec<String> = serde_json::from_slice(&file).unwrap_or_default();
    names.retain(|name| Path::new(name).file_name() == Some(name.as_ref()));
    names
}

pub fn note_made_by_script(fuzz_folder: &Path, names: &[String]) -> Result<()> {
    if made_by_script(fuzz_folder) == names {
        return Ok(());
    }
    write_whole(&fuzz_folder.join(MADE), &serde_json::to_vec(names)?, Durability::Kill)
}
