//! Logs the comparisons made inside the window. Like the [`recorder`], there is one log in a process.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::AHashMap;

use crate::{Comparison, Image, SiteId, recorder};

/// A site keeps this many of its first visits, and its last.
pub const VISITS_A_SITE: u32 = 16;
/// The most comparisons logged of one run.
pub const CAPACITY: usize = 2048;
/// A value this near to the library, the heap or the stack is taken for an address.
const NEAR: u64 = 1 << 36;

struct Log {
    base: usize,
    landmarks: [u64; 3],
    comparisons: Vec<Comparison>,
    /// The visits of each site that are kept, and where the last of them is.
    sites: AHashMap<SiteId, (u32, usize)>,
}

static LOGGING: AtomicBool = AtomicBool::new(false);
static LOG: Mutex<Option<Log>> = Mutex::new(None);

/// Logs until [`finish`]. The [`recorder`] must be running too.
pub fn start(image: &Image) {
    // SAFETY: with an increment of zero, this only reads where the heap ends.
    let (heap, stack) = (unsafe { libc::sbrk(0) }.addr(), (&raw const image).addr());
    let landmarks = [image.base(), heap, stack].map(|address| address as u64);
    if let Ok(mut log) = LOG.lock() {
        *log = Some(Log {
            base: image.base(),
            landmarks,
            comparisons: Vec::new(),
            sites: AHashMap::new(),
        });
        LOGGING.store(true, Relaxed);
    }
}

/// Stops logging, and returns the comparisons. [`Locator::operands`](crate::Locator::operands) keeps the
/// subject's.
pub fn finish() -> Vec<Comparison> {
    LOGGING.store(false, Relaxed);
    LOG.lock().ok().and_then(|mut log| log.take()).map(|log| log.comparisons).unwrap_or_default()
}

/// Whether [`add`] is worth calling.
#[inline]
pub fn is_logging() -> bool {
    LOGGING.load(Relaxed)
}

/// Logs a comparison whose callback returns to `place`, if the calling thread's window is open.
#[cold]
#[inline(never)]
pub fn add(place: usize, bits: u8, [left, right]: [u64; 2], left_is_constant: bool) {
    if recorder::is_open()
        && let Ok(Some(log)) = LOG.try_lock().as_deref_mut()
    {
        // Addresses depend on the runs before this one, and so on the order of a dataset's rows, which
        // could give labels away. An executable that is not position-independent has its heap among
        // ordinary numbers, which must stay.
        let is_address =
            |value: u64| value > NEAR && log.landmarks.iter().any(|it| it.abs_diff(value) < NEAR);
        if is_address(right) || is_address(left) && !left_is_constant {
            return;
        }
        let site = SiteId(place.wrapping_sub(log.base) as u32);
        let comparison = Comparison { site, bits, left, right, left_is_constant };
        let (visits, last) = log.sites.entry(site).or_default();
        if *visits > VISITS_A_SITE {
            log.comparisons[*last] = comparison;
        } else if log.comparisons.len() < CAPACITY {
            (*visits, *last) = (*visits + 1, log.comparisons.len());
            log.comparisons.push(comparison);
        }
    }
}
