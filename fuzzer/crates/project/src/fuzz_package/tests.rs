//! Describes the property tests that `test` has found, and keeps their list in the fuzz folder.
//!
//! With the list, every command knows the tests as targets, and need not build anything to name them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::notices::warn;
use serde::{Deserialize, Serialize};

use super::relative;

/// The list's path in the fuzz folder. No target's store has such a name.
const LIST: &str = "store/tests.json";

/// Which of a package's crates holds a test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestedCrate {
    Library,
    Program(String),
    /// An integration test, such as a file in `tests/`.
    Integration(String),
}

/// One of the programs that `cargo test` builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestBinary {
    pub package: String,
    /// The package's folder.
    pub folder: PathBuf,
    pub which: TestedCrate,
    /// The cargo features without which the binary cannot be built.
    pub required_features: Vec<String>,
}

impl TestBinary {
    /// Returns cargo's flag that chooses this binary.
    pub fn flag(&self) -> String {
        match &self.which {
            TestedCrate::Library => "--lib".to_owned(),
            TestedCrate::Program(name) => format!("--bin={name}"),
            TestedCrate::Integration(name) => format!("--test={name}"),
        }
    }

    /// Returns the start that the names of the binary's tests share.
    pub fn title(&self) -> String {
        match &self.which {
            TestedCrate::Library => self.package.clone(),
            TestedCrate::Program(name) => format!("{}::bin::{name}", self.package),
            TestedCrate::Integration(name) => format!("{}::{name}", self.package),
        }
    }
}

/// One call of a framework's loop in a test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    /// `proptest`, `quickcheck`, `bolero`, `arbtest`, or `oraclefuzz` for a `target!`.
    pub framework: String,
    /// The full name of the type of the generated value. It is empty if that is not known.
    pub type_name: String,
}

/// A test with at least one property.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    /// The name of the test as a target.
    pub name: String,
    pub binary: TestBinary,
    /// The function's path, which starts with the name of its crate.
    pub path: String,
    pub file: PathBuf,
    /// The test's own line, and that of the next test in the file.
    pub lines: [u32; 2],
    pub properties: Vec<Property>,
}

impl Test {
    /// Returns the framework of the test's first property.
    pub fn framework(&self) -> &str {
        self.properties.first().map_or("", |it| &it.framework)
    }

    /// Returns the name by which `cargo test` knows the test.
    pub fn path_in_crate(&self) -> &str {
        self.path.split_once("::").map_or(&self.path, |(_, rest)| rest)
    }

    fn with_paths(mut self, change: impl Fn(&Path) -> Option<PathBuf>) -> Option<Self> {
        (self.file, self.binary.folder) = (change(&self.file)?, change(&self.binary.folder)?);
        Some(self)
    }
}

/// Returns whether `test` has been run for the fuzz folder `folder`.
pub fn are_listed(folder: &Path) -> bool {
    folder.join(LIST).is_file()
}

/// Reads the list in the fuzz folder `folder`. A test whose file is gone is left out.
pub fn read(folder: &Path) -> Vec<Test> {
    let Ok(file) = fs::read(folder.join(LIST)) else { return Vec::new() };
    let tests: Vec<Test> = serde_json::from_slice(&file).unwrap_or_else(|error| {
        let path = show_path(folder.join(LIST));
        warn(format_args!(
            "cannot read {path}: {error}; `cargo oraclefuzz test --list` writes it afresh"
        ));
        Vec::new()
    });
    let absolute = |test: Test| test.with_paths(|path| folder.join(path).canonicalize().ok());
    tests.into_iter().filter_map(absolute).collect()
}

/// Writes the list. Its paths start from `folder`, so that it holds in any checkout.
pub fn write(folder: &Path, tests: &[Test]) -> Result<()> {
    let portable = |test: &Test| test.clone().with_paths(|path| Some(relative(path, folder)));
    let text = serde_json::to_vec(&Vec::from_iter(tests.iter().filter_map(portable)))?;
    write_whole(&folder.join(LIST), &text, Durability::Kill)
}
