//! Holds what has become of one target among many, for both the terminal's text and the JSON.

use oraclefuzz_base::deadline::Cancelled;
use oraclefuzz_base::exit::Exit;
use oraclefuzz_campaign::supervisor::Status;
use oraclefuzz_project::fuzz_package::Target;
use serde_json::Value;

/// One target of a suite.
pub struct Outcome {
    pub target: Target,
    /// The error says why the target was not fuzzed to the end.
    pub result: Result<Ran, String>,
    /// Whether that is only because the call was stopped.
    pub was_stopped: bool,
}

pub struct Ran {
    /// What `run` prints for `--json`.
    pub object: Value,
    pub status: Status,
    pub has_failed: bool,
    pub exit: Exit,
    /// The table rows of the findings that are not fixed.
    pub findings: Vec<Vec<String>>,
    /// The reasons why finding nothing would not mean that the oracles hold.
    pub doubts: Vec<String>,
}

impl Outcome {
    pub fn new(target: Target, result: anyhow::Result<Ran>) -> Self {
        let was_stopped = result.as_ref().is_err_and(anyhow::Error::is::<Cancelled>);
        Self { target, result: result.map_err(|error| format!("{error:#}")), was_stopped }
    }

    pub fn exit(&self) -> Exit {
        self.result
            .as_ref()
            .map_or(if self.was_stopped { Exit::Clean } else { Exit::Error }, |it| it.exit)
    }
}
