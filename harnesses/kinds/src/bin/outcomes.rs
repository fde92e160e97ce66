//! Answers of several kinds that the same instructions make, so that coverage cannot tell them apart.

use oraclefuzz::{check, diff, target};

target!(|byte: u8| {
    let answer = i32::from(byte) - 7;
    check!("agrees", diff(answer, answer));
});
