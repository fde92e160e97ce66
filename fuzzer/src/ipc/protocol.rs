//! The messages between a supervisor and a worker. Both are one executable, so there is no version.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use oraclefuzz_feedback::{Failure, FailureId, Feature, Hit, SiteInfo};
use oraclefuzz_trace::{Label, PerLabel, Scope};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::output::Output;

/// From the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Always the first. Answered by `Ready`.
    Load(Load),
    /// Answered by reports until the worker stops.
    Fuzz(Job),
    /// An input that another worker found. Sent only after `Fuzz`.
    Import(Vec<u8>),
    /// Answered by `Replayed`. A trace is left on the shared tape.
    Replay { input: Vec<u8>, traced: bool },
    /// Answered by `Described`.
    Describe(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    pub library: PathBuf,
    /// The other version's library, and its name.
    pub other: Option<(PathBuf, String)>,
    /// The sanitizer build, and the time that it has for a run.
    pub sanitized: Option<(PathBuf, Duration)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub seed: u64,
    /// The most runs, but for the seeds.
    pub runs: u64,
    pub max_len: usize,
    pub steering: bool,
    pub sanitize_all: bool,
    /// From the user's dictionaries.
    pub tokens: Vec<Vec<u8>>,
    /// From the build.
    pub constants: Vec<Vec<u8>>,
    /// The corpus of the worker that this one replaces. Running it again does not count.
    pub known: Vec<Entry>,
    /// Inputs that have not been run yet.
    pub seeds: Vec<Vec<u8>>,
    /// The [`input_hash`]es of inputs that are known to kill a worker.
    pub fatal: Vec<u64>,
    pub sample_limits: PerLabel<u64>,
}

/// An input of the corpus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub input: Vec<u8>,
    /// Whether it has had a whole turn, in which its comparisons were solved.
    pub fuzzed: bool,
}

pub fn input_hash(input: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(input)
}

/// What a worker learns by loading its harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HarnessInfo {
    pub sites: Vec<SiteInfo>,
    pub scope: Scope,
    pub min_len: usize,
}

/// From the worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Always the first, unless that is `Error`.
    Ready(HarnessInfo),
    /// The worker cannot go on, and no input is to blame.
    Error(String),
    /// An oracle has failed in the run in progress, which may yet kill the worker.
    Witness(FailureId, Failure),
    /// Something that the user should know, which is no finding.
    Warning(String),
    /// The name of an output that differs between two runs of one version.
    Unstable(String),
    /// A failing input that is new in some way.
    Solution {
        input: Vec<u8>,
        hits: Vec<Hit>,
    },
    /// What the subject did for an earlier `Solution`.
    Traced {
        input: Vec<u8>,
        failed: Vec<FailureId>,
        features: Vec<Feature>,
    },
    /// An input with new coverage.
    Entry(Vec<u8>),
    /// A shorter input that serves in place of an `Entry`.
    Trimmed {
        from: Vec<u8>,
        to: Vec<u8>,
    },
    /// An entry that was kept for coming near to a failure, and has been outdone.
    Retired(Vec<u8>),
    /// An entry has had its first whole turn.
    Fuzzed(Vec<u8>),
    /// An input for the fair sample.
    Sample(Label, Vec<u8>),
    Replayed(Replayed),
    Described(String),
    /// The job is done.
    Stopped,
}

/// How a replayed input went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replayed {
    pub label: Label,
    pub failures: Vec<Failure>,
    pub outputs: Vec<Output>,
    /// Whether a panic or a fault ended the run.
    pub cut_short: bool,
}

const HEADER: usize = size_of::<u64>();

/// A message behind its length.
pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
    let len = (frame.len() - HEADER) as u64;
    frame[..HEADER].copy_from_slice(&len.to_le_bytes());
    Ok(frame)
}

/// The message at the start of `bytes` and the length of its frame, if all of it has arrived.
pub fn unframe<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Option<(T, usize)>> {
    let Some((len, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..u64::from_le_bytes(*len) as usize) else { return Ok(None) };
    Ok(Some((postcard::from_bytes(body).map_err(io::Error::other)?, HEADER + body.len())))
}

/// Waits for one message.
pub fn read<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut len = [0; HEADER];
    from.read_exact(&mut len)?;
    let mut body = Vec::new();
    from.take(u64::from_le_bytes(len)).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
