use oraclefuzz::{check, subject, target};
use serde_json::Value;

target!(|data: &[u8]| {
    if let Ok(value) = subject(|| serde_json::from_slice::<Value>(data)) {
        let text = subject(|| value.to_string());
        check!("prints valid JSON", serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok());
    }
});
