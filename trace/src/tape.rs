//! The buffer that a run's steps are recorded in.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::locator::EdgeId;

/// One entry of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// A `subject` call starts.
    Call,
    /// An edge was taken.
    Edge {
        /// Which.
        id: EdgeId,
        /// Where its callback returns to, from the start of the library.
        address: u32,
    },
}

impl Step {
    #[inline]
    fn pack(self) -> u64 {
        match self {
            Self::Call => u64::MAX,
            Self::Edge { id, address } => u64::from(id.0) << 32 | u64::from(address),
        }
    }

    fn unpack(word: u64) -> Self {
        match word {
            u64::MAX => Self::Call,
            _ => Self::Edge { id: EdgeId((word >> 32) as u32), address: word as u32 },
        }
    }
}

/// The steps of one run, as they were recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    /// In order.
    pub steps: Vec<Step>,
    /// Whether the run took more than [`Tape::CAPACITY`].
    pub overflowed: bool,
}

/// Room for one run's steps. All zeros is an empty tape and it holds no pointer, so it can lie in
/// memory shared with another process, which can then read the steps that led to a crash.
#[repr(C)]
pub struct Tape {
    /// Goes on counting past the capacity.
    len: AtomicUsize,
    steps: [AtomicU64; Self::CAPACITY],
}

impl Tape {
    /// The most steps recorded of one run. The pages are touched only as they fill.
    pub const CAPACITY: usize = 1 << 22;

    /// An empty tape that is never freed, since a stray thread of the subject may yet write to it.
    pub fn leak() -> &'static Self {
        // SAFETY: all zeros is a valid tape.
        Box::leak(unsafe { Box::new_zeroed().assume_init() })
    }

    /// Forgets every step.
    pub fn clear(&self) {
        self.len.store(0, Relaxed);
    }

    /// Only one thread at a time may push, or steps are lost.
    #[inline]
    pub(crate) fn push(&self, step: Step) {
        let len = self.len.load(Relaxed);
        if let Some(slot) = self.steps.get(len) {
            slot.store(step.pack(), Relaxed);
        }
        self.len.store(len.saturating_add(1), Relaxed);
    }

    /// The steps so far, without a copy.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.steps.iter().take(self.len.load(Relaxed)).map(|word| Step::unpack(word.load(Relaxed)))
    }

    /// A copy of the steps so far.
    pub fn read(&self) -> Recording {
        Recording {
            steps: self.steps().collect(),
            overflowed: self.len.load(Relaxed) > Self::CAPACITY,
        }
    }
}

impl std::fmt::Debug for Tape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tape").field("len", &self.len).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tape_is_not_overflowed_until_one_more_step() {
        let tape = Tape::leak();
        let step = Step::Edge { id: EdgeId(7), address: 9 };
        (0..Tape::CAPACITY).for_each(|_| tape.push(step));
        assert!(!tape.read().overflowed);
        tape.push(Step::Call);
        assert_eq!(tape.read(), Recording { steps: vec![step; Tape::CAPACITY], overflowed: true });
    }
}
