//! Shrinks an input of a generated harness, so that its program is as short as it can be.

use anyhow::Result;
use oraclefuzz::calls::protocol::leaving_out;
use oraclefuzz_base::deadline::Deadline;

/// The most runs that are spent on one input.
const MOST_RUNS: usize = 5000;
/// Every deletion up to this length is tried, so that a step with plain arguments goes whole.
const LONGEST_STEP: usize = 12;
/// These bytes give small numbers, plain characters, and the latest value of a type.
const PLAIN: [u8; 5] = [0, 1, b'a', b'1', 2];

/// Returns the shortest program that `program` gives for an edit of `input`, or `None` if it gives none for `input` itself.
/// `program` returns the statements of an input that still fails, with anything else that the caller wants to keep.
pub fn shrink<T>(
    input: &[u8],
    deadline: &Deadline,
    mut program: impl FnMut(&[u8]) -> Result<Option<(Vec<String>, T)>>,
) -> Result<Option<(Vec<String>, T)>> {
    let size = |statements: &[String], input: &[u8]| {
        (statements.concat().len(), input.len(), input.iter().filter(|it| **it != 0).count())
    };
    let (Some(mut best), mut input, mut runs) = (program(input)?, input.to_vec(), 0) else {
        return Ok(None);
    };
    loop {
        let before = size(&best.0, &input);
        let long = std::iter::successors(Some(input.len()), |it| Some(it * 2 / 3))
            .take_while(|it| *it > LONGEST_STEP);
        let deletions = long.chain((1..=LONGEST_STEP).rev()).map(|len| (len, None));
        // Each edit replaces a number of bytes with one byte, or with none. The first byte only chooses observers.
        for (len, byte) in deletions
            .chain(PLAIN.map(|it| (1, Some(it))))
            .chain([2, 3, 5, 9, 17].map(|len| (len, Some(1))))
        {
            let mut at = 1;
            while at < input.len() && runs < MOST_RUNS && !deadline.has_passed() {
                let edited =
                    [&input[..at], byte.as_slice(), &input[input.len().min(at + len)..]].concat();
                runs += usize::from(edited != input);
                let tried = if edited == input { None } else { program(&edited)? };
                match tried.filter(|it| size(&it.0, &edited) < size(&best.0, &input)) {
                    Some(smaller) => (best, input) = (smaller, edited),
                    None => at += if len > LONGEST_STEP { len / 4 } else { 1 },
                }
            }
        }
        if size(&best.0, &input) == before {
            break;
        }
    }
    // A call that plays no part may be the one that asks for a value which does, so no deletion of bytes removes it.
    let mut left_out = 0;
    for call in (0..u64::BITS).rev().map(|it| 1 << it) {
        let tried = program(&leaving_out(&input, left_out | call))?;
        if let Some(smaller) = tried.filter(|it| it.0.len() < best.0.len()) {
            (best, left_out) = (smaller, left_out | call);
        }
    }
    Ok(Some(best))
}
