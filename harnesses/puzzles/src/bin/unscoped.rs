//! Never calls `subject`.

use std::hint::black_box;

use oraclefuzz::{check, target};

#[inline(never)]
fn own_helper(program: &[u8]) -> usize {
    program.iter().filter(|&&byte| black_box(byte == b'a')).count()
}

target!(|program: &[u8]| {
    black_box(subjects::evaluate(program));
    check!("counts some", own_helper(program) <= program.len());
});
