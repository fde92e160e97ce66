//! Tells the code of a crate's tests from the code that they test.
//!
//! A property test has no `subject` call around its subject alone. Its own assertions and references would give a run's
//! label away, and would be suspected of the bug.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};

/// The section that has a line for each test: its package's folder, a tab and the test's path.
const SECTION: &str = ".oraclefuzz.tests";
/// A module holds only tests if one of these is a word of its name.
const WORDS: [&str; 11] = [
    "test",
    "tests",
    "testing",
    "prop",
    "props",
    "proptest",
    "proptests",
    "qc",
    "quickcheck",
    "fuzz",
    "fuzzing",
];

/// The places of a library's tests. It is empty for an ordinary harness.
#[derive(Debug, Default)]
pub(crate) struct TestCode {
    /// The paths of the tests' modules, or else of the tests themselves.
    paths: BTreeSet<String>,
    /// The folders of integration tests.
    folders: BTreeSet<String>,
}

impl TestCode {
    pub fn of(library: &Path) -> Self {
        let read = || {
            let file = ReadCache::new(File::open(library).ok()?);
            let lines = object::File::parse(&file).ok()?.section_by_name(SECTION)?.data().ok()?;
            Some(Self::parse(&String::from_utf8_lossy(lines)))
        };
        read().unwrap_or_default()
    }

    fn parse(lines: &str) -> Self {
        let mut all = Self::default();
        for (package, path) in
            lines.lines().filter_map(|it| it.trim_start_matches('\0').rsplit_once('\t'))
        {
            let parts = Vec::from_iter(path.split("::"));
            let is_for_tests = |at: &usize| parts[*at].split('_').any(|word| WORDS.contains(&word));
            let last = (1..parts.len()).find(is_for_tests).unwrap_or(parts.len() - 1);
            all.paths.insert(parts[..=last].join("::"));
            all.folders.insert(format!("{package}/tests/"));
        }
        all
    }

    /// Returns whether `function` in `file` belongs to a test.
    pub fn has(&self, file: &str, function: &str) -> bool {
        let function = function.trim_start_matches(['<', '&']);
        let ends = function.match_indices("::").map(|(at, _)| at).chain([function.len()]);
        !self.paths.is_empty()
            && (ends.into_iter().any(|end| self.paths.contains(&function[..end]))
                || self.folders.iter().any(|folder| file.starts_with(folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_of_tests_is_test_code_and_its_neighbours_are_not() {
        let code = TestCode::parse("/p\tprop::a::my_tests::deep::t\n/p\tprop::latest::t\n");
        let has = |function| code.has("/p/src/lib.rs", function);
        assert!(has("prop::a::my_tests::helper") && has("<prop::a::my_tests::Op as Debug>::fmt"));
        assert!(has("prop::latest::t::{{closure}}") && code.has("/p/tests/common/mod.rs", "x::f"));
        assert!(
            !has("prop::a::parse") && !has("prop::latest::two") && !has("prop::a::my_tests2::f")
        );
    }
}
