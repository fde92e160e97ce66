//! Builds a C or C++ harness with clang.

pub mod compiler_driver;
mod objects;
pub mod own_build;
mod paths;
pub mod plain_program;
pub mod sources;
pub mod tree;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::notices::warn;
use oraclefuzz_base::run_setup::Setup;

use self::objects::Unit;
use self::own_build::{OwnBuild, Products};
use self::sources::Sources;
use super::{FIRST_LLVM_WITH_GATE, Flavour, Library, runtime};
use crate::fuzz_package::own_build::note_made_by_script;
use crate::fuzz_package::{Project, Target, is_cpp, is_source};

macro_rules! names {
    ($($name:ident)+) => { &[$(stringify!($name)),+] };
}

/// The functions that only some sanitizers have. The C runtime defines them to do nothing.
const SANITIZER_ANNOTATIONS: &[&str] = oraclefuzz_trace::__with_sanitizer_annotations!([names]);

/// The versions `N` for which a program `clang-N` is looked for. Debian's and LLVM's own packages
/// name clang that way.
const VERSIONS: std::ops::RangeInclusive<u32> = 12..=40;

/// The flags for every source file that come before the user's, so that the user can override them.
const DEFAULTS: &[&str] = &["-O2", "-DORACLEFUZZ"];
/// OSS-Fuzz defines this macro, which is to C what `cfg(fuzzing)` is to Rust.
const FUZZING_MACRO: &str = "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION";
/// The flags for every source file that come after the user's, and so override them.
const OVERRIDES: &[&str] =
    &["-g", "-fPIC", "-fno-lto", "-fvisibility=default", "-fasynchronous-unwind-tables"];
const COVERAGE: &str = "-fsanitize-coverage=inline-8bit-counters,pc-table,trace-pc-guard";
/// Makes the edge and comparison callbacks fire only while the engine asks for them.
const GATE: &[&str] = &["-mllvm", "-sanitizer-coverage-gated-trace-callbacks"];
/// The flags of the fuzzed build. They keep `a && b` as two edges. They also keep the comparison of
/// a keyword as a call, whose operands the engine can see.
const SEARCHING: &[&str] = &[
    "-fsanitize-coverage=trace-cmp",
    "-mllvm",
    "-simplifycfg-branch-fold-threshold=0",
    "-fno-builtin-memcmp",
    "-fno-builtin-bcmp",
    "-fno-builtin-strcmp",
    "-fno-builtin-strncmp",
    "-fno-builtin-strcasecmp",
    "-fno-builtin-strncasecmp",
    "-fno-builtin-strstr",
    "-fno-builtin-strcasestr",
    "-fno-builtin-memmem",
];
/// The flags of the unoptimised build, which keep every branch of the source.
const UNOPTIMISED: &[&str] = &["-O0", "-fsanitize-coverage=no-prune"];
/// The flags that link a harness as a shared library. With `-Bsymbolic`, the subject's own function
/// is called even if the C library has one of the same name.
const SHARED_LIBRARY: &[&str] = &["-shared", "-Wl,-Bsymbolic", "-Wl,-z,now"];

/// The first version of clang that can list which blocks lead to which.
const FIRST_WITH_CONTROL_FLOW: u32 = 16;

/// The flags of one kind of build.
#[derive(Debug, Default)]
struct Flags {
    /// The macros that are defined before the user's flags.
    macros: Vec<&'static str>,
    compiling: Vec<String>,
    linking: Vec<String>,
    /// The flags for `runtime.c` that do not depend on the harness.
    runtime: Vec<String>,
    sanitizer: Sanitizer,
}

/// An installed clang.
pub struct Clang {
    program: OsString,
    /// The whole output of `--version`.
    identity: String,
    major: u32,
}

impl Clang {
    /// Returns the compiler in `CC` if that is a clang, and otherwise the newest clang that is
    /// installed.
    pub fn find() -> Result<Self> {
        let mut installed = Vec::from_iter(
            VERSIONS.rev().find_map(|it| Self::identify(format!("clang-{it}").into())),
        );
        installed.extend(Self::identify("clang".into()));
        let found = env::var_os("CC")
            .and_then(Self::identify)
            .or_else(|| installed.into_iter().max_by_key(|it| it.major));
        found.context("a C or C++ harness needs clang, and none is installed; on Debian: apt install clang-22 libclang-rt-22-dev")
    }

    /// Asks `program` for its version. Returns `None` unless the program is a clang.
    fn identify(program: OsString) -> Option<Self> {
        let identity =
            String::from_utf8(Command::new(&program).arg("--version").output().ok()?.stdout)
                .ok()?;
        let major = identity.split_once("clang version ")?.1.split('.').next()?.parse().ok()?;
        Some(Self { program, identity, major })
    }

    fn has_gate(&self) -> bool {
        self.major >= FIRST_LLVM_WITH_GATE
    }

    /// Returns a command that runs clang in `folder`, with all of clang's messages on stderr.
    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(folder).stdin(Stdio::null()).stdout(std::io::stderr());
        command
    }

    fn flags(&self, setup: &Setup, flavour: Flavour) -> Flags {
        let owned = |flags: &[&str]| Vec::from_iter(flags.iter().map(ToString::to_string));
        let gate = if self.has_gate() { GATE } else { &[] };
        let flow =
            (self.major >= FIRST_WITH_CONTROL_FLOW).then_some("-fsanitize-coverage=control-flow");
        let macros = Vec::from_iter((!setup.no_cfg_fuzzing).then_some(FUZZING_MACRO));
        let of_library = |own: &[&str]| Flags {
            macros: macros.clone(),
            compiling: owned(&[&[COVERAGE], gate, own].concat()),
            linking: owned(SHARED_LIBRARY),
            ..Flags::default()
        };
        match flavour {
            Flavour::Searching => of_library(SEARCHING),
            Flavour::Unoptimised | Flavour::Quick => {
                of_library(&[UNOPTIMISED, flow.as_slice()].concat())
            }
            Flavour::Sanitized(sanitizer) => {
                let name = format!("-fsanitize={}", sanitizer.name());
                let ignored = SANITIZER_ANNOTATIONS.iter().map(|name| format!("IGNORE({name})"));
                let mut runtime = vec![
                    "-DOF_PROGRAM".to_owned(),
                    format!("-DOF_IGNORED={}", String::from_iter(ignored)),
                ];
                runtime
                    .extend((sanitizer != Sanitizer::Undefined).then(|| "-DOF_LEAKS".to_owned()));
                // The program carries on after a report. Otherwise a frequent fault would cost a
                // new process each time, and could hide a rare fault.
                let compiling =
                    owned(&[&name, "-fsanitize-recover=all", "-O1", "-fno-omit-frame-pointer"]);
                Flags {
                    macros,
                    compiling,
                    linking: vec![name, "-pie".to_owned()],
                    runtime,
                    sanitizer,
                }
            }
        }
    }

    /// Runs the project's own build, if it has one.
    pub(super) fn build_project(
        &self,
        target: &Target,
        setup: &Setup,
        flavour: Flavour,
    ) -> Result<Option<Products>> {
        let products = self.build_project_with(target, &self.flags(setup, flavour))?;
        if let Some(products) = products
            .as_ref()
            .filter(|_| flavour == Flavour::Searching && target.project.script.is_some())
        {
            note_made_by_script(
                &target.project.folder,
                &Vec::from_iter(products.harnesses.keys().cloned()),
            )?;
        }
        Ok(products)
    }

    fn build_project_with(&self, target: &Target, flags: &Flags) -> Result<Option<Products>> {
        let Some(own) = OwnBuild::of(target)? else { return Ok(None) };
        let (folder, _lock) = self.lock_build_folder(&target.project, &flags.compiling)?;
        match own.run(target, self, flags, &folder) {
            // A harness that needs nothing of the project around it must not depend on that project's build.
            Err(error) if !own.is_named && target.native_harness().is_some_and(is_source) => {
                warn(format_args!(
                    "{error:#}\nThe harness is built without the project. `build = \"none\"` in oraclefuzz.toml skips this step."
                ));
                Ok(None)
            }
            products => products.map(Some),
        }
    }

    /// Compiles and links `target`, whose entry point is in the file `harness`, unless the project's own build does that.
    pub(super) fn compile(
        &self,
        target: &Target,
        harness: &Path,
        setup: &Setup,
        flavour: Flavour,
    ) -> Result<Library> {
        if flavour == Flavour::Searching && !self.has_gate() {
            let major = self.major;
            warn(format_args!(
                "clang {major} cannot gate its coverage callbacks, so runs are slower; clang {FIRST_LLVM_WITH_GATE} and later can"
            ));
        }
        runtime::refresh_header(harness)?;
        let products = self.build_project(target, setup, flavour)?;
        let mut stamps = BTreeSet::from_iter(products.iter().map(|it| it.stamp.clone()));
        let path = match products.as_ref().and_then(|it| it.harnesses.get(&target.name)) {
            Some(linked) => linked.clone(),
            None => {
                let made = Vec::from_iter(
                    products.iter().flat_map(|it| it.harnesses.keys().map(String::as_str)),
                );
                ensure!(
                    is_source(harness),
                    "{} has made no harness {:?}; those that it links with $LIB_FUZZING_ENGINE are: {}",
                    show_path(harness),
                    target.name,
                    if made.is_empty() { "none".to_owned() } else { made.join(", ") }
                );
                let sources = Sources::of(target, harness, products)?;
                self.compile_sources(target, &sources, &self.flags(setup, flavour), &mut stamps)?
            }
        };
        Ok(Library { dependencies: stamps.into(), ..Library::open(path)? })
    }

    /// Compiles and links `sources`, and returns the result's path. A hash of all that went in is added to `stamps`.
    fn compile_sources(
        &self,
        target: &Target,
        sources: &Sources,
        flags: &Flags,
        stamps: &mut BTreeSet<String>,
    ) -> Result<PathBuf> {
        let project = &target.project;
        let runtime_folder = runtime::folder(&project.target_folder)?;
        let (folder, _lock) = self.lock_build_folder(project, &flags.compiling)?;
        let include = format!("-I{}", runtime_folder.display());
        let unit = |file: &PathBuf| {
            // Clang refuses a C standard for a C++ file, and a C++ standard for a C file.
            let suits =
                |flag: &&String| !flag.starts_with("-std=") || flag.contains("++") == is_cpp(file);
            let users = sources.cflags.iter().filter(suits).map(String::as_str);
            let all = DEFAULTS
                .iter()
                .chain(&flags.macros)
                .copied()
                .chain(users)
                .chain([&*include])
                .chain(OVERRIDES.iter().copied());
            Unit {
                file: file.clone(),
                flags: all.map(Into::into).chain(flags.compiling.clone()).collect(),
            }
        };
        // The harness's path lets the engine tell the harness from the subject's files. A harness
        // with no other code is its own subject.
        let is_alone = sources.files.len() == 1 && !sources.has_project;
        let package = if is_alone { "".into() } else { sources.files[0].to_string_lossy() };
        let runtime = Unit {
            file: runtime_folder.join(runtime::C_RUNTIME.0),
            flags: [runtime_flags(&target.name, &package), flags.runtime.clone()].concat(),
        };
        let units = Vec::from_iter(sources.files.iter().map(unit).chain([runtime]));
        let objects = objects::bring_up_to_date(self, &units, &project.folder, &folder)?;
        stamps.extend(objects.iter().flat_map(|it| fs::read_to_string(it.with_extension("stamp"))));
        self.link(target, sources, &objects, flags, &folder)
    }

    /// Returns the folder for the files that this clang builds with the flags `compiling`, and a
    /// lock that makes other builds in that folder wait.
    fn lock_build_folder(
        &self,
        project: &Project,
        compiling: &[String],
    ) -> Result<(PathBuf, File)> {
        let key = format!(
            "{} {} {compiling:?} {}",
            runtime::stamp(),
            self.identity,
            project.folder.display()
        );
        let hash = xxhash_rust::xxh3::xxh3_64(key.as_bytes()) as u32;
        let folder = project.target_folder.join(format!("oraclefuzz-c/{hash:08x}"));
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(".lock")));
        let lock = lock
            .and_then(|lock| lock.lock().map(|()| lock))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok((folder, lock))
    }

    /// Links `objects` into a file in `folder`, and returns that file's path.
    fn link(
        &self,
        target: &Target,
        sources: &Sources,
        objects: &[PathBuf],
        flags: &Flags,
        folder: &Path,
    ) -> Result<PathBuf> {
        let (Sources { files, ldflags, .. }, is_sanitized) =
            (sources, flags.sanitizer != Sanitizer::None);
        let (path, mut link) = (folder.join(&target.name), self.command(&target.project.folder));
        link.args(files.iter().any(|file| is_cpp(file)).then_some("--driver-mode=g++"));
        // A library must allow undefined symbols, whatever the user's flags say. The engine defines
        // the coverage callbacks only when it loads the library.
        let forbids_undefined =
            ldflags.iter().any(|it| it.contains("-no-undefined") || it.ends_with("defs"));
        let allows_undefined = forbids_undefined && !is_sanitized;
        // The result is written under another name and then renamed, because a campaign may hold
        // the last build open.
        link.args(objects)
            .args(&flags.linking)
            .args(ldflags)
            .args(allows_undefined.then_some("-Wl,-z,undefs"))
            .args(["-lm", "-pthread", "-o"])
            .arg(folder.join(".partial"));
        if !link.status().context("cannot run clang")?.success() {
            let (name, major) = (&target.name, self.major);
            ensure!(
                !is_sanitized,
                "the sanitizer build of {name:?} does not link; clang's errors are above. `sources` must define all that \
                 it calls, and no `main`. On Debian, the sanitizers themselves are in libclang-rt-{major}-dev"
            );
            bail!(
                "the target {name:?} does not link; clang's errors are above. Check `sources` and `ldflags`"
            );
        }
        fs::rename(folder.join(".partial"), &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// Returns the flags that compile `runtime.c` for the target `name`. The harness gives `package` to
/// the engine as the name of its package.
fn runtime_flags(name: &str, package: &str) -> Vec<String> {
    let mut flags = vec![
        format!("-DOF_NAME={}", c_string(name)),
        format!("-DOF_PACKAGE={}", c_string(package)),
    ];
    flags.extend(["-O2", "-fPIC", "-DORACLEFUZZ", "-fno-builtin"].map(Into::into));
    // Without unwind tables, an uncaught exception cannot pass the runtime. It then aborts the
    // process with the thrower's stack intact.
    flags.extend(["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"].map(Into::into));
    flags
}

/// Returns `text` as a C string literal, with every byte escaped.
fn c_string(text: &str) -> String {
    format!("\"{}\"", String::from_iter(text.bytes().map(|byte| format!("\\{byte:03o}"))))
}
