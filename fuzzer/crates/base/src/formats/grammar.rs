//! Reads a grammar, in ABNF or in the JSON of the Nautilus fuzzer.

mod abnf;
mod nautilus;
mod rules;

use anyhow::Result;
use oraclefuzz_trace::grammar::Grammar;

use super::text;

/// The size of the largest grammar file that is read, in bytes.
pub const MAX_GRAMMAR: usize = 1 << 20;

/// Parses `file`, whose first rule gives the inputs. An error names its line.
pub fn parse(file: &[u8]) -> Result<Grammar> {
    let text = text::decode(file)?;
    // No rule of ABNF starts with a bracket.
    if text.trim_start().starts_with(['[', '{']) {
        nautilus::parse(&text)
    } else {
        abnf::parse(&text)
    }
}

#[cfg(test)]
mod tests {
    use oraclefuzz_trace::grammar::Symbol::{Byte, Character, Letter, Rule};

    use super::*;

    fn rules(file: &str) -> Vec<Vec<Vec<oraclefuzz_trace::grammar::Symbol>>> {
        parse(file.as_bytes()).unwrap().rules().to_vec()
    }

    #[test]
    fn abnf_reads_alike_however_it_is_saved_or_indented() {
        let clean = rules("pair = key \"=\"\n  / %s\"x\"\nkey = %x61-63\nKEY =/ \"k\"\n");
        let expected = [
            vec![vec![Rule(1), Byte(b'=', b'=')], vec![Byte(b'x', b'x')]],
            vec![vec![Byte(b'a', b'c')], vec![Letter(b'k')]],
        ];
        assert_eq!(clean, expected);
        let saved = "\u{feff}; é\r\n\r\n   pair = key \"=\" ; a \"(\"\r\n\r\n; or\r\n\t/ %s\"x\"  \r\n   key = %x61-63\r\n   KEY =/ \"k\"";
        assert_eq!(rules(saved), clean);
    }

    #[test]
    fn values_are_bytes_unless_one_is_too_large_for_a_byte() {
        assert_eq!(rules("a = %x80-FF")[0], [[Byte(0x80, 0xff)]]);
        assert_eq!(rules("a = %x80-FF b\nb = %x100")[0], [[Character('\u{80}', 'ÿ'), Rule(1)]]);
    }

    #[test]
    fn a_core_rule_is_known_unless_the_file_has_its_own() {
        assert_eq!(rules("a = digit")[1], [[Byte(b'0', b'9')]]);
        assert_eq!(rules("a = DIGIT\ndigit = %x31")[1], [[Byte(b'1', b'1')]]);
    }

    #[test]
    fn a_core_rule_can_be_added_to_and_a_far_bound_is_an_alternative() {
        assert_eq!(rules("a = DIGIT\nDIGIT =/ \"_\"")[1], [[Byte(b'_', b'_')], [Byte(b'0', b'9')]]);
        assert!(rules("a = 1*63%x61").concat().iter().any(|alternative| alternative.len() == 63));
    }

    #[test]
    fn nautilus_rules_name_others_in_braces() {
        let expected = [
            vec![vec![Byte(b'{', b'{'), Rule(1), Byte(b'}', b'}')]],
            vec![vec![], vec![Byte(b'1', b'1')]],
        ];
        assert_eq!(rules(r#"[["S", "\\{{N:name}\\}"], ["N", ""], ["N", [49]]]"#), expected);
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (file, message) in [
            ("", "line 1: there is no rule"),
            ("a = \"x\"\nb = (\"y\"\n", "line 2: this is not a rule of ABNF"),
            ("a = number\n / 2num\nnumber = \"1\"", "line 2: there is no rule `num`"),
            ("a ::= b", "line 1: this is not a rule of ABNF"),
            (
                "a = \"x\"\n  / numbr\nnumber = \"1\"",
                "line 2: there is no rule `numbr`; did you mean `number`?",
            ),
            ("a = b\n\nb = \"x\" b", "line 3: every sentence of `b` is endless"),
            ("a = \"x\"\nA = \"y\"", "line 2: `A` is already defined at line 1"),
            ("a = <any text>", "line 1: <any text> is prose"),
            ("a = %x39-30", "line 1: a range runs backwards"),
            ("a = 3*2\"x\"", "line 1: a repetition runs backwards"),
            ("a = 9999999\"x\"", "line 1: a repetition asks for more than"),
            ("a = %x110000", "line 1: %x110000 is no character"),
            (
                &format!("a = {}b{}", "(".repeat(9999), ")".repeat(9999)),
                "line 1: brackets are nested",
            ),
            ("[[\"S\", \"a\"],\n [\"S\", \"{T}\"]]", "line 2: there is no rule `T`"),
            ("[[\"S\", \"a\"],\n [\"S\", \"{\"]]", "line 2: a `{` is not closed"),
            ("[[\"S\", \"a\"],\n [\"S\"]]", "line 2: a rule is a name and a text"),
            ("[[\"S\", \"a\"]\n [\"S\", \"b\"]]", "line 2: "),
        ] {
            let error = parse(file.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
