//! Input: SVG path data. Adding a line of length zero after a non-Bézier must change no curve.

use oraclefuzz::*;
use svgtypes::{SimplePathSegment, SimplifyingPathParser};

/// None if the path is rejected.
fn curves(path: &str) -> Option<Vec<SimplePathSegment>> {
    let mut all = SimplifyingPathParser::from(path).collect::<Result<Vec<_>, _>>().ok()?;
    all.retain(|it| {
        matches!(it, SimplePathSegment::CurveTo { .. } | SimplePathSegment::Quadratic { .. })
    });
    Some(all)
}

target!(|path: &str| {
    // Large numbers would overflow, or make very many curves.
    assume!(!path.contains(['e', 'E']));
    assume!(path.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() <= 4));
    let Some(expected) = subject(|| curves(path)) else { return };
    let (mut padded, mut command) = (String::new(), None);
    for c in path.chars() {
        if c.is_ascii_alphabetic() && command.replace(c).is_some_and(|it| !"CcSsQqTt".contains(it))
        {
            padded.push_str("l0 0");
        }
        padded.push(c);
    }
    let Some(found) = subject(|| curves(&padded)) else { return };
    check_eq!("empty lines change nothing", found, expected);
});
