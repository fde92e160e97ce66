//! Holds what the benchmarks share: building a harness for each engine, and running one trial of
//! it.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod campaign;
pub mod case;
pub mod engines;
pub mod variants;

use std::mem;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn harnesses() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("harnesses")
}

/// Returns the folder in which builds and results are kept between runs.
pub fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench")
}

/// Returns the target folder of the calling thread. Threads that shared one would wait for each other's builds.
pub fn target_folder() -> PathBuf {
    scratch().join(format!("target-{:?}", thread::current().id()).replace(['(', ')'], ""))
}

/// Returns the command `cargo oraclefuzz VERB TARGET --json`, on the fuzz package in `package`.
pub fn tool(verb: &str, package: &Path, target: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-oraclefuzz"));
    command.args([verb, target, "--json", "--fuzz-dir"]).arg(package);
    command.env("CARGO_TARGET_DIR", scratch().join("ours"));
    command
}

/// Returns the JSON that a call of the tool printed. Fails if the call ended in an error.
pub fn answer(Output { status, stdout, stderr }: Output) -> Result<Value> {
    ensure!(matches!(status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&stderr));
    Ok(serde_json::from_slice(&stdout)?)
}

pub fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("the tool's JSON lacks a number")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let middle = |index: usize| values.get(index / 2).copied().unwrap_or(f64::NAN);
    (middle(values.len().saturating_sub(1)) + middle(values.len())) / 2.0
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// Does `jobs` in order on this many `cores`, and returns their results in the same order. A job
/// and every process that it starts keep to one core.
pub fn on_cores<J: Send, T: Send>(
    cores: usize,
    jobs: Vec<J>,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (queue, done) = (Mutex::new(jobs.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().ok()?.next();
    let lane = |core| {
        keep_to(core)?;
        while let Some((index, job)) = next() {
            // After an error the queue is emptied, so that the other threads stop too.
            let result = work(job).inspect_err(|_| while next().is_some() {})?;
            done.lock().ok().context("a lane panicked")?.push((index, result));
        }
        anyhow::Ok(())
    };
    let allowed = allowed_cores();
    ensure!((1..=allowed.len()).contains(&cores), "there are {} cores to use", allowed.len());
    thread::scope(|scope| {
        let lanes: Vec<_> =
            allowed[..cores].iter().map(|&core| scope.spawn(move || lane(core))).collect();
        lanes.into_iter().try_for_each(|lane| lane.join().ok().context("a lane panicked")?)
    })?;
    let mut done = done.into_inner().ok().context("a lane panicked")?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the size is the set's own, and each index lies within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// Keeps the calling thread, and the processes that it starts, to one `core`.
fn keep_to(core: usize) -> Result<()> {
    // SAFETY: all zeros is an empty set, and the size is the set's own.
    let refused = unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(core, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    ensure!(refused == 0, "cannot keep to one core");
    Ok(())
}
