//! Turns a suite towards the lines that have changed since a git revision, and says which of them no input ran.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ahash::AHashSet;
use anyhow::{Context, Result};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::formats::diff::changed_lines;
use oraclefuzz_campaign::suite::Member;
use oraclefuzz_project::build::git;
use oraclefuzz_runner::replayer::Replayer;

use crate::coverage::meter::Meter;
use crate::coverage::uncompiled::{self, root_of};
use crate::coverage::{Line, Lines};

/// The factor on the time of a target with an input that runs a changed line.
const REACHING: f64 = 16.0;
/// The extensions of the files that can hold changed code.
const SOURCES: [&str; 10] = ["rs", "c", "h", "cc", "cpp", "cxx", "hpp", "hh", "hxx", "inc"];

/// The lines that have changed, and what the inputs have done with those that have code.
#[derive(Debug)]
pub struct Changes {
    changed: BTreeMap<PathBuf, BTreeSet<u32>>,
    /// The changed lines that have code in a build that has been measured.
    pub lines: BTreeMap<PathBuf, Lines>,
    /// All lines of the changed files that have code in such a build. Their counts are not used.
    code: BTreeMap<PathBuf, Lines>,
    /// The root files of the Rust libraries in those builds.
    roots: BTreeSet<PathBuf>,
}

impl Changes {
    /// Compares the files of the repository around `folder` with the last commit that `revision` and `HEAD` share. A file
    /// that git does not track yet has changed as a whole.
    pub fn since(folder: &Path, revision: &str) -> Result<Self> {
        let top = PathBuf::from(
            git(folder, &["rev-parse", "--show-toplevel"])
                .context("--in-diff needs a git repository")?,
        );
        let commit = git(&top, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .with_context(|| format!("{revision:?} is no revision of this repository; a shallow clone may have to fetch it"))?;
        // A shallow clone may not know what the two share.
        let base = git(&top, &["merge-base", &commit, "HEAD"]).unwrap_or(commit);
        let flags = [
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--no-prefix",
            "--submodule=diff",
            "--unified=1",
        ];
        let diff = git(&top, &[&flags[..], &[&base, "--"]].concat())?;
        let mut changed = BTreeMap::from_iter(
            changed_lines(diff.as_bytes())?
                .into_iter()
                .map(|(name, lines)| (top.join(name), lines)),
        );
        let is_source =
            |file: &Path| SOURCES.iter().any(|it| file.extension() == Some(it.as_ref()));
        for file in git(&top, &["ls-files", "-z", "--others", "--exclude-standard"])?
            .split('\0')
            .map(|it| top.join(it))
        {
            let text =
                is_source(&file).then(|| std::fs::read(&file).ok()).flatten().unwrap_or_default();
            changed.insert(
                file,
                (1..).zip(text.split(|&byte| byte == b'\n')).map(|it| it.0).collect(),
            );
        }
        let sources = changed.into_iter().filter(|(file, _)| is_source(file));
        let changed =
            sources.filter_map(|(file, lines)| Some((file.canonicalize().ok()?, lines))).collect();
        Ok(Self { changed, lines: BTreeMap::new(), code: BTreeMap::new(), roots: BTreeSet::new() })
    }

    /// Sets the priority of `member` by whether its inputs run changed lines, and its focus on the inputs that do.
    pub fn steer(&mut self, member: &mut Member, deadline: &Deadline) -> Result<()> {
        let (mut reaching, mut others) = (Vec::new(), Vec::new());
        let has_changed_file = self.measure(member, deadline, |input, reaches| {
            if reaches { &mut reaching } else { &mut others }.push(input.to_vec());
        })?;
        member.priority =
            if reaching.is_empty() { f64::from(u8::from(has_changed_file)) } else { REACHING };
        if reaching.is_empty() || others.is_empty() {
            return Ok(());
        }
        // The fuzzed build has other edges. Those that only reaching inputs take stand for the changed lines there.
        let mut replayer = Replayer::until(&member.built, deadline.clone())?;
        let mut edges_of = |inputs: &[Vec<u8>]| {
            let mut edges = AHashSet::new();
            for input in inputs {
                edges.extend(
                    replayer.cover(input)?.iter().flat_map(|it| &it.features).map(|it| it.edge()),
                );
            }
            anyhow::Ok(edges)
        };
        member.settings.focus = Vec::from_iter(&edges_of(&reaching)? - &edges_of(&others)?);
        Ok(())
    }

    /// Runs the inputs of `member`, and notes the changed lines that they run. `visit` is told whether an input runs any.
    /// Returns whether the build has code of a changed file.
    pub fn measure(
        &mut self,
        member: &Member,
        deadline: &Deadline,
        visit: impl FnMut(&[u8], bool),
    ) -> Result<bool> {
        let mut meter = Meter::start(&member.target, &member.built, deadline)?;
        self.roots.extend(meter.files().into_iter().filter_map(root_of));
        meter.keep_files(|file| self.changed.contains_key(file));
        if meter.lines().next().is_none() {
            return Ok(false);
        }
        for (file, number, line) in meter.lines() {
            self.code.entry(file.to_owned()).or_default().insert(number, line);
        }
        meter.keep_lines(|file, line| self.changed.get(file).is_some_and(|it| it.contains(&line)));
        if meter.lines().next().is_some() {
            meter.run_campaign(&member.target, visit)?;
        }
        for (file, number, Line { inputs, judged }) in meter.lines() {
            let known = self.lines.entry(file.to_owned()).or_default().entry(number).or_default();
            (known.inputs, known.judged) = (known.inputs.max(inputs), known.judged.max(judged));
        }
        Ok(true)
    }

    /// Adds the changed lines of the Rust functions that no build has compiled, since no input ran those either.
    pub fn add_uncompiled(&mut self) {
        let mut all = self.code.clone();
        let changed = BTreeSet::from_iter(self.changed.keys().filter_map(|file| root_of(file)));
        self.roots.intersection(&changed).for_each(|root| uncompiled::add(root, &mut all));
        for (file, lines) in all {
            for &number in lines
                .keys()
                .filter(|it| self.changed.get(&file).is_some_and(|changed| changed.contains(it)))
            {
                self.lines.entry(file.clone()).or_default().entry(number).or_default();
            }
        }
    }

    /// Returns the changed files of which no measured build has any code.
    pub fn unbuilt_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed
            .keys()
            .filter(|file| !self.code.contains_key(*file) && !self.lines.contains_key(*file))
    }
}
