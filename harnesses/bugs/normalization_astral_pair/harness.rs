//! An invariant: text that passes the quick check for NFC is its own NFC.

use oraclefuzz::{check_eq, output, subject, target};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

target!(|text: &str| {
    if subject(|| is_nfc_quick(text.chars())) == IsNormalized::Yes {
        let composed: String = subject(|| text.nfc().collect());
        output!("composed", composed);
        check_eq!("stays as it is", composed, text);
    }
});
