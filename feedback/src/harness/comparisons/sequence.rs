//! Cheaply logs the integer comparisons of one run in order, so that two runs can be set side by
//! side.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ahash::AHashMap;

/// At most this many comparisons of one run are logged.
const CAPACITY: usize = 2048;
/// At most this many comparisons are logged at one place in the code. Otherwise one loop would fill
/// the log.
const A_PLACE: u64 = 24;
/// The number of visit counters, which all places share.
const COUNTERS: usize = 1 << 12;

/// One comparison, at one visit of its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compared {
    /// The width of each operand, in bytes.
    pub width: u32,
    pub left: u64,
    pub right: u64,
    pub left_is_constant: bool,
}

/// A comparison's place in the code, and the number of earlier visits to that place in the run.
pub type Visit = (usize, u32);

static LOGGING: AtomicBool = AtomicBool::new(false);
/// The only place that is logged, or 0 if all places are.
static ONLY: AtomicUsize = AtomicUsize::new(0);
static LEN: AtomicUsize = AtomicUsize::new(0);
/// The logged comparisons. Threads that race here can garble a hint, but do no other harm.
static SLOTS: [[AtomicU64; 3]; CAPACITY] = [const { [const { AtomicU64::new(0) }; 3] }; CAPACITY];
static VISITS: [AtomicU64; COUNTERS] = [const { AtomicU64::new(0) }; COUNTERS];

#[inline]
pub fn is_logging() -> bool {
    LOGGING.load(Relaxed)
}

/// Returns the visit counter of `place`. The low bits choose it, because only they are the same in
/// every process.
fn counter(place: usize) -> &'static AtomicU64 {
    &VISITS[place % COUNTERS]
}

#[inline]
pub fn add(place: usize, Compared { width, left, right, left_is_constant }: Compared) {
    if ![0, place].contains(&ONLY.load(Relaxed)) {
        return;
    }
    let (visits, len) = (counter(place).load(Relaxed), LEN.load(Relaxed));
    if let Some(slot) = SLOTS.get(len).filter(|_| visits < A_PLACE) {
        counter(place).store(visits + 1, Relaxed);
        LEN.store(len + 1, Relaxed);
        let about = (place as u64) << 8 | u64::from(width) << 1 | u64::from(left_is_constant);
        slot.iter().zip([about, left, right]).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

/// Starts a new log of the comparisons at the place `only`, or at all places.
pub fn start(only: Option<usize>) {
    ONLY.store(only.unwrap_or(0), Relaxed);
    LEN.store(0, Relaxed);
    LOGGING.store(true, Relaxed);
}

/// Stops logging, and returns the comparisons in order.
pub fn finish() -> Vec<(Visit, Compared)> {
    LOGGING.store(false, Relaxed);
    let slots = &SLOTS[..LEN.load(Relaxed)];
    let mut visits = AHashMap::<usize, u32>::with_capacity(slots.len());
    let read = |slot: &[AtomicU64; 3]| {
        let [about, left, right] = slot.each_ref().map(|word| word.load(Relaxed));
        let (place, width) = ((about >> 8) as usize, (about as u32 >> 1 & 15).clamp(1, 8));
        counter(place).store(0, Relaxed);
        let nth = *visits.entry(place).and_modify(|count| *count += 1).or_default();
        ((place, nth), Compared { width, left, right, left_is_constant: about & 1 == 1 })
    };
    slots.iter().map(read).collect()
}
