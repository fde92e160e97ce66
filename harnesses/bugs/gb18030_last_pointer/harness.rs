//! A round trip: GB18030 encodes all of Unicode.

use encoding_rs::GB18030;
use oraclefuzz::{assume, check_eq, output, subject, target};

target!(|text: &str| {
    // The standard maps some characters of this private use area one way only.
    assume!(!text.chars().any(|it| ('\u{E000}'..='\u{F8FF}').contains(&it)));
    let (bytes, _, _) = subject(|| GB18030.encode(text));
    let (back, _) = subject(|| GB18030.decode_without_bom_handling(&bytes));
    output!("back", back);
    check_eq!("decodes back", back, text);
});
