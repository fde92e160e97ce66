//! Sets of runs, each of which is one bit.

/// A set of the numbers below some limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bits(Vec<u64>);

impl Bits {
    /// Returns the set of the positions at which `flags` are true.
    pub fn of(flags: impl IntoIterator<Item = bool>) -> Self {
        let mut words = Vec::new();
        for (at, flag) in flags.into_iter().enumerate() {
            words.resize(at / 64 + 1, 0);
            words[at / 64] |= u64::from(flag) << (at % 64);
        }
        Self(words)
    }

    pub(crate) fn none(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    /// Returns the empty set with the same limit.
    pub(crate) fn emptied(&self) -> Self {
        Self(vec![0; self.0.len()])
    }

    pub(crate) fn all(len: usize) -> Self {
        Self::of(std::iter::repeat_n(true, len))
    }

    pub(crate) fn flip(&mut self, at: usize) {
        self.0[at / 64] ^= 1 << (at % 64);
    }

    pub(crate) fn has(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }

    /// Counts the members.
    pub fn count(&self) -> usize {
        self.0.iter().map(|it| it.count_ones() as usize).sum()
    }

    /// Counts the members that `other` has too.
    pub fn shared(&self, other: &Self) -> usize {
        self.0.iter().zip(&other.0).map(|(a, b)| (a & b).count_ones() as usize).sum()
    }

    /// Keeps the members that are in `other`, or with `is_in` unset, those that are not.
    pub(crate) fn keep(&mut self, other: &Self, is_in: bool) {
        let flip = if is_in { 0 } else { u64::MAX };
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= other ^ flip);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
    }

    /// Returns the members, in rising order.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(nth, &word)| {
            let rests = std::iter::successors(Some(word), |it| Some(it & it.wrapping_sub(1)));
            rests.take_while(|it| *it != 0).map(move |it| 64 * nth + it.trailing_zeros() as usize)
        })
    }
}
