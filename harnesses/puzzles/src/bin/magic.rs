//! Conditions that chance does not meet, each with an oracle of its own.

use oraclefuzz::{check, target};

fn bytes<const N: usize>(data: &[u8], at: usize) -> Option<[u8; N]> {
    data.get(at..at + N)?.try_into().ok()
}

target!(|data: &[u8]| {
    check!("little-endian", bytes(data, 2).map(u64::from_le_bytes) != Some(0x1badb002_c0ffee11));
    check!("big-endian", bytes(data, 5).map(u32::from_be_bytes) != Some(0xfeedface));
    check!("far in", bytes(data, 700).map(u32::from_le_bytes) != Some(0x5eed1e55));
    check!("array", data.get(3..8).is_none_or(|word| word != b"magic"));
    check!(
        "wide",
        bytes(data, 1).map(u128::from_be_bytes) != Some(0x0123_4567_89ab_cdef_f00d_cafe_d00d_b0ba)
    );
    if let Some(tag) = bytes(data, 0).map(u32::from_le_bytes) {
        match tag {
            0x31415926 => check!("switch", false),
            0x27182818 => _ = std::hint::black_box(1),
            0x16180339 => _ = std::hint::black_box(2),
            0x14142135 => _ = std::hint::black_box(3),
            _ => {}
        }
    }
    let Ok(text) = std::str::from_utf8(data) else { return };
    check!("keyword", text != "transaction");
    check!("decimal", text.parse::<u32>() != Ok(867_530_912));
    let statement = text.strip_prefix("select ").and_then(|rest| rest.strip_prefix("distinct "));
    check!("two keywords", statement.is_none());
});
