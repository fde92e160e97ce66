//! A LibAFL plugin for bugs that do not crash: oracles, ordered traces, and a search that looks among values too.
//!
//! A [`SearchBuilder`] gives the whole search, as `examples/search.rs` shows. The parts also fit into any in-process LibAFL
//! fuzzer, as `examples/stock.rs` shows. `docs/plugin.md` is the manual.
//!
//! | Part | Job |
//! |---|---|
//! | [`Harness`] | Loads a harness library and runs inputs |
//! | [`HarnessExecutor`], [`Supervisor`] | Run a harness without a system call, and let another process watch |
//! | [`OracleObserver`], [`TraceObserver`], [`CountersObserver`] | Record a run's verdicts, ordered edges and coverage |
//! | [`OracleObjective`] | Keeps a few varied sample inputs for each failure, and lets the rest go by |
//! | [`CoverageFeedback`], [`SampleFeedback`] | Keep new coverage, and a fair sample of ordinary runs |
//! | [`JudgedFeedback`] | Keeps new coverage among the runs that an oracle judged |
//! | [`AdmittedFeedback`], [`CustomMutator`] | Honour a libFuzzer harness's rejections and its own mutator |
//! | [`SteeringFeedback`] | Keeps inputs that come nearer to breaking an oracle, or have a new outcome |
//! | [`InvariantFeedback`] | Keeps passing inputs whose values break a likely invariant |
//! | [`ProgressFeedback`], [`GrowthStage`] | Notice when coverage stops growing, and let inputs grow then |
//! | [`PowerScheduler`] | Shares time among the corpus entries |
//! | [`ByteMutator`], [`ValueMutator`], [`NeighbourMutator`] | Change bytes, change numbers and characters, and make small changes |
//! | [`HavocStage`], [`FieldStage`], [`CustomMutatorStage`] | Run random mutations, find an input's numeric fields, and run a harness's own mutator |
//! | [`TrimStage`], [`ConstantStage`] | Shorten new entries, and try the [`Constants`] that no comparison reports |
//! | [`RevisitStage`], [`ComparisonStage`] | Explore from failing inputs, and solve comparisons |
//! | [`BoundaryStage`] | Moves an input's numbers and characters to where comparisons turn |
//! | [`StructureStage`], [`RarityFeedback`], [`BitMutator`] | Learn the structure of inputs, and walk from those with rare edges |
//! | [`CombinationFeedback`], [`OutputFeedback`] | Keep new pairs of rare edges, and new kinds of output |
//! | [`SuggestionStage`], [`GrammarStage`] | Run the subject's own outputs and examples, and the sentences of a [`Grammar`] |
//! | [`JobStage`] | Gives each variant of an enum equal time |
//! | [`DepthFeedback`] | Measures how varied the runs are that reach each oracle |
//! | [`ModelObjective`], [`PickStage`] | Keep the runs that a learned oracle suspects, or send them to slow oracles |
//! | [`write_dataset`] | Exports a fuzzer's state as labelled traces |

mod dataset;
mod executor;
mod feedbacks;
mod harness;
mod mutators;
mod objectives;
mod observers;
mod schedulers;
mod search;
mod stages;
mod technique;
#[cfg(test)]
mod test_state;

pub use oraclefuzz_trace::constants::Constants;
pub use oraclefuzz_trace::defines_allocator;

pub use crate::dataset::write_dataset;
pub use crate::executor::HarnessExecutor;
pub use crate::executor::supervisor::Supervisor;
pub use crate::feedbacks::admitted::AdmittedFeedback;
pub use crate::feedbacks::combinations::{Combination, CombinationFeedback, CombinationMetadata};
pub use crate::feedbacks::coverage::{CoverageFeedback, CoverageMetadata};
pub use crate::feedbacks::depth::{DepthFeedback, PathSketch, unlike};
pub use crate::feedbacks::invariants::{InvariantFeedback, IsNews};
pub use crate::feedbacks::judged::{JudgedFeedback, JudgedMetadata};
pub use crate::feedbacks::outputs::{OutputFeedback, OutputMetadata};
pub use crate::feedbacks::progress::{ProgressFeedback, ProgressMetadata};
pub use crate::feedbacks::rarity::{RarityFeedback, RarityMetadata};
pub use crate::feedbacks::sample::{
    FairSample, InState, Reservoir, SampleFeedback, SampleSink, sampling,
};
pub use crate::feedbacks::steering::{Goal, SteeringFeedback, SteeringMetadata};
pub use crate::harness::allocations::{bytes as allocated_bytes, limit_allocations};
pub use crate::harness::counts::{Counts, MAX_FAILURES, MAX_SITES};
pub use crate::harness::descriptors::Sheltered;
pub use crate::harness::failure::{Failure, FailureId, Kind, Place};
pub use crate::harness::observation::output_json;
pub use crate::harness::{
    Agreement, CustomMutator, Harness, LoadError, Notice, Outcome, Sanitizer, SiteInfo, SiteRole,
    SubjectCall,
};
pub use crate::mutators::bits::BitMutator;
pub use crate::mutators::bytes::ByteMutator;
pub use crate::mutators::fields::{Field, Kind as FieldKind, Layout};
pub use crate::mutators::neighbours::NeighbourMutator;
pub use crate::mutators::values::ValueMutator;
pub use crate::objectives::model::{Judge, ModelObjective, SuspectMetadata, Suspicion, Watch};
pub use crate::objectives::oracle::{FindingMetadata, Hit, OracleObjective};
pub use crate::observers::counters::{CountersObserver, Feature};
pub use crate::observers::footprint::Footprint;
pub use crate::observers::oracle::OracleObserver;
pub use crate::observers::trace::TraceObserver;
pub use crate::schedulers::energy::{CostMetadata, LookalikeMetadata};
pub use crate::schedulers::jobs::JobMetadata;
pub use crate::schedulers::power::PowerScheduler;
pub use crate::search::Search;
pub use crate::search::bounds::{SearchManager, SearchState};
pub use crate::search::builder::SearchBuilder;
pub use crate::stages::boundaries::BoundaryStage;
pub use crate::stages::comparisons::ComparisonStage;
pub use crate::stages::constants::ConstantStage;
pub use crate::stages::custom::CustomMutatorStage;
pub use crate::stages::fields::FieldStage;
pub use crate::stages::grammar::GrammarStage;
pub use crate::stages::growth::GrowthStage;
pub use crate::stages::havoc::HavocStage;
pub use crate::stages::jobs::JobStage;
pub use crate::stages::lookalikes::opens_new_code;
pub use crate::stages::picks::PickStage;
pub use crate::stages::revisit::{RevisitStage, TraceMetadata};
pub use crate::stages::structure::StructureStage;
pub use crate::stages::suggestions::SuggestionStage;
pub use crate::stages::trim::{NoTrimMetadata, TrimStage};
pub use crate::technique::Technique;
pub use oraclefuzz_trace::grammar::{Grammar, GrammarError, Symbol};

/// Makes rustdoc compile and run the examples in the manual of oracles.
#[cfg(doctest)]
#[doc = include_str!("../../docs/oracles.md")]
struct Manual;

/// Makes rustdoc compile and run the examples in the plugin's manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/plugin.md")]
struct PluginManual;

/// The items that the expansion of [`export_callbacks!`] uses. They may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use oraclefuzz_trace::__with_sanitizer_annotations as with_sanitizer_annotations;
    pub use oraclefuzz_trace::recorder::on_edge;

    pub use crate::harness::allocations::{calloc, malloc, posix_memalign, realloc};
    pub use crate::harness::callbacks::sanitizers::{
        allocated_size, current_allocated_bytes, symbolize,
    };
    pub use crate::harness::comparisons::log::{on_integers, on_switch};
    pub use crate::harness::comparisons::strings::on_bytes;
}

use libafl_bolts::tuples::{Handle, MatchName, MatchNameRef};

/// Returns the executor's [`OracleObserver`]. The observer's name is a constant here, so the
/// look-up compiles to nothing.
#[inline(always)]
fn oracles(observers: &impl MatchName) -> Result<&OracleObserver, libafl::Error> {
    observer(observers, &Handle::new(std::borrow::Cow::Borrowed("oracles")))
}

/// Returns the observer that `handle` names, or an error that says which observer the executor
/// lacks.
#[inline(always)]
fn observer<'a, O>(
    observers: &'a impl MatchName,
    handle: &Handle<O>,
) -> Result<&'a O, libafl::Error> {
    observers.get(handle).ok_or_else(|| missing(handle.name()))
}

#[cold]
fn missing(name: &str) -> libafl::Error {
    libafl::Error::key_not_found(format!("the executor was not given the observer {name:?}"))
}

/// Gives a type the fixed name by which LibAFL knows it.
macro_rules! named {
    ($type:ident $(<$parameter:ident $(: $bound:path)?>)?, $name:literal) => {
        impl$(<$parameter $(: $bound)?>)? libafl_bolts::Named for $type$(<$parameter>)? {
            #[inline]
            fn name(&self) -> &std::borrow::Cow<'static, str> {
                static NAME: std::borrow::Cow<'static, str> = std::borrow::Cow::Borrowed($name);
                &NAME
            }
        }
    };
}
use named;

/// Gives a feedback the method `last_result`, which LibAFL requires under its feature `track_hit_feedbacks`.
macro_rules! last_result {
    (|$this:pat_param| $result:expr) => {
        oraclefuzz_feedback_macros::if_libafl_tracks_hits! {
            fn last_result(&self) -> Result<bool, libafl::Error> {
                let $this = self;
                Ok($result)
            }
        }
    };
}
use last_result;
