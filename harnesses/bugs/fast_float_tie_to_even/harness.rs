//! A reference: the standard library's parser.

use oraclefuzz::{check, diff, output, subject, target};

target!(|text: &str| {
    if let (Ok(parsed), Ok(expected)) =
        (subject(|| fast_float2::parse::<f64, _>(text)), text.parse::<f64>())
    {
        output!("parsed", parsed);
        check!("as in std", diff(parsed.to_bits(), expected.to_bits()));
    }
});
