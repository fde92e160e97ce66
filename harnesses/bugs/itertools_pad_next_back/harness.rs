//! A model: the padded list, built in full, taken from either end.

use itertools::Itertools;
use oraclefuzz::{check, model, target};

fn take(iter: &mut impl DoubleEndedIterator<Item = usize>, from_front: bool) -> Option<usize> {
    if from_front { iter.next() } else { iter.next_back() }
}

target!(|(len, least, ends): (u8, u8, Vec<bool>)| {
    let (len, least) = (usize::from(len % 32), usize::from(least % 32));
    let mut real = (0..len).pad_using(least, |index| 100 + index);
    let mut simple = Vec::from_iter((0..len).chain(100 + len..100 + least)).into_iter();
    check!(
        "yields alike",
        model(&ends, |&end| take(&mut real, end), |&end| take(&mut simple, end))
    );
});
