//! An invariant: a diff's operations cover both sides, each starting where the last one ended.

use oraclefuzz::{check_eq, output, subject, target};
use similar::{Algorithm, capture_diff_slices};

target!(|(old, new): (Vec<u8>, Vec<u8>)| {
    let mut at = (0, 0);
    for op in subject(|| capture_diff_slices(Algorithm::Myers, &old, &new)) {
        output!("op", op);
        check_eq!("is contiguous", (op.old_range().start, op.new_range().start), at);
        at = (op.old_range().end, op.new_range().end);
    }
    check_eq!("is contiguous", at, (old.len(), new.len()));
});
