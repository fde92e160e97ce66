//! The first input to take the edge for the key is rejected, and only one that is not can be judged.

use std::hint::black_box;

use oraclefuzz::{assume, check, target};

target!(|(key, guard): (u32, u8)| {
    if key == 0x6b65_796b {
        black_box(key);
    }
    assume!(black_box(guard % 16) == 5);
    check!("holds", black_box(true));
});
