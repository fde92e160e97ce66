//! The stage that finds which job an entry belongs to.

use libafl::inputs::BytesInput;
use libafl::stages::Stage;
use libafl::state::HasCurrentTestcase;
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::MatchName;

use super::restart::always_restarts;
use crate::executor::HarnessExecutor;
use crate::executor::supervisor::Supervisor;
use crate::mutators::fields::Layout;
use crate::schedulers::jobs::JobMetadata;

/// At most this many jobs are told apart.
const MOST_JOBS: usize = 256;

/// Attaches a [`JobMetadata`] to each entry of a harness that takes an enum, so that a
/// [`PowerScheduler`](crate::PowerScheduler) gives every variant equal time. Without it, the variant with the most code
/// would get nearly all.
///
/// The stage has each entry printed once, and runs nothing. It needs a [`HarnessExecutor`].
#[derive(Debug, Default)]
pub struct JobStage {
    /// The name of each job's variant.
    names: Vec<String>,
    /// Whether the harness has turned out to take no enum.
    is_needless: bool,
}

impl JobStage {
    /// Creates the stage.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn on(self, on: bool) -> Self {
        Self { is_needless: !on, ..self }
    }

    /// Returns the job of an input that is printed as `text`. A variant without fields has nothing to search, and is no job.
    fn job(&mut self, text: &str) -> Option<usize> {
        self.is_needless = Layout::is_needless(text) || text.starts_with(['(', '[', '{']);
        let (name, fields) =
            text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_')?);
        if !name.starts_with(char::is_alphabetic) || !fields.trim_start().starts_with(['(', '{']) {
            return None;
        }
        if !self.names.iter().any(|it| it == name) && self.names.len() < MOST_JOBS {
            self.names.push(name.to_owned());
        }
        self.names.iter().position(|it| it == name)
    }
}

always_restarts!(JobStage);

impl<EM, OT, S, V, Z> Stage<HarnessExecutor<OT, V>, EM, S, Z> for JobStage
where
    OT: MatchName,
    S: HasCurrentTestcase<BytesInput>,
    V: Supervisor,
{
    fn perform(
        &mut self,
        _: &mut Z,
        executor: &mut HarnessExecutor<OT, V>,
        state: &mut S,
        _: &mut EM,
    ) -> Result<(), Error> {
        if !self.is_needless
            && !state.current_testcase()?.has_metadata::<JobMetadata>()
            && let Some(job) = self.job(&executor.describe(state.current_input_cloned()?.as_ref()))
        {
            state.current_testcase_mut()?.add_metadata(JobMetadata(job));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_with_fields_is_a_job() {
        let mut stage = JobStage::new();
        let jobs = ["Parse(\"a\")", "Add { x: 1 }", "Reset", "Parse(\"b\")", "-1", ""]
            .map(|it| stage.job(it));
        assert_eq!(
            (jobs, stage.is_needless),
            ([Some(0), Some(1), None, Some(0), None, None], false)
        );
        assert_eq!((stage.job("(1, Parse(2))"), stage.is_needless), (None, true));
    }
}
