//! A round trip from the other side: a timestamp that parses is printed with the same date.

use humantime::{format_rfc3339, parse_rfc3339};
use oraclefuzz::{check_eq, output, subject, target};

target!(|text: &str| {
    if let Ok(time) = subject(|| parse_rfc3339(text)) {
        let again = subject(|| format_rfc3339(time).to_string());
        output!("again", again);
        check_eq!("keeps its date", again.split('T').next(), text.split('T').next());
    }
});
