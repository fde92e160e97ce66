use oraclefuzz::{check_eq, subject, target};
use regex::RegexBuilder;

target!(|(pattern, text): (&str, &str)| {
    if let Ok(regex) = subject(|| RegexBuilder::new(pattern).size_limit(1 << 16).build()) {
        let (found, captured) = subject(|| (regex.find(text), regex.captures(text)));
        check_eq!("captures start with the match", captured.and_then(|it| it.get(0)), found);
    }
});
