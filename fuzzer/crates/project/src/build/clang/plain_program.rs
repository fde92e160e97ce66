//! Builds a C or C++ harness and a regression test as an ordinary program, with no coverage.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::display::{quote, short_path};
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::run_setup::Setup;

use super::sources::Sources;
use super::{Clang, DEFAULTS, Flags};
use crate::build::{Flavour, runtime};
use crate::fuzz_package::{Target, is_cpp, is_source};

/// The call of clang that builds one test.
#[derive(Debug)]
pub struct PlainProgram {
    /// The fuzz folder, which the user's flags are relative to.
    folder: PathBuf,
    /// The compiler and its arguments.
    words: Vec<String>,
    program: PathBuf,
    /// Whether the program is linked with a copy of the project, which the user's edits do not reach.
    has_project: bool,
}

impl PlainProgram {
    /// Plans the build of the file `test`. The program has the setup's sanitizer if `is_sanitized`
    /// is set.
    pub fn of(target: &Target, setup: &Setup, test: &Path, is_sanitized: bool) -> Result<Self> {
        let harness = target.native_harness().context("the harness is not C or C++")?;
        ensure!(
            is_source(harness),
            "the project's script links this harness, and a test needs its file in the fuzz folder"
        );
        let (clang, is_sanitized) =
            (Clang::find()?, is_sanitized && setup.sanitizer != Sanitizer::None);
        let flags = match is_sanitized {
            true => clang.flags(setup, Flavour::Sanitized(setup.sanitizer)),
            false => {
                Flags { macros: clang.flags(setup, Flavour::Searching).macros, ..Flags::default() }
            }
        };
        let products = clang.build_project_with(target, &flags)?;
        let (project, sources) = (&target.project, Sources::of(target, harness, products)?);
        let shown = |path: &Path| {
            path.strip_prefix(&project.folder).unwrap_or(path).to_string_lossy().into_owned()
        };
        let has_cpp = sources.files.iter().any(|file| is_cpp(file));
        let mut words = vec![clang.program.to_string_lossy().into_owned()];
        words.extend(DEFAULTS.iter().chain(&["-g"]).map(ToString::to_string));
        words.extend(flags.macros.iter().map(ToString::to_string));
        // One call compiles all files, and clang refuses a standard that does not suit one of them.
        let suits = |flag: &String| {
            !flag.starts_with("-std=")
                || sources.files.iter().all(|file| flag.contains("++") == is_cpp(file))
        };
        words.extend(sources.cflags.iter().filter(|flag| suits(flag)).cloned());
        if !harness.with_file_name("oraclefuzz.h").exists() {
            words.push(format!("-I{}", shown(&runtime::folder(&project.target_folder)?)));
        }
        if is_sanitized {
            words.push(format!("-fsanitize={}", setup.sanitizer.name()));
            words.extend(["-fno-sanitize-recover=all", "-O1"].map(Into::into));
        }
        words.push(shown(&std::path::absolute(test)?));
        words.extend(sources.files.iter().map(|file| shown(file)));
        words.extend(sources.ldflags);
        words.extend(has_cpp.then(|| "-lstdc++".to_owned()));
        let program = project.target_folder.join(test.file_stem().context("a test has a name")?);
        words.extend(["-lm".into(), "-pthread".into(), "-o".into(), shown(&program)]);
        fs::create_dir_all(&project.target_folder)?;
        Ok(Self {
            folder: project.folder.clone(),
            words,
            program,
            has_project: sources.has_project,
        })
    }

    /// Returns the shell command that builds the test and runs it, unless the project's own build must do that.
    pub fn command(&self) -> Option<String> {
        let words = Vec::from_iter(self.words.iter().map(|word| quote(word).to_string()));
        let [folder, program] =
            [&self.folder, &self.program].map(|it| Path::new(".").join(short_path(it)));
        let [folder, program] = [folder, program].map(|it| it.to_string_lossy().into_owned());
        (!self.has_project).then(|| {
            format!("(cd {} && {}) && {}", quote(&folder), words.join(" "), quote(&program))
        })
    }

    /// Builds the test, and runs it. It is an error if the test does not build.
    pub fn run(&self) -> Result<Output> {
        let mut clang = Command::new(&self.words[0]);
        let built = clang.args(&self.words[1..]).current_dir(&self.folder).output()?;
        ensure!(
            built.status.success(),
            "clang cannot build the test:\n{}",
            String::from_utf8_lossy(&built.stderr)
        );
        Command::new(&self.program).stdin(Stdio::null()).output().context("cannot run the test")
    }
}
