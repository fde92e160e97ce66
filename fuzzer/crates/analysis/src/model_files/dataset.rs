//! Opens datasets for the commands that learn, and explains why a model cannot be trained on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ahash::AHashMap;
use anyhow::{Context, Result, anyhow, bail, ensure};
use oraclefuzz_base::display::{count, counted, show_path};
use oraclefuzz_base::notices::{note, warn};
use oraclefuzz_learned::{
    CodeMap, Error, Example, Examples, Family, Features, Intake, Pedigree, Probes, Reason, Recipe,
    Translation,
};
use oraclefuzz_trace::dataset::{Manifest, Places, Reader, Row};
use oraclefuzz_trace::{Label, LineHashes, Observation};

/// One of the folders that a [`Dataset`] is read from.
struct Part {
    reader: Reader,
    /// The way from its build's ids to those of the whole.
    translation: Option<Translation>,
}

/// One or more datasets whose rows have been turned into learning features. All rows have the ids of one build.
pub struct Dataset {
    /// The last part is the one whose build that is, unless the dataset was opened beside another.
    parts: Vec<Part>,
    /// The examples that were read, and counts of the rows that were left out.
    pub read: Examples,
    pub places: Places,
    pub lines: LineHashes,
    pub probes: Probes,
    /// The datasets' paths, as messages show them.
    name: String,
}

/// Returns the ways in which `row` fails. `causes` are those of its dataset.
pub fn reasons(row: &Row, causes: &BTreeMap<String, String>) -> Vec<Reason> {
    row.failed
        .iter()
        .cloned()
        .map(Reason::Oracle)
        .chain(causes.get(&row.id).cloned().map(Reason::Cause))
        .collect()
}

/// Refuses two datasets whose runs cannot be compared.
fn check_comparable(one: &Manifest, other: &Manifest) -> Result<()> {
    let [own, theirs] = [one, other].map(|it| &it.provenance);
    ensure!(
        own.target == theirs.target,
        "the datasets are of different targets, {:?} and {:?}",
        own.target,
        theirs.target
    );
    ensure!(
        own.max_edges == theirs.max_edges,
        "the datasets cut traces at {} and at {} edges; export them alike",
        own.max_edges,
        theirs.max_edges
    );
    Ok(())
}

/// Says how many of the edges in `places`, which are those of the dataset in `folder`, were found again in another build.
fn note_matching(folder: &Path, places: &Places, translation: &Translation) {
    note(format_args!(
        "{} is of another build, and {} of its {} were matched by their places in the source.",
        show_path(folder),
        count(translation.edges.len() as u64),
        counted(places.edges.len() as u64, "edge")
    ));
}

impl Dataset {
    /// Reads the datasets in `folders` as one, which has the ids of the last one's build. Code that only the others have gets
    /// further ids.
    pub fn open(folders: &[PathBuf], intake: Intake) -> Result<Self> {
        let readers = folders.iter().map(|it| Reader::open(it)).collect::<Result<Vec<_>, _>>()?;
        let last = readers.last().context("no dataset is named")?;
        let (manifest, mut places, mut lines) =
            (last.manifest.clone(), last.places()?, last.line_hashes()?);
        // Datasets of one build have the same ids, so their tables are simply joined.
        let is_own = |it: &Reader| it.manifest.provenance.build_id == manifest.provenance.build_id;
        for reader in readers.iter().rev().skip(1).filter(|it| is_own(it)) {
            let Places { edges, sites } = reader.places()?;
            places.edges.extend(edges);
            places.sites.extend(sites);
            lines.extend(reader.line_hashes()?);
        }
        let mut parts = Vec::new();
        for (folder, reader) in folders.iter().zip(readers) {
            check_comparable(&reader.manifest, &manifest)?;
            let mut translation = None;
            if !is_own(&reader) {
                let (theirs, their_lines) = (reader.places()?, reader.line_hashes()?);
                let matched = Translation::between(
                    &CodeMap::new(&theirs, &their_lines),
                    &CodeMap::new(&places, &lines),
                );
                note_matching(folder, &theirs, &matched);
                translation.insert(matched).adopt_the_rest(&theirs, &mut places);
                their_lines.into_iter().for_each(|(at, hash)| _ = lines.entry(at).or_insert(hash));
            }
            parts.push(Part { reader, translation });
        }
        Self::read(folders, parts, places, lines, intake)
    }

    /// Reads the dataset in `folder` as a model of this one would see it. Code that this dataset lacks is left out of the traces
    /// of another build.
    pub fn open_beside(&self, folder: &PathBuf, intake: Intake) -> Result<Self> {
        let reader = Reader::open(folder)?;
        check_comparable(self.manifest(), &reader.manifest)?;
        let (mut places, mut translation) = (reader.places()?, None);
        if reader.manifest.provenance.build_id != self.manifest().provenance.build_id {
            let [theirs, own] = [(&places, &reader.line_hashes()?), (&self.places, &self.lines)]
                .map(|it| CodeMap::new(it.0, it.1));
            note_matching(folder, &places, translation.insert(Translation::between(&theirs, &own)));
            places = self.places.clone();
        }
        Self::read(
            std::slice::from_ref(folder),
            vec![Part { reader, translation }],
            places,
            LineHashes::new(),
            intake,
        )
    }

    /// Returns the manifest of the last of the datasets.
    pub fn manifest(&self) -> &Manifest {
        &self.parts[self.parts.len() - 1].reader.manifest
    }

    /// Reads the rows again, and passes `take` the run of each of `examples` with that example's position.
    pub fn each_run_of(
        &self,
        examples: &[&Example],
        mut take: impl FnMut(usize, &Observation) -> Result<()>,
    ) -> Result<()> {
        let mut wanted = AHashMap::<_, Vec<usize>>::new();
        examples
            .iter()
            .enumerate()
            .for_each(|(at, it)| wanted.entry(it.identity()).or_default().push(at));
        for Part { reader, translation } in &self.parts {
            let mut rows = reader.rows()?;
            while let Some(row) = (!wanted.is_empty()).then(|| rows.next()).flatten() {
                let mut run = row?.run;
                translation.iter().for_each(|it| it.apply(&mut run));
                wanted
                    .remove(&Example::identity_of(&run))
                    .into_iter()
                    .flatten()
                    .try_for_each(|at| take(at, &run))?;
            }
        }
        Ok(())
    }

    /// Reads the rows, and tells the user about those that were left out or may mislead a model.
    fn read(
        folders: &[PathBuf],
        parts: Vec<Part>,
        places: Places,
        lines: LineHashes,
        intake: Intake,
    ) -> Result<Self> {
        let (readers, mut probes) =
            (Vec::from_iter(parts.iter().map(|it| &it.reader)), Probes::default());
        let causes = readers.iter().map(|it| it.causes()).collect::<Result<Vec<_>, _>>()?;
        let read = Examples::read_all(&readers, intake, |nth, row| {
            parts[nth].translation.iter().for_each(|it| it.apply(&mut row.run));
            if !row.cut_short {
                probes.add(&row.run);
            }
            reasons(row, &causes[nth])
        })?;
        read.warning.iter().for_each(warn);
        let name = Vec::from_iter(folders.iter().map(show_path)).join(" and ");
        let dataset = Self { parts, read, places, lines, probes, name };
        let (name, Examples { examples, cut_short, surplus, .. }) = (&dataset.name, &dataset.read);
        if examples.is_empty() {
            return Err(dataset.explain(Error::Empty));
        } else if !dataset.parts.iter().all(|it| it.reader.manifest.scoped) {
            warn(format_args!(
                "{name} is unscoped: its harness never calls `subject`, so a reference's edges may give the labels \
                 away, and a model may learn those and not the bug"
            ));
        }
        if let strays @ 1.. =
            dataset.read.edges.iter().filter(|it| !dataset.places.edges.contains_key(it)).count()
        {
            warn(format_args!(
                "the traces of {name} have {} that its edge table lacks",
                counted(strays as u64, "edge")
            ));
        }
        if *cut_short > 0 {
            note(format_args!(
                "Left out {} that a panic or a fault cut short.",
                counted(*cut_short, "run")
            ));
        }
        if *surplus > 0 {
            let (taken, all) =
                (count(examples.len() as u64), count(examples.len() as u64 + surplus));
            note(format_args!(
                "Took a uniform sample of {taken} of its {all} rows; --max-rows sets that limit."
            ));
        }
        Ok(dataset)
    }

    /// Returns `error` as a message that also mentions the rows that were left out, which may be
    /// its cause.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let (name, Examples { examples, unknown, cut_short, .. }) = (&self.name, &self.read);
        if examples.is_empty() && unknown + cut_short == 0 {
            return anyhow!("{name} is empty: it has no rows");
        }
        let mut message = format!("cannot learn from {name}: {error}");
        if matches!(error, Error::Empty | Error::OneLabel { .. } | Error::TooFew(_)) {
            if *cut_short > 0 {
                message += &format!(
                    "\n{} that a panic or a fault cut short were left out, since their length gives their label \
                     away; --keep-cut-short keeps them",
                    counted(*cut_short, "run")
                );
            }
            if *unknown > 0 {
                message += &format!(
                    "\n{} are labelled unknown; `review` lets you label them, and `export --against` another version",
                    counted(*unknown, "row")
                );
            }
            if *unknown > 0 || matches!(error, Error::OneLabel { label: Label::Pass, .. }) {
                message += "
`train --model novelty` needs no label, and `train --model approximator` no failing run";
            }
        }
        anyhow!(message)
    }

    /// Returns `recipe` without the learning features that the rows lack. It is an error if the
    /// user asked for one of the lacking features by name.
    pub fn narrow(&self, recipe: Recipe) -> Result<Recipe> {
        let features = recipe.features.without(self.read.lacking);
        if features != recipe.features && recipe.features != Features::ALL {
            bail!(lacks(&self.name, recipe.features.without(features)));
        }
        Ok(Recipe { features, ..recipe })
    }
}

/// Returns the message for a dataset whose rows lack the field that `features` are computed from.
pub fn lacks(dataset: &str, features: Features) -> String {
    let field = if features.has(Family::Operands) { "operands" } else { "outputs" };
    format!(
        "{dataset} has rows without `{field}`, which the features {features} need; export it without --no-{field}"
    )
}

/// Returns the target and build that a model belongs to if it is trained on this dataset.
pub fn pedigree(Manifest { provenance, .. }: &Manifest) -> Pedigree {
    Pedigree {
        target: provenance.target.clone(),
        build_id: provenance.build_id.clone(),
        max_edges: provenance.max_edges,
    }
}
