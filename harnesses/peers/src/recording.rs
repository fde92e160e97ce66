//! Reads the inputs that `record` has saved, so that any engine can be timed on the very same inputs.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Returns the inputs of the file that the environment `variable` names, or none if it is not set.
pub fn inputs(variable: &str) -> Vec<&'static [u8]> {
    let read = |path| std::fs::read(path).expect("the recording can be read");
    let (mut inputs, mut rest) =
        (Vec::new(), &*std::env::var_os(variable).map(read).unwrap_or_default().leak());
    while let Some((len, after)) = rest.split_first_chunk()
        && let Some((input, after)) = after.split_at_checked(u32::from_le_bytes(*len) as usize)
    {
        inputs.push(input);
        rest = after;
    }
    inputs
}

/// Returns the next input of the recording that `INSTEAD` names, or the engine's `own` input if there is none. The engine
/// still does all of its work for the run.
#[inline(always)]
pub fn instead_of(own: &[u8]) -> &[u8] {
    static INPUTS: LazyLock<Vec<&[u8]>> = LazyLock::new(|| inputs("INSTEAD"));
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    if INPUTS.is_empty() { own } else { INPUTS[RUNS.fetch_add(1, Relaxed) % INPUTS.len()] }
}
