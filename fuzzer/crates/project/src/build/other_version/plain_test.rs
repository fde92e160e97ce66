//! Runs test files with the fuzz package's dependencies, but without any fuzzer's library.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::run_setup::Setup;
use toml_edit::{DocumentMut, Item, TableLike};

use super::{Change, Plan, lay_out, parent_folder, write_if_changed};
use crate::build::compile_error::CompileError;
use crate::fuzz_package::{Project, Target, cargo};

/// The dependencies that the test must do without.
const FUZZERS: [&str; 2] = ["oraclefuzz", "libfuzzer-sys"];

/// The outcome of a test under plain `cargo test`.
#[derive(Debug)]
pub enum PlainTest {
    /// The text is the compiler's messages.
    DoesNotCompile(String),
    /// The text is what the test and cargo printed.
    Failed(String),
    Passed,
}

impl PlainTest {
    /// Builds and runs `source` in a package of its own, which lies in the target folder.
    pub fn run(target: &Target, setup: &Setup, source: &str) -> Result<Self> {
        let (package, _lock) = lay_out_plainly(&target.project)?;
        write_if_changed(&package.join("tests/standalone.rs"), source.as_bytes())?;
        Self::of(|| cargo_test(target, setup, &package, "standalone"), &[])
    }

    /// Builds a test with the command that `cargo_test` returns, and then runs it with these further `arguments`.
    pub(in crate::build) fn of(
        cargo_test: impl Fn() -> Command,
        arguments: &[&str],
    ) -> Result<Self> {
        let test = |flags: &[&str]| {
            let mut test = cargo_test();
            test.args(flags);
            let output = test.env("RUST_BACKTRACE", "0").output().context("cannot run cargo")?;
            let printed =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            anyhow::Ok((!output.status.success()).then_some(printed))
        };
        Ok(match test(&["--no-run"])? {
            Some(errors) => Self::DoesNotCompile(errors),
            None => test(arguments)?.map_or(Self::Passed, Self::Failed),
        })
    }
}

/// Several test files, which are built into one program.
#[derive(Debug)]
pub struct PlainTests {
    /// The program, unless no file compiles. The tests of the first file are in its module `file_0`, and so on.
    pub program: Option<PathBuf>,
    /// The compiler's first error for each file that has one, by the file's number.
    pub errors: BTreeMap<usize, String>,
    _lock: EditLock,
}

impl PlainTests {
    /// Builds the `sources` as [`PlainTest::run`] builds one, or on another `version` of the subject, and leaves out those that
    /// do not compile.
    pub fn build(
        target: &Target,
        setup: &Setup,
        version: Option<&str>,
        sources: &[String],
    ) -> Result<Self> {
        let folder =
            version.map_or(Ok(target.project.folder.clone()), |it| lay_out(&target.project, it))?;
        let mut project = Project::clone(&target.project);
        project.folder = folder;
        let ((package, _lock), mut errors) = (lay_out_plainly(&project)?, BTreeMap::new());
        for (number, source) in sources.iter().enumerate() {
            write_if_changed(
                &package.join(format!("tests/several/file_{number}.rs")),
                source.as_bytes(),
            )?;
        }
        while errors.len() < sources.len() {
            let modules = (0..sources.len())
                .filter(|it| !errors.contains_key(it))
                .map(|it| format!("mod file_{it};\n"));
            write_if_changed(
                &package.join("tests/several/main.rs"),
                String::from_iter(modules).as_bytes(),
            )?;
            let (program, all) =
                CompileError::of(cargo_test(target, setup, &package, "several").arg("--no-run"))?;
            let Some(first) = all.first() else { return Ok(Self { program, errors, _lock }) };
            let number = |(file, _): &(PathBuf, usize)| {
                file.file_stem()?.to_str()?.strip_prefix("file_")?.parse().ok()
            };
            let known = errors.len();
            errors.extend(
                all.iter().rev().filter_map(|it| {
                    Some((it.places.iter().find_map(number)?, it.message.clone()))
                }),
            );
            ensure!(
                errors.len() > known,
                "cannot build the standalone programs:\n{}",
                first.rendered
            );
        }
        Ok(Self { program: None, errors, _lock })
    }
}

/// Writes a package that has the fuzz package's dependencies but no fuzzer, and returns its folder with a lock on it.
fn lay_out_plainly(project: &Project) -> Result<(PathBuf, EditLock)> {
    let plan = Plan { package: parent_folder(project).join("plain-test"), change: Change::Nothing };
    fs::create_dir_all(&plan.package)?;
    let lock = EditLock::on_folder(&plan.package)?;
    plan.write_files(project, |manifest| {
        without_fuzzers(manifest);
        // Cargo would take two packages of one name in a target folder for the same, and run the other's tests.
        let place = xxhash_rust::xxh3::xxh3_64(plan.package.as_os_str().as_encoded_bytes());
        manifest["package"]["name"] = toml_edit::value(format!("plain-test-{:08x}", place as u32));
    })?;
    Ok((plan.package, lock))
}

fn cargo_test(target: &Target, setup: &Setup, package: &Path, name: &str) -> Command {
    let mut test = cargo(&target.project.folder);
    test.args(["test", "--quiet", "--color=never", "--test", name]);
    test.arg("--manifest-path").arg(package.join("Cargo.toml"));
    test.arg("--target-dir").arg(&target.project.target_folder);
    test.args(target.feature_flags(&setup.features)).args(setup.release.then_some("--release"));
    test.env("CARGO_RESOLVER_LOCKFILE_PATH", package.join("Cargo.lock"));
    test
}

/// Removes the harnesses and [`FUZZERS`] from a fuzz package's manifest.
fn without_fuzzers(manifest: &mut DocumentMut) {
    fn table<'a>(manifest: &'a mut DocumentMut, key: &str) -> Option<&'a mut dyn TableLike> {
        manifest.get_mut(key).and_then(Item::as_table_like_mut)
    }
    manifest.retain(|key, _| key != "bin" && key != "lib");
    for (key, unwanted) in [
        ("package", &["build", "links", "default-run", "autotests"][..]),
        ("dependencies", &FUZZERS),
    ] {
        if let Some(table) = table(manifest, key) {
            unwanted.iter().for_each(|name| _ = table.remove(name));
        }
    }
    let is_of_fuzzer = |feature: &str| {
        FUZZERS
            .iter()
            .any(|it| feature.trim_start_matches("dep:").split(['/', '?']).next() == Some(it))
    };
    for (_, enabled) in table(manifest, "features").into_iter().flat_map(|it| it.iter_mut()) {
        if let Some(enabled) = enabled.as_array_mut() {
            enabled.retain(|it| !it.as_str().is_some_and(is_of_fuzzer));
        }
    }
}
