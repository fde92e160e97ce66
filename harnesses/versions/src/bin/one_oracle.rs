//! json 0.12.4 against serde_json, under one oracle with no key: triage has to tell the causes apart.

use json::JsonValue;
use oraclefuzz::{check, subject, target};
use serde_json::Value;

fn is_same(ours: &JsonValue, theirs: &Value) -> bool {
    match theirs {
        Value::Null => ours.is_null(),
        Value::Bool(flag) => ours.as_bool() == Some(*flag),
        Value::String(text) => ours.as_str() == Some(text),
        // The two round differently.
        Value::Number(number) => (ours.as_f64().zip(number.as_f64()))
            .is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0)),
        Value::Array(items) => {
            ours.is_array()
                && ours.len() == items.len()
                && ours.members().zip(items).all(|(ours, theirs)| is_same(ours, theirs))
        }
        Value::Object(fields) => {
            ours.is_object()
                && ours.len() == fields.len()
                && fields.iter().all(|(key, theirs)| is_same(&ours[key.as_str()], theirs))
        }
    }
}

target!(|text: &str| {
    let ours = subject(|| json::parse(text));
    let theirs = serde_json::from_str::<Value>(text);
    let agree = match (&ours, &theirs) {
        (Ok(ours), Ok(theirs)) => is_same(ours, theirs),
        _ => ours.is_ok() == theirs.is_ok(),
    };
    check!("agree", agree, "json gives {ours:?}\nserde_json gives {theirs:?}");
});
