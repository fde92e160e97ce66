//! Compiles the crates of our own that property tests and other fuzzers' targets are linked with.
//!
//! Cargo knows nothing of them, so that no manifest changes. Each is compiled once, into the plan's support folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::call::Call;
use super::{EVERY_CRATE, Plan, compiler};
use crate::build::constants::Record;
use crate::build::runtime::{LIBRARY, SMALL_ARBITRARY};

/// The crate through which a framework's loop is taken over.
const CASES: &str = "oraclefuzz_cases";
const ATTRIBUTE: &str = "oraclefuzz_test_attribute";

/// Which kind of harness a driver makes.
#[derive(Clone, Copy, Debug)]
pub enum Driver {
    Tests,
    Program,
}

/// Adds our crates to one call of rustc.
pub struct Support<'a> {
    plan: &'a Plan,
    call: &'a mut Call,
    _lock: File,
}

impl<'a> Support<'a> {
    /// Waits until no other wrapper is writing to the support folder.
    pub fn to(call: &'a mut Call, plan: &'a Plan) -> Result<Self> {
        let lock = fs::create_dir_all(&plan.support)
            .and_then(|()| File::create(plan.support.join("lock")));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.with_context(|| format!("cannot write to {}", plan.support.display()))?;
        Ok(Self { plan, call, _lock })
    }

    pub fn add_cases(&mut self) -> Result<()> {
        let cases = self.cases()?;
        self.call.add_dependency(CASES, &cases);
        Ok(())
    }

    fn cases(&self) -> Result<PathBuf> {
        self.library(CASES, "cases/lib.rs", &[], &[])
    }

    /// Adds the crate that exports the harness. If the package depends on `oraclefuzz`, the driver uses that very copy,
    /// and so the package's own checks count.
    pub fn add_driver(&mut self, driver: Driver) -> Result<()> {
        let mut library = Vec::from_iter(self.call.files_of("oraclefuzz"));
        if library.is_empty() {
            let arbitrary = self.library("arbitrary", SMALL_ARBITRARY.0, &[], &[])?;
            library.push(self.library("oraclefuzz", LIBRARY, &[("arbitrary", &arbitrary)], &[])?);
        }
        let cases = self.cases()?;
        let needs = library.iter().map(|file| ("oraclefuzz", &**file)).chain([(CASES, &*cases)]);
        let source = match driver {
            Driver::Tests => "driver/tests.rs",
            Driver::Program => "driver/program.rs",
        };
        let file = self.library("oraclefuzz_driver", source, &Vec::from_iter(needs), &[])?;
        self.call.add_dependency("oraclefuzz_driver", &file);
        self.call.add(self.plan.is_sanitized().then_some("-Zcrate-attr=no_main"));
        Ok(())
    }

    /// Puts facades in place of `std` and `core`, whose `#[test]` lists each test with the driver.
    pub fn add_facades(&mut self) -> Result<()> {
        let mut attribute = self.start(ATTRIBUTE, "test_attribute.rs");
        attribute.add(["--crate-type=proc-macro"]);
        attribute.add(self.call.linker());
        let attribute = self.compile(attribute, "so")?;
        for (name, flags) in [("std", &[][..]), ("core", &["--cfg=is_core"])] {
            let needs = [(ATTRIBUTE, &*attribute)];
            let file = self.library(&format!("oraclefuzz_{name}"), "facade.rs", &needs, flags)?;
            self.call.add_dependency(name, &file);
        }
        Ok(())
    }

    fn start(&self, name: &str, source: &str) -> Call {
        let mut call = self.call.compiler_alone();
        call.add(["--crate-name", name, "--edition=2024", "--cap-lints=allow", "--out-dir"]);
        call.add([&self.plan.support, &self.plan.runtime.join(source)]);
        call
    }

    /// Compiles a library without coverage, and returns its file.
    fn library(
        &self,
        name: &str,
        source: &str,
        needs: &[(&str, &Path)],
        flags: &[&str],
    ) -> Result<PathBuf> {
        let mut call = self.start(name, source);
        call.add(["--crate-type=rlib", "-Copt-level=3", "--target"]);
        call.add(self.call.value_of("--target"));
        call.add(EVERY_CRATE.iter().chain(flags));
        self.plan.add_to_our_library(&mut call);
        for (name, file) in needs {
            call.add_dependency(name, file);
        }
        self.compile(call, "rlib")
    }

    /// Makes `call`, unless it has been made since its dependencies last changed.
    fn compile(&self, mut call: Call, extension: &str) -> Result<PathBuf> {
        let times = Vec::from_iter(
            call.dependencies()
                .into_iter()
                .map(|it| it.metadata().and_then(|it| it.modified()).ok()),
        );
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{:?} {times:?}", call.words).as_bytes());
        call.add([format!("-Cmetadata={hash:016x}"), format!("-Cextra-filename=-{hash:016x}")]);
        for folder in self.call.search_folders() {
            call.add([OsString::from_iter(["-Ldependency=".as_ref(), folder.as_os_str()])]);
        }
        let output = call.output()?;
        let done = output.file("", "done");
        if !done.exists() {
            ensure!(
                compiler::run(&call, None)?,
                "{} does not compile; it needs Rust 1.85 or later",
                output.stem
            );
            Record::new(&[], Some(Default::default())).write(&output)?;
            File::create(done)?;
        }
        Ok(output.file("lib", extension))
    }
}
