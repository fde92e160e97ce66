//! A model: an array of the keys that are covered, whose other runs are the map's gaps.

use oraclefuzz::{check, diff, output, subject, target};
use rangemap::RangeInclusiveMap;

/// Keeps clear of both ends of its type, so that no step overflows.
fn span(a: u8, b: u8) -> std::ops::RangeInclusive<usize> {
    usize::from(a.min(b)) + 1..=usize::from(a.max(b)) + 1
}

type Entry = (u8, u8, bool);

target!(|(entries, (p, q)): (Vec<Entry>, (u8, u8))| {
    let (mut map, mut covered) = (RangeInclusiveMap::new(), [false; 257]);
    for (a, b, value) in entries {
        covered[span(a, b)].fill(true);
        subject(|| map.insert(span(a, b), value));
    }
    let (mut gaps, mut next) = (Vec::new(), *span(p, q).start());
    for run in covered[span(p, q)].chunk_by(PartialEq::eq) {
        gaps.extend((!run[0]).then(|| next..=next + run.len() - 1));
        next += run.len();
    }
    let found: Vec<_> = subject(|| map.gaps(&span(p, q)).collect());
    output!("gaps", found);
    check!("gaps are the rest", diff(found, gaps));
});
