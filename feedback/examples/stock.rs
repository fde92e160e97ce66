//! A stock LibAFL fuzzer that gains oracles and writes a dataset. The lines marked `+` are all that
//! the plugin adds.
//!
//! Usage: `stock LIBRARY DATASET RUNS`, where `cargo oraclefuzz build` gave the library.

use std::env;
use std::error::Error;
use std::path::Path;

use libafl::corpus::{Corpus, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::executors::InProcessExecutor;
use libafl::feedbacks::{CrashFeedback, MaxMapFeedback};
use libafl::generators::RandPrintablesGenerator;
use libafl::inputs::BytesInput;
use libafl::mutators::{HavocScheduledMutator, havoc_mutations};
use libafl::observers::{HitcountsMapObserver, StdMapObserver};
use libafl::schedulers::QueueScheduler;
use libafl::stages::StdMutationalStage;
use libafl::state::{HasExecutions, HasMaxSize, HasSolutions, StdState};
use libafl::{Fuzzer, HasMetadata, StdFuzzer, feedback_or, nonzero};
use libafl_bolts::rands::StdRand;
use libafl_bolts::tuples::tuple_list;
use oraclefuzz_feedback as plugin; // +

plugin::export_callbacks!(edges, comparisons, memory); // +

fn main() -> Result<(), Box<dyn Error>> {
    let [_, library, dataset, runs] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: stock LIBRARY DATASET RUNS".into());
    };
    // SAFETY: the user names a harness library, and it is loaded once.
    let harness = unsafe { plugin::Harness::load(Path::new(library)) }?; // +
    let oracles = plugin::OracleObserver::new(harness); // +
    let traces = plugin::TraceObserver::new(harness); // +

    // SAFETY: loading the library registered its counters, and nothing else uses them.
    let counters = unsafe { libafl_targets::extra_counters() }.pop().ok_or("no coverage")?;
    let edges = HitcountsMapObserver::new(StdMapObserver::from_mut_slice("edges", counters));
    let mut feedback = feedback_or!(
        MaxMapFeedback::new(&edges),
        plugin::SteeringFeedback::new(&oracles), // +
        plugin::SampleFeedback::new(&oracles)    // +
    );
    let mut objective = feedback_or!(
        CrashFeedback::new(),
        plugin::OracleObjective::new(&oracles, &traces) // +
    );
    let (rand, corpus, solutions) =
        (StdRand::with_seed(1), InMemoryCorpus::new(), InMemoryCorpus::new());
    let mut state = StdState::new(rand, corpus, solutions, &mut feedback, &mut objective)?;
    state.set_max_size(64);
    let mut fuzzer = StdFuzzer::new(QueueScheduler::new(), feedback, objective);
    let mut manager = NopEventManager::new();
    let mut executor = InProcessExecutor::builder()
        .harness(|input: &BytesInput| harness.run(input.as_ref())) // +
        .observers(tuple_list!(edges, oracles, traces)) // +
        .fuzzer(&mut fuzzer)
        .state(&mut state)
        .event_mgr(&mut manager)
        .build()?;
    let mut stages = tuple_list!(
        plugin::RevisitStage::new(),           // +
        plugin::ComparisonStage::new(harness), // +
        StdMutationalStage::new(HavocScheduledMutator::new(havoc_mutations()))
    );

    let mut generator = RandPrintablesGenerator::new(nonzero!(16));
    state.generate_initial_inputs(&mut fuzzer, &mut executor, &mut generator, &mut manager, 8)?;
    while *state.executions() < runs.parse()? {
        fuzzer.fuzz_one(&mut stages, &mut executor, &mut state, &mut manager)?;
    }

    for id in state.solutions().ids() {
        let solution = state.solutions().get(id)?.borrow();
        let found = solution.metadata::<plugin::FindingMetadata>()?; // +
        for hit in found.hits.iter().filter(|hit| hit.first) {
            println!("{:?} failed: {:?}", hit.failure.oracle, hit.failure.evidence); // +
        }
    }
    let manifest = plugin::write_dataset(harness, &state, Path::new(dataset))?; // +
    println!("wrote {} traces", manifest.rows);
    Ok(())
}
