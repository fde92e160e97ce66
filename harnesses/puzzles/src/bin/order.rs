//! Takes the arms `a` and `b` once each among others, and fails if `b` comes first.

use oraclefuzz::{check, subject, target};

target!(|(a, b, others): (u8, u8, [bool; 10])| {
    let mut program = Vec::from(others.map(|is_c| if is_c { b'c' } else { b'?' }));
    program.insert(usize::from(a % 11), b'a');
    program.insert(usize::from(b % 12), b'b');
    subject(|| subjects::evaluate(&program));
    check!("a comes first", a % 11 < b % 12);
});
