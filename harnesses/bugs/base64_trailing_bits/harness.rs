//! A round trip from the other side: text that decodes is the text that encodes.

use oraclefuzz::{check_eq, output, subject, target};

target!(|text: Vec<u8>| {
    if let Ok(bytes) = subject(|| base64::decode(&text)) {
        let (text, again) = (String::from_utf8_lossy(&text), subject(|| base64::encode(&bytes)));
        output!("again", again);
        check_eq!("is canonical", again.trim_end_matches('='), text.trim_end_matches('='));
    }
});
