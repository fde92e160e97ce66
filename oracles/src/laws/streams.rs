//! The laws of readers and writers: the result does not depend on how the bytes are cut into chunks.

use std::fmt::Debug;
use std::io::{self, BufRead, Read, Write};

use super::Law;
use super::equality::same;
use crate::subject;

/// A reader that gives more bytes than this is not judged, because it may be endless.
const MOST_BYTES: usize = 1 << 16;

/// A reader that gives its bytes in chunks.
#[derive(Clone, Debug)]
pub struct Chunks<'a> {
    chunk: &'a [u8],
    rest: &'a [u8],
    sizes: &'a [u8],
    turn: usize,
}

impl<'a> Chunks<'a> {
    /// Cuts `bytes` into chunks of the given `sizes`, which repeat. A size of 0 counts as 1, and with no sizes there is one chunk.
    pub fn new(bytes: &'a [u8], sizes: &'a [u8]) -> Self {
        Self { chunk: &[], rest: bytes, sizes, turn: 0 }
    }
}

impl BufRead for Chunks<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.is_empty() {
            let size = size_at(self.sizes, self.turn).unwrap_or(usize::MAX);
            (self.chunk, self.rest) = self.rest.split_at(size.min(self.rest.len()));
            self.turn += 1;
        }
        Ok(self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk = &self.chunk[count.min(self.chunk.len())..];
    }
}

impl Read for Chunks<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

fn size_at(sizes: &[u8], turn: usize) -> Option<usize> {
    Some(usize::from(sizes[turn.checked_rem(sizes.len())?].max(1)))
}

/// Judges that `parse` gives the same from `bytes` in [chunks](Chunks::new) of these `sizes` as from all of them at once.
pub fn parser<'a, T: PartialEq + Debug>(
    bytes: &'a [u8],
    sizes: &'a [u8],
    parse: impl Fn(Chunks<'a>) -> T,
) -> Law {
    sizes.first()?;
    let [chunked, whole] = [sizes, &[]].map(|sizes| subject(|| parse(Chunks::new(bytes, sizes))));
    same(&chunked, &whole)
}

/// Judges that the reader which `wrap` makes gives the same bytes, or an error both times, whether its input and its output
/// go in chunks or at once. `wrap` gives `None` if it refuses the input.
pub fn reader<'a, R: Read>(
    bytes: &'a [u8],
    sizes: &'a [u8],
    wrap: impl Fn(Chunks<'a>) -> Option<R>,
) -> Law {
    sizes.first()?;
    let read_all = |sizes: &'a [u8]| {
        let (mut reader, mut all) = (wrap(Chunks::new(bytes, sizes))?, Vec::new());
        for turn in 0.. {
            let mut buffer = vec![0; size_at(sizes, turn).unwrap_or(4096)];
            let count = reader.read(&mut buffer).ok()?;
            all.extend_from_slice(&buffer[..count]);
            if count == 0 || all.len() > MOST_BYTES {
                break;
            }
        }
        Some(all)
    };
    let [chunked, whole] = [sizes, &[]].map(|sizes| subject(|| read_all(sizes)));
    chunked.iter().chain(&whole).all(|it| it.len() <= MOST_BYTES).then_some(())?;
    same(&chunked, &whole)
}

/// Judges that a writer from `make` comes to the same `finish`, or to an error both times, whether it gets `bytes` in
/// chunks or at once.
pub fn writer<W: Write, T: PartialEq + Debug>(
    bytes: &[u8],
    sizes: &[u8],
    make: impl Fn() -> W,
    finish: impl Fn(W) -> T,
) -> Law {
    sizes.first()?;
    let write_all = |sizes: &[u8]| {
        let (mut writer, mut chunks) = (make(), Chunks::new(bytes, sizes));
        while let chunk @ [_, ..] = chunks.fill_buf().ok()? {
            writer.write_all(chunk).ok()?;
            chunks.consume(usize::MAX);
        }
        Some(finish(writer))
    };
    let [chunked, whole] = [sizes, &[]].map(|sizes| subject(|| write_all(sizes)));
    same(&chunked, &whole)
}
