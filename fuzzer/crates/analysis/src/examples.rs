//! Gathers example inputs from the subject's own tests, examples and docs.

mod literals;

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use oraclefuzz_base::input_files::read_start;
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::in_registry;
use xxhash_rust::xxh3::xxh3_64;

/// These dependencies serve the harness, and are no subject.
const TOOLS: [&str; 4] = ["oraclefuzz", "arbitrary", "libfuzzer-sys", "libfuzzer_sys"];
/// The folders whose files are all tests, examples or their data.
const EXAMPLE_FOLDERS: [&str; 9] = [
    "tests",
    "test",
    "examples",
    "benches",
    "testdata",
    "test_data",
    "test-data",
    "fixtures",
    "data",
];
/// A longer example is left out.
const LONGEST: usize = 1024;
/// At most this many examples are kept.
const MOST_EXAMPLES: usize = 4096;
/// At most this many entries of one package's folders are looked at.
const MOST_FILES: usize = 4096;
/// At most this many bytes are read of one package, and a quarter of that of one file.
const MOST_BYTES: usize = 4 << 20;

/// Returns the examples of the packages that the harness depends on directly, or of a test's own package. A C or C++ harness and a bundle have none.
///
/// Nothing here fails: an example is only a hint, so a file that cannot be read is skipped.
pub fn gather(target: &Target, built: &Built) -> Vec<Vec<u8>> {
    let direct = target.bin().map_or(&[][..], |bin| &bin.dependencies);
    let subjects = built
        .library
        .folders
        .iter()
        .filter(|(name, _)| direct.contains(name) && !TOOLS.contains(&name.as_str()));
    let folders =
        subjects.map(|(_, folder)| folder).chain(target.test().map(|it| &it.binary.folder));
    let all = folders.flat_map(|folder| of_package(folder, &target.project.folder));
    let distinct = BTreeSet::from_iter(all.filter(|it| (1..=LONGEST).contains(&it.len())));
    // The lowest hashes are an even sample, which changes little when a test is added.
    let mut examples = Vec::from_iter(distinct);
    examples.sort_by_cached_key(|example| xxh3_64(example));
    examples.truncate(MOST_EXAMPLES);
    examples
}

fn of_package(package: &Path, fuzz_folder: &Path) -> Vec<Vec<u8>> {
    let (mut examples, mut bytes_left) = (Vec::new(), MOST_BYTES);
    for file in files_of(package, fuzz_folder) {
        let mut folders = file.strip_prefix(package).into_iter().flat_map(Path::iter);
        let is_example = folders.any(|name| EXAMPLE_FOLDERS.iter().any(|it| name == *it));
        let extension = file.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let is_source = ["rs", "md"].contains(&extension);
        let limit = bytes_left.min(if is_source { MOST_BYTES / 4 } else { LONGEST });
        let Some(Ok((bytes, false))) = (is_source || is_example).then(|| read_start(&file, limit))
        else {
            continue;
        };
        bytes_left -= bytes.len();
        match extension {
            "rs" => {
                examples.extend(literals::of_rust(&String::from_utf8_lossy(&bytes), is_example))
            }
            "md" => examples.extend(literals::of_markdown(&String::from_utf8_lossy(&bytes))),
            _ => {}
        }
        examples.extend((is_example && extension != "rs").then_some(bytes));
    }
    examples
}

/// Lists the plain files of a package, with those nearest to its root first. Hidden entries, links, builds, other
/// packages and what git ignores are left out.
fn files_of(package: &Path, fuzz_folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders, mut left) =
        (Vec::new(), VecDeque::from([package.to_owned()]), MOST_FILES);
    let ignored = ignored_in(package);
    while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
        let mut entries =
            Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().take(left));
        left -= entries.len();
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in
            entries.iter().filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            let is_foreign = || {
                path == fuzz_folder
                    || ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|it| path.join(it).exists())
            };
            if ignored.contains(&path) {
                continue;
            } else if kind.is_file() {
                files.push(path);
            } else if kind.is_dir() && !is_foreign() {
                folders.push_back(path);
            }
        }
    }
    files
}

/// Returns the files and folders of `package` that git ignores. They may hold secrets, which must not reach a corpus.
fn ignored_in(package: &Path) -> BTreeSet<PathBuf> {
    let words = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let is_users = in_registry(&package.to_string_lossy()).is_none();
    let output =
        is_users.then(|| Command::new("git").current_dir(package).args(words).output().ok());
    let listed = output.flatten().map(|it| it.stdout).unwrap_or_default();
    listed.split(|&byte| byte == 0).map(|name| package.join(OsStr::from_bytes(name))).collect()
}
