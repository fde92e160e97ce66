//! Reads what a function's docs and its name say of the arguments that it cannot handle.

use crate::generate::rustdoc::Item;

/// Returns whether a function's docs or its name say that it may panic.
pub fn documents_panic(item: &Item) -> bool {
    let denials = [
        "never panic",
        "not panic",
        "n't panic",
        "without panic",
        "instead of panic",
        "rather than panic",
        "non-panic",
    ];
    let docs =
        denials.iter().fold(item.docs.as_deref().unwrap_or_default().to_lowercase(), |docs, it| {
            docs.replace(it, "")
        });
    // A `panic!` in an example says nothing of the function.
    let in_prose = docs.split("```").step_by(2).any(|prose| prose.contains("panic"));
    in_prose
        || docs.contains("should_panic")
        || item
            .name()
            .split('_')
            .any(|it| ["unwrap", "expect", "unchecked", "strict"].contains(&it))
}

/// Returns whether a function's docs or its name say that it does not check its arguments.
pub fn documents_trust(item: &Item) -> bool {
    let words = item.docs.as_deref().unwrap_or_default().split_whitespace();
    let docs = Vec::from_iter(words).join(" ").to_lowercase();
    let phrases = [
        "without check",
        "without valid",
        "not check",
        "n't check",
        "not validate",
        "no validation",
        "no checks",
    ];
    ["unchecked", "new_raw"].iter().any(|it| item.name().contains(it))
        || phrases.iter().any(|it| docs.contains(it))
}
