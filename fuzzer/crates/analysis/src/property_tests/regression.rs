//! Keeps the failure of a property test failing under plain `cargo test`.
//!
//! bolero and `target!` replay saved inputs, so the input is saved for them. For the other frameworks, the test gets a
//! copy with the failing values written out. Either is first tried in a copy of the workspace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz::__private::SAVED_INPUTS;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::{quote, show_path};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::build::{PlainTest, run_changed};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::fuzz_package::tests::Test;
use oraclefuzz_store::database::{Cause, Store};

use super::pinning::{Case, Function};

/// A change to the user's package that has been seen to fail.
#[derive(Debug)]
pub struct Regression {
    pub path: PathBuf,
    /// All that the file is to hold.
    contents: Vec<u8>,
    /// The source of the new test, unless an input is saved for the old one.
    pub source: Option<String>,
    /// The shell command that runs the test.
    pub command: String,
}

impl Regression {
    /// Works out the change for `cause`, and writes nothing yet. A new test is called `name`.
    pub fn of(
        target: &Target,
        test: &Test,
        setup: &Setup,
        store: &Store,
        cause: &Cause,
        name: &str,
    ) -> Result<Self> {
        ensure!(
            cause.caveat.is_none(),
            "{} is flaky or needs earlier inputs, so its test could not be relied on",
            cause.id
        );
        let whole = store
            .cause_input(&cause.id, &cause.smallest.input_id)
            .context("its input is lost; `triage` makes it again")?;
        let (nth, input, decoded) =
            match (test.properties.len(), &whole[..], &*cause.smallest.decoded) {
                (count @ 2.., input, decoded) => (
                    usize::from(input.first().copied().unwrap_or(0)) % count,
                    input.get(1..).unwrap_or_default(),
                    decoded.split_once(' ').map_or(decoded, |it| it.1),
                ),
                (_, input, decoded) => (0, input, decoded),
            };
        let case = Case { test, nth, input, decoded };
        let mut last_error = String::new();
        for (change, path) in changes(&case, &cause.id.to_string(), name)? {
            let flags = target
                .feature_flags(&setup.features)
                .into_iter()
                .chain(setup.release.then(|| "--release".into()));
            let words = ["-p", &test.binary.package, &test.binary.flag()]
                .map(String::from)
                .into_iter()
                .chain(flags);
            let words = words.chain(["--".into(), "--exact".into(), path.clone()]);
            let command = format!(
                "cargo test{}",
                String::from_iter(words.map(|it| format!(" {}", quote(&it))))
            );
            match run_changed(target, setup, test, (&change.path, &change.contents), &path)? {
                PlainTest::Failed(_) => return Ok(Self { command, ..change }),
                PlainTest::Passed => {
                    bail!("the case passes under plain `cargo test`, so nothing was written")
                }
                PlainTest::DoesNotCompile(errors) if last_error.is_empty() => {
                    last_error = format!("{}\n{errors}", change.source.unwrap_or_default());
                }
                PlainTest::DoesNotCompile(_) => {}
            }
        }
        bail!(
            "this test does not compile, perhaps because a value has private fields; with a fix by hand, it may:\n{last_error}"
        )
    }

    pub fn write(&self) -> Result<()> {
        write_whole(&self.path, &self.contents, Durability::PowerCut)
    }
}

/// Returns the changes to try, the plainest first, each with the path of the test that it should make fail.
fn changes(case: &Case<'_>, id: &str, name: &str) -> Result<Vec<(Regression, String)>> {
    let test = case.test;
    let change = |path: &Path, contents: Vec<u8>, source| Regression {
        path: path.into(),
        contents,
        source,
        command: String::new(),
    };
    let folder = match &*test.properties[case.nth].framework {
        "oraclefuzz" => {
            Some(test.binary.folder.join(SAVED_INPUTS).join(test.path.replace("::", ".")))
        }
        "bolero" if test.path_in_crate() == "main" => Some(test.file.with_file_name("corpus")),
        "bolero" => Some(
            test.file
                .with_file_name("__fuzz__")
                .join(test.path_in_crate().replace("::", "__"))
                .join("corpus"),
        ),
        _ => None,
    };
    if let Some(folder) = folder {
        return Ok(vec![(
            change(&folder.join(id), case.input.to_vec(), None),
            test.path_in_crate().to_owned(),
        )]);
    }
    let saved = fs::read_to_string(&test.file)
        .with_context(|| format!("cannot read {}", show_path(&test.file)))?;
    ensure!(
        !saved.contains(&format!("fn {name}(")),
        "{} has a test {name} already",
        show_path(&test.file)
    );
    let (mark, text) = saved.split_at(if saved.starts_with('\u{feff}') { 3 } else { 0 });
    let function = Function::find(text, test)
        .context("a macro writes the test's function, so it cannot be copied")?;
    let path = test
        .path_in_crate()
        .rsplit_once("::")
        .map_or(name.to_owned(), |(module, _)| format!("{module}::{name}"));
    let mut all = Vec::new();
    for imports in [false, true] {
        let (mut whole, source) = function.with_copy(name, case, imports)?;
        if text.contains("\r\n") {
            whole = whole.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        all.push((change(&test.file, [mark, &whole].concat().into(), Some(source)), path.clone()));
    }
    Ok(all)
}
