//! Keeps the likeliest of the runs that a learned model has suspected, over all workers and all
//! calls of `run` with that model.

use ahash::AHashSet;
use anyhow::Result;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_feedback::SuspectMetadata;
use oraclefuzz_project::build::Built;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::database::{Store, SuspectRun};
use oraclefuzz_trace::BuildId;
use oraclefuzz_trace::dataset::input_id;

/// The most suspected runs that are kept, which is as many as a person will look through.
const MOST: usize = 20;

pub struct Suspects {
    model: String,
    build: BuildId,
    /// The suspected runs, likeliest first. Each has its input until that is saved.
    ranked: Vec<(SuspectRun, Option<Vec<u8>>)>,
    is_saved: bool,
    cleared: Cleared,
}

/// The inputs that a person has labelled, which are no longer guesses.
struct Cleared {
    ids: AHashSet<String>,
    /// How those inputs decode. Another input that decodes alike differs only in unused bytes.
    decoded: AHashSet<String>,
}

impl Cleared {
    fn load(store: &Store, built: &Built) -> Result<Self> {
        let labelled = store.labels()?.into_iter().filter(|(_, it)| it.label.is_some());
        let (ids, inputs): (_, Vec<_>) = labelled.map(|(id, it)| (id, it.input)).unzip();
        let decoded = if inputs.is_empty() {
            Vec::new()
        } else {
            Replayer::start(built)?.describe_all(&inputs)?
        };
        Ok(Self { ids, decoded: decoded.into_iter().flatten().collect() })
    }

    fn has(&self, run: &SuspectRun) -> bool {
        self.ids.contains(&run.input_id)
            || run.decoded.as_ref().is_some_and(|it| self.decoded.contains(it))
    }
}

impl Suspects {
    /// Loads the runs that `model` has suspected. Those of another model are dropped, since its
    /// probabilities mean something else.
    pub fn load(store: &Store, model: &str, built: &Built) -> Result<Self> {
        let (model, cleared) = (model.to_owned(), Cleared::load(store, built)?);
        let own = store.suspects()?.into_iter().filter(|it| it.model == model && !cleared.has(it));
        Ok(Self {
            ranked: own.map(|it| (it, None)).collect(),
            model,
            build: built.library.id.clone(),
            is_saved: false,
            cleared,
        })
    }

    /// Adds a suspected run. Of the runs that took the same edges, only the likeliest is kept.
    pub fn offer(&mut self, input: Vec<u8>, hit: SuspectMetadata, seconds: f64) {
        let (id, probability) = (format!("{:08x}", hit.pattern as u32), hit.suspicion.probability);
        let mut new = SuspectRun {
            input_id: input_id(&input),
            decoded: hit.decoded,
            probability,
            line: hit.suspicion.line,
            note: hit.suspicion.note,
            hits: 1,
            found_after_seconds: seconds,
            model: self.model.clone(),
            build: self.build.clone(),
            id,
        };
        if self.cleared.has(&new) {
            return;
        }
        match self.ranked.iter_mut().find(|(known, _)| known.id == new.id) {
            Some((known, _)) if known.probability >= probability => known.hits += 1,
            Some(entry) => {
                (new.hits, new.found_after_seconds) =
                    (entry.0.hits + 1, entry.0.found_after_seconds);
                *entry = (new, Some(input));
            }
            None => self.ranked.push((new, Some(input))),
        }
        self.ranked.sort_by(|a, b| b.0.probability.total_cmp(&a.0.probability));
        self.ranked.truncate(MOST);
        self.is_saved = false;
    }

    pub fn save(&mut self, store: &Store) -> Result<()> {
        if !self.is_saved {
            for (suspect, unsaved) in &mut self.ranked {
                unsaved.iter().try_for_each(|input| {
                    write_whole(&store.suspect_path(suspect), input, Durability::Kill)
                })?;
                *unsaved = None;
            }
            store.put_suspects(&Vec::from_iter(self.ranked.iter().map(|it| &it.0)))?;
        }
        self.is_saved = true;
        Ok(())
    }
}
