//! Finds the C and C++ harnesses of a fuzz folder.

use std::path::{Path, PathBuf};

use oraclefuzz_base::formats::settings::SettingsFile;
use oraclefuzz_base::input_files::{read_start, read_up_to};

use super::{HARNESSES, MAX_SETTINGS, SETTINGS};

/// How many bytes at the start of a C file are searched for the entry point.
const MAX_SEARCHED: usize = 4 << 20;
/// The macros with which libprotobuf-mutator defines the entry point.
const ENTRY_MACROS: [&str; 3] =
    ["DEFINE_PROTO_FUZZER", "DEFINE_TEXT_PROTO_FUZZER", "DEFINE_BINARY_PROTO_FUZZER"];

/// Returns the files in the fuzz folder `folder` that visibly define libFuzzer's entry point.
pub fn harnesses(folder: &Path) -> impl Iterator<Item = PathBuf> {
    files(folder).filter(|file| is_harness(file))
}

/// Returns the name and the file of each target that has a table in the settings and a C or C++
/// file of the same name. Such a file may get its entry point from any macro.
pub fn named_in_settings(folder: &Path) -> Vec<(String, PathBuf)> {
    // An error in the settings is reported later, when they are read for a target.
    let settings = read_up_to(&folder.join(SETTINGS), MAX_SETTINGS).unwrap_or_default();
    let with_file = |(name, sources): (String, Vec<String>)| {
        let listed = sources.iter().map(|source| folder.join(source));
        let file = listed.chain(files(folder)).find(|file| is_source_named(file, &name))?;
        Some((name, file.canonicalize().ok()?))
    };
    SettingsFile::sources_of_targets(&settings).into_iter().filter_map(with_file).collect()
}

/// Returns the script that the key `build` names for all targets, if it names one.
pub fn script_in_settings(folder: &Path) -> Option<PathBuf> {
    let file = read_up_to(&folder.join(SETTINGS), MAX_SETTINGS).ok()?;
    let names = Vec::from_iter(SettingsFile::sources_of_targets(&file).into_iter().map(|it| it.0));
    let name = SettingsFile::parse(&file, &names).ok()?.of("", folder).native.build?;
    Some(folder.join(name)).filter(|path| path.is_file())
}

/// Returns the C or C++ file in `folder` that a target called `name` would have, if that file
/// exists.
pub fn file_named(folder: &Path, name: &str) -> Option<PathBuf> {
    files(folder).find(|file| is_source_named(file, name))
}

/// Returns the entries of the fuzz folder `folder` and of its folder of harnesses.
fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = [folder.to_owned(), folder.join(HARNESSES)];
    folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path())
}

fn is_source_named(file: &Path, name: &str) -> bool {
    file.file_stem().is_some_and(|stem| stem == name) && is_source(file)
}

pub fn is_source(file: &Path) -> bool {
    (is_cpp(file) || file.extension().is_some_and(|it| it == "c")) && file.is_file()
}

pub fn is_cpp(file: &Path) -> bool {
    file.extension().is_some_and(|own| ["cc", "cpp", "cxx", "c++", "C"].iter().any(|it| own == *it))
}

/// Returns whether `file` is C or C++ that defines libFuzzer's entry point. A driver, which only
/// declares and calls the entry point, is not a harness.
pub fn is_harness(file: &Path) -> bool {
    is_source(file)
        && read_start(file, MAX_SEARCHED)
            .is_ok_and(|(text, _)| defines_entry(&String::from_utf8_lossy(&text)))
}

fn defines_entry(source: &str) -> bool {
    let is_definition = |after_name: &str| {
        let (parameters, mut depth) = (after_name.trim_start().strip_prefix('(')?, 1);
        let end = parameters.find(|it| {
            depth += i32::from(it == '(') - i32::from(it == ')');
            depth == 0
        })?;
        // In a definition, the body's `{` comes next, perhaps after `noexcept` or a comment. A `;`
        // or `)` before it marks a declaration or a call.
        parameters[end + 1..].chars().find(|it| "{;)".contains(*it)).filter(|it| *it == '{')
    };
    let is_comment = |line: &str| line.contains("//") || line.trim_start().starts_with(['*', '/']);
    let names = ["LLVMFuzzerTestOneInput"].into_iter().chain(ENTRY_MACROS);
    let mut names = names.flat_map(|name| source.match_indices(name));
    names.any(|(at, name)| {
        !is_comment(source[..at].rsplit('\n').next().unwrap_or_default())
            && is_definition(&source[at + name.len()..]).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::defines_entry;

    #[test]
    fn only_a_definition_makes_a_harness() {
        let is = |text: &str| defines_entry(&text.replace("ENTRY", "LLVMFuzzerTestOneInput"));
        assert!(is(
            "extern \"C\" int\r\nENTRY (const char *d __attribute__((unused)), size_t n) noexcept\r\n{"
        ));
        assert!(!is(
            "int ENTRY(const char *, size_t);\nint main() { if (ENTRY(f(b), n) != 0) { } }"
        ));
        assert!(is("DEFINE_PROTO_FUZZER(const Message& message) {"));
        assert!(!is("/* Calls ENTRY(). */\nint main() {"));
    }
}
