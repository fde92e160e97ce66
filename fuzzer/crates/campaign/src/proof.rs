//! Decides whether a failure is fixed.
//!
//! A fix needs proof: in a fresh process, the failure's input must decode as it did, reach its
//! oracle, and pass. All code that calls a finding or a cause fixed asks this module first, and
//! does so under the finding's own setup.

mod decoded;

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::shorten;
use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_feedback::{Failure, Kind, SiteRole};
use oraclefuzz_project::build::Built;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_runner::worker_link::child::CHILD_DIED;
use oraclefuzz_runner::worker_link::protocol::Replayed;
use oraclefuzz_store::confirmed::{self, Confirmed};
use oraclefuzz_store::database::{Cause, Doubt, Finding, Store};
use oraclefuzz_store::failure_summary::title;
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::{Label, Scope};

/// The number of times that an input must pass, in case its failure was likely but not certain.
const PASSES: usize = 5;
/// The characters of a decoded input that a reason shows.
const SHOWN: usize = 60;
/// The beginnings of the texts that stand for an input which cannot be printed.
const UNPRINTABLE: [&str; 2] = ["(panics when", "(decoding or printing"];

/// What has become of a failure's inputs in a build.
#[derive(Debug, Default)]
pub struct Fate {
    /// The inputs that still meet the failure, in the order in which they were given.
    pub failing: Vec<(Vec<u8>, Failure)>,
    /// The inputs that no longer meet the failure.
    pub others: Vec<Vec<u8>>,
    /// If no input still meets the failure, the reason why that does not prove a fix.
    pub doubt: Option<Doubt>,
}

impl Fate {
    pub fn is_fixed(&self) -> bool {
        self.failing.is_empty() && self.doubt.is_none()
    }
}

/// A failure as it was recorded.
#[derive(Clone, Copy)]
struct Claim<'a> {
    failure: &'a Failure,
    earlier: &'a [Earlier],
    earlier_decoded: &'a [String],
    /// How the main input decoded. The main input is the one that stands for the failure.
    decoded: Option<&'a str>,
    /// The number of `subject` calls that had begun when the main input failed.
    subject_calls: Option<usize>,
}

/// What a failure's main input does now.
enum Trial {
    Fails(Failure),
    /// The input does not meet the failure. That proves a fix, unless there is a doubt.
    Silent(Option<Doubt>),
}

/// Replays the inputs of findings and causes, each in a fresh process.
#[derive(Debug)]
pub struct Prover {
    pub replayer: Replayer,
}

impl Prover {
    pub fn start(built: &Built, deadline: Deadline) -> Result<Self> {
        Ok(Self { replayer: Replayer::isolated(built, deadline)? })
    }

    /// Runs a finding's sample inputs and the inputs of its `causes`, and returns what became of
    /// them.
    pub fn of_finding(
        &mut self,
        store: &Store,
        finding: &Finding,
        causes: &[Cause],
    ) -> Result<Fate> {
        if confirmed::is_by_person(&finding.failure) {
            return self.of_confirmed(store);
        }
        let input = store.read_sample(&finding.id, &finding.input_id);
        let Finding { failure, earlier, earlier_decoded, subject_calls, .. } = finding;
        let (decoded, subject_calls) = (finding.decoded.as_deref(), *subject_calls);
        let claim = Claim { failure, earlier, earlier_decoded, decoded, subject_calls };
        if let (Some(input), Some(_)) = (&input, finding.leaked) {
            return self.of_leak(claim, input);
        }
        let samples = store
            .finding_samples(&finding.id)?
            .into_iter()
            .filter(|it| it.input_id != finding.input_id);
        let mut further =
            Vec::from_iter(samples.filter_map(|it| store.read_sample(&finding.id, &it.input_id)));
        // Each further input of a hang would cost a whole timeout.
        let own = causes
            .iter()
            .filter(|it| it.finding == finding.id && !it.fixed && !failure.kind.is_slow());
        for witness in own.flat_map(|cause| store.witnesses(cause)) {
            if !further.contains(&witness) && input.as_ref() != Some(&witness) {
                further.push(witness);
            }
        }
        self.examine(claim, input, further)
    }

    /// Runs a cause's minimised inputs, and returns what became of them.
    pub fn of_cause(&mut self, store: &Store, cause: &Cause) -> Result<Fate> {
        let Cause { smallest, failure, .. } = cause;
        let mut further = store.witnesses(cause);
        further.retain(|it| input_id(it) != smallest.input_id);
        let decoded = Some(&*smallest.decoded);
        let claim =
            Claim { failure, earlier: &[], earlier_decoded: &[], decoded, subject_calls: None };
        self.examine(claim, store.cause_input(&cause.id, &smallest.input_id), further)
    }

    /// Runs the inputs that a person has confirmed. Other outputs may be wrong too, so they prove a fix only if a person has passed them.
    fn of_confirmed(&mut self, store: &Store) -> Result<Fate> {
        let (confirmed, mut fate) =
            (Confirmed::load_for(store, &mut self.replayer)?, Fate::default());
        let mut is_mended = !confirmed.inputs().is_empty();
        for input in confirmed.inputs() {
            let run = self.run(&[], input)?;
            is_mended &= confirmed.is_mended(input, &run);
            match confirmed.is_wrong(input, &run) {
                true => fate.failing.push((input.to_vec(), confirmed::failure())),
                false => fate.others.push(input.to_vec()),
            }
        }
        Ok(Fate { doubt: (fate.failing.is_empty() && !is_mended).then(confirmed::doubt), ..fate })
    }

    /// Measures whether `input` still leaks, and examines it like any other input if it does not.
    fn of_leak(&mut self, claim: Claim<'_>, input: &[u8]) -> Result<Fate> {
        if self.replayer.weigh(input)?.is_some_and(|bytes| bytes > 0) {
            return Ok(Fate {
                failing: vec![(input.to_vec(), claim.failure.clone())],
                ..Fate::default()
            });
        }
        self.examine(claim, Some(input.to_vec()), Vec::new())
    }

    /// Runs the main `input` and the `further` ones. `input` is `None` if its file is lost.
    fn examine(
        &mut self,
        claim: Claim<'_>,
        input: Option<Vec<u8>>,
        further: Vec<Vec<u8>>,
    ) -> Result<Fate> {
        let (failure, mut fate) = (claim.failure, Fate::default());
        match input {
            None => fate.doubt = Some(Doubt::Unchecked("the file of its input is lost".to_owned())),
            Some(input) => match self.try_out(claim, &input)? {
                Trial::Fails(now) => fate.failing.push((input, now)),
                Trial::Silent(doubt) => (fate.doubt, fate.others) = (doubt, vec![input]),
            },
        }
        for input in further {
            let run = self.run(&[], &input)?;
            // Of several panics in one function, only those at the place of the first failing input
            // count as this failure.
            let first = fate.failing.first().filter(|_| failure.kind.is_known_by_place());
            let is_it = |now: &&Failure| {
                failure.is_like(now) && first.is_none_or(|(_, it)| it.place == now.place)
            };
            match run.failures.iter().find(is_it) {
                Some(now) => fate.failing.push((input, now.clone())),
                None => {
                    fate.doubt = fate.doubt.or_else(|| self.doubt_of_answer(failure, &run));
                    fate.others.push(input);
                }
            }
        }
        fate.doubt = fate.doubt.filter(|_| fate.failing.is_empty());
        Ok(fate)
    }

    /// Runs the main input until it fails, raises a doubt, or has passed [`PASSES`] times.
    fn try_out(&mut self, claim: Claim<'_>, input: &[u8]) -> Result<Trial> {
        let mut doubt = None;
        for _ in 0..PASSES {
            let run = self.run(claim.earlier, input)?;
            if let Some(now) = run.failures.iter().find(|now| claim.failure.is_like(now)) {
                return Ok(Trial::Fails(now.clone()));
            }
            doubt = self.doubt_of_answer(claim.failure, &run);
            if doubt.is_none() {
                doubt = self.doubt_of_verdict(claim, input, &run)?;
            }
            if doubt.is_some() {
                break;
            }
        }
        for (step, decoded) in claim.earlier.iter().zip(claim.earlier_decoded) {
            doubt = self.doubt_of_step(&step.input, decoded)?.or(doubt);
        }
        Ok(Trial::Silent(self.doubt_of_decoding(input, claim.decoded)?.or(doubt)))
    }

    /// Returns the reason why an input of a history may no longer leave behind the state that it
    /// once did.
    fn doubt_of_step(&mut self, input: &[u8], decoded: &str) -> Result<Option<Doubt>> {
        let is_skipped = self.run(&[], input)?.is_rejected
            || self.replayer.info.scope == Scope::Window
                && self.replayer.subject_calls(&[], input)? == 0;
        let skipped = || {
            Doubt::Stale(
                "an input of its history is rejected, or makes no `subject` call".to_owned(),
            )
        };
        Ok(self.doubt_of_decoding(input, Some(decoded))?.or(is_skipped.then(skipped)))
    }

    fn run(&mut self, earlier: &[Earlier], input: &[u8]) -> Result<Replayed> {
        self.replayer.last_warning = None;
        self.replayer.run_after(earlier, input)
    }

    /// Returns a doubt unless `input` still decodes as it did `then`.
    pub fn doubt_of_decoding(&mut self, input: &[u8], then: Option<&str>) -> Result<Option<Doubt>> {
        let (now, short) = (self.replayer.describe(input)?, |text| shorten(text, SHOWN, "…"));
        let reason = match then {
            None => "there was no time to record how its input decoded".to_owned(),
            Some(then) if decoded::is_same(then, &now) => return Ok(None),
            // The decoding itself was what failed, so there is no earlier value to compare with.
            Some(then) if UNPRINTABLE.iter().any(|start| then.starts_with(start)) => {
                return Ok(None);
            }
            Some(then) => {
                format!("an input of it decoded as {}, and now as {}", short(then), short(&now))
            }
        };
        Ok(Some(Doubt::Stale(reason)))
    }

    /// Returns what has kept `run` from showing whether it meets `failure`.
    fn doubt_of_answer(&self, failure: &Failure, run: &Replayed) -> Option<Doubt> {
        // A sanitizer runs the input in another process, so its report can hide only another of its
        // reports.
        let ending = run.failures.iter().find(|it| {
            !it.kind.has_values() && (it.kind != Kind::Sanitizer || failure.kind == Kind::Sanitizer)
        });
        let needs_answers = failure.kind != Kind::Panic && !failure.kind.is_fault();
        let reason = match (ending, &self.replayer.last_warning) {
            (Some(ending), _) => {
                format!(
                    "an input of it now ends in another failure ({}), which may hide it",
                    title(ending)
                )
            }
            _ if run.cut_short => "an input of its history now ends the process".to_owned(),
            (_, Some(warning)) if needs_answers || warning.starts_with(CHILD_DIED) => {
                warning.clone()
            }
            _ => return None,
        };
        Some(Doubt::Unchecked(reason))
    }

    /// Returns the reason why `run` does not count as having reached its oracle and passed. The run
    /// has come to its end without the failure.
    fn doubt_of_verdict(
        &mut self,
        claim: Claim<'_>,
        input: &[u8],
        run: &Replayed,
    ) -> Result<Option<Doubt>> {
        let Claim { failure, earlier, subject_calls, .. } = claim;
        let (replayer, oracle) = (&mut self.replayer, &failure.oracle);
        let site = replayer
            .info
            .sites
            .iter()
            .find(|it| it.name == *oracle && it.role != SiteRole::Assumption);
        let has_failed = run.failures.iter().any(|it| it.oracle == *oracle);
        let has_output = !run.is_unstable && run.outputs.iter().any(|it| it.name == failure.key);
        let reason = match (failure.kind.has_values(), site.map(|site| site.role)) {
            (true, None) => "the harness no longer has its oracle",
            // An output that has been removed from the harness is equal in both versions, so the
            // output must still be there. A crash of the other version has a kind as its key, and
            // needs no output.
            (true, Some(SiteRole::Comparison))
                if has_output && (has_failed || run.versions_agree) =>
            {
                return Ok(None);
            }
            (true, Some(SiteRole::Comparison)) if failure.key.parse::<Kind>().is_err() => {
                "its output is no longer compared"
            }
            (true, _) if has_failed => "its input still fails the oracle, under another key",
            (true, Some(SiteRole::Unreachable)) if !run.is_rejected => return Ok(None),
            (true, _) if replayer.has_passed(&run.passed, oracle) => return Ok(None),
            (true, _) => "its input no longer gets a verdict from its oracle",
            (false, _) => {
                // Once the call that failed has returned, the harness may do as it likes with the
                // input.
                let is_counted = subject_calls.is_some_and(|calls| calls > 0);
                let needs_a_call =
                    run.label == Label::Unknown && replayer.info.scope == Scope::Window;
                let wanted = subject_calls.unwrap_or(usize::from(needs_a_call));
                if wanted > 0 && replayer.subject_calls(earlier, input)? < wanted {
                    "its input no longer reaches the `subject` call that failed"
                } else if run.is_rejected && !is_counted {
                    "the harness now rejects its input"
                } else {
                    return Ok(None);
                }
            }
        };
        Ok(Some(Doubt::Stale(reason.to_owned())))
    }
}
