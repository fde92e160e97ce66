//! Fails for a word that no comparison gives away, so only a dictionary or a seed finds it.

use oraclefuzz::{check, target};

const fn hash(bytes: &[u8]) -> u64 {
    match bytes {
        [] => 0,
        [first, rest @ ..] => {
            (hash(rest) ^ *first as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        }
    }
}

target!(|data: &[u8]| {
    check!("no password", data.windows(9).all(|word| hash(word) != const { hash(b"swordfish") }));
});
