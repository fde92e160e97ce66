//! Fails for what only its own crossover makes.
#![no_main]

use std::hash::{DefaultHasher, Hasher};

use libfuzzer_sys::{fuzz_crossover, fuzz_target};

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

fuzz_target!(|data: &[u8]| assert_ne!(hash(data), hash(&hash(b"").to_le_bytes())));

fuzz_crossover!(|_one: &[u8], _other: &[u8], out: &mut [u8], _seed: u32| {
    out[..8].copy_from_slice(&hash(b"").to_le_bytes());
    8
});
