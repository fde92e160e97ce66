//! A model: a `BTreeSet`'s iterator skips as the bitmap's does.

use std::collections::BTreeSet;

use oraclefuzz::{check, model, subject, target};
use roaring::RoaringBitmap;

target!(|(runs, skips): (Vec<(u16, u8)>, Vec<u8>)| {
    let (mut bitmap, mut set) = (RoaringBitmap::new(), BTreeSet::new());
    for (start, len) in runs {
        let run = u32::from(start)..u32::from(start) + u32::from(len);
        set.extend(run.clone());
        subject(|| bitmap.insert_range(run));
    }
    subject(|| bitmap.optimize());
    let (mut real, mut simple) = (bitmap.iter(), set.into_iter());
    check!("skips alike", model(&skips, |&n| real.nth(n.into()), |&n| simple.nth(n.into())));
});
