//! Finds the literals in Rust source and in Markdown that may be inputs.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::Lit;

/// An array of fewer numbers is not taken for bytes.
const SHORTEST_ARRAY: usize = 3;

/// Returns the literals in the doc comments of `source`, and in its code from the first test on. If the file
/// `is_example`, all of its code counts.
pub fn of_rust(source: &str, is_example: bool) -> Vec<Vec<u8>> {
    let lines = source.lines().map(str::trim_start);
    let docs =
        lines.filter_map(|line| line.strip_prefix("///").or_else(|| line.strip_prefix("//!")));
    let docs =
        String::from_iter(docs.flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]));
    let tests = ["#[cfg(test)]", "#[test]"].iter().filter_map(|mark| source.find(mark)).min();
    let code = if is_example { Some(0) } else { tests }.map(|start| {
        // The rest of a file cannot be read alone if its first test is inside some braces.
        of_code(&source[start..]).or_else(|| of_code(source)).unwrap_or_default()
    });
    [of_markdown(&docs), code.unwrap_or_default()].concat()
}

/// Returns the literals of each fenced block of Rust, and each other block whole.
pub fn of_markdown(text: &str) -> Vec<Vec<u8>> {
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let examples = |(language, code): (&str, &str)| {
        let is_rust = ["", "rust", "ignore", "no_run", "should_panic"]
            .contains(&language.split(',').next().unwrap_or_default().trim());
        // A block without a language may be Rust or anything else.
        let literals = is_rust.then(|| of_code(code)).flatten();
        literals
            .filter(|it| !it.is_empty() || !language.trim().is_empty())
            .unwrap_or_else(|| vec![code.into()])
    };
    blocks.flat_map(examples).collect()
}

/// Returns the strings, byte strings and arrays of bytes in `code`, or `None` if it is not made of Rust's tokens.
fn of_code(code: &str) -> Option<Vec<Vec<u8>>> {
    let (mut found, mut streams) = (Vec::new(), vec![code.parse::<TokenStream>().ok()?]);
    while let Some(stream) = streams.pop() {
        let mut is_attribute = false;
        for tree in stream {
            match &tree {
                TokenTree::Literal(literal) => match Lit::new(literal.clone()) {
                    Lit::Str(text) => found.push(text.value().into_bytes()),
                    Lit::ByteStr(bytes) => found.push(bytes.value()),
                    _ => {}
                },
                // Doc comments are attributes too.
                TokenTree::Group(_) if is_attribute => {}
                TokenTree::Group(group) => match (group.delimiter() == Delimiter::Bracket)
                    .then(|| bytes_of(group.stream()))
                    .flatten()
                {
                    Some(bytes) => found.push(bytes),
                    None => streams.push(group.stream()),
                },
                _ => {}
            }
            is_attribute = matches!(&tree, TokenTree::Punct(it) if it.as_char() == '#' || is_attribute && it.as_char() == '!');
        }
    }
    Some(found)
}

/// Returns the items of an array, if each is a literal that fits a byte.
fn bytes_of(items: TokenStream) -> Option<Vec<u8>> {
    let items = items
        .into_iter()
        .filter(|tree| !matches!(tree, TokenTree::Punct(it) if it.as_char() == ','));
    let byte = |tree| match tree {
        TokenTree::Literal(literal) => match Lit::new(literal) {
            Lit::Int(number) => number.base10_parse().ok(),
            Lit::Byte(byte) => Some(byte.value()),
            _ => None,
        },
        _ => None,
    };
    items.map(byte).collect::<Option<Vec<u8>>>().filter(|bytes| bytes.len() >= SHORTEST_ARRAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn docs_and_tests_give_examples_and_other_code_does_not() {
        let source = r##"
            /// Says "prose".
            /// ```
            /// parse(r#"a "b""#);
            /// ```
            /// ```toml
            /// key = 1
            /// ```
            fn parse() { fail("a message") }
            #[cfg(test)]
            mod tests {
                /// A comment.
                #[should_panic(expected = "no")]
                fn it() { check(b"\xff\n", vec![1, 0x2, b'c'], [300, 1, 2], ["in"]); }
            }"##;
        let mut found = of_rust(source, false);
        found.sort();
        assert_eq!(found, [&b"\x01\x02c"[..], b"a \"b\"", b"in", b"key = 1\n", b"\xff\n"]);
        assert_eq!(of_markdown("```\n2024-01-02\n```"), [b"2024-01-02\n"]);
        assert!(of_rust(source, true).contains(&b"a message".to_vec()));
    }
}
