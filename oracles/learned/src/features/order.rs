//! Features of the order of edges.

use ahash::AHashMap;
use oraclefuzz_trace::{EdgeId, Trace};

use super::{Family, Key, Path, Sink};

/// A stand-in edge that marks the start and the end of each `subject` call.
const END: u32 = Key::NOWHERE;
/// This many of a run's first `subject` calls each have their length as a feature.
const FIRST_CALLS: usize = 4;

/// Puts the `ngrams` family: counts of pairs and triples of edges, the lengths of the calls, and
/// how the last two calls differ.
pub(super) fn put(trace: &Trace, sink: &mut Sink<'_>) {
    let names = sink.names;
    let key = |anchor| Path::root(Family::Ngrams, anchor, names);
    let calls = Vec::from_iter(trace.each_call());
    let mut triples = AHashMap::<[u32; 3], f32>::new();
    for call in &calls {
        let mut window = [END; 3];
        for edge in call.iter().map(|edge| edge.0).chain([END]) {
            window = [window[1], window[2], edge];
            *triples.entry(window).or_default() += 1.0;
        }
    }
    for ([first, second, third], count) in triples {
        let pair = key(if third == END { second } else { third }).part(second.into());
        sink.put(pair, count);
        sink.put(pair.part(first.into()), count);
    }

    let whole = key(Key::NOWHERE);
    sink.put(whole.named("edges"), trace.edges.len() as f32);
    sink.put(whole.named("calls"), calls.len() as f32);
    for (nth, call) in (0..).zip(calls.iter().take(FIRST_CALLS)) {
        sink.put(whole.named("call").part(nth), call.len() as f32);
    }
    // A harness that calls its subject twice often expects the same of both calls.
    if let [.., before, last] = calls[..] {
        let mut changes = AHashMap::<EdgeId, f32>::new();
        for (call, sign) in [(before, -1.0), (last, 1.0)] {
            call.iter().for_each(|&edge| *changes.entry(edge).or_default() += sign);
        }
        for (edge, change) in changes.into_iter().filter(|(_, change)| *change != 0.0) {
            sink.put(key(edge.0).named("change"), change);
            sink.put(key(edge.0).named("distance"), change.abs());
            sink.put(whole.named("change"), change);
            sink.put(whole.named("distance"), change.abs());
        }
    }
}

/// Returns the keys that say how the last two calls differ at the edge of `root`.
pub fn change_keys(root: Key) -> [Key; 2] {
    ["change", "distance"].map(|name| root.named(name))
}
