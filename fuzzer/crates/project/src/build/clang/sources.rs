//! Works out a C or C++ target's source files and flags from its settings, with absolute paths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::input_files::read_start;
use oraclefuzz_base::notices::warn;

use super::own_build::Products;
use super::paths::Paths;
use crate::fuzz_package::{Target, is_harness};

/// The start of every regression test in C or C++.
pub const TEST_HEADING: &str = "/* A regression test for the cause";

/// Returns whether `regress` wrote `file`.
fn is_regression_test(file: &Path) -> bool {
    read_start(file, TEST_HEADING.len()).is_ok_and(|(start, _)| start == TEST_HEADING.as_bytes())
}

/// The files and the user's flags that make up one target.
pub struct Sources {
    /// The source files, of which the first is the harness.
    pub files: Vec<PathBuf>,
    pub cflags: Vec<String>,
    pub ldflags: Vec<String>,
    /// Whether the flags bring in what the project's own build has made.
    pub has_project: bool,
}

impl Sources {
    /// Lists the sources of `target`, which is linked with the `products` of the project's own build, if there are any.
    pub fn of(target: &Target, harness: &Path, products: Option<Products>) -> Result<Self> {
        let (settings, paths) = (&target.settings.native, Paths::of(&target.project));
        let mut files = vec![harness.to_owned()];
        for pattern in &settings.sources {
            let (excludes, pattern) =
                pattern.strip_prefix('!').map_or((false, &pattern[..]), |rest| (true, rest));
            let matched = paths.expand(pattern).with_context(|| {
                format!("cannot use {pattern:?} of `sources` in oraclefuzz.toml")
            })?;
            files.retain(|file| file == harness || !matched.contains(file));
            // A wildcard may well match the harnesses of other targets, or regression tests. Both
            // are left out.
            let is_wanted = |file: &PathBuf| {
                let is_target = || {
                    target.project.has_harness(file) || is_harness(file) || is_regression_test(file)
                };
                file != harness && !(pattern.contains(['*', '?']) && is_target())
            };
            files.extend(matched.into_iter().filter(|file| !excludes && is_wanted(file)));
        }
        // Include paths are made canonical. Otherwise the debug information would name a header by
        // way of the fuzz folder, as if the header lay there.
        let with_absolute_include =
            |flag: &String| match flag.strip_prefix("-I").filter(|folder| !folder.is_empty()) {
                Some(folder) => {
                    let path = paths.split(folder).map(|(base, rest)| base.join(rest))?;
                    if !path.is_dir() {
                        warn(format_args!(
                            "there is no folder {} for {flag:?}; paths start at the fuzz folder",
                            show_path(&path)
                        ));
                    }
                    Ok(format!("-I{}", path.canonicalize().unwrap_or(path).display()))
                }
                None => anyhow::Ok(flag.clone()),
            };
        // Flags that were copied from a libFuzzer build choose sanitizers and coverage, but the
        // command makes that choice itself.
        let is_kept = |flag: &&String| {
            !flag.starts_with("-fsanitize=") && !flag.starts_with("-fsanitize-coverage=")
        };
        if !settings.cflags.iter().chain(&settings.ldflags).all(|flag| is_kept(&flag)) {
            warn(
                "-fsanitize in oraclefuzz.toml is ignored; choose a sanitizer with --sanitizer, or the key `sanitizer`",
            );
        }
        let (has_project, Products { mut cflags, mut ldflags, .. }) =
            (products.is_some(), products.unwrap_or_default());
        let users = settings.cflags.iter().filter(is_kept).map(with_absolute_include);
        cflags.splice(..0, users.collect::<Result<Vec<_>>>()?);
        ldflags
            .extend(with_rpaths(settings.ldflags.iter().filter(is_kept), &target.project.folder));
        Ok(Self { files, cflags, ldflags, has_project })
    }
}

/// Returns `ldflags` with run-time search paths added, so that the shared libraries that the flags
/// name are found again when the harness is loaded.
fn with_rpaths<'a>(ldflags: impl Iterator<Item = &'a String>, fuzz_folder: &Path) -> Vec<String> {
    let (mut flags, mut folders) = (Vec::<String>::new(), Vec::new());
    for flag in ldflags {
        let (path, mut flag) = (fuzz_folder.join(flag), flag.clone());
        if flags.last().is_some_and(|last| last == "-L") {
            folders.push(path);
        } else if let Some(folder) = flag.strip_prefix("-L").filter(|it| !it.is_empty()) {
            folders.push(fuzz_folder.join(folder));
        } else if (flag.ends_with(".so") || flag.contains(".so.")) && path.is_file() {
            folders.extend(path.parent().map(Path::to_owned));
            flag = path.display().to_string();
        }
        flags.push(flag);
    }
    let rpath = |folder: &PathBuf| ["-Xlinker".to_owned(), format!("-rpath={}", folder.display())];
    flags.extend(folders.iter().flat_map(rpath));
    flags
}
