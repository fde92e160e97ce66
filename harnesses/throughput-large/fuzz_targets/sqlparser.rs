use oraclefuzz::{check, subject, target};
use sqlparser::{dialect::GenericDialect, parser::Parser};

target!(|text: &str| {
    for statement in subject(|| Parser::parse_sql(&GenericDialect, text)).unwrap_or_default() {
        check!("prints as something", !subject(|| statement.to_string()).is_empty());
        let clone = subject(|| statement.clone());
        check!("equals its clone", clone == statement && clone.cmp(&statement).is_eq());
        check!("has one order", clone.partial_cmp(&statement) == Some(clone.cmp(&statement)));
        check!("is shown as its clone", format!("{clone:?}") == format!("{statement:?}"));
    }
});
