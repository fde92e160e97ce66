//! A rare overread beside one that half of all inputs make.

use std::hint::black_box;

use oraclefuzz::{subject, target};

#[inline(never)]
fn common(table: &[u8], number: u8) -> u8 {
    // SAFETY: none in the buggy version.
    unsafe { *table.as_ptr().add(table.len() - 1 + usize::from(number & u8::from(kinds::buggy()))) }
}

#[inline(never)]
fn rare(table: &[u8], number: u8) -> u8 {
    // SAFETY: none in the buggy version.
    unsafe {
        *table.as_ptr().add(usize::from(number.wrapping_mul(37)) + usize::from(kinds::buggy()))
    }
}

target!(|(a, b): (u8, u8)| {
    let table = black_box(vec![1_u8; 256]);
    subject(|| (common(&table, a), rare(&table, b)));
});
