//! Makes this executable act as `CC` and `CXX` for a project's own build.
//!
//! Flags alone would not do. Builds drop or override them, link programs that could not call the engine, and link
//! a harness as a program where the engine needs a library.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::runtime_flags;
use crate::build::runtime::C_RUNTIME;
use crate::build::wrapper::exit_with;
use crate::fuzz_package::{is_harness, is_source};

/// The first argument of this executable in that role. The plan's file and the language follow.
pub const ROLE: &str = "__cc";
/// What `LIB_FUZZING_ENGINE` holds, as under OSS-Fuzz.
pub const ENGINE: &str = "-fsanitize=fuzzer";

/// What the command tells the compiler driver to do in one build.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub clang: OsString,
    /// The flags for every source file. They follow the project's, and so override them.
    pub compiling: Vec<String>,
    pub linking_harness: Vec<String>,
    /// The flags for linking any other program.
    pub linking_program: Vec<String>,
    /// The flags for `runtime.c` that do not depend on the harness.
    pub compiling_runtime: Vec<String>,
    pub runtime: PathBuf,
    /// Each copied folder with its original. A later pair takes precedence.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The file to which a [`Step`] is added for each call.
    pub log: PathBuf,
}

/// Something that the build has done.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// It has compiled a file. `folders` are those of the file and of its headers.
    Compiled { source: PathBuf, object: Option<PathBuf>, folders: Vec<PathBuf> },
    /// It has linked this harness.
    Harness(PathBuf),
    /// It has linked these objects as a shared library.
    Shared(Vec<PathBuf>),
    /// It has linked with these flags for libraries of the system.
    Libraries(Vec<String>),
}

/// Reads the steps of a log.
pub fn steps(log: &Path) -> Vec<Step> {
    let text = fs::read_to_string(log).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect()
}

/// Acts as the compiler for one call.
pub fn main() -> ExitCode {
    exit_with(drive())
}

fn drive() -> Result<bool> {
    let mut words = env::args_os().skip(2);
    let plan: Plan =
        serde_json::from_slice(&fs::read(words.next().context("no plan was named")?)?)?;
    let mut clang = Command::new(&plan.clang);
    clang.args(words.next().filter(|it| it == "c++").map(|_| "--driver-mode=g++"));
    let call = Call::new(words)?;
    if call.is_question()? {
        return Ok(clang.args(&call.words).status().context("cannot run clang")?.success());
    }
    let (mut done, links) = (call.compilations(), !call.has("-c") && !call.has("-S"));
    clang
        .args(call.words.iter().filter(|word| !is_dropped(word)).map(absolute))
        .args(&plan.compiling);
    // The object must outlive the call of clang.
    let runtime = tempfile::Builder::new().suffix(".o").tempfile()?;
    if links && call.has("-shared") {
        done.push(Step::Shared(call.files("o")));
        clang.arg("-Wl,-z,undefs");
    } else if links && call.words.iter().any(|word| is_engine(word)) {
        let output = call.output().unwrap_or("a.out".into());
        plan.compile_runtime(&call, &done, &output, runtime.path())?;
        clang.args(["-x", "none"]).arg(runtime.path()).args(&plan.linking_harness);
        done.push(Step::Harness(output));
    } else if links {
        clang.args(["-x", "none"]).args(&plan.linking_program);
    }
    let has_succeeded = clang.status().context("cannot run clang")?.success();
    done.extend((links && !call.has_start("-L")).then(|| Step::Libraries(call.libraries())));
    if has_succeeded {
        let lines = done.iter().flat_map(serde_json::to_string).map(|line| line + "\n");
        File::options()
            .append(true)
            .create(true)
            .open(&plan.log)?
            .write_all(String::from_iter(lines).as_bytes())?;
    }
    Ok(has_succeeded)
}

impl Plan {
    /// Compiles `runtime.c` to `object`, for the harness that `call` links as `output`.
    fn compile_runtime(
        &self,
        call: &Call,
        own: &[Step],
        output: &Path,
        object: &Path,
    ) -> Result<()> {
        let (earlier, objects) = (steps(&self.log), call.files("o"));
        let is_linked = |step: &&Step| matches!(step, Step::Compiled { object: Some(it), .. } if objects.contains(it));
        let harness =
            own.iter().chain(earlier.iter().filter(is_linked)).find_map(|step| match step {
                Step::Compiled { source, .. } if is_harness(source) => self.original(source),
                _ => None,
            });
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let mut clang = Command::new(&self.clang);
        clang.args(runtime_flags(&name, &harness.unwrap_or_default().to_string_lossy()));
        clang
            .args(&self.compiling_runtime)
            .arg("-c")
            .arg(self.runtime.join(C_RUNTIME.0))
            .arg("-o")
            .arg(object);
        ensure!(clang.status()?.success(), "the runtime for C does not compile");
        Ok(())
    }

    fn original(&self, file: &Path) -> Option<PathBuf> {
        self.copies
            .iter()
            .rev()
            .find_map(|(copy, original)| Some(original.join(file.strip_prefix(copy).ok()?)))
    }
}

/// The arguments of one call.
struct Call {
    words: Vec<OsString>,
}

impl Call {
    /// Reads a call, with the words of each `@file` in its place.
    fn new(given: impl Iterator<Item = OsString>) -> Result<Self> {
        let mut words = Vec::new();
        for word in given {
            let file = word.to_str().and_then(|it| fs::read_to_string(it.strip_prefix('@')?).ok());
            match file {
                Some(text) => words.extend(
                    shlex::split(&text)
                        .context("a quote is not closed")?
                        .into_iter()
                        .map(Into::into),
                ),
                None => words.push(word),
            }
        }
        Ok(Self { words })
    }

    fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    fn has_start(&self, start: &str) -> bool {
        self.texts().any(|word| word.starts_with(start))
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(|word| word.to_str())
    }

    /// Returns whether the build only asks what the compiler is or can do. Such a call is passed on as it is.
    fn is_question(&self) -> Result<bool> {
        let here = env::current_dir()?;
        let places = self.texts().chain(here.to_str());
        let is_trial = |text: &str| {
            ["conftest", "CMakeTmp", "CMakeScratch", "/CompilerId", "meson-private"]
                .iter()
                .any(|it| text.contains(it))
        };
        let has_input = !self.sources().is_empty()
            || ["o", "a", "s", "S"].iter().any(|it| !self.files(it).is_empty());
        let makes_nothing = ["-E", "-M", "-MM", "-fsyntax-only"].iter().any(|it| self.has(it));
        Ok(!has_input || makes_nothing || places.into_iter().any(is_trial))
    }

    /// Returns the values of `flag`, which may be joined to it or follow it.
    fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        let next = self.words.iter().skip(1).map(Some).chain([None]);
        let values = iter::zip(&self.words, next).filter_map(move |(word, next)| {
            let joined = word.to_str()?.strip_prefix(flag)?;
            if joined.is_empty() { next.map(PathBuf::from) } else { Some(joined.into()) }
        });
        values.flat_map(std::path::absolute)
    }

    fn output(&self) -> Option<PathBuf> {
        self.values("-o").last()
    }

    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = self
            .words
            .iter()
            .map(Path::new)
            .filter(|it| it.extension() == Some(extension.as_ref()));
        paths.flat_map(Path::canonicalize).collect()
    }

    fn sources(&self) -> Vec<PathBuf> {
        self.words
            .iter()
            .map(Path::new)
            .filter(|it| is_source(it))
            .flat_map(Path::canonicalize)
            .collect()
    }

    fn libraries(&self) -> Vec<String> {
        self.texts()
            .filter(|it| it.len() > 2 && it.starts_with("-l") && !is_engine(it.as_ref()))
            .map(Into::into)
            .collect()
    }

    fn compilations(&self) -> Vec<Step> {
        let step = |source: PathBuf| {
            let usual = || std::path::absolute(source.with_extension("o").file_name()?).ok();
            let folders = self
                .values("-I")
                .chain(self.values("-isystem"))
                .chain(source.parent().map(Into::into));
            let folders = folders.flat_map(|it| it.canonicalize()).collect();
            Step::Compiled { object: self.output().or_else(usual), folders, source }
        };
        self.sources().into_iter().map(step).collect()
    }
}

fn is_engine(word: &OsStr) -> bool {
    let sanitizers = word.to_str().and_then(|it| it.strip_prefix("-fsanitize="));
    word == "-lFuzzingEngine"
        || sanitizers.is_some_and(|all| all.split(',').any(|it| it == "fuzzer"))
}

/// Returns whether a flag of the project's would work against ours.
fn is_dropped(word: &OsStr) -> bool {
    let starts = ["-fsanitize", "-fno-sanitize", "-flto"];
    ["-Werror", "-static", "-s", "-pie", "-no-pie", "-lFuzzingEngine"].iter().any(|it| word == *it)
        || starts.iter().any(|it| word.as_encoded_bytes().starts_with(it.as_bytes()))
}

/// Makes the path of a source or of a folder of headers absolute, so that the debug information can name its original.
fn absolute(word: &OsString) -> OsString {
    let (flag, path) = match word.to_str().and_then(|it| it.strip_prefix("-I")) {
        Some(folder) => ("-I", Path::new(folder)),
        None if is_source(word.as_ref()) => ("", word.as_ref()),
        None => return word.clone(),
    };
    path.canonicalize()
        .map_or(word.clone(), |path| OsString::from_iter([flag.as_ref(), path.as_os_str()]))
}
