//! Writes the laws that a crate's traits promise, and guesses others from the names and types of its functions.

mod adapted;
mod algebra;
mod collections;
mod contents;
mod inverses;
mod listing;
mod namesakes;
mod numbers;
mod operand;
mod promised;
mod state;
mod streams;
mod twins;
mod writer;

use self::writer::Laws;
use super::api::Api;
use super::call::Call;
use super::lines::Line;

/// Returns the laws about `calls`, those that are likeliest to be true first.
pub fn about(api: &Api, calls: &[Call]) -> Vec<Line> {
    let adapted = Vec::from_iter(calls.iter().filter_map(|it| adapted::on_plain_values(api, it)));
    let mut laws = Laws::new(api, calls, &adapted);
    for write in [
        promised::write,
        inverses::write,
        streams::write,
        state::write,
        contents::write,
        collections::write,
        numbers::write,
        namesakes::write,
        twins::write,
        algebra::write,
    ] {
        write(&mut laws);
    }
    laws.lines
}
