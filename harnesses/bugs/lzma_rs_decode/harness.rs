//! Input: a raw LZMA2 stream. If lzma-rust2 decodes it, lzma-rs must give the same bytes.

use oraclefuzz::*;
use std::io::Read;

const LIMIT: usize = 4096;

target!(|stream: &[u8]| {
    let mut expected = Vec::new();
    let reader = lzma_rust2::Lzma2Reader::new(stream, LIMIT as u32, None);
    assume!(reader.take(LIMIT as u64).read_to_end(&mut expected).is_ok_and(|len| len < LIMIT));
    let ours = subject(|| {
        let mut out = Vec::new();
        lzma_rs::lzma2_decompress(&mut &*stream, &mut out).ok().map(|()| out)
    });
    check_eq!("agrees with lzma-rust2", ours, Some(expected));
});
