//! Finds the first call at which two versions differ, and writes the assertion that tells them apart.

use std::collections::BTreeSet;

use oraclefuzz::calls::protocol::{HOLE, PANICS, SEEN_BY, function_of};

use super::transcript::{Shown, Transcript};

pub struct Difference {
    /// The path of the function that is to blame.
    pub function: String,
    /// The observer that shows the difference, if that is another function.
    pub observer: Option<String>,
    /// What this version gives, and what the other gives.
    pub results: [String; 2],
}

/// Returns the program that fails in `ours` and passes in `theirs`, and the difference that it shows. An observer that is among
/// the `known` functions is passed over, so that it hides no other difference.
pub fn between(
    ours: &Transcript,
    theirs: &Transcript,
    known: &BTreeSet<String>,
) -> Option<(Vec<String>, Difference)> {
    let is_known = |it: &Shown| {
        it.name
            .split_once(SEEN_BY)
            .is_some_and(|(_, observer)| known.contains(function_of(observer)))
    };
    let mut pairs = ours.shown.iter().zip(&theirs.shown);
    let (this, that) = pairs
        .find(|(this, that)| this.name != that.name || this.text != that.text && !is_known(this))?;
    let blamed = match this.name.split_once(SEEN_BY) {
        // If the value is the same down to its private fields, then it is the observer that has changed.
        Some((_, observer)) if !this.inside.is_empty() && this.inside == that.inside => observer,
        _ => Some(&this.name).filter(|it| **it == that.name)?,
    };
    let statements =
        ours.statements[..this.after].iter().cloned().chain([assertion(&this.probe, &that.text)]);
    let results = [this.text.clone(), that.text.clone()];
    let observer = blamed.split_once(SEEN_BY).map(|it| function_of(it.1).to_owned());
    Some((
        statements.collect(),
        Difference { function: function_of(blamed).to_owned(), observer, results },
    ))
}

/// Returns a statement that passes only if `probe` gives what is shown as `expected`.
fn assertion(probe: &str, expected: &str) -> String {
    let is_pattern = !expected.contains(['"', '[', '.', '{'])
        && expected
            .split(|c: char| !c.is_alphabetic())
            .all(|it| ["", "Ok", "Err", "Some", "None", "true", "false"].contains(&it));
    match expected {
        PANICS => format!(
            "assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| Some({{ {probe}; }}))).is_err(), \"it does not panic\");"
        ),
        "" => format!("assert!((|| Some({{ {probe}; }}))().is_none(), \"it succeeds\");"),
        _ if probe.contains('?') => {
            assertion(&format!("(|| Some({}))().unwrap()", probe.replace('?', "\u{0}")), expected)
                .replace('\u{0}', "?")
        }
        _ if !expected.contains(HOLE) => {
            format!("assert_eq!(format!(\"{{:?}}\", {probe}), {expected:?});")
        }
        _ if is_pattern => format!("assert!(matches!({probe}, {}));", expected.replace(HOLE, "_")),
        _ if expected.replace(HOLE, "").chars().all(|c| "[], ".contains(c)) => {
            format!("assert_eq!({probe}.len(), {});", expected.matches(HOLE).count())
        }
        // Each hole stands for a value with private fields, which may print in any way.
        _ => format!(
            "let text = format!(\"{{:?}}\", {probe}); assert!({:?}.iter().try_fold(text.as_str(), |rest, piece| Some(rest.split_once(piece)?.1)).is_some(), \"{{text}}\");",
            Vec::from_iter(expected.split(HOLE))
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assertion_never_depends_on_private_fields() {
        assert_eq!(
            assertion("f()", "Some(\"a\")"),
            r#"assert_eq!(format!("{:?}", f()), "Some(\"a\")");"#
        );
        assert_eq!(assertion("f()", "Ok((…, -3))"), "assert!(matches!(f(), Ok((_, -3))));");
        assert_eq!(assertion("f()", "[…, …]"), "assert_eq!(f().len(), 2);");
        assert!(assertion("f()", "[(…, \"a\")]").contains(r#"["[(", ", \"a\")]"].iter()"#));
    }
}
