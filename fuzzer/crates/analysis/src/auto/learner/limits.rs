//! Finds the arguments that make a call slow or huge, and limits them.

use std::time::Duration;

use anyhow::Result;
use oraclefuzz::calls::lessons::Lesson;
use oraclefuzz::calls::protocol::function_of;
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_feedback::Failure;

use super::{Learner, MOST_HANGS, count_in};
use crate::auto::cases::{UNOBSERVED, starting_with};
use crate::auto::transcript::{Transcript, message};

/// A run that takes longer than this, twice in a row, is slow. One that makes a huge value gets a tenth of it.
const SLOW: Duration = Duration::from_millis(10);
/// A run that takes longer than this counts as a hang.
const VERY_SLOW: Duration = Duration::from_millis(50);
/// The highest limit on an argument. A call that is slow with a smaller number gets a quarter of that.
const FIRST_LIMIT: u64 = 1024;
/// A number up to this is never blamed for a slow call.
const SMALL: u128 = 24;

/// Returns whether a failure comes of the time or the memory that a run takes.
pub fn is_of_size(failure: &Failure) -> bool {
    failure.kind.is_slow() || message(failure).contains("capacity overflow")
}

impl Learner {
    /// Returns whether a `run` of `input` is slow or huge.
    pub(super) fn is_slow(&mut self, input: &[u8], run: &Transcript) -> Result<bool> {
        let most = if run.is_huge { SLOW / 10 } else { SLOW };
        Ok(run.failures.iter().any(is_of_size) || run.time > most && self.run(input)?.time > most)
    }

    /// Looks for the argument that makes a run slow or huge, among the last call's and then among earlier ones. A limit is kept
    /// only if the run goes through with it.
    pub(super) fn limit(&mut self, input: &[u8], run: &Transcript) -> Result<()> {
        let mut suspects = Vec::new();
        // A limit on an earlier conversion would keep large values from every other call too.
        let converts = |name: &str| {
            name.contains(" to make ")
                || function_of(name).rsplit("::").next().is_some_and(|it| it.contains("from"))
        };
        for (_, (name, arguments)) in
            run.calls.iter().rev().enumerate().filter(|(age, it)| *age == 0 || !converts(&it.0))
        {
            let mut large = Vec::from_iter(
                arguments
                    .iter()
                    .filter(|it| it.1 > SMALL)
                    .map(|(argument, size)| (name, argument, *size)),
            );
            large.reverse();
            suspects.append(&mut large);
        }
        for (name, argument, size) in suspects.into_iter().take(3) {
            let limit =
                if size > 4 * u128::from(FIRST_LIMIT) { FIRST_LIMIT } else { size as u64 / 4 };
            let lesson = Lesson::Limit {
                function: function_of(name).to_owned(),
                argument: argument.clone(),
                limit,
            };
            let why = format!(
                "A run was slow or huge with {}.",
                if size == u128::MAX { "no bound".into() } else { size.to_string() }
            );
            self.notebook.try_out(Some(&lesson))?;
            let unlimited = self.worker.take();
            let is_slow = self.run(input).and_then(|again| self.is_slow(input, &again));
            self.notebook.try_out(None)?;
            if is_slow? {
                self.worker = unlimited;
            } else {
                return self.notebook.learn(lesson, &why);
            }
        }
        let Some((name, arguments)) = run.calls.last() else { return Ok(()) };
        let is_always_huge = run.is_huge && arguments.is_empty();
        if (is_always_huge
            || run.time > VERY_SLOW
            || run.failures.iter().any(|it| it.kind.is_slow()))
            && count_in(&mut self.hangs, name) >= MOST_HANGS
        {
            self.notebook.learn(
                Lesson::Drop { entry: name.clone() },
                "It was often slow or huge, with no number to blame. It may hang.",
            )?;
        }
        Ok(())
    }

    /// Limits the arguments that make inputs of the corpus slow, the newest input first.
    pub fn speed_up(&mut self, deadline: &Deadline) -> Result<()> {
        for input in self.corpus.clone().iter().rev().take_while(|_| !deadline.has_passed()) {
            let input = starting_with(UNOBSERVED, input);
            let run = self.run(&input)?;
            if self.is_slow(&input, &run)? {
                self.limit(&input, &run)?;
            }
        }
        Ok(())
    }
}
