//! Chooses the one source line that an edge, a comparison or any other call is blamed on.

use ahash::AHashMap;

use crate::symbols::{Location, Symbols, is_std};
use crate::trace::EdgeId;

/// Whose code a call lies in.
#[derive(Debug)]
pub(crate) enum Source {
    /// The call lies in user code, or in code that was inlined into user code at this line.
    User(Location),
    /// The call lies in std, and so do all the functions that it was inlined into.
    Std(Location),
    /// The call lies in OracleFuzz's own code, or has no debug information.
    Other,
}

/// Returns whose code the call that returns to `address` lies in.
pub(crate) fn source_of(symbols: &Symbols, address: u32) -> Source {
    if let Some(location) = symbols.blame(address) {
        return Source::User(location);
    }
    let frames = symbols.frames(call_before(address));
    let is_all_std = frames.iter().all(|frame| is_std(&frame.file));
    frames.into_iter().next().filter(|_| is_all_std).map_or(Source::Other, Source::Std)
}

/// Returns a location for the edge that enters a `subject` call, whose callback returns to
/// `address`. It prefers a function that was inlined into the call's closure over the closure
/// itself.
pub(crate) fn subject_entry(symbols: &Symbols, address: u32) -> Location {
    let call = call_before(address);
    let lines: Vec<Location> = symbols.user_lines_of_function(call).collect();
    let inlined = lines.iter().find(|at| !at.function.contains("{closure"));
    inlined.or(lines.first()).cloned().or_else(|| symbols.frames(call).pop()).unwrap_or_default()
}

/// Returns an address inside the call instruction that returns to `address`.
fn call_before(address: u32) -> u64 {
    u64::from(address).saturating_sub(1)
}

impl Symbols {
    /// Returns the line that is blamed for the call that returns to `address`. Of the functions
    /// that were inlined there, it picks the innermost one that belongs neither to std nor to
    /// OracleFuzz.
    pub fn blame(&self, address: u32) -> Option<Location> {
        let call = call_before(address);
        let mut users = self.frames(call).into_iter().filter(|at| self.is_user_code(at));
        let innermost = users.next()?;
        if innermost.line != 0 {
            return Some(innermost);
        }
        // Code that the optimiser merged from several lines has no line. The first line of its
        // function is the best substitute.
        let first = self.user_lines_of_function(call).find(|at| at.function == innermost.function);
        first.or_else(|| users.find(|at| at.line != 0)).or(Some(innermost))
    }
}

/// Remembers which line each edge of one build is [blamed](Symbols::blame) on.
///
/// It also gives each distinct line an index, so that a caller can compare lines cheaply and keep
/// its own facts about them in a list. The indices count up from 0, in the order in which the lines
/// are first met.
#[derive(Debug, Default)]
pub struct EdgeLines {
    index_by_edge: AHashMap<EdgeId, Option<u32>>,
    index_by_line: AHashMap<Location, u32>,
    lines: Vec<Location>,
}

impl EdgeLines {
    /// Returns the index and the location of the line that `edge` is blamed on, or `None` if the
    /// edge has no user code around it.
    ///
    /// `address` is where the edge's callback returns to, as in a [`Step`](crate::Step). It is
    /// looked up in `symbols` only the first time that the edge is met.
    pub fn line_of(
        &mut self,
        edge: EdgeId,
        address: u32,
        symbols: &Symbols,
    ) -> Option<(u32, &Location)> {
        self.remember(edge, || symbols.blame(address))
    }

    fn remember(
        &mut self,
        edge: EdgeId,
        blame: impl FnOnce() -> Option<Location>,
    ) -> Option<(u32, &Location)> {
        let index = (*self.index_by_edge.entry(edge).or_insert_with(|| {
            Some(*self.index_by_line.entry(blame()?).or_insert_with_key(|location| {
                self.lines.push(location.clone());
                self.lines.len() as u32 - 1
            }))
        }))?;
        Some((index, &self.lines[index as usize]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(line: u32) -> Location {
        Location { file: "a.rs".to_owned(), line, function: "a::f".to_owned() }
    }

    #[test]
    fn edges_on_one_line_share_an_index_and_indices_have_no_gaps() {
        let mut lines = EdgeLines::default();
        assert_eq!(lines.remember(EdgeId(9), || Some(at(30))), Some((0, &at(30))));
        assert_eq!(lines.remember(EdgeId(8), || None), None);
        assert_eq!(lines.remember(EdgeId(7), || Some(at(10))), Some((1, &at(10))));
        assert_eq!(lines.remember(EdgeId(6), || Some(at(30))), Some((0, &at(30))));
    }

    #[test]
    fn an_edge_is_looked_up_only_once() {
        let mut lines = EdgeLines::default();
        lines.remember(EdgeId(1), || Some(at(30)));
        lines.remember(EdgeId(2), || None);
        assert_eq!(lines.remember(EdgeId(1), || None), Some((0, &at(30))));
        assert_eq!(lines.remember(EdgeId(2), || Some(at(10))), None);
    }
}
