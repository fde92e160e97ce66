//! A reference diff, with a normaliser and a side that abstains.

use oraclefuzz::{check, diff, subject, target};

/// Splits at white space. The bug: it does not know tabs.
fn words(text: &str) -> Vec<&str> {
    let is_space = |c: char| c.is_ascii_whitespace() && !(kinds::buggy() && c == '\t');
    text.split(is_space).collect()
}

target!(|text: &str| {
    let ours = subject(|| words(text));
    let theirs = text.split_ascii_whitespace().collect();
    let without_empties = |words: Vec<&str>| {
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("|")
    };
    check!(
        "splits as std does",
        diff(ours, theirs).normalize(without_empties).abstain_if(String::is_empty)
    );
});
