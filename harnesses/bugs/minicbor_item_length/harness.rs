//! Input: a CBOR item and whatever follows it. Skipping it must stop where serde_cbor stops.

use oraclefuzz::*;
target!(|bytes: &[u8]| {
    let mut items = serde_cbor::Deserializer::from_slice(bytes).into_iter::<serde_cbor::Value>();
    assume!(matches!(items.next(), Some(Ok(_))));
    let end = subject(|| {
        let mut decoder = minicbor::Decoder::new(bytes);
        decoder.skip().ok().map(|()| decoder.position())
    });
    // minicbor rejects some valid items, such as integers below `i64::MIN`.
    let Some(end) = end else { return };
    check_eq!("agrees with serde_cbor", end, items.byte_offset());
});
