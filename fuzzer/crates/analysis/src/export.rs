//! Writes a dataset by tracing inputs in the present build. The inputs come from a campaign or from
//! an older dataset.

mod causes;
mod id_matching;
mod labeller;
mod mutant_rows;
mod options;
mod quota;

use ahash::AHashMap;
use anyhow::{Result, anyhow, ensure};
use oraclefuzz_base::display::{count, counted};
use oraclefuzz_base::notices::warn;
use oraclefuzz_feedback::{Reservoir, sampling};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::isolating_if_needed;
use oraclefuzz_runner::tracer::{Detail, Tracer};
use oraclefuzz_store::campaign_inputs::{self, Candidate};
use oraclefuzz_store::database::{Finding, Store};
use oraclefuzz_trace::dataset::{
    Additions, Encoding, FullRow, LabelSource, Manifest, Origin, Provenance, Reader, Row, Sampling,
    Writer, input_id,
};
use oraclefuzz_trace::{DEFAULT_MAX_EDGES, Error, Label, PerLabel};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::causes::Causes;
use self::labeller::{Labeller, allows};
pub use self::options::{Options, Selection};

/// Seeds the hash by which rows are drawn, and which is used for nothing else. If rows were drawn
/// by their ids or their order, the label that is thinned more would have lower ids or come
/// earlier, and that would give the label away.
const DRAW_SEED: u64 = 0x6472_6177;

/// Writes the dataset and returns its manifest. `progress` is given the number of inputs that are
/// done, and their total.
pub fn export(
    target: &Target,
    built: &Built,
    store: Option<&Store>,
    options: &Options,
    progress: impl Fn(usize, usize),
) -> Result<Manifest> {
    let findings = store.map(Store::findings).transpose()?.unwrap_or_default();
    if let Some(Finding { id, .. }) = findings.iter().find(|it| !it.fixed && !it.earlier.is_empty())
    {
        warn(format_args!(
            "the finding {id} needs earlier inputs, so the subject keeps state between runs; each input is run in a \
             fresh process, which is slower"
        ));
        return write(target, built, store, options, true, progress);
    }
    isolating_if_needed(|is_isolated| write(target, built, store, options, is_isolated, &progress))
}

/// Makes one attempt at the export. If `is_isolated` is set, each input runs in a fresh process.
fn write(
    target: &Target,
    built: &Built,
    store: Option<&Store>,
    options: &Options,
    is_isolated: bool,
    progress: impl Fn(usize, usize),
) -> Result<Manifest> {
    ensure!(
        options.mutants.is_some() || !options.selection.origin.contains(&Origin::Mutant),
        "rows of the origin mutant are made on request; name their package, as in --mutants NAME"
    );
    let older = options.from.as_deref().map(Reader::open).transpose()?;
    let like = older.as_ref().map(|it| &it.manifest);
    let is_usual = options.max_edges == DEFAULT_MAX_EDGES;
    let max_edges =
        like.filter(|_| is_usual).map_or(options.max_edges, |it| it.provenance.max_edges);
    let detail = Detail {
        max_edges,
        operands: options.operands && like.is_none_or(|it| it.operands),
        outputs: options.outputs && like.is_none_or(|it| it.outputs),
    };
    let encoding = options.encoding.or(like.map(|it| it.encoding)).unwrap_or_default();
    ensure!(
        options.part_rows.is_none() || options.encoding.is_none() || encoding == Encoding::Parquet,
        "--part-rows writes Parquet, and no other --format"
    );
    let matrices = like
        .filter(|_| options.matrices.is_empty())
        .map_or(&options.matrices, |it| &it.matrices)
        .clone();
    let mut exporter = Exporter {
        tracer: Tracer::start(built, detail, is_isolated)?,
        writer: start_writer(options, encoding)?,
        unstable: 0,
    };
    let (sampling, selection, against) = match older {
        Some(older) => {
            exporter.retrace(&older, &target.name, progress)?;
            let Provenance { sampling, selection, against, .. } = older.manifest.provenance;
            (sampling, selection, against)
        }
        None => {
            let mut causes = Causes::of(target, built, store)?;
            let mut selection = serde_json::to_value(&options.selection)?;
            if let ids @ [_, ..] = &causes.ids()[..] {
                selection["causes"] = serde_json::to_value(ids)?;
                exporter.writer.expect_causes()?;
            }
            let sampling = exporter.trace_campaign(
                target,
                built,
                store,
                &options.selection,
                &mut causes,
                progress,
            )?;
            if let Some(package) = &options.mutants {
                let (Exporter { tracer, writer, .. }, wanted) =
                    (&mut exporter, options.mutant_count);
                let write = |row| Ok(writer.write(&row)?);
                let notes = mutant_rows::add(target, built, (package, wanted), tracer, write)?;
                if notes.len() < wanted {
                    let found = counted(notes.len() as u64, "mutant");
                    warn(format_args!("only {found} gave a wrong answer without a crash"));
                }
                selection["mutants"] = serde_json::to_value(notes)?;
            }
            (sampling, selection, built.setup.against.clone())
        }
    };
    exporter.tracer.replayer.warnings.iter().for_each(warn);
    let (target, build_id, unstable) =
        (target.name.clone(), built.library.id.clone(), exporter.unstable);
    let provenance =
        Provenance { target, build_id, max_edges, sampling, selection, against, unstable };
    Ok(exporter.writer.finish(&exporter.tracer.locator, provenance, &matrices)?)
}

fn start_writer(options: &Options, encoding: Encoding) -> Result<Writer> {
    let writer = match options.part_rows {
        Some(rows) => Writer::in_parts(&options.out, rows),
        None => Writer::create(&options.out, encoding),
    };
    writer.map_err(|error| match error {
        Error::NotADataset(_) | Error::Malformed { .. } => {
            anyhow!("{error}; nothing there is overwritten, so name a new or empty folder")
        }
        error => error.into(),
    })
}

/// An export in progress.
struct Exporter {
    tracer: Tracer,
    writer: Writer,
    /// The number of inputs that were left out because their outputs vary, so that another version
    /// cannot label them.
    unstable: u64,
}

impl Exporter {
    /// Traces the inputs of the `older` dataset again. The rows keep their stored labels, and any
    /// fields that a user has added.
    fn retrace(
        &mut self,
        older: &Reader,
        target: &str,
        progress: impl Fn(usize, usize),
    ) -> Result<()> {
        let theirs = &older.manifest.provenance.target;
        ensure!(
            theirs == target,
            "that dataset is of the target {theirs:?}, and not of {target:?}"
        );
        self.writer.continue_from(older)?;
        if let added @ [_, ..] = &older.fields_added_to_places()?[..] {
            warn(format_args!(
                "the tables of edges and sites are made anew for this build, without your fields {added:?}"
            ));
        }
        let (mut rows, mut disputed, mut of_mutants) = (older.full_rows()?, 0, 0);
        for (done, row) in rows.by_ref().enumerate() {
            progress(done, older.manifest.rows as usize);
            let FullRow { row, additions } = row?;
            if row.origin == Origin::Mutant {
                of_mutants += 1;
                continue;
            }
            let (replayed, run) = self.tracer.observe(&row.run.input)?;
            let is_opposite = matches!(
                [row.label, replayed.label],
                [Label::Pass, Label::Fail] | [Label::Fail, Label::Pass]
            );
            disputed += u64::from(is_opposite && row.label_source == LabelSource::Oracle);
            self.writer
                .write_with(&Row { run, cut_short: replayed.cut_short, ..row }, &additions)?;
        }
        rows.warning().into_iter().for_each(warn);
        if of_mutants > 0 {
            let rows = counted(of_mutants, "row");
            warn(format_args!("left out {rows} of mutants, which only --mutants can make again"));
        }
        if disputed > 0 {
            warn(format_args!(
                "in this build the oracles give {} the opposite of its stored label, which is kept; without \
                 --from, `export` labels afresh",
                counted(disputed, "row")
            ));
        }
        Ok(())
    }

    /// Writes a row for each selected input of the campaign. Returns how the campaign's runs were
    /// sampled.
    fn trace_campaign(
        &mut self,
        target: &Target,
        built: &Built,
        store: Option<&Store>,
        selection: &Selection,
        causes: &mut Causes<'_>,
        progress: impl Fn(usize, usize),
    ) -> Result<Sampling> {
        let summary = store.map(Store::summary).transpose()?.unwrap_or_default();
        let mut labeller = Labeller::new(built, store, &summary, selection, &self.tracer.replayer)?;
        let all = campaign_inputs::of(target, store)?;
        ensure!(
            !all.is_empty(),
            "there is nothing to export yet; first do `{}`",
            target.command("run", &[])
        );
        let drawn = AHashMap::from_iter(
            all.iter().filter_map(Candidate::drawn_as).map(|(label, key)| (key, label)),
        );
        let sizes =
            PerLabel::from_fn(|label| drawn.values().filter(|it| **it == label).count() as f64);
        let mut candidates = campaign_inputs::shuffled(
            all.iter().filter(|it| allows(&selection.origin, |origin| *origin == it.origin)),
        );
        let mut scales = PerLabel::from_fn(|_| 1.0);
        if selection.size.is_some() || selection.failing_rate.is_some() {
            scales = self.thin_out(&mut candidates, &labeller, selection, &progress)?;
        }
        let total = candidates.len();
        for (done, candidate) in candidates.into_iter().enumerate() {
            progress(done, total);
            let Some(input) = candidate.read() else {
                continue;
            };
            let (replayed, run) = self.tracer.observe(&input)?;
            if labeller.is_unstable(&input, &replayed) {
                self.unstable += 1;
            } else if let Some(row) = labeller.label(candidate, &input, &replayed) {
                labeller.note_if_stale(&input, &replayed);
                let stands_for =
                    |&label: &Label| summary.runs[label] as f64 / sizes[label] * scales[row.label];
                let weight = drawn.get(&Reservoir::<()>::key(&input)).map_or(0.0, stands_for);
                let cause =
                    causes.of_run(&input, &replayed)?.map(|id| Additions::cause(&id.to_string()));
                self.writer.write_with(
                    &Row { id: input_id(&input), weight, run, ..row },
                    &cause.unwrap_or_default(),
                )?;
            }
        }
        labeller.warn_of_stale(target);
        Ok(Sampling { capacity: summary.sample_capacity(), ..sampling(summary.runs) })
    }

    /// Reduces `candidates` to a uniform sample of each label, of the selected size and failing
    /// rate. Returns, for each label, how many rows one kept row stands for.
    fn thin_out(
        &mut self,
        candidates: &mut Vec<&Candidate<'_>>,
        labeller: &Labeller<'_>,
        selection: &Selection,
        progress: impl Fn(usize, usize),
    ) -> Result<PerLabel<f64>> {
        let mut draws = PerLabel::<Vec<(u64, usize)>>::default();
        for (at, candidate) in candidates.iter().enumerate() {
            progress(at, candidates.len());
            let Some(input) = candidate.read() else {
                continue;
            };
            let replayer = &mut self.tracer.replayer;
            // Tracing runs the input again, and only a second run shows that its outputs are
            // unstable.
            let replayed = if labeller.compares {
                replayer.trace(&input)?.run
            } else {
                replayer.run(&input)?
            };
            if labeller.is_unstable(&input, &replayed) {
                self.unstable += 1;
            } else if let Some(row) = labeller.label(candidate, &input, &replayed) {
                draws[row.label].push((xxh3_64_with_seed(&input, DRAW_SEED), at));
            }
        }
        let available = PerLabel::from_fn(|label| draws[label].len() as u64);
        let quota = quota::of(available, selection.size, selection.failing_rate)?;
        if let Some(size) = selection.size.filter(|&size| size > quota.total()) {
            let (size, rows) = (count(size), counted(quota.total(), "row"));
            warn(format_args!(
                "the campaign has inputs for only {rows} of {size}; `run --sample N` keeps more"
            ));
        }
        let mut is_kept = vec![false; candidates.len()];
        for label in Label::ALL {
            draws[label].sort_unstable();
            draws[label].iter().take(quota[label] as usize).for_each(|&(_, at)| is_kept[at] = true);
        }
        let mut is_kept = is_kept.into_iter();
        candidates.retain(|_| is_kept.next() == Some(true));
        Ok(PerLabel::from_fn(|label| available[label] as f64 / quota[label].max(1) as f64))
    }
}
