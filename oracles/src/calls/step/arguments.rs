//! Finds or makes the values for the arguments of a step's call.

use std::fmt::{self, Write};

use super::{Show, Step};
use crate::calls::kind::Kind;
use crate::calls::pool::{Access, Held, Slot};

impl Step<'_> {
    pub(in crate::calls) fn begin_argument(&mut self) {
        let at = self.call().count;
        (self.source.limit, self.source.largest) = (self.shape().and_then(|it| it.limits[at]), 0);
        if self.writes {
            self.call().values.push(String::new());
        }
    }

    pub(in crate::calls) fn end_argument(&mut self, has_value: bool) {
        let (largest, is_lacking) =
            (self.writes.then_some(self.source.largest), self.runs && !has_value);
        let call = self.call();
        call.largest.extend(largest);
        (call.count, call.is_lacking) = (call.count + 1, call.is_lacking || is_lacking);
    }

    /// Adds to the code of the argument that is being made.
    pub(in crate::calls) fn write(&mut self, code: impl fmt::Display) {
        if self.writes {
            let _ = self.call().values.last_mut().map(|value| write!(value, "{code}"));
        }
    }

    /// Returns the argument's code so far.
    pub(in crate::calls) fn written(&mut self) -> &str {
        self.call().values.last().map_or("", String::as_str)
    }

    /// Finds or makes a value of a `kind` for an argument, and returns its address and its code.
    pub(in crate::calls) fn obtain(
        &mut self,
        kind: &'static Kind,
        access: Access,
    ) -> Option<*mut ()> {
        let slot =
            match self.call().observed.map(|it| it.0).or(self.latest.filter(|_| self.is_closing)) {
                Some(slot) => Some(slot).filter(|&it| {
                    self.pool.slots[it].kind.is_some_and(|it| it.is(kind))
                        && access == Access::Shared
                }),
                None => self.choose(kind, access),
            };
        let Some(slot) = slot else {
            self.call().is_lacking = true;
            return None;
        };
        let mut dropped = Vec::new();
        let pointer = self.pool.lend(slot, access, &mut dropped);
        if self.writes {
            dropped
                .into_iter()
                .for_each(|slot| self.state(format!("drop({});", self.variable(slot))));
            let (name, star) =
                (self.variable(slot), if self.pool.slots[slot].lent.is_some() { "*" } else { "" });
            self.write(match access {
                Access::Shared => format!("&{star}{name}"),
                Access::Mutable => format!("&mut {star}{name}"),
                Access::Cloned => format!("{name}.clone()"),
                Access::Moved => name,
            });
        }
        pointer
    }

    fn choose(&mut self, kind: &'static Kind, access: Access) -> Option<usize> {
        let Some(table) = self.table else {
            self.needs.push(kind);
            return None;
        };
        let (choice, mut usable) = (self.source.byte(), self.pool.usable(kind, access));
        if let Some(nth) =
            usize::from(choice / 4).checked_rem(usable.clone().count()).filter(|_| choice % 4 != 3)
        {
            return usable.nth(nth);
        }
        drop(usable);
        let maker = table.maker(kind, choice >= 160, self.source.byte())?;
        self.perform(maker, Some(kind), None).filter(|&slot| self.pool.allows(slot, access))
    }

    /// Lends `held` to the call. It was made for that call alone, from the loans from `first_loan` on. If the call can change
    /// it, `show` prints it afterwards.
    pub(in crate::calls) fn lend_once(
        &mut self,
        held: Option<Held>,
        first_loan: usize,
        show: Option<Show>,
    ) -> Option<*mut ()> {
        let lenders = self.pool.lenders_from(first_loan);
        let slot = self.pool.add(Slot { held, lenders, ..Slot::default() });
        let pointer = self.pool.lend(
            slot,
            show.map_or(Access::Shared, |_| Access::Mutable),
            &mut Vec::new(),
        )?;
        let name = self.entry().arguments[self.call().count][0];
        self.call().buffers.extend(show.map(|show| (name, pointer, show)));
        Some(pointer)
    }
}
