//! Reads and writes the *lessons* of a harness, which are what `auto` has learned about its calls.

use std::fmt;

/// The first line of a file of lessons.
pub const HEADING: &str = "oraclefuzz lessons 1";
/// The most characters of a panic's message that tell it from others.
const WORDING: usize = 48;

/// One line of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Lesson {
    /// The `entry` with this name is not run.
    Drop { entry: String },
    /// No number in the `argument` of a `function` is further from zero than `limit`.
    Limit { function: String, argument: String, limit: u64 },
    /// A panic of the `function` with this [`wording`] is no finding.
    Expect { function: String, wording: String },
}

impl fmt::Display for Lesson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drop { entry } => write!(f, "drop \"{entry}\""),
            Self::Limit { function, argument, limit } => {
                write!(f, "limit \"{function}\" \"{argument}\" {limit}")
            }
            Self::Expect { function, wording } => write!(f, "expect \"{function}\" \"{wording}\""),
        }
    }
}

/// Reads a file of lessons, in which `#` starts a comment. The error names the line.
pub fn parse(text: &str) -> Result<Vec<Lesson>, String> {
    let mut lessons = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let before_comment = line.split('#').next().unwrap_or_default().trim();
        let fault = |what: &str| format!("line {number} {what}");
        lessons.push(match Vec::from_iter(before_comment.split('"').map(str::trim))[..] {
            ["" | HEADING] => continue,
            [other] if other.starts_with("oraclefuzz lessons") => return Err(fault("names a newer format than this tool reads")),
            ["drop", entry, ""] => Lesson::Drop { entry: entry.into() },
            ["expect", function, "", wording, ""] => Lesson::Expect { function: function.into(), wording: wording.into() },
            ["limit", function, "", argument, limit] => Lesson::Limit {
                function: function.into(),
                argument: argument.into(),
                limit: limit.parse().map_err(|_| fault("has a limit that is no whole number"))?,
            },
            _ => {
                return Err(fault(
                    r#"is none of `drop "ENTRY"`, `limit "FUNCTION" "ARGUMENT" NUMBER` and `expect "FUNCTION" "WORDS"`"#,
                ));
            }
        });
    }
    Ok(lessons)
}

/// Returns the first words of a panic's message, without the numbers and the quoted values that differ from run to run.
pub fn wording(message: &str) -> String {
    let start = message.split(['"', '\'', '\n']).next().unwrap_or_default();
    let words = start.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let mut wording = Vec::from_iter(words).join(" ");
    wording.truncate(WORDING);
    wording.trim_end().to_owned()
}

/// Returns whether a panic comes from the language or from std, and not from a check that the subject makes on purpose.
pub fn is_accident(message: &str) -> bool {
    const STARTS: [&str; 6] = [
        "attempt to ",
        "called Option unwrap",
        "called Result unwrap",
        "internal error entered unreachable code",
        "copy from slice",
        "RefCell already",
    ];
    STARTS.iter().any(|start| wording(message).starts_with(start)) || is_of_a_position(message)
}

/// Returns whether a panic comes of an index that is out of bounds, or inside a character.
pub fn is_of_a_position(message: &str) -> bool {
    const STARTS: [&str; 4] =
        ["index out of bounds", "range start index", "range end index", "slice index starts"];
    let words = wording(message);
    STARTS.iter().any(|start| words.starts_with(start)) || words.contains("byte index")
}

/// Returns whether the function of the entry with this `name` is named as one that takes any number.
pub fn checks_its_numbers(name: &str) -> bool {
    let function = super::protocol::function_of(name).rsplit("::").next().unwrap_or_default();
    function
        .split('_')
        .any(|it| ["checked", "try", "saturating", "wrapping", "overflowing"].contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lessons_read_back_as_people_save_them() {
        let lessons = [
            Lesson::Drop { entry: "a::f is symmetric".into() },
            Lesson::Limit { function: "a::pow".into(), argument: "exponent".into(), limit: 64 },
            Lesson::Expect { function: "a::f".into(), wording: wording("the len is 3: \"abc\"") },
        ];
        let lines = String::from_iter(lessons.iter().map(|it| format!("\t{it}  # Why.\r\n\r\n")));
        assert_eq!(parse(&format!("\u{feff}{HEADING}\r\n{lines}")), Ok(lessons.to_vec()));
        assert!(lines.contains("\"the len is\""));
    }

    #[test]
    fn a_faulty_line_is_named() {
        assert!(parse("\ndrop a::f").unwrap_err().starts_with("line 2 is none of"));
        assert_eq!(
            parse("limit \"f\" \"n\" -1").unwrap_err(),
            "line 1 has a limit that is no whole number"
        );
        assert!(parse("oraclefuzz lessons 2").unwrap_err().contains("newer format"));
    }
}
