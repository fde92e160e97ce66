//! Run it with `--against humantime@2.3.0`.

use oraclefuzz::{output, subject, target};

target!(|text: &str| {
    output!("duration", subject(|| humantime::parse_duration(text)).ok());
});
