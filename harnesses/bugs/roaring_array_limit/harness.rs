//! A round trip: a bitmap is read back as it was written.

use oraclefuzz::{check, output, subject, target};
use roaring::RoaringBitmap;

target!(|edits: Vec<(u8, u32, u16)>| {
    let mut bitmap = RoaringBitmap::new();
    for (kind, value, count) in edits {
        let range = value..value.saturating_add(count.into());
        subject(|| match kind % 6 {
            0 => _ = bitmap.insert_range(range),
            1 => _ = bitmap.remove_range(range),
            2 => _ = bitmap.insert(value),
            3 => _ = bitmap.remove(value),
            4 => bitmap.remove_smallest(count.into()),
            _ => bitmap.remove_biggest(count.into()),
        });
    }
    let mut bytes = Vec::new();
    subject(|| bitmap.serialize_into(&mut bytes)).unwrap();
    output!("length", bytes.len());
    let again = subject(|| RoaringBitmap::deserialize_from(&bytes[..]));
    check!("is read back", again.is_ok_and(|again| again == bitmap));
});
