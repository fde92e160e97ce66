//! Its inputs are scrambled and end in a checksum, so only its own mutator makes valid ones.
#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fn scramble(bytes: &[u8]) -> Vec<u8> {
    (1_u8..=255).cycle().zip(bytes).map(|(at, byte)| byte ^ at.wrapping_mul(91)).collect()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    bytes.iter().fold(7_u32, |sum, &byte| sum.wrapping_mul(31) ^ u32::from(byte)).to_le_bytes()
}

fuzz_target!(|data: &[u8]| {
    if let Some((body, sum)) = data.split_last_chunk() {
        assert_eq!(*sum, checksum(body), "the mutator did not make this");
        assert!(!scramble(body).starts_with(b"boom"), "boom");
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, _seed: u32| {
    let mut plain = scramble(&data[..size.saturating_sub(4)]);
    let len = plain.len();
    plain.resize(max_size, 0);
    let len = fuzzer_mutate(&mut plain, len, max_size - 4);
    let body = scramble(&plain[..len]);
    data[..len].copy_from_slice(&body);
    data[len..len + 4].copy_from_slice(&checksum(&body));
    len + 4
});
