//! A model: advancing an iterator filters a sorted list.

use std::collections::BTreeSet;

use oraclefuzz::{check, diff, output, subject, target};
use roaring::RoaringTreemap;

fn key((high, low): (u8, u8)) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

target!(|(halves, taken, goal): (Vec<(u8, u8)>, u8, (u8, u8))| {
    let (keys, taken) = (BTreeSet::from_iter(halves.into_iter().map(key)), usize::from(taken % 4));
    let map = RoaringTreemap::from_iter(&keys);
    let rest: Vec<u64> = subject(|| {
        let mut iter = map.iter();
        (0..taken).for_each(|_| _ = iter.next());
        iter.advance_to(key(goal));
        iter.collect()
    });
    output!("rest", rest);
    let expected = keys.into_iter().skip(taken).filter(|&it| it >= key(goal));
    check!("leaves the rest", diff(rest, expected.collect()));
});
