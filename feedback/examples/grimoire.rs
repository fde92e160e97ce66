//! A stock LibAFL fuzzer with Grimoire, which the benchmarks compare the search with.
//!
//! Usage: `grimoire LIBRARY SEED SECONDS MAX_LEN FOLDER [--keep-going]`. The fuzzer stops when an oracle fails, and writes
//! the input to `FOLDER/failing`, and its corpus to `FOLDER/corpus`. The plugin supplies only the oracles, and its
//! `ComparisonStage` in place of LibAFL's CmpLog, which needs a build of its own.

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use libafl::corpus::{Corpus, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::executors::InProcessExecutor;
use libafl::feedbacks::MaxMapFeedback;
use libafl::inputs::{BytesInput, GeneralizedInputMetadata};
use libafl::mutators::{
    GrimoireExtensionMutator, GrimoireRandomDeleteMutator, GrimoireRecursiveReplacementMutator,
    GrimoireStringReplacementMutator, HavocScheduledMutator, Tokens, havoc_mutations,
    tokens_mutations,
};
use libafl::observers::{CanTrack, HitcountsMapObserver, StdMapObserver};
use libafl::schedulers::{IndexesLenTimeMinimizerScheduler, QueueScheduler};
use libafl::stages::{GeneralizationStage, StdMutationalStage};
use libafl::state::{HasCorpus, HasExecutions, HasMaxSize, HasSolutions, StdState};
use libafl::{Evaluator, Fuzzer, HasMetadata, StdFuzzer};
use libafl_bolts::rands::StdRand;
use libafl_bolts::tuples::{Merge, tuple_list};
use oraclefuzz_feedback::{
    ComparisonStage, FindingMetadata, Harness, Kind, OracleObjective, OracleObserver, TraceObserver,
};

oraclefuzz_feedback::export_callbacks!(edges, comparisons, memory);

fn main() -> Result<(), Box<dyn Error>> {
    let [_, library, seed, seconds, max_len, folder, rest @ ..] =
        &env::args().collect::<Vec<_>>()[..]
    else {
        return Err("usage: grimoire LIBRARY SEED SECONDS MAX_LEN FOLDER [--keep-going]".into());
    };
    // SAFETY: the user names a harness library, and it is loaded once.
    let harness = unsafe { Harness::load(Path::new(library)) }?;
    // SAFETY: loading the library registered its counters, and nothing else uses them.
    let counters = unsafe { libafl_targets::extra_counters() }.pop().ok_or("no coverage")?;
    let edges = HitcountsMapObserver::new(StdMapObserver::from_mut_slice("edges", counters))
        .track_indices()
        .track_novelties();
    // The observer of traces is never asked for one, so the objective claims only each failure's first run.
    let (oracles, traces) = (OracleObserver::new(harness), TraceObserver::on_request(harness));
    let (mut feedback, mut objective) =
        (MaxMapFeedback::new(&edges), OracleObjective::new(&oracles, &traces));
    let (rand, corpus, solutions) =
        (StdRand::with_seed(seed.parse()?), InMemoryCorpus::new(), InMemoryCorpus::new());
    let mut state = StdState::new(rand, corpus, solutions, &mut feedback, &mut objective)?;
    state.set_max_size(max_len.parse()?);
    state.add_metadata(Tokens::new());

    let grimoire = tuple_list!(
        GrimoireExtensionMutator::new(),
        GrimoireRecursiveReplacementMutator::new(),
        GrimoireStringReplacementMutator::new(),
        GrimoireRandomDeleteMutator::new(),
        GrimoireRandomDeleteMutator::new(),
    );
    let mut stages = tuple_list!(
        GeneralizationStage::new(&edges),
        ComparisonStage::new(harness),
        StdMutationalStage::new(HavocScheduledMutator::with_max_stack_pow(
            havoc_mutations().merge(tokens_mutations()),
            2
        )),
        StdMutationalStage::<_, _, GeneralizedInputMetadata, BytesInput, _, _, _>::transforming(
            HavocScheduledMutator::with_max_stack_pow(grimoire, 3)
        ),
    );
    let scheduler = IndexesLenTimeMinimizerScheduler::new(&edges, QueueScheduler::new());
    let (mut fuzzer, mut manager) =
        (StdFuzzer::new(scheduler, feedback, objective), NopEventManager::new());
    // Grimoire's mutations take no notice of the state's limit on lengths.
    let max_len = state.max_size();
    let mut executor = InProcessExecutor::builder()
        .harness(|input: &BytesInput| {
            harness.run(input.as_ref().get(..max_len).unwrap_or(input.as_ref()))
        })
        .observers(tuple_list!(edges, oracles, traces))
        .fuzzer(&mut fuzzer)
        .state(&mut state)
        .event_mgr(&mut manager)
        .build()?;

    let (started, seconds, folder) = (Instant::now(), seconds.parse()?, Path::new(folder));
    let write = |path, input: BytesInput| {
        fs::write(folder.join(path), input.as_ref().get(..max_len).unwrap_or(input.as_ref()))
    };
    fuzzer.add_input(
        &mut state,
        &mut executor,
        &mut manager,
        vec![0; harness.min_len().max(1)].into(),
    )?;
    'search: while started.elapsed().as_secs_f64() < seconds {
        fuzzer.fuzz_one(&mut stages, &mut executor, &mut state, &mut manager)?;
        while let Some(id) = state.solutions().first() {
            let solution = state.solutions_mut().remove(id)?;
            let hits = &solution.metadata::<FindingMetadata>()?.hits;
            if rest.is_empty() && hits.iter().any(|hit| hit.failure.kind == Kind::Oracle) {
                write("failing".to_owned(), solution.input().clone().unwrap_or_default())?;
                break 'search;
            }
        }
    }
    println!("seconds: {} runs: {}", started.elapsed().as_secs_f64(), state.executions());
    fs::create_dir_all(folder.join("corpus"))?;
    for id in state.corpus().ids() {
        write(format!("corpus/{id}"), state.corpus().cloned_input_for_id(id)?)?;
    }
    Ok(())
}
