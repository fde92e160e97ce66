//! What can be read out of a failure and its evidence, whichever oracle wrote it.

use oraclefuzz_feedback::{Failure, Kind};

use crate::terminal::escape;

/// The labels under which the library's oracles show two values that should have been equal.
const PAIRS: [[&str; 2]; 6] = [
    ["left", "right"],
    ["subject", "reference"],
    ["original", "decoded"],
    ["subject", "model"],
    ["once", "twice"],
    ["first run", "second run"],
];

/// What failed, in a few words.
pub fn title(failure: &Failure) -> String {
    let name = match failure.kind {
        Kind::Oracle => format!("oracle {:?}", failure.oracle),
        kind => kind.to_string(),
    };
    if failure.key.is_empty() { name } else { format!("{name} [{}]", escape(&failure.key)) }
}

/// The places in its evidence of two values that should have been equal.
pub fn compared(failure: &Failure) -> Option<[usize; 2]> {
    let labels = || failure.evidence.windows(2).map(|pair| [&*pair[0].0, &*pair[1].0]);
    let is_pair = |pair| failure.kind == Kind::Difference || PAIRS.contains(&pair);
    labels().position(is_pair).map(|at| [at, at + 1])
}

/// In what way two values disagree, such as `Ok Err`. It holds nothing that depends on their size.
pub fn symptom(failure: &Failure) -> String {
    fn class(text: &str) -> &str {
        let word = text.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        if ["Ok", "Err", "true", "false"].contains(&word) { word } else { "" }
    }
    let classes = compared(failure).map(|pair| pair.map(|at| class(&failure.evidence[at].1)));
    classes.unwrap_or_default().join(" ")
}
