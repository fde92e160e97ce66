//! Reads and changes the flags of one call of rustc.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::build::constants::Output;

/// One call of rustc, with the arguments in any `@file` spelled out.
#[derive(Clone, Debug)]
pub struct Call {
    /// The compiler's path, and then its arguments.
    pub words: Vec<OsString>,
    /// The environment variables to set for the call.
    pub environment: Vec<(&'static str, OsString)>,
    /// The number of words before the first `@file`, if there was one. Cargo uses such a file when
    /// the arguments are too long for the system.
    words_before_file: Option<usize>,
}

/// One use of a flag in the call.
struct Flag<'a> {
    /// The positions of the flag's words: one word, or two if the value is a separate word.
    words: std::ops::Range<usize>,
    value: &'a OsStr,
}

impl Call {
    /// Reads a call from its words, and replaces each `@file` with the lines of that file.
    pub fn new(given: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let mut call = Self { words: Vec::new(), environment: Vec::new(), words_before_file: None };
        for word in given {
            match word.to_str().and_then(|word| word.strip_prefix('@')) {
                Some(file) if !file.starts_with("shell:") => {
                    let text = fs::read_to_string(file);
                    call.words_before_file.get_or_insert(call.words.len());
                    call.add(text.with_context(|| format!("cannot read {file}"))?.lines());
                }
                _ => call.words.push(word),
            }
        }
        Ok(call)
    }

    /// Appends `words` to the call.
    pub fn add(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
    }

    /// Finds `flag` in each of its forms: `--flag value`, `--flag=value`, `-F value` and `-Fvalue`.
    fn find(&self, flag: &str) -> impl Iterator<Item = Flag<'_>> {
        self.words.iter().enumerate().filter_map(move |(at, word)| {
            let rest = word.as_bytes().strip_prefix(flag.as_bytes())?;
            if rest.is_empty() {
                return Some(Flag { words: at..at + 2, value: self.words.get(at + 1)? });
            }
            let value = if flag.starts_with("--") { rest.strip_prefix(b"=")? } else { rest };
            Some(Flag { words: at..at + 1, value: OsStr::from_bytes(value) })
        })
    }

    /// Returns the value of the first use of `flag`.
    pub fn value_of(&self, flag: &str) -> Option<&OsStr> {
        self.find(flag).next().map(|found| found.value)
    }

    /// Removes every use of `flag`, and returns whether there was any.
    pub fn remove(&mut self, flag: &str) -> bool {
        self.remove_values(flag, "")
    }

    /// Removes each use of `flag` whose value begins with `start`, and returns whether there was any.
    pub fn remove_values(&mut self, flag: &str, start: &str) -> bool {
        let wanted = self.find(flag).filter(|it| it.value.as_bytes().starts_with(start.as_bytes()));
        let ranges = Vec::from_iter(wanted.map(|found| found.words));
        ranges.iter().rev().for_each(|range| drop(self.words.drain(range.clone())));
        !ranges.is_empty()
    }

    /// Returns the position and the value of each `-C name=value`.
    fn codegen_options(&self, name: &str) -> impl Iterator<Item = (usize, &str)> {
        self.find("-C").chain(self.find("--codegen")).filter_map(move |found| {
            let text = found.value.to_str()?;
            let (own, value) = text.split_once('=').unwrap_or((text, ""));
            (own.replace('_', "-") == name).then_some((found.words.start, value))
        })
    }

    /// Returns whether the profile or the user sets the `-C` option `name`.
    pub fn sets(&self, name: &str) -> bool {
        self.codegen_options(name).next().is_some()
    }

    /// Returns whether the user's `RUSTFLAGS` turn the `-C` switch `name` on or off, or `None` if
    /// they do not set it.
    pub fn users_choice(&self, name: &str) -> Option<bool> {
        let (_, value) = self.codegen_options(name).filter(|(at, _)| self.is_users(*at)).max()?;
        Some(!["n", "no", "off", "false"].contains(&value))
    }

    /// Returns the user's flags that `cfg` can see: each `--cfg` except `fuzzing`, and the choice
    /// of processor and its features.
    pub fn users_conditions(&self) -> BTreeSet<String> {
        let cfgs =
            self.find("--cfg").filter(|it| self.is_users(it.words.start) && it.value != "fuzzing");
        let processor = ["target-cpu", "target-feature"].into_iter().flat_map(|name| {
            let own = self.codegen_options(name).filter(|(at, _)| self.is_users(*at));
            own.map(move |(_, value)| format!("-C{name}={value}"))
        });
        cfgs.map(|it| format!("cfg({})", it.value.display())).chain(processor).collect()
    }

    /// Returns whether the word at `position` comes from the user's `RUSTFLAGS`. Cargo puts the
    /// profile's options before `--target`, and the user's after it.
    fn is_users(&self, position: usize) -> bool {
        self.find("--target").next().is_none_or(|target| position > target.words.start)
    }

    /// Returns where the call puts its files.
    pub fn output(&self) -> Result<Output> {
        let folder = self.value_of("--out-dir").context("rustc was given no --out-dir")?.into();
        let name = self.value_of("--crate-name").context("rustc was given no --crate-name")?;
        let suffix = self.codegen_options("extra-filename").last().map_or("", |(_, suffix)| suffix);
        Ok(Output { folder, stem: format!("{}{suffix}", name.display()) })
    }

    /// Returns the files of the crate's direct dependencies.
    pub fn dependencies(&self) -> Vec<&Path> {
        let files = self.find("--extern").filter_map(|found| found.value.to_str()?.split_once('='));
        files.map(|(_, file)| Path::new(file)).collect()
    }

    pub fn add_dependency(&mut self, name: &str, file: &Path) {
        self.add([OsString::from_iter([format!("--extern={name}=").as_ref(), file.as_os_str()])]);
    }

    /// Returns the files of the dependency whose crate is named `name`, even if the package has renamed it.
    pub fn files_of(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let is_it = move |file: &&Path| {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            stem.split('-').next().and_then(|own| own.strip_prefix("lib")) == Some(name)
        };
        self.dependencies().into_iter().filter(is_it).map(Path::to_owned)
    }

    /// Returns the crate's root file.
    pub fn source(&self) -> Option<&OsString> {
        self.words.iter().skip(1).find(|word| word.as_bytes().ends_with(b".rs"))
    }

    /// Makes the call compile `source` in place of its own root file.
    pub fn set_source(&mut self, source: &Path) {
        let own = self.source().cloned();
        self.words
            .iter_mut()
            .filter(|word| Some(&**word) == own.as_ref())
            .for_each(|word| *word = source.into());
    }

    /// Returns whether the call compiles tests, with or without Rust's own harness.
    pub fn is_of_tests(&self) -> bool {
        self.words.iter().any(|word| word == "--test")
            || self.find("--cfg").any(|it| it.value == "test" && !self.is_users(it.words.start))
    }

    /// Returns the flag that chooses the linker, if the call has one.
    pub fn linker(&self) -> Option<String> {
        self.codegen_options("linker").last().map(|(_, linker)| format!("-Clinker={linker}"))
    }

    /// Returns a call of the same compiler, with no argument yet but the place of its standard library.
    pub fn compiler_alone(&self) -> Self {
        let program = self.words.iter().take_while(|word| !word.as_bytes().starts_with(b"-"));
        let sysroot =
            self.value_of("--sysroot").into_iter().flat_map(|it| ["--sysroot".into(), it.into()]);
        Self {
            words: program.cloned().chain(sysroot).collect(),
            environment: Vec::new(),
            words_before_file: None,
        }
    }

    /// Returns the folders in which rustc looks for the crate's dependencies, at any depth.
    pub fn search_folders(&self) -> Vec<PathBuf> {
        let named = self.find("-L").filter_map(|it| it.value.to_str()?.strip_prefix("dependency="));
        let of_direct = self.dependencies().into_iter().filter_map(Path::parent);
        named.map(Path::new).chain(of_direct).map(Path::to_owned).collect()
    }

    /// Returns the command that makes the call, through `wrapper` if there is one.
    pub fn command(&self, wrapper: Option<&Path>) -> Result<Command> {
        let mut words = self.words.clone();
        // Arguments that came in a file are passed on in a file. Only a call that compiles has so
        // many arguments, so there is an output folder to hold the file.
        if let (Some(before), Ok(output)) = (self.words_before_file, self.output()) {
            let file = output.file("", "arguments");
            fs::write(&file, words.split_off(before).join(OsStr::new("\n")).as_bytes())
                .with_context(|| format!("cannot write {}", file.display()))?;
            words.push(OsString::from_iter(["@".as_ref(), file.as_os_str()]));
        }
        let mut words = wrapper.map(OsString::from).into_iter().chain(words);
        let mut command = Command::new(words.next().context("a wrapper needs rustc's path")?);
        command.args(words).envs(self.environment.iter().cloned());
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(line: &str) -> Call {
        Call::new(line.split(' ').map(Into::into)).unwrap()
    }

    #[test]
    fn a_flag_is_read_and_removed_in_each_of_its_forms() {
        let mut call =
            call("rustc --emit=link --emitted -Z embed-metadata=no -Zembed-metadata -Zx");
        assert_eq!(call.value_of("--emit").unwrap(), "link");
        assert!(call.remove_values("-Z", "embed-metadata") && call.remove("--emit"));
        assert_eq!(call.words, ["rustc", "--emitted", "-Zx"]);
    }

    #[test]
    fn the_users_options_are_told_from_the_profiles() {
        let call = call("rustc -C debug-assertions=off --target t -Coverflow_checks=off");
        assert!(call.sets("debug-assertions") && call.users_choice("debug-assertions").is_none());
        assert_eq!(call.users_choice("overflow-checks"), Some(false));
    }

    #[test]
    fn the_users_conditions_leave_out_features_and_fuzzing() {
        let call =
            call("rustc --cfg feature=a --target t --cfg simd --cfg=fuzzing -C target-cpu=native");
        assert_eq!(Vec::from_iter(call.users_conditions()), ["-Ctarget-cpu=native", "cfg(simd)"]);
    }
}
