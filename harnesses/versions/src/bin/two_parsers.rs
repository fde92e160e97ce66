//! json 0.12.4 against serde_json.

use oraclefuzz::{Judgement, check, diff, subject, target};

target!(|text: &str| {
    let ours = subject(|| json::parse(text)).is_ok();
    let theirs = serde_json::from_str::<serde_json::Value>(text);
    // One finding for each of serde_json's reasons.
    let reason =
        |error: &serde_json::Error| error.to_string().split(" at line").next().map(str::to_owned);
    let key = theirs.as_ref().err().filter(|_| ours).and_then(reason).unwrap_or_default();
    check!("accepts the same texts", diff(ours, theirs.is_ok()).keyed(key));
});
