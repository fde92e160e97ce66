//! Carries out the steps of one input, or only writes them down.

mod arguments;
mod results;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::{env, fs, panic};

use super::kind::{Kind, Part};
use super::lessons;
use super::pool::{Access, Pool, Slot};
use super::protocol::{self, Role};
use super::source::Source;
use super::table::{Shape, Table};
use crate::{Value, abi, engine};

/// An input makes about this many calls at most.
const MOST_CALLS: usize = 48;
/// The calls that make arguments nest this deep before only the simplest are chosen.
const DEEPEST: usize = 5;

/// One line of a harness's table: a call or a law. The macros of [this module](super) make entries.
#[derive(Debug)]
pub struct Entry {
    #[doc(hidden)]
    pub role: Role,
    #[doc(hidden)]
    pub name: &'static str,
    /// The name and the type of each argument.
    #[doc(hidden)]
    pub arguments: &'static [[&'static str; 2]],
    #[doc(hidden)]
    pub body: &'static str,
    #[doc(hidden)]
    pub run: for<'a> fn(&mut Step<'a>),
}

/// The marker type that `api!` defines.
pub trait Api {
    /// Returns what `api!` was given.
    fn definition() -> &'static Definition;
}

/// A harness's table, with its lessons.
#[derive(Debug)]
pub struct Definition {
    entries: &'static [Entry],
    /// Whether the harness is for comparing versions, so that every panic is only an output.
    compares: bool,
    lessons: &'static str,
    table: OnceLock<Table>,
}

impl Definition {
    /// Puts a definition together. Its table is worked out at the first run.
    pub const fn new(entries: &'static [Entry], compares: bool, lessons: &'static str) -> Self {
        Self { entries, compares, lessons, table: OnceLock::new() }
    }

    fn table(&'static self) -> &'static Table {
        self.table.get_or_init(|| {
            let text =
                env::var_os(protocol::LESSONS).and_then(|path| fs::read_to_string(path).ok());
            let text = text.unwrap_or_else(|| self.lessons.to_owned());
            let lessons = lessons::parse(&text).unwrap_or_else(|fault| {
                crate::warn(&format!("the harness's lessons are not used, because {fault}"));
                Vec::new()
            });
            // With no table, a step only notes what an entry asks for and what it would give.
            let shape = |(number, entry): (usize, &Entry)| {
                let mut step = Step::new(self, None, &[]);
                step.perform(number, None, None);
                Shape {
                    needs: step.needs,
                    parts: step.parts,
                    ..Shape::new(entry.name, entry.role, entry.arguments, &lessons)
                }
            };
            Table::new(self.entries.iter().enumerate().map(shape).collect())
        })
    }
}

/// Prints the value at an address.
pub type Show = unsafe fn(*mut ()) -> String;

/// A call whose arguments are being made.
#[derive(Default)]
struct Pending {
    entry: usize,
    /// The position of the call's first loan in the pool.
    first_loan: usize,
    /// The number of arguments so far.
    count: usize,
    /// The code of each argument, and the largest number in it.
    values: Vec<String>,
    largest: Vec<u128>,
    /// Whether some argument has no value, so that the call cannot be made.
    is_lacking: bool,
    /// The plain values that the call may change, each with the name of its argument.
    buffers: Vec<(&'static str, *mut (), Show)>,
    /// The type that the call is made for.
    wanted: Option<&'static Kind>,
    /// If the call is an observer's, the slot that it looks at and the entry that has changed that slot.
    observed: Option<(usize, usize)>,
    /// The call's code, after the statements that bind its arguments.
    code: String,
    /// The slot of the call's result.
    made: Option<usize>,
}

/// The state of one run. Each value in it lives for `'a`, as far as the compiler knows, and the pool sees to the rest.
pub struct Step<'a> {
    definition: &'static Definition,
    table: Option<&'static Table>,
    pub(super) source: Source<'a>,
    pub(super) pool: Pool,
    /// Whether calls are really made. A panic clears this.
    pub(super) runs: bool,
    writes: bool,
    /// The statements so far, if the calls are only written down.
    statements: Vec<String>,
    pending: Vec<Pending>,
    calls: usize,
    /// Each bit that is set switches off an eighth of the observers and of the closing laws, so that one which always differs or
    /// fails hides no other.
    unobserved: u8,
    /// The slot that was last made or changed.
    latest: Option<usize>,
    /// Whether the steps have ended, and the laws about the latest value are being tested.
    is_closing: bool,
    /// Whether some call so far has been given a range of positions, which may lie outside what it is a range of.
    has_span: bool,
    /// A bit for each call that is left out, with the next call's lowest.
    left_out: u64,
    /// The panic that is to become a finding.
    panic: Option<Box<dyn Any + Send>>,
    needs: Vec<&'static Kind>,
    parts: Vec<Part>,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// Returns whether runs give a transcript.
pub fn transcribes() -> bool {
    static IS_SET: OnceLock<bool> = OnceLock::new();
    *IS_SET.get_or_init(|| env::var_os(protocol::TRANSCRIPT).is_some())
}

pub fn output(name: &str, text: String) {
    engine::record_output(name, Value::Debug(text));
}

impl<'a> Step<'a> {
    fn new(
        definition: &'static Definition,
        table: Option<&'static Table>,
        bytes: &'a [u8],
    ) -> Self {
        let (bytes, left_out) =
            protocol::split_left_out(bytes).filter(|_| transcribes()).unwrap_or((bytes, 0));
        let (unobserved, steps) =
            bytes.split_first().map_or((0, bytes), |(first, rest)| (*first, rest));
        let (pool, statements, pending, needs, parts, invariant) = Default::default();
        let (source, runs, writes, calls, panic) = (Source::new(steps), false, false, 0, None);
        Self {
            definition,
            table,
            source,
            pool,
            runs,
            writes,
            statements,
            pending,
            calls,
            unobserved,
            latest: None,
            is_closing: false,
            has_span: false,
            left_out,
            panic,
            needs,
            parts,
            invariant,
        }
    }

    /// Makes the calls of an input.
    pub(super) fn run(definition: &'static Definition, bytes: &'a [u8]) {
        let table = definition.table();
        if bytes.is_empty() && transcribes() {
            return list(table);
        }
        if definition.compares && engine::wants_outputs() {
            output(abi::IN_SEQUENCE, "the first difference".to_owned());
        }
        let mut step =
            Self { runs: true, writes: transcribes(), ..Self::new(definition, Some(table), bytes) };
        while step.runs && step.next().is_some() {}
        step.close(true);
        step.pool.clear();
        match step.panic {
            Some(payload) if transcribes() => {
                output(protocol::PANIC, crate::target::message(&*payload).to_owned())
            }
            Some(payload) => panic::resume_unwind(payload),
            None => {}
        }
    }

    /// Returns the statements of an input, as if every call gave the value that later ones need.
    pub(super) fn statements(definition: &'static Definition, bytes: &'a [u8]) -> Vec<String> {
        let mut step =
            Self { writes: true, ..Self::new(definition, Some(definition.table()), bytes) };
        while step.next().is_some() {}
        step.close(false);
        step.statements
    }

    fn next(&mut self) -> Option<()> {
        let selector = (self.calls < MOST_CALLS).then(|| self.source.next_step())??;
        self.perform(self.table?.choose(selector)?, None, None);
        Some(())
    }

    /// Makes the arguments of an entry and calls it. Returns the slot of its result, if that is kept.
    fn perform(
        &mut self,
        entry: usize,
        wanted: Option<&'static Kind>,
        observed: Option<(usize, usize)>,
    ) -> Option<usize> {
        let outer = (self.source.is_muted, self.source.limit, self.source.largest);
        self.calls += usize::from(observed.is_none());
        self.source.is_muted = observed.is_some()
            || self.is_closing
            || self.pending.len() > DEEPEST
            || self.calls > MOST_CALLS;
        self.pending.push(Pending {
            entry,
            first_loan: self.pool.loans.len(),
            wanted,
            observed,
            ..Pending::default()
        });
        (self.definition.entries[entry].run)(self);
        (self.source.is_muted, self.source.limit, self.source.largest) = outer;
        let Pending { first_loan, made, is_lacking, .. } = self.pending.pop()?;
        let changed = self.pool.loans[first_loan..]
            .iter()
            .filter(|it| it.1 == Access::Mutable)
            .map(|it| it.0);
        let has_changed = !is_lacking && observed.is_none();
        let changed = made
            .into_iter()
            .chain(changed)
            .filter(|&it| has_changed && self.pool.slots[it].kind.is_some());
        self.latest = changed.clone().next_back().or(self.latest);
        let is_watched = |slot: &usize| {
            let guards =
                self.table.zip(self.pool.slots[*slot].kind).map(|(table, kind)| table.guards(kind));
            self.runs && (engine::wants_outputs() || guards.is_some_and(|it| !it.is_empty()))
        };
        let watched = Vec::from_iter(changed.filter(is_watched));
        self.pool.end_call(first_loan);
        watched.into_iter().for_each(|slot| _ = self.observe(slot, entry));
        made
    }

    /// Asks whether the value in `slot` is huge, and has its observers give their outputs, after the entry `changer` has made
    /// or changed the value.
    fn observe(&mut self, slot: usize, changer: usize) -> Option<()> {
        let (table, kind) = (self.table?, self.readable(slot, true)?);
        let observers = self.switched_on(table.observers(kind)).filter(|_| engine::wants_outputs());
        for entry in table.guards(kind).iter().copied().chain(observers) {
            self.runs.then(|| self.perform(entry, None, Some((slot, changer))))?;
        }
        Some(())
    }

    /// Tests the laws about the value that was last made or changed. Otherwise a rare value would meet a law only by chance.
    fn close(&mut self, runs: bool) -> Option<()> {
        self.is_closing = true;
        for law in self.switched_on(self.table?.invariants(self.readable(self.latest?, runs)?)) {
            (self.runs == runs).then(|| self.perform(law, None, None))?;
        }
        Some(())
    }

    /// Returns the type of the value in `slot`, if it can be read with no other value dropped. If the calls are really
    /// `made`, the value must be there.
    fn readable(&self, slot: usize, made: bool) -> Option<&'static Kind> {
        let Slot { kind, held, .. } = &self.pool.slots[slot];
        let is_free = self.pool.allows(slot, Access::Shared)
            && self.pool.in_the_way((slot, Access::Shared)).is_none();
        kind.filter(|_| is_free && (held.is_some() || !made))
    }

    /// Returns those of the `entries` that the input's first byte leaves on.
    fn switched_on(&self, entries: &'static [usize]) -> impl Iterator<Item = usize> + use<> {
        let off = self.unobserved;
        entries
            .iter()
            .enumerate()
            .filter(move |(number, _)| off >> (number % 8) & 1 == 0)
            .map(|it| *it.1)
    }

    fn call(&mut self) -> &mut Pending {
        self.pending.last_mut().expect("only an entry's own function uses a step")
    }

    pub(super) fn entry(&mut self) -> &'static Entry {
        &self.definition.entries[self.call().entry]
    }

    fn shape(&mut self) -> Option<&'static Shape> {
        Some(&self.table?.shapes[self.call().entry])
    }

    fn state(&mut self, statement: String) {
        if self.runs || self.panic.is_some() {
            output(protocol::STATEMENT, statement)
        } else {
            self.statements.push(statement)
        }
    }

    fn variable(&self, slot: usize) -> String {
        format!("v{}", self.pool.slots[..=slot].iter().filter(|it| it.kind.is_some()).count())
    }
}

/// Gives an output for each entry, as [`protocol::TRANSCRIPT`] describes.
fn list(table: &Table) {
    let mut selectors = vec![0; table.shapes.len()];
    // A selector's bytes must not begin or complete a separator.
    for selector in (0..=u16::MAX)
        .filter(|it| !it.to_le_bytes().iter().any(|byte| protocol::SEPARATOR.contains(byte)))
    {
        table.choose(selector).into_iter().for_each(|entry| selectors[entry] = selector);
    }
    for (entry, (shape, selector)) in
        table.shapes.iter().zip(selectors).enumerate().filter(|it| it.1.0.role != Role::Huge)
    {
        output(
            shape.name,
            format!(
                "{:?} {selector} {}",
                shape.role,
                table.lacking(entry).map_or("", |kind| kind.name)
            ),
        );
    }
}
