//! Judges a failing guess or a panic by how often it happens in random cases.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::Result;
use oraclefuzz::calls::lessons::{self, Lesson, wording};
use oraclefuzz::calls::protocol::{Role, function_of};
use oraclefuzz_feedback::Kind;

use super::{Learner, MOST_HANGS};
use crate::auto::transcript::{Transcriber, Transcript, message};

/// A law or a panic is tried on up to this many cases, until that many have had a verdict.
const MOST_CASES: usize = 1500;
const VERDICTS: usize = 150;
/// A guess stands only if it has held this often.
const FEWEST_PASSES: usize = 10;
/// A guess from types is dropped if it fails for more than this.
const RARELY: Shares = Shares { of_cases: 0.1, of_values: 0.1 };
/// A guess from names is dropped if it fails for more than this.
const OFTEN: Shares = Shares { of_cases: 0.4, of_values: 0.6 };
/// A panic in a larger share of calls is a precondition, unless the function should have refused its arguments.
const PRECONDITION: f64 = 0.03;

/// How often something fails.
#[derive(Clone, Copy, Default)]
struct Shares {
    of_cases: f64,
    /// Here each value that a law compares has the same weight. Otherwise a wrong guess would seem to hold, if it holds for the
    /// empty or the false result that most cases give.
    of_values: f64,
}

impl Learner {
    /// Tries the entry `name` on random cases. `verdict` says whether a run fails, if the run has a verdict. Returns the number
    /// of passes, and the shares of failures.
    fn survey(
        &mut self,
        name: &str,
        verdict: impl Fn(&Transcriber, &Transcript) -> Option<bool>,
    ) -> Result<(usize, Shares)> {
        let Some(selector) = self.entries.get(name).map(|it| it.selector) else {
            return Ok(Default::default());
        };
        // For each side of the comparison, the passes and the failures with each value.
        let mut sides: [BTreeMap<String, [u32; 2]>; 2] = Default::default();
        let (mut counts, mut slow) = ([0; 2], 0);
        let share = |by_value: BTreeMap<_, [u32; 2]>| {
            by_value
                .values()
                .map(|[passed, failed]| f64::from(*failed) / f64::from(passed + failed))
                .sum::<f64>()
                / by_value.len().max(1) as f64
        };
        for number in 0..MOST_CASES {
            let input = self.cases.draw(selector, &self.corpus);
            let run = self.run(&input)?;
            if self.is_slow(&input, &run)? {
                self.limit(&input, &run)?;
                slow += 1;
            } else if let Some(fails) =
                self.worker.as_ref().and_then(|worker| verdict(worker, &run))
            {
                for (side, by_value) in sides.iter_mut().enumerate() {
                    // Where a law shows no values, each case counts as a value of its own.
                    let value = run
                        .compared
                        .iter()
                        .rev()
                        .nth(side)
                        .cloned()
                        .unwrap_or_else(|| format!("case {number}"));
                    by_value.entry(value).or_default()[usize::from(fails)] += 1;
                }
                counts[usize::from(fails)] += 1;
            }
            let is_clear = counts[1] >= 12 && counts[1] > counts[0];
            if is_clear || counts[0] + counts[1] == VERDICTS || slow == MOST_HANGS {
                break;
            }
        }
        // If a law compares with a constant, then every other value fails, so values say nothing.
        let has_constant = sides.iter().any(|it| it.len() == 1);
        let [left, right] = if has_constant { [0.0; 2] } else { sides.map(share) };
        let of_cases = counts[1] as f64 / (counts[0] + counts[1]).max(1) as f64;
        Ok((counts[0], Shares { of_cases, of_values: left.max(right) }))
    }

    /// Drops the guess `name`, or returns the share of cases in which it fails. One that `was_dropped` by an earlier call must now
    /// fail a third as often as is allowed, so that chance does not bring it back.
    pub(super) fn judge_guess(&mut self, name: &str, was_dropped: bool) -> Result<Option<f64>> {
        if !self.is_dropped(name) && !self.shares.contains_key(name) {
            let verdict = |worker: &Transcriber, run: &Transcript| {
                let fails = run.failures.iter().any(|it| it.oracle == name);
                (run.calls.last().is_some_and(|it| it.0 == name)
                    && (fails || worker.has_passed(run, name)))
                .then_some(fails)
            };
            let (passes, Shares { of_cases, of_values }) = self.survey(name, verdict)?;
            let drop = Lesson::Drop { entry: name.to_owned() };
            let most = if self.entries.get(name).is_some_and(|it| it.role == Role::Likely) {
                OFTEN
            } else {
                RARELY
            };
            let margin = if was_dropped { 3.0 } else { 1.0 };
            match margin * of_cases > most.of_cases || margin * of_values > most.of_values {
                true => self.notebook.learn(
                    drop,
                    &format!(
                        "It failed in {:.0}% of cases, and for {:.0}% of its values.",
                        100.0 * of_cases,
                        100.0 * of_values
                    ),
                )?,
                false if passes < FEWEST_PASSES => {
                    self.notebook.learn(drop, "It failed, and was too seldom seen to hold.")?
                }
                false => _ = self.shares.insert(name.to_owned(), of_cases),
            }
        }
        Ok(self.shares.get(name).copied())
    }

    pub(super) fn judge_panic(&mut self, name: &str, text: &str) -> Result<Option<f64>> {
        let words = &wording(text)[..];
        let lesson =
            Lesson::Expect { function: function_of(name).to_owned(), wording: words.to_owned() };
        let key = lesson.to_string();
        if !self.notebook.lessons.contains(&lesson) && !self.shares.contains_key(&key) {
            let takes_numbers = Cell::new(false);
            let verdict = |_: &Transcriber, run: &Transcript| {
                let fails = run
                    .failures
                    .iter()
                    .any(|it| it.kind == Kind::Panic && wording(message(it)) == words);
                let (_, arguments) = run.calls.last().filter(|it| it.0 == name)?;
                takes_numbers.set(takes_numbers.get() || arguments.iter().any(|it| it.1 > 0));
                Some(fails)
            };
            let share = self.survey(name, verdict)?.1.of_cases;
            // A parser should refuse any data, but a size or a position is the caller's to get right.
            let should_refuse = lessons::is_accident(text)
                && self.entries.get(name).is_some_and(|it| it.role == Role::Fallible)
                && (lessons::checks_its_numbers(name) || !takes_numbers.get());
            match share {
                share if share > if should_refuse { OFTEN.of_cases } else { PRECONDITION } => {
                    self.notebook.learn(
                        lesson,
                        &format!(
                            "Its docs name no panic, but {:.0}% of calls do so.",
                            100.0 * share
                        ),
                    )?;
                }
                share => _ = self.shares.insert(key.clone(), share),
            }
        }
        Ok(self.shares.get(&key).copied())
    }
}
