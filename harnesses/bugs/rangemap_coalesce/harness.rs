//! A model: an array with a slot for every key, whose runs are the map's entries.

use oraclefuzz::{check, diff, output, subject, target};
use rangemap::RangeMap;

target!(|edits: Vec<(u8, u8, Option<bool>)>| {
    let (mut map, mut slots) = (RangeMap::new(), [None; 256]);
    for (a, b, value) in edits.into_iter().filter(|(a, b, _)| a != b) {
        let keys = usize::from(a.min(b))..usize::from(a.max(b));
        slots[keys.clone()].fill(value);
        subject(|| match value {
            Some(value) => map.insert(keys, value),
            None => map.remove(keys),
        });
    }
    let (mut runs, mut end) = (Vec::new(), 0);
    for run in slots.chunk_by(PartialEq::eq) {
        end += run.len();
        runs.extend(run[0].map(|value| (end - run.len()..end, value)));
    }
    let entries: Vec<_> =
        subject(|| map.iter().map(|(keys, &value)| (keys.clone(), value)).collect());
    output!("entries", entries);
    check!("entries are the longest runs", diff(entries, runs));
});
