//! The stage that finds the numeric fields of an entry.

use libafl::inputs::BytesInput;
use libafl::stages::Stage;
use libafl::state::HasCurrentTestcase;
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::MatchName;

use super::restart::always_restarts;
use crate::executor::HarnessExecutor;
use crate::executor::supervisor::Supervisor;
use crate::mutators::fields::Layout;

/// Finds which bytes of an entry the harness decodes as which numbers, so that a later
/// [`HavocStage`](crate::HavocStage) can change whole fields.
///
/// The stage has variants of the entry decoded and printed, and runs none of them. It waits for the entry's second turn,
/// because many entries of a growing corpus never get one. It needs a [`HarnessExecutor`].
#[derive(Debug, Default)]
pub struct FieldStage {
    /// Whether the harness has turned out to take plain bytes or text.
    is_needless: bool,
}

impl FieldStage {
    /// Creates the stage.
    pub fn new() -> Self {
        Self::default()
    }
}

always_restarts!(FieldStage);

impl<EM, OT, S, V, Z> Stage<HarnessExecutor<OT, V>, EM, S, Z> for FieldStage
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
        let is_due = !self.is_needless && {
            let entry = state.current_testcase()?;
            entry.scheduled_count() > 0 && !entry.has_metadata::<Layout>()
        };
        if !is_due {
            return Ok(());
        }
        let input = state.current_input_cloned()?.into_inner();
        self.is_needless = Layout::is_needless(&executor.describe(&input));
        if !self.is_needless {
            let layout = Layout::of(&input, |variant| executor.describe(variant));
            state.current_testcase_mut()?.add_metadata(layout);
        }
        Ok(())
    }
}
