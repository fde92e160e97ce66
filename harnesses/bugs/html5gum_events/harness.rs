//! Input: an HTML document. Its callback events must give the text and tags that its tokens give.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Token, Tokenizer};
use oraclefuzz::*;
use std::convert::Infallible;

#[derive(Debug, PartialEq)]
enum Piece {
    Text(u8),
    Start(Vec<u8>),
    End(Vec<u8>),
    Comment(Vec<u8>),
}

fn from_tokens(html: &str) -> Vec<Piece> {
    let mut all = Vec::new();
    for Ok(token) in Tokenizer::new(html) {
        match token {
            Token::String(text) => all.extend(text.iter().copied().map(Piece::Text)),
            Token::StartTag(tag) => all.push(Piece::Start(tag.name.to_vec())),
            Token::EndTag(tag) => all.push(Piece::End(tag.name.to_vec())),
            Token::Comment(text) => all.push(Piece::Comment(text.to_vec())),
            _ => {}
        }
    }
    all
}

fn from_events(html: &str) -> Vec<Piece> {
    let (mut all, mut unclosed) = (Vec::new(), None);
    let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        match event {
            CallbackEvent::String { value } => all.extend(value.iter().copied().map(Piece::Text)),
            CallbackEvent::OpenStartTag { name } => {
                unclosed = Some(all.len());
                all.push(Piece::Start(name.to_vec()));
            }
            CallbackEvent::CloseStartTag { .. } => unclosed = None,
            CallbackEvent::EndTag { name } => all.push(Piece::End(name.to_vec())),
            CallbackEvent::Comment { value } => all.push(Piece::Comment(value.to_vec())),
            _ => {}
        }
        None::<Infallible>
    });
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    // A tag that the end of the input cuts short makes no token.
    if let Some(at) = unclosed {
        all.remove(at);
    }
    all
}

target!(|html: &str| {
    check_eq!("events equal tokens", subject(|| from_events(html)), subject(|| from_tokens(html)));
});
