//! Each oracle fails for values that no edge leads to, and that no comparison holds as they stand.

use std::hint::black_box;

use oraclefuzz::{check, target};

target!(|(x, y, count, ratio, text): (u32, u32, i64, f64, &str)| {
    let line = black_box(u64::from(x) * 7 + 1_234_567);
    check!("linear", line != 7 * 0x1bad_cafe + 1_234_567 || y == 0);
    check!("multiple", count == 0 || black_box(count) % 86_400_000_000 != 0);
    check!("float", black_box(ratio) != black_box(4096.5));
    if let Some(first) = text.chars().next() {
        check!(
            "character",
            black_box(u32::from(first) ^ 0x8000_0000).wrapping_sub(0x8001_f3a7) != 0
        );
    }
});
