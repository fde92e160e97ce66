//! Works out what a regression test must expect of a cause's inputs, and prints it as Rust.

use std::time::Duration;

use anyhow::Result;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_feedback::{Failure, Kind, SiteRole};
use oraclefuzz_project::build::Built;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::confirmed::is_by_person;
use oraclefuzz_store::database::{Cause, Store};
use oraclefuzz_store::failure_summary::title;
use oraclefuzz_trace::Scope;

/// The code of every test. It follows the constants that describe one cause.
const TEMPLATE: &str = concat!(include_str!("template.rs.txt"), include_str!("helpers.rs.txt"));
/// The same code for runs that a person has confirmed.
const WRONG_OUTPUTS: &str =
    concat!(include_str!("wrong_outputs.rs.txt"), include_str!("helpers.rs.txt"));
/// The line that a plain harness prints for each `subject` call, when it is asked to show its
/// progress.
const CALLED: &str = "the subject is called\n";
/// A run in the test may take this many times the campaign's timeout, since the test may be a debug
/// build. The test of a hang allows only the timeout itself.
const DEBUG_ALLOWANCE: u32 = 12;
/// An input is decoded this many more times, to see whether its parts are printed in a varying
/// order.
const DECODINGS: usize = 16;

/// Returns the time that a run may take in the test of `failure`.
pub fn timeout(built: &Built, failure: &Failure) -> Duration {
    let allowance = if failure.kind == Kind::Timeout { 1 } else { DEBUG_ALLOWANCE };
    built.setup.limits.timeout.saturating_mul(allowance)
}

/// One input of a test.
struct Case {
    input: Vec<u8>,
    /// The input as the harness decodes it.
    decoded: String,
    /// The lines that the harness must print for the input. For a run that a person has confirmed, they are the wrong lines.
    wanted: Vec<String>,
    /// How often the harness must print the line [`Expectations::reached`].
    times: usize,
}

/// What the harness must do with the inputs of a cause, once the cause is fixed.
pub struct Expectations<'a> {
    cause: &'a Cause,
    /// The inputs that must run before each case.
    earlier: &'a [Earlier],
    timeout: Duration,
    /// The texts that the harness must not print.
    forbidden: Vec<String>,
    /// The line that the harness prints once an input has come far enough to be judged.
    reached: String,
    /// Whether an `assume!` may reject an earlier input. It may if one is rejected already.
    may_reject_earlier: bool,
    /// Whether an `assume!` may reject a case. It may if every case must print `reached` anyway.
    may_reject_case: bool,
    /// Whether some input has parts that are printed in a varying order.
    is_unordered: bool,
    cases: Vec<Case>,
}

impl<'a> Expectations<'a> {
    /// Runs the inputs of `cause`, each in a fresh process, and records what a test can expect.
    pub fn record(
        built: &Built,
        store: &Store,
        cause: &'a Cause,
        earlier: &'a [Earlier],
    ) -> Result<Self> {
        let failure = &cause.failure;
        let isolated = |built: &Built| Replayer::isolated(built, Deadline::default());
        let mut replayer = isolated(built)?;
        let site = replayer.info.sites.iter().find(|site| site.name == failure.oracle);
        // A `check_unreachable!` holds by not being reached, so it never prints that it passed. If
        // it is renamed, only the wording of its failure shows that it still fails.
        let is_unreachable = site.is_some_and(|site| site.role == SiteRole::Unreachable);
        let needs_pass = failure.kind == Kind::Oracle && !is_unreachable;
        let mut may_reject_earlier = false;
        for step in earlier {
            may_reject_earlier |= replayer.run(&step.input)?.is_rejected;
        }
        // For a difference, the other version has the right answers, and the test expects them.
        let other = built.other.clone().filter(|_| failure.kind == Kind::Difference);
        let other =
            other.map(|library| Built { library, other: None, sanitized: None, ..built.clone() });
        let mut other = other.as_ref().map(isolated).transpose()?;
        let (mut cases, mut is_unordered) = (Vec::new(), false);
        for input in choose_inputs(&mut replayer, failure, store.witnesses(cause))? {
            let times = match failure.kind {
                _ if needs_pass => 1,
                Kind::Timeout => usize::from(replayer.info.scope == Scope::Window),
                Kind::Oracle | Kind::Difference => replayer.subject_calls(earlier, &input)?.min(1),
                _ => replayer.subject_calls(earlier, &input)?,
            };
            let decoded = replayer.describe(&input)?;
            for _ in 0..if decoded.contains('{') { DECODINGS } else { 0 } {
                is_unordered |= replayer.describe(&input)? != decoded;
            }
            let mut outputs = other
                .as_mut()
                .map(|it| it.run(&input))
                .transpose()?
                .map_or(Vec::new(), |run| run.outputs);
            outputs.retain(|it| it.name == failure.key);
            if is_by_person(failure) {
                outputs = replayer.run(&input)?.outputs;
            }
            let wanted =
                outputs.iter().map(|it| format!("output {}: {}\n", it.name, it.text)).collect();
            cases.push(Case { input, decoded, wanted, times });
        }
        // Other kinds need no forbidden text, because every test requires that the run comes to
        // its end. A run that ends early has not shown that the cause is gone.
        let forbidden = match failure.kind {
            Kind::Oracle if is_unreachable => vec!["check: this is never reached".to_owned()],
            Kind::Oracle => vec![format!("oracle {:?} failed at ", failure.oracle)],
            _ => Vec::new(),
        };
        let reached = if needs_pass {
            format!("oracle {:?} passed\n", failure.oracle)
        } else {
            CALLED.to_owned()
        };
        Ok(Self {
            cause,
            earlier,
            timeout: timeout(built, failure),
            forbidden,
            reached,
            may_reject_earlier,
            may_reject_case: cases.iter().all(|case| case.times > 0 && !is_unreachable),
            is_unordered,
            cases,
        })
    }

    /// Returns the source of the test for the harness named `harness`.
    ///
    /// `earlier_decoded` holds the decoded form of each earlier input. Unless `checks_decoding` is
    /// set, all decoded forms are left empty, and the test does not compare them.
    pub fn source(
        &self,
        harness: &str,
        earlier_decoded: &[String],
        checks_decoding: bool,
    ) -> String {
        let Self { cause: Cause { id, failure, .. }, forbidden, reached, is_unordered, .. } = self;
        let rejects = [self.may_reject_earlier, self.may_reject_case];
        let case = |Case { input, decoded, wanted, times }: &Case| {
            let decoded = if checks_decoding { decoded } else { "" };
            format!("    (b\"{}\", {decoded:?}, &{wanted:?}, {times}),\n", input.escape_ascii())
        };
        let cases = String::from_iter(self.cases.iter().map(case));
        let step = |(Earlier { input, times }, decoded): (&Earlier, &String)| {
            let decoded = if checks_decoding { decoded } else { "" };
            format!("(b\"{}\", {decoded:?}, {times})", input.escape_ascii())
        };
        let earlier = Vec::from_iter(self.earlier.iter().zip(earlier_decoded).map(step)).join(", ");
        let (code, wanted, unused) = match is_by_person(failure) {
            true => (
                WRONG_OUTPUTS,
                "the outputs that it must no longer give",
                "#![allow(dead_code)]\n\n",
            ),
            false => (TEMPLATE, "what it must print", ""),
        };
        format!(
            "//! A regression test for the cause {id}: {}.\n\n{unused}\
             /// The harness, as a plain program.\n\
             const HARNESS: &str = env!({:?});\n\
             const TIMEOUT_MS: u64 = {};\n\
             /// What it must not print.\n\
             const FORBIDDEN: &[&str] = &{forbidden:?};\n\
             /// What it prints once an input has come far enough to be judged.\n\
             const REACHED: &str = {reached:?};\n\
             /// Whether an `assume!` may reject an earlier input, and the input itself.\n\
             const REJECTS: [bool; 2] = {rejects:?};\n\
             /// Whether an input has parts that are printed in any order.\n\
             const IS_UNORDERED: bool = {is_unordered};\n\
             /// The inputs that it runs first, how each must decode, and how often it is run.\n\
             #[rustfmt::skip]\n\
             const EARLIER: &[(&[u8], &str, usize)] = &[{earlier}];\n\
             /// Each input, how it must decode, {wanted}, and how often it must print `REACHED`.\n\
             #[rustfmt::skip]\n\
             const CASES: &[(&[u8], &str, &[&str], usize)] = &[\n{cases}];\n\n{code}",
            title(failure),
            format!("CARGO_BIN_EXE_{harness}"),
            self.timeout.as_millis().min(u32::MAX.into()),
        )
    }
}

/// Returns the `witnesses` that meet no other failure that the test would notice, or all of them if
/// there are none such.
///
/// An input that also panics, or that breaks the same oracle under another key, would keep the test
/// failing after the cause is fixed.
fn choose_inputs(
    replayer: &mut Replayer,
    failure: &Failure,
    witnesses: Vec<Vec<u8>>,
) -> Result<Vec<Vec<u8>>> {
    let (mut pure, mut mixed) = (Vec::new(), Vec::new());
    for input in witnesses {
        let failures =
            if failure.kind.is_slow() { Vec::new() } else { replayer.run(&input)?.failures };
        let is_noticed = |it: &Failure| it.oracle == failure.oracle || !it.kind.has_values();
        let is_mixed = failures.iter().any(|it| is_noticed(it) && !failure.is(it));
        if is_mixed { &mut mixed } else { &mut pure }.push(input);
    }
    Ok(if pure.is_empty() { mixed } else { pure })
}
