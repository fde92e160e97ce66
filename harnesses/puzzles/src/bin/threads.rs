//! Other threads run instrumented code, and fail a check, while the subject is traced.

use oraclefuzz::{check, subject, target};

target!(|program: &[u8]| {
    std::thread::scope(|scope| {
        scope.spawn(|| subjects::count_digits(&[b'7'; 20_000]));
        scope.spawn(|| check!("on a thread", !program.starts_with(b"c")));
        subject(|| subjects::evaluate(&program.repeat(500)));
    });
});
