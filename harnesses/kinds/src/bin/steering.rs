//! A bug with no branch on the way to it, so that coverage gives no clue.

use oraclefuzz::{bound, check, subject, target};

/// The bug: it unlocks for the one key in 2^128 that has every bit of the mask.
fn wrong_bits(key: u128) -> u32 {
    (key ^ 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344).count_ones() + u32::from(!kinds::buggy())
}

target!(|key: u128| {
    check!("stays locked", bound::at_least(subject(|| wrong_bits(key)), 1));
});
