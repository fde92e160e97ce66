//! Makes the pass over a map of counters. The pass skips empty lines, turns the other lines' counts
//! into buckets, and clears those lines.
//!
//! If a map's length is not a multiple of a line, its last line overlaps the line before. The
//! earlier line is read and cleared first, so each counter shows in only one line.

use std::ptr;

/// The number of counters in a *line*, which fills one cache line or two AVX2 registers.
pub const LINE: usize = 64;

pub type Line = [u8; LINE];

/// Returns the *bucket* of `count`, which is one bit for each of libFuzzer's ranges of counts.
pub const fn bucket(count: u8) -> u8 {
    match count {
        0..=2 => count,
        3 => 4,
        4..=7 => 8,
        8..=15 => 16,
        16..=31 => 32,
        32..=127 => 64,
        128.. => 128,
    }
}

/// Returns one bit for each bucket of `line`, which is set unless the bucket is zero.
#[inline]
pub fn taken(line: &Line) -> u64 {
    !line.as_chunks().0.iter().rfold(0, |bits, sixteen| bits << 16 | u64::from(zeros(sixteen)))
}

/// Returns one bit for each of the bytes, which is set if the byte is zero.
#[inline]
fn zeros(bytes: &[u8; 16]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the load is of the 16 bytes.
    unsafe {
        use std::arch::x86_64::*;
        let bytes = _mm_loadu_si128(bytes.as_ptr().cast());
        _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) as u16
    }
    #[cfg(not(target_arch = "x86_64"))]
    bytes.iter().rfold(0, |bits, &byte| bits << 1 | u16::from(byte == 0))
}

/// The lines that one run touched, with each count as its bucket.
#[derive(Debug, Default)]
pub struct Pattern {
    len: usize,
    /// The index of each touched line. This vector and `lines` have room for every line of the map
    /// and one more, and their first `len` entries are in use.
    indexes: Vec<u32>,
    lines: Vec<Line>,
}

impl Pattern {
    #[inline]
    pub fn lines(&self) -> impl Iterator<Item = (usize, &Line)> {
        self.indexes[..self.len].iter().map(|&index| index as usize).zip(&self.lines)
    }

    pub fn line(&self, index: usize) -> Option<&Line> {
        self.indexes[..self.len].binary_search(&(index as u32)).ok().map(|at| &self.lines[at])
    }
}

/// Reads patterns from one map. The subject's threads may write to the map at any time, so the
/// scanner reaches it only through raw pointers.
#[derive(Debug)]
pub struct Scanner {
    map: *mut [u8],
    #[cfg(target_arch = "x86_64")]
    avx2: bool,
}

impl Scanner {
    /// # Safety
    ///
    /// `map` can be read and written for as long as the scanner lives.
    pub unsafe fn new(map: *mut [u8]) -> Self {
        Self {
            map,
            #[cfg(target_arch = "x86_64")]
            avx2: map.len() >= LINE && is_x86_feature_detected!("avx2"),
        }
    }

    #[inline]
    pub fn lines(&self) -> usize {
        self.map.len().div_ceil(LINE)
    }

    #[inline]
    fn start_of(&self, line: usize) -> *mut u8 {
        self.map.cast::<u8>().wrapping_add((line * LINE).min(self.map.len().saturating_sub(LINE)))
    }

    /// Moves the map's counts into `pattern`, and leaves the map empty.
    #[inline]
    pub fn take(&self, pattern: &mut Pattern) {
        if pattern.lines.len() <= self.lines() {
            pattern.indexes.resize(self.lines() + 1, 0);
            pattern.lines.resize(self.lines() + 1, [0; LINE]);
        }
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            // SAFETY: the processor has AVX2, the map has a whole line, and the pattern has room.
            return unsafe { avx2::take(self, pattern) };
        }
        self.take_portable(pattern);
    }

    fn take_portable(&self, pattern: &mut Pattern) {
        let width = self.map.len().min(LINE);
        pattern.len = 0;
        for index in 0..self.lines() {
            let (start, mut line) = (self.start_of(index), [0; LINE]);
            // SAFETY: `width` bytes from the start of any line lie inside the map.
            unsafe {
                if width == LINE {
                    line = start.cast::<Line>().read();
                } else {
                    ptr::copy_nonoverlapping(start, line.as_mut_ptr(), width);
                }
            }
            if line.iter().fold(0, |any, count| any | count) != 0 {
                // SAFETY: as above.
                unsafe { start.write_bytes(0, width) };
                pattern.indexes[pattern.len] = index as u32;
                pattern.lines[pattern.len] = line.map(bucket);
                pattern.len += 1;
            }
        }
    }

    /// Returns whether `pattern` has a bit that `seen` lacks. `seen` has one entry for each line of
    /// the map.
    #[inline]
    pub fn any_new(&self, pattern: &Pattern, seen: &[Line]) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::any_new(pattern, seen) };
        }
        pattern.lines().any(|(index, line)| {
            line.iter().zip(&seen[index]).fold(0, |any, (bits, seen)| any | bits & !seen) != 0
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{LINE, Line, Pattern, Scanner, bucket};

    type Halves = [__m256i; 2];

    /// Returns a look-up table of the buckets of the counts `0, step, 2 * step…`, repeated for each
    /// lane of a register.
    const fn table(step: u8) -> __m256i {
        let mut table = [0_u8; 32];
        let mut index = 0;
        while index < table.len() {
            table[index] = bucket(index as u8 % 16 * step);
            index += 1;
        }
        // SAFETY: any 32 bytes are a valid vector.
        unsafe { std::mem::transmute(table) }
    }

    /// # Safety
    ///
    /// The map has at least one whole line, and `pattern` has room for one line more than the map
    /// has.
    #[target_feature(enable = "avx2")]
    pub unsafe fn take(scanner: &Scanner, pattern: &mut Pattern) {
        let (map, indexes) = (scanner.map.cast::<u8>(), pattern.indexes.as_mut_ptr());
        // Which lines are empty cannot be predicted, so they are listed without a branch.
        let mut len = 0;
        let mut list = |index: usize, start: *const u8| {
            // SAFETY: the line lies inside the map, and `len` is at most `index`.
            let [low, high] = unsafe {
                indexes.add(len).write(index as u32);
                start.cast::<Halves>().read_unaligned()
            };
            let both = _mm256_or_si256(low, high);
            len += 1 - _mm256_testz_si256(both, both) as usize;
        };
        let last = scanner.lines() - 1;
        (0..last).for_each(|index| list(index, map.wrapping_add(index * LINE)));
        list(last, scanner.start_of(last));
        pattern.len = len;

        // Each half of a count is looked up separately. The bucket of a count from 16 up is larger
        // than that of any lower count, so the larger result is right.
        let nibble = _mm256_set1_epi8(0x0f);
        let buckets = |counts: __m256i| {
            let high = _mm256_and_si256(_mm256_srli_epi16::<4>(counts), nibble);
            let by_low = _mm256_shuffle_epi8(const { table(1) }, _mm256_and_si256(counts, nibble));
            _mm256_max_epu8(by_low, _mm256_shuffle_epi8(const { table(16) }, high))
        };
        for (&index, line) in pattern.indexes[..len].iter().zip(&mut pattern.lines) {
            let start = scanner.start_of(index as usize).cast::<Halves>();
            // SAFETY: the line lies inside the map, and `Halves` is the size of a `Line`.
            unsafe {
                let [low, high] = start.read_unaligned();
                start.write_unaligned([_mm256_setzero_si256(); 2]);
                line.as_mut_ptr().cast::<Halves>().write_unaligned([buckets(low), buckets(high)]);
            }
        }
    }

    #[target_feature(enable = "avx2")]
    pub fn any_new(pattern: &Pattern, seen: &[Line]) -> bool {
        // SAFETY: `Halves` is the size of a `Line`, and any bytes are valid for it.
        let load = |line: &Line| unsafe { line.as_ptr().cast::<Halves>().read_unaligned() };
        let mut new = _mm256_setzero_si256();
        for (index, line) in pattern.lines() {
            let ([low, high], [seen_low, seen_high]) = (load(line), load(&seen[index]));
            new = _mm256_or_si256(new, _mm256_andnot_si256(seen_low, low));
            new = _mm256_or_si256(new, _mm256_andnot_si256(seen_high, high));
        }
        _mm256_testz_si256(new, new) == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Returns the buckets that a pass finds with their positions, and whether any bucket is
    /// missing from `seen`.
    fn scan(map: &[u8], seen: u8, portable: bool) -> (Vec<(usize, u8)>, bool) {
        // The map lies between guard bytes, at an odd address, to reveal any write outside it.
        let mut memory = [&[0xaa], map, &[0xaa; LINE]].concat();
        // SAFETY: `memory` outlives the scanner, and is not touched until that is done.
        let scanner = unsafe { Scanner::new(&raw mut memory[1..=map.len()]) };
        #[cfg(target_arch = "x86_64")]
        let scanner = Scanner { avx2: scanner.avx2 && !portable, ..scanner };
        let mut pattern = Pattern::default();
        scanner.take(&mut pattern);
        let any_new = scanner.any_new(&pattern, &vec![[seen; LINE]; scanner.lines()]);
        let start = |index| scanner.start_of(index).addr() - scanner.map.addr();
        let found = (pattern.lines())
            .flat_map(|(index, line)| (start(index)..).zip(*line))
            .filter(|(_, bucket)| *bucket != 0)
            .collect();
        assert_eq!(memory, [&[0xaa][..], &vec![0; map.len()], &[0xaa; LINE]].concat());
        (found, any_new)
    }

    fn assert_both_passes_are_right(map: &[u8], seen: u8) {
        let buckets = map.iter().map(|&count| bucket(count)).enumerate();
        let expected: Vec<_> = buckets.filter(|(_, bucket)| *bucket != 0).collect();
        let any_new = expected.iter().any(|(_, bucket)| bucket & !seen != 0);
        assert_eq!(scan(map, seen, true), (expected.clone(), any_new));
        assert_eq!(scan(map, seen, false), (expected, any_new));
    }

    #[test]
    fn each_bucket_that_is_not_zero_has_its_own_bit() {
        for at in 0..LINE {
            assert_eq!(taken(&std::array::from_fn(|it| u8::from(it == at) << (at % 8))), 1 << at);
        }
    }

    #[test]
    fn buckets_are_libfuzzers() {
        let counts = [0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 127, 128, 255];
        assert_eq!(counts.map(bucket), [0, 1, 2, 4, 8, 8, 16, 16, 32, 32, 64, 64, 128, 128]);
    }

    #[test]
    fn the_vector_pass_buckets_every_count_as_the_portable_one_does() {
        assert_both_passes_are_right(&(0..=255).collect::<Vec<u8>>(), 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_passes_agree_on_sparse_maps_of_any_length(
            map in prop::collection::vec(prop_oneof![60 => Just(0), 1 => any::<u8>()], 1..700),
            seen in prop_oneof![Just(0xff), Just(0x3f), any::<u8>()],
        ) {
            assert_both_passes_are_right(&map, seen);
        }
    }
}
