//! Fails for a sealed message, which no comparison leads to. Only the subject's own output is one.

use std::hint::black_box;

use oraclefuzz::{check, output, target};

fn mix(value: u64) -> u64 {
    black_box(value.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
        .wrapping_mul(0x2545_f491_4f6c_dd1d)
}

fn seal_of(body: &[u8]) -> u64 {
    body.iter().fold(0x6a09_e667_f3bc_c908, |seal, &byte| mix(seal ^ u64::from(byte)))
}

target!(|data: &[u8]| {
    output!("sealed", [&seal_of(data).to_le_bytes(), data].concat());
    let opened =
        data.split_first_chunk().map(|(seal, body)| mix(u64::from_le_bytes(*seal) ^ seal_of(body)));
    check!("never sealed", opened != Some(0));
});
