//! A round trip through text, under any extensions.

use oraclefuzz::{check_eq, output, subject, target};
use ron::{Options, extensions::Extensions};

target!(|(value, bits): (Vec<Option<Option<u8>>>, u8)| {
    let options = Options::default()
        .with_default_extension(Extensions::from_bits_truncate((bits & 7).into()));
    let text = subject(|| options.to_string(&value)).unwrap();
    output!("text", text);
    check_eq!("reads back", subject(|| options.from_str(&text)).ok(), Some(value), "from {text}");
});
