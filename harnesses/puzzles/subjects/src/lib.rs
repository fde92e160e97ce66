//! Code for the puzzles to test. Tests find its lines by the comments at their ends.

use std::hint::black_box;

/// Takes one arm for each byte.
pub fn evaluate(program: &[u8]) -> u64 {
    let mut value = 1_u64;
    for &operation in program {
        value = match operation {
            b'a' => black_box(value).wrapping_add(3),     // arm a
            b'b' => black_box(value).wrapping_mul(5),     // arm b
            b'c' => black_box(value).rotate_left(7),      // arm c
            _ => black_box(value) ^ u64::from(operation), // any other arm
        };
    }
    value
}

/// Has no effect but its result, so the optimiser may move it, merge it or drop it.
#[inline]
pub fn collatz_steps(start: u8) -> u8 {
    let (mut number, mut steps) = (u32::from(start), 0_u8);
    while number > 1 {
        number = if number & 1 == 0 { number >> 1 } else { number.wrapping_mul(3).wrapping_add(1) };
        steps = steps.wrapping_add(1);
    }
    steps
}

/// Pure, and without a branch.
#[inline]
pub fn scramble(number: u8) -> u8 {
    number.wrapping_mul(37) ^ 5
}

/// Counts digits, but takes `:` for one, and panics at `!`.
pub fn count_digits(text: &[u8]) -> usize {
    let mut digits = 0;
    for &byte in text {
        assert!(byte != b'!', "no shouting");
        if (b'0'..=b':').contains(&byte) {
            digits = black_box(digits + 1);
        }
    }
    digits
}

#[inline(never)]
pub fn reference_count_digits(text: &[u8]) -> usize {
    text.iter().filter(|byte| black_box(byte.is_ascii_digit())).count()
}

/// Adds up bytes, with two bugs: one needs eight bytes, and the other fires on one.
#[inline(never)]
pub fn sum(mut bytes: &[u8]) -> u64 {
    let mut sum = 0;
    if bytes.len() == 1 {
        return black_box(u64::from(bytes[0]) + 1); // bug B
    }
    if let Some((block, rest)) = bytes.split_first_chunk::<8>() {
        sum = black_box(add_up(block) + 1); // bug A
        bytes = rest;
    }
    sum + add_up(bytes)
}

fn add_up(bytes: &[u8]) -> u64 {
    bytes.iter().map(|&byte| u64::from(byte)).sum()
}

/// Is far off for one `a` in 37.
pub fn mean(a: u16, b: u16) -> u32 {
    let mean = u32::from(a).midpoint(b.into());
    if a % 37 == 20 { black_box(mean + 9000) } else { mean } // the wrong case
}
