//! Writes a harness for a crate from its public API, for `auto`.
//!
//! The generator only guesses at trait bounds and lifetimes. It writes its best line for each call, and the compiler's
//! errors say which lines must give way to their alternatives.

mod api;
mod call;
mod compiler;
mod data;
mod functions;
mod harness_file;
mod laws;
mod lines;
mod offers;
mod rustdoc;
mod scope;
mod subject;
mod ty;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::notices::note;

use self::api::Api;
pub use self::call::Origin;
use self::functions::Functions;
pub use self::functions::Public;
use self::harness_file::HarnessFile;
use self::offers::Offers;
use self::subject::Subject;
use crate::build::lay_out;
use crate::fuzz_package::{Target, nearest_fuzz_folder, read_package};
use crate::scaffold::{self, crate_around, library_of};

/// A generated harness that the compiler has accepted.
#[derive(Debug)]
pub struct Generated {
    pub target: Target,
    /// The subject's functions, by their paths. One that has no line in the harness says why.
    pub functions: BTreeMap<String, Public>,
    subject: Subject,
    api: Api,
    all: Functions,
    file: HarnessFile,
    against: Option<String>,
    _lock: EditLock,
}

/// Returns the libraries of the workspace, if the current folder is in no package and the fuzz package has not just one subject.
pub fn members_around(folder: Option<&Path>) -> Result<Vec<String>> {
    let Some(root) = crate_around()?.filter(|_| !subject::is_implied(folder)) else {
        return Ok(Vec::new());
    };
    let (workspace, own) = read_package(&root)?;
    let libraries =
        workspace.packages.iter().filter(|it| own.is_none() && library_of(it).is_some());
    Ok(libraries.map(|it| it.name.to_string()).collect())
}

/// Works like [`harness`], for one of several packages. If that fails, a package that is new to the fuzz package is taken
/// out again, because no target would build beside a dependency that does not.
pub fn harness_among_others(
    folder: Option<&Path>,
    work_folder: Option<&Path>,
    package: &str,
    against: Option<&str>,
) -> Result<Generated> {
    let fuzz = || folder.map(Path::to_owned).or_else(nearest_fuzz_folder);
    let earlier = fuzz().map(|it| scaffold::dependencies(&it)).unwrap_or_default();
    harness(folder, work_folder, Some(package), against).or_else(|error| {
        let target = subject::target_name(package, against.is_some());
        fuzz().map_or(Ok(()), |it| scaffold::withdraw(&it, &earlier, &target))?;
        Err(error)
    })
}

/// Writes the harness for `package`, or brings it up to date. A fuzz package is created if there is none. With `against`, the
/// harness is one for comparing, which also compiles on that version.
pub fn harness(
    folder: Option<&Path>,
    work_folder: Option<&Path>,
    package: Option<&str>,
    against: Option<&str>,
) -> Result<Generated> {
    let (project, name, subject) = Subject::find(folder, package, against.is_some())?;
    let target = project.target(&name, work_folder)?;
    let _lock = EditLock::on_folder(&target.store_folder().with_extension("auto"))?;
    note(format_args!("Reading the public API of {}.", subject.title));
    let (doc, stamp) = compiler::document(&target, &subject)?;
    let api = Api::new(doc, &subject.name, subject.dependencies.keys().cloned().collect());
    let file = HarnessFile::open(&target, format!("{} {stamp}", env!("CARGO_PKG_VERSION")))?;
    let all = Functions::of(&api);
    let (functions, against) = (BTreeMap::new(), against.map(str::to_owned));
    let mut generated = Generated { target, functions, subject, api, all, file, against, _lock };
    note(format_args!("Writing {}.", show_path(generated.file.path())));
    generated.settle("check")?;
    Ok(generated)
}

impl Generated {
    /// Returns the name and the version of the subject's package.
    pub fn package(&self) -> &str {
        &self.subject.title
    }

    /// Returns what the subject only re-exports, each with its path in the crate that defines it.
    pub fn re_exports(&self) -> &BTreeMap<String, String> {
        &self.api.foreign
    }

    pub fn harness(&self) -> &Path {
        self.file.path()
    }

    /// Returns the file of the harness's lessons.
    pub fn lessons(&self) -> PathBuf {
        harness_file::lessons_of(self.file.path())
    }

    /// Takes out the lines that fail only when code is generated, as one does that breaks a `const` assertion. Returns whether there were any.
    pub fn repair(&mut self) -> Result<bool> {
        self.settle("build")
    }

    /// Writes the best lines that have not been refused, until `cargo VERB` accepts them all. Returns whether any was refused.
    fn settle(&mut self, verb: &str) -> Result<bool> {
        for round in 0.. {
            if std::mem::replace(&mut self.api.misplaced, self.file.misplaced_items())
                != self.api.misplaced
            {
                self.all = Functions::of(&self.api);
            }
            let offers = Offers::new(&self.api, &self.all, self.against.is_some(), |line| {
                self.file.refusal(line)
            });
            self.subject.add_dependencies(
                &self.target.project,
                offers.entries.iter().chain(&offers.types).map(|it| it.text.as_str()),
            )?;
            self.file.write(&offers)?;
            let mut errors = compiler::errors(&self.target, &self.target.project.folder, verb)?;
            if let Some(against) = self.against.as_ref().filter(|_| errors.is_empty()) {
                errors =
                    compiler::errors(&self.target, &lay_out(&self.target.project, against)?, verb)?;
                errors
                    .iter_mut()
                    .for_each(|it| it.message.insert_str(0, harness_file::IN_OTHER_VERSION));
            }
            let Some(first) = errors.first() else {
                self.functions = offers.functions;
                return Ok(round > 0);
            };
            if errors
                .iter()
                .filter(|error| {
                    error.lines.iter().any(|&line| self.file.refuse(line, &error.message))
                })
                .count()
                == 0
            {
                bail!(
                    "{} does not compile, and no line that `auto` wrote is at fault:\n{}",
                    show_path(self.file.path()),
                    first.rendered.trim_end()
                );
            }
        }
        unreachable!("each round refuses one of finitely many lines")
    }
}
