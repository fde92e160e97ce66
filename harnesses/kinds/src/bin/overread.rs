//! A heap overread that does not crash, in a subject that does some real work too.

use oraclefuzz::{subject, target};

/// The bug: an entry may name one slot too many.
fn look_up(table: &[u8], entry: &[u8]) -> u8 {
    let [b'#', b'!', slot, ..] = *entry else { return 0 };
    let slots = table.len() + usize::from(kinds::buggy());
    // SAFETY: none in the buggy version.
    unsafe { *table.as_ptr().add(usize::from(slot) % slots) } // overreads
}

target!(|data: &[u8]| {
    let table = std::hint::black_box(vec![1_u8; 20]);
    subject(|| (look_up(&table, data), serde_json::from_slice::<serde_json::Value>(data).is_ok()));
});
