//! Defines the `#[test]` attribute for tests that are built as a harness.
//!
//! With `--test`, rustc makes only programs, whose thread-local variables cannot be linked into a library. Without that
//! flag, its own attribute drops each test. This one keeps the test, and lists it with the harness.

extern crate proc_macro;

use proc_macro::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};

/// The attributes that change what a test means.
const MARKS: [&str; 2] = ["should_panic", "ignore"];

/// Keeps the function `item`, and has it listed.
#[proc_macro_attribute]
pub fn test(_: TokenStream, mut item: TokenStream) -> TokenStream {
    let tokens = flattened(item.clone());
    let is_fn = |token: &TokenTree| matches!(token, TokenTree::Ident(it) if it.to_string() == "fn");
    let start = tokens.iter().position(is_fn).unwrap_or(tokens.len());
    let Some(TokenTree::Ident(name)) = tokens.get(start + 1) else { return item };
    let attributes = Vec::from_iter(tokens[..start].iter().filter_map(|token| match token {
        TokenTree::Group(it) => flattened(it.stream()).first().map(ToString::to_string),
        _ => None,
    }));
    let mark = MARKS.into_iter().find(|mark| attributes.iter().any(|it| it == mark));
    let text = name.to_string();
    let mut arguments = TokenStream::from(TokenTree::from(name.clone()));
    arguments.extend(code(&format!(", {:?}, ", text.trim_start_matches("r#"))));
    for place in ["file", "line"] {
        arguments.extend(call_at(place, name.span()));
        arguments.extend(code(","));
    }
    arguments.extend(code(&format!("{:?}", mark.unwrap_or_default())));
    item.extend(code("::oraclefuzz_driver::register!"));
    item.extend([TokenTree::from(Group::new(Delimiter::Brace, arguments))]);
    item
}

fn code(text: &str) -> TokenStream {
    text.parse().expect("the text is made of whole tokens")
}

/// Returns a call of the macro `name` that seems to stand at `span`.
fn call_at(name: &str, span: Span) -> TokenStream {
    let tokens = [TokenTree::from(Ident::new(name, span))].into_iter().chain(code("!()"));
    let moved = tokens.map(|mut token| {
        token.set_span(span);
        token
    });
    moved.collect()
}

/// Returns `tokens` without the invisible groups that a macro puts around its arguments.
fn flattened(tokens: TokenStream) -> Vec<TokenTree> {
    let each = tokens.into_iter().flat_map(|token| match token {
        TokenTree::Group(it) if it.delimiter() == Delimiter::None => flattened(it.stream()),
        other => vec![other],
    });
    each.collect()
}
