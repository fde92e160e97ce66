//! Reads a library's debug information, which gives the source line and function of an address.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use addr2line::Loader;
use serde::{Deserialize, Serialize};

use crate::test_code::TestCode;
use crate::{Error, names};

/// The ELF section that holds the functions in which `subject` runs its closures. A library has
/// this section only if some of its code calls `subject`.
pub const SUBJECT_SECTION: &str = ".oraclefuzz.subject";

/// A line of source, and the function that contains it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The path of the source file, as the compiler saw it.
    pub file: String,
    /// The number of the line, counted from 1. It is 0 if the compiler recorded no line.
    pub line: u32,
    /// The function's full path.
    pub function: String,
}

impl Location {
    /// Returns whether this is user code, which means that it has a file and belongs neither to std
    /// nor to the code that OracleFuzz links into a harness.
    pub(crate) fn is_user_code(&self) -> bool {
        let function = self.function.trim_start_matches(['<', '&']);
        let ours = function.starts_with("oraclefuzz::")
            || function.starts_with("libfuzzer_sys::")
            || function.contains(" as oraclefuzz::");
        let ours = ours || self.file.contains("/oraclefuzz-runtime-");
        // A function's prologue can have the function's own line, but the name of the first
        // function that was inlined there. So the name is checked as well as the file.
        let named_std =
            ["core::", "alloc::", "std::"].iter().any(|it| self.function.starts_with(it));
        !(self.file.is_empty() || ours || named_std || is_std(&self.file))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Returns whether `file` belongs to Rust's standard library, to a crate that the standard library
/// is built from, or to the standard headers of C and C++.
pub fn is_std(file: &str) -> bool {
    // Newer toolchains put the crates that std is built from under `/cargo/registry/<hash>/`. A
    // user's dependencies lie under `/cargo/registry/src/` instead.
    let in_registry =
        file.strip_prefix("/cargo/registry/").is_some_and(|rest| !rest.starts_with("src/"));
    in_registry
        || ["/rustc/", "/rust/deps/", "/cargo/deps/", "library/"].iter().any(|prefix| file.starts_with(prefix))
        // When the rust-src component is installed, the compiler names that copy of std.
        || ["/lib/rustlib/src/rust/", "/include/c++/", "/lib/clang/", "-linux-gnu/bits/"].iter().any(|it| file.contains(it))
}

/// Returns a function's name without the wrappers that `target!` and `fuzz_target!` generate around
/// the harness's closure. The harness's author did not write those, and would not recognise them.
fn without_macro_wrappers(function: &str) -> String {
    const WRAPPER: &str = "::_::oraclefuzz_serve";
    if function.ends_with(WRAPPER) {
        "oraclefuzz::target!".to_owned()
    } else {
        function.replace(WRAPPER, "").replace("::_::__fuzz_target", "::fuzz_target!")
    }
}

/// The debug information of one library.
///
/// Every address and offset is counted from the start of the library. An `address` is the return
/// address of a call, so the call itself lies just before it.
pub struct Symbols {
    loader: Loader,
    subject_calls: Range<u64>,
    test_code: TestCode,
    /// Rewrites a demangled name that had v0 mangling. The `names` module describes the spellings.
    respell: fn(&str) -> String,
}

impl Symbols {
    /// Maps the library at `path` into memory. Its debug information is parsed only as it is
    /// needed.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let loader = Loader::new(path).map_err(|cause| Error::library(path, cause))?;
        let section = loader.get_section_range(SUBJECT_SECTION.as_bytes());
        Ok(Self {
            subject_calls: section.map_or(0..0, |it| it.begin..it.end),
            loader,
            test_code: TestCode::of(path),
            respell: names::in_legacy_spelling,
        })
    }

    /// Leaves names with v0 mangling in their v0 spelling, and does not convert them to the legacy
    /// one. The ids of a sanitizer's findings are made from that spelling.
    #[must_use]
    pub fn in_v0_spelling(self) -> Self {
        Self { respell: names::without_generic_arguments, ..self }
    }

    /// Returns whether `at` belongs to the tests, in a library that was built from a crate's tests.
    pub fn is_test_code(&self, at: &Location) -> bool {
        self.test_code.has(&at.file, &at.function)
    }

    pub(crate) fn is_user_code(&self, at: &Location) -> bool {
        at.is_user_code() && !self.is_test_code(at)
    }

    fn spell(&self, mangled: &str, demangled: &str) -> String {
        if mangled.starts_with("_R") {
            without_macro_wrappers(&(self.respell)(demangled))
        } else {
            without_macro_wrappers(demangled)
        }
    }

    /// Returns the full path of the static variable that starts at `offset`. The path is spelled by
    /// the same rules as a function's.
    pub fn variable(&self, offset: u32) -> Option<String> {
        let symbol = self
            .loader
            .find_symbol_info(offset.into())
            .filter(|it| it.address() == u64::from(offset))?;
        Some(self.spell(symbol.name(), &addr2line::demangle_auto(symbol.name().into(), None)))
    }

    /// Returns the functions that contain an instruction, from the innermost inlined one outwards.
    pub(crate) fn frames(&self, instruction: u64) -> Vec<Location> {
        let mut found = Vec::new();
        let Ok(mut frames) = self.loader.find_frames(instruction) else { return found };
        while let Ok(Some(frame)) = frames.next() {
            let function = frame
                .function
                .as_ref()
                .and_then(|name| Some(self.spell(&name.raw_name().ok()?, &name.demangle().ok()?)));
            let at = frame.location.as_ref();
            found.push(Location {
                file: at.and_then(|at| at.file).unwrap_or_default().to_owned(),
                line: at.and_then(|at| at.line).unwrap_or(0),
                function: function.unwrap_or_default(),
            });
        }
        found
    }

    /// Returns the line of the call that returns to `address`, and then each line at which the code
    /// around that call was inlined.
    pub fn callers(&self, address: u32) -> Vec<Location> {
        self.frames(u64::from(address).saturating_sub(1))
    }

    /// Returns the location of the function that starts at `offset`, unless the function belongs to
    /// std or to OracleFuzz.
    pub fn function(&self, offset: u32) -> Option<Location> {
        self.frames(offset.into()).pop().filter(|at| self.is_user_code(at))
    }

    /// Returns the line table. Each item is a range of instructions, with its file and its line.
    pub fn lines(&self) -> impl Iterator<Item = (Range<u64>, &str, u32)> {
        let rows = self.loader.find_location_range(0, u64::MAX).into_iter().flatten();
        rows.filter_map(|(start, len, at)| Some((start..start + len, at.file?, at.line?)))
    }

    /// Returns every line that has an instruction in a file for which `is_wanted` is true. The
    /// lines at which those instructions were inlined are included.
    pub fn locations(&self, is_wanted: impl Fn(&str) -> bool) -> HashSet<Location> {
        // The line table still lists the functions that the linker dropped, at addresses outside
        // the code.
        let code = self.loader.get_section_range(b".text").map_or(0..0, |it| it.begin..it.end);
        let rows = self.lines().filter(|(at, file, _)| code.contains(&at.start) && is_wanted(file));
        rows.flat_map(|(at, ..)| self.frames(at.start)).collect()
    }

    /// Returns whether `address` lies in a function in which `subject` runs a closure.
    pub(crate) fn is_subject_call(&self, address: u32) -> bool {
        self.subject_calls.contains(&address.into())
    }

    /// Returns the lines of user code in the compiled function that contains `instruction`, in the
    /// order of their addresses.
    pub(crate) fn user_lines_of_function(
        &self,
        instruction: u64,
    ) -> impl Iterator<Item = Location> {
        let start = move |address| self.loader.find_symbol_info(address).map(|at| at.address());
        let function = start(instruction);
        (function.and_then(|from| self.loader.find_location_range(from, u64::MAX).ok()))
            .into_iter()
            .flatten()
            .take_while(move |(address, ..)| start(*address) == function)
            .filter_map(|(address, ..)| {
                self.frames(address).into_iter().find(|at| self.is_user_code(at))
            })
            .filter(|at| at.line != 0)
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Symbols").finish_non_exhaustive()
    }
}
