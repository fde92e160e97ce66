//! Makes a step's call, shows its result, and keeps a part of that.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use super::{Entry, Step, output};
use crate::calls::kind::Part;
use crate::calls::pool::{Access, Held, Slot};
use crate::calls::protocol::{self, Role};
use crate::calls::table::Shape;
use crate::calls::{lessons, statement};
use crate::engine;

impl Step<'_> {
    /// Chooses which part of the call's result is kept, and returns its number and the position of the item that it lies in.
    pub(in crate::calls) fn choose_part(
        &mut self,
        list: fn(&str, &mut Vec<Part>),
    ) -> Option<(usize, usize)> {
        let Some(Shape { parts, .. }) = self.shape() else {
            list("", &mut self.parts);
            return None;
        };
        let part = match (self.call().wanted, parts.len()) {
            (_, 0) => return None,
            (Some(wanted), _) => parts.iter().position(|part| part.kind.is(wanted))?,
            (None, 1) => 0,
            (None, count) => usize::from(self.source.byte()) % count,
        };
        let nth = if parts[part].path.contains('#') { self.source.byte() % 4 } else { 0 };
        self.call().observed.is_none().then_some((part, nth.into()))
    }

    /// Runs the entry's body as the subject, if its arguments are there. Returns whether the body came to its end.
    pub(in crate::calls) fn invoke(&mut self, body: &mut dyn FnMut()) -> bool {
        let (entry, Some(shape)) = (self.entry(), self.shape()) else { return false };
        let is_left_out = self.call().observed.is_none() && {
            self.left_out = self.left_out.rotate_right(1);
            self.left_out >> 63 == 1
        };
        self.call().is_lacking |= shape.is_dropped && self.runs || is_left_out;
        if self.call().is_lacking {
            return false;
        }
        if self.writes {
            self.write_call(entry);
        }
        if !self.runs {
            return false;
        }
        self.has_span |= shape.takes_span;
        let Err(payload) = panic::catch_unwind(AssertUnwindSafe(body)) else { return true };
        self.show(&|| protocol::PANICS.to_owned());
        let (message, is_observing) =
            (crate::target::message(&*payload), self.call().observed.is_some());
        let is_finding = match entry.role {
            _ if is_observing || self.definition.compares => false,
            _ if self.has_span && lessons::is_of_a_position(message) => false,
            // A result that is out of range may overflow, as it does in std.
            _ if self.source.has_extreme
                && message.ends_with("with overflow")
                && !lessons::checks_its_numbers(entry.name) =>
            {
                false
            }
            Role::Call | Role::Observer => lessons::is_accident(message),
            Role::Fallible => true,
            Role::MayPanic | Role::Huge | Role::Law | Role::Likely | Role::Guess => false,
        };
        if is_finding && shape.expected.contains(&lessons::wording(message)) {
            // The input breaks a precondition. If it passed instead, a stored finding of this panic would count as fixed.
            engine::mark_rejected();
        } else if is_finding {
            self.panic = Some(payload);
        }
        // The values may be broken now, so the run ends. An observer changes nothing, and runs only if outputs are wanted.
        self.runs = is_observing;
        self.writes &= is_observing || self.panic.is_some();
        false
    }

    /// Makes no further call, because a value is huge.
    pub(in crate::calls) fn end_run(&mut self) {
        if self.writes {
            output(protocol::HUGE, String::new());
        }
        (self.runs, self.writes) = (false, false);
    }

    /// Writes the statements that bind the call's arguments, and announces the call.
    fn write_call(&mut self, entry: &Entry) {
        let (bindings, code) =
            statement::with_values(entry.body, entry.arguments, &self.call().values);
        if self.call().observed.is_some() {
            self.call().code = if bindings.is_empty() {
                code
            } else {
                format!("{{ {} {code} }}", bindings.join(" "))
            };
            return;
        }
        self.call().code = code;
        bindings.into_iter().for_each(|binding| self.state(binding));
        if self.runs {
            let sizes = entry
                .arguments
                .iter()
                .zip(&self.call().largest)
                .map(|([name, _], size)| format!("\t{name}\t{size}"));
            eprintln!("\n{}{}{}", protocol::CALLING, entry.name, String::from_iter(sizes));
        }
    }

    /// Gives the call's result as an output, if outputs are wanted.
    pub(in crate::calls) fn show(&mut self, text: &dyn Fn() -> String) {
        if engine::wants_outputs() {
            let code = self.call().code.clone();
            self.show_as(code, text());
        }
    }

    fn show_as(&mut self, code: String, text: String) {
        if self.writes {
            output(protocol::PROBE, code);
        }
        match (self.entry().name, self.call().observed) {
            (name, None) => output(name, text),
            (name, Some((_, changer))) => output(
                &[self.definition.entries[changer].name, protocol::SEEN_BY, name].concat(),
                text,
            ),
        }
    }

    /// Ends a call, and keeps the chosen `part` of its result. If nothing can still borrow them, the plain values that the
    /// call may have changed become outputs.
    pub(in crate::calls) fn keep(&mut self, part: Option<(usize, usize)>, held: Option<Held>) {
        let chosen = self.shape().zip(part).map(|(shape, (part, nth))| (&shape.parts[part], nth));
        if let Some((&Part { kind, lent, borrows, .. }, _)) = chosen {
            let first_loan = self.call().first_loan;
            let lenders = if borrows { self.pool.lenders_from(first_loan) } else { Vec::new() };
            self.call().made = Some(self.pool.add(Slot {
                kind: Some(kind),
                held,
                lent,
                borrows,
                lenders,
                is_gone: false,
            }));
        }
        if self.call().is_lacking || self.call().observed.is_some() {
            return;
        }
        if self.writes && !self.call().code.is_empty() {
            let code = mem::take(&mut self.call().code);
            let has_value =
                |step: &Self, slot: &usize| !step.runs || step.pool.slots[*slot].held.is_some();
            let statement = match (self.call().made.filter(|slot| has_value(self, slot)), chosen) {
                _ if self.entry().role.is_law() => statement::assertion(&code),
                (Some(slot), Some((part, nth))) if self.panic.is_none() => {
                    format!(
                        "let mut {} = {code}{};",
                        self.variable(slot),
                        part.path.replace('#', &nth.to_string())
                    )
                }
                _ => format!("{code};"),
            };
            self.state(statement);
            self.writes &= self.panic.is_none();
        }
        let has_borrower =
            chosen.is_some_and(|(part, _)| part.borrows)
                || self.pool.loans.iter().any(|&(slot, access)| {
                    access == Access::Mutable && self.pool.slots[slot].borrows
                });
        if self.runs && !has_borrower && engine::wants_outputs() {
            for (name, pointer, show) in mem::take(&mut self.call().buffers) {
                // SAFETY: `lend_once` has paired the function with the pointer, and the value is still in the pool.
                self.show_as(name.to_owned(), unsafe { show(pointer) });
            }
        }
    }

    /// Returns whether a transcript is being given of an observer's call.
    pub(in crate::calls) fn transcribes_observer(&mut self) -> bool {
        self.writes && self.call().observed.is_some() && self.entry().role != Role::Huge
    }
}
