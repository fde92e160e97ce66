// Built twice, to measure what failing costs: as `half_failing`, its check fails for half of all
// inputs, and as `never_failing` for none.

use std::hint::black_box;

use oraclefuzz::{check, subject, target};

const FAILS: bool = matches!(env!("CARGO_BIN_NAME").as_bytes(), b"half_failing");

target!(|data: &[u8]| {
    subject(|| serde_json::from_slice::<serde_json::Value>(data).is_ok());
    let parity = data.iter().fold(0, |sum, byte| sum ^ byte).count_ones() % 2;
    check!("even parity", parity & black_box(u32::from(FAILS)) == 0, "{data:?}");
});
