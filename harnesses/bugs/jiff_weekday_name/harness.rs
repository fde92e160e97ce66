//! A round trip from the other side: a weekday that parses is printed as it was spelled.

use jiff::fmt::strtime;
use oraclefuzz::{check, output, subject, target};

target!(|text: &str| {
    if let Ok(again) = subject(|| strtime::parse("%A", text)?.to_string("%A")) {
        output!("again", again);
        check!("keeps its spelling", again.eq_ignore_ascii_case(text), "{text} became {again}");
    }
});
