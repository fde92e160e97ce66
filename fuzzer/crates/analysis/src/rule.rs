//! Says what a model has learned: as a short rule over its own features, and as checks over a harness's input and outputs.

use anyhow::{Result, ensure};
use oraclefuzz_base::notices::progress;
use oraclefuzz_learned::{Bits, FeatureRule, Model, Names, SavedModel, ShortRule};
use oraclefuzz_project::build::Built;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::invariant::Run;
use oraclefuzz_runner::tracer::{Detail, Tracer};
use oraclefuzz_store::campaign_inputs;
use oraclefuzz_store::database::Store;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::{Places, input_id};

use crate::mine::{HarnessSource, RuleChecks, checks_for};

/// What a model has learned.
pub struct Learned {
    /// The number of runs that the model judged, and the number that it suspects.
    pub runs: usize,
    pub suspected: usize,
    pub rule: Option<ShortRule<String>>,
    /// The rule as checks, or the reason why there are none.
    pub checks: Result<RuleChecks, String>,
}

/// Has a model judge up to `pool` of the campaign's runs, and looks for rules that give nearly the same verdicts. The model must
/// be of this build, or have been carried to it.
pub fn of(
    target: &Target,
    built: &Built,
    store: &Store,
    saved: &SavedModel,
    pool: usize,
) -> Result<Learned> {
    let detail = Detail { max_edges: saved.pedigree.max_edges, operands: true, outputs: true };
    let (mut tracer, all) =
        (Tracer::unaudited(built, detail, false)?, campaign_inputs::of(target, Some(store))?);
    let (mut inputs, mut examples, mut values, show) =
        (Vec::new(), Vec::new(), Vec::new(), progress("Tracing input"));
    let (labels, mut passed) = (store.labels()?, Vec::new());
    for input in
        campaign_inputs::shuffled(all.iter()).into_iter().take(pool).filter_map(|it| it.read())
    {
        show(inputs.len(), pool.min(all.len()));
        let (replayed, run) = tracer.observe(&input)?;
        let example = saved.example(&run);
        if example.has_run() && !replayed.cut_short {
            let outputs = replayed.outputs.iter().map(|it| (&*it.name, &*it.text));
            values.push(Run::new(run.decoded.as_deref().unwrap_or_default(), outputs));
            examples.push(example);
            let by_person = labels
                .get(&input_id(&input))
                .filter(|it| !it.is_stale(&replayed))
                .and_then(|it| it.label);
            passed.push(by_person.unwrap_or(replayed.label) == Label::Pass);
            inputs.push(input.into_owned());
        }
    }
    let verdicts =
        Vec::from_iter(examples.iter().map(|it| Model::suspects(saved.model.probability(it))));
    let (runs, suspected) = (verdicts.len(), verdicts.iter().filter(|it| **it).count());
    ensure!(
        suspected > 0,
        "the model suspects none of the campaign's runs, so they show no rule; fuzz with it first, by `run --model`"
    );

    let (examples, mut names) = (Vec::from_iter(&examples), Names::default());
    let rule = FeatureRule::of(&saved.model, &examples);
    for at in rule.iter().flat_map(|it| it.unnamed(&Names::default(), &examples)) {
        let (_, mut run) = tracer.observe(&inputs[at])?;
        saved.translation().into_iter().for_each(|it| it.apply(&mut run));
        names.add(&run, saved.model.recipe().features);
    }
    let rule =
        rule.and_then(|it| it.in_words(&names, &under_own_ids(saved, tracer.locator.places())));
    let checks = match HarnessSource::read(target) {
        Ok(source) => checks_for(
            target,
            built,
            source,
            (&inputs, &values),
            &Bits::of(verdicts),
            &Bits::of(passed),
        )?,
        Err(error) => Err(format!("{error:#}")),
    };
    Ok(Learned { runs, suspected, rule, checks })
}

/// Returns this build's `places` under the ids by which the model knows them.
fn under_own_ids(saved: &SavedModel, places: Places) -> Places {
    let Some(translation) = saved.translation() else { return places };
    Places {
        edges: places
            .edges
            .into_iter()
            .filter_map(|(id, at)| Some((*translation.edges.get(&id)?, at)))
            .collect(),
        sites: places
            .sites
            .into_iter()
            .filter_map(|(id, at)| Some((*translation.sites.get(&id)?, at)))
            .collect(),
    }
}
