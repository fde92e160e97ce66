//! Builds a C or C++ project by its own build system or script, in a copy, with our compiler driver as `CC` and `CXX`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz::abi::ENTRY;
use oraclefuzz_base::display::{quote, show_path};
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::formats::text::decode_lossy;
use oraclefuzz_base::input_files::files_in;
use oraclefuzz_base::notices::note;
use serde::{Deserialize, Serialize};

use super::compiler_driver::{self, ENGINE, Plan, ROLE, Step};
use super::paths::Paths;
use super::tree::Tree;
use super::{Clang, DEFAULTS, Flags, OVERRIDES};
use crate::build::runtime;
use crate::fuzz_package::Target;
use crate::fuzz_package::own_build::{System, root_around, script};

/// This many of a failed build's last lines are shown.
const SHOWN_LINES: usize = 30;

const CMAKE: &str = r#"
cmake -S . -B "$WORK" -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "$@"
cmake --build "$WORK" --parallel "$JOBS"
"#;
const MESON: &str = r#"
[ -e "$WORK/build.ninja" ] || meson setup "$WORK" --default-library=static --buildtype=plain -Db_lundef=false "$@"
meson compile -C "$WORK"
"#;
/// A `configure` that was written by hand may not know the flags for static libraries.
const AUTOTOOLS: &str = r#"
if [ ! -e "$WORK/configured" ]; then
    [ -e configure ] || if [ -e autogen.sh ]; then NOCONFIGURE=1 sh autogen.sh; else autoreconf --install; fi
    if grep -q -e --enable-static configure; then set -- --disable-shared --enable-static "$@"; fi
    sh ./configure "$@"
    touch "$WORK/configured"
fi
make -j "$JOBS"
"#;
const MAKE: &str = r#"make -j "$JOBS" CC="$CC" CXX="$CXX" "$@""#;

/// How one project is built.
#[derive(Debug)]
pub struct OwnBuild {
    root: PathBuf,
    system: System,
    arguments: Vec<String>,
    /// Whether the user has asked for this build. Otherwise the harness may not need it.
    pub is_named: bool,
}

/// What a project's own build has made.
#[derive(Debug, Default)]
pub struct Products {
    /// The harnesses that it has linked, by name.
    pub harnesses: BTreeMap<String, PathBuf>,
    /// The flags with which another harness finds the project's headers.
    pub cflags: Vec<String>,
    /// The flags with which another harness is linked with the project's libraries.
    pub ldflags: Vec<String>,
    /// A hash of the project's sources.
    pub stamp: String,
}

/// What the copy holds.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Copied {
    project: BTreeMap<PathBuf, u64>,
    /// The files of the fuzz folder, and a hash of the script.
    beside: (BTreeMap<PathBuf, u64>, u64),
}

/// The folders of one build, under the names that OSS-Fuzz has for them.
struct Folders {
    top: PathBuf,
    src: PathBuf,
    /// The copy of the project, which lies in `src`.
    project: PathBuf,
    work: PathBuf,
    out: PathBuf,
}

impl OwnBuild {
    /// Returns the build that the settings name. If they list no sources and no library either, it is the one that the
    /// project seems to have.
    pub fn of(target: &Target) -> Result<Option<Self>> {
        let (settings, folder) = (&target.settings.native, &target.project.folder);
        let root = match &settings.project {
            Some(path) => {
                let (base, rest) = Paths::of(&target.project).split(path)?;
                base.join(rest).canonicalize().with_context(|| {
                    format!("cannot find the `project` {path:?} of oraclefuzz.toml")
                })?
            }
            None => root_around(folder).to_owned(),
        };
        let is_named = settings.build.is_some() || settings.project.is_some();
        let is_library = |flag: &String| flag.starts_with("-L") || !flag.starts_with('-');
        let system = match settings.build.as_deref() {
            Some("none") => return Ok(None),
            Some(name) => Some(System::named(name, folder)),
            None if !is_named
                && (!settings.sources.is_empty() || settings.ldflags.iter().any(is_library)) =>
            {
                None
            }
            None => script(folder).map(System::Script).or_else(|| System::at(&root)),
        };
        ensure!(
            system.is_some() || !is_named,
            "{} has no CMakeLists.txt, meson.build or configure; say how it is built with `build` in oraclefuzz.toml",
            show_path(&root)
        );
        let arguments = settings.build_flags.clone();
        Ok(system.map(|system| Self { root, system, arguments, is_named }))
    }

    fn title(&self) -> String {
        match &self.system {
            System::Script(path) => show_path(path),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    fn script(&self) -> Result<String> {
        Ok(match &self.system {
            System::Cmake => CMAKE.to_owned(),
            System::Meson => MESON.to_owned(),
            System::Autotools => AUTOTOOLS.to_owned(),
            System::Make => MAKE.to_owned(),
            System::Script(path) => {
                let bytes = fs::read(path).with_context(|| {
                    format!("cannot read {}; `build` is cmake, meson, autotools, make, none or a script", show_path(path))
                })?;
                decode_lossy(&bytes).replace("\r\n", "\n")
            }
        })
    }

    /// Builds the project in a folder under `parent`, which the caller has locked, unless it has not changed since.
    pub(super) fn run(
        &self,
        target: &Target,
        clang: &Clang,
        flags: &Flags,
        parent: &Path,
    ) -> Result<Products> {
        let (fuzz, script) = (&target.project.folder, self.script()?);
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{self:?} {:?}", flags.macros).as_bytes());
        let folders = Folders::new(parent.join(format!("project-{:08x}", hash as u32)), &self.root);
        let left_out = campaign_folders(target);
        let (project, beside) = (Tree::read(&self.root, &left_out)?, Tree::read(fuzz, &left_out)?);
        let is_script = matches!(self.system, System::Script(_));
        let beside_files = if is_script { beside.files.clone() } else { BTreeMap::new() };
        let now = Copied {
            project: project.files.clone(),
            beside: (beside_files, xxhash_rust::xxh3::xxh3_64(script.as_bytes())),
        };
        let record = folders.top.join("copied");
        let mut earlier: Copied =
            postcard::from_bytes(&fs::read(&record).unwrap_or_default()).unwrap_or_default();
        if earlier != now {
            let _ = fs::remove_file(&record);
            // A script expects to be the first in its folders, and a build system may not notice that a file is gone.
            if is_script
                || earlier.project.is_empty()
                || earlier.project.keys().any(|it| !now.project.contains_key(it))
            {
                let _ = fs::remove_dir_all(&folders.top);
                earlier = Copied::default();
            }
            if is_script && *fuzz != self.root {
                beside.copy_to(&folders.src, &BTreeMap::new())?;
            }
            project.copy_to(&folders.project, &earlier.project)?;
            note(format_args!(
                "Building {} with {} and clang {}.",
                show_path(&self.root),
                self.title(),
                clang.major
            ));
            folders.install_compilers(clang, flags, target, &self.root)?;
            self.run_script(&script, &folders, flags)?;
            fs::write(record, postcard::to_stdvec(&now)?)?;
        }
        let own = now
            .project
            .iter()
            .filter(|(path, _)| !self.root.join(path).starts_with(fuzz) || *fuzz == self.root);
        let stamp = xxhash_rust::xxh3::xxh3_64(format!("{:?}", Vec::from_iter(own)).as_bytes());
        folders.products(&self.root, format!("{stamp:016x}"))
    }

    fn run_script(&self, script: &str, folders: &Folders, flags: &Flags) -> Result<()> {
        let (file, log) = (folders.top.join("build.sh"), folders.top.join("output.log"));
        fs::write(&file, script)?;
        let path = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths([folders.top.join("bin")].into_iter().chain(env::split_paths(&path)))?;
        let cflags = [DEFAULTS, &flags.macros, &["-g"]].concat().join(" ");
        let sanitizer = if flags.sanitizer == Sanitizer::Undefined {
            "undefined"
        } else if flags.sanitizer == Sanitizer::None {
            "none"
        } else {
            "address"
        };
        let jobs = thread::available_parallelism().map_or(1, usize::from).to_string();
        let mut bash = Command::new("bash");
        // The script is read under the name of its copy, because it may look for files beside itself.
        let name = match &self.system {
            System::Script(path) => path
                .strip_prefix(&self.root)
                .map_or(folders.src.join("build.sh"), |it| folders.project.join(it)),
            _ => "build".into(),
        };
        bash.args(["-eu", "-c", r#"eval "$(cat "$ORACLEFUZZ_SCRIPT")""#])
            .arg(name)
            .args(&self.arguments);
        bash.current_dir(&folders.project).env("ORACLEFUZZ_SCRIPT", file).env("PATH", path);
        bash.envs([("SRC", &folders.src), ("WORK", &folders.work), ("OUT", &folders.out)]);
        bash.envs([
            ("CC", "oraclefuzz-clang"),
            ("CXX", "oraclefuzz-clang++"),
            ("CFLAGS", &cflags),
            ("CXXFLAGS", &cflags),
            ("LIB_FUZZING_ENGINE", ENGINE),
            ("FUZZING_ENGINE", "libfuzzer"),
            ("SANITIZER", sanitizer),
            ("ARCHITECTURE", env::consts::ARCH),
            ("JOBS", &jobs),
            // A program that the build runs must not fail it for a leak.
            ("ASAN_OPTIONS", "detect_leaks=0:halt_on_error=0"),
        ]);
        let output = File::create(&log)?;
        bash.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        if bash.status().context("cannot run bash")?.success() {
            return Ok(());
        }
        let printed = decode_lossy(&fs::read(&log)?);
        let lines = Vec::from_iter(printed.lines());
        bail!(
            "the project does not build with {}; {} has all that it printed, which ends:\n{}",
            self.title(),
            show_path(log),
            lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
        )
    }
}

/// Returns the folders in which this tool keeps what is no source.
pub fn campaign_folders(target: &Target) -> Vec<PathBuf> {
    let homes = [&target.project.folder, &target.work_folder].into_iter();
    let folders = homes
        .flat_map(|it| ["corpus", "store", "artifacts", "suppressions"].map(|name| it.join(name)));
    folders.chain([target.project.target_folder.clone()]).collect()
}

impl Folders {
    fn new(top: PathBuf, root: &Path) -> Self {
        let [src, work, out] = ["src", "work", "out"].map(|name| top.join(name));
        // Autotools refuse a path with a space or a quote, and many scripts would split it.
        let name = root.file_name().unwrap_or("project".as_ref()).to_string_lossy();
        Self {
            project: src
                .join(name.replace(|it: char| !it.is_alphanumeric() && !"+-._".contains(it), "_")),
            top,
            src,
            work,
            out,
        }
    }

    /// Writes the two programs that stand in for the compilers, and their plan.
    fn install_compilers(
        &self,
        clang: &Clang,
        flags: &Flags,
        target: &Target,
        root: &Path,
    ) -> Result<()> {
        let (bin, runtime) =
            (self.top.join("bin"), runtime::folder(&target.project.target_folder)?);
        [&bin, &self.work, &self.out].into_iter().try_for_each(fs::create_dir_all)?;
        let (idle, mut compiler) = (bin.join("idle.o"), clang.command(&bin));
        compiler.args(["-c", "-fPIC", "-o"]).arg(&idle).arg(runtime.join(runtime::IDLE_CALLBACKS));
        ensure!(compiler.status()?.success(), "clang cannot compile C");
        let copies = vec![
            (self.src.canonicalize()?, target.project.folder.clone()),
            (self.project.canonicalize()?, root.to_owned()),
        ];
        let mut compiling =
            Vec::from_iter(OVERRIDES.iter().chain(&flags.macros).map(ToString::to_string));
        compiling.extend(flags.compiling.iter().cloned());
        compiling.extend(
            copies
                .iter()
                .map(|(copy, it)| format!("-ffile-prefix-map={}={}", copy.display(), it.display())),
        );
        compiling.extend(["-Qunused-arguments".to_owned(), format!("-I{}", runtime.display())]);
        let is_plain = flags.sanitizer == Sanitizer::None;
        compiling.extend(is_plain.then(|| "-fno-sanitize-link-runtime".to_owned()));
        let further = ["-lm", "-pthread"].into_iter().chain(is_plain.then_some("-Wl,-z,undefs"));
        let plan = Plan {
            clang: clang.program.clone(),
            compiling,
            linking_harness: flags.linking.iter().cloned().chain(further.map(Into::into)).collect(),
            linking_program: vec![idle.display().to_string()],
            compiling_runtime: flags.runtime.clone(),
            runtime,
            copies,
            log: self.top.join("steps"),
        };
        let file = bin.join("plan.json");
        fs::write(&file, serde_json::to_vec(&plan)?)?;
        let [tool, file] = [env::current_exe()?, file].map(|it| quote(&it.to_string_lossy()));
        for (name, language) in [("oraclefuzz-clang", "c"), ("oraclefuzz-clang++", "c++")] {
            fs::write(
                bin.join(name),
                format!("#!/bin/sh\nexec {tool} {ROLE} {file} {language} \"$@\"\n"),
            )?;
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    fn products(&self, root: &Path, stamp: String) -> Result<Products> {
        let mut products = Products { stamp, ..Products::default() };
        let (mut includes, mut objects, mut libraries) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut harnesses = Vec::new();
        includes.extend(
            [self.project.clone(), self.project.join("include"), self.work.clone()]
                .iter()
                .flat_map(|it| it.canonicalize()),
        );
        for step in compiler_driver::steps(&self.top.join("steps")) {
            match step {
                Step::Compiled { folders, .. } => includes.extend(folders),
                Step::Harness(path) => harnesses.push(path),
                Step::Shared(all) => objects.extend(all),
                Step::Libraries(all) => libraries.extend(all),
            }
        }
        // A script may link its harnesses anywhere, and then copy or move them to `OUT`.
        let is_harness = |file: &PathBuf| {
            oraclefuzz_trace::exports_any(file, &[ENTRY])
                || harnesses.iter().any(|it| it.file_name() == file.file_name())
        };
        let delivered = Vec::from_iter(files_in(&self.out)?.into_iter().filter(is_harness));
        for file in if delivered.is_empty() { harnesses } else { delivered }
            .into_iter()
            .filter(|it| it.is_file())
        {
            products
                .harnesses
                .insert(file.file_name().unwrap_or_default().to_string_lossy().into(), file);
        }
        let mut seen = BTreeSet::new();
        includes.retain(|folder| seen.insert(folder.clone()));
        products.cflags.extend(includes.iter().map(|it| format!("-I{}", it.display())));
        products.cflags.push(format!(
            "-ffile-prefix-map={}={}",
            self.project.canonicalize()?.display(),
            root.display()
        ));
        let is_archive = |file: &PathBuf| file.extension().is_some_and(|it| it == "a");
        let mut code = Vec::from_iter(
            [files_in(&self.project)?, files_in(&self.work)?]
                .concat()
                .into_iter()
                .filter(is_archive),
        );
        // Only code that is linked into the harness appears in traces, so a shared library's objects are taken for it.
        if code.is_empty() {
            code.extend(objects);
        }
        let code = code.iter().map(|it| it.display().to_string());
        products.ldflags.extend(["-Wl,--start-group".to_owned()].into_iter().chain(code));
        products.ldflags.extend(
            ["-Wl,--end-group", "-Wl,--as-needed"].map(Into::into).into_iter().chain(libraries),
        );
        products.ldflags.push("-lstdc++".to_owned());
        Ok(products)
    }
}
