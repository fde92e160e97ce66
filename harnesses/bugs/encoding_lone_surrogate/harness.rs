//! A metamorphic relation: UTF-16 encodes as its lossy conversion to UTF-8 does.

use encoding_rs::{BIG5, EUC_JP, EUC_KR, GB18030, ISO_2022_JP, SHIFT_JIS, UTF_8};
use oraclefuzz::{check_eq, output, subject, target};

target!(|units: Vec<u16>| {
    let text = String::from_utf16_lossy(&units);
    for encoding in [BIG5, EUC_JP, EUC_KR, GB18030, ISO_2022_JP, SHIFT_JIS, UTF_8] {
        let mut bytes = vec![0; 16 * (units.len() + 1)];
        let (_, _, written, _) =
            subject(|| encoding.new_encoder().encode_from_utf16(&units, &mut bytes, true));
        output!("bytes", bytes[..written]);
        check_eq!("either form agrees", &bytes[..written], &*subject(|| encoding.encode(&text).0));
    }
});
