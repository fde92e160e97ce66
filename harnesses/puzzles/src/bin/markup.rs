//! Its oracle's name, its input and its message would each be markup, if they were not escaped.

use oraclefuzz::{check, subject, target};

const MARKUP: &str = "</script><img src=x>\"'&```[a](b){0}]]>\x1b[2J\0\u{ffff}";

#[inline(never)]
fn is_markup(text: &str) -> bool {
    text == MARKUP // <img src=x> in the source
}

target!(|text: &str| {
    check!("holds", text.len() < usize::MAX);
    check!("<img src=x>\x07", !subject(|| is_markup(text)), "{text}");
    if std::hint::black_box(false) {
        check!("is never reached", true);
    }
});
