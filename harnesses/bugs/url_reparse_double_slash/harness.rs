//! A round trip through text. It compares parts, because `==` on URLs compares only the text.

use oraclefuzz::{check_eq, output, subject, target};
use url::Url;

target!(|tail: String| {
    if let Ok(url) = subject(|| Url::parse(&format!("x:{tail}"))) {
        output!("url", url.as_str());
        let again = subject(|| Url::parse(url.as_str()));
        let parts = again.as_ref().map(|again| (again.host_str(), again.path()));
        check_eq!("parses back", parts, Ok((url.host_str(), url.path())));
    }
});
