//! Fails for a stream of five-bit fields with the right total, which depends on all of them and on none in a straight line.

use std::hint::black_box;

use oraclefuzz::{assume, check, target};

const USUAL: [u32; 24] = [3; 24];

const fn total(fields: &[u32]) -> u32 {
    match fields {
        [] => 0,
        [first, rest @ ..] => *first * *first * fields.len() as u32 + total(rest),
    }
}

#[inline(never)]
fn is_complete(fields: &[u32]) -> bool {
    black_box(total(fields)) == const { total(&USUAL) }
}

#[inline(never)]
fn read(data: &[u8; 16]) -> [u32; 24] {
    let bits = u128::from_le_bytes(*data) >> 3;
    // The zeros that the search starts from are far from the total.
    std::array::from_fn(|nth| ((bits >> (5 * nth)) as u32 ^ (7 * nth as u32 + 11)) & 31)
}

target!(|data: &[u8]| {
    assume!(data.last().is_some_and(|it| !it.is_ascii()));
    let own = data.first_chunk().filter(|it| it[0] & 1 == 1).map(read);
    assume!(is_complete(&own.unwrap_or(black_box(USUAL))));
    check!("only the usual fields", own.is_none());
});
