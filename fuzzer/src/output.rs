//! An `output!`, as it is shown and stored.

use oraclefuzz::Value;
use serde::{Deserialize, Serialize};
use serde_json::{Number, json};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    /// The value as Rust prints it.
    pub text: String,
    /// The value as JSON. That is held as text because postcard cannot read it in any other form.
    json: String,
}

impl Output {
    pub fn new(name: String, value: &Value) -> Self {
        Self { name, text: value.to_string(), json: to_json(value).to_string() }
    }

    /// Keeps values in full while they fit `budget` bytes, and of the others a hash, by which a
    /// change still shows.
    pub fn bounded(outputs: impl IntoIterator<Item = Self>, mut budget: usize) -> Vec<Self> {
        let bound = |output: Self| {
            if let Some(left) = budget.checked_sub(output.text.len() + output.json.len()) {
                budget = left;
                return output;
            }
            let (len, hash) =
                (output.text.len(), xxhash_rust::xxh3::xxh3_64(output.text.as_bytes()));
            Self::new(
                output.name,
                &Value::Debug(format!("({len} bytes, with the hash {hash:016x})")),
            )
        };
        outputs.into_iter().map(bound).collect()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.json).unwrap_or_else(|_| json!(self.text))
    }
}

/// A number that JSON cannot hold is text.
fn to_json(value: &Value) -> serde_json::Value {
    let number =
        |number: Option<Number>| number.map_or_else(|| json!(value.to_string()), Into::into);
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(int) => number(Number::from_i128(*int)),
        Value::Float(float) => number(Number::from_f64(*float)),
        Value::Text(text) | Value::Debug(text) => json!(text),
        Value::List(items) => items.iter().map(to_json).collect(),
        _ => number(None),
    }
}

/// Gives each name that comes again a number, so that names can be an object's keys.
pub fn distinct_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut counts = ahash::AHashMap::new();
    let numbered = |name| match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => String::from(name),
        nth => format!("{name} #{nth}"),
    };
    names.into_iter().map(numbered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_past_the_budget_is_kept_as_its_hash() {
        let kept = |long: &str| {
            let outputs =
                [long, "b"].map(|it| Output::new(String::new(), &Value::Debug(it.into())));
            Output::bounded(outputs, 10).into_iter().map(|it| it.text).collect::<Vec<_>>()
        };
        assert!(kept("0123456789")[0].starts_with("(10 bytes") && kept("0123456789")[1] == "b");
        assert_ne!(kept("0123456789"), kept("0123456780"));
    }

    #[test]
    fn values_keep_their_type_where_json_has_it() {
        let values = vec![
            Value::Int(-1),
            Value::Float(0.5),
            Value::Bool(true),
            Value::Float(f64::NAN),
            Value::Int(i128::MIN),
        ];
        let expected = json!([-1, 0.5, true, "NaN", i128::MIN.to_string()]);
        assert_eq!(Output::new(String::new(), &Value::List(values)).json(), expected);
    }
}
