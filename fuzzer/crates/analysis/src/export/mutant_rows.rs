//! Makes failing rows for a dataset from code mutants that give a wrong answer and do not crash.

use anyhow::{Result, ensure};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::escape;
use oraclefuzz_base::notices::note;
use oraclefuzz_learned::Translation;
use oraclefuzz_project::build::{self, Built, Speed};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::tracer::Tracer;
use oraclefuzz_runner::worker_link::child::DeadAtStart;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{LabelSource, Origin, Row, input_id, tracing_rank};

use super::id_matching::matched;
use crate::mutants::{self, Baseline, Case, Listing, Reach, Subject};

/// Besides the corpus, this many passing and this many `unknown` inputs of the fair sample are run
/// on the mutants.
const FAIR_SAMPLE_INPUTS: usize = 1000;
/// The most rows that one mutant gives.
const ROWS_PER_MUTANT: usize = 25;
/// The most passing inputs that are traced as well, to help match a mutant's edges with the
/// original's.
const MATCHING_INPUTS: usize = 25;
/// Once this many mutants of constants have given no row, the rest of them are skipped. Coverage
/// cannot tell whether such a mutant matters, and a crate may have thousands.
const MAX_FRUITLESS_CONSTANTS: usize = 30;

/// The manifest's record of a mutant that has given rows. The id of each of its rows ends with a
/// `-` and the mutant's id.
#[derive(Debug, serde::Serialize)]
pub struct MutantNote {
    id: String,
    name: String,
    rows: u64,
}

/// Passes `write` the rows of up to `wanted` mutants of `package`, and returns a record of each
/// mutant that gave any. The rows use the ids that edges and comparisons have in the `original`
/// build.
pub fn add(
    target: &Target,
    built: &Built,
    (package, wanted): (&str, usize),
    original: &mut Tracer,
    mut write: impl FnMut(Row) -> Result<()>,
) -> Result<Vec<MutantNote>> {
    let listing = Listing::of(Subject::find(target, built, Some(package))?, true, |_| true)?;
    let (inputs, deadline) = (mutants::inputs(target, FAIR_SAMPLE_INPUTS)?, Deadline::default());
    ensure!(
        !inputs.is_empty(),
        "there are no inputs yet; first do `{}`",
        target.command("run", &[])
    );
    let built = &Built { sanitized: None, ..built.clone() };
    let baseline = Baseline::of(built, inputs, &deadline)?;
    let reach = Reach::of(build::unoptimised(target, built), &listing, &baseline.cases, &deadline)?;
    let mut copy = listing.copy(target)?;
    copy.build(built, Speed::QuickToRun)?.expect_built()?;
    let (mut shuffled, mut notes) = (Vec::from_iter(&listing.mutants), Vec::new());
    shuffled.sort_by_cached_key(|mutant| tracing_rank(mutant.name().as_bytes()));
    let mut fruitless = 0;
    for mutant in shuffled {
        let mut cases =
            Vec::from_iter(reach.cases(mutant).into_iter().map(|at| &baseline.cases[at]));
        let is_constant = mutant.may_run_early();
        if notes.len() == wanted
            || cases.is_empty()
            || is_constant && fruitless == MAX_FRUITLESS_CONSTANTS
        {
            continue;
        }
        fruitless += usize::from(is_constant);
        let Some(faulty) = mutant.build(&mut copy, built, Speed::QuickToRun)? else { continue };
        let (faulty, is_isolated) =
            (baseline.with_short_timeout(faulty), original.replayer.is_isolated());
        let mut tracer = match Tracer::unaudited(&faulty, original.detail, is_isolated) {
            Err(error) if error.is::<DeadAtStart>() => continue,
            tracer => tracer?,
        };
        let id = mutant.id();
        cases.sort_by_cached_key(|case| tracing_rank(&[id.as_bytes(), &case.input].concat()));
        let rows = rows(&baseline, &cases, &mut tracer, original)?;
        if !rows.is_empty() {
            fruitless -= usize::from(is_constant);
            notes.push(MutantNote { id: id.clone(), name: mutant.name(), rows: rows.len() as u64 });
            note(format_args!("Mutant {} of {wanted}: {}", notes.len(), escape(&mutant.name())));
        }
        rows.into_iter()
            .try_for_each(|row| write(Row { id: format!("{}-{id}", row.id), ..row }))?;
    }
    Ok(notes)
}

/// Returns a row for each of the first `cases` on which the mutant fails an oracle or changes an
/// output. A case that panics is skipped, and a fault ends the search.
fn rows(
    baseline: &Baseline,
    cases: &[&Case],
    mutant: &mut Tracer,
    original: &mut Tracer,
) -> Result<Vec<Row>> {
    let (mut rows, mut passing) = (Vec::new(), Vec::new());
    for case in cases {
        let effect = baseline.effect(case, mutant.replayer.run(&case.input)?);
        if rows.len() == ROWS_PER_MUTANT || effect.crash.is_some_and(|kind| kind.is_fault()) {
            break;
        } else if effect.crash.is_some() {
            continue;
        } else if effect.oracles.is_empty() && effect.changed.is_empty() {
            passing.extend((passing.len() < MATCHING_INPUTS).then_some(&case.input));
            continue;
        }
        rows.push(Row {
            id: input_id(&case.input),
            label: Label::Fail,
            label_source: if effect.oracles.is_empty() {
                LabelSource::Version
            } else {
                LabelSource::Oracle
            },
            failed: effect.oracles.into_iter().collect(),
            origin: Origin::Mutant,
            run: mutant.observe(&case.input)?.1,
            ..Row::default()
        });
    }
    let mut theirs = Vec::from_iter(rows.iter().map(|row| row.run.clone()));
    for input in passing.into_iter().filter(|_| !rows.is_empty()) {
        theirs.push(mutant.observe(input)?.1);
    }
    let ours =
        theirs.iter().map(|run| Ok(original.observe(&run.input)?.1)).collect::<Result<Vec<_>>>()?;
    let [from, to] = [mutant, original].map(|it| it.locator.places());
    let edges = matched([&from.edges, &to.edges], [&theirs, &ours], |run| run.trace.edges.clone());
    let sites = matched([&from.sites, &to.sites], [&theirs, &ours], |run| {
        run.operands.iter().flatten().map(|it| it.site).collect()
    });
    let translation = Translation { edges, sites };
    rows.iter_mut().for_each(|row| translation.apply(&mut row.run));
    Ok(rows)
}
