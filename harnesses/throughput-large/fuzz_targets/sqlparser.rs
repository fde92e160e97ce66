use oraclefuzz::{check, subject, target};
use sqlparser::{dialect::GenericDialect, parser::Parser};

target!(|text: &str| {
    for statement in subject(|| Parser::parse_sql(&GenericDialect, text)).unwrap_or_default() {
        check!("prints as something", !subject(|| statement.to_string()).is_empty());
        check!("equals its clone", statement.clone() == statement, "{statement:?}");
    }
});
