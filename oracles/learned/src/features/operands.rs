//! Features of what the subject compared.

use oraclefuzz_trace::Comparison;

use super::number::put_bits;
use super::{Family, Key, Path, Sink};

/// Puts the `operands` family, which sums up the values that each comparison in the code has seen.
pub(super) fn put(comparisons: &[Comparison], sink: &mut Sink<'_>) {
    let mut by_site = comparisons.to_vec();
    by_site.sort_by_key(|it| it.site);
    for visits in by_site.chunk_by(|a, b| a.site == b.site) {
        let key = sink.root(Family::Operands, visits[0].site.0);
        let (first, last) = (visits[0], visits[visits.len() - 1]);
        let gap = |it: &Comparison| (i128::from(it.right) - i128::from(it.left)) as f64;
        put_range(visits.iter().map(|it| it.right as f64), key.named("right"), sink);
        put_bits(last.right.into(), key.named("right"), sink);
        // The compiler puts a constant on the left. A constant is the same in every run, so it gets
        // no features.
        if !first.left_is_constant {
            put_range(visits.iter().map(|it| it.left as f64), key.named("left"), sink);
            put_range(visits.iter().map(gap), key.named("gap"), sink);
            put_bits(last.left.into(), key.named("left"), sink);
        }
        let nearest = visits.iter().map(|it| gap(it).abs()).fold(f64::MAX, f64::min);
        sink.put_squashed(key.named("nearest"), nearest);
        for it in visits {
            sink.put(key.named("outcome").part(it.left.cmp(&it.right) as u64), 1.0);
            sink.put(key.named("is").part(it.right.wrapping_sub(it.left)), 1.0);
        }
    }
}

/// Puts the first, the last, the least and the greatest of some values.
fn put_range(values: impl Iterator<Item = f64> + Clone, key: Path<'_>, sink: &mut Sink<'_>) {
    let ends = [
        ("first", values.clone().next()),
        ("last", values.clone().last()),
        ("least", values.clone().reduce(f64::min)),
        ("most", values.reduce(f64::max)),
    ];
    for (name, value) in ends {
        sink.put_squashed(key.named(name), value.unwrap_or_default());
    }
}

/// Returns the keys that count the outcomes of the comparison at `root`.
pub fn outcome_keys(root: Key) -> [Key; 3] {
    use std::cmp::Ordering::{Equal, Greater, Less};
    [Less, Equal, Greater].map(|order| root.named("outcome").part(order as u64))
}
