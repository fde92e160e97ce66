//! Collects the inputs of a campaign that code mutants and mined invariants are tried on.

use anyhow::Result;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::Store;
use oraclefuzz_trace::Label;

/// Returns the corpus, and up to `drawn` passing and `drawn` `unknown` inputs of the fair sample.
/// The inputs are distinct, and the shortest come first.
pub fn inputs(target: &Target, drawn: usize) -> Result<Vec<Vec<u8>>> {
    let mut inputs = target.corpus()?;
    if let Some(store) = Store::open_to_read(&target.store_folder())? {
        for label in [Label::Pass, Label::Unknown] {
            inputs.extend(store.drawn(label)?.into_iter().take(drawn));
        }
    }
    inputs.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    inputs.dedup();
    Ok(inputs)
}
