//! A metamorphic relation: composing text does not change what it decomposes to.

use oraclefuzz::{check_eq, output, subject, target};
use unicode_normalization::UnicodeNormalization;

target!(|text: String| {
    let composed: String = subject(|| text.nfc().collect());
    output!("composed", composed);
    let [before, after] = [text, composed].map(|it| subject(|| it.nfd().collect::<String>()));
    check_eq!("composing loses nothing", after, before);
});
