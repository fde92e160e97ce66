//! The corpus folder: plain files named by their content, among which users may put their own.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use ahash::AHashSet;
use anyhow::{Context, Result};
use oraclefuzz_trace::dataset::input_id;

use super::Settings;
use crate::inputs::{files_in, read_start};
use crate::ipc::protocol::Entry;
use crate::store::write_input;
use crate::terminal::{count, counted, show_path, warn};

/// The longest input unless the user or a seed asks for more. Both numbers are libFuzzer's.
const DEFAULT_MAX_LEN: usize = 4096;
const LONGEST_SEED: usize = 1 << 20;

pub struct Corpus {
    folder: PathBuf,
    pub max_len: usize,
    /// The inputs that no worker has begun, shortest first.
    pub seeds: Vec<Vec<u8>>,
    /// The inputs that workers have kept in this call, by id.
    entries: BTreeMap<String, Entry>,
    /// The ids of the inputs that were in the folder before. Their files are never touched.
    found_on_disk: AHashSet<String>,
}

impl Corpus {
    /// Reads the folder and the user's seeds. `failing` are seeds too, and are never cut.
    pub fn load(folder: PathBuf, settings: &Settings, failing: Vec<Vec<u8>>) -> Result<Self> {
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let limit = settings.max_len.unwrap_or(LONGEST_SEED);
        let (mut seeds, mut found_on_disk, mut cut) = (failing, AHashSet::new(), Vec::new());
        let own = files_in(&folder)?;
        for (index, path) in own.iter().chain(&settings.seed_files).enumerate() {
            match read_start(path, limit) {
                Err(cause) => warn(format_args!("skipped {}: {cause}", show_path(path))),
                Ok((input, has_more)) => {
                    cut.extend(has_more.then_some(path));
                    found_on_disk.extend((index < own.len()).then(|| input_id(&input)));
                    seeds.push(input);
                }
            }
        }
        if let Some(first) = cut.first() {
            let (files, limit, first) =
                (counted(cut.len() as u64, "file"), count(limit as u64), show_path(first));
            warn(format_args!(
                "cut {files} to the first {limit} bytes, such as {first}; --max-len sets that limit"
            ));
        }
        seeds.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        seeds.dedup();
        let longest = seeds.last().map_or(0, Vec::len);
        let max_len = settings.max_len.unwrap_or(longest.max(DEFAULT_MAX_LEN));
        Ok(Self { folder, max_len, seeds, entries: BTreeMap::new(), found_on_disk })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Shortest first, so that each feature goes to the shortest entry that has it.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<Entry> = self.entries.values().cloned().collect();
        entries.sort_by_key(|entry| entry.input.len());
        entries
    }

    /// Drops the seeds that a dead worker had begun, the one that killed it included.
    pub fn forget_seeds(&mut self, begun: usize) {
        self.seeds.drain(..begun.min(self.seeds.len()));
    }

    /// Puts `input` in the folder, and returns its file.
    pub fn save(&self, input: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join(input_id(input));
        write_input(&path, input, false).map(|()| path)
    }

    pub fn add(&mut self, input: &[u8]) -> Result<()> {
        let id = input_id(input);
        if !self.found_on_disk.contains(&id) && !self.entries.contains_key(&id) {
            self.save(input)?;
        }
        self.entries.entry(id).or_insert_with(|| Entry { input: input.to_vec(), fuzzed: false });
        Ok(())
    }

    pub fn mark_fuzzed(&mut self, input: &[u8]) {
        self.entries.entry(input_id(input)).and_modify(|entry| entry.fuzzed = true);
    }

    /// Puts a trimmed input in place of the one that it came from.
    pub fn replace(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        self.add(to).map(|()| self.remove(from))
    }

    /// Removes an entry, and its file if this call wrote that.
    pub fn remove(&mut self, input: &[u8]) {
        let id = input_id(input);
        if self.entries.remove(&id).is_some() && !self.found_on_disk.contains(&id) {
            // If it stays, the corpus is only larger.
            let _ = fs::remove_file(self.folder.join(id));
        }
    }
}
