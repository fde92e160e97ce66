//! Reads the JSON grammars of the Nautilus fuzzer, such as `[["SUM", "{SUM}+{SUM}"], ["SUM", "1"]]`.

use anyhow::{Context, Result, anyhow, ensure};
use oraclefuzz_trace::grammar::{Grammar, Symbol};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::rules::Rules;

/// One alternative of a rule.
#[derive(Deserialize)]
#[serde(untagged)]
enum Body {
    /// Text in which `{NAME}` stands for a rule, and `\{` and `\}` for braces.
    Template(String),
    Bytes(Vec<u8>),
}

pub fn parse(text: &str) -> Result<Grammar> {
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        anyhow!(
            "line {}: {cause}; a grammar in JSON is a list of [\"NAME\", \"text\"]",
            error.line()
        )
    })?;
    let (mut rules, mut line, mut counted) = (Rules::default(), 1, 0);
    for item in items {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        let (name, body): (String, Body) =
            serde_json::from_str(item.get()).ok().with_context(|| {
                format!("line {line}: a rule is a name and a text, as in [\"SUM\", \"{{SUM}}+1\"]")
            })?;
        let rule = rules.named(&name, &name, line);
        let symbols = match body {
            Body::Bytes(bytes) => bytes.into_iter().map(|it| Symbol::Byte(it, it)).collect(),
            Body::Template(template) => symbols(&template, line, &mut rules)?,
        };
        rules.extend(rule, line, vec![symbols])?;
    }
    rules.finish()
}

fn symbols(template: &str, line: usize, rules: &mut Rules) -> Result<Vec<Symbol>> {
    let (mut symbols, mut at) = (Vec::new(), 0);
    loop {
        let (symbol, len) = match template.as_bytes()[at..] {
            [] => return Ok(symbols),
            [b'\\', brace @ (b'{' | b'}'), ..] => (Symbol::Byte(brace, brace), 2),
            [b'{', ..] => {
                let (inside, _) = template[at + 1..].split_once('}').with_context(|| {
                    format!("line {line}: a `{{` is not closed; write a brace itself as \\\\{{")
                })?;
                // A label may follow the name, and means nothing.
                let name = inside.split(':').next().unwrap_or_default();
                let is_name = !name.is_empty() && !name.contains(['"', ' ', '{']);
                ensure!(
                    is_name,
                    "line {line}: {{{inside}}} names no rule; write a brace itself as \\\\{{"
                );
                (Symbol::Rule(rules.named(name, name, line)), inside.len() + 2)
            }
            [byte, ..] => (Symbol::Byte(byte, byte), 1),
        };
        symbols.push(symbol);
        at += len;
    }
}
