//! The laws of `Iterator` and `DoubleEndedIterator`: every way through an iterator gives what `next` gives.

use std::collections::VecDeque;
use std::fmt::Debug;

use super::Law;
use super::equality::same;
use crate::subject;

/// An iterator with more items than this is not judged, because it may be endless.
const LONGEST: usize = 1000;
/// A law is broken only if this many further iterators all list the same items.
const RELISTINGS: usize = 30;

/// Judges that `nth`, `size_hint`, `count`, `last` and `fold` agree with `next`, on the iterators that `make` gives.
///
/// Each of `skips` is one call of `nth`, or of `next` if it is 0, and the other methods are tried on what is left. Items
/// are compared by their `Debug` text. The law does not apply if two iterators from `make` differ, or have over 1,000 items.
pub fn iterator<I: Iterator<Item: Debug>>(
    make: impl Fn() -> I,
    skips: &[impl Copy + Into<u32>],
) -> Law {
    let steps = Vec::from_iter(skips.iter().map(|&skip| i64::from(skip.into())));
    follows_its_items(make, &steps, forwards)
}

/// Judges as [`iterator`] does, but from both ends. The step -1 calls `next_back`, and -2 calls `nth_back(1)`.
/// With no steps, every item is also taken from the back.
pub fn double_ended<I: DoubleEndedIterator<Item: Debug>>(
    make: impl Fn() -> I,
    steps: &[impl Copy + Into<i32>],
) -> Law {
    let steps = Vec::from_iter(steps.iter().map(|&step| i64::from(step.into())));
    let law = follows_its_items(&make, &steps, either_way)?;
    if law.is_err() || !steps.is_empty() {
        return Some(law);
    }
    let count = subject(|| make().count());
    follows_its_items(make, &vec![-1; count + 1], either_way)
}

/// Returns the items that the `steps` of [`double_ended`] take from an iterator, up to the first that is missing.
pub fn walk<I: DoubleEndedIterator>(
    mut iterator: I,
    steps: &[impl Copy + Into<i32>],
) -> Vec<I::Item> {
    steps.iter().map_while(|&step| either_way(&mut iterator, step.into().into())).collect()
}

fn forwards<I: Iterator>(iterator: &mut I, step: i64) -> Option<I::Item> {
    if step == 0 { iterator.next() } else { iterator.nth(step as usize) }
}

fn either_way<I: DoubleEndedIterator>(iterator: &mut I, step: i64) -> Option<I::Item> {
    match step {
        0.. => forwards(iterator, step),
        -1 => iterator.next_back(),
        _ => iterator.nth_back(!step as usize),
    }
}

/// Lists an iterator's items with `next`, as their `Debug` texts.
fn list<I: Iterator<Item: Debug>>(mut iterator: I) -> VecDeque<String> {
    let next = |_| subject(|| iterator.next()).map(|item| format!("{item:?}"));
    VecDeque::from_iter((0..=LONGEST).map_while(next))
}

/// Judges that taking `steps` from an iterator gives the items that `next` lists from another.
fn follows_its_items<I: Iterator<Item: Debug>>(
    make: impl Fn() -> I,
    steps: &[i64],
    take: impl Fn(&mut I, i64) -> Option<I::Item>,
) -> Law {
    let items = Some(list(subject(&make))).filter(|it| it.len() <= LONGEST)?;
    let law = gives_the_items(&make, items.clone(), steps, take)?;
    // The order of a new `HashSet` is random, and a few of them may agree by chance.
    (law.is_ok() || (0..RELISTINGS).all(|_| list(subject(&make)) == items)).then_some(law)
}

fn gives_the_items<I: Iterator<Item: Debug>>(
    make: impl Fn() -> I,
    mut left: VecDeque<String>,
    steps: &[i64],
    take: impl Fn(&mut I, i64) -> Option<I::Item>,
) -> Law {
    let text = |item: I::Item| format!("{item:?}");
    let mut iterator = subject(&make);
    for done in 0..=steps.len() {
        let (hint, count, before) = (subject(|| iterator.size_hint()), left.len(), &steps[..done]);
        if hint.0 > count || hint.1.is_some_and(|most| most < count) {
            return Some(Err(format!(
                "after the steps {before:?}, size_hint is {hint:?} with {count} items left"
            )));
        }
        let Some(&step) = steps.get(done) else { break };
        let (item, expected) =
            (subject(|| take(&mut iterator, step)).map(text), pop(&mut left, step));
        if item != expected {
            let [item, expected] = [item, expected].map(|it| it.unwrap_or("nothing".to_owned()));
            return Some(Err(format!(
                "after the steps {before:?}, step {step} gives {item} and not {expected}"
            )));
        }
        // An iterator promises nothing once it has ended.
        if expected.is_none() {
            return Some(Ok(()));
        }
    }
    let rest = || {
        let mut iterator = make();
        steps.iter().for_each(|&step| drop(take(&mut iterator, step)));
        iterator
    };
    let by = |method: &str, law: Law| {
        law.map(|it| it.map_err(|why| format!("after the steps {steps:?}, by {method}, {why}")))
    };
    if let Err(why) = by("next", same(&list(iterator), &left))? {
        return Some(Err(why));
    }
    let mut folded = VecDeque::new();
    subject(|| rest().fold((), |(), item| folded.push_back(text(item))));
    let (count, last) = subject(|| (rest().count(), rest().last()));
    let (count, last) = (same(&count, &left.len()), same(&last.map(text).as_ref(), &left.back()));
    Some(by("fold", same(&folded, &left))?.and(by("count", count)?).and(by("last", last)?))
}

/// Takes from a list the item that `step` should take from an iterator.
fn pop(items: &mut VecDeque<String>, step: i64) -> Option<String> {
    if step >= 0 {
        items.drain(..items.len().min(step as usize));
        items.pop_front()
    } else {
        items.truncate(items.len().saturating_sub(!step as usize));
        items.pop_back()
    }
}
