//! The engine's side of the C interface: what a harness reports during a run, from any thread.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ahash::AHashMap;
use oraclefuzz::abi::{self, Bytes, Engine, Site, bump, mode, window};
use oraclefuzz::{Evidence, Value};
use oraclefuzz_trace::{Image, SUBJECT_SECTION, Scope, Symbols, recorder};

use super::panics::Panics;
use crate::counts::{Counts, MAX_FAILURES};
use crate::failure::{Failure, FailureId, Kind, Place};

/// The most keys told apart under one oracle, so that a key made from the input cannot turn every
/// failure into a finding.
const MAX_KEYS: usize = 100;
const OTHER_KEYS: &str = "(further keys)";

/// The most outputs kept of one run.
const MAX_OUTPUTS: usize = 1024;

type Witness = Box<dyn Fn(FailureId, &Failure) + Send + Sync>;

/// What is known of one failure without taking a lock.
#[derive(Default)]
struct Slot {
    /// The last run that met it.
    run: AtomicU64,
    explained: AtomicBool,
}

/// What only the rare paths need.
struct Book {
    failures: Vec<Failure>,
    by_signature: AHashMap<String, FailureId>,
    /// For each oracle's plain failure, its keyed ones.
    by_key: AHashMap<FailureId, AHashMap<Box<[u8]>, FailureId>>,
    outputs: Vec<(String, Value)>,
    panics: Panics,
}

impl Book {
    fn number(&mut self, failure: Failure) -> FailureId {
        let next = FailureId(self.failures.len().min(MAX_FAILURES - 1) as u32);
        let signature = failure.signature();
        if let Some(&id) = self.by_signature.get(&signature) {
            return id;
        }
        if self.failures.len() < MAX_FAILURES {
            self.by_signature.insert(signature, next);
            self.failures.push(failure);
        }
        next
    }

    fn keyed(&mut self, plain: FailureId, key: Bytes) -> FailureId {
        let keys = self.by_key.entry(plain).or_default();
        let known = |key: &[u8]| keys.get(key).copied();
        let is_new = known(key.get()).is_none();
        let key = if is_new && keys.len() >= MAX_KEYS { Bytes::text(OTHER_KEYS) } else { key };
        known(key.get()).unwrap_or_else(|| {
            let plain_failure = self.failures[plain.0 as usize].clone();
            let id = self.number(Failure { key: key.to_str().into_owned(), ..plain_failure });
            self.by_key.entry(plain).or_default().insert(key.get().into(), id);
            id
        })
    }
}

pub(super) struct Ledger {
    image: Image,
    package: PathBuf,
    scoped: bool,
    counts: &'static Counts,
    mode: AtomicU32,
    run: AtomicU64,
    slots: Box<[Slot]>,
    /// This run's failures are the first `failed_len`.
    failed: Box<[AtomicU32]>,
    failed_len: AtomicUsize,
    book: Mutex<Book>,
    witness: OnceLock<Witness>,
}

impl Ledger {
    pub fn leak(
        image: Image,
        path: &Path,
        package: PathBuf,
        counts: &'static Counts,
    ) -> Result<&'static Self, oraclefuzz_trace::Error> {
        let book = Book {
            failures: Vec::new(),
            by_signature: AHashMap::new(),
            by_key: AHashMap::new(),
            outputs: Vec::new(),
            panics: Panics::new(Symbols::load(path)?),
        };
        Ok(Box::leak(Box::new(Self {
            scoped: image.section(SUBJECT_SECTION).is_some(),
            image,
            package,
            counts,
            mode: AtomicU32::new(0),
            run: AtomicU64::new(0),
            slots: (0..MAX_FAILURES).map(|_| Slot::default()).collect(),
            failed: (0..MAX_FAILURES).map(|_| AtomicU32::new(0)).collect(),
            failed_len: AtomicUsize::new(0),
            book: Mutex::new(book),
            witness: OnceLock::new(),
        })))
    }

    /// Gives each site its tally, and the number of its oracle's plain failure.
    pub fn enrol(&self, sites: &[&'static Site]) {
        let mut book = self.book();
        for (site, tally) in sites.iter().zip(&self.counts.sites) {
            let oracle = site.name.to_str().into_owned();
            let id = book.number(Failure { oracle, ..Failure::unnamed(Kind::Oracle, "", None) });
            site.index.store(id.0, Relaxed);
            site.tally.store(ptr::from_ref(tally).cast_mut(), Relaxed);
        }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    #[inline]
    pub fn counts(&self) -> &'static Counts {
        self.counts
    }

    pub fn scope(&self) -> Scope {
        if self.scoped {
            Scope::Window
        } else {
            Scope::Dependencies { package: self.package.clone() }
        }
    }

    pub fn set_witness(&self, witness: Witness) {
        let _ = self.witness.set(witness);
    }

    pub fn failure(&self, id: FailureId) -> Failure {
        self.book().failures[id.0 as usize].clone()
    }

    pub fn take_outputs(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.book().outputs)
    }

    pub fn place(&self, at: abi::Place<'_>) -> Place {
        let file = self.full_path(&at.file.to_str());
        Place { file, line: at.line, column: at.column, function: String::new() }
    }

    /// `file!()` is relative to a workspace's root, which is the package's folder or one above it.
    fn full_path(&self, file: &str) -> String {
        let mut candidates = self.package.ancestors().map(|folder| folder.join(file));
        candidates.find(|path| path.exists()).map_or(file.into(), |path| path.display().to_string())
    }

    #[inline]
    pub fn begin_run(&self, mode: u32) {
        self.mode.store(mode, Relaxed);
        self.failed_len.store(0, Relaxed);
        bump(&self.run, 1);
        if mode & mode::EXPLAIN != 0 {
            self.take_outputs();
        }
    }

    /// What this run adds to a count.
    #[inline]
    pub fn increment(&self) -> u64 {
        u64::from(self.mode.load(Relaxed) & mode::COUNT)
    }

    #[inline]
    pub fn read_failed(&self, failed: &mut Vec<FailureId>) {
        failed.clear();
        for id in self.failed.iter().take(self.failed_len.load(Relaxed)) {
            let id = FailureId(id.load(Relaxed));
            // Two threads can both be the first to meet it.
            if !failed.contains(&id) {
                failed.push(id);
            }
        }
    }

    /// Notes that this run met a failure, and returns whether its evidence is wanted.
    #[inline]
    fn meet(&self, id: FailureId) -> bool {
        let (slot, run) = (&self.slots[id.0 as usize], self.run.load(Relaxed));
        if slot.run.load(Relaxed) == run {
            return false;
        }
        slot.run.store(run, Relaxed);
        bump(&self.counts.hits[id.0 as usize], self.increment());
        if let Some(entry) = self.failed.get(self.failed_len.fetch_add(1, Relaxed)) {
            entry.store(id.0, Relaxed);
        }
        let wanted = !slot.explained.load(Relaxed) || self.mode.load(Relaxed) & mode::EXPLAIN != 0;
        slot.explained.store(true, Relaxed);
        wanted
    }

    #[inline]
    fn identify(&self, site: &Site, key: Bytes) -> FailureId {
        let plain = FailureId(site.index.load(Relaxed));
        if key.get().is_empty() { plain } else { self.book().keyed(plain, key) }
    }

    /// Turns the panic that ended the last run into a failure.
    #[cold]
    pub fn settle_panic(&self) {
        let mut book = self.book();
        let failure = book.panics.take_escaped(|file| self.full_path(file));
        let id = book.number(failure.clone());
        if self.meet(id) {
            book.failures[id.0 as usize] = failure;
        }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The functions that the harness calls.
    pub fn engine(&'static self) -> &'static Engine {
        let context = ptr::from_ref(self).cast();
        Box::leak(Box::new(Engine {
            context,
            failed,
            evidence,
            panicking,
            escaped,
            window,
            output,
        }))
    }
}

impl std::fmt::Debug for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ledger").field("run", &self.run).finish_non_exhaustive()
    }
}

/// Defines the functions of an [`Engine`], each with its ledger in place of the context.
macro_rules! engine_functions {
    ($(fn $name:ident($ledger:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)+) => {$(
        unsafe extern "C" fn $name(context: *const c_void $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the harness passes back the context that `Ledger::engine` gave it.
            let $ledger = unsafe { &*context.cast::<Ledger>() };
            $body
        }
    )+};
}

engine_functions! {
    fn failed(ledger, site: &Site, key: Bytes) -> bool {
        // A site in a library that the subject loads later was never enrolled.
        site.index.load(Relaxed) != u32::MAX && ledger.meet(ledger.identify(site, key))
    }

    fn evidence(ledger, site: &Site, key: Bytes, evidence: Bytes) {
        let id = ledger.identify(site, key);
        let failure = &mut ledger.book().failures[id.0 as usize];
        failure.place = Some(ledger.place(site.place));
        failure.evidence = Evidence::decode(evidence.get()).unwrap_or_default().fields().to_vec();
        if let Some(witness) = ledger.witness.get() {
            witness(id, failure);
        }
    }

    fn panicking(ledger, place: abi::Place, message: Bytes) {
        let run = ledger.run.load(Relaxed);
        ledger.book().panics.begin(run, place, message.get(), &ledger.image);
    }

    fn escaped(ledger, message: Bytes) {
        ledger.book().panics.escape(ledger.run.load(Relaxed), message);
    }

    fn window(ledger, change: u32) -> u32 {
        let open = if change == window::BODY { !ledger.scoped } else { change != window::CLOSE };
        let was_open = recorder::set_window(open);
        if change == window::CALL {
            recorder::mark_call();
        }
        if was_open { window::OPEN } else { window::CLOSE }
    }

    fn output(ledger, name: Bytes, value: Bytes) {
        let outputs = &mut ledger.book().outputs;
        if outputs.len() < MAX_OUTPUTS {
            outputs.extend(Value::decode(value.get()).map(|value| (name.to_str().into(), value)));
        }
    }
}
