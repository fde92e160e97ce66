//! Input: a glob, a newline, a path. The glob must match if and only if one of its expansions does.

use fast_glob::{glob_match, validate};
use oraclefuzz::*;

/// Returns the globs without braces that `glob` stands for. None if its braces do not pair up.
fn expand(glob: &str) -> Option<Vec<String>> {
    let Some((head, tail)) = glob.split_once('}') else {
        return (!glob.contains('{')).then(|| vec![glob.into()]);
    };
    let (head, choices) = head.rsplit_once('{')?;
    let all = choices.split(',').map(|choice| expand(&format!("{head}{choice}{tail}")));
    Some(all.collect::<Option<Vec<_>>>()?.concat())
}

target!(|input: &str| {
    let Some((glob, path)) = input.split_once('\n') else { return };
    assume!(glob.len() <= 40 && glob.matches('{').count() <= 4);
    assume!(!glob.contains(['!', '[', '\\']) && validate(glob).is_ok());
    let Some(plain) = expand(glob) else { return };
    // A comma outside braces shows another bug.
    assume!(plain.iter().all(|glob| !glob.contains(',')));
    // In the fixed release too, braces change the meaning of stars that they join or cut off.
    if let Some((head, tail)) = glob.split_once("**") {
        assume!(
            (head.is_empty() || head.ends_with('/')) && !tail.contains("**") && !tail.contains('{')
        );
    }
    assume!(!["{*", ",*", "}*", "*{"].iter().any(|it| glob.contains(it)));
    let expected = subject(|| plain.iter().any(|glob| glob_match(glob, path)));
    check_eq!("agrees with its expansions", subject(|| glob_match(glob, path)), expected);
});
