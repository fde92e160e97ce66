use oraclefuzz::{check, subject, target};
use toml::Table;

target!(|text: &str| {
    if let Ok(table) = subject(|| text.parse::<Table>()) {
        check!("prints valid TOML", subject(|| table.to_string().parse::<Table>()).is_ok());
    }
});
