//! Metamorphic relations.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kinds::buggy;
use oraclefuzz::relation::{deterministic, follow_up, idempotent, round_trip};
use oraclefuzz::{check, target};

/// The bug: it does not escape its own escape.
fn escape(text: &str) -> String {
    if buggy() { text.replace(',', "%c") } else { text.replace('%', "%p").replace(',', "%c") }
}

/// The bug: one pass leaves `//` of `///`.
fn tidy(path: &str) -> String {
    let once = path.replace("//", "/");
    if buggy() || once == path { once } else { tidy(&once) }
}

/// The bug: it counts a capital apart from its small letter, but only `Q`.
fn distinct_letters(text: &str) -> usize {
    let fold = |c: char| if buggy() && c == 'Q' { c } else { c.to_ascii_lowercase() };
    text.chars().map(fold).collect::<BTreeSet<_>>().len()
}

/// The bug: where it starts depends on how often it has been called.
fn alphabet(text: &str) -> String {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let letters: Vec<char> = BTreeSet::from_iter(text.chars()).into_iter().collect();
    let start = if buggy() { CALLS.fetch_add(1, Relaxed) } else { 0 };
    letters.iter().cycle().skip(start % 2).take(letters.len()).collect()
}

target!(|text: String| {
    let unescape = |text: &String| Ok::<_, ()>(text.replace("%c", ",").replace("%p", "%"));
    check!("round trip", round_trip(&text, |text| escape(text), unescape));
    check!("idempotent", idempotent(text.as_str(), tidy));
    check!(
        "ignores case",
        follow_up(text.as_str(), &text.to_ascii_lowercase(), distinct_letters, |a, b| a == b)
    );
    check!("deterministic", deterministic(|| alphabet(&text)));
});
