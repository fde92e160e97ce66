//! Writes the laws that a crate's traits promise, and guesses others from the names and types of its functions.

mod algebra;
mod inverses;
mod namesakes;
mod operand;
mod promised;
mod state;
mod twins;

use self::operand::Laws;
use super::api::Api;
use super::call::Call;
use super::lines::Line;

/// Returns the laws about `calls`, those that are likeliest to be true first.
pub fn about(api: &Api, calls: &[Call]) -> Vec<Line> {
    let mut laws = Laws::new(api, calls);
    for write in [
        promised::write,
        inverses::write,
        state::write,
        namesakes::write,
        twins::write,
        algebra::write,
    ] {
        write(&mut laws);
    }
    laws.lines
}
