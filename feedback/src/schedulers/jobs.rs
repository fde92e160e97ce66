//! Says which job a corpus entry belongs to.

use libafl::HasMetadata;
use libafl::corpus::Testcase;
use serde::{Deserialize, Serialize};

/// The number of an entry's *job*, which is the variant that the entry has if the harness takes an enum. Jobs are
/// numbered from 0 without gaps.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobMetadata(pub usize);

libafl_bolts::impl_serdeany!(JobMetadata);

pub fn job_of<I>(entry: &Testcase<I>) -> Option<usize> {
    entry.metadata_map().get::<JobMetadata>().map(|job| job.0)
}
