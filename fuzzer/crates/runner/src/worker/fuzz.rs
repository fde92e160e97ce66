//! Runs the plugin's search in one worker, and reports its results to the supervisor.

use std::sync::atomic::Ordering::Relaxed;

use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus};
use libafl::feedbacks::EagerOrFeedback;
use libafl::mutators::Tokens;
use libafl::state::{HasCorpus, HasExecutions, HasMaxSize};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::StdRand;
use oraclefuzz_feedback::{
    DepthFeedback, Harness, ModelObjective, SampleFeedback, SampleSink, Search, SearchBuilder,
};
use oraclefuzz_trace::Label;

use super::depth::DepthReports;
use super::event_manager::{State, WorkerEventManager};
use super::judge::ModelJudge;
use super::shared_supervisor::SharedSupervisor;
use super::{Link, invariants};
use crate::worker_link::protocol::{Entry, Job, Order, Report};

/// An entry that an earlier worker has fuzzed is credited with this many turns. If the entry
/// counted as new, then with a subject that often dies, each worker would only solve the same
/// comparisons again.
const INHERITED_TURNS: usize = 4;

/// Fuzzes until the job is done, or the supervisor says to stop.
pub fn run(harness: Harness, link: &'static Link, job: Job) -> Result<(), Error> {
    let mut campaign = WorkerSearch::new(harness, link, job)?;
    match campaign.take_inputs().and_then(|()| campaign.search()) {
        Err(Error::ShuttingDown) => campaign.report_depth(),
        other => other,
    }
}

/// Sends each input that enters the fair sample to the supervisor.
struct SampleSender(&'static Link);

impl SampleSink<State> for SampleSender {
    fn keep(&mut self, _: &mut State, label: Label, input: &[u8]) -> Result<(), Error> {
        Ok(self.0.send(&Report::Sample(label, input.to_vec()))?)
    }
}

type Objectives = EagerOrFeedback<ModelObjective<ModelJudge>, DepthFeedback>;

/// One worker's part of a campaign.
struct WorkerSearch {
    link: &'static Link,
    search: Search<SampleFeedback<SampleSender>, Objectives, SharedSupervisor>,
    depth: DepthReports,
    state: State,
    manager: WorkerEventManager,
}

impl WorkerSearch {
    fn new(harness: Harness, link: &'static Link, job: Job) -> Result<Self, Error> {
        let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
        let mut state =
            State::new(StdRand::with_seed(job.seed), corpus, solutions, &mut (), &mut ())?;
        state.add_metadata(Tokens::from(job.tokens));

        let builder = SearchBuilder::new(harness);
        let picks = job.model.as_ref().is_some_and(|it| it.watch.picks);
        // A run that the slow oracles have not seen has no reliable label, so no fair sample is
        // drawn while a learned model picks the runs.
        let limits = if picks { Default::default() } else { job.sample_limits };
        let sample = SampleFeedback::with_sink(
            builder.oracles(),
            limits,
            job.sample_capacity,
            SampleSender(link),
        );
        let model = job
            .model
            .map(|it| ModelJudge::new(&it, link).map(|judge| (judge, it.watch)))
            .transpose()?;
        let suspects = ModelObjective::new(harness, builder.counters(), model)?;
        let depth = DepthFeedback::new(harness);
        let search = builder
            .max_len(job.max_len)
            .max_runs(job.runs)
            .constants(job.constants.clone())
            // The supervisor caps the sample inputs of a finding, and chooses among them by their
            // traces.
            .solution_cap(usize::MAX)
            .hurry(picks)
            .earlier_runs(job.earlier_runs)
            .focus(job.focus)
            .padding(job.padding)
            .grammar(job.grammar)
            .examples(job.examples)
            .with(&job.with)
            .without(&job.without)
            .invariants(invariants::feedback(harness, link, job.invariants, job.invariants_every))
            .on_trimmed(|from, to| {
                Ok(link.send(&Report::Trimmed { from: from.to_vec(), to: to.to_vec() })?)
            })
            .feedback(sample)
            .objective(EagerOrFeedback::new(suspects, depth.clone()))
            .supervisor(SharedSupervisor::new(link.shared, &job.fatal))
            .build(&mut state)?;
        state.set_max_size(state.max_size().max(job.longest).min(job.max_len));
        harness.set_steering(job.steering);
        harness.set_sanitizing_all(job.sanitize_all);
        let (depth, manager) = (DepthReports::new(depth), WorkerEventManager::new(link));
        Ok(Self { link, search, depth, state, manager })
    }

    /// Runs the corpus and the seeds, which the supervisor sends before the search begins.
    fn take_inputs(&mut self) -> Result<(), Error> {
        let Self { link, search, state, manager, .. } = self;
        loop {
            let order = link.receive()?;
            manager.reports_entries = !matches!(order, Order::Known(_));
            match order {
                Order::Known(Entry { input, fuzzed }) => {
                    if let (Some(id), true) = (search.add_known(state, manager, input)?, fuzzed) {
                        state.corpus().get(id)?.borrow_mut().set_scheduled_count(INHERITED_TURNS);
                    }
                }
                Order::Screened(input) => _ = search.add_known(state, manager, input)?,
                Order::Seed(input) => {
                    link.shared.seeds_begun.fetch_add(1, Relaxed);
                    search.add_seed(state, manager, input)?;
                }
                Order::Search => return Ok(link.send(&Report::Seeded)?),
                _ => return Err(Error::illegal_state("an order came out of turn")),
            }
            manager.send_traces(state)?;
        }
    }

    /// Searches until an error ends it. At the end of the job, that error is `Error::ShuttingDown`.
    fn search(&mut self) -> Result<(), Error> {
        loop {
            let step = self.search.step(&mut self.state, &mut self.manager);
            self.manager.send_traces(&mut self.state)?;
            if let Some(id) = step? {
                self.report_turn(id)?;
            }
            if self.depth.is_due(*self.state.executions()) {
                self.report_depth()?;
            }
        }
    }

    fn report_depth(&mut self) -> Result<(), Error> {
        let depths = self.depth.make(|input| self.search.describe(input));
        Ok(self.link.send(&Report::Depth(depths))?)
    }

    /// Tells the supervisor if the entry `id` has just had its first turn, and which entries have left the corpus.
    fn report_turn(&self, id: CorpusId) -> Result<(), Error> {
        let corpus = self.state.corpus();
        if corpus.get(id)?.borrow().scheduled_count() == 1 {
            self.link.send(&Report::Fuzzed(corpus.cloned_input_for_id(id)?.into_inner()))?;
        }
        for input in self.search.retired() {
            self.link.send(&Report::Retired(input.as_ref().clone()))?;
        }
        Ok(())
    }
}
