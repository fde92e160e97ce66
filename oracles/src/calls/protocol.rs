//! Holds what `auto` and its harnesses must agree on. Both always come from one version of the tool.

/// If this variable is set, the file that it names replaces the lessons that the harness was built with.
pub const LESSONS: &str = "ORACLEFUZZ_LESSONS";
/// If this variable is set, a run gives a *transcript*: further outputs, which have the names below. The empty input then
/// lists the entries instead, each as its role, its selector and the type that keeps it from being called, if any.
pub const TRANSCRIPT: &str = "ORACLEFUZZ_TRANSCRIPT";

/// A statement that the run has carried out.
pub const STATEMENT: &str = "(statement)";
/// The expression whose value is the next ordinary output.
pub const PROBE: &str = "(probe)";
/// The `Debug` text of the value that the next observers look at, private fields included.
pub const INSIDE: &str = "(inside)";
/// The left value of a `same!`, and then the right one.
pub const COMPARED: &str = "(compared)";
/// The run has ended because a value is huge.
pub const HUGE: &str = "(huge)";
/// The message of a panic that would be a finding. It does not escape, because the engine takes long to find its place.
pub const PANIC: &str = "(panic)";
/// Before each call, a transcript prints a line with this start, the entry's name, and for each argument its name and the
/// largest number in it, all parted by tabs. The line outlives a process that the call kills.
pub const CALLING: &str = "oraclefuzz calls\t";

/// Joins the names of a call and of an observer of its value, in the name of an output.
pub const SEEN_BY: &str = ", seen by ";
/// Stands in an output for a value whose fields are private.
pub const HOLE: &str = "…";
/// The output of a call that panics.
pub const PANICS: &str = "(panics)";

/// The name of the argument that holds the steps through an iterator.
pub const ITERATOR_STEPS: &str = "iterator_steps";

/// Ends the bytes of one step, so that any step can follow any input.
pub const SEPARATOR: [u8; 2] = [0xF5, 0xF6];
/// If the bytes after a separator start with this one, they hold one step, and what that leaves of them is not read.
pub const ONE_STEP: u8 = 0xF7;
/// Ends a text.
pub const END_OF_TEXT: u8 = 0xFF;

const LEFT_OUT: &[u8] = b"(left out)";

/// A harness exports this symbol if its runs must be kept from harming the machine.
pub const CONFINED: &str = "oraclefuzz_confined";

/// What an entry of the table is for, and which of its panics are findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A call in which a panic is a finding, unless the subject raised it on purpose.
    Call,
    /// A call that reports its errors, so that any panic is a finding.
    Fallible,
    /// A call whose documentation allows it to panic.
    MayPanic,
    /// A call that also shows the state of a value after each change.
    Observer,
    /// A test of whether a value is too large to go on with.
    Huge,
    /// A law that is promised.
    Law,
    /// A law that the names of functions suggest.
    Likely,
    /// A law that only their types suggest.
    Guess,
}

impl Role {
    /// The roles of the entries that an input can choose.
    pub const CHOSEN: [Self; 7] = [
        Self::Call,
        Self::Fallible,
        Self::MayPanic,
        Self::Observer,
        Self::Law,
        Self::Likely,
        Self::Guess,
    ];

    /// Returns whether the entry tests a law, promised or not.
    pub fn is_law(self) -> bool {
        self == Self::Law || self.is_guess()
    }

    /// Returns whether the entry tests a law that may be wrong.
    pub fn is_guess(self) -> bool {
        matches!(self, Self::Likely | Self::Guess)
    }
}

/// Returns `input` with a mark that has a transcript leave calls out: one for each bit of `calls`, in the order in which they
/// are made. Their arguments are still made.
pub fn leaving_out(input: &[u8], calls: u64) -> Vec<u8> {
    [input, &calls.to_le_bytes(), LEFT_OUT].concat()
}

/// Undoes [`leaving_out`].
pub(super) fn split_left_out(input: &[u8]) -> Option<(&[u8], u64)> {
    let (input, calls) = input.strip_suffix(LEFT_OUT)?.split_last_chunk()?;
    Some((input, u64::from_le_bytes(*calls)))
}

/// Returns the path of the function that the entry with this `name` is about.
pub fn function_of(name: &str) -> &str {
    name.split([' ', ',']).next().unwrap_or(name)
}

/// Returns the function and the words of the law with this `name`, without the types that tell the function's forms apart.
pub fn sort_of_law(name: &str) -> String {
    format!("{} {}", function_of(name), name.rsplit(')').next().unwrap_or_default())
}
