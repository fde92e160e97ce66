//! Keeps the values of a run, and applies the rules of the borrow checker to them as the run goes.
//!
//! A value is dropped before anything that it may borrow from is changed, moved or dropped. All bookkeeping goes by types
//! alone, so it is the same whether or not the calls are really made.

use super::kind::Kind;

/// How a call uses a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The call gets `&value`.
    Shared,
    /// The call gets `&mut value`.
    Mutable,
    /// The call gets `value.clone()`.
    Cloned,
    /// The call gets `value`.
    Moved,
}

impl Access {
    fn only_reads(self) -> bool {
        matches!(self, Self::Shared | Self::Cloned)
    }
}

/// A value of any type, which is either owned or lent.
#[derive(Debug)]
pub struct Held {
    pointer: *mut (),
    drop: Option<unsafe fn(*mut ())>,
}

impl Held {
    /// Takes `value` over.
    pub fn owned<T>(value: T) -> Self {
        /// The pointer must be that of a `Box<T>`.
        unsafe fn drop_box<T>(pointer: *mut ()) {
            // SAFETY: the caller promises it.
            drop(unsafe { Box::from_raw(pointer.cast::<T>()) });
        }
        Self { pointer: Box::into_raw(Box::new(value)).cast(), drop: Some(drop_box::<T>) }
    }

    pub(super) fn lent(pointer: *mut ()) -> Self {
        Self { pointer, drop: None }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(drop) = self.drop {
            // SAFETY: `owned` has paired the function with the pointer.
            unsafe { drop(self.pointer) }
        }
    }
}

/// A use of the value in the slot with this number.
pub type Loan = (usize, Access);

/// The place of one value.
#[derive(Debug, Default)]
pub struct Slot {
    /// The value's type. It is `None` for a value that was made only to be lent to one call.
    pub kind: Option<&'static Kind>,
    /// The value, unless its call was not made or did not give one.
    pub held: Option<Held>,
    /// If the value is only lent, this says whether it may be changed.
    pub lent: Option<bool>,
    /// Whether the value can borrow from others.
    pub borrows: bool,
    /// All that the value may borrow from, directly or through other values.
    pub lenders: Vec<Loan>,
    pub is_gone: bool,
}

#[derive(Debug, Default)]
pub struct Pool {
    pub slots: Vec<Slot>,
    /// The arguments of the calls that are being prepared.
    pub loans: Vec<Loan>,
}

impl Pool {
    /// Returns whether a further argument may use the value in `slot` in this way.
    pub fn allows(&self, slot: usize, access: Access) -> bool {
        let Slot { is_gone, lent, .. } = self.slots[slot];
        let is_possible = match access {
            Access::Shared | Access::Cloned => true,
            Access::Mutable => lent != Some(false),
            Access::Moved => lent.is_none(),
        };
        let mut in_use =
            self.loans.iter().flat_map(|loan| self.slots[loan.0].lenders.iter().chain([loan]));
        !is_gone && is_possible && !in_use.any(|&loan| conflict(loan, (slot, access)))
    }

    /// Returns the slots that hold a `kind` and allow `access`, the latest first.
    pub fn usable(&self, kind: &Kind, access: Access) -> impl Iterator<Item = usize> + Clone {
        let fits = move |&slot: &usize| {
            self.slots[slot].kind.is_some_and(|it| it.is(kind)) && self.allows(slot, access)
        };
        (0..self.slots.len()).rev().filter(fits)
    }

    /// Returns a value that must be dropped before `loan` can be made.
    pub fn in_the_way(&self, loan: Loan) -> Option<usize> {
        let conflicts =
            |slot: &Slot| !slot.is_gone && slot.lenders.iter().any(|&it| conflict(it, loan));
        self.slots.iter().rposition(conflicts)
    }

    /// Makes the value in `slot` an argument, and returns its address. The caller owns a value that is moved. The slots that
    /// had to be dropped are added to `dropped`.
    pub fn lend(
        &mut self,
        slot: usize,
        access: Access,
        dropped: &mut Vec<usize>,
    ) -> Option<*mut ()> {
        while let Some(borrower) = self.in_the_way((slot, access)) {
            self.drop_value(borrower, dropped);
        }
        self.loans.push((slot, access));
        let slot = &mut self.slots[slot];
        slot.is_gone = access == Access::Moved;
        let held = slot.held.as_mut()?;
        if slot.is_gone {
            held.drop = None;
        }
        Some(held.pointer)
    }

    /// Drops the value in `slot`, after all that may borrow from it.
    fn drop_value(&mut self, slot: usize, dropped: &mut Vec<usize>) {
        self.slots[slot].is_gone = true;
        while let Some(borrower) = self.in_the_way((slot, Access::Moved)) {
            self.drop_value(borrower, dropped);
        }
        if self.slots[slot].held.take().is_some() && self.slots[slot].kind.is_some() {
            dropped.push(slot);
        }
    }

    /// Returns all that a value may borrow from, if it is made from the loans from `first` on.
    pub fn lenders_from(&self, first: usize) -> Vec<Loan> {
        let mut lenders = Vec::new();
        for &(slot, access) in &self.loans[first..] {
            lenders.extend(&self.slots[slot].lenders);
            if matches!(access, Access::Shared | Access::Mutable) {
                lenders.push((slot, access));
            }
        }
        lenders.sort_by_key(|&(slot, access)| (slot, access as u8));
        lenders.dedup();
        lenders
    }

    /// Ends the loans of a call, which are those from `first` on. The call may have stored any of them in a value that can
    /// borrow, even through a shared reference to a cell.
    pub fn end_call(&mut self, first: usize) {
        let can_hold = |slot: &usize| self.slots[*slot].borrows && !self.slots[*slot].is_gone;
        let reached = self.loans[first..]
            .iter()
            .flat_map(|loan| self.slots[loan.0].lenders.iter().chain([loan]));
        let holders = Vec::from_iter(
            reached.map(|loan| loan.0).filter(can_hold).filter(|_| self.loans.len() > first + 1),
        );
        for holder in holders {
            let depends = |slot: &Slot| slot.lenders.iter().any(|loan| loan.0 == holder);
            // A value that borrows from the holder cannot also outlive it.
            let mut stored = self.lenders_from(first);
            stored.retain(|loan| loan.0 != holder && !depends(&self.slots[loan.0]));
            for (_, slot) in self
                .slots
                .iter_mut()
                .enumerate()
                .filter(|(at, slot)| *at == holder || depends(slot))
            {
                let new = Vec::from_iter(stored.iter().filter(|it| !slot.lenders.contains(it)));
                slot.lenders.extend(new);
            }
        }
        self.loans.truncate(first);
    }

    pub fn add(&mut self, slot: Slot) -> usize {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// Drops every value, each before those that it may borrow from.
    pub fn clear(&mut self) {
        for slot in (0..self.slots.len()).rev() {
            if !self.slots[slot].is_gone {
                self.drop_value(slot, &mut Vec::new());
            }
        }
    }
}

/// After a panic, the values that are left are leaked, because a second panic would abort the process.
impl Drop for Pool {
    fn drop(&mut self) {
        self.slots.iter_mut().for_each(|slot| std::mem::forget(slot.held.take()));
    }
}

fn conflict(one: Loan, other: Loan) -> bool {
    one.0 == other.0 && !(one.1.only_reads() && other.1.only_reads())
}
